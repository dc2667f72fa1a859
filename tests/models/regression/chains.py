"""Drive a regression's Markov chain directly."""

import numpy as np

from hdpzoo.data.columns import Column
from hdpzoo.engine.chain import Problem
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.models.regression.priors import join
from tests.models.mixture.chains import seeded

UNSCALED = {"center": np.zeros(4), "spread": np.ones(4)}


def make_chain(covariate_family, response_family, x, y, offset=0.0, groups=None, threads=1):
    """A seeded chain for y ~ 1 + x. Its concentration is 0.8, and its groups' 0.9."""
    columns = [Column(name, "number") for name in ("y", "offset", "Intercept", "x")]
    product = join([columns[-1]], [(covariate_family, [0])], columns, response_family)
    values = np.column_stack(np.broadcast_arrays(x, y, offset, 1.0, x))
    fixed = {"concentration": 0.8} | ({"group_concentration": 0.9} if groups else {"discount": 0.0})
    known = {name: Hyperparameter(value, FIXED) for name, value in fixed.items()}
    problem = Problem(product, values, groups and np.array(groups), 2 if groups else 1, known)
    return seeded(problem, threads=threads)
