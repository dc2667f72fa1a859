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
from hdpzoo.kernels.draws import draw_index, draw_log_dirichlet, draw_table_count
from hdpzoo.kernels.hyperparameters import (
    Prior,
    update_concentration,
    update_group_concentration,
)
from hdpzoo.kernels.jit import kernel
from hdpzoo.kernels.tallies import VISITED, count_proposal

NO_ROW = -1
ROWS_PER_MOVE = 200  # seating this many rows is about as much work as moving one table


class Franchise(NamedTuple):
    members: np.ndarray  # the rows, group by group
    starts: np.ndarray  # (group + 1): where each group begins in `members`
    sorted_sizes: np.ndarray  # (group)
    table_counts: np.ndarray  # (slot): the tables that serve each dish


@kernel
def _seat(seating: Seating, franchise: Franchise, lists: np.ndarray, rng: Generator) -> int:
    """Seat each group's rows of each dish by a Chinese restaurant process with concentration α·β_k.

    Returns the number of tables. lists[0] then holds the first row of each, and lists[1] each row's
    next at its table.
    """
    heads, following, seated, firsts, filled = lists[0], lists[1], lists[2], lists[3], lists[4]
    n_clusters, n_tables = seating.header[0].n_clusters, 0
    for k in range(n_clusters):
        franchise.table_counts[k] = 0
    for group in range(franchise.sorted_sizes.size):
        # Each dish's rows get their own stretch of `seated`.
        position = 0
        for k in range(n_clusters):
            firsts[k], filled[k] = position, 0
            position += seating.counts[k, group]
        for row in franchise.members[franchise.starts[group] : franchise.starts[group + 1]]:
            dish = seating.labels[row]
            earlier = filled[dish]
            # A row sits beside a random earlier one, or past those "beside itself", at a new table.
            place = int(min(rng.random() * (earlier + seating.offsets[dish]), earlier))
            seated[firsts[dish] + earlier], heads[n_tables], following[row] = row, row, NO_ROW
            neighbour = seated[firsts[dish] + place]
            following[neighbour], following[row] = row, following[neighbour]
            n_tables += place == earlier
            franchise.table_counts[dish] += place == earlier
            filled[dish] += 1
    return n_tables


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
    """
    state = seating.header[0]
    old, empty = seating.labels[head], state.n_clusters
    table, trial, without = empty + 2, empty + 3, empty + 4
    is_alone = table_counts[old] == 1
    weights, peak = scratch[: empty + 1], -np.inf
    uncollapsed, densities = (
        blocks[components.n_collapsed(blocks) :],
        scratch[empty + 1 : 2 * empty + 2],
    )
    components.draw_auxiliary(uncollapsed, empty, old if is_alone else -1, rng)
    components.copy(uncollapsed, old, without)
    components.clear(blocks, table)
    for k in range(empty + 1):
        weights[k] = 0.0
    row = head
    while row != NO_ROW:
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
        weights[k] += components.log_marginal(blocks, trial) - components.log_marginal(
            blocks, others
        )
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
    while row != NO_ROW:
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
    """Draw the tables, move `rate` of them on average, then draw γ, α and β."""
    state, table_counts = seating.header[0], franchise.table_counts
    # Seating visits every row, so it is done only for enough moves to be worth that.
    n_moves = max(rate, seating.labels.size / ROWS_PER_MOVE)
    if rng.random() * n_moves < rate:
        n_tables = _seat(seating, franchise, lists, rng)
        tally[VISITED] += seating.labels.size / ROWS_PER_MOVE
        for head in lists[0, :n_tables]:
            if rng.random() * n_tables < n_moves:
                moved = _move_table(seating, blocks, table_counts, head, lists[1], scratch, rng)
                count_proposal(tally, 1, moved)
    else:
        n_tables = 0
        for k in range(state.n_clusters):
            table_counts[k] = 0
            for count in seating.counts[k]:
                table_counts[k] += draw_table_count(count, seating.offsets[k], rng)
            n_tables += table_counts[k]
    state.concentration = update_concentration(
        state.concentration, priors[0], state.n_clusters, n_tables, 0.0, rng
    )
    state.group_concentration = update_group_concentration(
        state.group_concentration, priors[1], n_tables, franchise.sorted_sizes, rng
    )
    log_masses = seating.log_masses[: state.n_clusters + 1]
    for k in range(state.n_clusters):
        log_masses[k] = table_counts[k]
    log_masses[state.n_clusters] = state.concentration
    draw_log_dirichlet(log_masses, log_masses, rng)
    set_offsets(seating)
