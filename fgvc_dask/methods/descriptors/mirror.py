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


@dataclass(frozen=True)
class Mirror:
    order: np.ndarray  #: (D,) the mirrored patch's descriptor is ``descriptor[order]``
    facing: np.ndarray  #: (D,) a direction that mirroring reverses

    @classmethod
    @functools.cache
    def for_length(cls, length: int) -> "Mirror":
        """For the colour statistics, or the SIFT, that has this many values."""
        if length == colour.LENGTH:
            return cls.for_cells(colour.STATISTICS)
        return cls.for_sift(length // sift.LENGTH)

    @classmethod
    def for_sift(cls, planes: int) -> "Mirror":
        index = np.arange(planes * CELLS**2 * ORIENTATIONS).reshape(-1, CELLS, ORIENTATIONS)
        turns = np.arange(ORIENTATIONS)
        order = index[:, ::-1, (ORIENTATIONS // 2 - turns) % ORIENTATIONS]
        facing = np.round(10 * np.cos(2 * np.pi * turns / ORIENTATIONS))
        return cls(order.ravel().astype(np.uint32), np.resize(facing, index.size).astype(np.int16))

    @classmethod
    def for_cells(cls, values: int) -> "Mirror":
        """For descriptors of ``values`` numbers a cell, the first of which is brightness."""
        index = np.arange(CELLS**2 * values).reshape(CELLS, CELLS, values)
        facing = np.zeros(index.shape, np.int16)
        facing[..., 0] = 2 * np.arange(CELLS) - (CELLS - 1)
        return cls(index[:, ::-1].ravel().astype(np.uint32), facing.ravel())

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
