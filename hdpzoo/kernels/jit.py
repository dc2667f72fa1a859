"""The options that every compiled function shares."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from hdpzoo.kernels.cache import cache_on_disk
from hdpzoo.progress import progress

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


class _LinkOnly(JITCodeLibrary):
    """Code that is only ever linked into its callers, and so needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Inner(Compiler):
    """numba would optimise a function again at each level of the calls that lead to it."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        context, self.state.flags.no_compile = self.state.targetctx, True
        self.state.library = _LinkOnly(context.codegen(), function.__qualname__)
        result, key = super().compile_extra(function), object().__dir__  # any built-in method
        context.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


@contextmanager
def uncollected() -> Iterator[None]:
    """Put off Python's garbage collection, whose scans of PyMC's objects would slow a compiler."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Outer(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        with progress("compiling, on first use only", is_shown=False), uncollected():
            return super().compile_extra(function)


def _outer(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"nogil": True, "no_cfunc_wrapper": True, "pipeline_class": _Outer}
    dispatcher = numba.njit(**OPTIONS, **options)(function)
    cache_on_disk(dispatcher, function.__code__.co_filename)
    return dispatcher


def _inner(function: Callable[..., Any], **options: Any) -> Any:
    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "pipeline_class": _Inner}
    return numba.njit(**OPTIONS, **options)(function)


class _Compiled:
    """A function that is compiled in one way for Python's calls, and in another for numba's."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self.py_func, self._options, self.__doc__ = function, options, function.__doc__

    @cached_property
    def dispatcher(self) -> Any:
        return _outer(self.py_func, **self._options)

    @cached_property
    def _inner(self) -> Any:
        return _inner(self.py_func, **self._options)

    @property
    def _numba_type_(self) -> Any:
        return self._inner._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.dispatcher(*arguments)


def by_address(function: Callable[..., Any], signature: Any, allocates: bool) -> tuple[int, Any]:
    """Compile now. Gives an address for `kernels.pointers`, and what to keep while it is in use.

    It is not that of a C callback, which would print an exception and carry on.
    """
    owner = _outer(getattr(function, "py_func", function), _nrt=allocates, no_cpython_wrapper=True)
    owner.compile(signature)
    result = owner.overloads[signature.args]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name), owner


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, and cache the machine code on disk."""
    return cast(F, _Compiled(function, _nrt=True))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an inner loop, without reference counting.

    Passing and slicing arrays then costs nothing. In return the function can neither allocate an
    array nor return one that it was given.
    """
    return cast(F, _Compiled(function, _nrt=False))


def fused[F: Callable[..., Any]](function: F) -> F:
    """A `kernel` that is always merged into its callers, whose constants unroll its loops."""
    return cast(F, _Compiled(function, _nrt=False, forceinline=True))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Paste a function into its callers, which can then pass it a function and still be cached."""
    return cast(F, numba.njit(inline="always", **OPTIONS)(function))
