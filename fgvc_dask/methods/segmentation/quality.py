"""Signs of how well a mask overlaps the true one, which is not known."""

import cv2
import numpy as np

from fgvc_dask.methods.segmentation.cuts import outline, resize_mask
from fgvc_dask.methods.segmentation.regions import Regions, gradients, magnitude
from fgvc_dask.methods.segmentation.second_look import overlaps
from fgvc_dask.methods.segmentation.superpixels import lab_planes, region_means
from fgvc_dask.methods.views import resize


def quality_signs(
    rgb: np.ndarray, regions: Regions, objectness: np.ndarray, soft: np.ndarray, mask: np.ndarray
) -> np.ndarray | None:
    """(k,) signs, or none for a mask with next to no object.

    Args:
        rgb: uint8 (H, W, 3).
        objectness: (n,) a network's probability for each superpixel, from this image alone.
        soft: (h, w) the probabilities that the mask was cut from.
        mask: bool (H, W).
    """
    mask = resize_mask(mask, soft.shape)
    if not mask.any():
        return None
    rim = outline(mask, 1)
    covered = region_means(regions.labels, mask[None])[:, 0]
    signs = [
        *_sureness(soft, mask, rim),
        *_form(mask, rim),
        *_contrast(resize(rgb, *soft.shape[::-1]), mask, rim),
        *overlaps(covered, objectness, regions.areas),
        *overlaps(covered, regions.prior, regions.areas),
    ]
    return np.array(signs, np.float32)


def _sureness(soft: np.ndarray, mask: np.ndarray, rim: np.ndarray) -> list[float]:
    """How little the mask would change with its threshold."""
    inside = soft.astype(np.float32).clip(3e-4, 1 - 3e-4)
    log_odds = np.log(inside / (1 - inside))
    area = np.count_nonzero(mask)
    expected_overlap = _mean(inside, mask) * area / (area + inside.sum(where=~mask))
    shifted = [np.count_nonzero(log_odds > threshold) / area for threshold in (-3, -1.5, 1.5, 3)]
    levels = [_mean(values, where) for values, where in ((log_odds, mask), (log_odds, ~mask))]
    return [expected_overlap, *np.log(np.add(shifted, 0.2)), *levels, _mean(np.abs(log_odds), rim)]


def _form(mask: np.ndarray, rim: np.ndarray) -> list[float]:
    """Good masks tend to be large, compact, in one piece and clear of the border."""
    area = np.count_nonzero(mask)
    *_, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    pieces = statistics[1:, cv2.CC_STAT_AREA] / area
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    return [
        np.log(area / mask.size + 0.005),
        np.log((np.count_nonzero(rim) + 1) / np.sqrt(area)),
        pieces @ pieces,
        np.sqrt(border.mean()),
    ]


def _contrast(rgb: np.ndarray, mask: np.ndarray, rim: np.ndarray) -> list[float]:
    """Good masks tend to follow edges, on a plain background."""
    lab = lab_planes(rgb)
    edges = np.log1p(sum(magnitude(*gradients(plane)) for plane in lab))
    step = [_mean(plane, mask) - _mean(plane, ~mask) for plane in lab]
    strengths = [_mean(edges, where) for where in (rim, mask, ~mask)]
    return [*strengths, np.log1p(np.linalg.norm(step))]


def _mean(values: np.ndarray, where: np.ndarray) -> float:
    """0 where there is nothing."""
    return cv2.mean(values, where.view(np.uint8))[0]
