"""Fit a linear classifier to a table of vectors: in one task, or past a fixed size by blocks."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fgvc_dask.methods import linear
from fgvc_dask.methods.metrics import balancing_weights
from fgvc_dask.pipelines.classification.model import load_parameters, save_parameters
from fgvc_dask.pipelines.classification.splits import load_labels
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.pipelines.cluster.tasks import task, tree
from fgvc_dask.storage.stages import Stage, key_of
from fgvc_dask.storage.tables import Table

#: One task takes up to this many values, or eight times as many in few enough rows to be solved
#: through their Gram matrix. Either way it needs about a gigabyte at most.
IN_MEMORY_VALUES = 2**25
_GRAM_ROWS = 10_000
_ROWS_PER_LEAF = 8192


@dataclass(frozen=True)
class Rows:
    """A reference to some splits' vectors and labels."""

    table: Table
    length: int  #: of a vector
    labels: Stage
    splits: tuple[str, ...]
    kind: linear.Kind  #: of the classifier that learns from them

    @property
    def numbers(self) -> np.ndarray:
        return _members(self.labels, self.splits)[0]

    @property
    def targets(self) -> np.ndarray:
        return load_labels(self.labels).label[self.numbers]

    @property
    def weights(self) -> np.ndarray:
        """Every class counts equally, as it does in the score."""
        return _members(self.labels, self.splits)[1]

    @property
    def n_classes(self) -> int:
        return len(load_labels(self.labels).classes)

    @property
    def fit_in_one_task(self) -> bool:
        n = len(self.numbers)
        return n * self.length <= IN_MEMORY_VALUES * (8 if n <= _GRAM_ROWS else 1)

    def pieces(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[slice, np.ndarray]]:
        """A span of these rows, a stored block at a time: where each piece is, and its vectors."""
        for vectors in self.table.pieces(self.numbers[start:stop], "vectors"):
            yield slice(start, start + len(vectors)), vectors
            start += len(vectors)


@functools.lru_cache(maxsize=8)
def _members(stage: Stage, splits: tuple[str, ...]) -> tuple[np.ndarray, np.ndarray]:
    labels = load_labels(stage)
    rows = labels.rows(*splits)
    return rows, balancing_weights(labels.label[rows]) if len(rows) else np.empty(0)


def solve(
    cluster: Cluster, rows: Rows, scratch: Stage, use: Callable[..., None], *args: Any
) -> None:
    """Call ``use(*args, problem, logits)`` where the problem can be solved.

    ``logits(rows, parameters)`` scores any rows. By blocks, the solver runs here and each gradient
    on the cluster; the parameters reach the workers through ``scratch``, not through the graph.
    """
    if rows.fit_in_one_task:
        cluster.compute("", [task(_in_memory, rows, use, args)])
        return
    steps = itertools.count()

    def share(parameters: np.ndarray) -> Stage:
        stage = Stage(scratch.store, scratch.name, key_of(scratch.key, next(steps)), scratch.lease)
        save_parameters(stage, parameters)
        return stage

    def leaves(function: Callable, rows: Rows, *args: Any) -> list:
        starts = range(0, len(rows.numbers), _ROWS_PER_LEAF)
        return [task(function, rows, *args, start, start + _ROWS_PER_LEAF) for start in starts]

    def total(function: Callable, *args: Any) -> Any:
        return cluster.compute("", [tree(_add, leaves(function, rows, *args))])[0]

    def logits(scored: Rows, parameters: np.ndarray) -> np.ndarray:
        return np.concatenate(
            cluster.compute("", leaves(_stored_logits, scored, share(parameters)))
        )

    mean = total(_sum)[0] / len(rows.numbers)
    use(*args, linear.Problem(lambda p: total(_loss, share(p)), mean, rows.n_classes), logits)
    scratch.remove()


def _in_memory(rows: Rows, use: Callable[..., None], args: tuple) -> None:
    x = np.empty((len(rows.numbers), rows.length), np.float16)
    for span, vectors in rows.pieces():
        x[span] = vectors
    use(*args, linear.in_memory(x, rows.targets, rows.weights, rows.n_classes, rows.kind), _logits)


def _logits(
    rows: Rows, parameters: np.ndarray, start: int = 0, stop: int | None = None
) -> np.ndarray:
    return np.concatenate([linear.logits(x, parameters) for _, x in rows.pieces(start, stop)])


def _stored_logits(rows: Rows, parameters: Stage, start: int, stop: int) -> np.ndarray:
    return _logits(rows, load_parameters(parameters), start, stop)


def _sum(rows: Rows, start: int, stop: int) -> tuple[np.ndarray]:
    return (np.sum([x.sum(axis=0, dtype=float) for _, x in rows.pieces(start, stop)], axis=0),)


def _loss(rows: Rows, stage: Stage, start: int, stop: int) -> tuple[float, np.ndarray]:
    parameters, targets, weights = load_parameters(stage), rows.targets, rows.weights
    parts = (
        linear.loss_and_gradient(x, targets[span], weights[span], parameters, rows.kind)
        for span, x in rows.pieces(start, stop)
    )
    return functools.reduce(_add, parts)


def _add(*parts: tuple) -> Any:
    return tuple(functools.reduce(operator.add, terms) for terms in zip(*parts, strict=True))
