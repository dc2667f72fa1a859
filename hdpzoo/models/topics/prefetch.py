"""A hint that an array's entry will soon be read."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring array[index] into the cache. The index is unsigned, and need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        offset = context.cast(builder, values[1], index, types.intp)
        pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(builder.gep(data, [offset]), pointer)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # to read, to keep, as data
        return context.get_dummy_value()

    return types.void(array, index), generate
