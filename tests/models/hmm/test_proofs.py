"""The sampler, and what is computed from its draws, against exact answers."""

import numpy as np
import pymc as pm
import pytest
from scipy.special import logsumexp, softmax

import hdpzoo as hz
from hdpzoo.data.table import read_frame
from hdpzoo.graph.priors import tabulate
from hdpzoo.kernels.draws import count_openings
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.chain import HmmChain, Problem
from hdpzoo.models.hmm.dynamics import change_points
from hdpzoo.models.hmm.franchise import Priors
from hdpzoo.models.hmm.model import hdp_hmm
from hdpzoo.models.hmm.path import tidy
from tests.fits import choose, sample
from tests.models.hmm.references import (
    NORMAL_PRIOR,
    draw_path,
    log_joints,
    log_path_prior,
    moves_of,
)
from tests.proofs import (
    assert_frequencies,
    assert_means,
    assert_same_means,
    canonical,
    partitions,
)

VALUES = np.array([-1.5, -1.1, 1.8, -0.4, 2.1, 1.2])
FIRST = np.array([True, False, False, False, True, False])


def make_chain(values, first, hyperparameters, rng):
    product, table = choose(read_frame(values), hz.Normal(*NORMAL_PRIOR))
    named = dict(zip(Priors._fields, hyperparameters, strict=True))
    return HmmChain(Problem(product, table, first, named), rng, Team(rng, 3)).seed(2)


def test_the_enumerated_prior_is_that_of_the_franchise():
    rng, first = np.random.default_rng(0), FIRST[1:] | (np.arange(5) == 0)
    exact = {path: log_path_prior(path, first, 1.5, 2.0, 0.4) for path in partitions(5)}
    assert logsumexp(list(exact.values())) == pytest.approx(0, abs=1e-12)
    paths = [canonical(draw_path(first, 1.5, 2.0, 0.4, rng)) for _ in range(20_000)]
    assert_frequencies(paths, exact)


@pytest.mark.parametrize(
    ("moves", "hyperparameters", "missing"),
    [
        pytest.param(moves_of(8, 0, 0), (1.5, 2.0, 0.4), [], id="whole paths"),
        # So large a concentration often leaves an occupied state out of the first eight.
        pytest.param(moves_of(8, 0, 0, block=3), (8.0, 1.0, 0.3), [], id="blocks and fixed steps"),
        pytest.param(moves_of(8, 0, 0, 2, parts=2), (8.0, 1.0, 0.3), [3], id="two threads"),
        pytest.param(moves_of(8, 2, 1, parts=3), (1.5, 2.0, 0.6), [], id="three threads"),
        pytest.param(moves_of(0, 6, 0), (1.5, 2.0, 0.4), [], id="single steps"),
        pytest.param(moves_of(0, 0, 4), (1.5, 2.0, 0.4), [], id="split-merge"),
        pytest.param(moves_of(0, 0, 4), (0.7, 0.8, 0.0), [], id="split-merge, not sticky"),
        pytest.param(moves_of(0, 0, 8, checkpoint=1), (1.5, 2.0, 0.4), [], id="splits given up"),
        pytest.param(moves_of(8, 6, 3), (1.5, 2.0, 0.6), [2], id="all, with a missing step"),
    ],
)
def test_moves_leave_the_enumerated_posterior_unchanged(moves, hyperparameters, missing):
    values = VALUES.copy()
    values[missing] = np.nan
    fixed = [Hyperparameter(value, FIXED) for value in hyperparameters]
    chain, paths = make_chain(values, FIRST, fixed, np.random.default_rng(1)), []
    n_draws, n_sweeps = (30_000, 2) if moves.parts == 1 else (10_000, 1)
    for _ in range(n_draws):
        moves(chain, n_sweeps)
        paths.append(canonical(chain.path.labels.tolist()))
    assert_frequencies(paths, log_joints(values, FIRST, *hyperparameters))


@pytest.mark.parametrize(("customers", "weight", "total"), [(5, 0.2, 3.0), (3000, 1.5, 1.5)])
def test_skipping_customers_leaves_their_chances_of_a_table_unchanged(customers, weight, total):
    rng, chances = np.random.default_rng(5), weight / (total + np.arange(customers))
    tables = np.array([count_openings(customers, weight, total, rng) for _ in range(20_000)])
    moments = np.column_stack([tables, (tables - chances.sum()) ** 2])
    assert_means(moments, [chances.sum(), chances @ (1 - chances)])


@pytest.mark.parametrize(
    "moves", [moves_of(8, 5, 2, block=9), moves_of(0, 0, 6)], ids=["all", "splits"]
)
def test_redrawing_the_data_leaves_the_prior_unchanged(moves):
    rng, first = np.random.default_rng(2), np.isin(np.arange(16), [0, 1, 11])
    mean, strength, shape, scale = NORMAL_PRIOR
    priors = [
        tabulate("concentration", pm.Gamma.dist(3, 2), np.inf),
        tabulate("group_concentration", pm.Gamma.dist(2, 1), np.inf),
        tabulate("stickiness", pm.Beta.dist(2, 3), 1.0),
    ]

    def features(path, concentration, alpha, stickiness):
        stays, n_states = (path[1:] == path[:-1]).mean(), path.max() + 1
        singles = [concentration, alpha, stickiness, stickiness**2, n_states, stays]
        products = [stickiness * stays, alpha * n_states, concentration * n_states]
        return [*singles, *products, alpha * stickiness, path[0] == path[11], path[3] == path[5]]

    forward = []
    for _ in range(20_000):
        drawn = rng.gamma(3, 1 / 2), rng.gamma(2), rng.beta(2, 3)
        forward.append(features(draw_path(first, *drawn, rng), *drawn))

    chain = make_chain(rng.normal(size=16), first, [Hyperparameter(0.5, p) for p in priors], rng)
    [arrays], labels, alternating = chain.components.arrays, chain.path.labels, []
    for _ in range(30_000):
        sigma = np.sqrt(scale / rng.gamma(shape, size=chain.n_states))
        mu = rng.normal(mean, sigma / np.sqrt(strength))
        arrays.values[:, 0] = rng.normal(mu[labels], sigma[labels])
        tidy(chain.path, chain.components.blocks)
        moves(chain, 2)
        alternating.append(features(labels, *(chain.state[name] for name in Priors._fields)))
    assert_same_means(alternating, forward)


def test_the_stored_draws_give_the_enumerated_changes_and_predictions():
    values, first, new, settings = VALUES[:4], FIRST[:4], [1.6, 2.0, -1.0], (1.5, 2.0, 0.4)
    model = hdp_hmm(
        values, family=hz.Normal(*NORMAL_PRIOR), **dict(zip(Priors._fields, settings, strict=True))
    )
    idata = pm.sample(
        10_000, tune=50, chains=1, model=model, random_seed=3, compute_convergence_checks=False
    )
    joints = log_joints(values, first, *settings)
    changes = softmax(list(joints.values())) @ (np.diff(list(joints), axis=1) != 0)
    evidence = [
        logsumexp(list(log_joints([*values, *new[:n]], [*first, 1, 0, 0], *settings).values()))
        for n in range(4)
    ]
    batches = [idata.isel(draw=slice(start, start + 200)) for start in range(0, 10_000, 200)]
    assert_means([change_points(batch)[1:] for batch in batches], changes)
    # The chained densities multiply to an unbiased estimate, however few the draws.
    chained = [np.exp(np.cumsum(hz.log_density(batch, new))) for batch in batches]
    assert_means(chained, np.exp(np.array(evidence[1:]) - evidence[0]))


def test_imputed_cells_have_the_enumerated_mean():
    values, settings = np.array([-1.5, 2.1, np.nan, 1.8, -1.1]), (1.5, 2.0, 0.4)
    named = dict(zip(Priors._fields, settings, strict=True))
    model = hdp_hmm([values[:1], values[1:]], family=hz.Normal(*NORMAL_PRIOR), **named)
    joints, strength = log_joints(values, np.arange(5) < 2, *settings), NORMAL_PRIOR[1]
    mates = np.array([np.equal(path, path[2]) for path in joints])
    means = mates @ np.nan_to_num(values) / (mates.sum(axis=1) - 1 + strength)
    imputed = hz.impute(sample(model, draws=3000, chains=1))["x"].values[0]
    assert_means(imputed, softmax(list(joints.values())) @ means)
