"""Finding the images that do not belong to their group, without labels.

An image's signature has a few parts of unit length, and the first describes its object. Its
distance from the group is the mean cosine distance to its nearest members, and is judged against
the distances that those members have themselves. So a varied group, such as one whose objects
differ in colour, tolerates more than a uniform one. An image is noise only if both it and its
object are far, so the common object in an unusual place is kept.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import expit

from fgvc_dask.methods.segmentation.regions import (
    COARSE_BLUR,
    GRADIENT_NOISE,
    MEDIUM_BLUR,
    gradients,
    magnitude,
)

NEAREST = 0.3  # an image is compared with this share of its group, which may have several looks
REFITS = 3
FEWEST = 4  # a smaller group has no majority to differ from
STEEPNESS = 4.0  # an image at the group's typical distance scores σ(4) = 0.98

COLOUR_BINS = (6, 13, 13)
TEXTURE_BINS = (8, 8, 8)  # fine gradient, coarse gradient, orientation
TEXTURE_SHARES = np.array([[0.23], [0.5]])  # beside colour, in the object and in the background
HISTOGRAM_LENGTH = math.prod(COLOUR_BINS) + math.prod(TEXTURE_BINS)


@dataclass(frozen=True)
class Tolerance:
    """How far from its group an image may lie, for one kind of signature."""

    floor: float  # the unit is the typical distance plus this, so that near copies allow others
    #: Units beyond the typical distance at which the score is one half: whole, and by the object.
    excess: tuple[float, float]


HISTOGRAM_TOLERANCE = Tolerance(floor=0.2, excess=(0.46, 0.325))
TOKEN_TOLERANCE = Tolerance(floor=1.5, excess=(0.165, 0.09))


@dataclass(frozen=True)
class Screen:
    """Scores images against the members of a bounded sample of their group."""

    members: np.ndarray  # (g, parts, d) signatures
    typical: np.ndarray  # (2,) distances: whole, and by the object
    allowance: np.ndarray  # (2,)

    @classmethod
    def fit(cls, sample: np.ndarray, tolerance: Tolerance) -> "Screen":
        """Learn from signatures, and again without those that stand out: strays hide each other."""
        screen = cls._measure(sample, tolerance)
        for _ in range(REFITS):
            usual = screen.scores(sample) >= 0.5
            if usual.sum() >= FEWEST:
                screen = cls._measure(sample[usual], tolerance)
        return screen

    def scores(self, signatures: np.ndarray) -> np.ndarray:
        """Score (n, parts, d) signatures from 0 to 1; below one half, an image is likely noise."""
        if len(self.members) < FEWEST:
            return np.ones(len(signatures))
        excess = (_distances(signatures, self.members) - self.typical) / self.allowance
        return expit(STEEPNESS * (1 - excess.min(axis=1)))

    @classmethod
    def _measure(cls, members: np.ndarray, tolerance: Tolerance) -> "Screen":
        if len(members) < FEWEST:
            return cls(members, np.zeros(2), np.full(2, np.inf))
        typical = np.median(_distances(members, members), axis=0)
        return cls(members, typical, tolerance.excess * (typical + tolerance.floor))


def _distances(signatures: np.ndarray, members: np.ndarray) -> np.ndarray:
    """(n, 2): from the nearest members by all parts, and from the nearest by the object."""
    by_part = 1 - signatures.astype(float).transpose(1, 0, 2) @ members.transpose(1, 2, 0)
    distances = np.sort([by_part.mean(axis=0), by_part[0]])
    count = math.ceil(NEAREST * (len(members) - 1))
    is_member = distances[0, :, :1] < 1e-5  # an image is no evidence for itself
    return np.where(is_member, distances[..., 1 : count + 1], distances[..., :count]).mean(axis=2).T


def histogram_signature(lab: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Sum up (3, h, w) Lab planes by the colours and textures of foreground and of background.

    The entries are the histograms' square roots, so that a cosine is a Bhattacharyya coefficient.
    `prior` (h, w) is the probability of foreground.
    """
    inside = prior**2 / (prior**2 + (1 - prior) ** 2)
    histograms = [
        [_root_histogram(cells, bins, weights + 1e-3, blur) for weights in (inside, 1 - inside)]
        for cells, bins, blur in (
            (_cells(_colour(lab), COLOUR_BINS), COLOUR_BINS, 0.5),
            (_cells(_texture(lab[0]), TEXTURE_BINS), TEXTURE_BINS, 0.3),
        )
    ]
    colour, texture = np.array(histograms[0]), np.array(histograms[1])
    parts = colour * np.sqrt(1 - TEXTURE_SHARES), texture * np.sqrt(TEXTURE_SHARES)
    return np.hstack(parts).astype(np.float32)


def _colour(lab: np.ndarray) -> list[np.ndarray]:
    """Lightness and chroma from 0 to 1, with finer steps near grey, where most pixels lie."""
    return [lab[0] / 100, *(np.arcsinh(lab[1:] / 6) / 6.4 + 0.5)]


def _texture(lightness: np.ndarray) -> list[np.ndarray]:
    """Log gradients at two scales, and the edges' tilt (the same if mirrored), from 0 to 1."""
    fine, medium, coarse = (gradients(lightness, blur) for blur in (0.5, MEDIUM_BLUR, COARSE_BLUR))
    return [
        np.log1p(magnitude(*fine) / GRADIENT_NOISE) / 4.4,
        np.log1p(magnitude(*coarse) / GRADIENT_NOISE) / 3.6,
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
