"""Independent count columns, each with a gamma prior on its rate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable
from scipy.special import gammaln

from hdpzoo.data.columns import Column
from hdpzoo.families.base import Family, Kernels, Layout, Scope, is_count, per_column
from hdpzoo.kernels.draws import draw_log_gamma
from hdpzoo.kernels.factorials import log_factorial

SHAPE, RATE = range(2)

# A record holds the count, the sum of log factorials, and each column's total. For each column it
# caches the log probability of a zero, less log Γ(shape), and the log of the rate plus one.


def add(record: np.ndarray, row: np.ndarray, prior: np.ndarray, sign: float) -> None:
    record[0] += sign
    for j in range(row.size):
        record[1] += sign * log_factorial(row[j])
        record[2 + j] += sign * row[j]


def refresh(record: np.ndarray, prior: np.ndarray) -> None:
    width = prior.shape[1]
    cache = record[2 + width :]
    for j in range(width):
        shape, rate = prior[SHAPE, j] + record[2 + j], prior[RATE, j] + record[0]
        cache[2 * j] = -shape * math.log1p(1 / rate) - math.lgamma(shape)
        cache[2 * j + 1] = math.log1p(rate)


def log_predictive(
    records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    for j in range(row.size):
        value, cached = row[j], 2 + row.size + 2 * j
        divisor = log_factorial(value)
        for k in range(out.size):
            total, constant, slope = records[k, 2 + j], records[k, cached], records[k, cached + 1]
            if k == own:
                total, rate = total - value, prior[RATE, j] + (records[k, 0] - 1)
                shape = prior[SHAPE, j] + total
                constant = -shape * math.log1p(1 / rate) - math.lgamma(shape)
                slope = math.log1p(rate)
            rising = math.lgamma(prior[SHAPE, j] + total + value)
            out[k] += constant + rising - value * slope - divisor


def log_marginal(record: np.ndarray, prior: np.ndarray) -> float:
    total = -record[1]
    for j in range(prior.shape[1]):
        shape, rate = prior[SHAPE, j] + record[2 + j], prior[RATE, j] + record[0]
        total += math.lgamma(shape) - shape * math.log(rate)
        total -= math.lgamma(prior[SHAPE, j]) - prior[SHAPE, j] * math.log(prior[RATE, j])
    return total


def draw(record: np.ndarray, prior: np.ndarray, atom: np.ndarray, rng: Generator) -> None:
    for j in range(atom.size):
        gamma = math.exp(draw_log_gamma(prior[SHAPE, j] + record[2 + j], rng))
        atom[j] = max(gamma / (prior[RATE, j] + record[0]), 1e-300)


def log_likelihood(
    atoms: np.ndarray, columns: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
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
    atoms: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    prior: np.ndarray,
    rows: np.ndarray,
    rng: Generator,
) -> None:
    for i in range(labels.size):
        for j in range(values.shape[1]):
            if values[i, j] != values[i, j]:
                rows[i, j] = rng.poisson(atoms[labels[i], j])


@dataclass(frozen=True, eq=False)
class Poisson(Family):
    """Independent count columns, with parameter `rate` ~ Gamma(shape, rate).

    Parameters
    ----------
    shape : optional
        A number, or one per column. By default, 1.
    rate : optional
        By default, the value that puts the prior's mean at the column's.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([0, 2, 1, 14, 17], family=hz.Poisson(shape=1, rate=0.1))
    """

    shape: ArrayLike | None = None
    rate: ArrayLike | None = None

    kernels = Kernels(add, log_marginal, draw, log_likelihood, complete, refresh, log_predictive)

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return is_count(values), "whole numbers from zero"

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        shape = per_column(self, "shape", 1.0, len(columns))
        mean = (np.nansum(values, axis=0) + 0.5) / np.isfinite(values).sum(axis=0)
        return replace(self, shape=shape, rate=per_column(self, "rate", shape / mean, len(columns)))

    def layout(self, columns: Sequence[Column]) -> Layout:
        return Layout(
            prior=np.array([self.shape, self.rate]),
            n_statistics=2 + len(columns),
            n_cached=2 * len(columns),
            parameters={"rate": ("column",)},
        )

    def log_predictive(
        self, records: np.ndarray, prior: np.ndarray, values: np.ndarray
    ) -> np.ndarray:
        """A negative binomial for each cell that is present."""
        shape = prior[SHAPE] + records[:, None, 2 : 2 + values.shape[1]]
        rate = prior[RATE] + records[:, None, :1]
        logs = gammaln(shape + values) - gammaln(shape) - gammaln(values + 1)
        return np.nansum(logs - shape * np.log1p(1 / rate) - values * np.log1p(rate), axis=-1)

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        dims = scope.dims("component", "column")
        return [pm.Gamma(scope.name("rate"), self.shape, self.rate, dims=dims)]

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [rate] = parameters
        present = ~pt.isnan(values)
        counts = pt.where(present, values, 0.0)
        constant = pt.gammaln(counts + 1).sum(axis=1, keepdims=True)
        return counts @ pt.log(rate).T - present.astype("float64") @ rate.T - constant

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        return pm.Poisson.dist(*parameters)
