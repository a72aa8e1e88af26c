"""SPINAL, the global network alignment of Aladağ and Erten (Bioinformatics 29(7), 2013).

It matches every node of the smaller graph, aiming for a high
`GNAS = α·(conserved edges) + (1 - α)·(sum of the matched nodes' similarities)`.
"""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array, issparse, triu

from fgvc_dask.methods.kernels import exact_kernel
from fgvc_dask.methods.segmentation.spinal_coarse import Matching, confidence

EPSILON = 1e-9  # makes a candidate with no confidence better than no partner


@dataclass(frozen=True)
class Alignment:
    """A one-to-one matching between the nodes of two graphs."""

    pairs: np.ndarray  #: (m, 2) a node of the first graph and its partner in the second
    conserved: np.ndarray  #: (k, 2) rows of `pairs` whose nodes are adjacent in both graphs
    score: float  #: the GNAS


def spinal(
    adjacency1: Any,
    adjacency2: Any,
    similarity: Any,
    alpha: float = 0.7,
    *,
    matching: Matching = "greedy",
) -> Alignment:
    """Align two undirected graphs.

    Args:
        adjacency1: (n1, n1), sparse or dense. A non-zero entry on either side of the diagonal is
            an edge; weights and self-loops are ignored.
        adjacency2: (n2, n2), likewise.
        similarity: (n1, n2), sparse or dense, not negative.
        alpha: from 0 (only similarity counts) to 1 (only conserved edges count).
        matching: how the coarse phase pairs up two nodes' neighbours. `"exact"` takes time cubic
            in the nodes' degrees, so it suits only graphs without hubs.
    """
    graph1, graph2 = _undirected(adjacency1, "adjacency1"), _undirected(adjacency2, "adjacency2")
    similarity = np.asarray(similarity.toarray() if issparse(similarity) else similarity, float)
    shape = graph1.shape[0], graph2.shape[0]
    if similarity.shape != shape:
        raise ValueError(f"similarity must have shape {shape}, not {similarity.shape}.")
    if not np.isfinite(similarity).all() or (similarity < 0).any():
        raise ValueError("similarity must be finite and not negative.")
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must be between 0 and 1, not {alpha}.")
    if matching not in get_args(Matching):
        raise ValueError(f"matching must be 'greedy' or 'exact', not {matching!r}.")
    if not similarity.size:
        return Alignment(np.empty((0, 2), np.intp), np.empty((0, 2), np.intp), 0.0)

    estimate = confidence(graph1, graph2, similarity, alpha, matching)
    pairs = _Growth(graph1, graph2, similarity, estimate, alpha).run()
    u, v = pairs.T
    conserved = np.column_stack(triu(graph1[u][:, u] * graph2[v][:, v]).nonzero())
    score = alpha * len(conserved) + (1 - alpha) * similarity[u, v].sum()
    return Alignment(pairs, conserved, float(score))


def _undirected(adjacency: Any, name: str) -> csr_array:
    shape = np.shape(adjacency)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {shape}.")
    present = csr_array(adjacency) != 0
    upper = triu(present + present.T, k=1)
    return csr_array(upper + upper.T, dtype=np.int32)


class _Growth:
    """The fine phase: from the most confident free pair, match ring after ring of neighbours."""

    def __init__(
        self,
        graph1: csr_array,
        graph2: csr_array,
        similarity: np.ndarray,
        estimate: np.ndarray,
        alpha: float,
    ) -> None:
        self.graphs, self.similarity = (graph1, graph2), similarity
        self.estimate, self.alpha = estimate, alpha
        self.neighbours = [np.split(g.indices, g.indptr[1:-1]) for g in self.graphs]
        self.free = [np.ones(n, bool) for n in estimate.shape]
        self.conserves = np.zeros(estimate.shape, np.int32)  # edges that each pair would conserve
        self.favourite = estimate.argmax(axis=1)
        self.pairs: list[tuple[int, int]] = []

    def run(self) -> np.ndarray:
        """Return the (m, 2) matched pairs, sorted."""
        while len(self.pairs) < min(self.estimate.shape):
            matched = self._seed()
            frontiers = [
                np.arange(len(free)) == node
                for free, node in zip(self.free, matched[0], strict=True)
            ]
            while len(matched):
                self._commit(matched)
                frontiers = [
                    (frontier | (graph @ frontier > 0)) & free
                    for frontier, graph, free in zip(frontiers, self.graphs, self.free, strict=True)
                ]
                matched = self._match(*map(np.flatnonzero, frontiers))
        return np.array(sorted(self.pairs), np.intp)

    def _seed(self) -> np.ndarray:
        """Find the most confident free pair. A row looks again only once its favourite is taken."""
        rows = np.flatnonzero(self.free[0])
        while True:
            u = rows[self.estimate[rows, self.favourite[rows]].argmax()]
            if self.free[1][self.favourite[u]]:
                return np.array([[u, self.favourite[u]]])
            self.favourite[u] = np.where(self.free[1], self.estimate[u], -1).argmax()

    def _commit(self, matched: np.ndarray) -> None:
        for u, v in matched:
            self.pairs.append((u, v))
            self.free[0][u] = self.free[1][v] = False
            self.conserves[self.neighbours[0][u][:, None], self.neighbours[1][v]] += 1

    def _match(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Match the frontier pairs that would conserve an edge, then improve that by swaps."""
        candidate = self.conserves[np.ix_(rows, columns)] > 0
        rows, columns = rows[candidate.any(axis=1)], columns[candidate.any(axis=0)]
        block = np.ix_(rows, columns)
        gains = self.conserves[block].astype(float)
        candidate = gains > 0
        weights = np.where(candidate, self.estimate[block] + EPSILON, 0)
        i, j = linear_sum_assignment(weights, maximize=True)
        i, j = i[candidate[i, j]], j[candidate[i, j]]
        column_of, row_of = np.full(len(rows), -1), np.full(len(columns), -1)
        column_of[i], row_of[j] = j, i
        if self.alpha < 0.5:
            gains = self.alpha * gains + (1 - self.alpha) * self.similarity[block]
        _swap(candidate, gains, column_of, row_of)
        return np.column_stack([rows[column_of >= 0], columns[column_of[column_of >= 0]]])


@exact_kernel
def _swap(
    candidate: np.ndarray, gains: np.ndarray, column_of: np.ndarray, row_of: np.ndarray
) -> None:
    """Let each candidate in turn displace the pairs that it conflicts with, if it gains more."""
    for i in range(len(column_of)):
        for j in range(len(row_of)):
            column, row = column_of[i], row_of[j]
            if not candidate[i, j] or column == j:
                continue
            lost = (gains[i, column] if column >= 0 else 0.0) + (gains[row, j] if row >= 0 else 0.0)
            one_conflict = (column >= 0) != (row >= 0)
            if gains[i, j] < lost or (one_conflict and gains[i, j] == lost):
                continue
            if column >= 0:
                row_of[column] = -1
            if row >= 0:
                column_of[row] = -1
            column_of[i], row_of[j] = j, i
