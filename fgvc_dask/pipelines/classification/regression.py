"""Fit a linear classifier to a table of vectors: in one task, or past a fixed size by blocks."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fgvc_dask.methods import linear
from fgvc_dask.methods.discriminant import ClassSums, Sharpening
from fgvc_dask.methods.learners import LEARNERS, Discriminant, Learner, Ridge
from fgvc_dask.methods.linear import Examples
from fgvc_dask.methods.metrics import balancing_weights
from fgvc_dask.methods.ridge import NormalEquations
from fgvc_dask.models.classifier import parameter_arrays, parameters_from
from fgvc_dask.pipelines.classification.splits import load_labels
from fgvc_dask.pipelines.cluster.session import Cluster
from fgvc_dask.pipelines.cluster.tasks import task, tree
from fgvc_dask.recipes.channels import Channel
from fgvc_dask.storage.stages import Stage, key_of
from fgvc_dask.storage.tables import Table

IN_MEMORY_VALUES = 2**26  #: of vectors, that one task takes even if they are more than the trial's
_LONGEST_DIRECT = 4096  # vectors, whose normal equations take 134 MB
_ROWS_PER_LEAF = 8192
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class LabelledVectors:
    """A reference to a channel's vectors, and to their labels."""

    channel: Channel
    length: int
    table: Table
    labels: Stage

    @property
    def learner(self) -> Learner:
        return LEARNERS[self.channel.classifier]

    def examples(self, rows: np.ndarray, weights: np.ndarray | None = None) -> Examples:
        """At rising rows. By default every class counts equally, as it does in the score."""
        labels = load_labels(self.labels)
        targets = labels.label[rows]
        weights = balancing_weights(targets) if weights is None else weights
        return Examples(self.table.column("vectors", rows), targets, weights, len(labels.classes))

    def leaf(self, start: int) -> Iterator[Examples]:
        """A span of the rows that are learned from, a little at a time."""
        rows, weights = _learned(self.labels)
        for first in range(start, min(start + _ROWS_PER_LEAF, len(rows)), _ROWS_AT_ONCE):
            part = slice(first, min(first + _ROWS_AT_ONCE, start + _ROWS_PER_LEAF))
            yield self.examples(rows[part], weights[part])


def fits_one_task(learned: int, in_trial: int, length: int) -> bool:
    return learned == in_trial or learned * length <= IN_MEMORY_VALUES


def is_solved_directly(learner: Learner, length: int) -> bool:
    """Whether a fit by blocks needs only one pass."""
    return isinstance(learner, Ridge) and length <= _LONGEST_DIRECT


def fit_in_memory(vectors: LabelledVectors, penalty: float, stage: Stage) -> None:
    solver = vectors.learner.solver(vectors.examples(*_learned(vectors.labels)))
    parameters = solver.parameters(penalty)
    del solver  # saving takes memory too
    stage.save(parameter_arrays(parameters))


def fit_by_blocks(
    cluster: Cluster, vectors: LabelledVectors, penalty: float, start: Stage, stage: Stage
) -> None:
    """Sum by tree the normal equations, or else each gradient of a descent from ``start``.

    The descent runs here. Its parameters reach the workers through the store, not the graph.
    """
    starts = range(0, len(_learned(vectors.labels)[0]), _ROWS_PER_LEAF)
    mean = cluster.compute("", [task(_middle, vectors)])[0]

    def total(function: Callable, *args: Any) -> Any:
        return tree(_add, [task(function, vectors, *args, start) for start in starts])

    def summed_at(parameters: np.ndarray, function: Callable) -> Any:
        key = key_of(stage.key, next(steps), stage.lease)
        step = Stage(stage.store, f"{stage.name}-step", key, stage.lease, pending=True)
        step.save(parameter_arrays(parameters))
        return cluster.compute("", [total(function, step)])[0]

    steps, learner = itertools.count(), vectors.learner
    if is_solved_directly(learner, vectors.length):
        solving = task(_solve, penalty, after=[total(_equations, mean)])
        [parameters] = cluster.compute("", [solving])
    else:
        objective = functools.partial(summed_at, function=_gradient)
        parameters = linear.descend(objective, mean, penalty, parameters_from(start.load()))
    if isinstance(learner, Discriminant) and learner.sharpens(parameters.shape[1]):
        [outputs] = summed_at(parameters, _class_outputs)
        parameters = Sharpening.fit(outputs).parameters(parameters)
    stage.save(parameter_arrays(parameters))


@functools.lru_cache(maxsize=2)
def _learned(stage: Stage) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are learned from, and their weights."""
    labels = load_labels(stage)
    rows = np.flatnonzero(labels.learned)
    return rows, balancing_weights(labels.label[rows])


@functools.lru_cache(maxsize=1)
def _step_parameters(step: Stage) -> np.ndarray:
    return parameters_from(step.load())


def _middle(vectors: LabelledVectors) -> np.ndarray:
    """A point near the mean of all the vectors, as the first rows are a fair sample."""
    return next(vectors.leaf(0)).x.mean(axis=0, dtype=np.float32)


def _equations(vectors: LabelledVectors, origin: np.ndarray, start: int) -> tuple:
    return functools.reduce(_add, ((NormalEquations.of(e, origin),) for e in vectors.leaf(start)))


def _solve(penalty: float, total: tuple[NormalEquations]) -> np.ndarray:
    return total[0].solve(penalty)


def _class_outputs(vectors: LabelledVectors, step: Stage, start: int) -> tuple:
    parameters = _step_parameters(step)
    parts = ((ClassSums.of_outputs(part, parameters),) for part in vectors.leaf(start))
    return functools.reduce(_add, parts)


def _gradient(vectors: LabelledVectors, step: Stage, start: int) -> tuple[float, np.ndarray]:
    parameters, loss = _step_parameters(step), vectors.learner.loss
    parts = (linear.loss_and_gradient(part, parameters, loss) for part in vectors.leaf(start))
    return functools.reduce(_add, parts)


def _add(*parts: tuple) -> Any:
    return tuple(functools.reduce(operator.add, terms) for terms in zip(*parts, strict=True))
