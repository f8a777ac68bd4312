"""Numba building blocks that its vectoriser cannot find alone.

Mixer's matrices are too small for BLAS to repay packing them, and calling it would keep the sigmoid and the
normalisation from sharing the cache with the products. LLVM maps the vectors below to the host's registers.
"""

from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from texpipe.core.compiled import compiled

ROWS = 6
COLUMNS = 16

compiled_kernel = partial(compiled, fastmath={"contract", "reassoc", "nsz", "nnan"})


@intrinsic
def multiply_block(_: Any, left: Any, right: Any, out: Any, row: Any, column: Any, depth: Any) -> Any:
    """One ROWS x COLUMNS block of `left[:, :depth] @ right[:depth]`, at (row, column), without bounds checks.

    The factors are float32, and `right` and `out` have contiguous rows. A float32 `out` is overwritten;
    a float64 one is added to.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), COLUMNS)
        lanes = ir.Constant(ir.VectorType(ir.IntType(32), COLUMNS), None)
        first_row, first_column, steps = arguments[3:]
        rows = [builder.add(first_row, first_row.type(offset)) for offset in range(ROWS)]

        def address(argument: int, indices: list[Any], pointee: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, arguments[argument])
            pointer = cgutils.get_item_pointer(context, builder, signature.args[argument], array, indices)
            return builder.bitcast(pointer, pointee.as_pointer())

        sums = [cgutils.alloca_once_value(builder, ir.Constant(vector, None)) for _ in rows]
        with cgutils.for_range(builder, steps) as loop:
            values = builder.load(address(1, [loop.index, first_column], vector), align=4)
            for index, total in zip(rows, sums, strict=True):
                scalar = builder.load(address(0, [index, loop.index], ir.FloatType()))
                single = builder.insert_element(ir.Constant(vector, None), scalar, ir.IntType(32)(0))
                product = builder.fmul(builder.shuffle_vector(single, single, lanes), values, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for index, total in zip(rows, sums, strict=True):
            result = builder.load(total)
            if out.dtype == types.float64:
                wide = ir.VectorType(ir.DoubleType(), COLUMNS)
                previous = builder.load(address(2, [index, first_column], wide), align=8)
                result = builder.fadd(previous, builder.fpext(result, wide))
            builder.store(result, address(2, [index, first_column], result.type), align=4)

    return types.void(left, right, out, types.intp, types.intp, types.intp), generate


@intrinsic
def _power_of_two(_: Any, exponent: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        biased = builder.add(builder.fptosi(arguments[0], word), word(127))
        return builder.bitcast(builder.shl(biased, word(23)), ir.FloatType())

    return types.float32(types.float32), generate


# Minimax coefficients of 2^x on [-1/2, 1/2], highest first; the error is below float32's rounding.
_EXP2 = tuple(np.array([1.535336e-4, 1.339887e-3, 9.618437e-3, 5.550332e-2, 2.402265e-1, 6.931472e-1, 1], np.float32))


@compiled_kernel
def sigmoid_of_exponents(values: np.ndarray) -> None:
    """Replace each x of a float32 vector by 1 / (1 + 2^x)."""
    for index in range(len(values)):
        # The limit keeps squares of the result clear of slow subnormal numbers.
        exponent = min(max(values[index], np.float32(-58)), np.float32(58))
        whole = np.rint(exponent)
        part = exponent - whole
        power = _EXP2[0]
        for term in range(1, len(_EXP2)):
            power = power * part + _EXP2[term]
        values[index] = np.float32(1) / (np.float32(1) + power * _power_of_two(whole))
