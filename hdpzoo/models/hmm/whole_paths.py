"""Draw whole paths by forward filtering and backward sampling (Chib 1996), with no truncation.

Put the atoms in a size-biased order σ, and call the first `width` *active*. The order is drawn from
β alone, so p(z | σ, β, θ, π, x) = p(z | β, θ, π, x). Let c(z) list the steps that are in inactive
states, with those states. Drawing z′ from p(z′ | c(z′) = c(z), β, θ, π, x) is then a Gibbs step: it
fixes those steps, and draws each run between them among the active states, given its neighbours.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.draws import draw_below, draw_log_gamma, log_add
from hdpzoo.kernels.exponentials import exp_of_negative
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.kernels.sticks import UNOCCUPIED, Sticks, break_sticks
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.messages import TINY
from hdpzoo.models.hmm.path import Path, close_holes, count_moves, mass_of, rename, self_bias


class Transitions(NamedTuple):
    """A draw of the moves among a path's states, of which the first `n_active` are active."""

    matrix: np.ndarray
    n_active: int


@compiled
def order_atoms(path: Path, n_sticks: int, rng: Generator) -> Sticks:
    """The first sticks of β in size-biased order, given a tidy path."""
    state = path.header[0]
    log_masses = np.empty(state.n_states + 1)
    for k in range(state.n_states):
        log_masses[k] = math.log(path.masses[k])
    log_masses[state.n_states] = state.log_leftover
    return break_sticks(log_masses, state.concentration, 0.0, n_sticks, rng)


@kernel
def _draw_transitions(
    path: Path, slots: np.ndarray, masses: np.ndarray, out: np.ndarray, rng: Generator
) -> None:
    """Row j is Dirichlet(α·β + κ·δ_j + counts). The last column is all the unlisted atoms."""
    state = path.header[0]
    for j in range(len(out)):
        row, peak, total = out[j], -np.inf, 0.0
        for k in range(row.size):
            shape = state.group_concentration * masses[k] + self_bias(state) * (j == k)
            row[k] = draw_log_gamma(shape + path.counts[slots[j], slots[k]], rng)
            peak = max(peak, row[k])
        for k in range(row.size):
            row[k] = exp_of_negative(row[k] - peak)
            total += row[k]
        for k in range(row.size):
            row[k] /= total


@compiled
def _draw_block(
    path: Path,
    start: int,
    table: np.ndarray,
    transitions: Transitions,
    dynamics: messages.Dynamics,
    rng: Generator,
) -> None:
    """Draw the active steps that `table` covers, given the states on either side of each run."""
    labels, first, (matrix, n_active) = path.labels, path.first, transitions
    edge, totals = np.zeros(table.shape[1]), np.empty(len(table))
    low, stop = start, start + len(table)
    while low < stop:
        high = low
        while high < stop and labels[high] < n_active:
            high += 1
        if high > low:
            run = table[low - start : high - start]
            for k in range(n_active):
                entry = dynamics.initial[k] if first[low] else matrix[labels[low - 1], k]
                edge[k] = max(entry, TINY)
            messages.filter_forward(run, first[low:high], dynamics, edge, totals)
            if not first[high]:
                for k in range(n_active):
                    edge[k] = max(matrix[k, labels[high]], TINY)
                messages.condition(run[-1], edge)
            messages.sample_backward(run, first[low:high], dynamics, labels[low:high], rng)
        low = high + 1


@compiled
def _list_atoms(path: Path, width: int, rng: Generator) -> np.ndarray:
    """Renumber the states: the active atoms, then the other occupied ones.

    The counts and the records keep their old numbers. Returns those, with the empty slot for each
    fresh atom and once more at the end.
    """
    state = path.header[0]
    empty = state.n_states
    sticks = order_atoms(path, width + empty, rng)
    slots, renamed = np.full(width + empty + 1, empty), np.empty(empty, np.int64)
    state.n_states, state.log_leftover = 0, sticks.log_leftover
    for position, atom in enumerate(sticks.atoms):
        if position >= width and atom == UNOCCUPIED:
            state.log_leftover = log_add(state.log_leftover, sticks.log_weights[position])
            continue
        if atom != UNOCCUPIED:
            slots[state.n_states], renamed[atom] = atom, state.n_states
        path.masses[state.n_states] = mass_of(sticks.log_weights[position])
        state.n_states += 1
    path.masses[state.n_states] = mass_of(state.log_leftover)
    rename(path.labels, renamed)
    return slots[: state.n_states + 1]


@compiled
def draw_parameters(path: Path, blocks: np.ndarray, width: int, rng: Generator) -> Transitions:
    """Given a tidy path, list `width` active atoms, and draw the emissions and the transitions."""
    state = path.header[0]
    for k in range(state.n_states):
        components.draw(blocks, k, k, rng)
    components.learn(blocks, state.n_states, rng)
    components.update_atoms(blocks, state.n_states, path.labels, rng)
    for k in range(state.n_states + 1):
        components.refresh(blocks, k)

    slots = _list_atoms(path, width, rng)
    for k in range(state.n_states):
        components.draw(blocks, slots[k], k, rng)
    components.keep_atoms(blocks, state.n_states)
    matrix = np.empty((state.n_states, state.n_states + 1))
    _draw_transitions(path, slots, path.masses, matrix, rng)
    return Transitions(matrix, width)


@compiled
def draw_steps(
    path: Path,
    blocks: np.ndarray,
    steps: tuple[int, int],
    transitions: Transitions,
    block: int,
    rng: Generator,
) -> int:
    """Draw a range of steps and their missing cells given the parameters. Return how many changed.

    `blocks` numbers its rows from the range's first. If steps come before that one, it stays, so
    that the ranges on either side of it are independent. More than `block` steps are drawn a block
    at a time, each given its neighbours, which bounds the memory. The cuts move each time.
    """
    (origin, end), n_states, n_active = steps, path.header[0].n_states, transitions.n_active
    dynamics = messages.make_dynamics(path.masses, transitions.matrix, n_active)
    table = np.empty((min(block, end - origin), dynamics.initial.size))
    scratch, log_peaks = np.empty(n_active * TILE), np.empty(TILE)
    start, n_changed, before = origin + (origin > 0), 0, np.empty(len(table), np.int64)
    stop = end if end - start <= block else start + 1 + draw_below(block, rng)
    while start < end:
        for low in range(start, stop, TILE):
            length = min(TILE, stop - low)
            tile = scratch[: n_active * length].reshape(n_active, length)
            components.log_likelihood(blocks, low - origin, tile)
            messages.load(tile, table[low - start :], log_peaks)
        own = path.labels[start:stop]
        for t in range(own.size):
            before[t] = own[t]
        _draw_block(path, start, table[: stop - start], transitions, dynamics, rng)
        for t in range(own.size):
            n_changed += before[t] != own[t]
        start, stop = stop, min(stop + block, end)
    components.complete(blocks, n_states, path.labels[origin:end], rng)
    components.accumulate(blocks, n_states + 1, path.labels[origin:end])
    count_moves(path, origin, end)
    return n_changed


@compiled
def update_path(path: Path, blocks: np.ndarray, width: int, block: int, rng: Generator) -> int:
    """Draw the parameters given a tidy path, then the path and the missing cells given them."""
    transitions = draw_parameters(path, blocks, width, rng)
    n_changed = draw_steps(path, blocks, (np.int64(0), path.labels.size), transitions, block, rng)  # type: ignore[arg-type]
    close_holes(path, blocks)
    return n_changed
