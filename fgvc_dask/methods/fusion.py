"""Late fusion: the product of the channels' class probabilities, each raised to a weight.

The weights' common scale is a temperature, so fitting them also calibrates the product. Where that
leaves large leads too sure and small ones too unsure, as with ridge regression, a taper
flattens the large ones.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax, softmax

from fgvc_dask.methods.metrics import balancing_weights

_MAX_WEIGHT = 100.0
_TAPER_SPREAD = 0.1  # of the prior that holds it near 0


@dataclass(frozen=True)
class Fusion:
    weights: np.ndarray  #: (channels,)
    taper: float = 0.0  #: a summed logit ``z``, less its mean, becomes ``asinh(taper·z) / taper``

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, *, equal: bool) -> "Fusion":
        """From validation images' logits (channels, n, classes). ``equal`` is the paper's product.

        Where the images are few, the weights stay near equal.
        """
        from scipy.optimize import minimize  # slow to import, and needless to predict

        centre = np.array([1 / len(logits)])
        weights = _fit(logits.sum(axis=0)[None], labels, centre, 3 * centre)[0].repeat(len(logits))
        if not equal:
            weights = _fit(logits, labels, weights, weights + 1e-6)[0]
        summed, wanted = np.tensordot(weights, logits, 1), _targets(labels, logits.shape[2])

        def loss(tried: np.ndarray) -> float:
            scale, taper = tried
            log_p = log_softmax(_tapered(scale * summed, taper), axis=1)
            return ((scale - 1) ** 2 + (taper / _TAPER_SPREAD) ** 2) / 2 - np.vdot(wanted, log_p)

        scale, taper = minimize(loss, [1, _TAPER_SPREAD], bounds=[(0.1, 10), (0, 1)]).x
        return cls(scale * weights, float(taper))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """(n, classes), from the channels' logits (channels, n, classes)."""
        summed = np.tensordot(self.weights, logits, 1)
        return softmax(_tapered(summed, self.taper), axis=1).astype(np.float32)


def calibrated_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """The cross-entropy of one channel's logits (n, classes) at their best temperature."""
    return _fit(logits[None], labels, np.ones(1), np.array([_MAX_WEIGHT]))[1]


def _tapered(logits: np.ndarray, taper: float) -> np.ndarray:
    centred = logits - logits.mean(axis=1, keepdims=True)
    return np.arcsinh(taper * centred) / taper if taper else centred


def _targets(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """(n, classes): each image's true probabilities, times a weight that evens out the classes."""
    n = len(labels)
    # As in Platt's scaling, n right answers justify a confidence of only (n + 1) / (n + 2).
    targets = np.full((n, n_classes), 1 / (n + 2) / (n_classes - 1))
    targets[np.arange(n), labels] = (n + 1) / (n + 2)
    return balancing_weights(labels)[:, None] * targets


def _fit(
    logits: np.ndarray, labels: np.ndarray, centre: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, float]:
    """The most probable weights under a Gaussian prior, and their loss."""
    from scipy.optimize import minimize

    logits, wanted = logits.astype(np.float64), _targets(labels, logits.shape[2])
    counted = wanted.sum(axis=1, keepdims=True)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(np.tensordot(weights, logits, 1), axis=1)
        off_centre = (weights - centre) / spread
        gradient = np.tensordot(logits, counted * np.exp(log_p) - wanted, 2)
        loss = off_centre @ off_centre / 2 - np.vdot(wanted, log_p)
        return loss, gradient + off_centre / spread

    result = minimize(objective, centre, jac=True, bounds=[(1e-3, _MAX_WEIGHT)] * len(centre))
    return result.x, float(result.fun)
