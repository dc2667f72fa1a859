"""Each move, alone and with the others, against the exact posterior over all partitions."""

import itertools
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp
from scipy.stats import qmc

import hdpzoo as hz
from hdpzoo.engine.chain import Draw, MixtureChain
from hdpzoo.kernels.team import Team
from hdpzoo.models.mixture.posterior import Posterior
from hdpzoo.stats.fit import Fit
from tests import exact
from tests.fits import sample
from tests.models.mixture.chains import Moves, make_chain, run
from tests.proofs import assert_frequencies, canonical, log_partition_prior, partitions

N_STATES = 30_000
POINTS = np.array([[-1.3], [-0.9], [0.1], [0.4], [1.7], [2.4]])
PAIRS = np.column_stack([POINTS, [0.3, -0.8, 1.1, 0.9, -0.2, 0.6]])
NORMAL = (0.2, 0.3, 2.0, 0.6)
WISHART = ([0.2, 0.0], 0.3, 3.5, np.array([[1.0, 0.3], [0.3, 0.8]]))

MOVES = {
    "collapsed": Moves(collapsed_rows=6),
    "split-merge": Moves(split_merges=6),
    "all": Moves(collapsed_rows=2, split_merges=1, tables=2, blocked=True),
}
LARGE = Moves(blocked=True, collapsed_rows=1.5, split_merges=0.2, tables=0.01)


def sampled(chain, moves):
    states = []
    for _ in range(N_STATES):
        run(chain, moves, 2 if chain.team.size == 1 else 1)
        states.append(canonical(chain.seating.labels.tolist()))
    return states


def posterior(n_rows, log_prior, log_marginal):
    """The log posterior of each partition, given the marginal likelihood of a tuple of rows."""
    marginal = cache(log_marginal)
    return {
        labels: log_prior(labels)
        + sum(marginal(tuple(np.flatnonzero(np.equal(labels, k)))) for k in set(labels))
        for labels in partitions(n_rows)
    }


def conjugate(data, predictive, prior):
    return lambda rows: exact.log_marginal(lambda *a: predictive(*a, *prior), data[list(rows)])


CASES = {
    "normal": (POINTS, hz.Normal(*NORMAL), conjugate(POINTS, exact.normal_predictive, NORMAL)),
    "mvnormal": (
        PAIRS,
        hz.MvNormal(*WISHART),
        conjugate(PAIRS, exact.mvnormal_predictive, WISHART),
    ),
}


@pytest.mark.parametrize("discount", [0.0, 0.4])
@pytest.mark.parametrize("moves", MOVES)
@pytest.mark.parametrize("case", CASES)
def test_plain_mixture(case, moves, discount):
    data, family, marginal = CASES[case]
    chain = make_chain(data, family, concentration=0.8, discount=discount)
    prior = partial(log_partition_prior, concentration=0.8, discount=discount)
    assert_frequencies(sampled(chain, MOVES[moves]), posterior(6, prior, marginal))


@pytest.mark.parametrize(("discount", "threads"), [(0.0, 1), (0.4, 1), (0.4, 3)])
def test_labels_given_atoms_alone_keep_the_number_of_clusters(discount, threads):
    data, family, marginal = CASES["mvnormal"]
    chain = make_chain(
        data, family, n_clusters=3, threads=threads, concentration=0.8, discount=discount
    )
    prior = partial(log_partition_prior, concentration=0.8, discount=discount)
    three = {labels: p for labels, p in posterior(6, prior, marginal).items() if max(labels) == 2}
    assert_frequencies(sampled(chain, Moves(blocked=True)), three)


def log_franchise_prior(labels, groups, concentration, group_concentration):
    """A partition's prior, summed over the number of tables of each dish in each group."""
    counts = pd.crosstab(np.array(groups), np.array(labels)).to_numpy()
    terms = []
    for flat in itertools.product(*(range(min(n, 1), n + 1) for n in counts.ravel())):
        tables = np.reshape(flat, counts.shape)
        seatings = sum(np.log(stirling(n, m)) for n, m in zip(counts.ravel(), flat, strict=True))
        dishes = np.repeat(np.arange(counts.shape[1]), tables.sum(axis=0))
        top = log_partition_prior(dishes, concentration)
        terms.append(seatings + tables.sum() * np.log(group_concentration) + top)
    return logsumexp(terms) - gammaln(group_concentration + counts.sum(axis=1)).sum()


def stirling(n, m):
    """The number of ways to seat n customers at m round tables."""
    return np.polynomial.polynomial.polyfromroots(-np.arange(n))[m]


@pytest.mark.parametrize("moves", [*MOVES.values(), Moves(tables=6)], ids=[*MOVES, "tables"])
def test_hierarchical_mixture(moves):
    data, family, marginal = CASES["normal"]
    groups = [0, 1, 0, 0, 1, 1]
    chain = make_chain(data, family, groups, concentration=1.5, group_concentration=0.9)
    prior = partial(log_franchise_prior, groups=groups, concentration=1.5, group_concentration=0.9)
    assert_frequencies(sampled(chain, moves), posterior(6, prior, marginal))


def test_hierarchical_mixture_in_threads():
    data, family, marginal = CASES["normal"]
    groups = [0, 1, 0, 0, 1, 1]
    chain = make_chain(data, family, groups, threads=2, concentration=1.5, group_concentration=0.9)
    prior = partial(log_franchise_prior, groups=groups, concentration=1.5, group_concentration=0.9)
    assert_frequencies(sampled(chain, LARGE), posterior(6, prior, marginal))


@pytest.mark.parametrize("groups", [None, [0, 1, 0, 0, 1, 1]])
def test_a_chain_continued_from_any_draw_is_in_the_posterior(groups):
    data, family, marginal = CASES["normal"]
    if groups:
        fixed = {"concentration": 1.5, "group_concentration": 0.9}
        model = hz.hdp_mixture(data, groups, family=family, **fixed)
        prior = partial(log_franchise_prior, groups=groups, **fixed)
    else:
        fixed = {"concentration": 1.5, "discount": 0.0}
        model, prior = (
            hz.dp_mixture(data, family=family, **fixed),
            partial(log_partition_prior, **fixed),
        )
    problem = hz.CRFGibbs(model=model).samplers[0].problem
    draws, rng, states = Posterior(Fit(sample(model, draws=4000))), np.random.default_rng(0), []
    for i in range(draws.n_draws):
        chain = MixtureChain.from_draw(
            problem, Draw(draws.weights(i), draws.values(i) | fixed), rng, Team(rng)
        )
        run(chain, MOVES["collapsed"]._replace(collapsed_rows=2), 1)
        states.append(canonical(chain.seating.labels.tolist()))
    assert_frequencies(states, posterior(6, prior, marginal))


@pytest.mark.parametrize("threads", [1, 2])
def test_mixed_columns_with_missing_cells(threads):
    table = pd.DataFrame(
        {
            "size": [-1.0, np.nan, 0.3, 1.9, 2.2],
            "visits": [0, 1, None, 6, 4],
            "smokes": [True, True, False, None, False],
            "colour": ["red", None, "red", "blue", "green"],
        }
    )
    family = {"size": hz.Normal(*NORMAL), "visits": hz.Poisson(1.5, 0.5)}
    family |= {"smokes": hz.Bernoulli(0.5, 0.5), "colour": hz.Categorical(1 / 3)}
    chain = make_chain(table, family, threads=threads, concentration=1.0, discount=0.0)
    columns = {
        "size": (table["size"], exact.normal_predictive, NORMAL),
        "visits": (table["visits"], exact.poisson_predictive, (1.5, 0.5)),
        "smokes": (table["smokes"].astype(float), exact.binomial_predictive, (1, 0.5, 0.5)),
        "colour": (
            table["colour"].map({"red": 0, "blue": 1, "green": 2}),
            exact.categorical_predictive,
            (3, 1 / 3),
        ),
    }

    def marginal(rows):
        total = 0.0
        for cells, predictive, prior in columns.values():
            present = cells.iloc[list(rows)].dropna().to_numpy(float)[:, None]
            total += conjugate(present, predictive, prior)(range(len(present)))
        return total

    expected = posterior(5, partial(log_partition_prior, concentration=1.0), marginal)
    states = sampled(chain, LARGE if threads > 1 else MOVES["all"])
    assert_frequencies(states, expected)


@pytest.mark.parametrize("joint", [False, True])
def test_rounded_values_with_a_missing_cell(joint):
    """The marginal likelihood is an integral over the covariance, here by quasi-Monte Carlo."""
    data = np.array([[0.0, 1.0], [0.0, 1.0], [1.0, np.nan], [2.0, -1.0], [2.0, 0.0]])
    mean, strength, df, scale = WISHART
    noise = np.diag([0.25, 1.0])
    uniforms = qmc.Sobol(3, seed=0).random(2**13)
    if joint:
        family = hz.MvNormal(*WISHART, resolution=[0.75, 1.5])
        bartlett = np.zeros((len(uniforms), 2, 2))
        bartlett[:, [0, 1], [0, 1]] = stats.chi.ppf(uniforms[:, :2], [df, df - 1])
        bartlett[:, 1, 0] = stats.norm.ppf(uniforms[:, 2])
        root = np.linalg.cholesky(np.linalg.inv(scale)) @ bartlett
        covariances = np.linalg.inv(root @ root.mT)
    else:
        family = hz.Normal(mean, strength, 2.0, 0.6, resolution=[0.75, 1.5])
        covariances = stats.invgamma.ppf(uniforms[:, :2, None], 2.0, scale=0.6) * np.eye(2)

    def marginal(rows):
        residuals = (data[list(rows)] - mean).ravel()
        present, identity = ~np.isnan(residuals), np.eye(len(rows))
        whole = np.kron((identity + 1 / strength)[None], covariances) + np.kron(identity, noise)
        whole, residuals = whole[:, present][:, :, present], residuals[present]
        distances = np.linalg.solve(whole, residuals) @ residuals
        return logsumexp(
            -(distances + np.linalg.slogdet(2 * np.pi * whole)[1]) / 2, b=1 / len(whole)
        )

    chain = make_chain(data, family, concentration=1.0, discount=0.0)
    expected = posterior(5, partial(log_partition_prior, concentration=1.0), marginal)
    assert_frequencies(sampled(chain, MOVES["all"]), expected)
