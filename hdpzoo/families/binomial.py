"""Independent columns of successes in a known number of trials, each with a beta prior."""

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
from hdpzoo.kernels.draws import draw_log_gamma
from hdpzoo.kernels.exponentials import log_of_positive, times
from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import kernel

TRIALS, A, B = range(3)  # the rows of the prior
# After its count, a record holds the sum of log binomial coefficients and each column's successes.
LOG_CHOICES, SUCCESSES = 1, 2


@kernel
def _log_choose(trials: float, successes: float) -> float:
    """log C(trials, successes)."""
    if successes == 0 or successes == trials:
        return 0.0
    return log_rising(trials - successes + 1, successes) - math.lgamma(successes + 1)


@kernel
def _log_beta_ratio(a: float, b: float, successes: float, failures: float) -> float:
    """log B(a + successes, b + failures) / B(a, b)."""
    return (
        log_rising(a, successes) + log_rising(b, failures) - log_rising(a + b, successes + failures)
    )


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Add 1, log C(trials, x) and x."""
    record[COUNT] += sign
    for j in range(row.size):
        record[LOG_CHOICES] += sign * _log_choose(prior[TRIALS, j], row[j])
        record[SUCCESSES + j] += sign * row[j]


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Beta-binomial: Π C(trials, x) · B(a + x, b + trials − x) / B(a, b), at the posterior."""
    constant = 0.0
    for j in range(row.size):
        constant += _log_choose(prior[TRIALS, j], row[j])
    for k in range(out.size):
        count, log_part, product = records[k, COUNT] - (k == own), constant, 1.0
        for j in range(row.size):
            trials, successes = prior[TRIALS, j], records[k, SUCCESSES + j] - (k == own) * row[j]
            a, b = prior[A, j] + successes, prior[B, j] + (count * trials - successes)
            if trials > 1:
                log_part += _log_beta_ratio(a, b, row[j], trials - row[j])
            else:
                log_part, product = times(log_part, product, (a if row[j] else b) / (a + b))
        out[k] += log_part + log_of_positive(product)


def log_marginal(record: Vector, prior: Matrix) -> float:
    """Π C(trials, x) · Π B(a + successes, b + failures) / B(a, b)."""
    total = record[LOG_CHOICES]
    for j in range(prior.shape[1]):
        failures = record[COUNT] * prior[TRIALS, j] - record[SUCCESSES + j]
        total += _log_beta_ratio(prior[A, j], prior[B, j], record[SUCCESSES + j], failures)
    return total


def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """p ~ Beta(a + successes, b + failures), by way of its log odds."""
    for j in range(atom.size):
        failures = record[COUNT] * prior[TRIALS, j] - record[SUCCESSES + j]
        log_odds = draw_log_gamma(prior[A, j] + record[SUCCESSES + j], rng)
        log_odds -= draw_log_gamma(prior[B, j] + failures, rng)
        atom[j] = min(max(1 / (1 + math.exp(-log_odds)), 1e-300), 1 - 1e-15)


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """Π C(trials, x) · pˣ (1 − p)^(trials − x), over the cells that are present."""
    constants = np.empty(columns.shape[1])
    for j in range(columns.shape[0]):
        for i in range(columns.shape[1]):
            constants[i] = _log_choose(prior[TRIALS, j], columns[j, i])
        for k in range(atoms.shape[0]):
            log_failure = math.log1p(-atoms[k, j])
            log_odds, base = math.log(atoms[k, j]) - log_failure, prior[TRIALS, j] * log_failure
            for i in range(columns.shape[1]):
                value = columns[j, i]
                out[k, i] += base + value * log_odds + constants[i] if value == value else 0.0


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each missing cell from Binomial(trials, p)."""
    for i in range(labels.size):
        for j in range(values.shape[1]):
            if values[i, j] != values[i, j]:
                rows[i, j] = rng.binomial(int(prior[TRIALS, j]), atoms[labels[i], j])


@dataclass(frozen=True, eq=False)
class Binomial(Family):
    """Independent columns of successes, with parameter `p` ~ Beta(a, b).

    Parameters
    ----------
    trials
        The number of trials in every row: a whole number, or one per column.
    a, b : optional
        By default, 0.5.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([1, 0, 2, 9, 10], family=hz.Binomial(trials=10))
    """

    trials: ArrayLike | None = None
    a: ArrayLike | None = None
    b: ArrayLike | None = None

    kernels = Kernels(
        add, log_marginal, draw, log_likelihood, complete, log_predictive=log_predictive
    )

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        trials = per_column(self, "trials", np.nan, values.shape[1])
        if not is_count(trials).all():
            raise ValueError(f"`trials` of Binomial must be a whole number; got {self.trials!r}.")
        return is_count(values) & (values <= trials), f"whole numbers from 0 to {self.trials}"

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        a, b = (per_column(self, name, 0.5, len(columns)) for name in "ab")
        return replace(self, a=a, b=b)

    def layout(self, columns: Sequence[Column]) -> Layout:
        return Layout(
            prior=np.array([np.full(len(columns), self.trials), self.a, self.b]),
            n_statistics=2 + len(columns),
            parameters={"p": ("column",)},
        )

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        return [pm.Beta(scope.name("p"), self.a, self.b, dims=scope.dims("component", "column"))]

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [p] = parameters
        missing = pt.isnan(values)
        successes = pt.where(missing, 0.0, values)
        failures = pt.where(missing, 0.0, np.asarray(self.trials, float) - values)
        choices = pt.gammaln(successes + failures + 1) - pt.gammaln(successes + 1)
        constant = (choices - pt.gammaln(failures + 1)).sum(axis=1, keepdims=True)
        return successes @ pt.log(p).T + failures @ pt.log1p(-p).T + constant

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        return pm.Binomial.dist(np.asarray(self.trials, int), *parameters)
