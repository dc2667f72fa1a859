"""A concentration for each context, under a log-normal prior that contexts of one length share.

Most contexts occur too seldom to say much about their own concentration, so a sampler that
fixed them could hardly move the prior. The concentrations therefore lie on a fine grid, over which
they are summed out exactly while the prior is updated. It also makes each a single byte to store.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_index
from hdpzoo.kernels.hyperparameters import Prior, log_openings, log_prior, slice_sample
from hdpzoo.kernels.jit import compiled

GRID = np.logspace(-4, 7, 89)  # eight steps to each power of ten
LOG_GRID = np.log(GRID)


class Evidence(NamedTuple):
    """Restaurants grouped by their numbers of customers and tables."""

    group: np.ndarray  # of each restaurant
    n_restaurants: np.ndarray  # in each group
    likelihood: np.ndarray  # (group, grid point), scaled so that each group's largest is one
    log_scale: float  # what the scaling took from the log likelihood of all the restaurants


def grid_evidence(restaurants: np.ndarray, discount: float) -> Evidence:
    """The probability of each restaurant's seating at each concentration of the grid."""
    customers, customer_ranks = _rank(restaurants["customers"])
    tables, table_ranks = _rank(restaurants["tables"])
    pairs, group = _rank(customer_ranks * tables.size + table_ranks)
    n_restaurants = np.bincount(group).astype(float)
    arrived = _log_factors(np.ones_like(customers), customers, discount)
    opened = _log_factors(np.maximum(tables, 1), np.ones_like(tables), discount)
    log_likelihood = arrived[pairs // tables.size] + opened[pairs % tables.size]
    peaks = log_likelihood.max(axis=1)
    likelihood = np.exp(log_likelihood - peaks[:, None])
    return Evidence(group, n_restaurants, likelihood, float(peaks @ n_restaurants))


def _rank(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, for small whole numbers, without sorting."""
    present = np.bincount(values) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[values]


@compiled
def _log_factors(tables: np.ndarray, customers: np.ndarray, discount: float) -> np.ndarray:
    """`log_openings` of each pair of counts, at each concentration of the grid."""
    result = np.empty((tables.size, GRID.size))
    for i in range(tables.size):
        for j in range(GRID.size):
            result[i, j] = log_openings(tables[i], customers[i], GRID[j], discount)
    return result


@compiled
def grid_prior(median: float, spread: float) -> np.ndarray:
    """The log-normal prior, as probabilities of the grid's points."""
    weights = np.empty(GRID.size)
    for j in range(GRID.size):
        weights[j] = -0.5 * ((LOG_GRID[j] - math.log(median)) / spread) ** 2
    peak = weights.max()
    for j in range(GRID.size):
        # The floor keeps every restaurant's sum over the grid above zero.
        weights[j] = math.exp(max(weights[j] - peak, -600.0))
    weights /= weights.sum()
    return weights


@compiled
def log_marginal(evidence: Evidence, median: float, spread: float) -> float:
    """Σ_u log Σ_c p(c | median, spread)·p(the seating of u | c), but for factors without c."""
    prior = grid_prior(median, spread)
    total = evidence.log_scale
    for group, n_restaurants in enumerate(evidence.n_restaurants):
        mean = 0.0
        for j in range(prior.size):
            mean += evidence.likelihood[group, j] * prior[j]
        total += n_restaurants * math.log(mean)
    return total


@compiled
def _density(log_value: float, given: tuple[Prior, Evidence, np.ndarray, int]) -> float:
    """The log conditional of the log of pair[which]."""
    prior, evidence, pair, which = given
    pair[which] = math.exp(log_value)
    return log_prior(prior, log_value) + log_marginal(evidence, pair[0], pair[1])


@compiled
def update_shared_prior(
    pair: np.ndarray, priors: tuple[Prior, Prior], evidence: Evidence, rng: Generator
) -> None:
    """Update `pair`, the prior's median and spread, with the concentrations summed out."""
    for step in range(4):
        which = step % 2
        if priors[which].knots.size:
            given = (priors[which], evidence, pair, which)
            pair[which] = math.exp(slice_sample(_density, given, math.log(pair[which]), rng))


@compiled
def draw_choices(evidence: Evidence, prior: np.ndarray, out: np.ndarray, rng: Generator) -> None:
    """Draw each restaurant's point of the grid, with weight prior × likelihood."""
    weights = evidence.likelihood * prior
    totals = weights.sum(axis=1)
    for i, group in enumerate(evidence.group):
        out[i] = draw_index(weights[group], totals[group], rng)


def lone_concentration(median: float, spread: float) -> float:
    """The concentration that predicts as a context seen once does, averaged over its prior.

    One customer says nothing about c, and the prediction is linear in 1 / (1 + c).
    """
    prior = grid_prior(median, spread)
    return float(prior @ (GRID / (1 + GRID)) / (prior @ (1 / (1 + GRID))))
