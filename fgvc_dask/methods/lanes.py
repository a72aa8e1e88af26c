"""Steps on several numbers at once, for kernels. Numba has no vectors, so they are said in LLVM's
terms, which suit any processor.

Numba's cache does not notice a change here: delete ``__pycache__`` after making one.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
FLAGS = 64
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class Arguments:
    """Those of an intrinsic, while its code is generated."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        self._context, self._builder = context, builder
        self._layouts, self._values = signature.args, values

    def length(self, argument: int, axis: int) -> ir.Value:
        return self._builder.extract_value(self._array(argument).shape, axis)

    def address(self, argument: int, kind: ir.Type, *indices: Any) -> ir.Value:
        """Of an array's item, as a pointer to this ``kind``."""
        at = [cgutils.intp_t(i) if isinstance(i, int) else i for i in indices]
        layout, array = self._layouts[argument], self._array(argument)
        item = cgutils.get_item_pointer(self._context, self._builder, layout, array, at)
        return self._builder.bitcast(item, kind.as_pointer())

    def _array(self, argument: int) -> Any:
        structure = self._context.make_array(self._layouts[argument])
        return structure(self._context, self._builder, self._values[argument])


def repeated(builder: ir.IRBuilder, value: ir.Value, count: int) -> ir.Value:
    """A vector with this value in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)([0] * count))


@intrinsic
def flags_at_least(_: Any, rows: Any, row: Any, start: Any, least: Any) -> tuple[Any, Callable]:
    """``rows[row, start : start + FLAGS] >= least``, as bits from the lowest up."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        arguments = Arguments(context, builder, signature, values)
        run = arguments.address(0, ir.VectorType(ir.FloatType(), FLAGS), values[1], values[2])
        bound = repeated(builder, values[3], FLAGS)
        flags = builder.fcmp_ordered(">=", builder.load(run, align=4), bound)
        return builder.bitcast(flags, ir.IntType(FLAGS))

    return types.uint64(rows, types.intp, types.intp, types.float32), generate


@intrinsic
def add_scaled(_: Any, sums: Any, to: Any, rows: Any, row: Any, scale: Any) -> tuple[Any, Callable]:
    """``sums[to] += scale * rows[row]``, for float32 rows of a multiple of `LANES`."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        arguments, step = Arguments(context, builder, signature, values), cgutils.intp_t(LANES)
        scales, width = repeated(builder, values[4], LANES), arguments.length(0, 1)
        with cgutils.for_range_slice(builder, cgutils.intp_t(0), width, step) as (column, _):
            target = arguments.address(0, _FLOATS, values[1], column)
            source = builder.load(arguments.address(2, _FLOATS, values[3], column), align=4)
            term = builder.fmul(source, scales, flags=["contract"])
            total = builder.fadd(builder.load(target, align=4), term, flags=["contract"])
            builder.store(total, target, align=4)

    return types.void(sums, types.intp, rows, types.intp, types.float32), generate
