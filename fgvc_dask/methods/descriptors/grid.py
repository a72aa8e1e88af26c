"""The geometry that dense descriptors share: 4 × 4 cells around each point of a regular grid."""

import functools
from dataclasses import dataclass

import numpy as np

CELLS = 4


@dataclass(frozen=True)
class Axis:
    """Descriptors along one axis of an image, placed as VLFeat places them.

    Descriptor ``i`` has its cells at the pixels ``i * step + j * bin_size``, for ``j`` in 0..3.
    Neighbours share cells, so each cell is computed once, and listed so that a descriptor's four
    are consecutive.
    """

    centres: np.ndarray  #: (descriptors,) in pixels
    cells: np.ndarray  #: (cells,) in pixels
    first_cell: np.ndarray  #: (descriptors,) indices into ``cells``

    @classmethod
    @functools.lru_cache(maxsize=4096)
    def along(cls, length: int, step: int, bin_size: int) -> Axis:
        starts = np.arange(0, length - (CELLS - 1) * bin_size, step)
        used = np.unique(starts[:, None] + bin_size * np.arange(CELLS))
        order = np.argsort(used % bin_size, kind="stable")
        first_cell = np.argsort(order)[np.searchsorted(used, starts)]
        return cls(starts + (CELLS - 1) * bin_size / 2, used[order], first_cell)


@dataclass(frozen=True)
class Grid:
    """Where an image's descriptors lie, row by row. Some may be left out, and then cost nothing."""

    rows: Axis
    columns: Axis
    bin_size: int
    tops: np.ndarray  #: (n,) each descriptor's first row of cells
    lefts: np.ndarray  #: (n,) and its first column
    xy: np.ndarray  #: (n, 2) its centre, in pixels

    @classmethod
    def over(cls, image: np.ndarray, step: int, bin_size: int) -> Grid:
        rows, columns = (Axis.along(length, step, bin_size) for length in image.shape[:2])
        down, across = len(rows.centres), len(columns.centres)
        xy = np.empty((down, across, 2), np.float32)
        xy[..., 0] = columns.centres
        xy[..., 1] = rows.centres[:, None]
        tops, lefts = rows.first_cell.repeat(across), np.tile(columns.first_cell, down)
        return cls(rows, columns, bin_size, tops, lefts, xy.reshape(-1, 2))

    def only(self, kept: np.ndarray) -> Grid:
        """With just the descriptors of these indices."""
        chosen = (values.take(kept, axis=0) for values in (self.tops, self.lefts, self.xy))
        return Grid(self.rows, self.columns, self.bin_size, *chosen)
