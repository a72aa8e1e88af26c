"""Multinomial logistic regression. Its penalty is scikit-learn's ``alpha``."""

import functools

import numpy as np
import scipy.linalg

from fgvc_dask.methods import linear
from fgvc_dask.methods.linear import Examples, Span


def cross_entropy(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    truth = np.arange(len(labels)), labels
    scores -= scores.max(axis=1, keepdims=True)
    errors = np.exp(np.maximum(scores, -40))  # subnormal numbers would slow the gradient
    totals = errors.sum(axis=1, dtype=np.float64)
    errors *= (weights / totals).astype(np.float32)[:, None]
    errors[truth] -= weights
    return float(weights @ (np.log(totals) - scores[truth])), errors


class LogisticSolver:
    """Long vectors are replaced by rows of a Cholesky factor, which have the same inner products
    and so the same solution."""

    def __init__(self, examples: Examples, tolerance: float = linear.TOLERANCE) -> None:
        is_long = examples.x.shape[1] > 1.5 * len(examples.x)
        self._span = Span.of(examples.x) if is_long else None
        if self._span:
            rows = scipy.linalg.cholesky(self._span.gram(), lower=True, overwrite_a=True)
        else:
            rows = examples.x.astype(np.float32, copy=False)
        self._examples = examples._replace(x=rows)
        self._tolerance = tolerance
        self._latest: dict[bytes, np.ndarray] = {}  # a fold's solution starts its next penalty

    def held_out(self, penalty: float, held: np.ndarray) -> np.ndarray:
        """The logits of the rows ``held``, from a fit to all the others."""
        others = np.delete(np.arange(len(self._examples.x)), held)
        fitted = self._fit(self._examples.take(others), penalty, self._latest.get(held.tobytes()))
        self._latest[held.tobytes()] = fitted
        return linear.logits(self._examples.x[held], fitted)

    def parameters(self, penalty: float) -> np.ndarray:
        fitted = self._fit(self._examples, penalty, next(iter(self._latest.values()), None))
        if not self._span:
            return fitted
        factor = self._examples.x
        combination = scipy.linalg.solve_triangular(factor, fitted[:-1], lower=True, trans="T")
        return self._span.parameters(combination, fitted[-1])

    def _fit(self, examples: Examples, penalty: float, start: np.ndarray | None) -> np.ndarray:
        if start is None:
            start = np.zeros((examples.x.shape[1] + 1, examples.n_classes), np.float32)
        objective = functools.partial(linear.loss_and_gradient, examples, loss=cross_entropy)
        return linear.descend(objective, examples.x.mean(axis=0), penalty, start, self._tolerance)
