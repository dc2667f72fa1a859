"""A short run that tells how many clusters to expect."""

import math
from typing import NamedTuple

import numpy as np

from hdpzoo.models.mixture.chain import MixtureChain, Problem, default_moves

MAX_ROWS = 10_000
MAX_ROUNDS = 12
DRAWS_PER_ROUND = 30


class Pilot(NamedTuple):
    typical_clusters: int
    most_clusters: int


def run_pilot(problem: Problem) -> Pilot:
    """Run a seeded chain, from too many clusters, until their number stops drifting."""
    rng = np.random.default_rng(0)
    n_rows = len(problem.values)
    if n_rows > MAX_ROWS:
        rows = np.sort(rng.choice(n_rows, MAX_ROWS, replace=False))
        groups = None if problem.groups is None else problem.groups[rows]
        problem = problem._replace(values=problem.values[rows], groups=groups)
    chain = MixtureChain(problem, min(2 * math.isqrt(n_rows), 100), rng)
    previous = math.inf
    for _ in range(MAX_ROUNDS):
        moves = default_moves(problem, chain.n_clusters)
        seen = []
        for _ in range(DRAWS_PER_ROUND):
            chain.run(moves, 2 + 1000 // (len(problem.values) + 100))
            seen.append(chain.n_clusters)
        typical = float(np.mean(seen))
        if abs(typical - previous) < 1 + 0.05 * typical:
            break
        previous = typical
    # More rows resolve more clusters. The power is a generous guess.
    growth = (n_rows / len(problem.values)) ** 0.2
    return Pilot(round(growth * typical), round(growth * max(seen)))
