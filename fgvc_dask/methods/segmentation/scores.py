"""How well a mask agrees with the truth. Only the ``sure`` pixels count, where those are given."""

import cv2
import numpy as np

_RIM = 0.02  # of the image's diagonal


def agreement(
    mask: np.ndarray, truth: np.ndarray, sure: np.ndarray | None = None
) -> tuple[float, float]:
    """Compute P, the share of pixels that are right, and J, the objects' intersection over union.

    Two empty masks agree in full.
    """
    if sure is not None:
        mask, truth = mask[sure], truth[sure]
    wrong, either = int(np.count_nonzero(mask != truth)), int(np.count_nonzero(mask | truth))
    return 1 - wrong / max(mask.size, 1), 1 - wrong / max(either, 1)


def boundary_iou(mask: np.ndarray, truth: np.ndarray, sure: np.ndarray | None = None) -> float:
    """Compute J of the objects' rims (Cheng and others, 2021): thin parts weigh more in it."""
    if sure is not None:
        truth = np.where(sure, truth, mask)  # the outline may lie anywhere in the unsure pixels
    width = max(round(_RIM * float(np.hypot(*mask.shape))), 1)
    return agreement(_rim(mask, width), _rim(truth, width), sure)[1]


def _rim(mask: np.ndarray, width: int) -> np.ndarray:
    """The object's pixels within ``width`` of the background, or of the image's edge."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_C, 3)
    return mask & (depth[1:-1, 1:-1] <= width)
