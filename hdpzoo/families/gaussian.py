"""What the normal families have in common: the default prior, and a noise for rounding.

A value rounded to a step h is modelled as a latent value plus N(0, (2h/3)²) noise, which puts a
floor under each component's variance. The sampler draws the latent values, so the prior stays
conjugate. With less noise, a comb of components on the grid would beat a smooth density: it gains
2·exp(−2π²σ²/h²) nats a row, which is 0.014 at σ = h/2 and 0.0003 here.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from hdpzoo.data.rounding import measure
from hdpzoo.distributions.custom import custom
from hdpzoo.families.base import Family, Matrix, Scope, per_column
from hdpzoo.families.warps import Bounded, Warp, bounded_of
from hdpzoo.kernels.hyperparameters import SCALE_PRIOR_SIGMA, update_scale
from hdpzoo.kernels.jit import fused, kernel

# The rows of the prior. The scale in force is the fixed one, in the last rows, plus SCALE.
MEAN, STRENGTH, DEGREES, NOISE, SCALE, SCALE_MEDIAN, STRENGTH_MEDIAN, FIXED_SCALE = range(8)

DEFAULT_STRENGTH_MEDIAN = 0.2
# A component's prior variance, as a fraction of the column's, at the learned scale's median.
DEFAULT_VARIANCE_FRACTION = 0.25


@fused
def latent_variance(sigma: float, noise: float) -> float:
    """σ² − noise, kept above its rounding error."""
    return max(sigma * sigma - noise, 1e-15 * noise)


@fused
def draw_latent(value: float, mean: float, variance: float, noise: float, rng: Generator) -> float:
    """Draw z ~ N(mean, variance), given that value ~ N(z, noise)."""
    gain = variance / (variance + noise)
    return mean + gain * (value - mean) + math.sqrt(gain * noise) * rng.standard_normal()


@kernel
def learn_scale(
    prior: Matrix, j: int, power: float, rate: float, floor: float, rng: Generator
) -> None:
    """Update column j's scale s, if it is learned, given (floor + s)^power · exp(−rate·s)."""
    median = prior[SCALE_MEDIAN, j]
    if median > 0:
        prior[SCALE, j] = update_scale(prior[SCALE, j], median, power, rate, floor, rng)


@kernel
def learn_strength(prior: Matrix, j: int, count: int, squares: float, rng: Generator) -> None:
    """Update the strength κ, if it is learned, given κ^(count/2) · exp(−κ·squares/2)."""
    value, median = prior[STRENGTH, j], prior[STRENGTH_MEDIAN, j]
    if median > 0:
        prior[STRENGTH, j] = update_scale(value, median, count / 2, squares / 2, 0.0, rng)


class LogExcessVariance(Transform):
    """Maps a standard deviation σ to log(σ² − noise)."""

    name = "logexcess"
    ndim_supp = 0

    def __init__(self, noise: np.ndarray) -> None:
        self.noise = noise

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.log(value**2 - self.noise)

    def forward_array(self, value: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(value * value - self.noise, 1e-15 * self.noise))

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.sqrt(pt.exp(value) + self.noise)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return value - pt.log(2 * self.backward(value))


def root_inverse_gamma(
    scope: Scope, name: str, shape: Any, scale: Any, noise: Any, *axes: str
) -> TensorVariable:
    """Add each component's σ, where σ² − noise ~ InverseGamma(shape, scale)."""

    def logp(sigma: TensorVariable, shape: TensorVariable, scale: TensorVariable) -> Any:
        variance = sigma**2 - noise
        density = shape * pt.log(scale / variance) - scale / variance - pt.gammaln(shape)
        is_valid = (variance > 0) & (sigma > 0)
        return pt.where(is_valid, density + pt.log(2 * sigma / variance), -np.inf)

    return custom(
        scope.name(name),
        shape,
        pt.broadcast_to(scale, scope.shape("component", *axes)),
        label="RootInverseGamma",
        draw=lambda shape, scale: pt.sqrt(pm.InverseGamma.dist(shape, scale) + noise),
        logp=logp,
        start=lambda shape, scale: pt.sqrt(scale / shape + noise),
        default_transform=LogExcessVariance(noise),
        dims=scope.dims("component", *axes),
    )


def log_normal(scope: Scope, name: str, median: Any, *axes: str) -> TensorVariable:
    """Add a scale under the prior that `update_scale` assumes."""
    dims = scope.dims(*axes) or None
    return pm.LogNormal(scope.name(name), np.log(median), SCALE_PRIOR_SIGMA, dims=dims)


@dataclass(frozen=True, eq=False, kw_only=True)
class Gaussian(Family, abstract=True):
    """The settings common to both families."""

    resolution: ArrayLike | None = None
    # Set by `adapt` where the scale is learned. `scale` is then the floor under it.
    scale_median: ArrayLike | None = field(default=None, repr=False)
    bounds: np.ndarray | None = field(default=None, repr=False)  # each column's `Bounded`

    def warps(self) -> Sequence[Warp | None]:
        return bounded_of(self.bounds)

    def _sizes(self, values: np.ndarray) -> np.ndarray:
        """The fields of `Spread`, for each column's latent values."""
        sizes = [
            measure(warp.forward(cells))._replace(resolution=warp.resolution(cells))
            if warp
            else measure(cells)
            for cells, warp in zip_longest(values.T, self.warps())
        ]
        return np.transpose(sizes)

    def _in_data_units(self, mu: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a bounded column: the median, and half the width of the central 68%."""
        mu, sigma = mu.copy(), sigma.copy()
        for j, warp in enumerate(self.warps()):
            if isinstance(warp, Bounded):
                low, middle, high = (
                    warp.backward(mu[..., j] + k * sigma[..., j]) for k in (-1, 0, 1)
                )
                mu[..., j], sigma[..., j] = middle, (high - low) / 2
        return mu, sigma

    def _defaults(self, values: np.ndarray, learns_scale: bool) -> tuple[dict[str, Any], Any, Any]:
        """The common settings, and the floor and the median of a component's prior variance."""
        width = values.shape[1]
        center, overall, local, resolution = self._sizes(values)
        if overall.min() < 1e-100:
            raise ValueError("A column's spread is below 1e-100, too small to square. Rescale it.")
        resolution = per_column(self, "resolution", resolution * learns_scale, width, False)
        if (resolution < 0).any():
            raise ValueError(f"`resolution` cannot be negative; got {self.resolution!r}.")
        settings = {
            "mean": per_column(self, "mean", center, width, False),
            "resolution": resolution,
        }
        floor = np.maximum(resolution / 4, local / 100) ** 2
        return settings, floor, DEFAULT_VARIANCE_FRACTION * overall**2

    @property
    def noise(self) -> np.ndarray:
        """Each column's rounding variance."""
        return (np.asarray(self.resolution, float) * 2 / 3) ** 2

    def observe(self, rows: np.ndarray, rng: Generator) -> np.ndarray:
        return rows + np.sqrt(self.noise) * rng.standard_normal(rows.shape)

    def _prior(self, mean: Any, strength: Any, degrees: Any, scale: Any) -> np.ndarray:
        scale = np.atleast_2d(scale)
        prior = np.vstack([np.zeros((FIXED_SCALE, scale.shape[1])), scale])
        prior[MEAN], prior[DEGREES], prior[NOISE] = mean, degrees, self.noise
        if strength is None:
            strength = prior[STRENGTH_MEDIAN] = DEFAULT_STRENGTH_MEDIAN
        prior[STRENGTH] = strength
        if self.scale_median is not None:
            prior[SCALE] = prior[SCALE_MEDIAN] = self.scale_median
        return prior

    def _learned(self, strength: Any, strength_axes: tuple[str, ...]) -> dict[str, Any]:
        learned: dict[str, Any] = {}
        if self.scale_median is not None:
            learned["scale"] = (SCALE, ("column",))
        if strength is None:
            learned["mean_strength"] = (STRENGTH if strength_axes else (STRENGTH, 0), strength_axes)
        return learned

    def _hyperpriors(
        self, scope: Scope, strength: Any, strength_axes: tuple[str, ...]
    ) -> tuple[TensorVariable, TensorVariable]:
        """The learned part of the scale, and the mean's strength."""
        scale = np.zeros(len(scope.columns))
        if self.scale_median is not None:
            scale = log_normal(scope, "scale", self.scale_median, "column")
        if strength is None:
            strength = log_normal(scope, "mean_strength", DEFAULT_STRENGTH_MEDIAN, *strength_axes)
        return scale, strength
