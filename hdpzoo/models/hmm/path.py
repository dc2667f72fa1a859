"""The state of the sampler: a path, its counts, and the top-level weights of its states."""

import math
from typing import NamedTuple

import numpy as np

from hdpzoo.kernels import components
from hdpzoo.kernels.draws import log_add
from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import compiled, kernel

MAX_STATES = 250
# Room for the occupied states, as many fresh ones, and scratch.
N_SLOTS = 2 * MAX_STATES + 20

HEADER = np.dtype(
    [
        ("n_states", np.int64),
        ("log_leftover", np.float64),
        ("concentration", np.float64),
        ("group_concentration", np.float64),
        ("stickiness", np.float64),
    ],
    align=True,
)


class Path(NamedTuple):
    """States are the slots below `n_states`; slot `n_states` is an empty one.

    A move may leave a hole: a state with no steps and no weight. `tidy` closes the holes.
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
    """κ, the extra concentration on staying."""
    return state.group_concentration * state.stickiness / (1.0 - state.stickiness)


@kernel
def mass_of(log_mass: float) -> float:
    """A weight that can be a Dirichlet's parameter."""
    return max(math.exp(log_mass), 1e-250)


@kernel
def log_rising_whole(base: float, count: float) -> float:
    """`log_rising`, at the price of one logarithm for the small counts that most moves have."""
    if count > 8:
        return log_rising(base, float(count))
    product = 1.0
    for i in range(int(count)):
        product *= base + i
    return math.log(product) if count else 0.0


@kernel
def recount(path: Path) -> None:
    """Recompute the counts from the labels."""
    for j in range(path.header[0].n_states + 1):
        path.exits[j] = path.starts[j] = path.sizes[j] = 0
        for k in range(path.header[0].n_states + 1):
            path.counts[j, k] = 0
    for t in range(path.labels.size):
        if path.first[t]:
            path.starts[path.labels[t]] += 1
        else:
            path.counts[path.labels[t - 1], path.labels[t]] += 1
    for j in range(path.header[0].n_states):
        path.sizes[j] += path.starts[j]
        for k in range(path.header[0].n_states):
            path.exits[j] += path.counts[j, k]
            path.sizes[k] += path.counts[j, k]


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
def tidy(path: Path, blocks: np.ndarray) -> None:
    """Renumber the occupied states without holes, and recompute their counts and records."""
    state = path.header[0]
    renamed = np.zeros(state.n_states, np.int64)
    for label in path.labels:
        renamed[label] = 1
    n_occupied = 0
    for k in range(state.n_states):
        if renamed[k]:
            renamed[k], path.masses[n_occupied] = n_occupied, path.masses[k]
            n_occupied += 1
        else:
            release(path, k)
    state.n_states = n_occupied
    for t in range(path.labels.size):
        path.labels[t] = renamed[path.labels[t]]
    recount(path)
    components.tally(blocks, n_occupied + 1, path.labels)


@kernel
def log_transitions(path: Path, alpha: float, kappa: float) -> float:
    """The log probability of a tidy path's moves given β, with the transitions summed out."""
    n_states, total = path.header[0].n_states, 0.0
    for j in range(n_states):
        total -= log_rising(alpha + kappa, float(path.exits[j]))
        for k in range(n_states):
            if path.counts[j, k]:
                total += log_rising_whole(
                    alpha * path.masses[k] + kappa * (j == k), path.counts[j, k]
                )
    return total


@kernel
def log_probability(path: Path, blocks: np.ndarray) -> float:
    """log p(path, data | β and the hyperparameters), with transitions and emissions summed out."""
    state = path.header[0]
    total = log_transitions(path, state.group_concentration, self_bias(state))
    for k in range(state.n_states):
        total += components.log_marginal(blocks, k) + path.starts[k] * math.log(path.masses[k])
    return total
