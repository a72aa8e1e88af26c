"""Cut-outs with a soft edge.

Near the outline, a pixel is taken for a blend of the object's and the background's nearby colours.
Its opacity is its place between the two, and the background's share of its colour is taken out.
"""

import itertools

import cv2
import numpy as np

from fgvc_dask.methods.segmentation.cuts import outline

_BAND = 1 / 800  # of the image's diagonal, on each side of the outline
_TILE = 192  # only the tiles that the outline crosses are worked on
_LEAST_CONTRAST = 24.0  # in grey levels: colours that differ by less say little about a blend


def cut_out(rgb: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The object on transparency, as uint8 (H, W, 4). It is over half opaque just where `mask` is.

    What is cut away is erased, and not merely hidden.
    """
    rgba = cv2.copyTo(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), mask.view(np.uint8))
    radius = max(round(_BAND * float(np.hypot(*mask.shape))), 2)
    band = outline(mask, radius)
    margin = 3 * radius
    for top, left in itertools.product(*(range(0, side, _TILE) for side in mask.shape)):
        tile = np.s_[top : top + _TILE, left : left + _TILE]
        if band[tile].any():
            y, x = min(margin, top), min(margin, left)
            around = np.s_[top - y : top + _TILE + margin, left - x : left + _TILE + margin]
            wanted = np.zeros_like(band[around])
            wanted[y : y + _TILE, x : x + _TILE] = band[tile]
            rgba[tile][band[tile]] = _matte(rgb[around], mask[around], band[around], wanted, radius)
    return rgba


def _matte(
    rgb: np.ndarray, mask: np.ndarray, band: np.ndarray, wanted: np.ndarray, radius: int
) -> np.ndarray:
    """The uint8 (n, 4) values of the `wanted` pixels."""
    colours = rgb[wanted].astype(np.float32)
    front = _nearby_colours(rgb, mask, band, wanted, radius)
    back = _nearby_colours(rgb, ~mask, band, wanted, radius)
    feathered = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.4 * radius)[wanted]

    contrast = front - back
    along = ((colours - back) * contrast).sum(axis=1) + _LEAST_CONTRAST**2 * feathered
    opacity = along / ((contrast**2).sum(axis=1) + _LEAST_CONTRAST**2)
    leeway = 2 * np.minimum(feathered, 1 - feathered)  # none at the band's sides, so no step shows
    opacity = opacity.clip(feathered - leeway, feathered + leeway).clip(0, 1)
    opacity = np.where(mask[wanted], opacity.clip(min=0.502), opacity.clip(max=0.498))[:, None]

    blend = opacity * front + (1 - opacity) * back
    pure = (front + opacity * (colours - blend)).clip(0, 255)
    values = np.rint(np.hstack([pure, 255 * opacity])).astype(np.uint8)
    opaque, clear = values[:, 3] == 255, values[:, 3] == 0
    values[opaque, :3] = colours[opaque]
    values[clear] = 0
    return values


def _nearby_colours(
    rgb: np.ndarray, side: np.ndarray, band: np.ndarray, wanted: np.ndarray, radius: int
) -> np.ndarray:
    """The mean colour of one side around each wanted pixel. A thin part has only the band's."""
    weights = side * np.where(band, np.float32(0.02), np.float32(1))
    window = (4 * radius + 1,) * 2
    sums = cv2.blur(rgb * weights[..., None], window)[wanted]
    return sums / (cv2.blur(weights, window)[wanted][:, None] + 1e-9)
