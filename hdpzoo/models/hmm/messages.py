"""Forward and backward passes over a finite hidden Markov chain. They see only likelihoods.

A `table` is (step, state), with a `padded` width, and each pass rewrites it in place. Likelihoods
come divided by their step's largest, and each step is normalised, so length causes no underflow.
`first` marks the steps that begin a sequence.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.exponentials import exponentiate_columns
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.models.hmm.lanes import multiply, padded

# No move is less likely than this, so the state that fits an outlier best can always be reached.
TINY = 1e-150


class Dynamics(NamedTuple):
    """A chain's probabilities, padded with zeros."""

    initial: np.ndarray
    forward: np.ndarray  # (state, next state)
    backward: np.ndarray  # its transpose
    scratch: np.ndarray  # two vectors


@compiled
def make_dynamics(initial: np.ndarray, transitions: np.ndarray, n_states: int) -> Dynamics:
    """The dynamics among the first `n_states` states."""
    width = padded(n_states)
    start, forward, backward = np.zeros(width), np.zeros((width, width)), np.zeros((width, width))
    for j in range(n_states):
        start[j] = max(initial[j], TINY)
        for k in range(n_states):
            forward[j, k] = backward[k, j] = max(transitions[j, k], TINY)
    return Dynamics(start, forward, backward, np.zeros((2, width)))


@kernel
def load(log_likelihoods: np.ndarray, table: np.ndarray, log_peaks: np.ndarray) -> None:
    """Fill `table` and each step's largest from (state, step) log-likelihoods, using those up."""
    exponentiate_columns(log_likelihoods, log_peaks)
    for t in range(log_likelihoods.shape[1]):
        for k in range(log_likelihoods.shape[0]):
            table[t, k] = log_likelihoods[k, t]
        for k in range(log_likelihoods.shape[0], table.shape[1]):
            table[t, k] = 0.0


@kernel
def condition(row: np.ndarray, factors: np.ndarray) -> float:
    """Multiply `row` by `factors`, normalise it, and return what it summed to."""
    total = 0.0
    for k in range(row.size):
        total += row[k] * factors[k]
    inverse = 1.0 / total
    for k in range(row.size):
        value = row[k] * factors[k] * inverse
        row[k] = value if value > TINY else 0.0
    return total


@kernel
def filter_forward(
    table: np.ndarray, first: np.ndarray, dynamics: Dynamics, entry: np.ndarray, totals: np.ndarray
) -> None:
    """Turn likelihoods into p(state | this step and those before it).

    `entry` is the distribution of the table's first state. `totals` receives each step's likelihood
    given those before it.
    """
    predicted = dynamics.scratch[0]
    totals[0] = condition(table[0], entry)
    for t in range(1, len(table)):
        if first[t]:
            totals[t] = condition(table[t], dynamics.initial)
        else:
            multiply(table[t - 1], dynamics.forward, predicted)
            totals[t] = condition(table[t], predicted)


@kernel
def _pick(row: np.ndarray, factors: np.ndarray, likeliest: int, dart: float) -> int:
    """A state with probability ∝ row·factors. The search begins with `likeliest`."""
    total = 0.0
    for k in range(row.size):
        total += row[k] * factors[k]
    remaining = dart * total - row[likeliest] * factors[likeliest]
    chosen = likeliest
    if remaining >= 0.0:
        for k in range(row.size):
            weight = row[k] * factors[k]
            if k != likeliest and weight > 0.0:
                chosen = k
                remaining -= weight
                if remaining < 0.0:
                    break
    return chosen


@kernel
def sample_backward(
    table: np.ndarray, first: np.ndarray, dynamics: Dynamics, labels: np.ndarray, rng: Generator
) -> None:
    """Draw a path from the filtered table: z_t with probability ∝ table[t, z_t]·π(z_t, z_t+1)."""
    ones = dynamics.scratch[0]
    ones[:] = 1.0
    for t in range(len(table) - 1, -1, -1):
        if t == len(table) - 1 or first[t + 1]:
            labels[t] = _pick(table[t], ones, 0, rng.random())
        else:
            following = labels[t + 1]
            labels[t] = _pick(table[t], dynamics.backward[following], following, rng.random())


@kernel
def smooth(table: np.ndarray, first: np.ndarray, dynamics: Dynamics, changes: np.ndarray) -> None:
    """Turn the filtered table into p(state | whole sequence), and find p(z_t ≠ z_t−1)."""
    ratios, factors = dynamics.scratch[0], dynamics.scratch[1]
    for t in range(len(table) - 1, -1, -1):
        changes[t] = 0.0
        if t == 0 or first[t]:
            continue
        multiply(table[t - 1], dynamics.forward, ratios)
        stays = 0.0
        for k in range(ratios.size):
            ratios[k] = table[t, k] / max(ratios[k], TINY * TINY)
            stays += table[t - 1, k] * dynamics.forward[k, k] * ratios[k]
        changes[t] = max(1.0 - stays, 0.0)
        multiply(ratios, dynamics.backward, factors)
        condition(table[t - 1], factors)


@compiled
def simulate(
    initial: np.ndarray, transitions: np.ndarray, first: np.ndarray, darts: np.ndarray
) -> np.ndarray:
    """A path from the prior, given a uniform dart for each step."""
    labels, ones = np.empty(darts.size, np.int64), np.ones(initial.size)
    for t in range(darts.size):
        if t == 0 or first[t]:
            labels[t] = _pick(initial, ones, 0, darts[t])
        else:
            labels[t] = _pick(transitions[labels[t - 1]], ones, labels[t - 1], darts[t])
    return labels
