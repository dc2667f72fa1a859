"""Independent columns of angles."""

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
from hdpzoo.families.base import per_column
from hdpzoo.families.nonconjugate import NonConjugate
from hdpzoo.families.warps import Warp

TURN = 2 * math.pi
N_DIRECTIONS = 72  # among which the emptiest is sought
SERIES_LIMIT = 25.0  # of κ, up to which I₀ is summed from its power series
SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))


@dataclass(frozen=True)
class Wrap(Warp):
    """The kernels see angles from −π to π, and the column has them from `start`."""

    start: np.float64

    def forward(self, values: Any, xp: Any = np) -> Any:
        return (values + math.pi) % TURN - math.pi

    def backward(self, latent: Any, earlier: Any = None, xp: Any = np) -> Any:
        return (latent - self.start) % TURN + self.start


@dataclass(frozen=True, eq=False)
class VonMises(NonConjugate):
    """Independent columns of angles in radians, with a direction `mu` and a concentration `kappa`.

    The angles may be in any range. Draws run from −π if a column has negative ones, and otherwise
    from 0. μ is uniform over the turn that starts where the data are sparsest, so that its draws
    can be averaged. κ ~ LogNormal(log(concentration), 1.5), below a ceiling that keeps a cluster
    from shrinking onto tied values.

    Parameters
    ----------
    concentration : optional
        A number, or one per column. By default, that of a quarter of the column's variance.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([6.2, 0.1, 0.3, 3.0, 3.3], family=hz.VonMises())
    """

    concentration: ArrayLike | None = None
    start: ArrayLike | None = field(default=None, kw_only=True, repr=False)  # of the draws
    gap: ArrayLike | None = field(default=None, kw_only=True, repr=False)  # the start of μ
    ceiling: ArrayLike | None = field(default=None, kw_only=True, repr=False)

    kinds = ("number",)
    price = 4.0

    def warps(self) -> list[Wrap]:
        return [Wrap(start) for start in np.asarray(self.start, float)]

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        start, directions = (
            -math.pi * (values < 0).any(axis=0),
            np.linspace(0, TURN, N_DIRECTIONS + 1),
        )
        nearness = np.exp(4 * np.cos(directions[:-1, None] - directions[:-1] - directions[1] / 2))
        gaps, sizes = [], []
        for column, first in zip(values.T, start, strict=True):
            angles = (column[~np.isnan(column)] - first) % TURN
            gap = directions[np.argmin(nearness @ np.histogram(angles, directions)[0])]
            # Of the two turns that start there, the one that holds more of the angles.
            gaps.append(first + gap - TURN * (np.median(angles) < gap))
            sizes.append(measure(((angles - gap) % TURN).round(12)))
        typical = 4 / np.array([size.overall for size in sizes]) ** 2 + 2
        concentration = per_column(self, "concentration", typical, len(columns))
        ceiling = np.maximum(np.array([least_sigma(size) for size in sizes]) ** -2, concentration)
        return replace(
            self, concentration=concentration, start=start, gap=np.array(gaps), ceiling=ceiling
        )

    def priors(self) -> dict[str, TensorVariable]:
        gap, kappa = (
            np.asarray(self.gap),
            pm.LogNormal.dist(np.log(np.asarray(self.concentration)), 1.5),
        )
        return {
            "mu": pm.Uniform.dist(gap, gap + TURN),
            "kappa": pm.Truncated.dist(kappa, lower=0.0, upper=self.ceiling),
        }

    def distribution(self, mu: TensorVariable, kappa: TensorVariable) -> TensorVariable:
        return pm.VonMises.dist(mu, kappa)

    @staticmethod
    def log_constant(mu: float, kappa: float) -> float:
        """−log 2π·I₀(κ)·exp(−κ), from I₀'s power series or its asymptotic one."""
        total, term, m, is_small = 1.0, 1.0, 0, kappa < SERIES_LIMIT
        while term > 1e-14 * total:
            m += 1
            term *= (kappa / (2 * m)) ** 2 if is_small else (2 * m - 1) ** 2 / (8 * m * kappa)
            total += term
        return -math.log(TURN * total) + (kappa if is_small else math.log(TURN * kappa) / 2)

    @staticmethod
    def log_density(x: float, mu: float, kappa: float) -> float:
        """κ (cos(x − μ) − 1) = −2κ sin²((x − μ) / 2), by a series that can be vectorised."""
        half = (x - mu - TURN * np.rint((x - mu) / TURN)) / 2
        series = 0.0
        for coefficient in SINE:
            series = series * half * half + coefficient
        return -2 * kappa * (half * series) ** 2

    @staticmethod
    def draw(rng: Generator, mu: float, kappa: float) -> float:
        """By rejection from a normal, since sin(d / 2) ≥ d / π up to half a turn."""
        width = math.pi / (2 * math.sqrt(kappa))
        while True:
            is_wide = kappa < 1
            d = math.pi * (2 * rng.random() - 1) if is_wide else width * rng.standard_normal()
            excess = 2 * kappa * math.sin(d / 2) ** 2 - (0.0 if is_wide else (d / width) ** 2 / 2)
            if abs(d) <= math.pi and rng.standard_exponential() > excess:
                return mu + d
