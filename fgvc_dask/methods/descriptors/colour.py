"""Local colour statistics: the mean and deviation of L, a and b in each of 4 × 4 cells."""

import cv2
import numpy as np

from fgvc_dask.methods.descriptors import grid
from fgvc_dask.methods.descriptors.grid import CELLS, Axis

STATISTICS = 6
LENGTH = CELLS * CELLS * STATISTICS


def colour_statistics(rgb: np.ndarray, step: int, bin_size: int) -> tuple[np.ndarray, np.ndarray]:
    """uint8 descriptors (n, 96), by cell row, cell column and statistic, and centres (n, 2).

    Chroma and deviations are square-rooted: that spends the byte on the dull colours that most
    things have, and suits Gaussians better.
    """
    rows, columns = (Axis.along(length, step, bin_size) for length in rgb.shape[:2])
    if not (len(rows.centres) and len(columns.centres)):
        return np.empty((0, LENGTH), np.uint8), grid.positions(rows, columns)
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab).astype(np.float32)
    mean, square = (
        cv2.blur(values, (bin_size, bin_size))[rows.cells][:, columns.cells]
        for values in (lab, lab * lab)
    )
    deviation = np.sqrt(np.maximum(square - mean**2, 0))
    chroma = mean[..., 1:] - 128
    mean[..., 1:] = 128 + 14 * np.sign(chroma) * (np.sqrt(np.abs(chroma) + 4) - 2)
    cells = np.dstack([mean, np.sqrt(deviation + 0.25) * np.array([20, 30, 30], np.float32)])
    cells = np.clip(cells + 0.5, 0, 255).astype(np.uint8)
    blocks = np.lib.stride_tricks.sliding_window_view(cells, (CELLS, CELLS, STATISTICS))
    values = blocks[np.ix_(rows.first_cell, columns.first_cell)].reshape(-1, LENGTH)
    return values, grid.positions(rows, columns)
