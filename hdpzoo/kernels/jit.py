"""The options that every compiled function shares."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np

from hdpzoo.kernels.cache import cache_on_disk

if numba.config.DISABLE_JIT:
    raise RuntimeError(
        "hdpzoo cannot run with NUMBA_DISABLE_JIT set: its samplers reach their arrays and kernels "
        "by address, which only compiled code can do. Unset that variable."
    )

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}


def _cached[F: Callable[..., Any]](function: F, **options: Any) -> F:
    dispatcher = numba.njit(nogil=True, **OPTIONS, **options)(function)
    cache_on_disk(dispatcher, function.__code__.co_filename)
    return cast(F, dispatcher)


def by_address(function: Callable[..., Any], signature: Any, allocates: bool) -> tuple[int, Any]:
    """Compile now. Gives an address for `kernels.pointers`, and what to keep while it is in use.

    It is not that of a C callback, which would print an exception and carry on.
    """
    plain = getattr(function, "py_func", function)
    owner: Any = _cached(plain, _nrt=allocates, no_cpython_wrapper=True, no_cfunc_wrapper=True)
    owner.compile(signature)
    result = owner.overloads[signature.args]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name), owner


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, and cache the machine code on disk."""
    return _cached(function, _nrt=True)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an inner loop, without reference counting.

    Passing and slicing arrays then costs nothing. In return the function can neither allocate an
    array nor return one that it was given.
    """
    return _cached(function, _nrt=False)


def fused[F: Callable[..., Any]](function: F) -> F:
    """A `kernel` that is always merged into its callers, whose constants unroll its loops."""
    return cast(F, numba.njit(_nrt=False, forceinline=True, **OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Paste a function into its callers, which can then pass it a function and still be cached."""
    return cast(F, numba.njit(inline="always", **OPTIONS)(function))


@inlined
def unrolled(function: Callable[..., None], n: int, arguments: tuple[Any, ...]) -> None:
    """Call the `fused` function(n, *arguments), with machine code of its own for each small n."""
    if n == 1:
        function(np.int64(1), *arguments)
    elif n == 2:
        function(np.int64(2), *arguments)
    elif n == 3:
        function(np.int64(3), *arguments)
    elif n == 4:
        function(np.int64(4), *arguments)
    else:
        function(n, *arguments)
