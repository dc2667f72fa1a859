"""The top level of a hierarchical mixture: tables, their dishes, and the shared weights."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.seating import (
    Seating,
    can_open,
    close_cluster,
    open_cluster,
    relabel,
    set_offsets,
)
from hdpzoo.kernels import components
from hdpzoo.kernels.draws import NOBODY, draw_index, draw_table_count, seat_customer
from hdpzoo.kernels.hyperparameters import Prior, update_group_concentration, update_top_weights
from hdpzoo.kernels.jit import kernel
from hdpzoo.kernels.tallies import VISITED, count_proposal

ROWS_PER_MOVE = 200  # seating this many rows is about as much work as moving one table


class Franchise(NamedTuple):
    members: np.ndarray  # the rows, group by group
    starts: np.ndarray  # (group + 1): where each group begins in `members`
    sorted_sizes: np.ndarray  # (group)
    table_counts: np.ndarray  # (slot): the tables that serve each dish


@kernel
def _seat(seating: Seating, franchise: Franchise, lists: np.ndarray, rng: Generator) -> None:
    """Seat each group's rows of each dish k by a Chinese restaurant process with α·β_k.

    The first two `lists` become the `latest` and `earlier` of `seat_customer`.
    """
    latest, earlier, tables, firsts, filled = lists[0], lists[1], lists[2], lists[3], lists[4]
    for group in range(franchise.sorted_sizes.size):
        # Each dish's rows get their own stretch of `tables`.
        position = 0
        for k in range(seating.header[0].n_clusters):
            firsts[k], filled[k] = position, 0
            position += seating.counts[k, group]
        for row in franchise.members[franchise.starts[group] : franchise.starts[group + 1]]:
            k = seating.labels[row]
            franchise.table_counts[k] += seat_customer(
                row, tables[firsts[k] :], filled[k], seating.offsets[k], latest, earlier, rng
            )
            filled[k] += 1


@kernel
def _move_table(
    seating: Seating,
    blocks: np.ndarray,
    table_counts: np.ndarray,
    head: int,
    following: np.ndarray,
    scratch: np.ndarray,
    rng: Generator,
) -> int:
    """Redraw a table's dish, with β integrated out (Teh et al. 2006). Return the rows that moved.

    p(k) ∝ m_k · p(the table's rows | the dish's other rows), with γ in place of m_k for a new dish.
    Parameters that are not collapsed get one auxiliary draw for it (Neal 2000, algorithm 8).
    """
    state = seating.header[0]
    old, empty = seating.labels[head], state.n_clusters
    table, trial, without = empty + 2, empty + 3, empty + 4
    is_alone = table_counts[old] == 1
    weights, peak = scratch[: empty + 1], -np.inf
    uncollapsed = blocks[components.n_collapsed(blocks) :]
    densities = scratch[empty + 1 : 2 * empty + 2]
    components.draw_auxiliary(uncollapsed, empty, old if is_alone else -1, rng)
    components.copy(uncollapsed, old, without)
    components.clear(blocks, table)
    weights[:] = 0.0
    row = head
    while row != NOBODY:
        components.add(blocks, table, row, 1.0)
        if uncollapsed.size:
            components.log_predictive(uncollapsed, 0, row, -1, densities)
            for k in range(empty + 1):
                weights[k] += densities[k]
        row = following[row]
    components.combine(blocks, old, table, -1.0, without)
    components.refresh(blocks, without)
    for k in range(empty + 1):
        if k == old and is_alone:
            weights[k] = -np.inf
            continue
        others = without if k == old else k
        components.combine(blocks, others, table, 1.0, trial)
        components.refresh(blocks, trial)
        weights[k] += math.log(state.concentration if k == empty else table_counts[k] - (k == old))
        weights[k] += components.log_marginal(blocks, trial)
        weights[k] -= components.log_marginal(blocks, others)
        peak = max(peak, weights[k])
    total = 0.0
    for k in range(empty + 1):
        weights[k] = math.exp(weights[k] - peak)
        total += weights[k]
    new = draw_index(weights, total, rng)
    if new == old or (new == empty and (is_alone or not can_open(seating))):
        return 0
    if new == empty:
        open_cluster(seating, blocks, empty, 0.0)
        table_counts[new] = 0
    components.combine(blocks, new, table, 1.0, new)
    components.refresh(blocks, new)
    components.copy(blocks, without, old)
    table_counts[old] -= 1
    table_counts[new] += 1
    row, n_moved = head, 0
    while row != NOBODY:
        relabel(seating, row, new)
        row, n_moved = following[row], n_moved + 1
    if is_alone:
        table_counts[old] = table_counts[empty - 1]
        close_cluster(seating, blocks, old, empty)
    return n_moved


@kernel
def update_top_level(
    seating: Seating,
    blocks: np.ndarray,
    franchise: Franchise,
    priors: tuple[Prior, Prior],
    rate: float,
    tally: np.ndarray,
    lists: np.ndarray,
    scratch: np.ndarray,
    rng: Generator,
) -> None:
    """Draw the tables, move `rate` of them on average, then draw γ, β and α (Teh et al. 2006)."""
    state, table_counts = seating.header[0], franchise.table_counts
    table_counts[: state.n_clusters] = 0
    # Seating visits every row, so it is done only for enough moves to be worth that.
    n_moves = max(rate, seating.labels.size / ROWS_PER_MOVE)
    if rng.random() * n_moves < rate:
        _seat(seating, franchise, lists, rng)
        tally[VISITED] += seating.labels.size / ROWS_PER_MOVE
        n_tables = table_counts[: state.n_clusters].sum()
        for head in lists[0, : seating.labels.size]:
            if head != NOBODY and rng.random() * n_tables < n_moves:
                moved = _move_table(seating, blocks, table_counts, head, lists[1], scratch, rng)
                count_proposal(tally, 1, moved)
    else:
        for k in range(state.n_clusters):
            for count in seating.counts[k]:
                table_counts[k] += draw_table_count(count, seating.offsets[k], rng)
    log_masses, n_tables = seating.log_masses[: state.n_clusters + 1], 0
    for k in range(state.n_clusters):
        log_masses[k], n_tables = table_counts[k], n_tables + table_counts[k]
    state.concentration = update_top_weights(log_masses, state.concentration, priors[0], rng)
    state.group_concentration = update_group_concentration(
        state.group_concentration, priors[1], n_tables, franchise.sorted_sizes, rng
    )
    set_offsets(seating)
