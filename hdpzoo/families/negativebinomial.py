"""Independent columns of counts that vary more than a Poisson's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pymc as pm
from numpy.random import Generator
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.families.base import is_count, per_column
from hdpzoo.families.nonconjugate import NonConjugate
from hdpzoo.kernels.factorials import log_factorial
from hdpzoo.kernels.hyperparameters import log_rising


@dataclass(frozen=True, eq=False)
class NegativeBinomial(NonConjugate):
    """Independent count columns, with a mean `mu` and the variance μ + μ² / `alpha`.

    μ ~ LogNormal(log(mean), 1.5) and α ~ LogNormal(log(size), 1.5).

    Parameters
    ----------
    mean : optional
        A number, or one per column. By default, the column's.
    size : optional
        Likewise. By default, 5.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([31, 72, 48, 260, 515], family=hz.NegativeBinomial())
    """

    mean: ArrayLike | None = None
    size: ArrayLike | None = None

    price = 25.0

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return is_count(values), "whole numbers from zero"

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        mean = (np.nansum(values, axis=0) + 0.5) / np.isfinite(values).sum(axis=0)
        n = len(columns)
        return replace(
            self, mean=per_column(self, "mean", mean, n), size=per_column(self, "size", 5, n)
        )

    def priors(self) -> dict[str, TensorVariable]:
        return {
            "mu": pm.LogNormal.dist(np.log(np.asarray(self.mean)), 1.5),
            "alpha": pm.LogNormal.dist(np.log(np.asarray(self.size)), 1.5),
        }

    def distribution(self, mu: TensorVariable, alpha: TensorVariable) -> TensorVariable:
        return pm.NegativeBinomial.dist(mu=mu, alpha=alpha)

    @staticmethod
    def log_constant(mu: float, alpha: float) -> float:
        """log (α / (α + μ))^α."""
        return -alpha * math.log1p(mu / alpha)

    @staticmethod
    def log_density(x: float, mu: float, alpha: float) -> float:
        """log Γ(α + x) / (Γ(α) · x!) · (μ / (α + μ))ˣ."""
        return log_rising(alpha, x) - log_factorial(x) + x * math.log(mu / (alpha + mu))

    @staticmethod
    def draw(rng: Generator, mu: float, alpha: float) -> float:
        return rng.poisson(min(mu * rng.standard_gamma(alpha) / alpha, 1e15))
