"""One sweep over a franchise's seating and hyperparameters. Zero sweeps draw only the latter."""

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.hyperparameters import FIXED, Prior
from hdpzoo.kernels.jit import compiled
from hdpzoo.models.ngram import per_context
from hdpzoo.models.ngram.franchise import Franchise
from hdpzoo.models.ngram.hyperparameters import Tally, describe, log_seating, update_level
from hdpzoo.models.ngram.seating import Seating, reseat
from hdpzoo.models.ngram.sizes import resize_tables, size_weights
from hdpzoo.models.ngram.states import State, share_concentrations

# Concentration and discount lie along a ridge, and their updates are cheap.
ROUNDS = 3

type Priors = tuple[Prior, Prior, Prior]  # of the concentration, the discount and the spread
# The last seating's log probability, and the sizes of its tables at each context length.
type Outcome = tuple[float, list[Tally]]


@compiled
def move_seating(
    franchise: Franchise, seating: Seating, discount: np.ndarray, rng: Generator
) -> None:
    """Update every table's size, and then every customer's table."""
    for length in range(discount.size):
        weights = size_weights(franchise, length, discount[length])
        resize_tables(franchise, seating, length, weights, rng)
    path, openings = np.empty(discount.size, np.int64), np.empty(discount.size)
    reseat(franchise, seating, discount, path, openings, rng)


@compiled
def sweep_per_length(
    state: State, seating: Seating, priors: Priors, sweeps: int, rng: Generator
) -> Outcome:
    """Sweep a model whose contexts of one length share their concentration."""
    franchise, concentration, discount, _, choices = state
    log_probability, sizes = 0.0, []
    for sweep in range(max(sweeps, 1)):
        if sweeps:
            move_seating(franchise, seating, discount, rng)
        for k in range(discount.size):
            level = describe(franchise, k, seating.size, choices, 1)
            shared = concentration[k : k + 1]
            discount[k] = update_level(level, shared, discount[k], priors[:2], ROUNDS, rng)
            for row in range(franchise.starts[k], franchise.starts[k + 1]):
                franchise.restaurants[row]["concentration"] = shared[0]
            if sweep >= sweeps - 1:
                log_probability += log_seating(level, shared, discount[k])
                sizes.append(level.sizes)
    return log_probability, sizes


def sweep_per_context(
    state: State, seating: Seating, priors: Priors, sweeps: int, rng: Generator
) -> Outcome:
    """Sweep a model in which each context has its own concentration."""
    franchise, _, discount, _, choices = state
    for _ in range(max(sweeps, 1)):
        if sweeps:
            move_seating(franchise, seating, discount, rng)
        log_probability, sizes, grid = 0.0, [], per_context.GRID
        for k in range(discount.size):
            draw_own_concentrations(state, k, (priors[0], priors[2]), rng)
            level = describe(franchise, k, seating.size, choices, grid.size)
            discount[k] = update_level(level, grid, discount[k], (FIXED, priors[1]), 1, rng)
            log_probability += log_seating(level, grid, discount[k])
            sizes.append(level.sizes)
        share_concentrations(state)
    return log_probability, sizes


def draw_own_concentrations(
    state: State, length: int, priors: tuple[Prior, Prior], rng: Generator
) -> None:
    """Update the median and spread that contexts of one length share, then each one's choice."""
    franchise, median, discount, spread, choices = state
    rows = franchise.level(length)
    evidence = per_context.grid_evidence(franchise.restaurants[rows], discount[length])
    pair = np.array([median[length], spread[length]])
    per_context.update_shared_prior(pair, priors, evidence, rng)
    median[length], spread[length] = pair
    per_context.draw_choices(evidence, per_context.grid_prior(*pair), choices[rows], rng)
