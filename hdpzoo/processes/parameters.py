"""The arguments that the simulators share."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

type Base = Callable[[np.random.Generator], Any]


def check_discount(discount: object) -> float:
    """`discount` as a float, if it is at least zero and below one."""
    if not isinstance(discount, Real) or not 0 <= float(discount) < 1:
        raise ValueError(f"`discount` must be at least 0 and less than 1; got {discount!r}.")
    return float(discount)


def check_base(base: Any) -> Base:
    """`base` as a function from a generator to one atom. None is the uniform distribution."""
    if base is None:
        return lambda rng: rng.random()
    if hasattr(base, "rvs"):
        return lambda rng: base.rvs(random_state=rng)
    if callable(base):
        return base
    raise ValueError(
        "`base` must be a SciPy distribution, such as scipy.stats.norm(0, 1), or a function of a "
        f"NumPy generator, such as lambda rng: rng.normal(); got {base!r}."
    )
