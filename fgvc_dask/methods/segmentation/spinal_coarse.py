"""SPINAL's coarse phase: two nodes are likely partners if their neighbours are.

Each sweep sets `P(u, v) = α·√|H|·Σ P(x, y) / (deg x · deg y) + (1 - α)·s(u, v)`. `H` holds pairs of
a neighbour `x` of `u` and a neighbour `y` of `v`, and the sum runs over a matching in `H`.
"""

from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fgvc_dask.methods.kernels import exact_kernel

Matching = Literal["greedy", "exact"]

SWEEPS = 14
MOST_CONTRIBUTORS = 100_000  # SPINAL's cap on the pairs that may support others


class Lists(NamedTuple):
    """Row `i` is `items[first[i]:first[i + 1]]`."""

    first: np.ndarray
    items: np.ndarray

    @classmethod
    def of(cls, matrix: csr_array) -> Lists:
        return cls(matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp))


def confidence(
    graph1: csr_array, graph2: csr_array, similarity: np.ndarray, alpha: float, matching: Matching
) -> np.ndarray:
    """Estimate `P` (n1, n2) for two symmetric graphs and their nodes' `similarity`."""
    support = _greedy_support if matching == "greedy" else _exact_support
    base = (1 - alpha) * similarity
    estimate = alpha + base
    for _ in range(SWEEPS):
        estimate = support(graph1, graph2, estimate)
        estimate *= alpha
        estimate += base
    return estimate


def _greedy_support(graph1: csr_array, graph2: csr_array, estimate: np.ndarray) -> np.ndarray:
    """As SPINAL's authors do: `H` keeps only confident pairs, and the best are matched first."""
    rank = estimate.size - min(estimate.size // 2 + 1, MOST_CONTRIBUTORS)
    x, y = np.nonzero(estimate > np.partition(estimate, rank, axis=None)[rank])
    order = np.argsort(-estimate[x, y], kind="stable")
    x, y = x[order], y[order]
    degrees = np.diff(graph1.indptr)[x].astype(float) * np.diff(graph2.indptr)[y]
    shares = estimate[x, y] / np.maximum(degrees, 1)
    pairs_near = Lists.of(graph1[x].T.tocsr())  # for each u, the pairs whose x is its neighbour
    support = np.zeros(estimate.shape)
    _match_greedily(pairs_near, Lists.of(graph2), x, y, shares, support)
    return support


@exact_kernel
def _match_greedily(
    pairs_near: Lists,
    graph2: Lists,
    xs: np.ndarray,
    ys: np.ndarray,
    shares: np.ndarray,
    support: np.ndarray,
) -> None:
    """Offer each confident pair, best first, to every `(u, v)` that it neighbours."""
    n1, n2 = support.shape
    # These hold u + 1 once x, or y, is matched for (u, v), so they never need clearing.
    x_taken, y_taken = np.zeros((n1, n2), np.int32), np.zeros(len(graph2.items), np.int32)
    offers = np.zeros(n2, np.int32)
    for u in range(n1):
        for i in range(pairs_near.first[u], pairs_near.first[u + 1]):
            pair = pairs_near.items[i]
            x, y = xs[pair], ys[pair]
            for arc in range(graph2.first[y], graph2.first[y + 1]):
                v = graph2.items[arc]
                offers[v] += 1
                if x_taken[x, v] <= u and y_taken[arc] <= u:
                    x_taken[x, v] = y_taken[arc] = u + 1
                    support[u, v] += shares[pair]
        for v in range(n2):
            support[u, v] *= np.sqrt(offers[v])
            offers[v] = 0


def _exact_support(graph1: csr_array, graph2: csr_array, estimate: np.ndarray) -> np.ndarray:
    """As the cosegmentation paper has it: `H` holds all pairs, and the matching is the heaviest."""
    degrees = np.outer(np.diff(graph1.indptr), np.diff(graph2.indptr).astype(float))
    shares = estimate / np.maximum(degrees, 1)
    support = np.zeros(estimate.shape)
    _match_exactly(Lists.of(graph1), Lists.of(graph2), estimate, shares, support)
    return np.sqrt(degrees) * support


@exact_kernel
def _match_exactly(
    graph1: Lists, graph2: Lists, estimate: np.ndarray, shares: np.ndarray, support: np.ndarray
) -> None:
    for u in range(support.shape[0]):
        xs = graph1.items[graph1.first[u] : graph1.first[u + 1]]
        for v in range(support.shape[1]):
            ys = graph2.items[graph2.first[v] : graph2.first[v + 1]]
            size = max(len(xs), len(ys))
            costs = np.zeros((size, size))
            for i in range(len(xs)):
                for j in range(len(ys)):
                    costs[i, j] = -estimate[xs[i], ys[j]]
            rows = _assign(costs)
            for j in range(len(ys)):
                if rows[j] < len(xs):
                    support[u, v] += shares[xs[rows[j]], ys[j]]


@exact_kernel
def _assign(costs: np.ndarray) -> np.ndarray:
    """Find each column's row in the cheapest assignment, by the Hungarian method.

    SciPy's does the same, but half a million calls from Python would take most of the time.
    """
    n = len(costs)
    row_price, column_price, slack = np.zeros(n), np.zeros(n + 1), np.empty(n)
    row_of, came_from, seen = np.full(n + 1, -1), np.empty(n, np.intp), np.full(n + 1, -1)
    for row in range(n):
        column, row_of[n] = n, row  # the spare column holds the row that needs a place
        slack[:] = np.inf
        while row_of[column] >= 0:
            seen[column], i, nearest = row, row_of[column], -1
            for j in range(n):
                if seen[j] != row:
                    reduced = costs[i, j] - row_price[i] - column_price[j]
                    if reduced < slack[j]:
                        slack[j], came_from[j] = reduced, column
                    if nearest < 0 or slack[j] < slack[nearest]:
                        nearest = j
            step = slack[nearest]
            for j in range(n + 1):
                if seen[j] == row:
                    row_price[row_of[j]] += step
                    column_price[j] -= step
                else:
                    slack[j] -= step
            column = nearest
        while column != n:
            row_of[column] = row_of[came_from[column]]
            column = came_from[column]
    return row_of[:n]
