"""The learned base measure: redrawing the responses between sweeps must leave its prior alone."""

import numpy as np
import pytest
from scipy.special import softmax

from hdpzoo.families import regression_normal_kernels as normal
from hdpzoo.families.regression_base import MEAN, STRENGTH
from hdpzoo.families.regression_centers import Centers
from hdpzoo.families.regression_glm import BernoulliResponse, CategoricalResponse, PoissonResponse
from hdpzoo.families.regression_normal import NormalResponse
from hdpzoo.kernels import components
from hdpzoo.kernels.hyperparameters import SCALE_PRIOR_SIGMA
from tests.models.mixture.chains import Moves, run
from tests.models.regression.chains import UNSCALED, make_chain
from tests.proofs import assert_means

X = np.array([-0.9, -0.2, 0.3, 0.8])
MOVES = Moves(collapsed_rows=2, split_merges=1, blocked=True)
FAMILIES = {
    "normal": NormalResponse(**UNSCALED),
    "poisson": PoissonResponse(**UNSCALED),
    "bernoulli": BernoulliResponse(**UNSCALED),
    "categorical": CategoricalResponse(n_predictors=2, **UNSCALED),
}


def redraw(case, atoms, rng):
    """A response for each row, given its own atom."""
    n_predictors = FAMILIES[case].n_predictors
    predictors = (
        atoms[:, 0 : 2 * n_predictors : 2] + X[:, None] * atoms[:, 1 : 2 * n_predictors : 2]
    )
    if case == "normal":
        return predictors[:, 0] + atoms[:, 2] * rng.standard_normal(len(X))
    if case == "poisson":
        return rng.poisson(np.exp(predictors[:, 0]))
    shares = softmax(np.column_stack([np.zeros(len(X)), predictors]), axis=1)
    return (shares.cumsum(axis=1) < rng.random((len(X), 1))).sum(axis=1)


@pytest.mark.parametrize("case", FAMILIES)
def test_hyperparameters_keep_their_prior(case):
    family = FAMILIES[case]
    # Covariates this vague say nothing of the partition, so that keeps its prior too.
    chain = make_chain(Centers(1e6, 1e-6), family, X, np.array([0.0, 1.0, 0.0, 1.0]))
    blocks, own, rng = chain.components.blocks, chain.components.arrays[-1], chain.rng
    labels, values, scores, sizes = chain.seating.labels, chain.problem.values.copy(), [], []
    for _ in range(60_000):
        run(chain, MOVES, 1)
        for slot in range(chain.n_clusters):
            components.draw(blocks, slot, slot, rng)
        values[:, 1] = redraw(case, own.atoms[labels], rng)
        chain.set_values(values)
        scores.append(own.prior.copy())
        sizes.append(chain.n_clusters)
    priors = np.array(scores)
    standard = [
        priors[:, MEAN] / family.mean_spread,
        np.log(priors[:, STRENGTH] / family.strength_median) / SCALE_PRIOR_SIGMA,
    ]
    if case == "normal":
        standard += [
            np.log(priors[:, normal.SHAPE, :1] / family.shape) / normal.SHAPE_SIGMA,
            np.log(priors[:, normal.TYPICAL, :1] / family.typical) / SCALE_PRIOR_SIGMA,
        ]
    assert_means(np.hstack(standard), 0.0)
    assert_means(np.hstack(standard) ** 2, 1.0)
    assert_means(sizes, sum(0.8 / (0.8 + i) for i in range(len(X))))
