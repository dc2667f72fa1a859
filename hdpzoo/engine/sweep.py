"""One sweep of the mixture sampler, and the stick-breaking draw made from its state."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.blocked import blocked_gibbs
from hdpzoo.engine.franchise import Franchise, update_top_level
from hdpzoo.engine.gibbs import collapsed_gibbs
from hdpzoo.engine.seating import Seating, set_offsets
from hdpzoo.engine.split_merge import split_merge
from hdpzoo.kernels import components
from hdpzoo.kernels.draws import draw_log_dirichlet
from hdpzoo.kernels.group_weights import draw_scores
from hdpzoo.kernels.hyperparameters import (
    Prior,
    log_partition_prior,
    log_rising,
    update_concentration,
    update_discount,
)
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.kernels.sticks import UNOCCUPIED, Sticks, break_sticks
from hdpzoo.kernels.tallies import count_pass, count_proposal, draw_attempts

# Each move's attempts per sweep, until warm-up knows better. The last needs groups.
MOVES = {"blocked_gibbs": 1.0, "collapsed_gibbs": 0.2, "split_merge": 1.0, "table_gibbs": 2.0}
BLOCKED, COLLAPSED, SPLIT_MERGE, TABLES = range(4)


class Workspace(NamedTuple):
    rates: np.ndarray  # of the moves. Any choice leaves the posterior unchanged
    tallies: np.ndarray
    floats: np.ndarray  # two for each slot
    lists: np.ndarray  # five rows of integers, longer than the data


@kernel
def update_process(seating: Seating, priors: tuple[Prior, Prior], rng: Generator) -> None:
    """Update a plain mixture's concentration and discount, given the clusters' sizes."""
    state = seating.header[0]
    sizes = seating.sizes[: state.n_clusters]
    state.concentration = update_concentration(
        state.concentration, priors[0], sizes.size, seating.labels.size, state.discount, rng
    )
    state.discount = update_discount(state.discount, priors[1], sizes, state.concentration, rng)
    set_offsets(seating)


@compiled
def run_sweeps(
    seating: Seating,
    blocks: np.ndarray,
    uncollapsed: np.ndarray | None,
    franchise: Franchise | None,
    priors: tuple[Prior, Prior],
    work: Workspace,
    n_sweeps: int,
    is_whole: bool,
    rng: Generator,
) -> None:
    """Advance the chain. Unless `is_whole`, the caller makes the blocked move.

    `priors` are the concentration's, then the discount's or the groups' concentration's.
    """
    (rates, tallies, floats, lists), n_rows = work, seating.labels.size
    set_offsets(seating)
    for _ in range(n_sweeps):
        if is_whole:
            n_changed = blocked_gibbs(seating, blocks, rates[BLOCKED] > 0, rng)
            count_pass(tallies[BLOCKED], n_rows, n_changed, n_rows)
        n_visits = draw_attempts(rates[COLLAPSED] * n_rows, rng)
        n_changed = collapsed_gibbs(seating, blocks, uncollapsed, n_visits, floats, rng)
        count_pass(tallies[COLLAPSED], n_visits, n_changed, n_rows)
        for _ in range(draw_attempts(rates[SPLIT_MERGE], rng)):
            n_visits, n_changed = split_merge(seating, blocks, uncollapsed, lists, floats, rng)
            count_proposal(tallies[SPLIT_MERGE], n_visits, n_changed)
        if franchise is None:
            update_process(seating, priors, rng)
        else:
            rate, tally = rates[TABLES], tallies[TABLES]
            update_top_level(seating, blocks, franchise, priors, rate, tally, lists, floats, rng)


@kernel
def partition_logp(seating: Seating, blocks: np.ndarray) -> float:
    """log p(partition, rows | hyperparameters), given the top-level weights if there are groups."""
    state = seating.header[0]
    total = 0.0
    for slot in range(state.n_clusters):
        total += components.log_marginal(blocks, slot)
    if not state.is_hierarchical:
        sizes = seating.sizes[: state.n_clusters]
        return total + log_partition_prior(sizes, state.concentration, state.discount)
    for group in range(seating.counts.shape[1]):
        size = 0.0
        for slot in range(state.n_clusters):
            if seating.counts[slot, group] > 0:
                size += seating.counts[slot, group]
                total += log_rising(seating.offsets[slot], float(seating.counts[slot, group]))
        total -= log_rising(state.group_concentration, size)
    return total


@compiled
def draw_measure(
    seating: Seating,
    blocks: np.ndarray,
    uncollapsed: np.ndarray | None,
    n_sticks: int,
    rng: Generator,
) -> tuple[Sticks, float, float]:
    """Draw the random measure given the partition, and return its sticks and two statistics.

    The atoms are left in the slots of their sticks. Slot `n_sticks` gets one from the prior, for
    what the sticks leave, and occupied atoms beyond the sticks follow it.
    """
    state = seating.header[0]
    empty = state.n_clusters
    log_masses = np.empty(empty + 1)
    entropy = 0.0
    for slot in range(empty):
        share = seating.sizes[slot] / seating.labels.size
        entropy -= share * math.log(share)
    for slot in range(empty + 1):
        log_masses[slot] = seating.sizes[slot] + seating.offsets[slot]
        if state.is_hierarchical:
            log_masses[slot] = seating.log_masses[slot]
    if not state.is_hierarchical:
        draw_log_dirichlet(log_masses, log_masses, rng)
    sticks = break_sticks(log_masses, state.concentration, state.discount, n_sticks, rng)
    components.draw(blocks, empty, n_sticks, rng)
    for position in range(sticks.atoms.size):
        slot = empty if sticks.atoms[position] == UNOCCUPIED else sticks.atoms[position]
        components.draw(blocks, slot, position + (position >= n_sticks), rng)
    logp = partition_logp(seating, blocks)
    if uncollapsed is not None:
        logp += components.log_uncollapsed(uncollapsed, seating.labels, np.empty(1))
    return sticks, logp, math.exp(entropy)


@compiled
def draw_group_scores(seating: Seating, sticks: Sticks, rng: Generator) -> np.ndarray:
    """Each group's scores for the atoms of `sticks`, then for the leftover mass."""
    concentration = seating.header[0].group_concentration
    length = sticks.atoms.size
    log_shapes, counts = np.empty(length + 1), np.zeros(length + 1)
    for position in range(length + 1):
        log_weight = sticks.log_weights[position] if position < length else sticks.log_leftover
        log_shapes[position] = math.log(concentration) + log_weight
    scores = np.empty((seating.counts.shape[1], length + 1))
    for group in range(scores.shape[0]):
        for position in range(length):
            if sticks.atoms[position] != UNOCCUPIED:
                counts[position] = seating.counts[sticks.atoms[position], group]
        draw_scores(log_shapes, counts, concentration, scores[group], rng)
    return scores
