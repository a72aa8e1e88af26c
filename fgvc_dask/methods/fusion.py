"""Late fusion: the product of the channels' class probabilities, each raised to a weight.

The weights' common scale is a temperature, so fitting them also calibrates the product. Where that
leaves large leads too sure and small ones too unsure, as with ridge regression, a taper
flattens the large ones. Ridge regression also speaks more softly of the classes that it finds
hard, so that they lose to the easy ones; a gain for each class evens that out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fgvc_dask.methods.metrics import balancing_weights

_TAPER_SPREAD = 0.1  # of the prior that holds it near 0
_EVENING_SPREAD = 0.5  # likewise, for the power of a class's loudness that it is divided by
_TEMPERATURE_SPREAD = 30.0  # likewise, for logits whose own spread is 1
_SHARE_SPREAD = 1.0  # of the prior on each channel's weight, over their mean
_SMALLEST_SHARE = 0.03  # of the weights' sum: a channel with less is not worth working out
_NEWTON_STEPS = 30
_CONVERGED = 1e-4  # a gain in log-likelihood, for each image


@dataclass(frozen=True)
class Fusion:
    weights: np.ndarray  #: (channels,) exactly 0 for a channel that does not help
    taper: float = 0.0  #: a summed logit ``z``, less its mean, becomes ``asinh(taper·z) / taper``
    gains: np.ndarray | float = 1.0  #: (classes,) factors of ``z``, before the taper

    @classmethod
    def fit(cls, logits: np.ndarray, labels: np.ndarray, *, equal: bool) -> Fusion:
        """From held-out images' logits (channels, n, classes). ``equal`` is the paper's product."""
        logits = _centred(logits.astype(np.float32, copy=False))
        targets = _Targets.of(labels, logits.shape[2])
        weights = np.zeros(len(logits)) if equal else _learned_weights(logits, targets)
        if not weights.any():
            weights += max(_calibrate(logits.sum(axis=0), targets).weights[0], 1e-3)
        summed = _summed(weights, logits)
        loudness = np.zeros(logits.shape[2], np.float32) if equal else _loudness(summed, labels)
        scale, taper, evening = _fit_shape(summed, loudness, targets)
        return cls(scale * weights, taper, np.exp(-evening * loudness))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """(n, classes), from the channels' logits (channels, n, classes)."""
        centred = _centred(np.tensordot(self.weights, logits, 1))
        return _softmax(_tapered(centred * self.gains, self.taper))[0].astype(np.float32)


def calibrated_loss(logits: np.ndarray, labels: np.ndarray) -> float:
    """The cross-entropy of one channel's logits (n, classes) at their best temperature."""
    centred = _centred(logits.astype(np.float32, copy=False))
    return _calibrate(centred, _Targets.of(labels, logits.shape[1])).loss


class _Targets(NamedTuple):
    counts: np.ndarray  #: (n, 1) weights that even out the classes
    wanted: np.ndarray  #: (n, classes) each image's true probabilities, times its weight

    @classmethod
    def of(cls, labels: np.ndarray, n_classes: int) -> _Targets:
        n = len(labels)
        # As in Platt's scaling, n right answers justify a confidence of only (n + 1) / (n + 2).
        truth = np.full((n, n_classes), 1 / (n + 2) / (n_classes - 1), np.float32)
        truth[np.arange(n), labels] = (n + 1) / (n + 2)
        counts = balancing_weights(labels).astype(np.float32)[:, None]
        return cls(counts, counts * truth)

    def judge(self, logits: np.ndarray) -> tuple[float, np.ndarray]:
        """The cross-entropy of these logits, and their probabilities."""
        probabilities, log_probabilities = _softmax(logits)
        return -float((self.wanted * log_probabilities).sum(dtype=float)), probabilities


class _Fitted(NamedTuple):
    weights: np.ndarray
    loss: float  #: with the prior's


def _learned_weights(logits: np.ndarray, targets: _Targets) -> np.ndarray:
    """Where the images are few, each channel counts about as much as it deserves to alone.

    Each channel is first calibrated, which puts all kinds of classifier on one scale, and
    silences a channel that knows nothing. The prior then favours equal shares of those.
    """
    temperatures = np.array([_calibrate(channel, targets).weights[0] for channel in logits])
    calibrated = logits * temperatures.astype(np.float32)[:, None, None]
    common = _calibrate(calibrated.sum(axis=0), targets).weights[0]
    if not common:
        return np.zeros(len(logits))
    shares = np.full(len(logits), common)
    shares = _most_probable(calibrated, targets, shares, _SHARE_SPREAD * common).weights
    influence = shares * calibrated.std(axis=(1, 2))
    helps = influence >= _SMALLEST_SHARE * influence.sum()
    return np.where(helps, shares * temperatures, 0)


def _calibrate(logits: np.ndarray, targets: _Targets) -> _Fitted:
    """The best weight for one channel's centred logits (n, classes), whatever their scale."""
    spread = float(logits.std()) + 1e-20
    fitted = _most_probable(logits[None] / spread, targets, np.ones(1), _TEMPERATURE_SPREAD)
    return _Fitted(fitted.weights / spread, fitted.loss)


def _most_probable(
    logits: np.ndarray, targets: _Targets, centre: np.ndarray, spread: float
) -> _Fitted:
    """The best weights of 0 or more under a Gaussian prior, by Newton's method."""
    from scipy.optimize import nnls  # slow to import, and needless to predict

    def judge(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, probabilities = targets.judge(_summed(weights, logits))
        return loss + np.square((weights - centre) / spread).sum() / 2, probabilities

    enough = _CONVERGED * logits.shape[1]
    weights = centre.astype(float)
    loss, probabilities = judge(weights)
    for _ in range(_NEWTON_STEPS):
        gradient, curvature = _derivatives(logits, targets, probabilities)
        gradient += (weights - centre) / spread**2
        curvature += np.eye(len(weights)) * (1 / spread**2 + 1e-6 * curvature.trace())
        root = np.linalg.cholesky(curvature)
        goal, _ = nnls(root.T, root.T @ weights - np.linalg.solve(root, gradient))
        promised = gradient @ (weights - goal)
        goal_loss, probabilities = judge(goal)
        while promised > enough and goal_loss > loss:
            goal, promised = (weights + goal) / 2, promised / 2
            goal_loss, probabilities = judge(goal)
        weights, loss = goal, goal_loss
        if promised <= enough:
            break
    return _Fitted(weights, loss)


def _derivatives(
    logits: np.ndarray, targets: _Targets, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cross-entropy's gradient and Hessian by the channels' weights."""
    counted = targets.counts * probabilities
    gradient = np.tensordot(logits, counted - targets.wanted, 2)
    deviations = logits - np.einsum("cnk,nk->cn", logits, probabilities)[..., None]
    deviations *= np.sqrt(counted)
    flat = deviations.reshape(len(logits), -1)
    return gradient.astype(float), (flat @ flat.T).astype(float)


def _loudness(summed: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(classes,): the logarithm of the spread of each one's logits, over the usual spread.

    It is 0 for a class with no image here, whose loudest logits are missing.
    """
    power = np.average(np.square(summed), axis=0, weights=balancing_weights(labels))
    present = np.unique(labels)
    levels = np.log(power[present] + 1e-20) / 2
    loudness = np.zeros(len(power), np.float32)
    loudness[present] = levels - levels.mean()
    return loudness


def _fit_shape(summed: np.ndarray, loudness: np.ndarray, targets: _Targets) -> list[float]:
    """A factor for the fused logits, their taper, and how far their classes are evened out."""
    from scipy.optimize import minimize

    usual, spreads = np.array([1, 0, 0]), np.array([1, _TAPER_SPREAD, _EVENING_SPREAD])

    def objective(tried: np.ndarray) -> tuple[float, np.ndarray]:
        scale, taper, evening = tried.tolist()
        scaled = summed * (scale * np.exp(-evening * loudness))
        tapered = _tapered(scaled, taper)
        loss, probabilities = targets.judge(tapered)
        errors = targets.counts * probabilities - targets.wanted
        unbent = scaled / np.sqrt(1 + np.square(taper * scaled))
        by_class = (errors * unbent).sum(axis=0, dtype=float)
        by_taper = np.vdot(errors, unbent - tapered) / taper
        gradient = np.array([by_class.sum() / scale, by_taper, -by_class @ loudness])
        surprise = (tried - usual) / spreads
        loss, gradient = loss + surprise @ surprise / 2, gradient + surprise / spreads
        return loss / len(summed), gradient / len(summed)

    bounds = [(0.1, 10), (1e-3, 1), (0, 1)]
    start = [1, _TAPER_SPREAD, 0]
    return minimize(objective, start, jac=True, bounds=bounds, tol=_CONVERGED / 10).x.tolist()


def _summed(weights: np.ndarray, logits: np.ndarray) -> np.ndarray:
    return np.tensordot(weights.astype(np.float32), logits, 1)


def _centred(logits: np.ndarray) -> np.ndarray:
    return logits - logits.mean(axis=-1, keepdims=True)


def _tapered(centred: np.ndarray, taper: float) -> np.ndarray:
    return np.arcsinh(taper * centred) / taper if taper else centred


def _softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's probabilities, and their logarithms."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    powers = np.exp(np.maximum(shifted, -60))  # subnormal numbers would slow what follows
    totals = powers.sum(axis=1, keepdims=True)
    return powers / totals, shifted - np.log(totals)
