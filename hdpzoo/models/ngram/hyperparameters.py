"""The concentration and discount of one context length, given the seating.

A seating's probability depends on three histograms, each a few hundred entries long however large
the corpus: of the restaurants' customers, of their tables, and of the tables' sizes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.hyperparameters import Prior, log_openings, log_prior, log_rising, slice_sample
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.models.ngram.franchise import Franchise

LOG_CONCENTRATION_PRIOR = (1.0, 2.0)  # by default normal, with this mean and standard deviation


class Tally(NamedTuple):
    """Distinct values, and how often each occurs with each choice of concentration."""

    values: np.ndarray
    counts: np.ndarray  # (value, choice)


class Level(NamedTuple):
    """What the restaurants of one context length say about their hyperparameters."""

    customers: Tally
    tables: Tally
    sizes: Tally


@compiled
def tally(values: np.ndarray, choices: np.ndarray, n_choices: int) -> Tally:
    """Count the values above one, as only they matter. With one choice, `choices` is not read."""
    largest = 1
    for value in values:
        largest = max(largest, int(value))
    histogram = np.zeros(largest + 1, np.int32)
    for value in values:
        if value > 1:
            histogram[value] += 1
    distinct = np.nonzero(histogram)[0]
    counts = np.zeros((distinct.size, n_choices))
    for rank, value in enumerate(distinct):
        counts[rank, 0], histogram[value] = histogram[value] * (n_choices == 1), rank
    if n_choices > 1:
        for i in range(values.size):
            if values[i] > 1:
                counts[histogram[values[i]], choices[i]] += 1
    return Tally(distinct, counts)


@compiled
def describe(
    franchise: Franchise, length: int, sizes: np.ndarray, choices: np.ndarray, n_choices: int
) -> Level:
    """The histograms of one context length. `sizes` is by slot, and `choices` by restaurant."""
    first, last = franchise.starts[length], franchise.starts[length + 1]
    customers, tables = np.empty(last - first, np.int32), np.empty(last - first, np.int32)
    for row in range(first, last):
        customers[row - first] = franchise.restaurants[row]["customers"]
        tables[row - first] = franchise.restaurants[row]["tables"]
    own = choices[first:last]
    return Level(
        tally(customers, own, n_choices),
        tally(tables, own, n_choices),
        tally(sizes[franchise.slots[length] : franchise.slots[length + 1]], own, 1),
    )


@kernel
def _log_opened(tables: Tally, choice: int, concentration: float, discount: float) -> float:
    """Σ_u log ∏_{0<k<t_u} (c + k·d), over the restaurants with one choice of c."""
    total = 0.0
    for i in range(tables.values.size):
        count = tables.counts[i, choice]
        if count > 0:
            total += count * log_openings(tables.values[i], 1, concentration, discount)
    return total


@kernel
def log_products(counted: Tally, choice: int, base: float) -> float:
    """The sum, over the counted values n, of log base·(base + 1)···(base + n − 2)."""
    total = 0.0
    for i in range(counted.values.size):
        count = counted.counts[i, choice]
        if count > 0:
            total += count * log_rising(base, counted.values[i] - 1.0)
    return total


@kernel
def _log_discounted(level: Level, concentrations: np.ndarray, discount: float) -> float:
    """The terms of `log_seating` that involve d."""
    total = log_products(level.sizes, 0, 1.0 - discount)
    for choice, concentration in enumerate(concentrations):
        total += _log_opened(level.tables, choice, concentration, discount)
    return total


@kernel
def log_seating(level: Level, concentrations: np.ndarray, discount: float) -> float:
    """The log probability of the partitions of all these restaurants' customers into tables.

    Each gives ∏_{0<k<t} (c + k·d) / ∏_{0<i<n} (c + i), and each table of size s ∏_{0<i<s} (i − d).
    """
    total = _log_discounted(level, concentrations, discount)
    for choice, concentration in enumerate(concentrations):
        total -= log_products(level.customers, choice, concentration + 1.0)
    return total


@kernel
def _concentration_density(log_value: float, given: tuple[Prior, Level, float]) -> float:
    """The log conditional of log c."""
    prior, level, discount = given
    value = math.exp(log_value)
    opened = _log_opened(level.tables, 0, value, discount)
    return log_prior(prior, log_value) + opened - log_products(level.customers, 0, value + 1.0)


@kernel
def _discount_density(log_value: float, given: tuple[Prior, Level, np.ndarray]) -> float:
    """The log conditional of log d."""
    prior, level, concentrations = given
    if log_value >= 0.0:
        return -np.inf
    return log_prior(prior, log_value) + _log_discounted(level, concentrations, math.exp(log_value))


@kernel
def update_level(
    level: Level,
    concentrations: np.ndarray,
    discount: float,
    priors: tuple[Prior, Prior],
    rounds: int,
    rng: Generator,
) -> float:
    """Slice-sample the concentration in place, and return a new discount, each if it has a prior.

    With a choice of concentrations, they must be fixed.
    """
    for _ in range(rounds):
        if priors[0].knots.size:
            start, given = math.log(concentrations[0]), (priors[0], level, discount)
            concentrations[0] = math.exp(slice_sample(_concentration_density, given, start, rng))
        if priors[1].knots.size:
            start, others = math.log(discount), (priors[1], level, concentrations)
            discount = math.exp(slice_sample(_discount_density, others, start, rng))
    return discount
