"""Finding the images that do not belong to their group, without labels.

Every image has a signature of unit length. Its distance from the group is the mean cosine distance
to its nearest members, and is judged against the distances that those members have themselves. So
a varied group, such as one whose objects differ in colour, tolerates more than a uniform one.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from fgvc_dask.methods.segmentation.regions import (
    COARSE_BLUR,
    GRADIENT_NOISE,
    MEDIUM_BLUR,
    gradients,
)

NEAREST = 0.3  # an image is compared with this share of its group, which may have several looks
SPREAD_WEIGHT = 4.0  # of the members' median absolute deviation, in the unit of excess distance
FEWEST = 4  # a smaller group has no majority to differ from
STEEPNESS = 4.0  # an image at the group's typical distance scores σ(4) = 0.98

COLOUR_BINS = (6, 13, 13)
TEXTURE_BINS = (8, 8, 8)  # fine gradient, coarse gradient, orientation
HISTOGRAM_LENGTH = 2 * (math.prod(COLOUR_BINS) + math.prod(TEXTURE_BINS))


@dataclass(frozen=True)
class Tolerance:
    """How far from its group an image may lie, for one kind of signature."""

    floor: float  # added to the unit, so that a group of near copies does not reject all else
    excess: float  # units beyond the typical distance at which the score is one half


HISTOGRAM_TOLERANCE = Tolerance(floor=0.2, excess=0.34)
TOKEN_TOLERANCE = Tolerance(floor=1.5, excess=0.15)


@dataclass(frozen=True)
class Screen:
    """Scores images against the members of a bounded sample of their group."""

    members: np.ndarray  # (g, d) signatures
    typical: float
    allowance: float

    @classmethod
    def fit(cls, sample: np.ndarray, tolerance: Tolerance) -> "Screen":
        """Learn from (g, d) signatures twice, the second time without those that stood out."""
        screen = cls._measure(sample, tolerance)
        usual = screen.scores(sample) >= 0.5
        return cls._measure(sample[usual], tolerance) if usual.sum() >= FEWEST else screen

    def scores(self, signatures: np.ndarray) -> np.ndarray:
        """Score (n, d) signatures from 0 to 1; below one half, an image is likely noise."""
        if len(self.members) < FEWEST:
            return np.ones(len(signatures))
        excess = (_distances(signatures, self.members) - self.typical) / self.allowance
        return expit(STEEPNESS * (1 - excess))

    @classmethod
    def _measure(cls, members: np.ndarray, tolerance: Tolerance) -> "Screen":
        if len(members) < FEWEST:
            return cls(members, 0.0, np.inf)
        distances = _distances(members, members)
        typical = float(np.median(distances))
        unit = typical + tolerance.floor + SPREAD_WEIGHT * np.median(np.abs(distances - typical))
        return cls(members, typical, float(tolerance.excess * unit))


def _distances(signatures: np.ndarray, members: np.ndarray) -> np.ndarray:
    distances = np.sort(1 - signatures.astype(float) @ members.T, axis=1)
    count = math.ceil(NEAREST * (len(members) - 1))
    is_member = distances[:, :1] < 1e-5  # an image is no evidence for itself
    return np.where(is_member, distances[:, 1 : count + 1], distances[:, :count]).mean(axis=1)


def histogram_signature(lab: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Sum up (3, h, w) Lab planes by the colours and textures of foreground and of background.

    The entries are the histograms' square roots, so that a cosine is a Bhattacharyya coefficient.
    `prior` (h, w) is the probability of foreground.
    """
    inside = prior**2 / (prior**2 + (1 - prior) ** 2)
    parts = [
        _root_histogram(cells, bins, weights + 1e-3, blur)
        for cells, bins, blur in (
            (_cells(_colour(lab), COLOUR_BINS), COLOUR_BINS, 0.5),
            (_cells(_texture(lab[0]), TEXTURE_BINS), TEXTURE_BINS, 0.3),
        )
        for weights in (inside, 1 - inside)
    ]
    return (np.concatenate(parts) / np.sqrt(len(parts))).astype(np.float32)


def _colour(lab: np.ndarray) -> list[np.ndarray]:
    """Lightness and chroma from 0 to 1, with finer steps near grey, where most pixels lie."""
    return [lab[0] / 100, *(np.arcsinh(lab[1:] / 6) / 6.4 + 0.5)]


def _texture(lightness: np.ndarray) -> list[np.ndarray]:
    """Log gradients at two scales, and the edges' tilt (the same if mirrored), from 0 to 1."""
    fine, medium, coarse = (gradients(lightness, blur) for blur in (0.5, MEDIUM_BLUR, COARSE_BLUR))
    return [
        np.log1p(cv2.magnitude(*fine) / GRADIENT_NOISE) / 4.4,
        np.log1p(cv2.magnitude(*coarse) / GRADIENT_NOISE) / 3.6,
        np.arctan2(medium[1], np.abs(medium[0])) / np.pi + 0.5,
    ]


def _cells(values: list[np.ndarray], bins: tuple[int, ...]) -> np.ndarray:
    indices = [(v.ravel() * n).astype(np.intp) for v, n in zip(values, bins, strict=True)]
    return np.ravel_multi_index(indices, bins, mode="clip")


def _root_histogram(
    cells: np.ndarray, bins: tuple[int, ...], weights: np.ndarray, blur: float
) -> np.ndarray:
    counts = np.bincount(cells, weights.ravel(), math.prod(bins)).reshape(bins)
    counts = gaussian_filter(counts, blur, mode="nearest").ravel()
    return np.sqrt(counts / counts.sum())
