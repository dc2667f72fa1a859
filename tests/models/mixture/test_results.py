import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hdpzoo as hz
from hdpzoo.models.mixture import posterior
from hdpzoo.results import results_of
from tests.fits import blobs, flat, sample
from tests.proofs import assert_means

CENTERS = np.array([[0, 0], [9, 0], [0, 9]])
POINTS, TRUTH = blobs(CENTERS, [60, 40, 20])
TABLE = pd.DataFrame(POINTS, columns=["a", "b"])


@pytest.fixture(scope="module")
def idata():
    return sample(hz.dp_mixture(TABLE))


def test_clusters_describe_the_blobs(idata):
    table, means = hz.clusters(idata), TABLE.groupby(TRUTH).mean()
    assert table["size"].tolist() == [60, 40, 20]
    assert table["weight"].to_numpy() == pytest.approx([1 / 2, 1 / 3, 1 / 6], abs=0.02)
    assert table[["mu[a]", "mu[b]"]].to_numpy() == pytest.approx(means.to_numpy(), abs=0.1)
    assert "cov[b, a]" not in table


def test_relabelled_draws_stay_with_their_cluster(idata):
    mu = hz.relabel(idata).posterior["mu"]
    assert mu.dims == ("chain", "draw", "cluster", "column")
    assert np.abs(mu - CENTERS).max() < 3


def test_membership(idata):
    probabilities = hz.membership(idata, [[0, 0], [9, 0], [0, 9], [4.5, 0], [1e6, 1e6]]).values
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert probabilities[:3] == pytest.approx(np.eye(3), abs=0.01)
    assert probabilities[3, :2].min() > 0.05
    assert hz.membership(idata).argmax("cluster").values.tolist() == TRUTH.tolist()


def test_coclustering_and_the_credible_ball(idata):
    together = hz.coclustering(idata)
    assert ((together > 0.5) == (TRUTH[:, None] == TRUTH)).all()
    assert hz.coclustering(idata, rows=[0, 1, 119]).round().tolist() == [
        [1, 1, 0],
        [1, 1, 0],
        [0, 0, 1],
    ]
    ball = hz.credible_ball(idata, ci_prob=0.99)
    assert ball.center.tolist() == TRUTH.tolist()
    assert ball.probability >= 0.99
    assert ball.coarsest.max() < ball.finest.max()
    assert hz.credible_ball(idata, ci_prob=0.5).radius < ball.radius


def test_densities_integrate_to_one_and_to_their_marginals(idata):
    grid = np.linspace(-15, 25, 200)
    joint = np.exp(hz.log_density(idata, np.column_stack([np.full(200, 0.5), grid])))
    marginal = np.exp(hz.log_density(idata, pd.DataFrame({"a": np.r_[0.5, grid], "b": None})))
    assert np.trapezoid(joint, grid) == pytest.approx(marginal[0], rel=1e-3)
    assert np.trapezoid(marginal[1:], grid) == pytest.approx(1, abs=2e-3)


def label_free_results(idata):
    new = [[1.0, 2.0], [30.0, -20.0]]
    functions = (hz.partition, hz.coclustering, hz.clusters, hz.membership)
    return [hz.log_density(idata, new), hz.density(idata, new), *(f(idata) for f in functions)]


def test_results_ignore_the_order_of_the_components(idata):
    shuffled = idata.copy(deep=True)
    order = np.random.default_rng(0).random(idata.posterior["weights"].shape).argsort(axis=-1)
    for name in ("weights", "mu", "cov"):
        values = shuffled.posterior[name].values
        values[:] = np.take_along_axis(
            values, np.expand_dims(order, tuple(range(3, values.ndim))), 2
        )
    for before, after in zip(label_free_results(idata), label_free_results(shuffled), strict=True):
        np.testing.assert_array_equal(before, after)


def test_many_rows_are_handled_in_pieces(monkeypatch):
    data = blobs([[0, 0], [9, 9]], 300)[0]
    data[[5, 400, 599], 0] = np.nan
    idata = sample(hz.dp_mixture(data), draws=20)
    whole = hz.log_density(idata, data), hz.membership(idata)
    monkeypatch.setattr(posterior, "MAX_TABLE_CELLS", 1)
    assert hz.log_density(idata, data) == pytest.approx(whole[0])
    assert hz.membership(idata).values == pytest.approx(whole[1].values, abs=0.01)
    assert hz.impute(idata)["0"].median(["chain", "draw"]).values == pytest.approx([0, 9, 9], abs=1)


def test_imputed_cells_follow_the_exact_conditional():
    """With hardly any concentration there is one cluster, and the conditional is a Student-t."""
    seen = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 12)
    family = hz.MvNormal([0, 0], 1, 5, np.eye(2))
    model = hz.dp_mixture(np.vstack([seen, [1.5, np.nan]]), family=family, concentration=1e-9)
    draws = flat(hz.impute(sample(model, draws=2000))["1"])
    center = seen.sum(axis=0) / 13
    freedom = 5 + 12 - 1
    shape = (np.eye(2) + seen.T @ seen - 13 * np.outer(center, center)) * (14 / 13) / freedom
    slope, distance = shape[0, 1] / shape[0, 0], (1.5 - center[0]) ** 2 / shape[0, 0]
    width = (shape[1, 1] - slope * shape[0, 1]) * (freedom + distance) / (freedom + 1)
    exact = stats.t(freedom + 1, center[1] + slope * (1.5 - center[0]), np.sqrt(width))
    assert_means(draws < exact.ppf([0.1, 0.5, 0.9]), [0.1, 0.5, 0.9])


def test_the_prior_of_the_number_of_clusters():
    idata = sample(hz.dp_mixture(np.linspace(0, 1, 50), concentration=1), draws=5)
    prior = results_of(idata, None, "", "prior_n_clusters").prior_n_clusters(50)
    assert prior @ np.arange(51) == pytest.approx((1 / np.arange(1, 51)).sum())


def test_refusals(idata):
    with pytest.raises(ValueError, match="no `groups`"):
        hz.log_density(idata, TABLE, groups="x")
    with pytest.raises(ValueError, match="no `groups`"):
        hz.group_weights(idata)
    with pytest.raises(ValueError, match="limit is 20,000 rows"):
        hz.coclustering(idata, rows=np.zeros(20_001, int))
    with pytest.raises(ValueError, match="Thin the draws"):
        hz.density(idata, np.zeros((1_300_000, 2)))
    with pytest.raises(ValueError, match="limits are"):
        hz.dp_mixture(np.random.default_rng(0).normal(size=(10, 200)), family="mvnormal")
    assert not hz.impute(idata).data_vars


def test_rows_simulated_from_seed_zero_are_matched_like_any_others():
    steps = np.floor(3 * np.random.default_rng(0).uniform(size=5000))
    values = 10 * steps + np.random.default_rng(1).normal(size=5000)
    table = hz.clusters(sample(hz.dp_mixture(values), draws=20, tune=20))[:3]
    np.testing.assert_allclose(table["weight"], table["size"] / 5000, atol=0.02)
    np.testing.assert_allclose(np.sort(table["mu[x]"]), [0, 10, 20], atol=0.2)
