"""The default recipe's model of a group: what its images' objects and backgrounds look like.

Each image starts from its saliency and its objectness, the object finder's probability for each
superpixel. In each round it is summarised by histograms of its current foreground and background,
and relabelled by the evidence of the other images' summaries.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from fgvc_dask.methods.segmentation import saliency
from fgvc_dask.methods.segmentation.diffusion import gaussian_kernel
from fgvc_dask.methods.segmentation.regions import LookAlikes, Regions, smoother
from fgvc_dask.methods.segmentation.second_look import FirstLook

ROUNDS = 6
FITTING_ROUNDS = 4  # a group's summaries settle sooner than one image's labels
FINDER_SHARE = 0.35  # of an image's first guess; the rest is its saliency
WORDS = 256
WORD_CANDIDATES = 3000  # the superpixels from which the words are drawn
LAYOUT_CELLS = 12  # along each side of the coarse map of where an image's object lies
LAYOUT_BLUR = 0.085  # as a share of the image's side
LAYOUT_FOCUS = 6.0  # how strongly images with a similar layout are preferred

# Each row scales the columns of `regions.FEATURES` for one way of comparing superpixels.
# These and the weights below give the first look, which docs/cosegmentation.md describes.
WORD_SCALES = np.array([0.6, 1.3, 1.3, 5, 5, 5, 8, 3, 0, 0], np.float32)
VIEW_SCALES = np.array(
    [
        [0.04, 0.182, 0.182, 0.016, 0.019, 0.26, 4.95, 0.049, 0.035, 3.53],  # mostly colour
        [0.037, 0.067, 0.067, 0.918, 5.46, 6.35, 1.87, 3.17, 2.52, 4.5],  # mostly texture
    ],
    np.float32,
)
DENSITY_FLOORS = np.array([3.8e-5, 3.25e-4], np.float32)  # per view
SHARPNESS = 2.51  # log-odds are scaled by this between rounds, so that labels are nearly hard

# Weights, per view, of a superpixel's log-density over that in the other images' backgrounds.
DENSITY_WEIGHTS = {
    "any other foreground": (0.135, 0.403),
    "every other foreground": (0.34, 0.214),
    "every other background": (0.014, -0.268),
    "own foreground": (-0.154, -0.498),
    "own background": (-0.036, -0.2),
}
LAYOUT_WEIGHT = 0.207
ALONE_WEIGHTS = (0.112, 0.042)  # per view, of the own foreground over the own background
DOUBT = 0.93  # g other images earn a trust of g / (g + DOUBT); the rest goes to the image alone
WEIGHTS = {
    "constant": 1.6,
    "first guess": 0.147,
    "current label": 1.18,
    "look-alikes' labels": 0.494,
    "log object area": -0.447,
    "distance from the object": -1.22,
}
_SHARED_WEIGHTS = np.append(list(DENSITY_WEIGHTS.values()), LAYOUT_WEIGHT)


@dataclass(frozen=True)
class GroupModel:
    """Summaries of a sample of `g` images from one group."""

    words: np.ndarray  # (WORDS, features): typical superpixels, the bins of the histograms
    histograms: np.ndarray  # (g, views, 2, WORDS): each image's foreground and background
    layouts: np.ndarray  # (g, LAYOUT_CELLS²): where each image's object lies
    fingerprints: np.ndarray  # (g,) so that no image is taken as evidence for itself


def fit_group(sample: Sequence[tuple[Regions, np.ndarray]]) -> GroupModel:
    """Label a few dozen images of a group together, and keep their summaries."""
    words = _choose_words(np.concatenate([regions.features for regions, _ in sample]))
    images = [_Image(regions, objectness, words) for regions, objectness in sample]
    fingerprints = np.array([image.fingerprint for image in images])

    def summarise() -> GroupModel:
        histograms = np.array([image.histograms for image in images])
        layouts = np.array([image.layout for image in images])
        return GroupModel(words, histograms, layouts, fingerprints)

    for _ in range(FITTING_ROUNDS):
        model = summarise()
        for image in images:
            image.relabel(model)
    return summarise()


def look_by_colour(regions: Regions, objectness: np.ndarray, model: GroupModel) -> FirstLook:
    """Label an image, which need not be one of those that the model was fitted on."""
    image = _Image(regions, objectness, model.words)
    for _ in range(ROUNDS):
        image.relabel(model)
    cues = np.column_stack([_log_odds(objectness), objectness, regions.cues, regions.centres[:, 1]])
    return FirstLook(image.evidence, image.matches, cues, image.smooth)


class _Image:
    """One image's labels as they change, with the kernels that stay the same in every round."""

    def __init__(self, regions: Regions, objectness: np.ndarray, words: np.ndarray) -> None:
        features = regions.features
        self.regions = regions
        self.fingerprint = zlib.crc32(features.tobytes())
        self.smooth = smoother(regions)
        salient = saliency.log_odds(regions.cues)
        self.guess = FINDER_SHARE * _log_odds(objectness) + (1 - FINDER_SHARE) * salient
        votes = np.array([gaussian_kernel(features * s, words * s) for s in VIEW_SCALES])
        self.votes = votes / (votes.sum(axis=2, keepdims=True) + 1e-3)  # (views, n, WORDS)
        self.look_alikes = LookAlikes(regions)
        column, row = (regions.centres * LAYOUT_CELLS).astype(int).T
        self.cells = row * LAYOUT_CELLS + column
        self.to_layout = _to_layout(regions)
        self._label(self.guess)

    def relabel(self, model: GroupModel) -> None:
        """Weigh all the evidence once."""
        others = model.fingerprints != self.fingerprint
        trust = others.sum() / (others.sum() + DOUBT)
        own = np.log(self._densities(self.histograms[None])[:, 0])
        alone = own[:, 0] - own[:, 1]
        shared = np.zeros((len(_SHARED_WEIGHTS), len(self.cells)))
        if trust:
            shared[:-1] = self._appearance(own, model.histograms[others])
            shared[-1] = self._expected_layout(model.layouts[others])[self.cells]
        evidence = (1 - trust) * np.dot(ALONE_WEIGHTS, alone) + trust * _SHARED_WEIGHTS @ shared
        terms = {
            "constant": 1.0,
            "first guess": self.guess,
            "current label": self.sides[0],
            "look-alikes' labels": self.look_alikes.log_odds(self.sides),
            "log object area": np.log(self.sides[0] @ self.regions.areas),
            "distance from the object": self._distance_from_object(),
        }
        evidence += sum(weight * terms[name] for name, weight in WEIGHTS.items())
        within = terms["look-alikes' labels"], terms["distance from the object"]
        self.matches = np.column_stack([*(trust * shared), *alone, *within])
        self._label(evidence)

    def _label(self, evidence: np.ndarray) -> None:
        self.evidence = evidence
        self.log_odds = self.smooth(evidence)
        inside = expit(SHARPNESS * self.log_odds).clip(1e-4, 1 - 1e-4).astype(np.float32)
        self.sides = np.array([inside, 1 - inside])
        mass = self.sides * self.regions.areas
        self.shares = mass / mass.sum(axis=1, keepdims=True)
        self.histograms = self.shares @ self.votes
        self.layout = self.to_layout @ inside

    def _densities(self, histograms: np.ndarray) -> np.ndarray:
        """How common each superpixel is in (g, views, 2, WORDS) histograms: (views, g, 2, n)."""
        count, views, _, words = histograms.shape
        densities = histograms.swapaxes(0, 1).reshape(views, -1, words) @ self.votes.mT
        return densities.reshape(views, count, 2, -1) + DENSITY_FLOORS[:, None, None, None]

    def _appearance(self, own: np.ndarray, histograms: np.ndarray) -> np.ndarray:
        """The terms of `DENSITY_WEIGHTS`, a row for each view, given this image's log-densities."""
        densities = self._densities(histograms)
        every = np.log(densities).mean(axis=1)
        any_ = np.log(densities.mean(axis=1))
        terms = {
            "any other foreground": any_[:, 0],
            "every other foreground": every[:, 0],
            "every other background": every[:, 1],
            "own foreground": own[:, 0],
            "own background": own[:, 1],
        }
        return np.concatenate([terms[name] - any_[:, 1] for name in DENSITY_WEIGHTS])

    def _expected_layout(self, layouts: np.ndarray) -> np.ndarray:
        """The log-odds of foreground in each cell, in the images laid out most like this one."""
        centred = np.vstack([self.layout, layouts])
        centred -= centred.mean(axis=1, keepdims=True)
        centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
        weights = np.exp(LAYOUT_FOCUS * centred[1:] @ centred[0])
        return logit(0.02 + 0.96 * weights @ layouts / weights.sum())

    def _distance_from_object(self) -> np.ndarray:
        """The log Mahalanobis distance from the ellipse that the foreground fills."""
        offsets = self.regions.centres - self.shares[0] @ self.regions.centres
        spread = offsets.T * self.shares[0] @ offsets + 0.002 * np.eye(2)
        return np.log1p((offsets @ np.linalg.inv(spread) * offsets).sum(axis=1))


def _log_odds(objectness: np.ndarray) -> np.ndarray:
    return logit(objectness.clip(1e-3, 1 - 1e-3))


def _to_layout(regions: Regions) -> np.ndarray:
    """(cells, n): the share of each cell of the layout that each superpixel decides."""
    rows, columns = np.indices((LAYOUT_CELLS, LAYOUT_CELLS)).reshape(2, -1)
    cells = (np.column_stack([columns, rows]) + 0.5) / LAYOUT_CELLS
    near = gaussian_kernel(cells / LAYOUT_BLUR, regions.centres / LAYOUT_BLUR) * regions.areas
    return near / near.sum(axis=1, keepdims=True)


def _choose_words(features: np.ndarray) -> np.ndarray:
    """Spread the words over the group's superpixels by k-means++ seeding, which keeps rare ones."""
    rng = np.random.default_rng(0)
    candidates = rng.permutation(features)[:WORD_CANDIDATES]
    points = np.ascontiguousarray((candidates * WORD_SCALES).T)
    gaps = np.ones(len(candidates))
    chosen: list[int] = []
    for draw in rng.random(WORDS):
        index = int(np.searchsorted(np.cumsum(gaps), draw * gaps.sum()))
        distances = np.square(points - points[:, index, None]).sum(axis=0, dtype=float)
        gaps = np.minimum(gaps, distances) if chosen else distances
        chosen.append(index)
    return candidates[chosen]
