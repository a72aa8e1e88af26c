"""Linear discriminant analysis, with ``penalty`` added to the diagonal of the within-class scatter.

Ridge regression divides by the total scatter instead, and so plays down the very directions in
which classes differ most. The two differ only by a (classes, classes) map of ridge's outputs
(Hastie, Buja and Tibshirani, 1995), so every way of solving that one also solves this.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from fgvc_dask.methods import linear, ridge
from fgvc_dask.methods.linear import Examples

#: Beyond this the map costs too much, and ridge's outputs are left as they are.
MOST_CLASSES = 2000
_LEAST_SCATTER = 1e-3  # of the total in any direction: less is rounding, or an unfinished descent


@dataclass(frozen=True)
class ClassSums:
    """Weighted sums of each class's rows, in a form that adds up."""

    rows: np.ndarray  #: (classes, length)
    weights: np.ndarray  #: (classes,)

    @classmethod
    def of(cls, examples: Examples) -> ClassSums:
        x, labels, weights, n_classes = examples
        entries = weights.astype(float), (labels, np.arange(len(x)))
        members = scipy.sparse.csr_array(entries, (n_classes, len(x)))
        return cls(members @ x.astype(np.float32, copy=False), members.sum(axis=1))

    @classmethod
    def of_outputs(cls, examples: Examples, parameters: np.ndarray) -> ClassSums:
        return cls.of(examples._replace(x=linear.logits(examples.x, parameters)))

    def __add__(self, other: ClassSums) -> ClassSums:
        return ClassSums(self.rows + other.rows, self.weights + other.weights)


@dataclass(frozen=True)
class Sharpening:
    """From ridge regression's outputs to the discriminant's logits."""

    matrix: np.ndarray  #: (classes, classes)
    offsets: np.ndarray  #: (classes,)

    @classmethod
    def fit(cls, outputs: ClassSums) -> Sharpening:
        """From the sums of ridge's outputs on the rows that it was fitted to.

        The logits are scaled so that a class's mean leads by as much as ridge aims for. A
        temperature found on some of the images then also suits a fit to all of them.
        """
        present = np.flatnonzero(outputs.weights > 0)
        weights, sums = outputs.weights[present], outputs.rows[np.ix_(present, present)]
        centre = sums.sum(axis=0) / weights.sum()
        means = sums / weights[:, None] - centre

        roots = np.sqrt(weights)
        explained = roots[:, None] * means / roots / ridge.TARGET
        shares, axes = np.linalg.eigh((explained + explained.T) / 2)
        axes /= roots[:, None]
        directions = (axes / np.maximum(1 - shares, _LEAST_SCATTER)) @ axes.T

        at_means = means @ directions
        thresholds = np.diag(at_means) / 2
        at_means -= thresholds
        scale = ridge.TARGET / max(np.diag(at_means).mean() - at_means.mean(), 1e-6)

        matrix = np.zeros(outputs.rows.shape, np.float32)
        matrix[np.ix_(present, present)] = scale * directions
        offsets = np.full(len(matrix), scale * at_means.min(), np.float32)  # for an absent class
        offsets[present] = -scale * (thresholds + centre @ directions)
        return cls(matrix, offsets)

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return outputs @ self.matrix + self.offsets

    def parameters(self, parameters: np.ndarray) -> np.ndarray:
        """The discriminant's, from ridge regression's."""
        sharpened = parameters @ self.matrix
        sharpened[-1] += self.offsets
        return sharpened


class PrimalSolver(ridge.PrimalSolver):
    def _solve(self, equations: ridge.NormalEquations, penalty: float) -> np.ndarray:
        """The discriminant's parameters. Ridge's equations already hold each class's sum."""
        parameters = equations.solve(penalty)
        sums = equations.sums.T / ridge.TARGET
        weights = np.where(sums[:, -1] > 1e-5 * sums[:, -1].max(), sums[:, -1], 0)
        at_origin = linear.logits(equations.origin, parameters)
        outputs = sums[:, :-1] @ parameters[:-1] + np.outer(weights, at_origin)
        return Sharpening.fit(ClassSums(outputs, weights)).parameters(parameters)


class DualSolver(ridge.DualSolver):
    def held_out(self, penalty: float, held: np.ndarray) -> np.ndarray:
        outputs = super().held_out(penalty, held)
        solution = self._solve(penalty)
        residuals = self._targets(held) - outputs
        inverse, ones = solution.inverse_factor, solution.ones
        lost = inverse.T @ (inverse[:, held] @ residuals)
        lost -= np.outer(ones, ones[held] @ residuals / ones.sum())
        others = np.delete(np.arange(len(ones)), held)
        return self._sharpening(penalty, solution.combination - lost, others).logits(outputs)

    def parameters(self, penalty: float) -> np.ndarray:
        combination = self._solve(penalty).combination
        sharpening = self._sharpening(penalty, combination, np.arange(len(combination)))
        return sharpening.parameters(super().parameters(penalty))

    def _sharpening(self, penalty: float, combination: np.ndarray, rows: np.ndarray) -> Sharpening:
        """A fitted row's residuals are its part in the combination, times the penalty."""
        fitted = self._examples._replace(x=combination).take(rows)
        outputs = self._targets(rows) - penalty * fitted.x / fitted.weights[:, None]
        return Sharpening.fit(ClassSums.of(fitted._replace(x=outputs)))
