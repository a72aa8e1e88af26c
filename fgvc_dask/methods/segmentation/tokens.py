"""The deep recipe's model of a group: the mean patch token of its objects, and of the rest.

Tokens say what a region is, but only on a coarse grid. Pooling them over superpixels gives them the
image's own edges.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from fgvc_dask.methods.segmentation.regions import LookAlikes, Regions, smoother
from fgvc_dask.methods.tokens import Tokens

ROUNDS = 3
AFFINITY = 0.3  # tokens already agree within an object, so they need less smoothing than colours
SHARPNESS = 2.0  # log-odds are scaled by this between rounds
SIGNATURE_PARTS = 3
PEAK = 5  # this many superpixels set the level of an image's best match to the group

# A term "a to b" is a token's place on the line from mean token a (0) to mean token b (1).
# docs/cosegmentation.md says how the weights were fitted.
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


@dataclass(frozen=True)
class Pooled:
    """A network's view of each of `n` superpixels."""

    tokens: np.ndarray  # (n, d) of unit length
    objectness: np.ndarray  # (n,) from 0 to 1
    attention: np.ndarray  # (n,) the log of the class token's, where 0 is an even share


@dataclass(frozen=True)
class TokenModel:
    prototypes: np.ndarray  # (2, d): the mean token of the object, and of the background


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
        _unit(shares @ tokens.patches.reshape(count, -1)),
        shares @ tokens.objectness().ravel(),
        shares @ np.log(tokens.attention.ravel() * count + 1e-3),
    )


def token_signature(tokens: Tokens) -> np.ndarray:
    """Sum up an image for `noise`, by its object's tokens, all its tokens and its class token."""
    patches = tokens.patches.reshape(tokens.attention.size, -1)
    parts = np.array([tokens.objectness().ravel() @ patches, patches.sum(axis=0), tokens.summary])
    return _unit(parts)


def fit_tokens(sample: Sequence[tuple[Regions, Pooled]]) -> TokenModel:
    """Label a few dozen images of a group together, and keep their mean tokens."""
    images = [_Image(*image) for image in sample]
    for _ in range(ROUNDS - 1):
        prototypes = np.mean([image.prototypes for image in images], axis=0)
        for image in images:
            image.relabel(prototypes)
    return TokenModel(np.mean([image.prototypes for image in images], axis=0))


def token_foreground(regions: Regions, pooled: Pooled, model: TokenModel) -> np.ndarray:
    """Compute the (n,) probability that each superpixel shows the group's object."""
    image = _Image(regions, pooled)
    for _ in range(ROUNDS):
        log_odds = image.relabel(model.prototypes)
    return expit(log_odds).astype(np.float32)


class _Image:
    """One image's labels as they change."""

    def __init__(self, regions: Regions, pooled: Pooled) -> None:
        self.areas, self.pooled = regions.areas, pooled
        self.tokens = pooled.tokens.astype(np.float32)
        self.smooth = smoother(regions, AFFINITY)
        self.look_alikes = LookAlikes(regions)
        self._label(pooled.objectness)

    def relabel(self, prototypes: np.ndarray) -> np.ndarray:
        """Weigh all the evidence once, and return the new log-odds."""
        (group_object, group_background), (own_object, own_background) = prototypes, self.prototypes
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
        evidence = sum(weight * terms[name] for name, weight in WEIGHTS.items())
        log_odds = self.smooth(np.asarray(evidence))
        self._label(expit(SHARPNESS * log_odds))
        return log_odds

    def _label(self, inside: np.ndarray) -> None:
        inside = inside.clip(1e-4, 1 - 1e-4)
        self.sides = np.array([inside, 1 - inside], np.float32)
        mass = self.sides * self.areas
        self.prototypes = mass / mass.sum(axis=1, keepdims=True) @ self.tokens

    def _along(self, start: np.ndarray, end: np.ndarray, damping: float = 1e-6) -> np.ndarray:
        direction = end - start
        return (self.tokens @ direction - start @ direction) / (direction @ direction + damping)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)
