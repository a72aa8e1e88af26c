"""Ridge regression on one-hot labels, solved directly. Its penalty is scikit-learn's ``alpha``."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from fgvc_dask.methods import linear
from fgvc_dask.methods.linear import Examples, Span

TARGET = 10.0  #: for the true class, which puts the outputs on about the scale of logits
_ROWS = 2048  # summed in float32 at a time


def squared_error(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    scores[np.arange(len(labels)), labels] -= TARGET
    errors = scores * weights.astype(np.float32)[:, None]
    return float((errors * scores).sum(dtype=np.float64)) / 2, errors


@dataclass(frozen=True)
class NormalEquations:
    """All that ridge regression needs to know of its examples, in a form that adds up.

    Each vector is measured from ``origin``, and has a 1 appended for the intercept.
    """

    origin: np.ndarray  #: (D,)
    products: np.ndarray  #: (D + 1, D + 1), ``XᵀWX``
    sums: np.ndarray  #: (D + 1, classes), ``XᵀWY``

    @classmethod
    def of(cls, examples: Examples, origin: np.ndarray) -> NormalEquations:
        size = len(origin) + 1
        products, sums = np.zeros((size, size)), np.zeros((size, examples.n_classes))
        for start in range(0, len(examples.x), _ROWS):
            x, labels, weights, n_classes = examples.take(slice(start, start + _ROWS))
            roots = np.sqrt(weights).astype(np.float32)
            rows = np.column_stack([x - origin, np.ones(len(x), np.float32)]) * roots[:, None]
            entries = TARGET * roots, (labels, np.arange(len(x)))
            products += rows.T @ rows
            sums += (scipy.sparse.csr_array(entries, (n_classes, len(x))) @ rows).T
        return cls(origin, products, sums)

    def __add__(self, other: NormalEquations) -> NormalEquations:
        return NormalEquations(self.origin, self.products + other.products, self.sums + other.sums)

    def __sub__(self, other: NormalEquations) -> NormalEquations:
        return NormalEquations(self.origin, self.products - other.products, self.sums - other.sums)

    def solve(self, penalty: float) -> np.ndarray:
        matrix, penalised = self.products.copy(), np.diag_indices(len(self.origin))
        matrix[penalised] += penalty + 2e-7 * np.trace(matrix[:-1, :-1])  # outweighs rounding
        factor = scipy.linalg.cho_factor(matrix.T, overwrite_a=True)
        parameters = scipy.linalg.cho_solve(factor, self.sums)
        parameters[-1] -= self.origin @ parameters[:-1]
        return parameters.astype(np.float32, order="C")


class PrimalSolver:
    """For many short vectors: a fold is held out by subtracting its share of the equations."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._equations = NormalEquations.of(examples, Span.of(examples.x).mean)

    def held_out(self, penalty: float, held: np.ndarray) -> np.ndarray:
        fold = self._examples.take(held)
        others = self._equations - NormalEquations.of(fold, self._equations.origin)
        return linear.logits(fold.x, self._solve(others, penalty))

    def parameters(self, penalty: float) -> np.ndarray:
        return self._solve(self._equations, penalty)

    def _solve(self, equations: NormalEquations, penalty: float) -> np.ndarray:
        return equations.solve(penalty)


class _Solution(NamedTuple):
    """With ``A = K + penalty / weights = LLᵀ``."""

    penalty: float
    inverse_factor: np.ndarray  #: ``L⁻¹``
    ones: np.ndarray  #: ``A⁻¹1``
    combination: np.ndarray  #: (n, classes)
    intercepts: np.ndarray


class DualSolver:
    """For long vectors: one factorisation gives the fit, and the fit without any fold.

    With ``P = A⁻¹ − A⁻¹11ᵀA⁻¹ / 1ᵀA⁻¹1``, the combination is ``PY``. Leaving out the rows ``F``
    leaves them the residuals ``(P_FF)⁻¹ (PY)_F``.
    """

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._span = Span.of(examples.x)
        self._gram = self._span.gram()
        self._latest: _Solution | None = None

    def held_out(self, penalty: float, held: np.ndarray) -> np.ndarray:
        solution = self._solve(penalty)
        columns, ones = solution.inverse_factor[:, held], solution.ones[held]
        block = (columns.T @ columns).astype(float) - np.outer(ones, ones) / solution.ones.sum()
        residuals = np.linalg.solve(block, solution.combination[held])
        return (self._targets(held) - residuals).astype(np.float32)

    def parameters(self, penalty: float) -> np.ndarray:
        solution = self._solve(penalty)
        return self._span.parameters(solution.combination, solution.intercepts)

    def _solve(self, penalty: float) -> _Solution:
        if self._latest and self._latest.penalty == penalty:
            return self._latest
        self._latest = None  # so that only one factor is held
        matrix = self._gram.copy(order="F")
        matrix[np.diag_indices(len(matrix))] += penalty / self._examples.weights
        factor = scipy.linalg.cholesky(matrix, lower=True, overwrite_a=True, check_finite=False)
        inverse, _ = scipy.linalg.lapack.strtri(factor, lower=True, overwrite_c=True)
        ones = inverse.T @ inverse.sum(axis=1)
        targets = self._targets(np.arange(len(matrix)))
        intercepts = ones @ targets / ones.sum()
        combination = inverse.T @ (inverse @ (targets - intercepts))
        self._latest = _Solution(penalty, inverse, ones, combination, intercepts)
        return self._latest

    def _targets(self, rows: np.ndarray) -> np.ndarray:
        targets = np.zeros((len(rows), self._examples.n_classes), np.float32)
        targets[np.arange(len(rows)), self._examples.labels[rows]] = TARGET
        return targets
