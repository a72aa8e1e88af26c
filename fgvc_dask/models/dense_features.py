"""From a scene to its descriptors on a grid: SIFT, or colour statistics."""

import functools
import math

import cv2
import numpy as np

from fgvc_dask.methods import views
from fgvc_dask.methods.descriptors import colour, sift
from fgvc_dask.methods.descriptors.mirror import Mirror
from fgvc_dask.methods.views import WHOLE
from fgvc_dask.models.scenes import Features, Scene
from fgvc_dask.recipes.dense import Colour, Sift

VERSION = 1  #: part of the store's keys: raise it when the same settings give other descriptors
_COLOUR_SPACES = {
    "opponent": np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32),
    "grey": np.array([[0.299, 0.587, 0.114]], np.float32),
}


def describe_dense(scene: Scene, settings: Sift | Colour) -> Features:
    window, weight_map = scene.focus if settings.view == "object" else (WHOLE, np.ones((1, 1)))
    parts = []
    for scale in settings.scales:
        rgb = scene.scaled(window, math.floor(settings.pixels * scale**2))
        values, xy = _sift(rgb, settings) if isinstance(settings, Sift) else _colour(rgb, settings)
        xy = (xy + 0.5) / np.array(rgb.shape[1::-1], np.float32)
        weights = views.look_up(weight_map, xy).astype(np.float32)
        kept = slice(None) if weights.all() or not weights.any() else weights > 0
        parts.append((values[kept], xy[kept], np.maximum(weights[kept], 1e-3)))
    values, xy, weights = map(np.concatenate, zip(*parts, strict=True))
    if settings.mirror:
        _mirror(settings.kind, settings.length).turn(values)
    return Features(values, xy, weights, window)


def _sift(rgb: np.ndarray, settings: Sift) -> tuple[np.ndarray, np.ndarray]:
    image = rgb.astype(np.float32)
    if settings.colour != "rgb":
        image = cv2.transform(image, _COLOUR_SPACES[settings.colour])
    if settings.blur:
        size = 2 * math.ceil(2.5 * settings.blur) + 1
        image = cv2.GaussianBlur(image, (size, size), settings.blur)
    if settings.normalisation == "lowe":
        return sift.sift(cv2.split(image), settings.step, settings.bin_size)
    return sift.root_sift(cv2.split(image), settings.step, settings.bin_size, settings.floor)


def _colour(rgb: np.ndarray, settings: Colour) -> tuple[np.ndarray, np.ndarray]:
    return colour.colour_statistics(rgb, settings.step, settings.bin_size)


@functools.cache
def _mirror(kind: str, length: int) -> Mirror:
    if kind == "sift":
        return Mirror.for_sift(length // sift.LENGTH)
    return Mirror.for_cells(colour.STATISTICS)
