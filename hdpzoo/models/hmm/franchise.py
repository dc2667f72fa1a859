"""The hyperparameters, the table counts and the top-level weights, given a path."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import count_openings, log_add
from hdpzoo.kernels.hyperparameters import Prior, log_prior, slice_sample, update_top_weights
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.models.hmm.path import Path, log_transitions, mass_of, self_bias

LARGEST_LOG_ODDS = 36.0  # beyond it a stickiness rounds to one


class Priors(NamedTuple):
    concentration: Prior
    group_concentration: Prior
    stickiness: Prior


@kernel
def _along(
    distance: float, given: tuple[Path, Priors, tuple[float, float], tuple[float, float]]
) -> float:
    """The log density of (log α, logit ρ), at a distance from a point along a direction."""
    path, priors, point, direction = given
    log_alpha, log_odds = point[0] + distance * direction[0], point[1] + distance * direction[1]
    total = 0.0
    if direction[0]:
        total += log_prior(priors.group_concentration, log_alpha)
    if direction[1]:
        total += log_prior(priors.stickiness, -log_add(0.0, -log_odds)) - log_add(0.0, log_odds)
    if total == -np.inf or log_odds > LARGEST_LOG_ODDS:
        return -np.inf
    return total + log_transitions(path, math.exp(log_alpha), math.exp(log_alpha + log_odds))


@kernel
def _update_restaurants(path: Path, priors: Priors, rng: Generator) -> None:
    """Slice-sample α given ρ, ρ given α, and α given κ, as far as each is learned.

    The tables are summed out: given them, κ could move by only a few percent in a sweep.
    """
    state = path.header[0]
    for direction in ((1.0, 0.0), (0.0, 1.0), (1.0, -1.0)):
        if (direction[0] and not priors.group_concentration.knots.size) or (
            direction[1] and not priors.stickiness.knots.size
        ):
            continue
        log_odds = math.log(state.stickiness / (1.0 - state.stickiness))
        point = (math.log(state.group_concentration), log_odds)
        distance = slice_sample(_along, (path, priors, point, direction), 0.0, rng)
        state.group_concentration *= math.exp(distance * direction[0])
        if direction[1]:
            state.stickiness = 1.0 / (1.0 + math.exp(-log_odds - distance * direction[1]))


@kernel
def _draw_tables(path: Path, dishes: np.ndarray, rng: Generator) -> None:
    """Seat the transitions, and fill `dishes` with each state's top-level tables.

    A customer who goes from j to k opens a table with probability ∝ α·β_k + κ·[j = k]. Those that κ
    opened do not count towards β (Fox et al. 2011), and each sequence's first state does.
    """
    state = path.header[0]
    for k in range(state.n_states):
        weight, tables = state.group_concentration * path.masses[k], path.starts[k]
        for j in range(state.n_states):
            opening = weight + self_bias(state) * (j == k)
            tables += count_openings(path.counts[j, k], weight, opening, rng)
        dishes[k] = tables


@compiled
def update_franchise(path: Path, priors: Priors, rng: Generator) -> None:
    """Given a tidy path, draw α and ρ, the tables, γ, and β ~ Dirichlet(tables, γ)."""
    state = path.header[0]
    dishes = np.zeros(state.n_states + 1)
    _update_restaurants(path, priors, rng)
    _draw_tables(path, dishes, rng)
    state.concentration = update_top_weights(dishes, state.concentration, priors.concentration, rng)
    for k in range(state.n_states):
        path.masses[k] = mass_of(dishes[k])
    state.log_leftover = dishes[-1]
