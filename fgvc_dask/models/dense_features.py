"""From a scene to its descriptors on a grid: SIFT, or colour statistics."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from fgvc_dask.methods import views
from fgvc_dask.methods.descriptors import colour, sift
from fgvc_dask.methods.descriptors.grid import Grid
from fgvc_dask.methods.descriptors.mirror import Mirror
from fgvc_dask.methods.views import WHOLE, Window
from fgvc_dask.models.scenes import Features, Scene
from fgvc_dask.recipes.dense import Colour, Dense, Sift

VERSION = 1  #: part of the store's keys: raise it when the same settings give other descriptors
_COLOUR_SPACES = {
    "rgb": np.eye(3, dtype=np.float32),
    "opponent": np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32),
    "grey": np.array([[0.299, 0.587, 0.114]], np.float32),
}
_VIEWS = {
    "whole": lambda scene: (WHOLE, np.ones((1, 1), np.float32)),
    "object": lambda scene: scene.focus,
    "part": lambda scene: scene.part,
}
_LAYOUT = {"view", "pixels", "scales", "pyramid", "step", "bin_size"}


class _Level(NamedTuple):
    """A view at one scale, and the places in it that are worth describing."""

    rgb: np.ndarray
    grid: Grid
    xy: np.ndarray
    weights: np.ndarray


def describe_dense(scene: Scene, settings: Sift | Colour) -> Features:
    layout = tuple(settings.model_dump(include=_LAYOUT).items())
    window, levels = scene.once(layout, lambda: _lay_out(scene, settings))
    values = np.concatenate([_describe(level, settings) for level in levels])
    for mirror in _mirrors(settings):
        mirror.turn(values)
    xy = np.concatenate([level.xy for level in levels])
    weights = np.concatenate([level.weights for level in levels])
    return Features(values, xy, weights, window)


def _mirrors(settings: Sift | Colour) -> list[Mirror]:
    if not settings.mirror:
        return []
    rotates = isinstance(settings, Colour) and settings.rotate
    return [Mirror.for_length(settings.length), *(Mirror.for_rotations() if rotates else ())]


def _lay_out(scene: Scene, settings: Dense) -> tuple[Window, list[_Level]]:
    window, weight_map = _VIEWS[settings.view](scene)
    areas = [math.floor(settings.pixels * scale**2) for scale in settings.scales]
    if settings.pyramid:
        images = views.pyramid(views.crop(scene.rgb, window), areas)
    else:
        images = [scene.scaled(window, area) for area in areas]
    return window, [_level(rgb, weight_map, settings) for rgb in images]


def _level(rgb: np.ndarray, weight_map: np.ndarray, settings: Dense) -> _Level:
    grid = Grid.over(rgb, settings.step, settings.bin_size)
    xy = (grid.xy + 0.5) / np.array(rgb.shape[1::-1], np.float32)
    weights = views.look_up(weight_map, xy).astype(np.float32)
    kept = np.flatnonzero(weights > 0)
    if 0 < len(kept) < len(weights):
        grid, xy, weights = grid.only(kept), xy.take(kept, axis=0), weights[kept]
    return _Level(rgb, grid, xy, np.maximum(weights, 1e-3))


def _describe(level: _Level, settings: Sift | Colour) -> np.ndarray:
    if isinstance(settings, Colour):
        return colour.colour_statistics(level.rgb, level.grid)
    planes = sift.mixed_planes(np.ascontiguousarray(level.rgb), _COLOUR_SPACES[settings.colour])
    if settings.blur:
        size = 2 * math.ceil(2.5 * settings.blur) + 1
        for plane in planes:
            cv2.GaussianBlur(plane, (size, size), settings.blur, dst=plane)
    if settings.normalisation == "lowe":
        return sift.sift(planes, level.grid)
    return sift.root_sift(planes, level.grid, settings.floor)
