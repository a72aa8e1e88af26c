"""Cosegmentation of a pair by graph matching (Tamanaha and Nakayama), and its local baseline."""

from typing import Literal

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.filters import threshold_otsu

from fgvc_dask.methods.descriptors.sift import dense_sift
from fgvc_dask.methods.lengths import unit
from fgvc_dask.methods.segmentation.spinal import Alignment

Threshold = Literal["none", "gap", "otsu"]

SIFT_STEP, SIFT_BIN = 3, 4  # in pixels: a few dozen descriptors in each superpixel
CONFIDENT = 0.9  # Lowe's ratio test: a match must be this much nearer than the runner-up
INSET = 0.02  # the rim of the image that GrabCut always takes for background


def mean_sift(rgb: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Average dense SIFT over each superpixel, as (n, 384) rows of unit length (or zero)."""
    margin = 2 * SIFT_BIN  # so that superpixels on the border have descriptors too
    padded = cv2.copyMakeBorder(rgb, margin, margin, margin, margin, cv2.BORDER_REFLECT)
    descriptors, xy = dense_sift(padded, SIFT_STEP, SIFT_BIN)
    x, y = np.clip(xy.astype(int) - margin, 0, np.array(labels.shape[::-1]) - 1).T
    entries = np.ones(len(xy), np.float32), (labels[y, x], np.arange(len(xy)))
    sums = coo_array(entries, (labels.max() + 1, len(xy))) @ descriptors.astype(np.float32)
    return unit(sums)


def adjacency(edges: np.ndarray, n: int) -> coo_array:
    """Turn (m, 2) edges into an (n, n) sparse matrix."""
    return coo_array((np.ones(len(edges)), tuple(edges.T)), (n, n))


def best_component(
    alignment: Alignment, similarity: np.ndarray, alpha: float, threshold: Threshold = "none"
) -> np.ndarray:
    """Mark the pairs in the alignment network's connected component with the highest GNAS.

    A `threshold` first drops the pairs of low similarity, as in the paper's ablation.
    """
    scores = similarity[tuple(alignment.pairs.T)]
    kept = scores >= _lowest_kept(scores, threshold)
    edges = alignment.conserved[kept[alignment.conserved].all(axis=1)]
    count, component = connected_components(adjacency(edges, len(scores)), directed=False)
    gnas = alpha * np.bincount(component[edges[:, 0]], minlength=count)
    gnas = gnas + (1 - alpha) * np.bincount(component, np.where(kept, scores, -1))
    return component == gnas.argmax()


def confident_matches(similarity: np.ndarray) -> np.ndarray:
    """Find the (m, 2) mutual nearest neighbours that pass the ratio test, ignoring the graphs."""
    distances = np.sqrt(np.maximum(2 - 2 * similarity, 0))
    rows, nearest = np.arange(len(distances)), distances.argmin(axis=1)
    runner_up = np.sort(distances, axis=1)[:, :2].max(axis=1)
    mutual = distances.argmin(axis=0)[nearest] == rows
    kept = mutual & (distances[rows, nearest] <= CONFIDENT * runner_up)
    return np.column_stack([rows[kept], nearest[kept]])


def rectangle(shape: tuple[int, ...]) -> np.ndarray:
    """Mark all of an image but its rim."""
    region = np.zeros(shape[:2], bool)
    dy, dx = (max(round(INSET * side), 1) for side in shape[:2])
    region[dy:-dy, dx:-dx] = True
    return region


def hull(labels: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Mark the convex hull of some superpixels."""
    region = np.zeros(labels.shape, np.uint8)
    if len(nodes):
        points = cv2.findNonZero(np.isin(labels, nodes).view(np.uint8))
        cv2.fillConvexPoly(region, cv2.convexHull(points), 1)
    return region.view(bool)


def _lowest_kept(scores: np.ndarray, threshold: Threshold) -> float:
    if threshold == "none" or np.ptp(scores) < 1e-6:
        return -np.inf
    if threshold == "otsu":
        return threshold_otsu(scores.astype(float))
    ordered = np.sort(scores)
    return ordered[np.diff(ordered).argmax() + 1]
