"""Draw whole paths by forward filtering and backward sampling, without truncating the process.

The first `width` atoms in size-biased order are *active*. That choice depends on β and not on the
path, so it is an exact Gibbs step to redraw every step that is in an active state among the active
states, and to hold the rare steps that are not.
"""

import math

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
from hdpzoo.models.hmm.path import Path, mass_of, self_bias, tidy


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
    labels: np.ndarray,
    first: np.ndarray,
    start: int,
    table: np.ndarray,
    transitions: np.ndarray,
    dynamics: messages.Dynamics,
    rng: Generator,
) -> None:
    """Draw the active steps that `table` covers, given the states on either side of each run."""
    width, stop = table.shape[1], start + len(table)
    edge, totals = np.empty(width), np.empty(len(table))
    low = start
    while low < stop:
        high = low
        while high < stop and labels[high] < width:
            high += 1
        if high > low:
            run = table[low - start : high - start]
            for k in range(width):
                entry = dynamics.initial[k] if first[low] else transitions[labels[low - 1], k]
                edge[k] = max(entry, TINY)
            messages.filter_forward(run, first[low:high], dynamics, edge, totals)
            if not first[high]:
                for k in range(width):
                    edge[k] = max(transitions[k, labels[high]], TINY)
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
    for t in range(path.labels.size):
        path.labels[t] = renamed[path.labels[t]]
    return slots[: state.n_states + 1]


@compiled
def update_path(path: Path, blocks: np.ndarray, width: int, block: int, rng: Generator) -> None:
    """Draw emissions and transitions given a tidy path, then the path and missing cells given them.

    `width` is `padded`. Data longer than `block` steps are drawn a block at a time, each given its
    neighbours, which bounds the memory. The cuts fall in new places each time.
    """
    state, n_steps = path.header[0], path.labels.size
    n_occupied = state.n_states
    for k in range(n_occupied):
        components.draw(blocks, k, k, rng)
    components.learn(blocks, n_occupied, rng)
    for k in range(n_occupied + 1):
        components.refresh(blocks, k)

    slots = _list_atoms(path, width, rng)
    for k in range(state.n_states):
        components.draw(blocks, slots[k], k, rng)
    transitions = np.empty((state.n_states, state.n_states + 1))
    _draw_transitions(path, slots, path.masses, transitions, rng)
    dynamics = messages.make_dynamics(path.masses, transitions, width)

    table = np.empty((min(block, n_steps), width))
    scratch, log_peaks = np.empty(width * TILE), np.empty(TILE)
    start, stop = 0, n_steps if n_steps <= block else 1 + draw_below(block, rng)
    while start < n_steps:
        for low in range(start, stop, TILE):
            length = min(TILE, stop - low)
            tile = scratch[: width * length].reshape(width, length)
            components.log_likelihood(blocks, low, tile)
            messages.load(tile, table[low - start :], log_peaks)
        rows = table[: stop - start]
        _draw_block(path.labels, path.first, start, rows, transitions, dynamics, rng)
        start, stop = stop, min(stop + block, n_steps)
    components.complete(blocks, state.n_states, path.labels, rng)
    tidy(path, blocks)
