"""Drive the mixture's Markov chain directly, one mix of moves at a time."""

import numpy as np

from hdpzoo.data.table import read_frame
from hdpzoo.engine.chain import MixtureChain, Problem
from hdpzoo.engine.sweep import Moves
from hdpzoo.families.product import Product
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter

NO_MOVES = Moves(collapsed_rows=0, split_merges=0, tables=0, conditional_every=1, conditional=False)


def make_chain(data, family, groups=None, n_clusters=2, **hyperparameters):
    """A seeded chain. Hyperparameters given as numbers are fixed."""
    product, values = Product.choose(read_frame(data), family)
    known = {
        name: value if isinstance(value, Hyperparameter) else Hyperparameter(value, FIXED)
        for name, value in hyperparameters.items()
    }
    codes = None if groups is None else np.array(groups)
    problem = Problem(product, values, codes, 1 if groups is None else max(groups) + 1, known)
    return MixtureChain.seeded(problem, n_clusters, np.random.default_rng(0))
