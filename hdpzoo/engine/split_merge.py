"""Split one cluster in two, or merge two, by sequential allocation (Dahl 2003).

Two rows are picked. If they share a cluster, each seeds a half, and its other rows join the halves
in random order, by their predictive densities. If they do not, the same allocation gives the chance
of the reverse move. In a hierarchical mixture, the cluster's top-level weight is split as well.
Atoms that are not integrated out are proposed after the allocation (Jain and Neal 2007).
"""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.seating import (
    Seating,
    can_open,
    close_cluster,
    open_cluster,
    relabel,
)
from hdpzoo.kernels import components
from hdpzoo.kernels.draws import draw_below, draw_log_gamma, log_add
from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import kernel

# A half's predictive is recomputed once it has grown by this share. Any rule is valid.
REFRESH_GROWTH = 0.1
SCAN_RATIO = 64  # the labels that can be scanned for the work of allocating one row


@kernel
def _groups_in(counts: np.ndarray) -> float:
    total = 0.0
    for count in counts:
        total += count > 0
    return total


@kernel
def _log_prior_odds(
    seating: Seating, halves: tuple[int, int], n_merged: int, log_mass: float, log_odds: float
) -> float:
    """The prior odds of two clusters against their union, when there are `n_merged` with the union.

    In a hierarchical mixture the union's weight, exp(log_mass), goes to the second and first half
    at `log_odds`. Its Jacobian and its Beta proposal are part of the result.
    """
    state = seating.header[0]
    if not state.is_hierarchical:
        a, b, discount = seating.sizes[halves[0]], seating.sizes[halves[1]], state.discount
        opening = math.log(state.concentration + discount * n_merged) - math.lgamma(1 - discount)
        parts = math.lgamma(a - discount) + math.lgamma(b - discount)
        return opening + parts - math.lgamma(a + b - discount)
    first, second = seating.counts[halves[0]], seating.counts[halves[1]]
    log_first = -log_add(0.0, log_odds)
    log_second = log_first + log_odds
    whole = max(state.group_concentration * math.exp(log_mass), 1e-300)
    shares = max(whole * math.exp(log_first), 1e-300), max(whole * math.exp(log_second), 1e-300)
    total = math.log(state.concentration)
    for group in range(first.size):
        a, b = first[group], second[group]
        if a > 0:
            total += log_rising(shares[0], float(a))
        if b > 0:
            total += log_rising(shares[1], float(b))
        if a + b > 0:
            total -= log_rising(whole, float(a + b))
    a, b = _groups_in(first), _groups_in(second)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return total + log_beta - a * log_first - b * log_second


@kernel
def _allocate(
    seating: Seating,
    blocks: np.ndarray,
    rows: np.ndarray,
    sides: np.ndarray,
    floor: float,
    scratch: np.ndarray,
    rng: Generator,
) -> tuple[float, int]:
    """Allocate `rows` to two scratch slots. Return that log probability, and the rows visited.

    The first two rows are the seeds. For a split the `sides` are drawn. For a merge each row goes
    back to its seed, until the log probability falls below `floor`.
    """
    state, labels, counts, sizes = seating.header[0], seating.labels, seating.counts, seating.sizes
    slot, first, second = state.n_clusters + 2, labels[rows[0]], labels[rows[1]]
    shared = 0.0
    if state.is_hierarchical:
        shared = seating.offsets[first] + (first != second) * seating.offsets[second]
    components.clear(blocks, slot)
    components.clear(blocks, slot + 1)
    due = scratch[2:4]
    due[0] = due[1] = 0.0
    log_probability, probability = 0.0, 1.0
    for i in range(rows.size):
        if i >= 2:
            other = i + draw_below(rows.size - i, rng)
            rows[i], rows[other] = rows[other], rows[i]
        row, side = rows[i], i
        group = seating.groups[row]
        if i >= 2:
            components.log_allocation(blocks, slot, row, scratch)
            stay = counts[slot, group] + shared * sizes[slot] / i
            leave = counts[slot + 1, group] + shared * sizes[slot + 1] / i
            leave *= math.exp(min(max(scratch[1] - scratch[0], -200.0), 200.0))
            side = int(
                rng.random() * (stay + leave) < leave if first == second else labels[row] == second
            )
            probability *= (leave if side else stay) / (stay + leave)
            if probability < 1e-10:  # often enough to see a hopeless merge soon
                log_probability, probability = log_probability + math.log(probability), 1.0
                if log_probability < floor:
                    break
        sides[i] = side
        counts[slot + side, group] += 1
        sizes[slot + side] += 1
        components.add(blocks, slot + side, row, 1.0)
        if sizes[slot + side] >= due[side]:
            components.refresh(blocks, slot + side)
            due[side] = sizes[slot + side] * (1 + REFRESH_GROWTH)
    return log_probability + math.log(probability), sizes[slot] + sizes[slot + 1]


@kernel
def _gather(labels: np.ndarray, first: int, second: int, rows: np.ndarray) -> int:
    """List the two seeds, then the other rows of their clusters. Return how many there are."""
    rows[0], rows[1], length = first, second, 2
    a, b = labels[first], labels[second]
    for row in range(labels.size):
        rows[length] = row
        length += ((labels[row] == a) | (labels[row] == b)) & (row != first) & (row != second)
    return length


@kernel
def _log_uncollapsed_odds(
    uncollapsed: np.ndarray,
    slots: tuple[int, int, int],
    length: int,
    lists: np.ndarray,
    is_split: bool,
    rng: Generator,
) -> float:
    """The uncollapsed atoms' part in the odds of two halves against their union, in `slots`.

    `lists` starts with `length` rows and their sides. Whichever state is proposed gets new atoms.
    """
    n_rows = lists.shape[1] - 1
    total = -components.log_importance(
        uncollapsed, slots[2], lists[0, :length], n_rows, int(not is_split), rng
    )
    for side in range(2):
        size = 0
        for i in range(length):
            lists[2, size] = lists[0, i]
            size += lists[1, i] == side
        total += components.log_importance(
            uncollapsed, slots[side], lists[2, :size], n_rows, int(is_split), rng
        )
    return total


@kernel
def split_merge(
    seating: Seating,
    blocks: np.ndarray,
    uncollapsed: np.ndarray | None,
    lists: np.ndarray,
    scratch: np.ndarray,
    rng: Generator,
) -> tuple[int, int]:
    """One Metropolis-Hastings attempt. Return the numbers of rows that it visited and moved."""
    state, labels, log_masses = seating.header[0], seating.labels, seating.log_masses
    if labels.size < 2 or not can_open(seating):
        return 0, 0
    seed = draw_below(labels.size, rng)
    other_seed = (seed + 1 + draw_below(labels.size - 1, rng)) % labels.size
    first, second, empty = labels[seed], labels[other_seed], state.n_clusters
    is_split, halves, union = first == second, empty + 2, empty + 4
    threshold, log_odds, floor = -rng.standard_exponential(), 0.0, -np.inf
    length = 0

    if not is_split:
        components.combine(blocks, first, second, 1.0, union)
        components.refresh(blocks, union)
        log_mass = log_add(log_masses[first], log_masses[second])
        log_odds = log_masses[second] - log_masses[first]
        floor = threshold + _log_prior_odds(seating, (first, second), empty - 1, log_mass, log_odds)
        floor += components.log_marginal(blocks, first) + components.log_marginal(blocks, second)
        floor -= components.log_marginal(blocks, union)
        if uncollapsed is not None:
            length = _gather(labels, seed, other_seed, lists[0])
            for i in range(length):
                lists[1, i] = labels[lists[0, i]] == second
            floor += _log_uncollapsed_odds(
                uncollapsed, (first, second, union), length, lists, False, rng
            )
        # No allocation has a probability above one, so most merges fail before one is made.
        if floor > 0.0:
            return length, 0

    rows, sides = lists[0, : _gather(labels, seed, other_seed, lists[0])], lists[1]
    log_proposal, n_visited = _allocate(seating, blocks, rows, sides, floor, scratch, rng)
    is_accepted = log_proposal > floor
    if is_split:
        if state.is_hierarchical:
            log_odds = draw_log_gamma(_groups_in(seating.counts[halves + 1]), rng)
            log_odds -= draw_log_gamma(_groups_in(seating.counts[halves]), rng)
        gain = _log_prior_odds(seating, (halves, halves + 1), empty, log_masses[first], log_odds)
        for half in range(halves, halves + 2):
            components.refresh(blocks, half)
            gain += components.log_marginal(blocks, half)
        if uncollapsed is not None:
            gain += _log_uncollapsed_odds(
                uncollapsed, (halves, halves + 1, first), rows.size, lists, True, rng
            )
        is_accepted = gain - components.log_marginal(blocks, first) - log_proposal > threshold
    n_moved = min(seating.sizes[halves], seating.sizes[halves + 1]) * is_accepted
    for half in range(halves, halves + 2):
        seating.sizes[half] = 0
        for group in range(seating.counts.shape[1]):
            seating.counts[half, group] = 0

    if is_accepted and is_split:
        open_cluster(seating, blocks, first, log_odds)
        components.copy(blocks, halves, first)
        components.copy(blocks, halves + 1, empty)
        for i in range(rows.size):
            relabel(seating, rows[i], empty if sides[i] else first)
    elif is_accepted:
        components.copy(blocks, union, first)
        for row in rows:
            relabel(seating, row, first)
        close_cluster(seating, blocks, second, first)
    return max(length, n_visited) + labels.size // SCAN_RATIO, n_moved
