"""What `Normal` and `MvNormal` share: the default prior, and the noise that stands for rounding.

A value rounded to a step h is modelled as a latent value plus N(0, (2h/3)²) noise, which puts a
floor under each component's variance. The sampler draws the latent values, so the prior stays
conjugate. With less noise, a comb of components on the grid would beat a smooth density: it gains
2·exp(−2π²σ²/h²) nats a row, which is 0.014 at σ = h/2 and 0.0003 here.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from hdpzoo.data.rounding import measure
from hdpzoo.families.base import Family, Scope, per_column
from hdpzoo.kernels.hyperparameters import SCALE_PRIOR_SIGMA

# The rows of the prior. The scale in force is the fixed one, in the last rows, plus SCALE.
MEAN, STRENGTH, DEGREES, NOISE, SCALE, SCALE_MEDIAN, STRENGTH_MEDIAN, FIXED_SCALE = range(8)

DEFAULT_STRENGTH_MEDIAN = 0.2
# A component's prior variance, as a share of the column's, at the learned scale's median.
DEFAULT_VARIANCE_SHARE = 0.25


@dataclass(frozen=True, eq=False, kw_only=True)
class Gaussian(Family, abstract=True):
    """The settings common to both families."""

    resolution: ArrayLike | None = None
    # Set by `adapt` where the scale is learned. `scale` is then the floor under it.
    scale_median: ArrayLike | None = field(default=None, repr=False)

    def _defaults(self, values: np.ndarray, learns_scale: bool) -> tuple[dict[str, Any], Any, Any]:
        """The shared settings, and the floor and the median of a component's prior variance."""
        width = values.shape[1]
        center, overall, local, resolution = np.array([measure(column) for column in values.T]).T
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
        return settings, floor, DEFAULT_VARIANCE_SHARE * overall**2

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

        def log_normal(name: str, median: Any, axes: tuple[str, ...]) -> TensorVariable:
            dims = scope.dims(*axes) or None
            return pm.LogNormal(scope.name(name), np.log(median), SCALE_PRIOR_SIGMA, dims=dims)

        scale = np.zeros(len(scope.columns))
        if self.scale_median is not None:
            scale = log_normal("scale", self.scale_median, ("column",))
        if strength is None:
            strength = log_normal("mean_strength", DEFAULT_STRENGTH_MEDIAN, strength_axes)
        return scale, strength
