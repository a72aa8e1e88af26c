"""The deep recipe's model of a group: the mean patch token of its objects, and of the rest.

Tokens say what a region is, but only on a coarse grid. Pooling them over superpixels gives them the
image's own edges.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.segmentation.regions import LookAlikes, Regions, smoother
from fgvc_dask.methods.segmentation.second_look import FirstLook
from fgvc_dask.methods.tokens import Tokens

ROUNDS = 3
AFFINITY = 0.3  # tokens already agree within an object, so they need less smoothing than colours
SHARPNESS = 2.0  # log-odds are scaled by this between rounds
PEAK = 5  # this many superpixels set the level of an image's best match to the group
SPARSENESS = 5  # one token in this many is enough for their covariance
SHRINKAGE = 0.5  # of that covariance towards a sphere
ALIKE = 0.12  # tokens nearer than this, by cosine distance, show the same thing

# A term "a to b" is a token's place on the line from mean token a (0) to mean token b (1).
# The weights give the first look, which docs/cosegmentation.md describes.
WEIGHTS = {
    "constant": -3.79,
    "objectness": 1.08,
    "log attention": 0.28,
    "group's background to group's object": 6.14,
    "the same, over this image's peak": 3.39,
    "own background to group's object": 2.22,
    "own background to own object": -4.38,
    "look-alikes' labels": 0.541,
    "log object area": 0.613,
}
_MATCHES = [name for name in WEIGHTS if " to " in name or "look-alikes" in name]


@dataclass(frozen=True)
class Pooled:
    """A network's view of each of `n` superpixels."""

    tokens: np.ndarray  # (n, d) of unit length
    objectness: np.ndarray  # (n,) from 0 to 1
    attention: np.ndarray  # (n,) the log of the class token's, where 0 is an even share


@dataclass(frozen=True)
class TokenModel:
    prototypes: np.ndarray  # (2, d): the mean token of the object, and of the background
    discriminant: np.ndarray  # (d,) the direction that best tells the two apart
    objects: np.ndarray  # (g, d): the mean token of each image's object, of unit length


def pool(tokens: Tokens, labels: np.ndarray) -> Pooled:
    """Average the patches over the superpixels of a (h, w) map that covers the same image."""
    grid = tokens.attention.shape
    count = tokens.attention.size
    numbers = np.arange(count, dtype=np.int32).reshape(grid)
    patch = cv2.resize(numbers, labels.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    overlap = np.bincount((labels * count + patch).ravel(), minlength=(labels.max() + 1) * count)
    shares = overlap.reshape(-1, count).astype(np.float32)
    shares /= shares.sum(axis=1, keepdims=True)
    return Pooled(
        unit(shares @ tokens.patches.reshape(count, -1)),
        shares @ tokens.objectness().ravel(),
        shares @ np.log(tokens.attention.ravel() * count + 1e-3),
    )


def fit_tokens(sample: Sequence[tuple[Regions, Pooled]]) -> TokenModel:
    """Label a few dozen images of a group together, and keep their mean tokens."""
    images = [_Image(*image) for image in sample]
    for _ in range(ROUNDS - 1):
        prototypes = np.mean([image.prototypes for image in images], axis=0)
        for image in images:
            image.relabel(prototypes)
    each = np.array([image.prototypes for image in images])
    prototypes = each.mean(axis=0)
    return TokenModel(prototypes, _discriminant(images, prototypes), unit(each[:, 0]))


def look_by_tokens(regions: Regions, pooled: Pooled, model: TokenModel) -> FirstLook:
    """Label an image, which need not be one of those that the model was fitted on."""
    image = _Image(regions, pooled)
    for _ in range(ROUNDS):
        image.relabel(model.prototypes)
    tokens = image.tokens
    to_objects = np.sort(tokens @ model.objects.T)
    closest = to_objects[:, -max(len(model.objects) // 5, 1) :].mean(axis=1)
    recurring = to_objects[:, : max(len(model.objects) // 2, 1)].mean(axis=1)
    distinct = (tokens - model.prototypes[1]) @ model.discriminant
    matches = np.column_stack([image.matches, distinct, closest, recurring])
    own = np.column_stack([pooled.objectness, pooled.attention, regions.prior])
    cues = np.column_stack([own, _among_alike(tokens, np.column_stack([own, matches[:, 0]]))])
    return FirstLook(image.evidence, matches, cues, image.smooth)


class _Image:
    """One image's labels as they change."""

    def __init__(self, regions: Regions, pooled: Pooled) -> None:
        self.areas, self.pooled = regions.areas, pooled
        self.tokens = pooled.tokens.astype(np.float32)
        self.smooth = smoother(regions, AFFINITY)
        self.look_alikes = LookAlikes(regions)
        self._label(pooled.objectness)

    def relabel(self, prototypes: np.ndarray) -> None:
        """Weigh all the evidence once."""
        group_object, group_background = prototypes
        own_object, own_background = self.prototypes
        match = self._along(group_background, group_object)
        peak = max(np.sort(match)[-PEAK:].mean(), 0.1)
        terms = {
            "constant": 1.0,
            "objectness": self.pooled.objectness,
            "log attention": self.pooled.attention,
            "group's background to group's object": match,
            "the same, over this image's peak": match / peak,
            "own background to group's object": self._along(own_background, group_object, 0.01),
            "own background to own object": self._along(own_background, own_object, 0.01),
            "look-alikes' labels": self.look_alikes.log_odds(self.sides),
            "log object area": np.log(self.sides[0] @ self.areas),
        }
        self.evidence = np.asarray(sum(weight * terms[name] for name, weight in WEIGHTS.items()))
        self.matches = np.column_stack([terms[name] for name in _MATCHES])
        self._label(expit(SHARPNESS * self.smooth(self.evidence)))

    def _label(self, inside: np.ndarray) -> None:
        inside = inside.clip(1e-4, 1 - 1e-4)
        self.sides = np.array([inside, 1 - inside], np.float32)
        mass = self.sides * self.areas
        self.prototypes = mass / mass.sum(axis=1, keepdims=True) @ self.tokens

    def _along(self, start: np.ndarray, end: np.ndarray, damping: float = 1e-6) -> np.ndarray:
        direction = end - start
        return (self.tokens @ direction - start @ direction) / (direction @ direction + damping)


def _discriminant(images: Sequence[_Image], prototypes: np.ndarray) -> np.ndarray:
    """Fisher's direction from the background, at 0, to the object, at 1."""
    tokens = np.concatenate([image.tokens[::SPARSENESS] for image in images])
    centred = tokens - tokens.mean(axis=0)
    covariance = centred.T @ centred / len(centred)
    ridge = SHRINKAGE * covariance.diagonal().mean() + 1e-6
    step = prototypes[0] - prototypes[1]
    direction = np.linalg.solve(covariance + ridge * np.eye(len(step)), step)
    return (direction / (direction @ step + 1e-3)).astype(np.float32)


def _among_alike(tokens: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Average (n, k) values over the superpixels of the image that have similar tokens."""
    alike = np.exp((tokens @ tokens.T - 1) / ALIKE)
    return alike @ values.astype(np.float32) / alike.sum(axis=1, keepdims=True)
