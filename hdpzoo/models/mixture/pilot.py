"""Short runs that tell how many clusters to expect, and where chains should start."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.chain import MixtureChain, Problem
from hdpzoo.kernels.team import Team
from hdpzoo.models.mixture.moves import default_moves

MAX_ROWS = 10_000
MAX_ROUNDS = 12
DRAWS_PER_ROUND = 30

# A start is first run on about this many rows, or this many for each cluster, for so many sweeps.
START_ROWS, START_ROWS_PER_CLUSTER, START_SWEEPS = 500, 50, 1000
# Each later stage has this many times the rows. It is limited in sweeps of all rows, and its own.
GROWTH, STAGE_COST, STAGE_SWEEPS = 4, 10, 300


class Pilot(NamedTuple):
    typical_clusters: int
    most_clusters: int
    shares: np.ndarray  # of the rows, in the last partition


def run_pilot(problem: Problem) -> Pilot:
    """Run seeded chains from one cluster and from many, and trust the one that fits better.

    The first can miss a fine structure. The second can take very long to see that its narrow
    clusters only tile a broad one.
    """
    rng = np.random.default_rng(0)
    sample = problem.subsample(MAX_ROWS, rng)
    starts = (1, min(2 * math.isqrt(len(sample.values)), 100))
    chains = [MixtureChain.seeded(sample, n_clusters, rng) for n_clusters in starts]
    runs = [(chain, _settle(chain, sample)) for chain in chains]
    chain, seen = max(runs, key=lambda run: _penalised_fit(run[0]))
    # More rows resolve more clusters. The first power is a guess, and the second a generous one.
    growth = len(problem.values) / len(sample.values)
    return Pilot(round(growth**0.2 * np.mean(seen)), round(growth**0.3 * max(seen)), chain.shares)


def _settle(chain: MixtureChain, problem: Problem) -> list[int]:
    """Run until the number of clusters stops drifting, and return its last values."""
    previous = math.inf
    for _ in range(MAX_ROUNDS):
        moves, seen = default_moves(problem, chain.n_clusters + 6), []
        moves = moves._replace(split_merges=3 + chain.n_clusters // 3)
        for _ in range(DRAWS_PER_ROUND):
            chain.run(moves, 2 + 1000 // (len(problem.values) + 100))
            seen.append(chain.n_clusters)
        if abs(np.mean(seen) - previous) < 0.5 + 0.03 * np.mean(seen):
            break
        previous = float(np.mean(seen))
    return seen


def _penalised_fit(chain: MixtureChain) -> float:
    """The log likelihood of a draw with the labels summed out, less half for each parameter."""
    n_parameters = chain.n_clusters * (1 + chain.components.blocks["n_statistics"].sum())
    return chain.log_densities().sum() - n_parameters / 2


def start_chain(
    problem: Problem, pilot: Pilot, too_many: bool, rng: Generator, n_atoms: int, team: Team
) -> MixtureChain:
    """A chain that starts with too few clusters, or too many.

    The time to leave a bad start grows with the rows, so large data are taken in by stages.
    """
    typical, total = pilot.typical_clusters, len(problem.values)
    n_clusters = 2 * typical + 2 if too_many else max(1, 2 * typical // 3 - 1)
    n_rows = max(START_ROWS, START_ROWS_PER_CLUSTER * typical)
    if total < 2 * n_rows:
        return MixtureChain.seeded(problem, n_clusters, rng, n_atoms)
    chain = MixtureChain.seeded(problem.subsample(n_rows, rng), n_clusters, rng)
    n_sweeps = START_SWEEPS
    while True:
        moves = default_moves(chain.problem, typical)
        for _ in range(n_sweeps // 10):
            chain.run(moves, 10, team)
        n_rows *= GROWTH
        if 2 * n_rows > total:
            return MixtureChain.from_draw(problem, chain.draw(), rng, n_atoms)
        chain = MixtureChain.from_draw(problem.subsample(n_rows, rng), chain.draw(), rng)
        n_sweeps = min(STAGE_COST * total // n_rows, STAGE_SWEEPS)
