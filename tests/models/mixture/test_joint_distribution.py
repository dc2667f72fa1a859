"""Geweke's test: alternating the sampler with fresh data must leave the prior unchanged."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import hdpzoo as hz
from hdpzoo.families import gaussian
from hdpzoo.graph.priors import tabulate
from hdpzoo.kernels import components
from hdpzoo.kernels.hyperparameters import SCALE_PRIOR_SIGMA, Hyperparameter
from tests.models.mixture.chains import Moves, make_chain, run
from tests.proofs import assert_means, assert_same_means

N_DRAWS = 40_000
GROUPS = [0, 0, 0, 1, 1, 2]
# These set the default prior, with its floors. The ties make the columns count as rounded.
START = np.array([[0, 1], [0, 2], [1, 2], [2, 3], [3, 1], [4, 0]], dtype=float)
MOVES = Moves(collapsed_rows=6, split_merges=2, tables=2, blocked=True)


def learned(distribution, upper=np.inf):
    return Hyperparameter(0.5, tabulate("it", distribution, upper))


def seat(n, concentration, discount, rng):
    sizes, labels = [], []
    for seated in range(n):
        weights = [size - discount for size in sizes] + [concentration + discount * len(sizes)]
        labels.append(rng.choice(len(weights), p=np.array(weights) / (concentration + seated)))
        sizes = np.bincount(labels).tolist()
    return np.array(labels)


def draw_from_prior(hierarchical, rng):
    concentration = rng.gamma(2, 1 / 1.5)
    if not hierarchical:
        second = rng.beta(2, 4)
        return concentration, second, seat(6, concentration, second, rng)
    second = rng.lognormal(0.5, 0.8)
    tables = np.concatenate(
        [10 * j + seat(n, second, 0, rng) for j, n in enumerate(np.bincount(GROUPS))]
    )
    distinct, tables = np.unique(tables, return_inverse=True)
    return concentration, second, seat(len(distinct), concentration, 0, rng)[tables]


def features(concentration, second, labels):
    n_clusters = labels.max() + 1
    logs = [np.log(concentration), np.log(second)]
    pairs = [labels[0] == labels[1], labels[0] == labels[5]]
    return [n_clusters, *pairs, *logs, *np.square(logs), *np.multiply(logs, n_clusters)]


@pytest.mark.parametrize("hierarchical", [False, True])
@pytest.mark.parametrize("family", [hz.Normal(), hz.MvNormal()], ids=lambda family: family.name)
def test_everything_learned(family, hierarchical):
    if hierarchical:
        second = {"group_concentration": learned(pm.LogNormal.dist(0.5, 0.8))}
    else:
        second = {"discount": learned(pm.Beta.dist(2, 4), 1.0)}
    groups = GROUPS if hierarchical else None
    chain = make_chain(
        START, family, groups, concentration=learned(pm.Gamma.dist(2, 1.5)), **second
    )
    held, rng = chain.components, chain.rng
    [arrays], [block] = held.arrays, held.product.blocks
    observed, blank = arrays.values, np.full_like(START, np.nan)
    scales, strengths, draws = [], [], []
    for _ in range(N_DRAWS):
        run(chain, MOVES, 1)
        labels = chain.seating.labels
        # New data, latent and then rounded, from atoms drawn given the old.
        for slot in range(chain.n_clusters):
            components.draw(held.blocks, slot, slot, rng)
        observed[:] = blank
        components.complete(held.blocks, chain.n_clusters, labels, rng)
        observed[:] = block.family.observe(arrays.rows, rng)
        components.tally(held.blocks, chain.n_clusters + 1, labels)
        draws.append(
            features(chain.state["concentration"], chain.state[next(iter(second))], labels)
        )
        scales.append(arrays.prior[gaussian.SCALE] / block.family.scale_median)
        strengths.append(arrays.prior[gaussian.STRENGTH, 0] / gaussian.DEFAULT_STRENGTH_MEDIAN)

    assert_same_means(draws, [features(*draw_from_prior(hierarchical, rng)) for _ in range(8000)])
    ranks = stats.norm.cdf(np.log(np.column_stack([scales, strengths])) / SCALE_PRIOR_SIGMA)
    assert_means(np.hstack([ranks, ranks**2]), np.repeat([1 / 2, 1 / 3], 3))
