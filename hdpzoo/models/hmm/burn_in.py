"""Bring a chain near the posterior cheaply, and learn how many states to expect.

Redundant states merge in a few sweeps on a short series, and very slowly on a long one, where each
is pinned down by thousands of steps. A chain therefore starts on a sample of the data, and takes in
the rest by stages.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.data.sequences import first_of_rows
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.chain import HmmChain, Problem
from hdpzoo.models.hmm.whole_paths import order_atoms

FIRST_STEPS, GROWTH, WINDOW = 1000, 3, 100
FIRST_SWEEPS, FEWEST_SWEEPS = 200, 10
MAX_TRUNCATION = 400
PILOT_STEPS = 2_000_000  # the pilot run watches as many sweeps as make this many steps
ALLOWED_BINDING = 0.005


class Pilot(NamedTuple):
    typical_states: float
    most_states: int
    reach: int  # the sticks that nearly always hold every occupied state


def _sample(problem: Problem, order: np.ndarray, n_steps: int) -> Problem:
    rows = (np.sort(order[: n_steps // WINDOW])[:, None] * WINDOW + np.arange(WINDOW)).ravel()
    return problem._replace(values=problem.values[rows], first=first_of_rows(problem.first, rows))


def burn_in(problem: Problem, n_states: int, rng: Generator, team: Team | None = None) -> HmmChain:
    """A chain on all the data, which began with `n_states` states on some windows of them."""
    n_steps, order = len(problem.values), rng.permutation(len(problem.values) // WINDOW)
    chain, size, n_sweeps = None, FIRST_STEPS, FIRST_SWEEPS
    while True:
        stage = _sample(problem, order, size) if 2 * size < n_steps else problem
        blank = HmmChain(stage, rng, team)
        chain = blank.take_over(chain) if chain else blank.seed(n_states)
        for _ in range(n_sweeps):
            chain.run(chain.moves(chain.n_states), 1)
        if stage is problem:
            return chain
        size, n_sweeps = GROWTH * size, max(n_sweeps // 2, FEWEST_SWEEPS)


def run_pilot(problem: Problem) -> Pilot:
    """Run a seeded chain from too many states, and watch it for a while."""
    rng, n_steps = np.random.default_rng(0), len(problem.values)
    chain = burn_in(problem, min(2 * math.isqrt(n_steps), 40), rng)
    n_sweeps = int(np.clip(PILOT_STEPS // n_steps, 5, 500))
    seen, reaches = [], []
    for _ in range(n_sweeps):
        chain.run(chain.moves(chain.n_states), 1)
        seen.append(chain.n_states)
        for _ in range(500 // n_sweeps):
            reaches.append(
                np.flatnonzero(order_atoms(chain.path, MAX_TRUNCATION, rng).atoms >= 0)[-1]
            )
    reach = np.quantile(reaches, 1 - ALLOWED_BINDING, method="higher") + 1
    return Pilot(float(np.mean(seen)), max(seen), int(reach))
