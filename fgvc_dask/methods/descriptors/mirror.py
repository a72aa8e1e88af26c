"""Descriptors that are the same for a patch and its mirror image.

Each is turned to face one way, as in Xie and others' RIDE (ICCV 2015). A classifier then learns
from a bird that looks left about one that looks right, at no cost in training images.
"""

import functools
from dataclasses import dataclass

import numpy as np

from fgvc_dask.methods.descriptors import colour, sift
from fgvc_dask.methods.descriptors.gradients import ORIENTATIONS
from fgvc_dask.methods.descriptors.grid import CELLS
from fgvc_dask.methods.kernels import kernel

_CELL_INDEX = np.arange(CELLS**2).reshape(CELLS, CELLS)
_RIGHTWARDS = 2 * (_CELL_INDEX % CELLS) - (CELLS - 1)


@dataclass(frozen=True)
class Mirror:
    order: np.ndarray  #: (D,) the mirrored patch's descriptor is ``descriptor[order]``
    facing: np.ndarray  #: (D,) a direction that mirroring reverses

    @classmethod
    @functools.cache
    def for_length(cls, length: int) -> Mirror:
        """For the colour statistics, or the SIFT, that has this many values."""
        if length == colour.LENGTH:
            return cls.for_cells(colour.STATISTICS)
        return cls.for_sift(length // sift.LENGTH)

    @classmethod
    def for_sift(cls, planes: int) -> Mirror:
        index = np.arange(planes * CELLS**2 * ORIENTATIONS).reshape(-1, CELLS, ORIENTATIONS)
        turns = np.arange(ORIENTATIONS)
        order = index[:, ::-1, (ORIENTATIONS // 2 - turns) % ORIENTATIONS]
        facing = np.round(10 * np.cos(2 * np.pi * turns / ORIENTATIONS))
        return cls(order.ravel().astype(np.uint32), np.resize(facing, index.size).astype(np.int16))

    @classmethod
    def for_cells(cls, values: int) -> Mirror:
        """For descriptors of ``values`` numbers a cell, the first of which is brightness."""
        return cls._of_cells(_CELL_INDEX[:, ::-1], _RIGHTWARDS, values)

    @classmethod
    @functools.cache
    def for_rotations(cls) -> tuple[Mirror, Mirror]:
        """Top for bottom, and about the diagonal, for colour statistics.

        After left for right, they give a patch and its quarter turns one descriptor.
        """
        downwards = _RIGHTWARDS.T
        return (
            cls._of_cells(_CELL_INDEX[::-1], downwards, colour.STATISTICS),
            cls._of_cells(_CELL_INDEX.T, _RIGHTWARDS - downwards, colour.STATISTICS),
        )

    @classmethod
    def _of_cells(cls, cell_order: np.ndarray, brightening: np.ndarray, values: int) -> Mirror:
        order = cell_order[..., None] * values + np.arange(values)
        facing = np.zeros(order.shape, np.int16)
        facing[..., 0] = brightening
        return cls(order.ravel().astype(np.uint32), facing.ravel())

    def reflected(self, descriptors: np.ndarray) -> np.ndarray:
        """The descriptors (n, D) of the same patches in a mirror."""
        return descriptors.take(self.order, axis=1)

    def turn(self, descriptors: np.ndarray) -> None:
        """Mirror, in place, those of the uint8 descriptors (n, D) that face the other way."""
        _turn(descriptors, self.order, self.facing)


@kernel
def _turn(descriptors: np.ndarray, order: np.ndarray, facing: np.ndarray) -> None:
    mirrored = np.empty(len(order), np.uint8)
    for i in range(len(descriptors)):
        total = np.int32(0)
        for j in range(len(order)):
            total = np.int32(total + np.int32(descriptors[i, j]) * np.int32(facing[j]))
        if total < 0:
            for j in range(len(order)):
                mirrored[j] = descriptors[i, order[j]]
            for j in range(len(order)):
                descriptors[i, j] = mirrored[j]
