"""GrabCut (Rother, Kolmogorov and Blake, 2004), from coarse to fine.

The colour models and the cut alternate on a small copy of the image. Each larger copy then recuts
only a band around the outline, so the cost grows with the outline and not with the area.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from fgvc_dask.methods.segmentation.colours import ColourMixture, expand
from fgvc_dask.methods.segmentation.cuts import cut_pixels, outline, resize_mask

SMOOTHNESS = 50.0  # the paper's γ, for a photograph of `USUAL_PIXELS`
USUAL_PIXELS = 500 * 375
COARSE_PIXELS = 32_000  # the colour models are learned on at most this many
FEWEST_PIXELS = 200  # a region is not halved to fewer
BAND = 3  # how far, in pixels, the outline may move at each larger size


def grabcut(rgb: np.ndarray, box: Sequence[float], *, iterations: int = 5) -> np.ndarray:
    """Cut out the object inside a box. The same input always gives the same mask.

    Args:
        rgb: uint8 (H, W, 3).
        box: `(x, y, width, height)` in pixels. What lies past the image's edge is ignored.
        iterations: the most times that the colour models are refitted.

    Returns:
        bool (H, W), true on the object and false everywhere outside the box.
    """
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
        raise ValueError(f"rgb must be uint8 of shape (H, W, 3), not {rgb.dtype} {rgb.shape}.")
    if np.shape(box) != (4,) or not np.isfinite(box).all():
        raise ValueError(f"box must be four numbers (x, y, width, height), not {box!r}.")
    if iterations < 1:
        raise ValueError(f"iterations must be at least 1, not {iterations}.")
    x, y, width, height = map(float, box)
    left, top, right, bottom = (max(round(edge), 0) for edge in (x, y, x + width, y + height))
    region = np.zeros(rgb.shape[:2], bool)
    region[top:bottom, left:right] = True
    if not region.any():
        raise ValueError(f"box {box!r} holds no pixel of a {rgb.shape[1]} by {len(rgb)} image.")
    return grabcut_region(rgb, region, iterations=iterations)


def grabcut_region(
    rgb: np.ndarray, region: np.ndarray, *, iterations: int = 5, smoothness: float = SMOOTHNESS
) -> np.ndarray:
    """Cut out the object inside a bool (H, W) `region` of any shape.

    A region that covers the image leaves no background to learn from, so the outermost pixels
    serve as one.
    """
    if region.all():
        region = np.zeros_like(region)
        region[1:-1, 1:-1] = True
    if not region.any():
        return region
    levels = _pyramid(rgb, region)
    # Halving an image quarters its areas but only halves its outlines.
    smoothness *= (levels[-1][1].size / USUAL_PIXELS) ** 0.5
    mask, inside, outside = _alternate(*levels.pop(), smoothness, iterations)
    for image, allowed in reversed(levels):
        smoothness *= 2
        mask = resize_mask(mask, allowed.shape) & allowed
        free = outline(mask, BAND) & allowed
        colours = expand(image.reshape(-1, 3)[np.flatnonzero(free)])
        gain = inside.log_density(colours) - outside.log_density(colours)
        mask = cut_pixels(image, gain, smoothness, mask, free)
    return mask


def _pyramid(rgb: np.ndarray, region: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Halve the image and its region once or more, while both sides of the region survive."""
    levels = [(rgb, region)]
    while len(levels) == 1 or region.size > COARSE_PIXELS:
        size = (region.shape[1] + 1) // 2, (region.shape[0] + 1) // 2
        region = cv2.resize(region.view(np.uint8) * np.uint8(255), size) == 255
        if np.count_nonzero(region) < FEWEST_PIXELS or region.all():
            break
        rgb = cv2.resize(rgb, size)
        levels.append((rgb, region))
    return levels


def _alternate(
    rgb: np.ndarray, region: np.ndarray, smoothness: float, iterations: int
) -> tuple[np.ndarray, ColourMixture, ColourMixture]:
    """Refit the two colour models and recut, until the mask stands still."""
    colours = expand(rgb.reshape(-1, 3))
    candidates = colours.compress(region.ravel(), axis=1)
    mask = region
    inside = ColourMixture.split(candidates)
    outside = ColourMixture.split(colours.compress(~region.ravel(), axis=1))
    for _ in range(iterations):
        inside = inside.refit(colours.compress(mask.ravel(), axis=1))
        outside = outside.refit(colours.compress(~mask.ravel(), axis=1))
        gain = inside.log_density(candidates) - outside.log_density(candidates)
        previous, mask = mask, cut_pixels(rgb, gain, smoothness, mask, region)
        if not mask.any() or np.array_equal(mask, previous):
            break
    return mask, inside, outside
