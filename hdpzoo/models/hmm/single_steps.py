"""Collapsed Gibbs updates of one step's state. They give an outlier a state of its own."""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels import components
from hdpzoo.kernels.draws import draw_index
from hdpzoo.kernels.exponentials import exp_of_negative
from hdpzoo.kernels.jit import kernel
from hdpzoo.models.hmm.path import MAX_STATES, Path, mass_of, open_state, release, self_bias

NOWHERE = -1


@kernel
def _count(path: Path, before: int, label: int, after: int, change: int) -> None:
    """Count the transitions into and out of one step, or with a `change` of −1 discount them."""
    path.sizes[label] += change
    if before == NOWHERE:
        path.starts[label] += change
    else:
        path.counts[before, label] += change
        path.exits[before] += change
    if after != NOWHERE:
        path.counts[label, after] += change
        path.exits[label] += change


@kernel
def _conditional(path: Path, before: int, after: int, weights: np.ndarray) -> float:
    """Turn log predictive densities f_k into the states' weights, and return their sum.

    Between states i and l, that is f_k·(α·β_k + κ·δ_ik + n_ik)·(α·β_l + κ·δ_kl + n_kl) /
    (α + κ + n_k), where the last two counts include the step from i to k.
    """
    state = path.header[0]
    alpha, kappa = state.group_concentration, self_bias(state)
    peak, total = -np.inf, 0.0
    for k in range(weights.size):
        if path.masses[k] > 0.0:
            peak = max(peak, weights[k])
    for k in range(weights.size):
        weight = path.masses[k]
        if before != NOWHERE:
            weight = alpha * weight + kappa * (k == before) + path.counts[before, k]
        if after != NOWHERE:
            ways = alpha * path.masses[after] + path.counts[k, after]
            ways += (k == after) * (kappa + (k == before))
            weight *= ways / (alpha + kappa + path.exits[k] + (k == before))
        weights[k] = weight * exp_of_negative(min(weights[k] - peak, 0.0))
        total += weights[k]
    return total


@kernel
def update_step(
    path: Path, blocks: np.ndarray, t: int, scratch: np.ndarray, rng: Generator
) -> bool:
    """Draw z_t by direct assignment (Teh et al. 2006), and return whether it changed.

    A new state takes a Beta(1, γ) share of the leftover weight, and atoms that are not collapsed
    from an auxiliary draw (Neal 2000, algorithm 8).
    """
    state, labels, old = path.header[0], path.labels, path.labels[t]
    if state.n_states > MAX_STATES:
        return False
    before = NOWHERE if path.first[t] else labels[t - 1]
    after = NOWHERE if path.first[t + 1] else labels[t + 1]
    _count(path, before, old, after, -1)
    is_alone, fresh = path.sizes[old] == 0, state.n_states
    if is_alone:
        release(path, old)
    path.masses[fresh] = mass_of(state.log_leftover)
    weights = scratch[: fresh + 1]
    uncollapsed = blocks[components.n_collapsed(blocks) :]
    components.draw_auxiliary(uncollapsed, fresh, old if is_alone else NOWHERE, rng)
    components.log_predictive(blocks, 0, t, old, weights)
    new = draw_index(weights, _conditional(path, before, after, weights), rng)
    if new == fresh:
        new = open_state(path, blocks)
        log_rest = -rng.standard_exponential() / state.concentration
        path.masses[new] = mass_of(state.log_leftover + math.log(-math.expm1(log_rest)))
        state.log_leftover += log_rest
    if is_alone or new != old:
        if not is_alone:
            components.add(blocks, old, t, -1.0)
            components.refresh(blocks, old)
        components.add(blocks, new, t, 1.0)
        components.refresh(blocks, new)
    labels[t] = new
    _count(path, before, new, after, 1)
    return new != old
