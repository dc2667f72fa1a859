"""A normal response, whose mean is linear in the terms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.data.rounding import measure
from hdpzoo.families import regression_normal_kernels as compiled
from hdpzoo.families.base import COUNT, Kernels, Layout, Matrix, Scope
from hdpzoo.families.gaussian import log_normal, root_inverse_gamma
from hdpzoo.families.regression_base import RESPONSE, TERMS, Response, unless_identity
from hdpzoo.families.students import log_student
from hdpzoo.families.warps import Bounded, bounded_of
from hdpzoo.kernels.exponentials import LOG_2PI

NOISE = "scaled_noise"
TYPICAL_FRACTION = 0.1  # of the response's variance, at the median of a cluster's noise
STRENGTH_PER_SLOPE = 0.1  # so that clusters' lines differ as much, however many terms they have
SMALLEST_FRACTION = 1e-10  # even for a cluster that lies exactly on a line
# A flat prior's standard deviation, in units of the response, and the shape of the noise's with it.
FLAT_WIDTH, FLAT_SHAPE = 1e4, 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalResponse(Response):
    """y ~ N(β·z, σ² + rounding), with β ~ N(mean, σ² / strength).

    σ² is `variance` if that is given, and otherwise InverseGamma(shape, shape · typical). With
    the strength, the shape and the typical variance are learned, from these medians.

    A coefficient that `is_flat` has a very wide normal prior whatever σ is. The kernels take the
    limit of that, in which each one costs σ² a degree of freedom.
    """

    variance: float | None = None
    shape: float = compiled.SHAPE_MEDIAN
    typical: float = TYPICAL_FRACTION
    rounding: float = 0.0
    is_flat: np.ndarray | None = None
    bounds: np.ndarray | None = None  # one row, for the response's `Bounded`
    strength_median: float = STRENGTH_PER_SLOPE

    name = "normal_response"
    line_column = (RESPONSE, -1.0)
    mean_spread = 1.0
    kernels = Kernels(*(getattr(compiled, name, None) for name in Kernels._fields))  # type: ignore[arg-type]

    @classmethod
    def for_clusters(cls, values: np.ndarray, has_intercept: bool, orthogonal: bool) -> Self:
        """The prior that is learned from the clusters, for (row, column) values."""
        center, spread = cls.scaling(values, has_intercept)
        basis, line = cls.basis_of(values, center, spread) if orthogonal else None, None
        if basis and basis.has_constant and not has_intercept:
            means, spreads = cls.scaling(values, True)
            spread[RESPONSE] = spreads[RESPONSE]
            line = means[RESPONSE] / spread[RESPONSE] * np.eye(len(basis.matrix))[0]
        scaled = (values[:, RESPONSE] - center[RESPONSE]) / spread[RESPONSE]
        sizes, gaps = measure(scaled), np.diff(np.unique(scaled[~np.isnan(scaled)]))
        typical = TYPICAL_FRACTION * min(sizes.overall, 1.0) ** 2
        # Noise is what is being estimated, so it gets the finest floor that the ties allow.
        step = min(sizes.resolution, np.median(gaps)) if gaps.size else 0.0
        rounding = float(step * 2 / 3) ** 2
        n_slopes = len(center) - TERMS - (has_intercept or line is not None)
        return cls(
            center=center,
            spread=spread,
            basis=unless_identity(basis.matrix) if basis else None,
            line=line,
            typical=typical,
            rounding=rounding,
            strength_median=STRENGTH_PER_SLOPE * max(n_slopes, 1),
        )

    @classmethod
    def for_one_line(cls, values: np.ndarray, has_intercept: bool) -> Self:
        """A prior so weak that it gives least squares' answers, in units of their residuals."""
        center, spread = cls.scaling(values, has_intercept)
        basis, is_flat, _ = cls.basis_of(values, center, spread)
        weak = cls(
            center=center, spread=spread, basis=basis, strength=1e-4, shape=0.5, typical=1e-4
        )
        rows, n_free = weak.standardise(values), len(values) - is_flat.sum()
        if not n_free:
            return weak
        line = np.zeros(len(basis))
        line[is_flat] = np.linalg.lstsq(rows[:, TERMS:][:, is_flat], rows[:, RESPONSE])[0]
        residuals = rows[:, RESPONSE] - rows[:, TERMS:] @ line
        noise = max(np.sqrt(residuals @ residuals / n_free), 1e-14)
        spread[RESPONSE] *= noise
        flat = replace(weak, strength=FLAT_WIDTH**-2, shape=FLAT_SHAPE, typical=FLAT_WIDTH**-2)
        return replace(flat, spread=spread, line=line / noise, is_flat=is_flat)

    def layout(self, columns: Sequence[Column]) -> Layout:
        n = len(columns) - TERMS
        if self.n_predictors != 1:
            raise ValueError("A normal response has one linear predictor.")
        learned = {
            "noise_shape": ((compiled.SHAPE, 0), ()),
            "noise_typical": ((compiled.TYPICAL, 0), ()),
        }
        known, shape = self.variance or 0.0, self.shape - self.n_flat / 2
        floor = self._floor + self.n_flat / 2 * self.typical  # keeps the inverse gamma's scale
        return self._layout(
            columns,
            own=[shape, self.typical, floor, self.typical, self.rounding, known],
            sizes=(compiled.cache_start(n), compiled.CENTER + n + n * (n + 1) // 2),
            parameters={} if known > 0 else {NOISE: ()},
            learned=learned if self.strength is None else {},
            latent=self.rounding > 0,
        )

    @cached_property
    def warp(self) -> Bounded | None:
        return next(iter(bounded_of(self.bounds)), None)

    @property
    def n_flat(self) -> int:
        return 0 if self.is_flat is None else int(self.is_flat.sum())

    @property
    def _floor(self) -> float:
        return max(SMALLEST_FRACTION, self.rounding / 16) if self.strength is None else 0.0

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        if self.variance:
            return [self._coefficients(scope, np.float64(self.variance))]
        shape, typical, rounding = np.array([self.shape, self.typical, self.rounding])
        if self.strength is None:
            shape = pm.LogNormal(scope.name("noise_shape"), np.log(shape), compiled.SHAPE_SIGMA)
            typical = log_normal(scope, "noise_typical", typical)
        noise = root_inverse_gamma(scope, NOISE, shape, self._floor + shape * typical, rounding)
        variance = (noise**2 - rounding)[:, None]
        if self.is_flat is not None:
            variance = pt.where(self.is_flat, 1 + self._line @ self._line, variance)
        return [self._coefficients(scope, variance), noise]

    def log_predictive(self, records: Matrix, prior: Matrix, values: Matrix) -> Matrix:
        """A Student-t about the posterior's line, wider by the row's leverage, plus rounding."""
        n, terms = prior.shape[1], values[:, TERMS:]
        cached = records[:, compiled.cache_start(n) :]
        whiteners = np.zeros((len(records), n, n))
        whiteners[:, *np.tril_indices(n)] = cached[:, compiled.CENTER + n :]
        errors = values[:, RESPONSE] - cached[:, compiled.CENTER : compiled.CENTER + n] @ terms.T
        stretch = 1 + ((whiteners @ terms.T) ** 2).sum(axis=1)
        if self.variance:
            variance = self.variance * stretch
            logs = -(errors**2 / variance + np.log(2 * np.pi * variance)) / 2
        else:
            shape, typical, floor = prior[[compiled.SHAPE, compiled.TYPICAL, compiled.FLOOR], 0]
            df = 2 * shape + records[:, [COUNT]]
            variance = stretch * 2 * (floor + shape * typical + cached[:, [compiled.RESIDUAL]]) / df
            scores, noise = np.nan_to_num(errors) / np.sqrt(variance), self.rounding / variance
            logs = log_student(scores[..., None], noise[..., None], df) - np.log(variance) / 2
        return np.where(np.isnan(errors), 0.0, logs)

    def _sigma(self, parameters: Sequence[Any]) -> Any:
        return np.sqrt(self.variance) if self.variance else parameters[1]

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        sigma = self._sigma(parameters)
        missing = pt.isnan(response := values[:, RESPONSE, None])
        scores = (pt.where(missing, 0.0, response) - values[:, TERMS:] @ parameters[0].T) / sigma
        return pt.where(missing, 0.0, -(scores**2 + LOG_2PI) / 2 - pt.log(sigma))

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        mean = (values[:, TERMS:] * parameters[0]).sum(axis=1)
        return values[:, RESPONSE].set(pm.Normal.dist(mean, self._sigma(parameters)))

    def prior_variance(self, atom: np.ndarray) -> float:
        return self.variance or max(atom[-1] ** 2 - self.rounding, 0.0)

    def means(self, rows: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        standardised = self.predictors(rows, scaled + self._line)[:, 0]
        return self.center[RESPONSE] + self.spread[RESPONSE] * standardised

    def global_fit(self, rows: np.ndarray) -> np.ndarray:
        rows = rows[~np.isnan(rows[:, RESPONSE])]
        return np.linalg.lstsq(rows[:, TERMS:], rows[:, RESPONSE])[0]
