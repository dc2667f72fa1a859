"""The whole `pm.sample` call against other implementations."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import hdpzoo as hz
from tests import exact
from tests.fits import COMPILED, faithful, flat, galaxies, sample
from tests.proofs import assert_means, assert_same_means, log_partition_prior, partitions

VELOCITIES = [10, 16, 20, 23, 26, 33]
# BNPmix 1.2.3's marginal sampler, with concentration 1: the mean number of clusters, its error, and
# the predictive density at some points.
REFERENCES = {
    "galaxies": (
        galaxies,
        {"family": hz.Normal(20, 0.01, 2, 1)},
        (7.325, 0.007),
        VELOCITIES,
        [0.04464, 0.01158, 0.2177, 0.1297, 0.01813, 0.01248],
    ),
    "galaxies with a discount": (
        galaxies,
        {"family": hz.Normal(20.828, 1, 2, 20.828), "discount": 0.25},
        (8.619, 0.011),
        VELOCITIES,
        [0.007115, 0.01898, 0.1256, 0.1117, 0.02367, 0.002735],
    ),
    "faithful": (
        faithful,
        {"family": hz.MvNormal([3.5, 71], 0.05, 4, np.diag([0.1, 15]))},
        (6.290, 0.008),
        [[1.8, 52], [3, 68], [4.5, 81]],
        [0.03083, 0.001540, 0.04362],
    ),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_reference_answers(name):
    data, options, n_clusters, points, densities = REFERENCES[name]
    idata = sample(hz.dp_mixture(data(), concentration=1, **options), draws=3000)
    assert_means(flat(idata.sample_stats["n_clusters"]), *n_clusters)
    # The references have Monte Carlo error too: about a thousandth of their value.
    assert_means(flat(hz.density(idata, points)), densities, np.multiply(densities, 1e-3))


@pytest.mark.parametrize(("discount", "truncation"), [(0.5, None), (0.8, None), (0.8, 3)])
@pytest.mark.filterwarnings("ignore::hdpzoo.TruncationWarning")
def test_a_long_tail_loses_no_atom(discount, truncation):
    """The exact predictive of three rows is a sum over their five partitions."""
    prior, data = (0.0, 0.05, 3.0, 1.0), np.array([[-4.0], [0.0], [0.5]])
    points = np.array([[-4.0], [0.2], [6.0]])

    def evidence(rows):
        def term(labels):
            parts = (rows[np.equal(labels, k)] for k in set(labels))
            predictive = lambda row, seen: exact.normal_predictive(row, seen, *prior)  # noqa: E731
            marginals = sum(exact.log_marginal(predictive, part) for part in parts)
            return np.exp(log_partition_prior(labels, 1.0, discount) + marginals)

        return sum(map(term, partitions(len(rows))))

    expected = [evidence(np.vstack([data, point])) / evidence(data) for point in points]
    options = {"concentration": 1, "discount": discount, "truncation": truncation}
    idata = sample(hz.dp_mixture(data, family=hz.Normal(*prior), **options), draws=3000)
    assert idata.sample_stats["truncation_binds"].mean() > 0.05
    assert_means(flat(hz.density(idata, points)), expected)


DATA = np.array([-1.6, -1.1, -0.9, 0.2, 1.1, 1.5, 1.6, 2.4])


def against_nuts(model, quantities):
    ours = sample(model, draws=4000)
    with model:
        nuts = sample(model, step=pm.NUTS(target_accept=0.9, **COMPILED), draws=1200, tune=400)
    assert "n_clusters" not in nuts.sample_stats
    assert_same_means(
        *(np.column_stack([flat(q) for q in quantities(idata)]) for idata in (ours, nuts))
    )


def test_against_nuts():
    def quantities(idata):
        draws = idata.posterior
        logs = [np.log(draws[name]) for name in ("concentration", "scale", "mean_strength")]
        return hz.density(idata, [-1, 0.5, 2, 4]), draws["weights"].max("component"), *logs

    against_nuts(hz.dp_mixture(DATA, family=hz.Normal(resolution=0.5), truncation=12), quantities)


def test_hierarchy_against_nuts():
    def quantities(idata):
        densities = (hz.density(idata, [-1, 0.5, 2], group) for group in ("a", "b", "new"))
        return *densities, idata.posterior["group_concentration"]

    model = hz.hdp_mixture(
        DATA,
        list("aaaabbbb"),
        family=hz.Normal(0, 0.5, 4, 3),
        concentration=0.5,
        group_concentration=pm.Gamma.dist(10, 2),
        truncation=9,
    )
    against_nuts(model, quantities)


def test_a_hyperparameter_that_another_step_owns():
    """It must come out as if we had learned it, also where the truncation binds."""
    options = {"family": hz.Normal(0, 0.1, 3, 0.3), "discount": 0.5, "truncation": 9}
    with pm.Model() as parent:
        hz.dp_mixture(DATA, concentration=pm.Gamma("own", 3, 1), **options)
        owned = sample(parent, draws=3000, step=pm.Slice([parent["own"]], **COMPILED))
    learned = sample(hz.dp_mixture(DATA, concentration=pm.Gamma.dist(3, 1), **options), draws=3000)
    assert owned.sample_stats["truncation_binds"].mean() > 0.5
    assert_same_means(
        *(
            np.column_stack(
                [flat(i.posterior["concentration"]), flat(i.sample_stats["n_clusters"])]
            )
            for i in (owned, learned)
        )
    )


def test_hierarchy_against_the_topic_model():
    documents = [list("aabab"), list("ccdc"), list("abcd")]
    shared = {"concentration": pm.Gamma.dist(2, 1), "group_concentration": pm.Gamma.dist(2, 1)}
    words = pd.Series([word for document in documents for word in document])
    groups = [j for j, document in enumerate(documents) for _ in document]
    models = (
        hz.hdp_mixture(words, groups, family=hz.Categorical(0.3), **shared),
        hz.hdp_topics(documents, smoothing=0.3, **shared),
    )
    runs = [sample(model, draws=3000) for model in models]
    assert_same_means(
        *(
            np.column_stack(
                [flat(i.sample_stats["n_clusters"]), *(flat(i.posterior[n]) for n in shared)]
            )
            for i in runs
        )
    )
