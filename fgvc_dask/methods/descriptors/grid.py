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
    def along(cls, length: int, step: int, bin_size: int) -> "Axis":
        starts = np.arange(0, length - (CELLS - 1) * bin_size, step)
        used = np.unique(starts[:, None] + bin_size * np.arange(CELLS))
        order = np.argsort(used % bin_size, kind="stable")
        first_cell = np.argsort(order)[np.searchsorted(used, starts)]
        return cls(starts + (CELLS - 1) * bin_size / 2, used[order], first_cell)


def positions(rows: Axis, columns: Axis) -> np.ndarray:
    """The (n, 2) centres ``x, y`` of the descriptors, row by row."""
    xy = np.empty((len(rows.centres), len(columns.centres), 2), np.float32)
    xy[..., 0] = columns.centres
    xy[..., 1] = rows.centres[:, None]
    return xy.reshape(-1, 2)
