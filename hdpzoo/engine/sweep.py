"""One sweep of the mixture sampler, and the stick-breaking draw made from its state."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.franchise import Franchise, update_top_level
from hdpzoo.engine.gibbs import births_and_deaths, collapsed_gibbs, conditional_gibbs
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


class Moves(NamedTuple):
    """How much of each move goes into a sweep. Every choice leaves the posterior unchanged."""

    collapsed_rows: int
    split_merges: int
    tables: int
    conditional_every: int  # sweeps between two visits to the atoms
    conditional: bool  # whether the labels are redrawn while the atoms are at hand
    births: int = 0
    in_bulk: bool = False  # whether `bulk.py` makes the visits to the atoms
    chance: float = 1.0  # that a sweep has its split-merges and moves of tables


class Workspace(NamedTuple):
    floats: np.ndarray  # room for a tile of densities in every slot, and one tile more
    lists: np.ndarray  # five rows of integers, longer than the data
    outliers: np.ndarray  # the rows to which collapsed visits are kept, if any


@kernel
def draw_atoms(seating: Seating, blocks: np.ndarray, rng: Generator) -> None:
    """Draw the occupied atoms, and the base measure given them."""
    n_clusters = seating.header[0].n_clusters
    for slot in range(n_clusters):
        components.draw(blocks, slot, slot, rng)
    components.learn(blocks, n_clusters, rng)
    components.update_atoms(blocks, n_clusters, seating.labels, rng)


@kernel
def visit_atoms(
    seating: Seating, blocks: np.ndarray, relabels: bool, scratch: np.ndarray, rng: Generator
) -> None:
    """Draw the atoms, then all that is simplest given them, and integrate them out again."""
    n_clusters = seating.header[0].n_clusters
    draw_atoms(seating, blocks, rng)
    if relabels:
        conditional_gibbs(seating, blocks, scratch, rng)
    components.complete(blocks, n_clusters, seating.labels, rng)
    components.tally(blocks, n_clusters + 1, seating.labels)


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


@kernel
def run_sweeps(
    seating: Seating,
    blocks: np.ndarray,
    franchise: Franchise | None,
    priors: tuple[Prior, Prior],
    moves: Moves,
    work: Workspace,
    n_sweeps: int,
    rng: Generator,
) -> None:
    """Advance the chain. `priors` are the concentration's, then the discount's or the groups'."""
    set_offsets(seating)
    for sweep in range(n_sweeps):
        if sweep % moves.conditional_every == 0 and not moves.in_bulk:
            visit_atoms(seating, blocks, moves.conditional, work.floats, rng)
        collapsed_gibbs(seating, blocks, work.outliers, moves.collapsed_rows, work.floats, rng)
        births_and_deaths(seating, blocks, moves.births, work.floats, rng)
        is_full = moves.chance == 1.0 or rng.random() < moves.chance
        for _ in range(moves.split_merges * is_full):
            split_merge(seating, blocks, work.lists, work.floats, rng)
        if franchise is None:
            update_process(seating, priors, rng)
        else:
            tables = moves.tables * is_full
            update_top_level(
                seating, blocks, franchise, priors, tables, work.lists, work.floats, rng
            )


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
    seating: Seating, blocks: np.ndarray, n_sticks: int, rng: Generator
) -> tuple[Sticks, float, float]:
    """Draw the random measure given the partition, and return its sticks and two statistics.

    The atoms are left in the slots of their sticks. Slot `n_sticks` gets one from the prior, for
    what the sticks leave, and occupied atoms that found no room follow it.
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
    held = blocks[components.n_collapsed(blocks) :]
    logp = partition_logp(seating, blocks) + components.log_uncollapsed(
        held, seating.labels, np.empty(1)
    )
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
