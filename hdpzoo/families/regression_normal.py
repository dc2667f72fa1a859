"""A normal response, whose mean is linear in the terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.data.rounding import measure
from hdpzoo.families import regression_normal_kernels as compiled
from hdpzoo.families.base import Kernels, Layout, Scope
from hdpzoo.families.normal import LogExcessVariance
from hdpzoo.families.regression_base import RESPONSE, TERMS, Response, log_normal
from hdpzoo.graph.distributions import custom

NOISE = "scaled_noise"
TYPICAL_SHARE = 0.1  # of the response's variance, at the median of a cluster's noise
STRENGTH_PER_SLOPE = 0.1  # so that clusters' lines differ as much, however many terms they have
SMALLEST_SHARE = 1e-10  # even for a cluster that lies exactly on a line


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalResponse(Response):
    """y ~ N(β·z, σ² + rounding), with β ~ N(mean, σ² / strength).

    σ² is `variance` if that is given, and otherwise InverseGamma(shape, shape · typical). With
    the strength, the shape and the typical variance are learned, from these medians.
    """

    variance: float | None = None
    shape: float = compiled.SHAPE_MEDIAN
    typical: float = TYPICAL_SHARE
    rounding: float = 0.0
    strength_median: float = STRENGTH_PER_SLOPE

    name = "normal_response"
    mean_spread = 1.0
    kernels = Kernels(*(getattr(compiled, name, None) for name in Kernels._fields))  # type: ignore[arg-type]

    @classmethod
    def for_clusters(cls, values: np.ndarray, has_intercept: bool) -> Self:
        """The prior that is learned from the clusters, for (row, column) values."""
        center, spread = cls.scaling(values, has_intercept)
        scaled = (values[:, RESPONSE] - center[RESPONSE]) / spread[RESPONSE]
        sizes, gaps = measure(scaled), np.diff(np.unique(scaled))
        typical = TYPICAL_SHARE * min(sizes.overall, 1.0) ** 2
        # Noise is what is being estimated, so it gets the finest floor that the ties allow.
        step = min(sizes.resolution, np.median(gaps)) if gaps.size else 0.0
        rounding = float(step * 2 / 3) ** 2
        median = STRENGTH_PER_SLOPE * max(len(center) - TERMS - has_intercept, 1)
        return cls(
            center=center, spread=spread, typical=typical, rounding=rounding, strength_median=median
        )

    @classmethod
    def for_one_line(cls, values: np.ndarray, has_intercept: bool) -> Self:
        """A fixed prior that is worth a small fraction of a row."""
        center, spread = cls.scaling(values, has_intercept)
        return cls(center=center, spread=spread, strength=1e-4, shape=0.5, typical=1e-4)

    def layout(self, columns: Sequence[Column]) -> Layout:
        n = len(columns) - TERMS
        if self.n_predictors != 1:
            raise ValueError("A normal response has one linear predictor.")
        learned = {
            "noise_shape": ((compiled.SHAPE, 0), ()),
            "noise_typical": ((compiled.TYPICAL, 0), ()),
        }
        known = self.variance or 0.0
        return self._layout(
            columns,
            own=[self.shape, self.typical, self._floor, self.typical, self.rounding, known],
            sizes=(2 + n + n * (n + 1) // 2, 3 + n + n * (n + 1) // 2),
            parameters={} if known > 0 else {NOISE: ()},
            learned=learned if self.strength is None else {},
            latent=self.rounding > 0,
        )

    @property
    def _floor(self) -> float:
        return max(SMALLEST_SHARE, self.rounding / 16) if self.strength is None else 0.0

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        if self.variance:
            return [self._coefficients(scope, np.float64(self.variance))]
        shape, typical, rounding = np.array([self.shape, self.typical, self.rounding])
        if self.strength is None:
            shape = pm.LogNormal(scope.name("noise_shape"), np.log(shape), compiled.SHAPE_SIGMA)
            typical = log_normal(scope, "noise_typical", typical)

        def logp(sigma: TensorVariable, shape: TensorVariable, scale: TensorVariable) -> Any:
            variance = sigma**2 - rounding
            density = shape * pt.log(scale / variance) - scale / variance - pt.gammaln(shape)
            is_valid = (variance > 0) & (sigma > 0)
            return pt.where(is_valid, density + pt.log(2 * sigma / variance), -np.inf)

        noise = custom(
            scope.name(NOISE),
            shape,
            pt.broadcast_to(self._floor + shape * typical, scope.shape("component")),
            label="RootInverseGamma",
            draw=lambda shape, scale: pt.sqrt(pm.InverseGamma.dist(shape, scale) + rounding),
            logp=logp,
            start=lambda shape, scale: pt.sqrt(scale / shape + rounding),
            default_transform=LogExcessVariance(rounding),
            dims=scope.dims("component"),
        )
        return [self._coefficients(scope, (noise**2 - rounding)[:, None]), noise]

    def _sigma(self, parameters: Sequence[Any]) -> Any:
        return np.sqrt(self.variance) if self.variance else parameters[1]

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        sigma = self._sigma(parameters)
        scores = (values[:, RESPONSE, None] - values[:, TERMS:] @ parameters[0].T) / sigma
        return -(scores**2 + compiled.LOG_2PI) / 2 - pt.log(sigma)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        mean = (values[:, TERMS:] * parameters[0]).sum(axis=1)
        return values[:, RESPONSE].set(pm.Normal.dist(mean, self._sigma(parameters)))

    def prior_variance(self, atom: np.ndarray) -> float:
        return self.variance or max(atom[-1] ** 2 - self.rounding, 0.0)

    def means(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        return self.center[RESPONSE] + self.spread[RESPONSE] * self.predictors(rows, scaled)[:, 0]

    def global_fit(self, rows: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(rows[:, TERMS:], rows[:, RESPONSE])[0]
