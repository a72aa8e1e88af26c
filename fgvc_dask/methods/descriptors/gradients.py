"""Histograms of gradient orientation, pooled over the cells of a grid."""

import numpy as np

from fgvc_dask.methods.descriptors.grid import Grid
from fgvc_dask.methods.kernels import kernel

ORIENTATIONS = 8
f32 = np.float32


def pool_gradients(planes: np.ndarray, grid: Grid) -> np.ndarray:
    """Histograms (planes, cell rows, cell columns * 8) of float32 planes (P, H, W).

    A pixel's gradient is shared between its two nearest orientations, and averaged into cells by
    a triangular window ``2 * bin_size - 1`` wide. The image's edge repeats outwards.
    """
    rows, columns, bin_size = grid.rows, grid.columns, grid.bin_size
    height, width = planes.shape[1:]
    slot_of_row = np.full(height, -1)
    slot_of_row[rows.cells] = np.arange(len(rows.cells))
    window = (np.arange(bin_size, 0, -1) / bin_size**2).astype(f32)
    cells = np.empty((len(planes), len(rows.cells), len(columns.cells) * ORIENTATIONS), f32)
    recent = np.empty((2 * bin_size - 1, ORIENTATIONS * width), f32)
    scratch = np.empty((3, ORIENTATIONS * (width + 2 * bin_size)), f32)
    for plane, out in zip(planes, cells, strict=True):
        _pool(plane, slot_of_row, columns.cells, window, recent, scratch, out)
    return cells


@kernel
def _pool(
    plane: np.ndarray,
    slot_of_row: np.ndarray,
    columns: np.ndarray,
    window: np.ndarray,
    recent: np.ndarray,
    scratch: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Stream the rows through ``recent``, a ring small enough to stay in the processor's cache."""
    height, width = plane.shape
    span, reach, n = len(recent), len(window) - 1, ORIENTATIONS * width
    margin = ORIENTATIONS * reach
    a, b, padded, taps = scratch[0], scratch[1], scratch[2], np.empty(span, np.int64)
    for y in range(height + reach):
        if y < height:
            _gradient(plane, y, a, b)
            _to_polar(a, b, width)
            _share_out(a, b, recent[y % span], width)
        centre = y - reach
        if centre < 0 or slot_of_row[centre] < 0:
            continue

        for k in range(span):
            taps[k] = min(max(centre - reach + k, 0), height - 1) % span * n
        _convolve(recent.reshape(-1), taps, window, a, n)

        _interleave(a, padded[margin:], width)
        for i in range(margin):
            padded[i] = padded[margin + i % ORIENTATIONS]
            padded[margin + n + i] = padded[margin + n - ORIENTATIONS + i % ORIENTATIONS]
        for k in range(span):
            taps[k] = ORIENTATIONS * k
        _convolve(padded, taps, window, b, n)
        _pick(b, columns, cells[slot_of_row[centre]])


@kernel
def _gradient(plane: np.ndarray, y: int, dx: np.ndarray, dy: np.ndarray) -> None:
    """Central differences along row ``y``, one-sided at the edges."""
    height, width = plane.shape
    top, bottom = max(y - 1, 0), min(y + 1, height - 1)
    row, above, below, scale = plane[y], plane[top], plane[bottom], f32(1 / (bottom - top))
    for x in range(width):
        dy[x] = scale * (below[x] - above[x])
    for x in range(width - 2):
        dx[x + 1] = f32(0.5) * (row[x + 2] - row[x])
    dx[0], dx[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]


@kernel
def _to_polar(dx: np.ndarray, dy: np.ndarray, width: int) -> None:
    """Overwrite ``dx`` with the magnitude, and ``dy`` with the angle in eighths of a turn."""
    for x in range(width):
        across, down = abs(dx[x]), abs(dy[x])
        # Turning by 45° brings the tangent into [-1, 1], where a short odd polynomial serves.
        t = (down - across) / (down + across + f32(1e-20))
        angle = f32(1) + t * (f32(1.2684) + t * t * (f32(-0.3714) + t * t * f32(0.1030)))
        angle = f32(4) - angle if dx[x] < 0 else angle
        dy[x] = f32(8) - angle if dy[x] < 0 else angle
        dx[x] = np.sqrt(across * across + down * down)


@kernel
def _share_out(magnitude: np.ndarray, angle: np.ndarray, out: np.ndarray, width: int) -> None:
    """Fill ``out``, laid out as (8, width), with each orientation's share of the magnitude."""
    for orientation in range(ORIENTATIONS):
        shares, centre = out[orientation * width :], f32(orientation)
        for x in range(width):
            apart = abs(angle[x] - centre)
            shares[x] = magnitude[x] * max(f32(1) - min(apart, f32(8) - apart), f32(0))


@kernel
def _convolve(
    values: np.ndarray, taps: np.ndarray, window: np.ndarray, out: np.ndarray, n: int
) -> None:
    """Weigh the runs of ``n`` values that start at ``taps``, by a symmetric window.

    Memory is the limit, so each pass over ``out`` takes as many runs as it can.
    """
    reach = len(window) - 1
    middle, odd = values[taps[reach] :], reach % 2
    a, b, weight = values[taps[reach - odd] :], values[taps[reach + odd] :], f32(odd) * window[odd]
    centre = window[0]
    for i in range(n):
        out[i] = centre * middle[i] + weight * (a[i] + b[i])
    for k in range(odd + 1, reach, 2):
        a, b, near = values[taps[reach - k] :], values[taps[reach + k] :], window[k]
        c, d, far = values[taps[reach - k - 1] :], values[taps[reach + k + 1] :], window[k + 1]
        for i in range(n):
            out[i] += near * (a[i] + b[i]) + far * (c[i] + d[i])


@kernel
def _interleave(planar: np.ndarray, out: np.ndarray, width: int) -> None:
    """Transpose (8, width) into (width, 8)."""
    w = np.uint64(width)
    for x in range(w):
        for orientation in range(np.uint64(ORIENTATIONS)):
            out[x * np.uint64(ORIENTATIONS) + orientation] = planar[orientation * w + x]


@kernel
def _pick(row: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Copy some columns' histograms, two values to a move."""
    source, target, moves = row.view(np.uint64), out.view(np.uint64), np.uint64(ORIENTATIONS // 2)
    for i in range(np.uint64(len(columns))):
        start = np.uint64(columns[i]) * moves
        for move in range(moves):
            target[i * moves + move] = source[start + move]
