"""GrabCut (Rother, Kolmogorov and Blake, 2004), from coarse to fine.

The colour models and the cut alternate on a small copy of the image. Each larger copy then recuts
only a band around the outline, so the cost grows with the outline and not with the area.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fgvc_dask.methods.segmentation.colours import ColourMixture, expand
from fgvc_dask.methods.segmentation.cuts import cut_pixels, outline, resize_mask

SMOOTHNESS = 50.0  # the paper's γ, for a photograph of `USUAL_PIXELS`
USUAL_PIXELS = 500 * 375
COARSE_PIXELS = 32_000  # the colour models are learned on at most this many
FEWEST_PIXELS = 200  # a region is not halved to fewer
BAND = 3  # how far, in pixels, the outline may move at each larger size
# `grabcut` tries these in turn, until this share of its start is left. See fitting/grabcut.py.
SMOOTHNESSES, LEAST_LEFT = (100.0, 50.0, 25.0), 0.02


class _Level(NamedTuple):
    """The image at one size, and four bool maps of what is known of it."""

    rgb: np.ndarray
    allowed: np.ndarray  #: where the object may be
    certain: np.ndarray  #: strokes on it
    excluded: np.ndarray  #: strokes on the background
    start: np.ndarray  #: where it is first taken to be

    def kept_to(self, mask: np.ndarray) -> np.ndarray:
        return mask & self.allowed | self.certain

    @property
    def free(self) -> np.ndarray:
        return self.allowed & ~self.certain


def grabcut(
    rgb: np.ndarray,
    box: Sequence[float] | None = None,
    *,
    mask: np.ndarray | None = None,
    foreground: np.ndarray | None = None,
    background: np.ndarray | None = None,
    iterations: int = 5,
) -> np.ndarray:
    """Cut out an object, from any of a box, a rough mask and strokes. It draws no random numbers.

    Args:
        rgb: uint8 (H, W, 3).
        box: `(x, y, width, height)` in pixels. What lies past the image's edge is ignored.
        mask: (H, W), non-zero where the object roughly is. The cut may add to it and take from it.
        foreground: (H, W), non-zero on strokes that are certainly object.
        background: (H, W), non-zero on strokes that are certainly not.
        iterations: the most times that the colour models are refitted.

    Returns:
        bool (H, W), true on the object. Outside the box, only `foreground` is true.
    """
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise ValueError(f"rgb must be uint8 of shape (H, W, 3), not {rgb.dtype} {rgb.shape}.")
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, not {iterations}.")
    shape = rgb.shape[:2]
    rough = _marked("mask", mask, shape)
    certain = _marked("foreground", foreground, shape)
    excluded = _marked("background", background, shape)
    if (certain & excluded).any():
        raise ValueError("foreground and background mark the same pixel: erase one of the strokes.")
    if box is None and not rough.any() and not certain.any():
        raise ValueError("nothing marks the object: give a box, a mask or foreground strokes.")

    allowed = ~excluded if box is None else _inside(box, shape) & ~excluded | certain
    if rough.any():
        start = rough & allowed | certain
    else:
        start = allowed if box is not None else _nearer(certain, excluded)
    return _cut(_Level(rgb, allowed, certain, excluded, start), iterations, SMOOTHNESSES)


def grabcut_region(
    rgb: np.ndarray, region: np.ndarray, *, iterations: int = 5, smoothness: float = SMOOTHNESS
) -> np.ndarray:
    """Cut out the object inside a bool (H, W) `region` of any shape."""
    no_strokes = np.zeros_like(region)
    return _cut(_Level(rgb, region, no_strokes, no_strokes, region), iterations, [smoothness])


def _marked(name: str, values: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    if values is None:
        return np.zeros(shape, bool)
    if np.shape(values) != shape:
        raise ValueError(f"{name} must have the image's shape {shape}, not {np.shape(values)}.")
    return np.ascontiguousarray(np.asarray(values) != 0)


def _inside(box: Sequence[float], shape: tuple[int, ...]) -> np.ndarray:
    if np.shape(box) != (4,) or not np.isfinite(box).all():
        raise ValueError(f"box must be four numbers (x, y, width, height), not {box!r}.")
    x, y, width, height = map(float, box)
    left, top, right, bottom = (max(round(edge), 0) for edge in (x, y, x + width, y + height))
    region = np.zeros(shape, bool)
    region[top:bottom, left:right] = True
    if not region.any():
        raise ValueError(f"box {box!r} holds no pixel of a {shape[1]} by {shape[0]} image.")
    return region


def _nearer(foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
    """The pixels that are much nearer to the object's strokes than to the others, or the edge."""
    to_object = cv2.distanceTransform((~foreground).view(np.uint8), cv2.DIST_L2, 3)
    others = background | ~_without_edge(foreground.shape)
    to_others = cv2.distanceTransform((~others).view(np.uint8), cv2.DIST_L2, 3)
    return (3 * to_object < to_others) | foreground


def _without_edge(shape: tuple[int, ...]) -> np.ndarray:
    inner = np.zeros(shape, bool)
    inner[1:-1, 1:-1] = True
    return inner


def _cut(whole: _Level, iterations: int, smoothnesses: Sequence[float]) -> np.ndarray:
    """With the first of the `smoothnesses` that does not smooth the whole object away."""
    if whole.start.all():  # no background to learn from, so the outermost pixels serve as one
        inner = _without_edge(whole.start.shape) | whole.certain
        whole = whole._replace(allowed=inner, start=inner)
    if not whole.start.any() or not whole.free.any() or whole.start.all():
        return whole.start
    levels = _pyramid(whole)
    coarse = levels.pop()
    for smoothness in smoothnesses:
        # Halving an image quarters its areas but only halves its outlines.
        smoothness *= (coarse.start.size / USUAL_PIXELS) ** 0.5
        mask, inside, outside = _alternate(coarse, smoothness, iterations)
        if np.count_nonzero(mask & coarse.free) > LEAST_LEFT * np.count_nonzero(coarse.start):
            break
    for level in reversed(levels):
        smoothness *= 2
        mask = level.kept_to(resize_mask(mask, level.start.shape))
        free = outline(mask, BAND) & level.free
        colours = expand(level.rgb.reshape(-1, 3)[np.flatnonzero(free)])
        gain = inside.log_density(colours) - outside.log_density(colours)
        mask = cut_pixels(level.rgb, gain, smoothness, mask, free)
    return mask


def _pyramid(level: _Level) -> list[_Level]:
    """Halve the image once or more, while both sides of the starting mask survive."""
    levels = [level]
    while len(levels) == 1 or level.start.size > COARSE_PIXELS:
        size = (level.start.shape[1] + 1) // 2, (level.start.shape[0] + 1) // 2
        allowed, certain, excluded, start = (
            cv2.resize(marks.view(np.uint8) * np.uint8(255), size) for marks in level[1:]
        )
        rgb = cv2.resize(level.rgb, size)
        level = _Level(rgb, allowed == 255, certain > 0, excluded > 0, start == 255)
        level = level._replace(start=level.kept_to(level.start))
        if np.count_nonzero(level.start) < FEWEST_PIXELS or level.start.all():
            break
        levels.append(level)
    return levels


def _alternate(
    level: _Level, smoothness: float, iterations: int
) -> tuple[np.ndarray, ColourMixture, ColourMixture]:
    """Refit the two colour models and recut, until the mask stands still."""
    colours = expand(level.rgb.reshape(-1, 3))
    mask, free = level.start, level.free
    candidates = colours.compress(free.ravel(), axis=1)
    inside = ColourMixture.split(_samples(colours, mask, level.certain))
    outside = ColourMixture.split(_samples(colours, ~mask, level.excluded))
    for _ in range(iterations):
        inside = inside.refit(_samples(colours, mask, level.certain))
        outside = outside.refit(_samples(colours, ~mask, level.excluded))
        gain = inside.log_density(candidates) - outside.log_density(candidates)
        previous, mask = mask, cut_pixels(level.rgb, gain, smoothness, mask, free)
        if not mask.any() or mask.all() or np.array_equal(mask, previous):
            break
    return mask, inside, outside


def _samples(colours: np.ndarray, side: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """One side's colours. Those of its strokes, however thin, are repeated to count for half."""
    pixels = np.flatnonzero(side)
    if strokes.any():
        pixels = np.concatenate([pixels, np.resize(np.flatnonzero(strokes), len(pixels))])
    return colours.take(pixels, axis=1)
