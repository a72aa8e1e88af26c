"""The chance that a picture shows one of the classes at all, learned with no examples of strangers.

A stranger gives no class a large lead, and its vectors are unlike the training images'. Each such
sign is measured against its spread over held-out training images. ``fitting/strangers.py`` fits
the constants.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

LONGEST_BY_CLASS = 2048  #: a longer vector is compared with the mean of all, not of each class
_FEWEST = 8  # held-out images, to know their spread


class Settings(NamedTuple):
    lead: float  #: the importance of the best class's lead
    by_class: float  #: of likeness to the nearest class's mean, for short vectors
    overall: float  #: of likeness to the mean of all, for long ones
    fullness: float  #: of how evenly a Fisher vector is filled
    least_spread: float  #: as a share of a sign's usual value, or a uniform set would reject all
    margin: float  #: the spreads below the usual at which a picture is as likely a stranger as not
    steepness: float


FITTED = Settings(
    lead=1.0, by_class=1.0, overall=1.0, fullness=2.0, least_spread=0.015, margin=2.2, steepness=3.0
)


def likeness(x: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(n,): how like the training images each unit vector (n, D) is.

    That is its cosine with the nearest of the ``directions``. With none, as for a Fisher vector,
    it is how evenly the vector is filled: a stranger's descriptors crowd into a few Gaussians.
    """
    x = x.astype(np.float32, copy=False)
    if len(directions):
        return (x @ directions.T).max(axis=1)
    return np.abs(x).sum(axis=1) / np.sqrt(x.shape[1])


class Signs(NamedTuple):
    """What speaks for some images being familiar."""

    best: np.ndarray  #: (n,) each one's likeliest class
    values: np.ndarray  #: (n, 1 + channels): that class's lead, then each channel's `likeness`

    @classmethod
    def of(cls, logits: np.ndarray, weights: np.ndarray, likenesses: np.ndarray) -> Self:
        """From the channels' logits (channels, n, classes), weights, and likeness (channels, n)."""
        fused = np.tensordot(weights, logits, 1)
        lead = fused.max(axis=1) - fused.mean(axis=1)
        return cls(fused.argmax(axis=1), np.column_stack([lead, *likenesses]))


def importance(
    is_asked: np.ndarray, n_centres: np.ndarray, settings: Settings = FITTED
) -> np.ndarray:
    """Of each sign. The channels that are asked share their kind's importance equally."""
    weights = np.zeros(len(is_asked))
    kinds = n_centres > 1, n_centres == 1, n_centres == 0
    totals = settings.by_class, settings.overall, settings.fullness
    for is_of_kind, total in zip(kinds, totals, strict=True):
        sharing = is_asked & is_of_kind
        weights[sharing] = total / max(sharing.sum(), 1)
    return np.append(settings.lead, weights)


@dataclass(frozen=True)
class Familiarity:
    """A logistic function of the signs, with an offset for each likeliest class."""

    slopes: np.ndarray  #: (signs,)
    offsets: np.ndarray  #: (classes,)

    @classmethod
    def fit(
        cls, signs: Signs, weights: np.ndarray, n_classes: int, settings: Settings = FITTED
    ) -> Self:
        """From held-out training images, and the `importance` of each sign."""
        if len(signs.best) < _FEWEST:  # then every picture counts as familiar
            return cls(np.zeros(len(weights)), np.full(n_classes, 30.0))
        floors = settings.least_spread * np.abs(np.median(signs.values, axis=0))
        spreads = np.hypot(_spread(signs.values), floors) + 1e-9
        slopes = weights / spreads
        scores = signs.values @ slopes
        usual = _usual_by_class(scores, signs.best, n_classes)
        spread = np.hypot(_spread(scores - usual[signs.best]), floors @ slopes) + 1e-9
        scale = settings.steepness / spread
        return cls(scale * slopes, settings.steepness * settings.margin - scale * usual)

    def chance(self, signs: Signs) -> np.ndarray:
        """(n,): that each image shows one of the classes."""
        log_odds = (signs.values * self.slopes).sum(axis=1) + self.offsets[signs.best]
        return np.exp(-np.logaddexp(0, -log_odds)).astype(np.float32)


def _usual_by_class(scores: np.ndarray, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """Each class's mean, drawn towards the middle as far as the classes differ only by chance."""
    middle, counts = np.median(scores), np.bincount(classes, minlength=n_classes)
    sums = np.bincount(classes, scores - middle, n_classes)
    means = sums / np.maximum(counts, 1)
    residuals = scores - middle - means[classes]
    within = residuals @ residuals / max(len(scores) - np.count_nonzero(counts), 1)
    between = max(np.var(scores) - within, 1e-9)
    return middle + sums / (counts + max(within / between, 1))


def _spread(values: np.ndarray) -> np.ndarray:
    """A normal distribution's deviation, from the lower tail: strangers lie that way."""
    low, middle = np.quantile(values, [0.05, 0.5], axis=0)
    return (middle - low) / 1.645
