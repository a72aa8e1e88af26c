"""The product of rows of bytes with a matrix, in integers.

Descriptors are bytes, and x86 processors multiply twice as many 16-bit integers as floats at a
stroke. Rounding the matrix to 16 bits moves a product by a few parts in 100,000.
"""

import platform
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fgvc_dask.methods.kernels import kernel
from fgvc_dask.methods.lanes import LANES, Arguments, repeated

IS_QUICK = platform.machine().lower() in ("x86_64", "amd64")  #: elsewhere, floats are as good
_ROWS, _COLUMNS = 4, 16  # of a tile, whose sums stay in the processor's registers
u64 = np.uint64


class ByteProduct:
    """``(x - origin) @ matrix``, for uint8 ``x`` (n, D) and a matrix (D, d)."""

    def __init__(self, matrix: np.ndarray, origin: np.ndarray) -> None:
        size = np.abs(matrix)
        fits_16_bits, sums_fit_32_bits = size.max(axis=0) / 32_000, size.sum(axis=0) * 255 / 2e9
        units = np.maximum(np.maximum(fits_16_bits, sums_fit_32_bits), 1e-30)
        whole = np.rint(matrix / units)
        self._units = units.astype(np.float32)
        self._offsets = (origin @ whole * units).astype(np.float32)
        padded = np.pad(whole, [(0, len(whole) % 2), (0, -len(units) % _COLUMNS)])
        pairs = padded.reshape(len(padded) // 2, 2, -1, _COLUMNS)
        self._panels = pairs.transpose(2, 0, 3, 1).astype(np.int16, order="C")

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """float32 (n, d)."""
        if (x.shape[1] + 1) // 2 != self._panels.shape[1]:
            raise ValueError(f"rows of {x.shape[1]} values do not fit the matrix")
        out = np.empty((len(x), len(self._units)), np.float32)
        _multiply(np.ascontiguousarray(x), self._panels, self._units, self._offsets, out)
        return out


@kernel
def _multiply(
    x: np.ndarray, panels: np.ndarray, units: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    """``panels`` is laid out by tile, pair of the matrix's rows, column, and row of the pair."""
    tiles, pairs = panels.shape[:2]
    rows = np.zeros((_ROWS, 2 * pairs), np.int16)
    sums = np.empty((_ROWS, tiles * _COLUMNS), np.int32)
    for first in range(0, len(x), _ROWS):
        count = u64(min(_ROWS, len(x) - first))
        for i in range(count):
            for j in range(u64(x.shape[1])):
                rows[i, j] = x[u64(first) + i, j]
        for tile in range(tiles):
            _multiply_tile(rows, panels, tile, sums)
        for i in range(count):
            for j in range(u64(len(units))):
                out[u64(first) + i, j] = np.float32(sums[i, j]) * units[j] - offsets[j]


@intrinsic
def _multiply_tile(_: Any, rows: Any, panels: Any, tile: Any, sums: Any) -> tuple[Any, Callable]:
    """Fill one tile of ``sums``."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        arguments = Arguments(context, builder, signature, values)
        address, tile = arguments.address, values[2]
        places = [(row, column) for row in range(_ROWS) for column in range(0, _COLUMNS, LANES)]
        totals = [cgutils.alloca_once_value(builder, _SUMS([0] * LANES)) for _ in places]
        with cgutils.for_range(builder, arguments.length(1, 1)) as loop:
            twice = builder.add(loop.index, loop.index)
            for (row, column), total in zip(places, totals, strict=True):
                pair = builder.load(address(0, _SUMS.element, row, twice), align=2)
                weights = address(1, _SHORTS, tile, loop.index, column, 0)
                products = _paired_products(builder, pair, builder.load(weights, align=2))
                builder.store(builder.add(builder.load(total), products), total)
        left = builder.mul(tile, cgutils.intp_t(_COLUMNS))
        for (row, column), total in zip(places, totals, strict=True):
            target = address(3, _SUMS, row, builder.add(left, cgutils.intp_t(column)))
            builder.store(builder.load(total), target, align=4)

    return types.void(rows, panels, types.intp, sums), generate


_SUMS = ir.VectorType(ir.IntType(32), LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)


def _paired_products(builder: ir.IRBuilder, pair: ir.Value, weights: ir.Value) -> ir.Value:
    """``a * weights[0::2] + b * weights[1::2]`` for the pair ``a, b``: x86's ``pmaddwd``."""
    wide = ir.VectorType(_SUMS.element, 2 * LANES)
    values = builder.sext(builder.bitcast(repeated(builder, pair, LANES), _SHORTS), wide)
    products = builder.mul(values, builder.sext(weights, wide))
    even, odd = (_SUMS(list(range(start, 2 * LANES, 2))) for start in (0, 1))
    return builder.add(*(builder.shuffle_vector(products, products, half) for half in (even, odd)))
