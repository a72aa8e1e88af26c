"""Linear classifiers, on vectors in memory or on any sum of blocks of them.

Both minimise ``Σ wᵢ·lossᵢ + penalty·|W|²/2``. For multinomial logistic regression ``penalty`` is
scikit-learn's ``1 / C``, and for ridge regression on one-hot labels it is ``alpha``.
Parameters are one float32 array (D + 1, classes): ``W``, with the intercepts as a last row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy.linalg

from fgvc_dask.methods import lbfgs
from fgvc_dask.methods.fusion import calibrated_loss

Kind = Literal["logistic", "ridge"]
#: The search's path, for vectors of unit length.
PENALTIES = {"logistic": (1.0, 1e-1, 1e-2, 1e-3), "ridge": (1.0, 0.3, 0.1)}
RIDGE_TARGET = 10.0  #: for the true class, which puts its outputs on about the scale of logits
TOLERANCE = 1e-3
_INTERCEPT_SCALE = 0.05  # about a centred unit vector's spread along its main directions
_SLAB = 2048  # columns converted to float32 at a time


@dataclass(frozen=True)
class Problem:
    """The training data, as the solver sees it."""

    loss: lbfgs.Objective  #: parameters -> `loss_and_gradient` over all rows
    mean: np.ndarray  #: (D,) the mean row
    n_classes: int
    #: From the parameters that ``loss`` takes to parameters for the original vectors.
    restore: Callable[[np.ndarray], np.ndarray] = np.asarray


def in_memory(
    x: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_classes: int, kind: Kind
) -> Problem:
    """The problem for vectors ``x`` (n, D).

    Vectors longer than they are many are replaced by rows of a Cholesky factor, which have the
    same inner products and so the same solution.
    """
    if x.shape[1] <= 1.5 * len(x):
        rows, restore = x.astype(np.float32, copy=False), None
    else:
        rows, restore = _shorten(x)
    return Problem(
        lambda parameters: loss_and_gradient(rows, labels, weights, parameters, kind),
        rows.mean(axis=0),
        n_classes,
        restore or np.asarray,
    )


def logits(x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """(n, classes), for vectors ``x`` (n, D)."""
    return x.astype(np.float32, copy=False) @ parameters[:-1] + parameters[-1]


def loss_and_gradient(
    x: np.ndarray, labels: np.ndarray, weights: np.ndarray, parameters: np.ndarray, kind: Kind
) -> tuple[float, np.ndarray]:
    """The weighted loss of these rows, without the penalty. Blocks' results add up."""
    x, truth = x.astype(np.float32, copy=False), (np.arange(len(x)), labels)
    measure = _cross_entropy if kind == "logistic" else _squared_error
    loss, errors = measure(logits(x, parameters), truth, weights)
    return loss, np.vstack([x.T @ errors, errors.sum(axis=0)])


def _cross_entropy(
    scores: np.ndarray, truth: tuple, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The loss, and its derivative by each score."""
    scores -= scores.max(axis=1, keepdims=True)
    errors = np.exp(np.maximum(scores, -40))  # subnormal numbers would slow the gradient
    totals = errors.sum(axis=1, dtype=np.float64)
    errors *= (weights / totals).astype(np.float32)[:, None]
    errors[truth] -= weights
    return float(weights @ (np.log(totals) - scores[truth])), errors


def _squared_error(
    scores: np.ndarray, truth: tuple, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    scores[truth] -= RIDGE_TARGET
    errors = scores * weights.astype(np.float32)[:, None]
    return float((errors * scores).sum(dtype=np.float64)) / 2, errors


def fit(problem: Problem, penalty: float, tolerance: float = TOLERANCE) -> np.ndarray:
    """The parameters at one penalty."""
    return next(_path(problem, [penalty], tolerance))


def search(
    problem: Problem,
    validate: Callable[[np.ndarray], np.ndarray],
    labels: np.ndarray,
    penalties: Sequence[float],
) -> tuple[float, np.ndarray, np.ndarray]:
    """Weaken the penalty for as long as validation rows gain by it.

    The measure is their loss after calibration, which is far steadier than their accuracy.

    Args:
        validate: parameters -> the logits of the validation rows.
        labels: the validation rows' classes.

    Returns:
        The best penalty, its parameters and its validation logits.
    """
    best_loss = np.inf
    for penalty, parameters in zip(penalties, _path(problem, penalties, TOLERANCE), strict=True):
        scores = validate(parameters)
        loss = calibrated_loss(scores, labels)
        if not loss < best_loss:
            break
        best_loss, best = loss, (penalty, parameters, scores)
    return best


def _path(problem: Problem, penalties: Sequence[float], tolerance: float) -> Iterator[np.ndarray]:
    """Solve at each penalty, from the last solution, in coordinates that centre the vectors."""
    mean = problem.mean.astype(np.float32)

    def uncentre(centred: np.ndarray) -> np.ndarray:
        return np.vstack([centred[:-1], _INTERCEPT_SCALE * centred[-1] - mean @ centred[:-1]])

    centred = np.zeros((len(mean) + 1, problem.n_classes), np.float32)
    for penalty in penalties:

        def objective(centred: np.ndarray, penalty: float = penalty) -> tuple[float, np.ndarray]:
            loss, gradient = problem.loss(uncentre(centred))
            gradient[:-1] += penalty * centred[:-1] - np.outer(mean, gradient[-1])
            gradient[-1] *= _INTERCEPT_SCALE
            return loss + penalty / 2 * float(np.vdot(centred[:-1], centred[:-1])), gradient

        centred = lbfgs.minimise(objective, centred, tolerance)
        yield problem.restore(uncentre(centred))


def _shorten(x: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    def slabs() -> Iterator[np.ndarray]:
        return (x[:, i : i + _SLAB].astype(np.float32) for i in range(0, x.shape[1], _SLAB))

    def restore(parameters: np.ndarray) -> np.ndarray:
        dual = scipy.linalg.solve_triangular(factor, parameters[:-1], lower=True, trans="T")
        return np.vstack([*(slab.T @ dual for slab in slabs()), parameters[-1]])

    gram = np.zeros((len(x), len(x)), np.float32, order="F")
    for slab in slabs():
        scipy.linalg.blas.ssyrk(1, slab.T, 1, gram, trans=True, lower=True, overwrite_c=True)
    # Repeated images make it singular. The margin must outweigh float32 rounding, which grows
    # with the largest eigenvalue, and that is at most the trace.
    gram[np.diag_indices(len(x))] += 1e-5 + 2e-7 * np.trace(gram)
    factor = scipy.linalg.cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
    return factor, restore
