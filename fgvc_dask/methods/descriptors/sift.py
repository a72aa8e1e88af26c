"""Dense SIFT, with the geometry and order of values of VLFeat's flat-window mode."""

import functools

import cv2
import numpy as np

from fgvc_dask.methods.descriptors.gradients import ORIENTATIONS, pool_gradients
from fgvc_dask.methods.descriptors.grid import CELLS, Grid
from fgvc_dask.methods.kernels import kernel

ROW = CELLS * ORIENTATIONS  #: values in one row of a descriptor's cells
LENGTH = CELLS * ROW  #: values for each plane
_BATCH = 32
f32, u64 = np.float32, np.uint64


def dense_sift(rgb: np.ndarray, step: int = 4, bin_size: int = 4) -> tuple[np.ndarray, np.ndarray]:
    """SIFT on a regular grid, as ``vl_dsift(..., 'fast')`` gives it for each of R, G and B.

    Args:
        rgb: uint8 (H, W, 3). A grey (H, W) image gives 128 values a descriptor, not 384.
        step: pixels between descriptors.
        bin_size: pixels between a descriptor's 4 × 4 cells.

    Returns:
        The uint8 descriptors (n, 384), ordered by plane, cell row, cell column and orientation,
        and their float32 centres (n, 2) as ``x, y`` from 0, row by row. An image with a side of
        ``3 * bin_size`` pixels or fewer has none.
    """
    rgb = np.asarray(rgb)
    if rgb.dtype != np.uint8 or rgb.ndim < 2 or rgb.shape[2:] not in ((), (3,)):
        raise ValueError(f"expected a uint8 image (H, W, 3) or (H, W), got {rgb.dtype} {rgb.shape}")
    if not all(isinstance(n, int | np.integer) and n >= 1 for n in (step, bin_size)):
        raise ValueError(f"step and bin_size must be whole and positive, got {step}, {bin_size}")
    grid = Grid.over(rgb, step, bin_size)
    return sift(np.atleast_3d(rgb).transpose(2, 0, 1), grid), grid.xy


def sift(planes: np.ndarray, grid: Grid) -> np.ndarray:
    """Lowe's normalisation of each plane apart: to unit length, clipped at 0.2, again."""
    out = np.empty((len(grid.xy), len(planes) * LENGTH), np.uint8)
    for index, plane in enumerate(planes if len(out) else ()):
        [cells] = pool_gradients(np.ascontiguousarray(plane, f32)[None], grid)
        _lowe(cells, grid.tops, grid.lefts, _window(grid.bin_size), out, index * LENGTH)
        del cells  # so that the next plane reuses its memory
    return out


def root_sift(planes: np.ndarray, grid: Grid, floor: float) -> np.ndarray:
    """Square roots of the histograms, scaled to unit length over all float32 planes together.

    ``floor``, a gradient in grey levels a pixel, is added to the norm, so that a flat patch
    stays near zero and is not amplified into noise.
    """
    out = np.empty((len(grid.xy), len(planes) * LENGTH), np.uint8)
    if len(out):
        cells = pool_gradients(planes, grid)
        by_cell = cells.sum(axis=0).reshape(-1, ORIENTATIONS) @ np.ones(ORIENTATIONS, f32)
        by_cell = by_cell.reshape(cells.shape[1], -1)
        by_patch = cv2.boxFilter(by_cell, -1, (CELLS, CELLS), anchor=(0, 0), normalize=False)
        mass = np.abs(by_patch[grid.tops, grid.lefts]) + f32(floor * CELLS**2 + 1e-4)
        scales = 512 * np.sqrt(len(planes) / mass)
        _scaled(np.sqrt(cells, out=cells), grid.tops, grid.lefts, scales, out)
    return out


@kernel
def mixed_planes(rgb: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """float32 (P, H, W): each plane is a mix of a uint8 image's R, G and B, by a row of (P, 3)."""
    planes = np.empty((len(mixing), *rgb.shape[:2]), f32)
    values = rgb.reshape(-1)
    for index in range(len(mixing)):
        plane = planes[index].reshape(-1)
        red, green, blue = mixing[index, 0], mixing[index, 1], mixing[index, 2]
        for i in range(len(plane)):
            r, g, b = f32(values[3 * i]), f32(values[3 * i + 1]), f32(values[3 * i + 2])
            plane[i] = red * r + green * g + blue * b
    return planes


@functools.cache
def _window(bin_size: int) -> np.ndarray:
    """Each value's weight: the mean over its cell of a Gaussian two cells wide."""
    pixels = np.arange(1 - bin_size, bin_size) / bin_size
    centres = np.arange(CELLS) - (CELLS - 1) / 2
    means = np.exp(-0.5 * ((pixels - centres[:, None]) / 2) ** 2).mean(axis=1)
    return np.repeat(np.outer(means, means).ravel(), ORIENTATIONS).astype(f32)


@kernel
def _lowe(
    cells: np.ndarray,
    tops: np.ndarray,
    lefts: np.ndarray,
    window: np.ndarray,
    out: np.ndarray,
    offset: int,
) -> None:
    """Each step runs over several descriptors, so that none waits for its own square root."""
    values, scales = np.empty((_BATCH, LENGTH), f32), np.empty(_BATCH, f32)
    row, length = u64(window.size // CELLS), u64(window.size)  # unknown, so vectorised as loops
    for first in range(0, len(tops), _BATCH):
        count = u64(min(_BATCH, len(tops) - first))
        for cell_row in range(CELLS):
            weights, start = window[cell_row * ROW :], u64(cell_row * ROW)
            for j in range(count):
                top = u64(tops[u64(first) + j] + cell_row)
                left = u64(lefts[u64(first) + j] * ORIENTATIONS)
                for k in range(row):
                    values[j, start + k] = cells[top, left + k] * weights[k]
        for j in range(count):
            energy = f32(0)
            for k in range(length):
                energy += values[j, k] * values[j, k]
            scales[j] = f32(0.2) * np.sqrt(energy)
        for j in range(count):
            ceiling, energy = scales[j], f32(1e-12)
            for k in range(length):
                values[j, k] = min(values[j, k], ceiling)
                energy += values[j, k] * values[j, k]
            scales[j] = f32(512) / np.sqrt(energy)
        for j in range(count):
            n, scale = u64(first) + j, scales[j]
            for k in range(length):
                out[n, u64(offset) + k] = np.int32(min(values[j, k] * scale, f32(255)))


@kernel
def _scaled(
    cells: np.ndarray, tops: np.ndarray, lefts: np.ndarray, scales: np.ndarray, out: np.ndarray
) -> None:
    row = out.shape[1] // (len(cells) * CELLS)
    for n in range(len(tops)):
        left, scale = u64(lefts[n] * ORIENTATIONS), scales[n]
        for plane in range(len(cells)):
            for cell_row in range(CELLS):
                top, start = u64(tops[n] + cell_row), u64(plane * LENGTH + cell_row * ROW)
                for k in range(u64(row)):
                    value = cells[plane, top, left + k] * scale
                    out[n, start + k] = np.int32(min(value, f32(255)))
