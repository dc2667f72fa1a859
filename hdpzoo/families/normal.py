"""Independent normal columns, each with a normal-inverse-gamma prior.

Given a cluster's rows, a column's posterior has a mean m, a strength κ, a shape a and a scale b.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba.extending import register_jitable
from numpy.random import Generator
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.families import gaussian
from hdpzoo.families.base import COUNT, WIDTH, Kernels, Layout, Matrix, Scope, Vector, per_column
from hdpzoo.families.gaussian import DEGREES, FIXED_SCALE, MEAN, NOISE, SCALE, STRENGTH, Gaussian
from hdpzoo.families.students import log_student
from hdpzoo.kernels.exponentials import LOG_2PI, log_half_rising, log_of_positive, times
from hdpzoo.kernels.jit import fused

SUMS = 1  # each column's sum about the prior mean follows the count


class Offsets(NamedTuple):
    """Where the other parts of a record start. The cache begins at `constant`."""

    squares: int  # each column's sum of squares about the prior mean
    constant: int  # the log of the predictive's constant factor
    own_constant: int  # the same, for a row that is to be left out
    centers: int  # each column's m
    precisions: int  # each column's κ / (2b (κ + 1))


@register_jitable
def _offsets(n: int) -> Offsets:
    cache = SUMS + 2 * n
    return Offsets(SUMS + n, cache, cache + 1, cache + 2, cache + 2 + n)


@fused
def _posterior(record: Vector, prior: Matrix, j: int) -> tuple[float, float, float]:
    """Column j's m = m₀ + Σx / κ, κ = κ₀ + n and b = b₀ + (Σx² − (Σx)² / κ) / 2."""
    strength = prior[STRENGTH, j] + record[COUNT]
    shift = record[SUMS + j] / strength
    scatter = max(record[_offsets(prior.shape[1]).squares + j] - shift * record[SUMS + j], 0.0)
    return prior[MEAN, j] + shift, strength, prior[FIXED_SCALE, j] + prior[SCALE, j] + scatter / 2


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Add 1, x and x², with x measured from the prior mean."""
    record[COUNT] += sign
    for j in range(row.size):
        centred = row[j] - prior[MEAN, j]
        record[SUMS + j] += sign * centred
        record[_offsets(row.size).squares + j] += sign * centred * centred


def refresh(record: Vector, prior: Matrix) -> None:
    """Cache the predictive, whose constant is Π Γ(a + ½) / Γ(a) · √(precision / π)."""
    n, shape = prior.shape[1], prior[DEGREES, 0] + record[COUNT] / 2
    to = _offsets(n)
    log_part, product, log_own, own = 0.0, 1.0, 0.0, 1.0
    for j in range(n):
        mean, strength, scale = _posterior(record, prior, j)
        precision = strength / (2 * scale * (strength + 1))
        record[to.centers + j], record[to.precisions + j] = mean, precision
        log_part, product = times(log_part, product, precision / math.pi)
        if record[COUNT] > 0:
            fewer = prior[STRENGTH, j] + (record[COUNT] - 1)
            factor = (shape - 0.5) ** 2 * fewer / (2 * math.pi * scale * strength)
            log_own, own = times(log_own, own, factor)
    gammas = n * log_half_rising(shape)
    record[to.constant] = (log_part + log_of_positive(product)) / 2 + gammas
    record[to.own_constant] = (log_own + log_of_positive(own)) / 2 - gammas


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Student-t: constant · Π (1 + precision · (x − m)²)^(−a − ½)."""
    n = WIDTH or row.size
    to = _offsets(n)
    for k in range(out.size):
        log_part, product = 0.0, 1.0
        for j in range(n):
            distance = (row[j] - records[k, to.centers + j]) ** 2 * records[k, to.precisions + j]
            factor = 1 + distance
            if k == own:
                # Taking the row out multiplies b by this.
                fewer = prior[STRENGTH, j] + (records[k, COUNT] - 1)
                factor = max(1 - distance * (fewer + 2) / fewer, 1e-16)
            log_part, product = times(log_part, product, factor) if j else (0.0, factor)
        shape = prior[DEGREES, 0] + records[k, COUNT] / 2
        constant = records[k, to.own_constant if k == own else to.constant]
        power = shape - 0.5 if k == own else -shape - 0.5
        out[k] += constant + power * (log_part + log_of_positive(product))


def log_marginal(record: Vector, prior: Matrix) -> float:
    """Π Γ(a) / Γ(a₀) · b₀^a₀ / b^a · √(κ₀ / κ) · (2π)^(−n/2), where a = a₀ + n / 2."""
    width, count, prior_shape = prior.shape[1], record[COUNT], prior[DEGREES, 0]
    shape = prior_shape + count / 2
    total = width * (math.lgamma(shape) - math.lgamma(prior_shape) - count * LOG_2PI / 2)
    for j in range(width):
        _, strength, scale = _posterior(record, prior, j)
        total += prior_shape * math.log(prior[FIXED_SCALE, j] + prior[SCALE, j])
        total += math.log(prior[STRENGTH, j] / strength) / 2 - shape * math.log(scale)
    return total


def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """v ~ InverseGamma(a, b), μ ~ N(m, v / κ) and σ² = v + noise."""
    mu, sigma = atom, atom[prior.shape[1] :]
    for j in range(sigma.size):
        mean, strength, scale = _posterior(record, prior, j)
        variance = scale / max(rng.standard_gamma(prior[DEGREES, 0] + record[COUNT] / 2), 1e-100)
        mu[j] = mean + math.sqrt(variance / strength) * rng.standard_normal()
        sigma[j] = math.sqrt(variance + prior[NOISE, j])


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """Π N(x; μ, σ²), over the cells that are present."""
    for k in range(atoms.shape[0]):
        mu, sigma = atoms[k], atoms[k, columns.shape[0] :]
        for j in range(sigma.size):
            mean, inverse = mu[j], 1 / sigma[j]
            constant = math.log(inverse) - LOG_2PI / 2
            for i in range(columns.shape[1]):
                score = (columns[j, i] - mean) * inverse
                out[k, i] += constant - score * score / 2 if score == score else 0.0


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each latent value from N(μ, v), given its rounded value if that is present."""
    for i in range(labels.size):
        mu, sigma = atoms[labels[i]], atoms[labels[i], values.shape[1] :]
        for j in range(sigma.size):
            value, noise = values[i, j], prior[NOISE, j]
            variance = gaussian.latent_variance(sigma[j], noise)
            if value != value:
                rows[i, j] = mu[j] + math.sqrt(variance) * rng.standard_normal()
            elif noise > 0:
                rows[i, j] = gaussian.draw_latent(value, mu[j], variance, noise, rng)


def learn(atoms: Matrix, prior: Matrix, rng: Generator) -> None:
    """Slice-sample (Neal 2003) each column's b₀ given Σ 1/v, and its κ₀ given Σ (μ − m₀)² / v."""
    n_atoms, n = atoms.shape[0], prior.shape[1]
    for j in range(n):
        precisions, distances = 0.0, 0.0
        for k in range(n_atoms):
            mu, sigma = atoms[k, j], atoms[k, n + j]
            precision = 1 / gaussian.latent_variance(sigma, prior[NOISE, j])
            precisions += precision
            distances += precision * (mu - prior[MEAN, j]) ** 2
        power = n_atoms * prior[DEGREES, 0]
        gaussian.learn_scale(prior, j, power, precisions, prior[FIXED_SCALE, j], rng)
        gaussian.learn_strength(prior, j, n_atoms, distances, rng)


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

    def log_predictive(self, records: Matrix, prior: Matrix, values: Matrix) -> Matrix:
        """A Student-t for each cell that is present, plus its rounding."""
        to, df = _offsets(values.shape[1]), 2 * prior[DEGREES, 0] + records[:, COUNT, None, None]
        means = records[:, None, to.centers : to.precisions]
        precisions = df * records[:, None, to.precisions :]
        scores = np.nan_to_num(values - means) * np.sqrt(precisions)
        logs = log_student(scores[..., None], (self.noise * precisions)[..., None], df)
        return (logs + np.log(precisions) / 2).sum(axis=-1, where=~np.isnan(values))

    def readable(self, *parameters: np.ndarray) -> Sequence[np.ndarray]:
        return self._in_data_units(*parameters)

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        learned_scale, strength = self._hyperpriors(scope, self.mean_strength, ("column",))
        shape, scale, noise = np.float64(self.shape), self.scale + learned_scale, self.noise
        sigma = gaussian.root_inverse_gamma(scope, "sigma", shape, scale, noise, "column")
        spread, dims = pt.sqrt((sigma**2 - noise) / strength), scope.dims("component", "column")
        return pm.Normal(scope.name("mu"), self.mean, spread, dims=dims), sigma

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        mu, sigma = parameters
        missing = pt.isnan(values)[:, None]
        scores = (pt.where(missing, 0.0, values[:, None]) - mu) / sigma
        return pt.where(missing, 0.0, -(scores**2 + LOG_2PI) / 2 - pt.log(sigma)).sum(axis=-1)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        return pm.Normal.dist(*parameters)
