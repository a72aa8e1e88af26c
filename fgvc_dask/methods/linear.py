"""What the linear classifiers share: their parameters, and their fit by gradients.

Both minimise ``Σ wᵢ·lossᵢ + penalty·|W|²/2``. Parameters are one float32 array (D + 1, classes):
``W``, with the intercepts as a last row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fgvc_dask.methods import lbfgs

TOLERANCE = 1e-3
_INTERCEPT_SCALE = 0.05  # about a centred unit vector's spread along its main directions
_SLAB = 2048  # columns converted to float32 at a time

#: From scores (n, classes), labels and weights, to the loss and its derivative by each score.
Loss = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[float, np.ndarray]]


class Examples(NamedTuple):
    x: np.ndarray  #: (n, D)
    labels: np.ndarray
    weights: np.ndarray
    n_classes: int

    def take(self, rows: np.ndarray | slice) -> Examples:
        return Examples(self.x[rows], self.labels[rows], self.weights[rows], self.n_classes)


def logits(x: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """(n, classes), for vectors ``x`` (n, D)."""
    return x.astype(np.float32, copy=False) @ parameters[:-1] + parameters[-1]


def loss_and_gradient(
    examples: Examples, parameters: np.ndarray, loss: Loss
) -> tuple[float, np.ndarray]:
    """Without the penalty. Blocks' results add up."""
    x = examples.x.astype(np.float32, copy=False)
    total, errors = loss(logits(x, parameters), examples.labels, examples.weights)
    return total, np.vstack([x.T @ errors, errors.sum(axis=0)])


def descend(
    objective: lbfgs.Objective,
    mean: np.ndarray,
    penalty: float,
    start: np.ndarray,
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """The parameters, found in coordinates that centre the vectors on their ``mean``.

    ``objective`` gives `loss_and_gradient` over all of the examples.
    """
    mean = mean.astype(np.float32)

    def uncentred(centred: np.ndarray) -> np.ndarray:
        return np.vstack([centred[:-1], _INTERCEPT_SCALE * centred[-1] - mean @ centred[:-1]])

    def penalised(centred: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(uncentred(centred))
        gradient[:-1] += penalty * centred[:-1] - np.outer(mean, gradient[-1])
        gradient[-1] *= _INTERCEPT_SCALE
        return loss + penalty / 2 * float(np.vdot(centred[:-1], centred[:-1])), gradient

    centred = np.vstack([start[:-1], (start[-1] + mean @ start[:-1]) / _INTERCEPT_SCALE])
    return uncentred(lbfgs.minimise(penalised, centred, tolerance))


@dataclass(frozen=True)
class Span:
    """Vectors that are longer than they are many, known by their inner products.

    The best ``W`` is a combination of them, so a classifier has only a row for each to find. They
    are centred, which changes no solution and lets float32 hold the rest more closely.
    """

    x: np.ndarray  #: (n, D)
    mean: np.ndarray  #: (D,)

    @classmethod
    def of(cls, x: np.ndarray) -> Span:
        sample = x[:: len(x) // 256 + 1]  # any point near the middle serves
        return cls(x, sample.mean(axis=0, dtype=np.float32))

    def gram(self) -> np.ndarray:
        """(n, n), of which only the lower triangle is filled."""
        from scipy.linalg.blas import ssyrk  # slow to import, and needless to predict

        gram = np.zeros((len(self.x), len(self.x)), np.float32, order="F")
        for _, slab in self._slabs():
            ssyrk(1, slab.T, 1, gram, trans=True, lower=True, overwrite_c=True)
        # Repeated images make it singular. The margin must outweigh float32 rounding, which grows
        # with the largest eigenvalue, and that is at most the trace.
        gram[np.diag_indices(len(gram))] += 1e-5 + 2e-7 * np.trace(gram)
        return gram

    def parameters(self, combination: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """For the original vectors, from an (n, classes) combination of the centred ones."""
        parameters = np.empty((self.x.shape[1] + 1, len(intercepts)), np.float32)
        for columns, slab in self._slabs():
            parameters[:-1][columns] = slab.T @ combination
        parameters[-1] = intercepts - self.mean @ parameters[:-1]
        return parameters

    def _slabs(self) -> Iterator[tuple[slice, np.ndarray]]:
        for start in range(0, self.x.shape[1], _SLAB):
            columns = slice(start, start + _SLAB)
            slab = self.x[:, columns].astype(np.float32)
            slab -= self.mean[columns]
            yield columns, slab
