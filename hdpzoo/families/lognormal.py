"""Independent positive columns whose logarithms are normal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hdpzoo.data.columns import Column
from hdpzoo.families.base import per_column
from hdpzoo.families.normal import Normal
from hdpzoo.families.warps import Warp

KNOT_MULTIPLE = 3.0  # of a column's largest value


@dataclass(frozen=True)
class Logarithm(Warp):
    """z = log x up to the knot, and its tangent from there.

    With an inverse-gamma variance z has a Student-t's tails, whose exponential has no mean.
    """

    knot: np.float64

    def forward(self, values: Any, xp: Any = np) -> Any:
        return xp.where(
            values > self.knot, np.log(self.knot) + values / self.knot - 1, xp.log(values)
        )

    def backward(self, latent: Any, earlier: Any = None, xp: Any = np) -> Any:
        beyond = latent - np.log(self.knot)
        return self.knot * xp.where(beyond > 0, 1 + beyond, xp.exp(xp.clip(beyond, -230, 0)))

    def log_slope(self, values: Any, xp: Any = np) -> Any:
        return xp.where(xp.isnan(values), 0.0, -xp.log(xp.minimum(values, self.knot)))


@dataclass(frozen=True, eq=False)
class LogNormal(Normal):
    """Independent positive columns, whose logarithms have the parameters `mu` and `sigma`.

    Parameters
    ----------
    mean, mean_strength, shape, scale, resolution : optional
        As in `Normal`, for the logarithms.
    knot : optional
        Above it the logarithm goes on as a straight line, which keeps every mean finite. By
        default, three times the column's largest value.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([0.8, 1.1, 1.3, 950.0, 1400.0], family=hz.LogNormal())
    """

    knot: ArrayLike | None = field(default=None, kw_only=True)

    kinds = ("number",)

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return values > 0, "positive numbers. The default family gives zeros their own probability"

    def warps(self) -> list[Logarithm]:
        return [Logarithm(knot) for knot in np.asarray(self.knot, float)]

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        knot = per_column(self, "knot", KNOT_MULTIPLE * np.nanmax(values, axis=0), len(columns))
        return Normal.adapt(replace(self, knot=knot), values, columns)
