"""From a coarse map of probabilities to a mask that follows the edges of the full-size image."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import logit

from fgvc_dask.methods.segmentation.cuts import cut_pixels, outline, resize_map, resize_mask
from fgvc_dask.methods.views import shrink

COLOUR_BINS = 16  # per channel
COLOUR_BLUR = 0.6  # in bins
RARE = 1e-5  # added to each bin's share, so that an unseen colour is unlikely and not impossible
SURE = 0.02  # a probability this near to 0 or 1 is not questioned, except near the outline
MAP_BLUR = 2.0  # in the map's pixels, to hide the steps between superpixels
LEAN = 0.3  # log-odds in the object's favour, since a cut shortens outlines and so loses thin parts
LARGEST_STEP = 2.5  # from the map's size to the next
FIRST_BAND, LATER_BAND = 5, 2  # how far the outline may always move, in pixels at each size


def refine(rgb: np.ndarray, probability: np.ndarray, *, smoothness: float) -> np.ndarray:
    """Cut at the map's size, then recut a band around the outline at each doubling of that size.

    Args:
        rgb: uint8 (H, W, 3).
        probability: (h, w) of foreground, no larger than the image.
        smoothness: the cost of an outline between pixels of the same colour, at the map's size.

    Returns:
        bool (H, W).
    """
    levels = [rgb]
    while max(levels[-1].shape[:2]) > LARGEST_STEP * max(probability.shape):
        halved = (max(levels[-1].shape[:2]) + 1) // 2
        levels.append(shrink(levels[-1], halved))
    image = cv2.resize(levels[-1], probability.shape[::-1], interpolation=cv2.INTER_AREA)
    log_odds = logit(probability.astype(np.float32).clip(SURE, 1 - SURE))
    log_odds = cv2.GaussianBlur(log_odds, (0, 0), MAP_BLUR) + LEAN
    mask = log_odds > 0
    colour_odds = _colour_odds(image, mask)

    def recut(image: np.ndarray, mask: np.ndarray, free: np.ndarray) -> np.ndarray:
        pixels = np.flatnonzero(free)
        gain = resize_map(log_odds, free.shape).ravel()[pixels]
        gain += colour_odds[_colour_bins(image.reshape(-1, 3)[pixels])]
        scale = len(image) / len(log_odds)
        return cut_pixels(image, gain, smoothness * scale, mask, free)

    unsure = (probability > SURE) & (probability < 1 - SURE)
    mask = recut(image, mask, unsure | outline(mask, FIRST_BAND))
    for image in reversed(levels):
        if image.shape[:2] != mask.shape:
            mask = resize_mask(mask, image.shape)
            mask = recut(image, mask, outline(mask, LATER_BAND))
    return mask


def _colour_bins(rgb: np.ndarray) -> np.ndarray:
    levels = (rgb // (256 // COLOUR_BINS)).astype(np.uint16)
    return (levels[..., 0] * COLOUR_BINS + levels[..., 1]) * COLOUR_BINS + levels[..., 2]


def _colour_odds(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """For each colour bin, the log of its share inside `mask` over its share outside."""
    counts = np.bincount((2 * _colour_bins(rgb) + mask).ravel(), minlength=2 * COLOUR_BINS**3)
    cube = counts.reshape(COLOUR_BINS, COLOUR_BINS, COLOUR_BINS, 2).astype(np.float32)
    blurred = gaussian_filter(cube, COLOUR_BLUR, axes=(0, 1, 2), radius=1).reshape(-1, 2)
    outside, inside = np.log(blurred / np.maximum(blurred.sum(axis=0), 1) + RARE).T
    return inside - outside
