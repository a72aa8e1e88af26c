"""Cuts on the pixel grid that follow the image's edges."""

import cv2
import numpy as np

from fgvc_dask.methods.kernels import exact_kernel
from fgvc_dask.methods.segmentation.maxflow import min_cut

# Half of a pixel's eight neighbours, as (dy, dx): each pair is then met once.
STEPS = ((0, 1), (1, -1), (1, 0), (1, 1))


def cut_pixels(
    rgb: np.ndarray, gain: np.ndarray, smoothness: float, mask: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Relabel the `free` pixels of `mask` by a minimum cut with a contrast-sensitive Potts term.

    Args:
        rgb: uint8 (h, w, 3).
        gain: (count of free pixels,) the log-odds of foreground, in raster order.
        smoothness: the cost of separating two neighbours of the same colour.
        mask: bool (h, w), whose other pixels stay as they are and pull on their neighbours.
        free: bool (h, w).
    """
    pixels = np.flatnonzero(free)
    nodes = np.full(free.shape, -1, np.int32)
    nodes.ravel()[pixels] = np.arange(len(pixels), dtype=np.int32)
    gain = np.array(gain, np.float32)
    edges = np.empty((len(STEPS) * len(pixels), 2), np.int32)
    weights = np.empty(len(edges), np.float32)
    mask = np.array(mask, order="C")
    rgb = np.require(rgb, requirements=("C", "W"))
    count = _grid(rgb, mask, nodes, pixels, _falloff(rgb), float(smoothness), gain, edges, weights)
    mask.ravel()[pixels] = min_cut(gain, edges[:count], weights[:count])
    return mask


def outline(mask: np.ndarray, radius: int) -> np.ndarray:
    """Mark the pixels within `radius` of the mask's boundary."""
    square = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, square).view(bool)


def resize_map(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample a (h, w) map to `shape` linearly, as float32."""
    return cv2.resize(np.asarray(values, np.float32), (shape[1], shape[0]))


def resize_mask(mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Resample a bool mask to `shape`, with a smooth outline in place of steps."""
    return cv2.resize(mask.view(np.uint8) * np.uint8(255), (shape[1], shape[0])) > 127


def _falloff(rgb: np.ndarray) -> float:
    """GrabCut's β: one over twice the mean squared difference between neighbours."""
    height, width = rgb.shape[:2]
    total = count = 0.0
    for dy, dx in STEPS:
        here = rgb[: height - dy, max(-dx, 0) : width - max(dx, 0)]
        there = rgb[dy:, max(dx, 0) : width - max(-dx, 0)]
        if here.size:
            total += cv2.norm(here, there, cv2.NORM_L2SQR)
            count += here.size / 3
    return count / (2 * total) if total else 0.0


@exact_kernel
def _grid(
    rgb: np.ndarray,
    mask: np.ndarray,
    nodes: np.ndarray,
    pixels: np.ndarray,
    falloff: float,
    smoothness: float,
    gain: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
) -> int:
    """List the edges between free pixels, and add fixed neighbours' pull to `gain`."""
    height, width = nodes.shape
    count = 0
    for node in range(len(pixels)):
        y, x = divmod(pixels[node], width)
        for v in range(max(y - 1, 0), min(y + 2, height)):
            for u in range(max(x - 1, 0), min(x + 2, width)):
                other = nodes[v, u]
                if 0 <= other <= node:
                    continue
                contrast = np.intp(0)
                for c in range(3):
                    difference = np.intp(rgb[y, x, c]) - np.intp(rgb[v, u, c])
                    contrast += difference * difference
                weight = smoothness * np.exp(np.float32(-falloff * contrast))
                if v != y and u != x:
                    weight *= 0.5**0.5
                if other < 0:
                    gain[node] += weight if mask[v, u] else -weight
                else:
                    edges[count, 0], edges[count, 1], weights[count] = node, other, weight
                    count += 1
    return count
