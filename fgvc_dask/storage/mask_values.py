"""What the values in a user's mask file mean, as annotation tools and data sets save them."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from fgvc_dask.errors import UnreadableImage

_WHITE = 255
_VOID_COLOUR = (224, 224, 192)  # in PASCAL VOC's palette
_LARGEST_INDEX = 63  # no tool draws an object darker than this, so such values are numbers
_MOST_LEVELS = 8  # a mask with more grey levels has a soft edge, or the noise of compression


class Annotation(NamedTuple):
    """Two bool (H, W) maps."""

    on_object: np.ndarray
    sure: np.ndarray  #: false where the annotator left it open; ``on_object`` is false there too


def interpret(image: Image.Image, lossy: bool) -> Annotation:
    """Raises `UnreadableImage` where the meaning is not plain."""
    if is_cut_out(image):
        return _all_sure(np.asarray(image.convert("RGBA").getchannel("A")) > _WHITE // 2)
    if image.mode.startswith(("I", "F")):
        return _from_levels(_as_bytes(np.asarray(image)), lossy)
    if image.mode in ("1", "L"):
        return _from_levels(np.asarray(image.convert("L")), lossy)
    red, green, blue = (np.asarray(band) for band in image.convert("RGB").split())
    levels = np.maximum(np.maximum(red, green), blue)
    is_grey = np.array_equal(red, green) and np.array_equal(red, blue)
    if is_grey or lossy:
        return _from_levels(levels, lossy)
    if not levels.all() or levels.min() == levels.max() < _WHITE:  # colours, on black if on any
        void = (red == _VOID_COLOUR[0]) & (green == _VOID_COLOUR[1]) & (blue == _VOID_COLOUR[2])
        few = len(_used(levels)) <= _MOST_LEVELS
        on_object = levels > 0 if few else _from_shades(levels, lossy).on_object
        return Annotation(on_object & ~void, ~void)
    if image.mode == "P":
        return _from_levels(np.asarray(image), lossy)
    raise UnreadableImage("it has several colours, and no black to mark the background")


def is_cut_out(image: Image.Image) -> bool:
    """Whether its transparency says where the object is."""
    if not image.has_transparency_data or image.mode.startswith("I"):
        return False
    return bool(np.asarray(image.convert("RGBA").getchannel("A")).min() <= _WHITE // 2)


def _from_levels(levels: np.ndarray, lossy: bool) -> Annotation:
    used = _used(levels)
    if lossy:
        return _from_shades(levels, lossy)
    if {*used} <= {1, 2, 3}:  # as in Oxford-IIIT Pet: object, background, unsure
        return Annotation(levels == 1, levels != 3)
    if len(used) <= 2 and not (used[-1] == _WHITE and 0 < used[0] <= 3):
        return _all_sure(levels > (used[0] if len(used) == 2 else 0))
    if used[-1] == _WHITE and used[-2] <= _LARGEST_INDEX:
        return _all_sure(levels == _WHITE) if _has_specks(levels) else _numbered_with_void(levels)
    has_shades = len(used) > _MOST_LEVELS or used[-2] > 0.9 * _WHITE
    if has_shades and used[-1] > _LARGEST_INDEX:
        return _from_shades(levels, lossy)
    if used[-1] < _WHITE:  # a number for each class or instance
        return _all_sure(levels > used[0])
    return _from_three_parts(levels, used)


def _from_three_parts(levels: np.ndarray, used: list[int]) -> Annotation:
    """Black, grey and white. What is unsure lies between the object and the background."""
    black, white = levels == used[0], levels == _WHITE
    grey = ~black & ~white
    beside_black, beside_white = _contact(grey, black), _contact(grey, white)
    if beside_black < beside_white / 4:
        return _numbered_with_void(levels)
    if beside_white < beside_black / 10:
        raise UnreadableImage(f"of its values {used}, the grey could be an object or be unsure")
    return Annotation(white, ~grey)


def _has_specks(levels: np.ndarray) -> bool:
    """Whether the values between black and white are only a few stray pixels in the black."""
    between = (levels > 0) & (levels < _WHITE)
    count = np.count_nonzero(between)
    is_few = count < np.count_nonzero(levels == _WHITE) / 4
    return bool(is_few and _contact(between, levels == 0) > 0.9 * count)


def _numbered_with_void(levels: np.ndarray) -> Annotation:
    """As in PASCAL VOC: 0 is the background, and 255 is unsure."""
    return Annotation((levels > 0) & (levels < _WHITE), levels < _WHITE)


def _from_shades(levels: np.ndarray, lossy: bool) -> Annotation:
    """Split half-way between black and the object's own level."""
    top = int(levels.max())
    if 0 < top <= _LARGEST_INDEX // 4:
        raise UnreadableImage("its values are too small to have survived its compression")
    middling = (levels > top // 4) & (levels < top - top // 4)
    if middling.mean() > 1 / 3:
        raise UnreadableImage("it is largely grey, as a photograph is")
    sure = np.ones(levels.shape, bool)
    if lossy and top == _WHITE:  # a trimap's grey is a plateau, where an edge's is a line
        plateau = cv2.morphologyEx(middling.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
        sure = ~(middling & cv2.dilate(plateau, np.ones((5, 5))).view(bool))
    return Annotation((levels > top // 2) & sure, sure)


def _all_sure(on_object: np.ndarray) -> Annotation:
    return Annotation(on_object, np.ones(on_object.shape, bool))


def _as_bytes(values: np.ndarray) -> np.ndarray:
    """From 16 or 32 bits. A negative or missing value is void, as 255 is beside small numbers."""
    void = ~(values >= 0)
    values = np.where(void, 0, values)
    if values.dtype.kind == "f" and values.max() <= 1 and not void.any():
        values = np.rint(values * _WHITE)
    elif values.max() > _WHITE:
        values = np.ceil(values / 257)
    return np.where(void, _WHITE, values.clip(max=_WHITE)).astype(np.uint8)


def _used(levels: np.ndarray) -> list[int]:
    counts = cv2.calcHist([levels], [0], None, [256], [0, 256])
    return np.flatnonzero(counts).tolist()


def _contact(part: np.ndarray, other: np.ndarray) -> int:
    """How many pixels of one part have a neighbour in the other."""
    near_other = cv2.dilate(other.view(np.uint8), np.ones((3, 3))).view(bool)
    return int(np.count_nonzero(part & near_other))
