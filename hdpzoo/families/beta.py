"""Independent columns of shares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.data.rounding import least_sigma, measure
from hdpzoo.families.base import Scope, per_column
from hdpzoo.families.nonconjugate import NonConjugate
from hdpzoo.kernels.draws import draw_log_gamma
from hdpzoo.kernels.exponentials import log_of_positive

LEAST, MOST = 1e-100, 1 - 1e-15  # a draw must not round to 0 or 1
MOST_NU = 1e9  # beyond it, the density's terms cancel to rounding error


@dataclass(frozen=True, eq=False)
class Beta(NonConjugate):
    """Independent columns strictly between 0 and 1, with a mean `mu` and a precision `nu`.

    x ~ Beta(μν, (1 − μ)ν). The logit of μ is normal about the median's, with a standard deviation
    of 2. ν ~ LogNormal(log(precision), 1.5), below a ceiling that keeps a cluster from shrinking
    onto tied values.

    Parameters
    ----------
    precision : optional
        A number, or one per column. By default, that of a quarter of the column's variance.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([0.02, 0.05, 0.11, 0.86, 0.93], family=hz.Beta())
    """

    precision: ArrayLike | None = None
    center: ArrayLike | None = field(default=None, kw_only=True, repr=False)
    ceiling: ArrayLike | None = field(default=None, kw_only=True, repr=False)

    kinds = ("number",)
    price = 6.0

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        rule = "numbers strictly between 0 and 1. The default family gives 0 and 1 a probability"
        return (values > 0) & (values < 1), rule

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        sizes = [measure(column) for column in values.T]
        center = np.array([size.center for size in sizes])
        widest = np.nanmean(values * (1 - values), axis=0)
        typical = (4 * widest / np.array([size.overall for size in sizes]) ** 2).clip(
            2, MOST_NU / 100
        )
        precision = per_column(self, "precision", typical, len(columns))
        ceiling = widest / np.array([least_sigma(size) for size in sizes]) ** 2
        ceiling = ceiling.clip(2 * precision, MOST_NU)
        return replace(self, precision=precision, center=center, ceiling=ceiling)

    def priors(self) -> dict[str, TensorVariable]:
        center, nu = (
            np.asarray(self.center),
            pm.LogNormal.dist(np.log(np.asarray(self.precision)), 1.5),
        )
        return {
            "mu": pm.LogitNormal.dist(np.log(center / (1 - center)), 2.0),
            "nu": pm.Truncated.dist(nu, lower=0.0, upper=self.ceiling),
        }

    def distribution(self, mu: TensorVariable, nu: TensorVariable) -> TensorVariable:
        return pm.Beta.dist(mu * nu, (1 - mu) * nu)

    @staticmethod
    def log_constant(mu: float, nu: float) -> float:
        """−log B(μν, (1 − μ)ν)."""
        return math.lgamma(nu) - math.lgamma(mu * nu) - math.lgamma((1 - mu) * nu)

    @staticmethod
    def log_density(x: float, mu: float, nu: float) -> float:
        """log x^(μν − 1) · (1 − x)^((1 − μ)ν − 1)."""
        return (mu * nu - 1) * log_of_positive(x) + ((1 - mu) * nu - 1) * log_of_positive(1 - x)

    @staticmethod
    def draw(rng: Generator, mu: float, nu: float) -> float:
        log_odds = draw_log_gamma(mu * nu, rng) - draw_log_gamma((1 - mu) * nu, rng)
        return min(max(1 / (1 + math.exp(-log_odds)), LEAST), MOST)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        return super().random(scope, values, *parameters).clip(LEAST, MOST)
