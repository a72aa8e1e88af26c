"""Cropping and scaling: the part of an image that a descriptor is shown."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

#: ``left, top, right, bottom`` as fractions of the image's width and height.
Window = tuple[float, float, float, float]
WHOLE: Window = (0.0, 0.0, 1.0, 1.0)
MAX_ASPECT = 6  #: a longer strip is squeezed, so that its short side still holds descriptors
PART_REACH = 0.45  #: a part's radius, over the root of its object's area
_RIM = 2  # cells of a map that are kept around a part of it


def crop(image: np.ndarray, window: Window) -> np.ndarray:
    """The pixels in a window: at least one."""
    height, width = image.shape[:2]
    left, top = min(round(window[0] * width), width - 1), min(round(window[1] * height), height - 1)
    right, bottom = max(round(window[2] * width), left + 1), max(round(window[3] * height), top + 1)
    return image[top:bottom, left:right]


def resize(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resample without aliasing."""
    shrinks = width * height < image.shape[0] * image.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=method)


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """Scale an image down, if need be, so that neither side exceeds ``longest``."""
    height, width = image.shape[:2]
    scale = longest / max(height, width)
    if scale >= 1:
        return image
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def halved_to(image: np.ndarray, enough_pixels: float) -> np.ndarray:
    """Halve its sides for as long as so many pixels remain, which is very quick."""
    while (height := len(image) // 2) * (width := image.shape[1] // 2) >= enough_pixels:
        even = image[: 2 * height, : 2 * width]
        image = cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA)
    return image


def stretched(image: np.ndarray, side: int) -> np.ndarray:
    """The image as a square. Halving it first is quick, and does not alias."""
    while max(image.shape[:2]) >= 2 * side:
        height, width = (n // 2 if n >= 2 * side else n for n in image.shape[:2])
        image = cv2.resize(image, (width, height))
    return cv2.resize(image, (side, side))


def aspect_of(image: np.ndarray) -> float:
    """Its width over its height, once a long strip is squeezed."""
    return min(max(image.shape[1] / image.shape[0], 1 / MAX_ASPECT), MAX_ASPECT)


def size_at(image: np.ndarray, pixels: float) -> tuple[int, int]:
    """The width and height of the image's shape, at no more than this many pixels."""
    aspect = aspect_of(image)
    return int(math.sqrt(pixels * aspect)), int(math.sqrt(pixels / aspect))


def to_area(image: np.ndarray, pixels: float) -> np.ndarray:
    """The image at its own shape, scaled up or down to at most this many pixels."""
    return resize(image, *size_at(image, pixels))


def pyramid(image: np.ndarray, areas: Iterable[float]) -> list[np.ndarray]:
    """The image at each of these areas, largest first, and each made from the one before.

    It is five times as quick as ``to_area``. No step more than halves a side, so little aliases.
    """
    levels, level = [], image
    for area in sorted(areas, reverse=True):
        size = size_at(image, area)
        while level.shape[1::-1] != size:
            step = np.maximum(size, np.array(level.shape[1::-1]) // 2)
            method = cv2.INTER_CUBIC if step.prod() > np.prod(level.shape[:2]) else cv2.INTER_LINEAR
            level = cv2.resize(level, step.tolist(), interpolation=method)
        levels.append(level)
    return levels


def window_around(weights: np.ndarray, tail: float = 0.02, margin: float = 0.08) -> Window:
    """The window that leaves a ``tail`` of a map's mass beyond each side, grown by a margin."""
    spans = []
    for mass in (weights.sum(axis=0, dtype=float), weights.sum(axis=1, dtype=float)):
        below = np.cumsum(np.append(0, mass + 1e-6))
        low, high = np.interp([tail, 1 - tail], below / below[-1], np.linspace(0, 1, len(below)))
        extra = margin * (high - low)
        spans.append((max(low - extra, 0.0), min(high + extra, 1.0)))
    (left, right), (top, bottom) = spans
    return left, top, right, bottom


def squared(window: Window, width: int, height: int) -> Window:
    """The window with its short side grown towards its long one, as far as the image allows."""
    left, top, right, bottom = window
    side = max((right - left) * width, (bottom - top) * height)
    across, down = min(side / width, 1.0), min(side / height, 1.0)
    left = min(max((left + right - across) / 2, 0.0), 1 - across)
    top = min(max((top + bottom - down) / 2, 0.0), 1 - down)
    return left, top, left + across, top + down


def focus(object_map: np.ndarray) -> tuple[Window, np.ndarray]:
    """The window around a map's object, and the weight of each place in that window.

    Blurring and squaring the map favours descriptors that lie wholly on the object. Weights that
    are too small to matter are 0, which saves encoding their descriptors.
    """
    belief = (object_map + np.float32(0.01)) / (object_map.max() + np.float32(0.01))
    window = window_around(belief, margin=0.15)
    weights = cv2.GaussianBlur(cv2.resize(crop(belief, window), (48, 48)), (0, 0), 2)
    weights = np.square(weights / weights.max())
    return window, np.where(weights > 0.05, weights, 0)


def part_of(
    window: Window, weights: np.ndarray, odds: np.ndarray, aspect: float
) -> tuple[Window, np.ndarray]:
    """The part of a ``focus`` around the peak of a map of log-odds, in the same form.

    The part is round, and grows with the object. ``aspect`` is the window's width over its height.
    """
    side = len(weights)
    chances = cv2.resize(np.exp(odds - odds.max()), (side, side))
    peak = cv2.GaussianBlur(chances, (0, 0), 2) * (weights > 0)
    row, column = np.unravel_index(peak.argmax(), peak.shape)
    places = np.arange(side, dtype=np.float32)
    distances = np.square(places - row)[:, None] / aspect + np.square(places - column) * aspect
    presence = np.sqrt(weights)
    near = presence * np.exp(-np.square(distances / (PART_REACH**2 * presence.sum())))
    near = np.where(near > 0.1 * near.max(), near / near.max(), 0).astype(np.float32)

    x, y, across, down = cv2.boundingRect((near > 0).astype(np.uint8))
    left, right = max(x - _RIM, 0), min(x + across + _RIM, side)
    top, bottom = max(y - _RIM, 0), min(y + down + _RIM, side)
    xs = np.interp([left, right], [0, side], window[0::2]).tolist()
    ys = np.interp([top, bottom], [0, side], window[1::2]).tolist()
    return (xs[0], ys[0], xs[1], ys[1]), near[top:bottom, left:right]


def look_up(values: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """A map's values at points (n, 2), given as fractions of its width and height below 1."""
    height, width = values.shape
    rows, columns = xy[:, 1] * np.float32(height), xy[:, 0] * np.float32(width)
    return values.take(rows.astype(np.intp) * width + columns.astype(np.intp))
