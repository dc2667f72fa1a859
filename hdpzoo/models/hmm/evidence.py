"""Average the draws' one-step predictions along a new sequence."""

import math

import numpy as np

from hdpzoo.kernels.exponentials import exp_of_negative
from hdpzoo.kernels.jit import compiled

FLATTENING = 0.9


@compiled
def _log_sum(log_weights: np.ndarray) -> tuple[float, float]:
    """The log of the weights' sum, and their effective number."""
    peak, total, squares = log_weights.max(), 0.0, 0.0
    for log_weight in log_weights:
        weight = exp_of_negative(log_weight - peak)
        total += weight
        squares += weight * weight
    return peak + math.log(total), total * total / squares


@compiled
def average_predictions(
    log_densities: np.ndarray, first: np.ndarray, averaged: np.ndarray | None = None
) -> np.ndarray:
    """Each step's log density, from (step, draw) ones that are given the steps before it.

    Earlier steps of a sequence are evidence too, so draws count in proportion to their density at
    them. On a long sequence that would leave one draw, so the weights are flattened as far as keeps
    4·√n of the n effective. The result is still a density, and tends to the exact one with n.
    Other estimates of the same densities can be `averaged` with those weights instead.
    """
    n_steps, n_draws = log_densities.shape
    fewest = min(4 * math.sqrt(n_draws), n_draws / 2)
    result, log_weights, before = np.empty(n_steps), np.empty(n_draws), 0.0
    terms = np.empty(n_draws)
    for t in range(n_steps):
        if first[t]:
            log_weights[:], before = 0.0, math.log(n_draws)
        for draw in range(n_draws):
            if averaged is not None:
                terms[draw] = log_weights[draw] + averaged[t, draw] - before
            log_weights[draw] += log_densities[t, draw] - before
        before, effective = _log_sum(log_weights)
        result[t] = before if averaged is None else _log_sum(terms)[0]
        if effective < fewest:
            log_weights -= before
        while effective < fewest:
            for draw in range(n_draws):
                log_weights[draw] = FLATTENING * max(log_weights[draw], -1e3)
            before, effective = _log_sum(log_weights)
    return result
