"""Split one state in two, or merge two, by sequential allocation (Dahl 2003).

Transitions and emissions are summed out. Two steps are picked. If in one state, each seeds a
half, and the state's visits go to the halves in random order. A visit is allocated a stretch at a
time, by forward filtering and backward sampling under the predictives of what came before. If the
seeds' states differ, the same allocation gives the chance of the reverse move. The top-level weight
is split as well.

Nearly every split of a large state fails, and a few of its steps show that. So one that looks poor
at a checkpoint goes on only by chance, and that chance is part of the proposal's probability.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels import components
from hdpzoo.kernels.draws import draw_below, draw_log_gamma, log_add
from hdpzoo.kernels.exponentials import times
from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import kernel
from hdpzoo.models.hmm.path import MAX_STATES, Path, mass_of, open_state, recount, self_bias

LONGEST_STRETCH = 64
# A half's predictive is recomputed once it has grown by this share. Any such rule is valid.
REFRESH_GROWTH = 0.1
# Each checkpoint is this many times as far as the last, and one poor split in as many passes it.
THINNING = 4
# Scratch slots, counted from `n_states`: the two halves, the pair's union, and the halves' union.
HALVES, UNION, UNION_SO_FAR = 2, 4, 5
SCAN_RATIO = 200  # the labels that can be scanned for the work of allocating one step


class Halves(NamedTuple):
    """Scratch for a pair of states. Arrays with a row for each half come first."""

    inward: np.ndarray  # transitions from each other state; column `n_states` counts beginnings
    outward: np.ndarray  # transitions to each other state
    within: np.ndarray
    exits: np.ndarray
    sizes: np.ndarray
    due: np.ndarray  # the size at which the predictive is next recomputed
    moves: np.ndarray  # the predictive probabilities of `within`
    filtered: np.ndarray  # (step of a stretch, half)
    sides: np.ndarray  # the half of each step, then zeros up to a multiple of eight
    visits: np.ndarray  # the steps at which the path enters the pair

    @classmethod
    def allocate(cls, n_steps: int, n_slots: int) -> "Halves":
        shapes = [(2, n_slots), (2, n_slots), (2, 2), 2, 2, 2, (2, 2), (LONGEST_STRETCH, 2)]
        by_step = np.zeros(-(-n_steps // 8) * 8, np.int8), np.zeros(n_steps + 1, np.int64)
        return cls._make([*(np.zeros(shape) for shape in shapes), *by_step])


class Pair(NamedTuple):
    """The two seeds, their states, which may be the same, and those states' weight."""

    seeds: tuple[int, int]
    states: tuple[int, int]
    mass: float
    checkpoint: int  # the steps that are allocated before the first one


@kernel
def _read(path: Path, pair: Pair, halves: Halves) -> None:
    """Fill `halves` with the counts of two different states."""
    n_states = path.header[0].n_states
    for h in range(2):
        own = pair.states[h]
        for k in range(n_states):
            is_other = k != pair.states[0] and k != pair.states[1]
            halves.inward[h, k] = path.counts[k, own] * is_other
            halves.outward[h, k] = path.counts[own, k] * is_other
        halves.inward[h, n_states], halves.exits[h] = path.starts[own], path.exits[own]
        for other in range(2):
            halves.within[h, other] = path.counts[own, pair.states[other]]


@kernel
def _sources(halves: Halves, h: int, n_states: int) -> float:
    """The fewest top-level tables that a half can have."""
    total = halves.inward[h, n_states] + (halves.within[1 - h, h] > 0)
    for k in range(n_states):
        total += halves.inward[h, k] > 0
    return total


@kernel
def _log_prior_odds(path: Path, halves: Halves, mass: float, log_odds: float) -> float:
    """The log prior odds of the halves against their union: γ times a ratio of `log_transitions`.

    The halves divide `mass` at `log_odds`. The result includes that division's Jacobian, and its
    proposal, a Beta of the halves' `_sources`.
    """
    state = path.header[0]
    n_states, alpha, kappa = state.n_states, state.group_concentration, self_bias(state)
    log_shares = (-log_add(0.0, log_odds), -log_add(0.0, -log_odds))
    total, n_sources = math.log(state.concentration), 0.0
    for h in range(2):
        shape = alpha * mass_of(math.log(mass) + log_shares[h])
        sources = _sources(halves, h, n_states)
        n_sources += sources
        total += math.lgamma(sources) + (halves.inward[h, n_states] - sources) * log_shares[h]
        total += log_rising(shape + kappa, halves.within[h, h])
        total += log_rising(shape, halves.within[1 - h, h])
        total -= log_rising(alpha + kappa, halves.exits[h])
        for k in range(n_states):
            total += log_rising(shape, halves.inward[h, k])
    for k in range(n_states):
        total -= log_rising(alpha * mass, halves.inward[0, k] + halves.inward[1, k])
        a, b, shape = halves.outward[0, k], halves.outward[1, k], alpha * path.masses[k]
        if a and b:
            total += log_rising(shape, a) - log_rising(shape + b, a)
    total += log_rising(alpha + kappa, halves.exits[0] + halves.exits[1])
    return total - log_rising(alpha * mass + kappa, halves.within.sum()) - math.lgamma(n_sources)


@kernel
def _in_pair(path: Path, pair: Pair, t: int) -> bool:
    """Whether step t is in one of the pair's states."""
    return (path.labels[t] == pair.states[0]) | (path.labels[t] == pair.states[1])


@kernel
def _filter_stretch(
    path: Path, blocks: np.ndarray, pair: Pair, halves: Halves, start: int, stop: int
) -> None:
    """Filter forwards: filtered[t, h] ∝ p(x_t | half h)·Σ_g filtered[t − 1, g]·moves[g, h].

    The last row also knows the state that follows a visit.
    """
    state, moves = path.header[0], halves.moves
    alpha, kappa = state.group_concentration, self_bias(state)
    weight = alpha * pair.mass / 2
    for h in range(2):
        for other in range(2):
            ways = halves.within[h, other] + weight + kappa * (h == other)
            moves[h, other] = ways / (halves.exits[h] + alpha + kappa)
    if path.first[start]:
        a, b = halves.inward[0, state.n_states] + 0.5, halves.inward[1, state.n_states] + 0.5
    elif _in_pair(path, pair, start - 1):
        a, b = moves[halves.sides[start - 1], 0], moves[halves.sides[start - 1], 1]
    else:
        before = path.labels[start - 1]
        a, b = halves.inward[0, before] + weight, halves.inward[1, before] + weight
    for t in range(start, stop):
        row = halves.filtered[t - start]
        if t == pair.seeds[0]:
            b = 0.0
        elif t == pair.seeds[1]:
            a = 0.0
        else:
            components.log_predictive(blocks, state.n_states + HALVES, t, -1, row)
            b *= math.exp(min(max(row[1] - row[0], -100.0), 100.0))
        if t == stop - 1 and not path.first[stop] and not _in_pair(path, pair, stop):
            after = path.labels[stop]
            shape = alpha * path.masses[after]
            a *= (halves.outward[0, after] + shape) / (halves.exits[0] + alpha + kappa)
            b *= (halves.outward[1, after] + shape) / (halves.exits[1] + alpha + kappa)
        row[0], row[1] = a / (a + b), b / (a + b)
        a = row[0] * moves[0, 0] + row[1] * moves[1, 0]
        b = row[0] * moves[0, 1] + row[1] * moves[1, 1]


@kernel
def _allocate_stretch(
    path: Path, pair: Pair, halves: Halves, start: int, stop: int, rng: Generator
) -> float:
    """Fill `sides`, backwards, and return their log probability. A merge's sides are given."""
    log_probability, probability = 0.0, 1.0
    for t in range(stop - 1, start - 1, -1):
        a, b = halves.filtered[t - start, 0], halves.filtered[t - start, 1]
        if t < stop - 1:
            a *= halves.moves[0, halves.sides[t + 1]]
            b *= halves.moves[1, halves.sides[t + 1]]
        if pair.states[0] == pair.states[1]:
            halves.sides[t] = rng.random() * (a + b) < b
        else:
            halves.sides[t] = path.labels[t] == pair.states[1]
        chance = (b if halves.sides[t] else a) / (a + b)
        log_probability, probability = times(log_probability, probability, chance)
    return log_probability + math.log(probability)


@kernel
def _count_stretch(
    path: Path, blocks: np.ndarray, pair: Pair, halves: Halves, start: int, stop: int
) -> None:
    """Add an allocated stretch to the halves' transition counts and emission statistics."""
    n_states = path.header[0].n_states
    for t in range(start, stop):
        side = halves.sides[t]
        if path.first[t]:
            halves.inward[side, n_states] += 1
        elif _in_pair(path, pair, t - 1):
            halves.within[halves.sides[t - 1], side] += 1
            halves.exits[halves.sides[t - 1]] += 1
        else:
            halves.inward[side, path.labels[t - 1]] += 1
        if t != pair.seeds[0] and t != pair.seeds[1]:
            components.add(blocks, n_states + HALVES + side, t, 1.0)
            halves.sizes[side] += 1
    if not path.first[stop] and not _in_pair(path, pair, stop):
        halves.outward[halves.sides[stop - 1], path.labels[stop]] += 1
        halves.exits[halves.sides[stop - 1]] += 1
    for h in range(2):
        if halves.sizes[h] >= halves.due[h]:
            components.refresh(blocks, n_states + HALVES + h)
            halves.due[h] = halves.sizes[h] * (1 + REFRESH_GROWTH)


@kernel
def _log_gain(
    path: Path, blocks: np.ndarray, pair: Pair, halves: Halves, log_odds: float, union: int
) -> float:
    """The posterior odds of the allocated halves against the refreshed slot `union`."""
    gain = _log_prior_odds(path, halves, pair.mass, log_odds)
    half = path.header[0].n_states + HALVES
    for slot in (half, half + 1):
        components.refresh(blocks, slot)
        gain += components.log_marginal(blocks, slot)
    return gain - components.log_marginal(blocks, union)


@kernel
def _is_promising(
    path: Path, blocks: np.ndarray, pair: Pair, halves: Halves, log_proposal: float
) -> bool:
    """Whether a split would be accepted if there were no steps but those allocated so far."""
    half, union = path.header[0].n_states + HALVES, path.header[0].n_states + UNION_SO_FAR
    components.combine(blocks, half, half + 1, 1.0, union)
    components.refresh(blocks, union)
    log_odds = math.log(halves.sizes[1] / halves.sizes[0])
    # The gain is infinite while a half has never been entered.
    return log_proposal < _log_gain(path, blocks, pair, halves, log_odds, union) < np.inf


@kernel
def _find_visits(path: Path, pair: Pair, halves: Halves) -> int:
    """Fill `visits`, and return their number. `sides` is scratch."""
    (a, b), is_entry = pair.states, halves.sides
    before, after, begins, marks = path.labels, path.labels[1:], path.first[1:], is_entry[1:]
    is_entry[0] = _in_pair(path, pair, 0)
    # Marking every step vectorises, and the marks can then be skipped eight at a time.
    for t in range(after.size):
        was_outside = begins[t] | ((before[t] != a) & (before[t] != b))
        marks[t] = was_outside & ((after[t] == a) | (after[t] == b))
    n_visits, words = 0, is_entry.view(np.int64)
    for word in range(words.size):
        if words[word]:
            for t in range(8 * word, 8 * word + 8):
                halves.visits[n_visits] = t
                n_visits += is_entry[t]
    return n_visits


@kernel
def _allocate(
    path: Path, blocks: np.ndarray, pair: Pair, halves: Halves, floor: float, rng: Generator
) -> float:
    """Allocate the pair's steps to the halves, and return the allocation's log probability.

    The allocation is abandoned once that falls below `floor`.
    """
    n_states, visits = path.header[0].n_states, halves.visits
    halves.inward[:, : n_states + 1] = halves.outward[:, : n_states + 1] = 0.0
    halves.within[:] = halves.exits[:] = 0.0
    for h in range(2):
        components.copy(blocks, n_states, n_states + HALVES + h)
        components.add(blocks, n_states + HALVES + h, pair.seeds[h], 1.0)
        components.refresh(blocks, n_states + HALVES + h)
        halves.sizes[h], halves.due[h] = 1.0, 2.0
    n_visits = _find_visits(path, pair, halves)
    log_probability, checkpoint = 0.0, pair.checkpoint
    for i in range(n_visits):
        other = i + draw_below(n_visits - i, rng)
        start, visits[other] = visits[other], visits[i]
        goes_on = True
        while goes_on:
            # Early stretches are short, because each step then changes the predictives.
            limit = start + min(int(halves.sizes[0] + halves.sizes[1]) // 2 + 1, LONGEST_STRETCH)
            stop = start
            while goes_on and stop < limit:
                stop += 1
                goes_on = not path.first[stop] and _in_pair(path, pair, stop)
            _filter_stretch(path, blocks, pair, halves, start, stop)
            log_probability += _allocate_stretch(path, pair, halves, start, stop, rng)
            if not log_probability > floor:
                return -np.inf
            _count_stretch(path, blocks, pair, halves, start, stop)
            start = stop
            if halves.sizes[0] + halves.sizes[1] >= checkpoint:
                checkpoint *= THINNING
                if not _is_promising(path, blocks, pair, halves, log_probability):
                    if pair.states[0] == pair.states[1] and draw_below(THINNING, rng):
                        return -np.inf
                    log_probability -= math.log(THINNING)
    return log_probability


@kernel
def _try_merge(path: Path, blocks: np.ndarray, pair: Pair, halves: Halves, rng: Generator) -> bool:
    """Accept with probability min(1, q(the present allocation) / the odds of the two states)."""
    (a, b), union = pair.states, path.header[0].n_states + UNION
    components.combine(blocks, a, b, 1.0, union)
    components.refresh(blocks, union)
    _read(path, pair, halves)
    floor = _log_prior_odds(path, halves, pair.mass, math.log(path.masses[b] / path.masses[a]))
    floor += components.log_marginal(blocks, a) + components.log_marginal(blocks, b)
    floor -= components.log_marginal(blocks, union) + rng.standard_exponential()
    # No allocation has a probability above one, so most merges fail before one is made.
    if floor < 0.0 and _allocate(path, blocks, pair, halves, floor, rng) > floor:
        for t in range(path.labels.size):
            if path.labels[t] == b:
                path.labels[t] = a
        components.copy(blocks, union, a)
        path.masses[a], path.masses[b] = pair.mass, 0.0
        return True
    return False


@kernel
def _try_split(path: Path, blocks: np.ndarray, pair: Pair, halves: Halves, rng: Generator) -> bool:
    """Accept with probability min(1, the odds of the halves / q(their allocation))."""
    old, n_states = pair.states[0], path.header[0].n_states
    log_proposal = _allocate(path, blocks, pair, halves, -np.inf, rng)
    if log_proposal == -np.inf:
        return False
    log_odds = draw_log_gamma(_sources(halves, 1, n_states), rng)
    log_odds -= draw_log_gamma(_sources(halves, 0, n_states), rng)
    gain = _log_gain(path, blocks, pair, halves, log_odds, old)
    if gain - log_proposal > -rng.standard_exponential():
        new = open_state(path, blocks)
        for t in range(path.labels.size):
            if path.labels[t] == old and halves.sides[t]:
                path.labels[t] = new
        components.copy(blocks, n_states + HALVES, old)
        components.copy(blocks, n_states + HALVES + 1, new)
        path.masses[old] = mass_of(math.log(pair.mass) - log_add(0.0, log_odds))
        path.masses[new] = mass_of(math.log(pair.mass) - log_add(0.0, -log_odds))
        return True
    return False


@kernel
def split_merge(
    path: Path, blocks: np.ndarray, halves: Halves, checkpoint: int, rng: Generator
) -> tuple[int, int]:
    """One Metropolis-Hastings attempt. Return the numbers of steps that it visited and moved."""
    n_steps = path.labels.size
    if n_steps < 2 or path.header[0].n_states > MAX_STATES:
        return 0, 0
    seed = draw_below(n_steps, rng)
    seeds = (seed, (seed + 1 + draw_below(n_steps - 1, rng)) % n_steps)
    a, b = path.labels[seeds[0]], path.labels[seeds[1]]
    pair = Pair(seeds, (a, b), path.masses[a] + path.masses[b] * (a != b), checkpoint)
    sizes = halves.sizes
    sizes[0] = sizes[1] = 0.0
    if a == b:
        is_accepted = _try_split(path, blocks, pair, halves, rng)
    else:
        is_accepted = _try_merge(path, blocks, pair, halves, rng)
    if is_accepted:
        recount(path)
    n_visited = int(sizes[0] + sizes[1]) + (sizes[0] > 0) * n_steps // SCAN_RATIO
    return n_visited + 2, is_accepted * int(min(sizes[0], sizes[1]))
