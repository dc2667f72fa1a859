"""Ranks, shares, angles, heaps and the learned priors, against exact answers."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hdpzoo as hz
from hdpzoo.data.table import read_frame
from hdpzoo.families import base_measure, poisson
from hdpzoo.families.product import Product
from hdpzoo.kernels import components
from hdpzoo.kernels.draws import draw_normal_between
from hdpzoo.kernels.hyperparameters import SCALE_PRIOR_SIGMA
from hdpzoo.stats.fit import Fit
from tests import exact
from tests.families.test_nonconjugate import sampled_partitions
from tests.fits import choose, flat, sample
from tests.models.mixture.chains import Moves, make_chain, run
from tests.models.mixture.test_enumeration import posterior
from tests.proofs import assert_frequencies, assert_means, log_partition_prior, partitions

FIXED = {"concentration": 0.9, "discount": 0.0}
PRIOR = partial(log_partition_prior, concentration=0.9)
NORMAL = (0.2, 0.5, 3.0, 1.5)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("studentt", [-1.2, -0.8, 0.3, 2.0, 4.5]),
        ("beta", [0.04, 0.2, 0.35, 0.7, 0.95]),
        ("negativebinomial", [0.0, 3, 3, 20, 45]),
        ("vonmises", [6.1, 0.2, 0.9, 2.8, 9.7]),
    ],
)
def test_partitions_under_a_density_and_its_priors(name, cells):
    cells = np.array(cells)
    model = exact.DENSITIES[name](choose(read_frame(cells), name)[0].blocks[0].family)
    marginal = cache(lambda rows: exact.log_marginal_by_quadrature(cells[list(rows)], *model))
    assert_frequencies(
        sampled_partitions(cells, name, "all", **FIXED), posterior(5, PRIOR, marginal)
    )


@pytest.mark.parametrize("moves", ["collapsed", "split-merge", "all"])
def test_partitions_of_ranks(moves):
    cells, family = np.array([1, 1, np.nan, 4, 10]), hz.Ordinal(*NORMAL)
    # Each level has half a row more than was seen.
    cuts = stats.norm.ppf(np.array([0, 2.5, 4, 5.5]) / 5.5)

    def log_density(level, score, variance):
        mu, level = NORMAL[0] + score * np.sqrt(variance / NORMAL[1]), np.asarray(level, int)
        lower, upper = (stats.norm.cdf(cuts[level + i], mu, np.sqrt(variance)) for i in (0, 1))
        return np.log(upper - lower + 1e-300)

    priors, levels = (
        [stats.norm(), stats.invgamma(NORMAL[2], scale=NORMAL[3])],
        np.array([0, 0, np.nan, 1, 2]),
    )
    marginal = cache(
        lambda rows: exact.log_marginal_by_quadrature(levels[list(rows)], log_density, priors)
    )
    assert_frequencies(
        sampled_partitions(cells, family, moves, **FIXED), posterior(5, PRIOR, marginal)
    )


@pytest.mark.parametrize(
    "ends", [(-9, 9), (-0.3, 0.2), (-1, 1.2), (0.1, 1e30), (-7, -6.9), (25, 40)]
)
def test_a_normal_within_an_interval(ends):
    rng = np.random.default_rng(0)
    ranks = stats.truncnorm(*ends).cdf(
        [draw_normal_between(*map(float, ends), rng) for _ in range(3000)]
    )
    assert_means(np.c_[ranks, ranks**2], [1 / 2, 1 / 3])


def test_a_heap_and_a_bounded_density_through_the_public_model():
    cells, points = np.array([0.0, 0.0, 0.4, 1.1, 6.0]), np.array([0.0, 0.3, 4.0])
    model = hz.dp_mixture(cells, family=hz.Normal(*NORMAL), bounds=(0, None), concentration=0.9)
    idata = sample(model, draws=3000)

    warp = Product.from_json(Fit(idata).spec["product"]).bounded["x"]
    grid = (np.arange(60) + 0.5) / 60
    mean, strength = grid[:, None], stats.lognorm(1, scale=2).ppf(grid)

    def evidence(values):
        """Summed over the partitions, and over a grid of the heap's mean and strength."""
        total = 0.0
        for labels in map(np.array, partitions(len(values))):
            term = np.exp(PRIOR(labels))
            for own in (values[labels == k] for k in range(labels.max() + 1)):
                n, zeros = len(own), (own == 0).sum()
                chance = stats.betabinom.pmf(zeros, n, strength * mean, strength * (1 - mean))
                latent = warp.forward(own[own > 0])[:, None]
                term = term * chance / stats.binom.pmf(zeros, n, 0.5) / 2**n
                term = term * np.exp(
                    exact.log_marginal(lambda *a: exact.normal_predictive(*a, *NORMAL), latent)
                )
            total += term.mean()
        return total

    slopes = (warp.forward(points + 1e-6) - warp.forward(points - 1e-6)) / 2e-6
    expected = [evidence(np.r_[cells, x]) / evidence(cells) for x in points] * np.nan_to_num(
        slopes, nan=1.0
    )
    assert_means(flat(hz.density(idata, points)), expected)


START = np.array([[0, 1], [2, 1], [1, np.nan], [0, 0], [1, 1], [2, 0]])
STRENGTH = stats.lognorm(base_measure.STRENGTH_SIGMA, scale=base_measure.STRENGTH_MEDIAN)
LEARNED = {
    "bernoulli": (START % 2, lambda f: {"p_mean": stats.uniform(), "p_strength": STRENGTH}),
    "binomial": (
        np.c_[START, [2, 5, 1, 3, 9, 4]],
        lambda f: {"p_mean": stats.uniform(), "p_strength": STRENGTH},
    ),
    "categorical": (
        START,
        lambda f: {"p_mean": stats.beta(1, [2, 2, 2, 1, 1]), "p_strength": STRENGTH},
    ),
    "poisson": (
        START,
        lambda f: {
            "rate_mean": stats.lognorm(SCALE_PRIOR_SIGMA, scale=f.mean_median),
            "rate_shape": stats.lognorm(poisson.SHAPE_SIGMA),
        },
    ),
    "ordinal": (
        START,
        lambda f: {
            "scale": stats.lognorm(SCALE_PRIOR_SIGMA, scale=f.scale_median),
            "mean_strength": stats.lognorm(SCALE_PRIOR_SIGMA, scale=0.2),
        },
    ),
}


@pytest.mark.parametrize("name", LEARNED)
def test_fresh_data_between_sweeps_leave_the_learned_prior(name):
    start, priors = LEARNED[name]
    chain = make_chain(
        pd.DataFrame(start), hz.Binomial("2") if name == "binomial" else name, **FIXED
    )
    memory, rng, draws, counts = chain.components, chain.rng, [], []
    [arrays], priors = memory.arrays, priors(memory.product.blocks[0].family)
    views = [memory.variables(1)[key] for key in priors]
    for _ in range(30_000):
        run(chain, Moves(collapsed_rows=6, split_merges=2, blocked=True), 1)
        for slot in range(chain.n_clusters):
            components.draw(memory.blocks, slot, slot, rng)
        arrays.values[:, :2] = np.nan
        components.complete(memory.blocks, chain.n_clusters, chain.seating.labels, rng)
        arrays.values[:] = arrays.rows
        components.tally(memory.blocks, chain.n_clusters + 1, chain.seating.labels)
        draws.append([view.copy() for view in views])
        counts.append(chain.n_clusters)
    pairs = zip(priors.values(), zip(*draws, strict=True), strict=True)
    ranks = np.column_stack([prior.cdf(values) for prior, values in pairs])
    expected = [*np.repeat([1 / 2, 1 / 3], ranks.shape[1]), sum(0.9 / (0.9 + np.arange(6)))]
    assert_means(np.c_[ranks, ranks**2, counts], expected)
