"""The forward pass over some steps, under the atoms that a `Components` holds."""

import math

import numpy as np

from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.jit import compiled
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.lanes import multiply


@compiled
def filter_steps(
    blocks: np.ndarray,
    n_atoms: int,
    has_leftover: bool,
    first: np.ndarray,
    dynamics: messages.Dynamics,
    table: np.ndarray,
) -> np.ndarray:
    """Each step's log density, given those before it.

    `table` receives each step's filtered probabilities, unless it has only `TILE` rows, which are
    then reused. With `has_leftover`, the last atom emits from the prior predictive.
    """
    scratch, totals, log_peaks = np.empty(n_atoms * TILE), np.empty(TILE), np.empty(TILE)
    log_densities, entry = np.empty(first.size), dynamics.initial.copy()
    components.refresh(blocks, n_atoms - 1)
    for start in range(0, first.size, TILE):
        length = min(TILE, first.size - start)
        tile = scratch[: n_atoms * length].reshape(n_atoms, length)
        components.log_likelihood(blocks, start, tile)
        if has_leftover:
            components.log_prior_predictive(blocks, n_atoms - 1, start, tile[n_atoms - 1], totals)
        rows = table[start % len(table) :][:length]
        messages.load(tile, rows, log_peaks)
        opening = dynamics.initial if first[start] else entry
        messages.filter_forward(rows, first[start:], dynamics, opening, totals)
        multiply(rows[-1], dynamics.forward, entry)
        for i in range(length):
            log_densities[start + i] = math.log(totals[i]) + log_peaks[i]
    return log_densities
