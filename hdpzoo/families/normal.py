"""Independent normal columns, each with a normal-inverse-gamma prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from numpy.typing import ArrayLike
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.distributions.custom import custom
from hdpzoo.families.base import Kernels, Layout, Scope, per_column
from hdpzoo.families.gaussian import (
    DEGREES,
    FIXED_SCALE,
    MEAN,
    NOISE,
    SCALE,
    SCALE_MEDIAN,
    STRENGTH,
    STRENGTH_MEDIAN,
    Gaussian,
)
from hdpzoo.families.students import log_student
from hdpzoo.kernels.exponentials import log_half_rising, log_of_positive
from hdpzoo.kernels.hyperparameters import update_scale
from hdpzoo.kernels.jit import fused, unrolled

LOG_2PI = math.log(2 * math.pi)

# A record holds the count, and each column's sum and sum of squares about the prior mean. It caches
# the predictive Student-t's log constant, the same for a row that is to be left out, and each
# column's posterior mean and inverse squared width.


@fused
def _posterior(record: np.ndarray, prior: np.ndarray, j: int) -> tuple[float, float, float]:
    """Column j's posterior mean, strength and scale."""
    strength = prior[STRENGTH, j] + record[0]
    shift = record[1 + 2 * j] / strength
    scatter = max(record[2 + 2 * j] - shift * record[1 + 2 * j], 0.0)
    return prior[MEAN, j] + shift, strength, prior[FIXED_SCALE, j] + prior[SCALE, j] + scatter / 2


@fused
def _times(log_part: float, product: float, factor: float) -> tuple[float, float]:
    """Multiply exp(log_part)·product by a factor, taking a log only when overflow is near."""
    if 1e-100 < product < 1e100 and 1e-200 < factor < 1e200:
        return log_part, product * factor
    return log_part + math.log(product) + math.log(factor), 1.0


def add(record: np.ndarray, row: np.ndarray, prior: np.ndarray, sign: float) -> None:
    record[0] += sign
    for j in range(row.size):
        centred = row[j] - prior[MEAN, j]
        record[1 + 2 * j] += sign * centred
        record[2 + 2 * j] += sign * centred * centred


def refresh(record: np.ndarray, prior: np.ndarray) -> None:
    width = prior.shape[1]
    cache, shape = record[1 + 2 * width :], prior[DEGREES, 0] + record[0] / 2
    log_part, product, log_own, own = 0.0, 1.0, 0.0, 1.0
    for j in range(width):
        mean, strength, scale = _posterior(record, prior, j)
        cache[2 + 2 * j] = mean
        cache[3 + 2 * j] = strength / (2 * scale * (strength + 1))
        log_part, product = _times(log_part, product, cache[3 + 2 * j] / math.pi)
        if record[0] > 0:
            factor = (
                (shape - 0.5) ** 2
                * _without_one(record, prior, j)
                / (2 * math.pi * scale * strength)
            )
            log_own, own = _times(log_own, own, factor)
    gammas = width * log_half_rising(shape)
    cache[0] = (log_part + log_of_positive(product)) / 2 + gammas
    cache[1] = (log_own + log_of_positive(own)) / 2 - gammas


@fused
def _without_one(record: np.ndarray, prior: np.ndarray, j: int) -> float:
    """Column j's strength with one row fewer."""
    return prior[STRENGTH, j] + (record[0] - 1)


@fused
def _log_predictive(
    width: int, records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    start = 1 + 2 * width
    for k in range(out.size):
        log_part, product = 0.0, 1.0
        for j in range(width):
            distance = (row[j] - records[k, start + 2 + 2 * j]) ** 2 * records[k, start + 3 + 2 * j]
            factor = 1 + distance
            if k == own:
                # Taking the row out multiplies the posterior scale by this.
                strength = _without_one(records[k], prior, j)
                factor = max(1 - distance * (strength + 2) / strength, 1e-16)
            log_part, product = _times(log_part, product, factor) if j else (0.0, factor)
        shape = prior[DEGREES, 0] + records[k, 0] / 2
        power = shape - 0.5 if k == own else -shape - 0.5
        out[k] += records[k, start + (k == own)] + power * (log_part + log_of_positive(product))


def log_predictive(
    records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    unrolled(_log_predictive, row.size, (records, row, prior, own, out))


def log_marginal(record: np.ndarray, prior: np.ndarray) -> float:
    width, count, prior_shape = prior.shape[1], record[0], prior[DEGREES, 0]
    shape = prior_shape + count / 2
    total = width * (math.lgamma(shape) - math.lgamma(prior_shape) - count * LOG_2PI / 2)
    for j in range(width):
        _, strength, scale = _posterior(record, prior, j)
        total += prior_shape * math.log(prior[FIXED_SCALE, j] + prior[SCALE, j])
        total += math.log(prior[STRENGTH, j] / strength) / 2 - shape * math.log(scale)
    return total


def draw(record: np.ndarray, prior: np.ndarray, atom: np.ndarray, rng: Generator) -> None:
    width = prior.shape[1]
    for j in range(width):
        mean, strength, scale = _posterior(record, prior, j)
        variance = scale / max(rng.standard_gamma(prior[DEGREES, 0] + record[0] / 2), 1e-100)
        atom[j] = mean + math.sqrt(variance / strength) * rng.standard_normal()
        atom[width + j] = math.sqrt(variance + prior[NOISE, j])


def log_likelihood(
    atoms: np.ndarray, columns: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
    width = columns.shape[0]
    for k in range(atoms.shape[0]):
        for j in range(width):
            mean, inverse = atoms[k, j], 1 / atoms[k, width + j]
            constant = math.log(inverse) - LOG_2PI / 2
            for i in range(columns.shape[1]):
                score = (columns[j, i] - mean) * inverse
                out[k, i] += constant - score * score / 2 if score == score else 0.0


@fused
def _latent_variance(atom: np.ndarray, prior: np.ndarray, j: int) -> float:
    return max(atom[prior.shape[1] + j] ** 2 - prior[NOISE, j], 1e-15 * prior[NOISE, j])


def complete(
    atoms: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    prior: np.ndarray,
    rows: np.ndarray,
    rng: Generator,
) -> None:
    for i in range(labels.size):
        atom = atoms[labels[i]]
        for j in range(values.shape[1]):
            value, noise = values[i, j], prior[NOISE, j]
            variance = _latent_variance(atom, prior, j)
            if value != value:
                rows[i, j] = atom[j] + math.sqrt(variance) * rng.standard_normal()
            elif noise > 0:
                trust = variance / (variance + noise)
                spread = math.sqrt(trust * noise)
                rows[i, j] = atom[j] + trust * (value - atom[j]) + spread * rng.standard_normal()


def learn(atoms: np.ndarray, prior: np.ndarray, rng: Generator) -> None:
    n_atoms = atoms.shape[0]
    for j in range(prior.shape[1]):
        precisions, distances = 0.0, 0.0
        for k in range(n_atoms):
            precision = 1 / _latent_variance(atoms[k], prior, j)
            precisions += precision
            distances += precision * (atoms[k, j] - prior[MEAN, j]) ** 2
        if prior[SCALE_MEDIAN, j] > 0:
            power, floor = n_atoms * prior[DEGREES, 0], prior[FIXED_SCALE, j]
            prior[SCALE, j] = update_scale(
                prior[SCALE, j], prior[SCALE_MEDIAN, j], power, precisions, floor, rng
            )
        if prior[STRENGTH_MEDIAN, j] > 0:
            prior[STRENGTH, j] = update_scale(
                prior[STRENGTH, j], prior[STRENGTH_MEDIAN, j], n_atoms / 2, distances / 2, 0.0, rng
            )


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


@dataclass(frozen=True, eq=False)
class Normal(Gaussian):
    """Independent normal columns, with parameters `mu` and `sigma`.

    σ² ~ InverseGamma(shape, scale) and μ ~ N(mean, σ² / mean_strength). What is given is in the
    data's units, as a number or one per column, and is held fixed.

    Parameters
    ----------
    mean : optional
        By default, each column's median.
    mean_strength : optional
        By default, learned.
    shape : float, optional
        By default, 2.
    scale : optional
        By default, learned.
    resolution : optional
        The step to which values were rounded. (⅔·resolution)² is added to each σ². By default it
        is found from the tied values, or is zero if `scale` is given.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([9.2, 19.5, 20.1, 33.0], family=hz.Normal(20, 0.01, 2, 1))
    """

    mean: ArrayLike | None = None
    mean_strength: ArrayLike | None = None
    shape: float | None = None
    scale: ArrayLike | None = None

    kernels = Kernels(
        add, log_marginal, draw, log_likelihood, complete, refresh, log_predictive, learn
    )

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        width = len(columns)
        settings, floor, variance = self._defaults(values, self.scale is None)
        [shape] = per_column(self, "shape", 2.0, 1)
        if self.mean_strength is not None:
            settings["mean_strength"] = per_column(self, "mean_strength", None, width)
        if self.scale is None:
            settings["scale_median"] = shape * variance
        scale = per_column(self, "scale", shape * floor, width)
        return replace(self, shape=float(shape), scale=scale, **settings)

    def layout(self, columns: Sequence[Column]) -> Layout:
        return Layout(
            prior=self._prior(self.mean, self.mean_strength, self.shape, self.scale),
            n_statistics=1 + 2 * len(columns),
            n_cached=2 + 2 * len(columns),
            parameters={"mu": ("column",), "sigma": ("column",)},
            learned=self._learned(self.mean_strength, ("column",)),
            latent=bool(self.noise.any()),
        )

    def log_predictive(
        self, records: np.ndarray, prior: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """A Student-t for each cell that is present, plus its rounding."""
        cached = records[:, None, 3 + 2 * values.shape[1] :]
        df = 2 * prior[DEGREES, 0] + records[:, :1, None]
        means, precisions = cached[..., 0::2], df * cached[..., 1::2]
        scores = np.nan_to_num(values - means) * np.sqrt(precisions)
        logs = log_student(scores[..., None], (self.noise * precisions)[..., None], df)
        return (logs + np.log(precisions) / 2).sum(axis=-1, where=~np.isnan(values))

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        learned_scale, strength = self._hyperpriors(scope, self.mean_strength, ("column",))
        shape, noise = np.float64(self.shape), self.noise
        dims = scope.dims("component", "column")

        def logp(sigma: TensorVariable, scale: TensorVariable) -> TensorVariable:
            variance = sigma**2 - noise
            density = shape * pt.log(scale / variance) - scale / variance - math.lgamma(shape)
            return pt.where(
                (variance > 0) & (sigma > 0), density + pt.log(2 * sigma / variance), -np.inf
            )

        sigma = custom(
            scope.name("sigma"),
            pt.broadcast_to(self.scale + learned_scale, scope.shape("component", "column")),
            label="RootInverseGamma",
            draw=lambda scale: pt.sqrt(pm.InverseGamma.dist(shape, scale) + noise),
            logp=logp,
            start=lambda scale: pt.sqrt(scale / shape + noise),
            default_transform=LogExcessVariance(noise),
            dims=dims,
        )
        mu = pm.Normal(
            scope.name("mu"), self.mean, pt.sqrt((sigma**2 - noise) / strength), dims=dims
        )
        return mu, sigma

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        mu, sigma = parameters
        missing = pt.isnan(values)[:, None]
        scores = (pt.where(missing, 0.0, values[:, None]) - mu) / sigma
        return pt.where(missing, 0.0, -(scores**2 + LOG_2PI) / 2 - pt.log(sigma)).sum(axis=-1)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        return pm.Normal.dist(*parameters)
