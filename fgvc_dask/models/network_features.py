"""From a scene to what a pretrained network sees in it."""

import copy
import functools
import math

import cv2
import numpy as np

from fgvc_dask.methods import views
from fgvc_dask.methods.covariances import Covariance
from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.object_finder import MAP_SIZE
from fgvc_dask.methods.tokens import Tokens
from fgvc_dask.methods.views import WHOLE, Window
from fgvc_dask.models.scenes import Features, Scene
from fgvc_dask.networks.network import Network, Passage
from fgvc_dask.recipes import pretrained

VERSION = 2  #: part of the store's keys: raise it when the same settings give other vectors
_RANKING_SIDE = 128  # at which a map is cropped to rank a window's patches
Evidence = tuple[np.ndarray, np.ndarray]  #: places (n, 2) in a window, and their shares of a score


def describe_network(scene: Scene, settings: pretrained.Network) -> Features:
    """One vector, of the whole image or of where a first glance finds the object."""
    if settings.view == "object":
        look = _look_at_object(scene, settings)
    else:
        look = _look_at_whole(scene, settings, settings.size)
    pooled = _POOLINGS[settings.pooling](look)
    return Features(
        pooled.vector[None], np.full((1, 2), 0.5), np.ones(1), look.window, pooled.evidence
    )


def network_map(scene: Scene, settings: pretrained.Network) -> np.ndarray:
    """A scene's `object_map`, from the network's glance."""
    size = settings.glance if settings.view == "object" else settings.size
    objectness = _look_at_whole(scene, settings, size).objectness
    return np.rint(255 * cv2.resize(objectness, (MAP_SIZE, MAP_SIZE))).astype(np.uint8)


class _Look:
    """One pass of a window through a network, shared by all that is taken from it.

    It waits before the last layer, most of which the class token does not need.
    """

    def __init__(
        self, network: Network, window: Window, view: np.ndarray, kept: np.ndarray | None = None
    ) -> None:
        self.window = window
        self._passage = passage = Passage(network, view, kept)
        self.inner_patches = []  #: (m, width) after each of the pooled layers
        for share in pretrained.POOLED_DEPTHS:
            passage.advance(min(round(share * network.depth), network.depth - 1))
            self.inner_patches.append(passage.patches)
        passage.advance(network.depth - 1)

    @property
    def xy(self) -> np.ndarray:
        """(m, 2): the centres of the patches that entered, as fractions of the window."""
        rows, columns = np.unravel_index(self._passage.places, self._passage.grid)
        return (np.column_stack([columns, rows]) + 0.5) / self._passage.grid[::-1]

    @property
    def places(self) -> np.ndarray:
        return self._passage.places

    @functools.cached_property
    def summary(self) -> np.ndarray:
        return copy.copy(self._passage).summary()

    @functools.cached_property
    def tokens(self) -> Tokens:
        return copy.copy(self._passage).tokens()

    @functools.cached_property
    def objectness(self) -> np.ndarray:
        return self.tokens.objectness().astype(np.float32)


class _ClassToken:
    def __init__(self, look: _Look) -> None:
        self._look = look
        self.vector = look.summary

    def evidence(self, direction: np.ndarray) -> Evidence:
        """A class token is no sum over places, so its score is shared among the patches that it
        attends to and that point the same way."""
        tokens = self._look.tokens
        pull = tokens.attention * np.maximum(tokens.patches @ direction, 0)
        shares = pull.ravel()[self._look.places]
        score = direction @ unit(self.vector)
        return self._look.xy, shares * score / (shares.sum() + 1e-12)


class _Covariances:
    def __init__(self, look: _Look) -> None:
        self._look = look
        self._layers = [Covariance(patches, i) for i, patches in enumerate(look.inner_patches)]
        self.vector = np.concatenate([layer.vector() for layer in self._layers])

    def evidence(self, direction: np.ndarray) -> Evidence:
        parts = np.split(direction / np.linalg.norm(self.vector), len(self._layers))
        shares = [layer.evidence(part) for layer, part in zip(self._layers, parts, strict=True)]
        return self._look.xy, np.sum(shares, axis=0)


_POOLINGS: dict[str, type[_ClassToken | _Covariances]] = {
    "class": _ClassToken,
    "covariance": _Covariances,
}


def _look_at_whole(scene: Scene, settings: pretrained.Network, size: int) -> _Look:
    network = settings.load()
    key = network, size, settings.square
    return scene.once(key, lambda: _Look(network, WHOLE, _scaled(scene.rgb, settings, size)))


def _look_at_object(scene: Scene, settings: pretrained.Network) -> _Look:
    network = settings.load()

    def look() -> _Look:
        objectness = _look_at_whole(scene, settings, settings.glance).objectness
        window = views.window_around(objectness**2)
        if settings.square:
            window = views.squared(window, *scene.rgb.shape[1::-1])
        view = _scaled(views.crop(scene.rgb, window), settings, settings.size)
        kept = _likeliest_patches(objectness, window, network.embedding.grid(view), settings.share)
        return _Look(network, window, view, kept)

    key = network, settings.size, settings.square, settings.glance, settings.share
    return scene.once(key, look)


def _scaled(rgb: np.ndarray, settings: pretrained.Network, size: int) -> np.ndarray:
    """With about as many pixels as a square of this size."""
    if settings.square:
        return views.resize(rgb, size, size)
    patch = settings.load().patch_size
    count = (size / patch) ** 2
    aspect = views.aspect_of(rgb)
    rows = max(round(math.sqrt(count / aspect)), 2)
    columns = max(round(count / rows), 2)
    return views.resize(rgb, patch * columns, patch * rows)


def _likeliest_patches(
    objectness: np.ndarray, window: Window, grid: tuple[int, int], share: float
) -> np.ndarray:
    """A mask of the share of a window's grid that is most like the object."""
    in_window = views.crop(cv2.resize(objectness, (_RANKING_SIDE, _RANKING_SIDE)), window)
    likeness = cv2.resize(in_window, grid[::-1], interpolation=cv2.INTER_AREA)
    order = np.argsort(-likeness, axis=None, kind="stable")
    kept = np.zeros(grid, bool)
    kept.flat[order[: math.ceil(share * kept.size)]] = True
    return kept
