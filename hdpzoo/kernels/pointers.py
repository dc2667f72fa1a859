"""Calls and arrays by address, so that one compiled sampler serves every mix of families."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call the function that `jit.by_address` put at `address`, with a tuple of arguments.

    It must return nothing. What it raises, the caller raises.
    """
    return types.void(address, arguments), _call_returning(types.void)


@intrinsic
def evaluate(typing_context: Any, address: Any, arguments: Any) -> Any:
    """The same as `call`, for a function that returns a float."""
    return types.float64(address, arguments), _call_returning(types.float64)


def _call_returning(result: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, list(signature.args[1])
        pointer = convention.get_function_type(result, kinds).as_pointer()
        function, arguments = builder.inttoptr(values[0], pointer), values[1]
        status, value = convention.call_function(
            builder, function, result, kinds, cgutils.unpack_tuple(builder, arguments)
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    return generate


@intrinsic
def view(typing_context: Any, address: Any, shape: Any) -> Any:
    """The C-ordered array of floats at `address`. `shape` is a tuple of 64-bit integers."""
    array_type = types.Array(types.float64, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        lengths = cgutils.unpack_tuple(builder, values[1])
        strides = [context.get_constant(types.intp, 8)]
        for length in reversed(lengths[1:]):
            strides.insert(0, builder.mul(strides[0], length))
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(
            array, data=data, shape=lengths, strides=strides, itemsize=strides[-1], meminfo=None
        )
        return array._getvalue()

    return array_type(address, types.UniTuple(types.intp, len(shape))), generate


@intrinsic
def float_from_bits(typing_context: Any, bits: Any) -> Any:
    """The float whose 64 bits are those of the integer `bits`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def bits_of(typing_context: Any, value: Any) -> Any:
    """The inverse of `float_from_bits`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(64))

    return types.int64(types.float64), generate
