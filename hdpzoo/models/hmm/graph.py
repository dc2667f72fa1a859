"""The forward algorithm as a node of a PyMC graph, with its gradient.

PyMC evaluates the likelihood before every run, so its value comes from the families' kernels, a few
steps at a time. Only the gradient needs their graphs, and arrays of every step under every state.
"""

from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad, grad_not_implemented
from pytensor.tensor import TensorVariable

from hdpzoo.data.sequences import check_sequence, first_steps
from hdpzoo.distributions.large_state import NumpyCall, numpy_call
from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.graph.product import ProductGraph
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.jit import compiled
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.forward import filter_steps


class Likelihood(NumpyCall):
    """Each step's log density given those before it.

    The inputs are the values, the weights, the transitions, the sequence numbers, and then the
    emissions' parameters.
    """

    def __init__(self, emissions: ProductGraph) -> None:
        super().__init__(partial(_log_densities, emissions.product), "float64", 1)
        self._emissions = emissions

    def pullback(self, inputs: list[TensorVariable], outputs: Any, cotangents: Any) -> list[Any]:
        values, weights, transitions, sequence, *parameters = inputs
        # Copies keep the gradient by one input from passing into another that it is made of.
        copies = [variable.copy() for variable in (weights, transitions, *parameters)]
        log_emissions = self._emissions.logp(values, copies[2:])
        densities = log_likelihood(log_emissions, copies[0], copies[1], sequence)
        found = grad(None, copies, known_grads={densities: cotangents[0]})
        return [grad_not_implemented(self, 0, values), *found[:2], DisconnectedType()(), *found[2:]]


def _log_densities(product: Product, *inputs: np.ndarray) -> np.ndarray:
    values, weights, transitions, sequence, *parameters = inputs
    first, n_atoms = first_steps(check_sequence(sequence, len(values))), len(weights)
    dynamics = _dynamics(weights, transitions, n_atoms)
    loaded = Components(product, values := product.check(values, "data"), n_atoms)
    views = loaded.variables(n_atoms)
    for name, parameter in zip(product.parameters, parameters, strict=True):
        views[name][...] = parameter
    table = np.empty((TILE, dynamics.initial.size))
    latent = filter_steps(loaded.blocks, n_atoms, False, first, dynamics, table)
    return latent + product.log_slope(values)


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


def _dynamics(weights: np.ndarray, transitions: np.ndarray, n_states: int) -> messages.Dynamics:
    _check(weights, transitions, n_states)
    return messages.make_dynamics(np.array(weights), np.array(transitions, order="C"), n_states)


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
    first = first_steps(check_sequence(sequence, n_steps))
    dynamics = _dynamics(weights, transitions, n_states)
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
