"""The range that a numeric column keeps to, as the user states it or as its values show."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

type Ends = tuple[float | None, float | None]
type BoundsLike = Mapping[Any, Ends | None] | Ends | Literal[False] | None
type Range = tuple[float, float]

UNBOUNDED: Range = (-math.inf, math.inf)
# Zero is a bound if a twentieth of the values lie within so many standard deviations of it. A
# normal that only just passes has 0.1% of its mass below zero.
CLOSE = 1.5


def read_bounds(bounds: BoundsLike, names: Sequence[str]) -> dict[str, Range]:
    """The stated range of some of the numeric columns `names`. A pair, or False, is for all."""
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping):
        bounds = dict.fromkeys(names, None if bounds is False else bounds)
    stated = {str(name): _read_range(name, ends) for name, ends in bounds.items()}
    for name in stated.keys() - {*names}:
        raise ValueError(f"`bounds` names {name!r}, and the numeric columns are {names[:20]}.")
    return stated


def _read_range(name: Any, ends: Any) -> Range:
    pair = (None, None) if ends is None else ends
    if np.shape(np.array(pair, dtype=object)) == (2,):
        lower, upper = (
            far if end is None else end for end, far in zip(pair, UNBOUNDED, strict=True)
        )
        if isinstance(lower, Real) and isinstance(upper, Real) and lower < upper:
            return float(lower), float(upper)
    raise ValueError(
        f"`bounds` must give {name!r} a lower end and a larger upper end, as (0, 1) or (0, None); "
        f"got {ends!r:.80}."
    )


def guess_range(column: np.ndarray) -> tuple[Range, str]:
    """The range that a column plainly has, and the reason."""
    values = column[~np.isnan(column)]
    least, low, upper_quartile, high, most = np.quantile(values, [0, 0.05, 0.75, 0.95, 1])
    if least < 0 or least == most:
        return UNBOUNDED, ""
    has_inside = (values != least).any(where=values != most)
    if 0.5 <= most <= 1 and has_inside:
        return (0.0, 1.0), "a share, from 0 to 1"
    # Any column may happen to end below 100. A percentage ends there sooner than a tail would.
    is_cut_off = 100 - high < high - upper_quartile or np.count_nonzero(values == 100) > 1
    if most <= 100 and is_cut_off and has_inside:
        return (0.0, 100.0), "a percentage, from 0 to 100"
    if low < CLOSE * values.std():
        return (0.0, math.inf), "never negative, and close to 0"
    return UNBOUNDED, ""
