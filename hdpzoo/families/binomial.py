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
from hdpzoo.families.base_measure import STRENGTH_MEDIAN, add_strength, update_base_measure
from hdpzoo.kernels.draws import draw_log_gamma
from hdpzoo.kernels.exponentials import log_of_positive, times
from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import fused, kernel

# The rows of the prior, which is Beta(A + s·MEAN, B + s·(1 − MEAN)) for the one STRENGTH s.
# Where TRIALS is zero, they are in a row's last cell.
TRIALS, A, B, MEAN, STRENGTH = range(5)
# After its count, a record holds the sum of log binomial coefficients, and then each column's
# successes and failures.
LOG_CHOICES, SUCCESSES, FAILURES = 1, 2, 3


@fused
def _trials(row: Vector, prior: Matrix, j: int) -> float:
    return prior[TRIALS, j] or row[row.size - 1]


@fused
def _shapes(prior: Matrix, j: int) -> tuple[float, float]:
    """The prior's a and b."""
    strength, mean = prior[STRENGTH, 0], prior[MEAN, j]
    return prior[A, j] + strength * mean, prior[B, j] + strength * (1 - mean)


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
    """Add 1, log C(trials, x), x and trials − x."""
    record[COUNT] += sign
    for j in range(prior.shape[1]):
        trials = _trials(row, prior, j)
        record[LOG_CHOICES] += sign * _log_choose(trials, row[j])
        record[SUCCESSES + 2 * j] += sign * row[j]
        record[FAILURES + 2 * j] += sign * (trials - row[j])


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Beta-binomial: Π C(trials, x) · B(a + x, b + trials − x) / B(a, b), at the posterior."""
    constant = 0.0
    for j in range(prior.shape[1]):
        constant += _log_choose(_trials(row, prior, j), row[j])
    for k in range(out.size):
        log_part, product = constant, 1.0
        for j in range(prior.shape[1]):
            (a, b), failures = _shapes(prior, j), _trials(row, prior, j) - row[j]
            a += max(records[k, SUCCESSES + 2 * j] - (k == own) * row[j], 0.0)
            b += max(records[k, FAILURES + 2 * j] - (k == own) * failures, 0.0)
            if row[j] + failures != 1:
                log_part += _log_beta_ratio(a, b, row[j], failures)
            else:
                log_part, product = times(log_part, product, (a if row[j] else b) / (a + b))
        out[k] += log_part + log_of_positive(product)


def log_marginal(record: Vector, prior: Matrix) -> float:
    """Π C(trials, x) · Π B(a + successes, b + failures) / B(a, b)."""
    total = record[LOG_CHOICES]
    for j in range(prior.shape[1]):
        a, b = _shapes(prior, j)
        total += _log_beta_ratio(a, b, record[SUCCESSES + 2 * j], record[FAILURES + 2 * j])
    return total


@kernel
def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """p ~ Beta(a + successes, b + failures), by way of its log odds."""
    for j in range(atom.size):
        a, b = _shapes(prior, j)
        log_odds = draw_log_gamma(a + record[SUCCESSES + 2 * j], rng)
        log_odds -= draw_log_gamma(b + record[FAILURES + 2 * j], rng)
        atom[j] = min(max(1 / (1 + math.exp(-log_odds)), 1e-300), 1 - 1e-15)


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """Π C(trials, x) · pˣ (1 − p)^(trials − x), over the cells that are present."""
    constants, trials = np.empty(columns.shape[1]), np.empty(columns.shape[1])
    for j in range(prior.shape[1]):
        for i in range(columns.shape[1]):
            trials[i] = prior[TRIALS, j] or columns[len(columns) - 1, i]
            constants[i] = _log_choose(trials[i], columns[j, i])
        for k in range(atoms.shape[0]):
            log_failure = math.log1p(-atoms[k, j])
            log_odds = math.log(atoms[k, j]) - log_failure
            for i in range(columns.shape[1]):
                term = trials[i] * log_failure + columns[j, i] * log_odds + constants[i]
                out[k, i] += term if term == term else 0.0


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each missing cell from Binomial(trials, p)."""
    for i in range(labels.size):
        for j in range(prior.shape[1]):
            if values[i, j] != values[i, j]:
                rows[i, j] = rng.binomial(int(_trials(rows[i], prior, j)), atoms[labels[i], j])


def update_atoms(
    records: Matrix, atoms: Matrix, labels: Vector, rows: Matrix, prior: Matrix, rng: Generator
) -> None:
    """Learn the prior with the probabilities integrated out, then draw them again."""
    sizes, means = np.empty(prior.shape[1]), np.empty(2 * prior.shape[1])
    for j in range(sizes.size):
        sizes[j], means[2 * j], means[2 * j + 1] = 2, prior[MEAN, j], 1 - prior[MEAN, j]
    counts = records[:, SUCCESSES:]
    prior[STRENGTH, 0] = update_base_measure(counts, sizes, means, prior[STRENGTH, 0], rng)
    for j in range(sizes.size):
        prior[MEAN, j] = means[2 * j]
    for k in range(len(atoms)):
        draw(records[k], prior, atoms[k], rng)


@dataclass(frozen=True, eq=False)
class Binomial(Family):
    """Independent columns of successes, with parameter `p` ~ Beta(a, b).

    Parameters
    ----------
    trials
        A whole number, one per column, or the name of the column that holds each row's. That
        column is taken as given.
    a, b : optional
        By default they are learned: their sum is `p_strength`, and the prior's mean `p_mean`. If
        only one is given, the other is 0.5.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([1, 0, 2, 9, 10], family=hz.Binomial(trials=10))
    >>> batters = {"hits": [12, 3, 40, 31], "at_bats": [45, 20, 160, 98]}
    >>> model = hz.dp_mixture(batters, family={"hits": hz.Binomial(trials="at_bats")})
    """

    trials: ArrayLike | str | None = None
    a: ArrayLike | None = None
    b: ArrayLike | None = None

    kernels = Kernels(
        add, log_marginal, draw, log_likelihood, complete, log_predictive=log_predictive
    )._replace(update_atoms=update_atoms)

    @property
    def given(self) -> list[str]:
        return [self.trials] if isinstance(self.trials, str) else []

    @property
    def _axis(self) -> str:
        return "successes" if self.given else "column"

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        trials = (
            values[:, -1:] if self.given else per_column(self, "trials", np.nan, values.shape[1])
        )
        if not (self.given or is_count(trials).all()):
            raise ValueError(f"`trials` of Binomial must be a whole number; got {self.trials!r}.")
        return is_count(values) & (values <= trials), f"whole numbers from 0 to {self.trials}"

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        for row in np.flatnonzero(np.isnan(values[:, -1]))[: len(self.given)]:
            raise ValueError(f"The trials, {self.trials!r}, are missing in row {row}.")
        if self.a is None and self.b is None:
            return self
        a, b = (per_column(self, name, 0.5, len(columns) - len(self.given)) for name in "ab")
        return replace(self, a=a, b=b)

    def layout(self, columns: Sequence[Column]) -> Layout:
        names = [column.name for column in columns[: len(columns) - len(self.given)]]
        prior, learned = np.zeros((STRENGTH + 1, len(names))), {}
        prior[TRIALS] = 0 if self.given else self.trials
        if self.a is None:
            prior[MEAN], prior[STRENGTH] = 0.5, STRENGTH_MEDIAN
            learned = {"p_mean": (MEAN, (self._axis,)), "p_strength": ((STRENGTH, 0), ())}
        else:
            prior[A], prior[B] = self.a, self.b
        axes = {self._axis: names} if self.given else {}
        n_counts, parameters = np.count_nonzero(prior[TRIALS] != 1), {"p": (self._axis,)}
        prices = 7.0 * n_counts, 90.0 * n_counts
        return Layout(prior, 2 + 2 * len(names), parameters, 0, axes, learned, prices=prices)

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        a, b = self.a, self.b
        if a is None:
            mean = pm.Beta(scope.name("p_mean"), 1.0, 1.0, dims=scope.dims(self._axis))
            strength = add_strength(scope.name("p_strength"))
            a, b = strength * mean, strength * (1 - mean)
        return [pm.Beta(scope.name("p"), a, b, dims=scope.dims("component", self._axis))]

    def _split(self, values: TensorVariable) -> tuple[TensorVariable, Any]:
        """The successes, and their trials."""
        if self.given:
            return values[:, :-1], values[:, -1:]
        return values, np.asarray(self.trials, float)

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [p], (values, trials) = parameters, self._split(values)
        missing = pt.isnan(values)
        successes, failures = (
            pt.where(missing, 0.0, values),
            pt.where(missing, 0.0, trials - values),
        )
        choices = pt.gammaln(successes + failures + 1) - pt.gammaln(successes + 1)
        constant = (choices - pt.gammaln(failures + 1)).sum(axis=1, keepdims=True)
        return successes @ pt.log(p).T + failures @ pt.log1p(-p).T + constant

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        trials = self._split(values)[1]
        drawn = pm.Binomial.dist(trials.astype("int64"), *parameters)
        return pt.concatenate([drawn, trials], axis=1) if self.given else drawn
