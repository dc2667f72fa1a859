"""The forward algorithm as a node of a PyMC graph, with its gradient."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType
from pytensor.tensor import TensorVariable

from hdpzoo.data.sequences import check_sequence, first_steps
from hdpzoo.graph.large_state import NumpyCall, numpy_call
from hdpzoo.kernels.jit import compiled
from hdpzoo.models.hmm import messages


def log_likelihood(
    log_emissions: TensorVariable,
    weights: TensorVariable,
    transitions: TensorVariable,
    sequence: TensorVariable,
) -> TensorVariable:
    """Each step's log density given those before it, from (step, state) log densities."""
    peaks = log_emissions.max(axis=1)
    emissions = pt.exp(log_emissions - peaks[:, None])
    return (
        pt.log(_Forward(_totals, "float64", 1)(emissions, weights, transitions, sequence)) + peaks
    )


def draw_path(
    darts: TensorVariable,
    weights: TensorVariable,
    transitions: TensorVariable,
    sequence: TensorVariable,
) -> TensorVariable:
    """Each step's state, given a uniform dart for each."""
    return numpy_call(_simulate, darts, weights, transitions, sequence, dtype="int64", ndim=1)


class _Forward(NumpyCall):
    def pullback(self, inputs: list[TensorVariable], outputs: Any, cotangents: Any) -> list[Any]:
        stacked = numpy_call(_gradients, *inputs, cotangents[0], ndim=2)
        n_steps = inputs[0].shape[0]
        return [stacked[:n_steps], stacked[n_steps], stacked[n_steps + 1 :], DisconnectedType()()]


def _check(weights: np.ndarray, transitions: np.ndarray, n_states: int) -> None:
    if weights.shape != (n_states,) or transitions.shape != (n_states, n_states):
        raise ValueError(
            f"The model has {n_states} states, and the transitions have shape {transitions.shape}. "
            "A trace keeps `transitions` and only the sum of their scores, so PyMC cannot "
            "recompute from it. For each step's log density, use hdpzoo.log_density."
        )


def _simulate(
    darts: np.ndarray, weights: np.ndarray, transitions: np.ndarray, sequence: np.ndarray
) -> np.ndarray:
    _check(weights, transitions, len(weights))
    arrays = weights, transitions, first_steps(sequence), darts
    return messages.simulate(*(np.array(array, order="C") for array in arrays))


def _filter(
    emissions: np.ndarray, weights: np.ndarray, transitions: np.ndarray, sequence: np.ndarray
) -> tuple[np.ndarray, np.ndarray, messages.Dynamics, np.ndarray]:
    n_steps, n_states = emissions.shape
    _check(weights, transitions, n_states)
    first = first_steps(check_sequence(sequence, n_steps))
    dynamics = messages.make_dynamics(np.array(weights), np.array(transitions, order="C"), n_states)
    table, totals = np.zeros((n_steps, dynamics.initial.size)), np.empty(n_steps)
    table[:, :n_states] = emissions
    messages.filter_forward(table, first, dynamics, dynamics.initial, totals)
    return table, first, dynamics, totals


def _totals(*inputs: np.ndarray) -> np.ndarray:
    return _filter(*inputs)[-1]


def _gradients(emissions: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
    *parameters, cotangents = inputs
    return _reverse(emissions, *_filter(emissions, *parameters), cotangents)


@compiled
def _reverse(
    emissions: np.ndarray,
    filtered: np.ndarray,
    first: np.ndarray,
    dynamics: messages.Dynamics,
    totals: np.ndarray,
    cotangents: np.ndarray,
) -> np.ndarray:
    """The gradients of cotangents @ totals, stacked: by emissions, weights and transitions."""
    n_steps, n_states = emissions.shape
    stacked = np.zeros((n_steps + 1 + n_states, n_states))
    by_filtered, by_predicted = np.zeros(n_states), np.zeros(n_states)
    for t in range(n_steps - 1, -1, -1):
        mean = 0.0
        for k in range(n_states):
            mean += by_filtered[k] * filtered[t, k]
        for k in range(n_states):
            by_product = cotangents[t] + (by_filtered[k] - mean) / totals[t]
            by_predicted[k] = by_product * emissions[t, k]
            if first[t]:
                stacked[t, k] = by_product * dynamics.initial[k]
                stacked[n_steps, k] += by_predicted[k]
            else:
                for j in range(n_states):
                    stacked[t, k] += by_product * filtered[t - 1, j] * dynamics.backward[k, j]
        for j in range(n_states):
            by_filtered[j] = 0.0
            for k in range(0 if first[t] else n_states):
                by_filtered[j] += dynamics.forward[j, k] * by_predicted[k]
                stacked[n_steps + 1 + j, k] += filtered[t - 1, j] * by_predicted[k]
    return stacked
