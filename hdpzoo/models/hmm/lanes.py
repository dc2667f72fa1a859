"""A vector times a small matrix, with the sums kept in vector registers.

numba's own loops go through memory for each row, which is several times slower at these sizes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from hdpzoo.kernels.jit import kernel

LANES = 8


@kernel
def padded(n_states: int) -> int:
    """The width of the arrays that hold `n_states` states: the next multiple of `LANES`."""
    return (n_states + LANES - 1) // LANES * LANES


@intrinsic
def _multiply_lanes(typing_context: Any, vector: Any, matrix: Any, first: Any, out: Any) -> Any:
    """Fill out[first : first + LANES] with those entries of vector @ matrix."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, result = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 1, 3)
        )
        height, width = cgutils.unpack_tuple(builder, right.shape)
        lanes, index = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)

        def lanes_at(array: Any, offset: Any) -> Any:
            return builder.bitcast(builder.gep(array.data, [offset]), lanes.as_pointer())

        total = cgutils.alloca_once_value(builder, lanes(None))
        with cgutils.for_range(builder, height) as loop:
            factor = builder.load(builder.gep(left.data, [loop.index]))
            one = builder.insert_element(lanes(None), factor, index(0))
            factors = builder.shuffle_vector(one, one, ir.VectorType(index, LANES)(None))
            offset = builder.add(builder.mul(loop.index, width), values[2])
            row = builder.load(lanes_at(right, offset), align=8)
            product = builder.fmul(factors, row, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        builder.store(builder.load(total), lanes_at(result, values[2]), align=8)

    if vector.layout == matrix.layout == out.layout == "C":
        return types.void(vector, matrix, types.intp, out), generate
    return None


@kernel
def multiply(vector: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with vector @ matrix. All are C-ordered floats, and the width is `padded`."""
    for first in range(0, matrix.shape[1], LANES):
        _multiply_lanes(vector, matrix, first, out)
