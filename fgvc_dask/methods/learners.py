"""The kinds of classifier, and the search for their penalty on held-out folds."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fgvc_dask.methods import discriminant, logistic, ridge
from fgvc_dask.methods.fusion import calibrated_loss
from fgvc_dask.methods.linear import Examples

FOLDS = 12  #: a classifier that is slow to refit joins them into fewer
FEWEST_FOLDS = 4
#: The copies of its parameters that a fit by gradients holds: the solver's history, and its steps.
DESCENT_COPIES = 21
_ENOUGH_TO_SEARCH = 1000  # held-out rows
_QUICK_TO_REFIT = 10**6  # products in one gradient


class Solver(Protocol):
    """A classifier of examples in memory."""

    def held_out(self, penalty: float, held: np.ndarray) -> np.ndarray:
        """The logits of the rows ``held``, from a fit to all the others."""

    def parameters(self, penalty: float) -> np.ndarray:
        """From a fit to all of the rows."""


class Logistic:
    penalties = (1.0, 1e-1, 1e-2, 1e-3)  #: the search's path, for vectors of unit length
    loss = staticmethod(logistic.cross_entropy)

    def solver(self, examples: Examples) -> Solver:
        return logistic.LogisticSolver(examples)

    def folds(self, rows: int, length: int, classes: int) -> int:
        return FOLDS if rows * min(rows, length) * classes < _QUICK_TO_REFIT else FEWEST_FOLDS

    def working_bytes(self, rows: int, length: int, classes: int) -> int:
        """What its solver holds, beside the vectors and the parameters that it returns."""
        width = rows if length > 1.5 * rows else length
        return 4 * (2 * rows * width + (DESCENT_COPIES + FEWEST_FOLDS) * width * classes)


class Ridge:
    penalties: tuple[float, ...] = (1.0, 0.3, 0.1)
    loss = staticmethod(ridge.squared_error)

    def solver(self, examples: Examples) -> Solver:
        is_long = self._is_long(*examples.x.shape)
        return ridge.DualSolver(examples) if is_long else ridge.PrimalSolver(examples)

    def folds(self, rows: int, length: int, classes: int) -> int:
        return FOLDS

    def working_bytes(self, rows: int, length: int, classes: int) -> int:
        if self._is_long(rows, length):
            return 8 * rows**2
        return 8 * 4 * length * (length + classes)

    def _is_long(self, rows: int, length: int) -> bool:
        """The primal form is solved again for each fold, so it must be much the smaller."""
        return 3 * length > rows


class Discriminant(Ridge):
    """Ridge regression, then sharpened. It suits a network's vectors best."""

    penalties = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)

    def solver(self, examples: Examples) -> Solver:
        if not self.sharpens(examples.n_classes):
            return super().solver(examples)
        is_long = self._is_long(*examples.x.shape)
        return discriminant.DualSolver(examples) if is_long else discriminant.PrimalSolver(examples)

    def sharpens(self, classes: int) -> bool:
        return classes <= discriminant.MOST_CLASSES

    def working_bytes(self, rows: int, length: int, classes: int) -> int:
        sharpening = 8 * classes * (8 * classes + 3 * rows) if self.sharpens(classes) else 0
        return super().working_bytes(rows, length, classes) + sharpening


Learner = Logistic | Ridge
LEARNERS: dict[str, Learner] = {
    "logistic": Logistic(),
    "ridge": Ridge(),
    "discriminant": Discriminant(),
}


def choose_penalty(
    solver: Solver,
    folds: Sequence[np.ndarray],
    labels: np.ndarray,
    counted: np.ndarray,
    penalties: Sequence[float],
) -> tuple[float, list[np.ndarray]]:
    """Weaken the penalty for as long as held-out rows gain by it.

    The measure is their loss after calibration, which is far steadier than their accuracy.

    Args:
        folds: the rows of each.
        counted: a mask of the rows whose loss counts.

    Returns:
        The best penalty, and each fold's held-out logits under it.
    """
    best_penalty, best_loss = penalties[len(penalties) // 2], np.inf
    best: list[np.ndarray] = []
    sizes = np.cumsum([counted[fold].sum() for fold in folds])
    if len(penalties) > 1 and sizes.any():
        last = int(np.searchsorted(sizes, min(sizes[-1], _ENOUGH_TO_SEARCH)))
        tried = folds[: last + 1]
        rows = np.concatenate(tried)
        for penalty in penalties:
            logits = [solver.held_out(penalty, fold) for fold in tried]
            loss = calibrated_loss(np.vstack(logits)[counted[rows]], labels[rows][counted[rows]])
            if not loss < best_loss:
                break
            best_penalty, best_loss, best = penalty, loss, logits
    return best_penalty, best + [solver.held_out(best_penalty, f) for f in folds[len(best) :]]
