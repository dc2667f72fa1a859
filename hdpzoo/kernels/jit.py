"""The options that every compiled function shares."""

from collections.abc import Callable
from typing import Any, cast

import numba

# Sums may be reordered, so that loops vectorise. NaN and infinity keep their meaning.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile on first use, and cache the machine code on disk."""
    return cast(F, numba.njit(cache=True, _nrt=True, **OPTIONS)(function))


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an inner loop, without reference counting.

    Passing and slicing arrays then costs nothing. In return the function can neither allocate an
    array nor return one that it was given.
    """
    return cast(F, numba.njit(cache=True, _nrt=False, **OPTIONS)(function))


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Paste a function into its callers, which can then pass it a function and still be cached."""
    return cast(F, numba.njit(inline="always", **OPTIONS)(function))
