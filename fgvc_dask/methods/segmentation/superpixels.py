"""SLIC superpixels (Achanta and others, 2012) and the graph of those that touch."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from fgvc_dask.methods.kernels import exact_kernel

ITERATIONS = 5  # boundaries barely move after this many
SMALLEST = 0.25  # a fragment below this share of the mean area joins a neighbour


@dataclass(frozen=True)
class Superpixels:
    """An image cut into `n` connected regions, numbered in raster order."""

    labels: np.ndarray  # (h, w) int32
    edges: np.ndarray  # (m, 2) int32: the pairs that touch, lower index first, sorted
    contact: np.ndarray  # (m,) the length of each pair's boundary, in mean superpixel widths
    areas: np.ndarray  # (n,) shares of the image, summing to one
    centres: np.ndarray  # (n, 2) x and y as shares of the width and height


def lab_planes(rgb: np.ndarray) -> np.ndarray:
    """Convert uint8 (h, w, 3) to CIELAB as float32 (3, h, w), with lightness from 0 to 100."""
    lab = np.array(cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)), np.float32)
    lab[0] *= 100 / 255
    lab[1:] -= 128
    return lab


def superpixels(lab: np.ndarray, count: int, compactness: float = 15.0) -> Superpixels:
    """Cut float32 (3, h, w) planes into about `count` superpixels."""
    labels = _slic(lab, count, compactness)
    n = int(labels.max()) + 1
    touching = np.zeros((n, n), np.int32)
    _count_contacts(labels, touching)
    pairs = np.flatnonzero(touching)
    height, width = labels.shape
    grid = np.empty((2, height, width), np.float32)
    grid[0] = (np.arange(width) + 0.5) / width
    grid[1] = (np.arange(height)[:, None] + 0.5) / height
    centres, sizes = _means(labels, grid, n)
    return Superpixels(
        labels=labels,
        edges=np.column_stack(np.divmod(pairs, n)).astype(np.int32),
        contact=(touching.ravel()[pairs] / np.sqrt(labels.size / n)).astype(np.float32),
        areas=(sizes / labels.size).astype(np.float32),
        centres=centres,
    )


def most_superpixels(count: int) -> int:
    """Bound how many superpixels `superpixels` makes. Rounding its grid can double their count."""
    return int(2.25 * count / SMALLEST) + 1


def region_means(labels: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Average (k, h, w) planes over each label, giving float32 (n, k)."""
    return _means(labels, np.ascontiguousarray(planes, np.float32), int(labels.max()) + 1)[0]


def _means(labels: np.ndarray, planes: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    sums, sizes = np.zeros((n, len(planes))), np.zeros(n)
    _accumulate(labels, planes, sums, sizes)
    return (sums / np.maximum(sizes, 1)[:, None]).astype(np.float32), sizes


def _slic(lab: np.ndarray, count: int, compactness: float) -> np.ndarray:
    """Run k-means on colour and position, each centre looking only one grid step around it."""
    _, height, width = lab.shape
    step = max(np.sqrt(height * width / count), 1.0)
    rows = int(np.clip(round(height / step), 1, count))
    columns = int(np.clip(round(width / step), 1, count))
    y, x = np.arange(height, dtype=np.int32)[:, None], np.arange(width, dtype=np.int32)
    labels = y * rows // height * columns + x * columns // width
    points = np.empty((5, height, width), np.float32)
    points[:3], points[3], points[4] = lab, x, y
    reach = int(np.ceil(max(height / rows, width / columns)))
    for _ in range(ITERATIONS):
        centres, sizes = _means(labels, points, rows * columns)
        centres[sizes == 0] = np.inf
        distances = np.full((height, width), np.inf, np.float32)
        _assign(points, centres, reach, np.float32((compactness / step) ** 2), distances, labels)
    connected = np.full_like(labels, -1)
    smallest = math.ceil(SMALLEST * labels.size / (rows * columns))
    _connect(labels, smallest, np.empty((labels.size, 2), np.int32), connected)
    return connected


@exact_kernel
def _assign(
    points: np.ndarray,
    centres: np.ndarray,
    reach: int,
    stiffness: np.float32,
    distances: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Give each pixel to the nearest centre within `reach`."""
    height, width = labels.shape
    for k in range(len(centres)):
        light, a, b = centres[k, 0], centres[k, 1], centres[k, 2]
        cx, cy = centres[k, 3], centres[k, 4]
        if cx == np.inf:
            continue
        # Unsigned indices need no check for wrapping round, so the inner loop is vectorised.
        left, right = (
            np.uintp(max(int(cx) - reach + 1, 0)),
            np.uintp(min(int(cx) + reach + 1, width)),
        )
        for y in range(max(int(cy) - reach + 1, 0), min(int(cy) + reach + 1, height)):
            dy = np.float32(y) - cy
            for x in range(left, right):
                dl, da, db = points[0, y, x] - light, points[1, y, x] - a, points[2, y, x] - b
                dx = points[3, y, x] - cx
                distance = dl * dl + da * da + db * db + stiffness * (dx * dx + dy * dy)
                nearest, label = distances[y, x], labels[y, x]
                labels[y, x] = np.int32(k) if distance < nearest else label
                distances[y, x] = distance if distance < nearest else nearest


@exact_kernel
def _accumulate(
    labels: np.ndarray, planes: np.ndarray, sums: np.ndarray, sizes: np.ndarray
) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = np.uintp(labels[y, x])
            sizes[label] += 1
            for k in range(len(planes)):
                sums[label, k] += planes[k, y, x]


@exact_kernel
def _connect(labels: np.ndarray, smallest: int, queue: np.ndarray, connected: np.ndarray) -> None:
    """Number the connected pieces by flood fill, merging small ones into an earlier neighbour."""
    height, width = labels.shape
    count = 0
    for top in range(height):
        for left in range(width):
            if connected[top, left] >= 0:
                continue
            connected[top, left], queue[0, 0], queue[0, 1] = count, top, left
            done, size = 0, 1
            while done < size:
                y, x = np.intp(queue[done, 0]), np.intp(queue[done, 1])
                done += 1
                for v, u in ((y, x + 1), (y + 1, x), (y, x - 1), (y - 1, x)):
                    inside = 0 <= v < height and 0 <= u < width
                    if inside and connected[v, u] < 0 and labels[v, u] == labels[top, left]:
                        connected[v, u], queue[size, 0], queue[size, 1] = count, v, u
                        size += 1
            if size >= smallest or count == 0:
                count += 1
                continue
            neighbour = connected[top, left - 1] if left else connected[top - 1, left]
            for i in range(size):
                connected[queue[i, 0], queue[i, 1]] = neighbour


@exact_kernel
def _count_contacts(labels: np.ndarray, touching: np.ndarray) -> None:
    height, width = labels.shape
    for y in range(height):
        for x in range(width):
            here = labels[y, x]
            for other in (labels[y, min(x + 1, width - 1)], labels[min(y + 1, height - 1), x]):
                if other != here:
                    touching[min(here, other), max(here, other)] += 1
