"""Each response and each move, against the exact posterior over all partitions of five rows."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import log_softmax, logsumexp, roots_hermitenorm

import hdpzoo as hz
from hdpzoo.families.regression_centers import Centers
from hdpzoo.families.regression_glm import BernoulliResponse, CategoricalResponse, PoissonResponse
from hdpzoo.families.regression_normal import NormalResponse
from tests.models.mixture.chains import Moves, run
from tests.models.mixture.test_enumeration import log_franchise_prior, posterior
from tests.models.regression.chains import UNSCALED, make_chain
from tests.proofs import assert_frequencies, assert_means, canonical, log_partition_prior

X = np.array([-1.2, -0.7, 0.1, 0.8, 1.4])
OFFSET = np.log([1.0, 2.0, 0.5, 1.0, 1.5])
CENTER, COVARIATE, STRENGTH, VARIANCE = 0.7, 1.3, 0.6, 0.4
NUMBERS = np.array([0.9, -0.8, 0.3, 1.9, -0.6])
COUNTS, ANSWERS, CLASSES = np.array([[0, 4, 1, 0, 6], [1, 0, 1, 1, 0], [0, 2, 1, 1, 0]])
PRIOR = partial(log_partition_prior, concentration=0.8)


def design(x):
    return np.column_stack([np.ones(len(x)), x])


def covariates_marginal(x):
    return stats.multivariate_normal(cov=np.eye(len(x)) / COVARIATE + 1 / CENTER).logpdf(x)


def shape_matrix(x):
    return np.eye(len(x)) + design(x) @ design(x).T / STRENGTH


def known_noise(x, y, _):
    return stats.multivariate_normal(cov=VARIANCE * shape_matrix(x)).logpdf(y)


def unknown_noise(x, y, _):
    return stats.multivariate_t(shape=VARIANCE * shape_matrix(x), df=3).logpdf(y)


def rounded(x, y, _):
    variances = stats.invgamma(1.5, scale=1.5 * VARIANCE).ppf((np.arange(400) + 0.5) / 400)
    covariances = variances[:, None, None] * shape_matrix(x) + 0.3 * np.eye(len(x))
    densities = [stats.multivariate_normal(cov=cov).logpdf(y) for cov in covariances]
    return logsumexp(densities) - np.log(len(densities))


@cache
def quadrature(n_dims):
    """Gauss-Hermite points and log weights for the coefficients' prior."""
    points, weights = roots_hermitenorm(120 if n_dims == 2 else 18)
    index = np.indices([len(points)] * n_dims).reshape(n_dims, -1)
    return points[index].T / np.sqrt(STRENGTH), np.log(weights / weights.sum())[index].sum(axis=0)


def counts(x, y, offset):
    points, log_weights = quadrature(2)
    rates = np.exp(offset + points @ design(x).T)
    return logsumexp(log_weights + stats.poisson.logpmf(y, rates).sum(axis=1))


def classes(n_others, x, y, _):
    points, log_weights = quadrature(2 * n_others)
    odds = np.pad(points.reshape(-1, n_others, 2) @ design(x).T, [(0, 0), (1, 0), (0, 0)])
    return logsumexp(log_weights + log_softmax(odds, axis=1)[:, y, np.arange(len(y))].sum(axis=1))


FIXED = {"strength": STRENGTH, **UNSCALED}
NOISE = {"shape": 1.5, "typical": VARIANCE, **FIXED}
CASES = {
    "known noise": (NormalResponse(variance=VARIANCE, **FIXED), NUMBERS, known_noise),
    "unknown noise": (NormalResponse(**NOISE), NUMBERS, unknown_noise),
    "rounded": (NormalResponse(rounding=0.3, **NOISE), NUMBERS, rounded),
    "poisson": (PoissonResponse(**FIXED), COUNTS, counts),
    "bernoulli": (BernoulliResponse(**FIXED), ANSWERS, partial(classes, 1)),
    "categorical": (CategoricalResponse(n_predictors=2, **FIXED), CLASSES, partial(classes, 2)),
}
MOVES = {
    "single rows": Moves(collapsed_rows=5),
    "split-merge": Moves(split_merges=5),
    "all": Moves(collapsed_rows=2, split_merges=1, tables=2, blocked=True),
}


@cache
def marginal(case, rows):
    _, y, response = CASES[case]
    return covariates_marginal(X[[*rows]]) + response(X[[*rows]], y[[*rows]], OFFSET[[*rows]])


def check(case, moves, prior, groups=None, threads=1):
    family, y, _ = CASES[case]
    offset = OFFSET if case == "poisson" else 0.0
    chain, states = (
        make_chain(Centers(CENTER, COVARIATE), family, X, y, offset, groups, threads),
        [],
    )
    for _ in range(20_000):
        run(chain, moves, 2 if threads == 1 else 1)
        states.append(canonical(chain.seating.labels.tolist()))
    assert_frequencies(states, posterior(5, prior, partial(marginal, case)))


@pytest.mark.parametrize("moves", MOVES)
@pytest.mark.parametrize("case", CASES)
def test_partitions(case, moves):
    check(case, MOVES[moves], PRIOR)


@pytest.mark.parametrize("case", ["unknown noise", "poisson"])
def test_partitions_in_threads(case):
    check(case, Moves(blocked=True, collapsed_rows=2.5), PRIOR, threads=2)


@pytest.mark.parametrize("moves", [*MOVES, "tables"])
@pytest.mark.parametrize("case", ["unknown noise", "poisson"])
def test_partitions_with_groups(case, moves):
    groups = [0, 1, 0, 0, 1]
    prior = partial(log_franchise_prior, groups=groups, concentration=0.8, group_concentration=0.9)
    check(case, MOVES.get(moves, Moves(tables=5)), prior, groups)


@pytest.mark.parametrize(("case", "new_y"), [("known noise", 0.5), ("poisson", 2)])
def test_predictions_of_the_public_model(case, new_y):
    """p(y | x, data) is a ratio of sums over partitions, near the data and far from them."""
    _, y, response = CASES[case]
    precisions = {"coefficient": STRENGTH, "center": CENTER, "covariate": COVARIATE}
    options = {"response": "poisson", "exposure": "time"} if case == "poisson" else {}
    if case == "known noise":
        precisions |= {"noise": 1 / VARIANCE, "coefficient": STRENGTH / VARIANCE}
    data = pd.DataFrame({"x": X, "y": y, "time": np.exp(OFFSET)})
    model = hz.dp_glm("y ~ x", data, precisions=precisions, concentration=0.8, **options)
    idata = pm.sample(
        12_000, model=model, chains=1, random_seed=0, compute_convergence_checks=False, quiet=True
    )

    def evidence(new_x, with_response):
        xs, ys, offsets = np.r_[X, new_x], np.r_[y, new_y], np.r_[OFFSET, 0.0]

        def cluster(rows):
            seen = [row for row in rows if row < 5 or with_response]
            own = response(xs[seen], ys[seen], offsets[seen]) if seen else 0.0
            return covariates_marginal(xs[[*rows]]) + own

        return logsumexp(list(posterior(6, PRIOR, cluster).values()))

    new = pd.DataFrame({"x": [-1.0, 0.5, 3.0], "y": new_y, "time": 1.0})
    expected = np.exp([evidence(x, True) - evidence(x, False) for x in new["x"]])
    parts = [idata.isel(draw=slice(start, start + 240)) for start in range(0, 12_000, 240)]
    assert_means([np.exp(hz.log_density(part, new)) for part in parts], expected)
