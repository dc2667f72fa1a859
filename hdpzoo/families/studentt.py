"""Independent columns with heavy tails."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.data.rounding import least_sigma, measure
from hdpzoo.families.base import per_column
from hdpzoo.families.nonconjugate import NonConjugate
from hdpzoo.kernels.exponentials import log_of_positive


@dataclass(frozen=True, eq=False)
class StudentT(NonConjugate):
    """Independent Student-t columns, with parameters `mu` and `sigma`.

    μ ~ StudentT(4, center, spread), and σ ~ LogNormal(log(spread / 2), 1.5) above a floor that
    keeps a cluster from shrinking onto tied values.

    Parameters
    ----------
    nu : float
        The degrees of freedom.
    center, spread : optional
        A number, or one per column. By default, the column's median, and a standard deviation that
        is measured from its 5% and 95% quantiles.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([-0.4, 0.1, 0.3, 0.5, 14.0], family=hz.StudentT(nu=3))
    """

    nu: float = 4.0
    center: ArrayLike | None = None
    spread: ArrayLike | None = None
    floor: ArrayLike | None = field(default=None, kw_only=True, repr=False)

    price = 4.0

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        n, sizes = len(columns), [measure(column) for column in values.T]
        return replace(
            self,
            nu=float(per_column(self, "nu", None, 1)[0]),
            center=per_column(self, "center", [size.center for size in sizes], n, False),
            spread=per_column(self, "spread", [size.overall for size in sizes], n),
            floor=np.array([least_sigma(size) for size in sizes]),
        )

    def priors(self) -> dict[str, TensorVariable]:
        sigma = pm.LogNormal.dist(np.log(np.asarray(self.spread) / 2), 1.5)
        return {
            "mu": pm.StudentT.dist(4, mu=self.center, sigma=self.spread),
            "sigma": pm.Truncated.dist(sigma, lower=self.floor),
        }

    def distribution(self, mu: TensorVariable, sigma: TensorVariable) -> TensorVariable:
        return pm.StudentT.dist(np.float64(self.nu), mu=mu, sigma=sigma)

    @staticmethod
    def log_constant(mu: float, sigma: float, nu: float) -> float:
        """log Γ((ν + 1)/2) / (Γ(ν/2) · √(πν) · σ)."""
        return (
            math.lgamma((nu + 1) / 2)
            - math.lgamma(nu / 2)
            - math.log(math.pi * nu) / 2
            - math.log(sigma)
        )

    @staticmethod
    def log_density(x: float, mu: float, sigma: float, nu: float) -> float:
        """log (1 + ((x − μ) / σ)² / ν)^(−(ν + 1)/2)."""
        return -(nu + 1) / 2 * log_of_positive(1 + ((x - mu) / sigma) ** 2 / nu)

    @staticmethod
    def draw(rng: Generator, mu: float, sigma: float, nu: float) -> float:
        return mu + sigma * rng.standard_t(nu)
