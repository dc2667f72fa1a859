"""Drive the mixture's Markov chain directly, one mix of moves at a time."""

from typing import NamedTuple
from unittest import mock

import numpy as np

from hdpzoo.data.table import read_frame
from hdpzoo.engine.chain import Problem
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.kernels.team import Team
from tests.fits import choose


class Moves(NamedTuple):
    """The attempts of each move in a sweep. The atoms and missing cells are always drawn."""

    blocked: bool = False
    collapsed_rows: float = 0
    split_merges: float = 0
    tables: float = 0


def run(chain, moves, n_sweeps):
    rates = moves._replace(collapsed_rows=moves.collapsed_rows / chain.problem.n_rows)
    chain.rates[:] = rates[: len(chain.rates)]
    chain.run(n_sweeps)


def seeded(problem, n_clusters=2, threads=1):
    rng = np.random.default_rng(0)
    with mock.patch("hdpzoo.engine.chain.ROWS_PER_THREAD", 1):
        return problem.seeded(n_clusters, rng, Team(rng, threads))


def make_chain(data, family, groups=None, n_clusters=2, threads=1, **hyperparameters):
    """A seeded chain. Hyperparameters given as numbers are fixed."""
    product, values = choose(read_frame(data), family)
    known = {
        name: value if isinstance(value, Hyperparameter) else Hyperparameter(value, FIXED)
        for name, value in hyperparameters.items()
    }
    codes = None if groups is None else np.array(groups)
    problem = Problem(product, values, codes, 1 if groups is None else max(groups) + 1, known)
    return seeded(problem, n_clusters, threads)
