"""Finding the images that do not belong to their group, without labels.

For each part of its signature, an image's distance from the group is judged against the distances
that the members have themselves. So a varied group, such as one whose objects differ in colour,
tolerates more than a uniform one. A perceptron weighs these signs.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from fgvc_dask.methods.segmentation.perceptron import Perceptron

NEAREST = 0.25  # an image is compared with this share of its group, which may have several looks
TRUSTED = 0.75  # the share of a sample that others are compared with: strays would hide each other
FEWEST = 4  # a smaller group has no majority to differ from
LEAST_SPREAD = 0.02  # so that a group of near copies allows other images


@dataclass(frozen=True)
class Screen:
    """Scores images against the most usual members of a bounded sample of their group."""

    members: np.ndarray  #: (g, parts, d) signatures; none if the group is too small to judge
    typical: np.ndarray  #: (2, parts) distances: from the nearest members, and from them all
    spread: np.ndarray  #: (2, parts) of those distances

    @classmethod
    def fit(cls, sample: np.ndarray) -> Screen:
        """Learn from (g, parts, d) signatures."""
        if len(sample) < FEWEST:
            return cls(sample[:0], *np.ones((2, 2, sample.shape[1])))
        whole = cls._measure(sample, sample)
        excess = (_distances(sample, sample) - whole.typical) / whole.spread
        usual = np.argsort(excess.mean(axis=(1, 2)), kind="stable")
        trusted = np.sort(usual[: math.ceil(TRUSTED * len(sample))])
        return cls._measure(sample[trusted], sample)

    def scores(self, signatures: np.ndarray, weigh: Perceptron) -> np.ndarray:
        """Score (n, parts, d) signatures from 0 to 1; below one half, an image is likely noise."""
        if len(self.members) == 0:
            return np.ones(len(signatures))
        return expit(weigh(self.signs(signatures)))

    def signs(self, signatures: np.ndarray) -> np.ndarray:
        """(n, k): how much further each image lies from the group than its members do."""
        excess = _distances(signatures, self.members) - self.typical
        in_spreads = np.arcsinh(excess / self.spread / 2)
        size = np.full(len(signatures), 1 / math.sqrt(len(self.members)))
        by_part = np.concatenate([in_spreads, excess], axis=1).reshape(len(signatures), -1)
        return np.column_stack([by_part, size]).astype(np.float32)

    @classmethod
    def _measure(cls, members: np.ndarray, sample: np.ndarray) -> Screen:
        low, typical, high = np.quantile(_distances(sample, members), [0.15, 0.45, 0.7], axis=0)
        return cls(members, typical, (high - low) / 2 + LEAST_SPREAD)


def _distances(signatures: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(n, 2, parts): the mean cosine distance from the nearest members, and from them all."""
    signatures, members = signatures.astype(np.float32), members.astype(np.float32)
    cosines = signatures.transpose(1, 0, 2) @ members.transpose(1, 2, 0)  # (parts, n, g)
    distances = np.sort(1 - cosines)
    is_member = (distances[..., :1] < 1e-3).all(axis=0)  # an image is no evidence for itself
    others = np.where(is_member, distances[..., 1:], distances[..., :-1])
    nearest = others[..., : math.ceil(NEAREST * len(members))]
    return np.array([nearest.mean(axis=2), others.mean(axis=2)]).transpose(2, 0, 1)
