"""Late fusion: the product of the channels' class probabilities, each raised to a weight.

The weights' common scale is a temperature, so fitting them also calibrates the product.
"""

import numpy as np
from scipy.special import log_softmax, softmax

from fgvc_dask.methods.metrics import balancing_weights

_MAX_WEIGHT = 100.0


def fuse(logits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Class probabilities (n, classes), from the channels' logits (channels, n, classes)."""
    return softmax(np.tensordot(weights, logits, 1), axis=1).astype(np.float32)


def equal_weights(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The paper's plain product, at the temperature that suits these validation images."""
    centre = np.array([1 / len(logits)])
    return np.repeat(_fit(logits.sum(axis=0)[None], labels, centre, 3 * centre)[0], len(logits))


def learned_weights(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A weight for each channel, held near `equal_weights` where validation images are few."""
    equal = equal_weights(logits, labels)
    return _fit(logits, labels, equal, equal + 1e-6)[0]


def calibrated_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """The cross-entropy of one channel's logits (n, classes) at their best temperature."""
    return _fit(logits[None], labels, np.ones(1), np.array([_MAX_WEIGHT]))[1]


def _fit(
    logits: np.ndarray, labels: np.ndarray, centre: np.ndarray, spread: np.ndarray
) -> tuple[np.ndarray, float]:
    """The most probable weights under a Gaussian prior, and their loss. Classes count equally."""
    from scipy.optimize import minimize  # slow to import, and needless to predict

    _, n, n_classes = logits.shape
    # As in Platt's scaling, n right answers justify a confidence of only (n + 1) / (n + 2).
    targets = np.full((n, n_classes), 1 / (n + 2) / (n_classes - 1))
    targets[np.arange(n), labels] = (n + 1) / (n + 2)
    counted = balancing_weights(labels)[:, None]
    logits = logits.astype(np.float64)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(np.tensordot(weights, logits, 1), axis=1)
        off_centre = (weights - centre) / spread
        gradient = np.tensordot(logits, counted * (np.exp(log_p) - targets), 2)
        loss = off_centre @ off_centre / 2 - np.vdot(counted * targets, log_p)
        return loss, gradient + off_centre / spread

    result = minimize(objective, centre, jac=True, bounds=[(1e-3, _MAX_WEIGHT)] * len(centre))
    return result.x, float(result.fun)
