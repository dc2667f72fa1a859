"""Checks of scalar arguments, with messages that name them."""

import math
from numbers import Integral, Real

import numpy as np

type Seed = int | np.random.Generator | None


def whole_number(name: str, value: object, minimum: int = 1) -> int:
    """`value` as an int, if it is a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"`{name}` must be a whole number of at least {minimum}; got {value!r}.")
    return int(value)


def positive_number(name: str, value: object) -> float:
    """`value` as a float, if it is finite and above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"`{name}` must be a positive, finite number; got {value!r}.")
    return float(value)


def probability(name: str, value: object) -> float:
    """`value` as a float, if it lies strictly between zero and one."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"`{name}` must lie strictly between 0 and 1; got {value!r}.")
    return float(value)
