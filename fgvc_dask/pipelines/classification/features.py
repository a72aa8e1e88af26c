"""From pixels to descriptors, as a recipe says. Each view of an image is made once."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fgvc_dask.errors import UnreadableImage
from fgvc_dask.methods import views
from fgvc_dask.methods.descriptors import colour, sift
from fgvc_dask.methods.descriptors.mirror import Mirror
from fgvc_dask.methods.tokens import Tokens
from fgvc_dask.methods.views import WHOLE, Window
from fgvc_dask.recipes.channels import Descriptor
from fgvc_dask.recipes.classification import Recipe
from fgvc_dask.recipes.dense import Colour, Dense, Sift
from fgvc_dask.recipes.pretrained import Network
from fgvc_dask.storage.images import Image

_BATCH = 8
_GLANCE_SIZE = 224  # at which a network finds the object
_OBJECT_SHARE = 1 / 6  # of an image's area: a smaller object is enlarged from a reduced decoding
_COLOUR_SPACES = {
    "opponent": np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]], np.float32),
    "grey": np.array([[0.299, 0.587, 0.114]], np.float32),
}


@dataclass(frozen=True)
class Features:
    """One image's descriptors of one kind."""

    values: np.ndarray  #: (n, D)
    xy: np.ndarray  #: (n, 2) as fractions of the window
    weights: np.ndarray  #: (n,) how much each belongs to the object
    window: Window  #: the part of the scene that was described
    tokens: Tokens | None = None  #: all that a network saw, for heat maps


_Seen = dict[Network, list[Features]]


class Scene:
    """An image's pixels, cropped to its box if it has one, and the map of its object."""

    def __init__(self, rgb: np.ndarray, object_map: np.ndarray | None = None) -> None:
        self.rgb, self.object_map = rgb, object_map
        self.scaled = functools.cache(lambda window, n: views.to_area(views.crop(rgb, window), n))

    @classmethod
    def load(cls, image: Image, recipe: Recipe) -> "Scene":
        picture = image.load(enough_pixels(recipe))
        return cls(views.crop(picture.rgb, box_window(image, picture.width, picture.height)))

    @functools.cached_property
    def focus(self) -> tuple[Window, np.ndarray]:
        assert self.object_map is not None
        return views.focus(self.object_map)


def enough_pixels(recipe: Recipe) -> float:
    """The size past which the recipe would shrink an image anyway."""
    return max(
        (d.size**2 if isinstance(d, Network) else d.pixels)
        / (_OBJECT_SHARE if d.view == "object" else 1)
        for d in recipe.used.values()
    )


def box_window(image: Image, width: int, height: int) -> Window:
    if not image.has_box:
        return WHOLE
    x, y, across, down = image.box
    left, top = max(x / width, 0), max(y / height, 0)
    right, bottom = min((x + across) / width, 1), min((y + down) / height, 1)
    if left >= right or top >= bottom:
        raise UnreadableImage(f"its box lies outside its {width} × {height} pixels")
    return left, top, right, bottom


def needs_map(descriptor: Descriptor) -> bool:
    """Whether it needs the foreground model. A network finds the object by itself."""
    return isinstance(descriptor, Dense) and descriptor.view == "object"


def batches(items: Sequence) -> Iterator[Sequence]:
    """As many images as are held decoded, and given to a network, at a time."""
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))


def describe(
    scenes: Sequence[Scene], descriptors: Mapping[str, Descriptor]
) -> Iterator[dict[str, Features]]:
    """Each scene's descriptors, by name."""
    seen: _Seen = {}
    for index, scene in enumerate(scenes):
        yield {
            name: _network(scenes, d, seen)[index] if isinstance(d, Network) else _dense(scene, d)
            for name, d in descriptors.items()
        }


def _dense(scene: Scene, settings: Sift | Colour) -> Features:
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


def _network(scenes: Sequence[Scene], settings: Network, seen: _Seen) -> list[Features]:
    """A batch's class tokens. The object is where the network looks in the whole image."""
    if settings not in seen:
        windows = [WHOLE] * len(scenes)
        if settings.view == "object":
            glance = settings.model_copy(update={"view": "whole", "size": _GLANCE_SIZE})
            windows = [
                views.squared(views.window_around(tokens.objectness() ** 2), *s.rgb.shape[1::-1])
                for s, features in zip(scenes, _network(scenes, glance, seen), strict=True)
                if (tokens := features.tokens)
            ]
        crops = (views.crop(s.rgb, window) for s, window in zip(scenes, windows, strict=True))
        batch = np.stack([views.resize(crop, settings.size, settings.size) for crop in crops])
        outputs = map(settings.load().tokens, batch)
        seen[settings] = [
            Features(t.summary[None], np.full((1, 2), 0.5), np.ones(1), window, t)
            for t, window in zip(outputs, windows, strict=True)
        ]
    return seen[settings]
