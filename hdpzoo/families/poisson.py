"""Independent count columns, each with a gamma prior on its rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable
from scipy.special import gammaln

from hdpzoo.data.columns import Column
from hdpzoo.families.base import (
    COUNT,
    Family,
    Kernels,
    Layout,
    Matrix,
    Scope,
    Vector,
    is_count,
    per_column,
)
from hdpzoo.families.gaussian import log_normal
from hdpzoo.kernels.draws import draw_log_gamma
from hdpzoo.kernels.factorials import log_factorial
from hdpzoo.kernels.hyperparameters import slice_sample, update_scale
from hdpzoo.kernels.jit import fused, kernel

# The rows of the prior. The one LEARNED_SHAPE and each column's MEAN stand in for the first two.
SHAPE, RATE, LEARNED_SHAPE, MEAN, MEAN_MEDIAN = range(5)
SHAPE_SIGMA = 1.0  # of its logarithm, whose mean is zero
# After its count, a record holds the sum of log factorials and each column's total. It caches each
# column's `_constant`, then each one's log(rate + 1).
LOG_FACTORIALS, TOTALS = 1, 2


@fused
def _gamma(prior: Matrix, j: int) -> tuple[float, float]:
    """Column j's shape₀ and rate₀."""
    shape = prior[LEARNED_SHAPE, 0]
    return (shape, shape / prior[MEAN, j]) if shape else (prior[SHAPE, j], prior[RATE, j])


@fused
def _constant(shape: float, rate: float) -> float:
    """log (rate / (rate + 1))^shape / Γ(shape), the part of the predictive that is free of x."""
    return -shape * math.log1p(1 / rate) - math.lgamma(shape)


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Add 1, log x! and x."""
    record[COUNT] += sign
    for j in range(row.size):
        record[LOG_FACTORIALS] += sign * log_factorial(row[j])
        record[TOTALS + j] += sign * row[j]


def refresh(record: Vector, prior: Matrix) -> None:
    """Cache the predictive, at the posterior's shape = shape₀ + Σx and rate = rate₀ + n."""
    n = prior.shape[1]
    constants, slopes = TOTALS + n, TOTALS + 2 * n
    for j in range(n):
        a, b = _gamma(prior, j)
        shape, rate = a + record[TOTALS + j], b + record[COUNT]
        record[constants + j], record[slopes + j] = _constant(shape, rate), math.log1p(rate)


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Negative binomial: Π constant · Γ(shape + x) / ((rate + 1)ˣ x!)."""
    constants, slopes = TOTALS + row.size, TOTALS + 2 * row.size
    for j in range(row.size):
        value, divisor, (a, b) = row[j], log_factorial(row[j]), _gamma(prior, j)
        for k in range(out.size):
            shape = a + (records[k, TOTALS + j] - (k == own) * value)
            constant, slope = records[k, constants + j], records[k, slopes + j]
            if k == own:
                rate = b + (records[k, COUNT] - 1)
                constant, slope = _constant(shape, rate), math.log1p(rate)
            out[k] += constant + math.lgamma(shape + value) - value * slope - divisor


def log_marginal(record: Vector, prior: Matrix) -> float:
    """Π Γ(shape) / Γ(shape₀) · rate₀^shape₀ / rate^shape, over Π x!."""
    total = -record[LOG_FACTORIALS]
    for j in range(prior.shape[1]):
        a, b = _gamma(prior, j)
        shape, rate = a + record[TOTALS + j], b + record[COUNT]
        total += math.lgamma(shape) - shape * math.log(rate)
        total -= math.lgamma(a) - a * math.log(b)
    return total


def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """λ ~ Gamma(shape₀ + Σx, rate₀ + n)."""
    for j in range(atom.size):
        a, b = _gamma(prior, j)
        gamma = math.exp(draw_log_gamma(a + record[TOTALS + j], rng))
        atom[j] = max(gamma / (b + record[COUNT]), 1e-300)


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """Π λˣ exp(−λ) / x!, over the cells that are present."""
    log_factorials = np.empty(columns.shape[1])
    for j in range(columns.shape[0]):
        for i in range(columns.shape[1]):
            log_factorials[i] = log_factorial(columns[j, i])
        for k in range(atoms.shape[0]):
            rate, log_rate = atoms[k, j], math.log(atoms[k, j])
            for i in range(columns.shape[1]):
                value = columns[j, i]
                out[k, i] += value * log_rate - rate - log_factorials[i] if value == value else 0.0


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each missing cell from Poisson(λ)."""
    for i in range(labels.size):
        for j in range(values.shape[1]):
            if values[i, j] != values[i, j]:
                rows[i, j] = rng.poisson(atoms[labels[i], j])


@kernel
def _shape_density(log_value: float, given: tuple[int, float]) -> float:
    """The log prior of log a, and log Π aᵃ (λ/m)ᵃ exp(−aλ/m) / Γ(a), from Σ log(λ/m) − λ/m."""
    (count, total), shape = given, math.exp(log_value)
    prior = -((log_value / SHAPE_SIGMA) ** 2) / 2
    return prior + count * (shape * log_value - math.lgamma(shape)) + shape * total


def learn(atoms: Matrix, prior: Matrix, rng: Generator) -> None:
    """Slice-sample (Neal 2003) each column's mean m given its rates, and then the common shape."""
    shape, total = prior[LEARNED_SHAPE, 0], 0.0
    for j in range(prior.shape[1]):
        rates, logs = 0.0, 0.0
        for k in range(len(atoms)):
            rates, logs = rates + atoms[k, j], logs + math.log(atoms[k, j])
        start, median = 1 / prior[MEAN, j], 1 / prior[MEAN_MEDIAN, j]
        inverse = update_scale(start, median, shape * len(atoms), shape * rates, 0.0, rng)
        prior[MEAN, j] = 1 / inverse
        total += logs + len(atoms) * math.log(inverse) - rates * inverse
    new = slice_sample(_shape_density, (atoms.size, total), math.log(shape), rng)
    prior[LEARNED_SHAPE, 0] = math.exp(new)


@dataclass(frozen=True, eq=False)
class Poisson(Family):
    """Independent count columns, with parameter `rate` ~ Gamma(shape, rate).

    If neither is given, the prior is learned: a common `rate_shape`, and each column's `rate_mean`.

    Parameters
    ----------
    shape : optional
        A number, or one per column. Beside a `rate`, 1 by default.
    rate : optional
        Beside a `shape`, by default the value that puts the prior's mean at the column's.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([0, 2, 1, 14, 17], family=hz.Poisson(shape=1, rate=0.1))
    """

    shape: ArrayLike | None = None
    rate: ArrayLike | None = None
    mean_median: ArrayLike | None = field(default=None, kw_only=True, repr=False)

    kernels = Kernels(
        add, log_marginal, draw, log_likelihood, complete, refresh, log_predictive, learn
    )

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return is_count(values), "whole numbers from zero"

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        shape = per_column(self, "shape", 1.0, len(columns))
        mean = (np.nansum(values, axis=0) + 0.5) / np.isfinite(values).sum(axis=0)
        if self.shape is None and self.rate is None:
            return replace(self, mean_median=mean)
        return replace(self, shape=shape, rate=per_column(self, "rate", shape / mean, len(columns)))

    def layout(self, columns: Sequence[Column]) -> Layout:
        prior, learned = np.zeros((MEAN_MEDIAN + 1, len(columns))), {}
        if self.shape is None:
            prior[LEARNED_SHAPE], prior[MEAN:] = 1.0, self.mean_median
            learned = {"rate_mean": (MEAN, ("column",)), "rate_shape": ((LEARNED_SHAPE, 0), ())}
        else:
            prior[SHAPE], prior[RATE] = self.shape, self.rate
        return Layout(
            prior=prior,
            learned=learned,
            n_statistics=2 + len(columns),
            n_cached=2 * len(columns),
            parameters={"rate": ("column",)},
        )

    def log_predictive(self, records: Matrix, prior: Matrix, values: Matrix) -> Matrix:
        """A negative binomial for each cell that is present."""
        shape, rate = np.transpose([_gamma(prior, j) for j in range(values.shape[1])])
        shape = shape + records[:, None, TOTALS : TOTALS + values.shape[1]]
        rate = rate + records[:, COUNT, None, None]
        logs = gammaln(shape + values) - gammaln(shape) - gammaln(values + 1)
        return np.nansum(logs - shape * np.log1p(1 / rate) - values * np.log1p(rate), axis=-1)

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        shape, rate, dims = self.shape, self.rate, scope.dims("component", "column")
        if shape is None:
            shape = pm.LogNormal(scope.name("rate_shape"), 0.0, np.float64(SHAPE_SIGMA))
            rate = shape / log_normal(scope, "rate_mean", self.mean_median, "column")
        return [pm.Gamma(scope.name("rate"), shape, rate, dims=dims)]

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [rate] = parameters
        present = ~pt.isnan(values)
        counts = pt.where(present, values, 0.0)
        constant = pt.gammaln(counts + 1).sum(axis=1, keepdims=True)
        return counts @ pt.log(rate).T - present.astype("float64") @ rate.T - constant

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        return pm.Poisson.dist(*parameters)
