"""Local colour statistics: the mean and deviation of L, a and b in each of 4 × 4 cells."""

import cv2
import numpy as np

from fgvc_dask.methods.descriptors.grid import CELLS, Grid
from fgvc_dask.methods.kernels import kernel

STATISTICS = 6
LENGTH = CELLS * CELLS * STATISTICS
_DEVIATION_GAINS = np.array([20, 30, 30], np.float32)[:, None, None]
f32, u64 = np.float32, np.uint64


def colour_statistics(rgb: np.ndarray, grid: Grid) -> np.ndarray:
    """uint8 descriptors (n, 96), by cell row, cell column and statistic.

    Chroma and deviations are square-rooted: that spends the byte on the dull colours that most
    things have, and suits Gaussians better.
    """
    out = np.empty((len(grid.xy), LENGTH), np.uint8)
    if not len(out):
        return out
    mean, deviation = _lab_moments(rgb, grid)
    lightness, chroma = mean[:1], mean[1:] - 128
    chroma = 128 + 14 * np.copysign(np.sqrt(np.abs(chroma) + 4) - 2, chroma)
    deviation = np.sqrt(deviation + 0.25) * _DEVIATION_GAINS
    planes = np.clip(np.concatenate([lightness, chroma, deviation]) + 0.5, 0, 255).astype(np.uint8)
    _gather(cv2.merge(list(planes)).reshape(planes.shape[1], -1), grid.tops, grid.lefts, out)
    return out


def _lab_moments(rgb: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation (3, cell rows, cell columns) over the square around each cell."""
    size, lab = grid.bin_size, cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    padded = cv2.copyMakeBorder(lab, *[size // 2] * 4, cv2.BORDER_REFLECT_101)
    sums = _sum_cells(padded.reshape(len(padded), -1), grid.rows.cells, grid.columns.cells, size)
    mean, square = sums / f32(size**2)
    return mean, np.sqrt(np.maximum(square - mean**2, 0))


@kernel
def _sum_cells(lab: np.ndarray, tops: np.ndarray, lefts: np.ndarray, size: int) -> np.ndarray:
    """Of the values and of their squares, in an image laid out as (H, W * 3)."""
    sums = np.empty((2, 3, len(tops), len(lefts)), f32)
    values, squares = np.empty(lab.shape[1], f32), np.empty(lab.shape[1], f32)
    for i in range(len(tops)):
        values[:], squares[:] = 0, 0
        for y in range(tops[i], tops[i] + size):
            row = lab[y]
            for x in range(len(row)):
                values[x] += f32(row[x])
                squares[x] += f32(row[x]) * f32(row[x])
        for j in range(len(lefts)):
            for plane in range(3):
                total, total_square, at = f32(0), f32(0), u64(3 * lefts[j] + plane)
                for _ in range(size):
                    total += values[at]
                    total_square += squares[at]
                    at += u64(3)
                sums[0, plane, i, j], sums[1, plane, i, j] = total, total_square
    return sums


@kernel
def _gather(cells: np.ndarray, tops: np.ndarray, lefts: np.ndarray, out: np.ndarray) -> None:
    for n in range(len(tops)):
        for cell_row in range(CELLS):
            top, left = u64(tops[n] + cell_row), u64(lefts[n] * STATISTICS)
            for k in range(u64(CELLS * STATISTICS)):
                out[n, u64(cell_row * CELLS * STATISTICS) + k] = cells[top, left + k]
