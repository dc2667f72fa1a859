"""From the occupied atoms of an infinite process to a draw of its first sticks."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_index, draw_log_gamma, log_add
from hdpzoo.kernels.jit import compiled

UNOCCUPIED = -1


class Sticks(NamedTuple):
    """Atoms in size-biased order.

    The arrays have one entry per stick, then one for each occupied atom beyond the last.
    """

    atoms: np.ndarray  # the occupied atom at each position, or UNOCCUPIED
    log_weights: np.ndarray
    logits: np.ndarray  # of the share that each position takes of what the earlier ones left
    log_leftover: float  # the mass of all the atoms that are not listed
    binds: bool  # whether an occupied atom would have fallen beyond the last stick


@compiled
def break_sticks(
    log_masses: np.ndarray, concentration: float, discount: float, n_sticks: int, rng: Generator
) -> Sticks:
    """Draw the first `n_sticks` weights of a Pitman-Yor process, given its occupied atoms.

    `log_masses` holds the weights of the K occupied atoms, then the unoccupied mass. That mass is
    broken with Beta(1 − d, c + (K + j)·d) sticks, and all atoms are picked in proportion to their
    weights (Pitman 1996). Occupied atoms that would fall beyond the last stick displace the last
    unoccupied ones. Which atoms are kept depends on their weights and occupancy alone, so the
    sticks still give the concentration and the discount their exact conditional.
    """
    n_occupied = log_masses.size - 1
    length = max(n_sticks, n_occupied)
    atoms = np.empty(length, np.int64)
    log_weights = np.empty(length)
    logits = np.empty(length)
    waiting = np.empty(n_occupied)
    for k in range(n_occupied):
        waiting[k] = max(math.exp(log_masses[k]), 1e-300)
    n_waiting, n_broken, occupied_mass = n_occupied, n_occupied, float(waiting.sum())
    log_leftover = log_masses[n_occupied]
    binds = n_occupied > n_sticks

    for position in range(length):
        skips = rng.random() * (occupied_mass + math.exp(log_leftover)) >= occupied_mass
        if skips and n_waiting < length - position:
            n_broken += 1
            piece = draw_log_gamma(1.0 - discount, rng)
            rest = draw_log_gamma(concentration + n_broken * discount, rng)
            whole = log_add(piece, rest)
            atoms[position] = UNOCCUPIED
            log_weights[position] = log_leftover + (piece - whole)
            log_leftover += rest - whole
        else:
            binds = binds or skips
            atom = draw_index(waiting, occupied_mass, rng)
            atoms[position] = atom
            log_weights[position] = log_masses[atom]
            waiting[atom] = 0.0
            n_waiting, occupied_mass = n_waiting - 1, float(waiting.sum())

    log_rest = log_leftover
    for position in range(length - 1, -1, -1):
        logits[position] = log_weights[position] - log_rest
        log_rest = log_add(log_rest, log_weights[position])
    return Sticks(atoms, log_weights, logits, log_leftover, binds)
