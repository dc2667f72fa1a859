"""The state of the sampler: a path, its counts, and the top-level weights of its states."""

import math
from typing import NamedTuple

import numpy as np

from hdpzoo.kernels import components
from hdpzoo.kernels.draws import log_add
from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import compiled, kernel

MAX_STATES = 250
# The occupied states, as many fresh ones, and scratch.
N_SLOTS = 2 * MAX_STATES + 20
LIGHTEST = 1e-250  # the least weight of a state

HEADER = np.dtype(
    [
        ("n_states", np.int64),
        ("next_step", np.int64),  # where the round of single-step updates has got to
        ("log_leftover", np.float64),
        ("concentration", np.float64),
        ("group_concentration", np.float64),
        ("stickiness", np.float64),
    ],
    align=True,
)


class Path(NamedTuple):
    """States are the slots below `n_states`; slot `n_states` is an empty one.

    A move may leave a hole: a state with no steps and no weight. A *tidy* path has none.
    """

    header: np.ndarray
    labels: np.ndarray  # each step's state
    first: np.ndarray  # whether each step begins a sequence, then one more True
    counts: np.ndarray  # (state, next state)
    exits: np.ndarray  # the rows' sums
    starts: np.ndarray  # the sequences that begin in each state
    sizes: np.ndarray
    masses: np.ndarray  # the top-level weights β


@kernel
def self_bias(state: np.record) -> float:
    """κ = α·ρ / (1 − ρ), the extra concentration on staying."""
    return state.group_concentration * state.stickiness / (1.0 - state.stickiness)


@kernel
def mass_of(log_mass: float) -> float:
    """A weight that can be a Dirichlet's parameter."""
    return max(math.exp(log_mass), LIGHTEST)


@kernel
def count_moves(path: Path, start: int, stop: int) -> None:
    """Set `starts` and `counts` to those of some steps, and of the moves that leave them."""
    n_slots = path.header[0].n_states + 1
    path.starts[:n_slots] = path.counts[:n_slots, :n_slots] = 0
    for t in range(start, stop):
        if path.first[t]:
            path.starts[path.labels[t]] += 1
        if not path.first[t + 1]:
            path.counts[path.labels[t], path.labels[t + 1]] += 1


@kernel
def _sum_counts(path: Path) -> None:
    """Set `exits` to n_j = Σ_k n_jk, and `sizes` to starts_j + Σ_k n_kj."""
    for j in range(path.header[0].n_states + 1):
        path.exits[j], path.sizes[j] = 0, path.starts[j]
        for k in range(path.header[0].n_states):
            path.exits[j] += path.counts[j, k]
            path.sizes[j] += path.counts[k, j]


@kernel
def recount(path: Path) -> None:
    """Recompute the counts from the labels."""
    count_moves(path, 0, path.labels.size)
    _sum_counts(path)


@kernel
def release(path: Path, slot: int) -> None:
    """Return the weight of a state that has emptied to the leftover."""
    if path.masses[slot] > 0.0:
        state = path.header[0]
        state.log_leftover = log_add(state.log_leftover, math.log(path.masses[slot]))
        path.masses[slot] = 0.0


@kernel
def open_state(path: Path, blocks: np.ndarray) -> int:
    """A slot for a new state, with no counts and an empty record."""
    state, slot = path.header[0], 0
    while slot < state.n_states and path.masses[slot] > 0.0:
        slot += 1
    empty = state.n_states
    if slot < empty:
        components.copy(blocks, empty, slot)
        return slot
    state.n_states += 1
    components.copy(blocks, empty, empty + 1)
    path.exits[empty + 1] = path.starts[empty + 1] = path.sizes[empty + 1] = 0
    for k in range(empty + 2):
        path.counts[empty + 1, k] = path.counts[k, empty + 1] = 0
    return slot


@compiled
def close_holes(path: Path, blocks: np.ndarray) -> None:
    """Make the path tidy, given its `starts`, its `counts` and the statistics in its records."""
    state = path.header[0]
    _sum_counts(path)
    renamed, slots = np.empty(state.n_states + 1, np.int64), np.empty(state.n_states + 1, np.int64)
    n_kept = 0
    for k in range(state.n_states + 1):
        if path.sizes[k] or k == state.n_states:
            renamed[k], slots[n_kept] = n_kept, k
            n_kept += 1
        else:
            release(path, k)
    for j in range(n_kept):
        path.masses[j], path.starts[j] = path.masses[slots[j]], path.starts[slots[j]]
        for k in range(n_kept):
            path.counts[j, k] = path.counts[slots[j], slots[k]]
        components.copy(blocks, slots[j], j)
        components.refresh(blocks, j)
    state.n_states = n_kept - 1
    _sum_counts(path)
    if slots[state.n_states - 1] >= state.n_states:
        rename(path.labels, renamed)


@kernel
def rename(labels: np.ndarray, renamed: np.ndarray) -> None:
    """Replace each label k by renamed[k]."""
    for t in range(labels.size):
        labels[t] = renamed[np.uint64(labels[t])]


def tidy(path: Path, blocks: np.ndarray) -> None:
    """Make the path tidy, given its labels alone."""
    count_moves(path, 0, len(path.labels))
    components.accumulate(blocks, path.header[0]["n_states"] + 1, path.labels)
    close_holes(path, blocks)


@kernel
def log_transitions(path: Path, alpha: float, kappa: float) -> float:
    """log ∏_j [∏_k (α·β_k + κ·δ_jk)^(n_jk) / (α + κ)^(n_j)] of a tidy path, in rising powers."""
    n_states, total = path.header[0].n_states, 0.0
    for j in range(n_states):
        total -= log_rising(alpha + kappa, float(path.exits[j]))
        for k in range(n_states):
            if path.counts[j, k]:
                shape = alpha * path.masses[k] + kappa * (j == k)
                total += log_rising(shape, float(path.counts[j, k]))
    return total


@compiled
def log_probability(path: Path, blocks: np.ndarray) -> float:
    """log p(path, data | β and the hyperparameters), with transitions and emissions summed out."""
    state = path.header[0]
    total = log_transitions(path, state.group_concentration, self_bias(state))
    for k in range(state.n_states):
        total += components.log_marginal(blocks, k) + path.starts[k] * math.log(path.masses[k])
    uncollapsed = blocks[components.n_collapsed(blocks) :]
    return total + components.log_uncollapsed(uncollapsed, path.labels, np.empty(1))
