"""Inputs that trip other packages, and the results and plots."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hdpzoo as hz
from hdpzoo.models.regression import predictive, quantiles
from tests.fits import sample


def crossing_lines(n_rows, seed):
    rng = np.random.default_rng(seed)
    x, slope = rng.uniform(-3, 3, n_rows), rng.choice([-2.0, 2.0], n_rows)
    return pd.DataFrame({"x": x, "y": 10 + slope * x + 0.3 * rng.normal(size=n_rows)})


@cache
def crossing():
    return sample(hz.dp_glm("y ~ x", crossing_lines(200, 0)))


@cache
def separable():
    x = np.linspace(-1, 1, 40)
    data = {"x": x, "$cost$": np.tile(["$1", "b $"], 20), "y": x > 0}
    return sample(hz.dp_glm("y ~ x + `$cost$`", data), crf_gibbs={"sweeps": 2})


@pytest.mark.parametrize("n_rows", [1, 7, 200])
def test_predictions_come_from_the_new_rows(n_rows):
    new = crossing_lines(n_rows, 1)
    assert hz.predict(crossing(), new).shape == hz.log_density(crossing(), new).shape == (n_rows,)
    upper = hz.predict_quantiles(crossing(), new[["x"]], [0.15, 0.85])[:, 1]
    np.testing.assert_allclose(upper, 10 + 2 * new["x"].abs(), atol=0.7)


def test_crossing_lines_have_two_modes_and_honest_intervals():
    low, middle, high = hz.log_density(crossing(), {"x": [2.0] * 3, "y": [6.0, 10.0, 14.0]})
    assert min(low, high) > middle + 3
    new = crossing_lines(1000, 2)
    lower, upper = hz.predict_quantiles(crossing(), new, [0.05, 0.95]).values.T
    assert 0.86 < np.mean((lower < new["y"]) & (new["y"] < upper)) < 0.94
    table = hz.clusters(crossing()).query("size > 10")
    np.testing.assert_allclose(table["coefficients[x]"].abs(), 2, atol=0.2)
    np.testing.assert_allclose(table["coefficients[Intercept]"], 10, atol=0.4)
    np.testing.assert_allclose(table["noise"], 0.3, atol=0.1)


def test_quantiles_and_the_mean_agree_with_the_density():
    y = np.linspace(-10, 30, 4001)
    mass = np.exp(hz.log_density(crossing(), {"x": np.ones(len(y)), "y": y})) * 0.01
    assert mass.sum() == pytest.approx(1, abs=2e-3)
    assert mass @ y == pytest.approx(hz.predict(crossing(), [1.0])[0], abs=0.03)
    bounds = hz.predict_quantiles(crossing(), [1.0], [0.1, 0.9]).values[0]
    np.testing.assert_allclose(np.interp(bounds, y + 0.005, mass.cumsum()), [0.1, 0.9], atol=3e-3)


@pytest.mark.parametrize("x", [30.0, 1e6])
def test_far_from_the_data_the_interval_is_wide(x):
    lower, upper = hz.predict_quantiles(crossing(), [x], [0.05, 0.95]).values[0]
    assert lower < hz.predict(crossing(), [x])[0] < upper
    assert upper - lower > 2 * x


def test_a_separable_response_has_finite_probabilities():
    new = {"x": [-0.8, 0.8], "$cost$": ["$1", "$1"]}
    low, high = hz.predict(separable(), new)
    assert 0 < low < 0.2 and 0.8 < high < 1
    wrong = hz.log_density(separable(), new | {"y": [True, False]})
    np.testing.assert_allclose(np.exp(wrong), [low, 1 - high])


def test_new_data_is_checked():
    with pytest.raises(ValueError, match="'c' in row 1, a level"):
        hz.predict(separable(), {"x": [0.0, 0.0], "$cost$": ["$1", "c"]})
    with pytest.raises(ValueError, match="lacks the column 'x'"):
        hz.predict(separable(), {"$cost$": ["$1"]})
    with pytest.raises(ValueError, match="'y' has 2 in row 0"):
        hz.log_density(separable(), {"x": [0.0], "$cost$": ["$1"], "y": [2]})


def test_results_survive_netcdf_and_any_data_frame(tmp_path):
    new = crossing_lines(5, 3)
    crossing().to_netcdf(tmp_path / "fit.nc")
    loaded = xr.open_datatree(tmp_path / "fit.nc")
    for table in (new.iloc[:, ::-1].set_axis(list("edcba")), pl.from_pandas(new)):
        np.testing.assert_array_equal(
            hz.log_density(loaded, table), hz.log_density(crossing(), new)
        )


def test_units_change_nothing():
    scales, new = {"x": 1e-6, "y": 1e6}, crossing_lines(50, 4)
    idata = sample(hz.dp_glm("y ~ x", (crossing_lines(200, 0) + 1000).mul(scales)))
    moved = hz.log_density(idata, (new + 1000).mul(scales)) + np.log(1e6)
    assert np.abs(moved - hz.log_density(crossing(), new)).mean() < 0.03


def test_rows_exactly_on_a_line_are_predicted_on_it():
    x = np.random.default_rng(0).normal(size=30)
    idata = sample(hz.dp_glm("y ~ x", {"x": x, "y": 1 + 2 * x}), crf_gibbs={"sweeps": 1})
    np.testing.assert_allclose(hz.predict(idata, [0.5]), 2, atol=0.01)
    np.testing.assert_allclose(hz.predict_quantiles(idata, [0.5], [0.05, 0.95]), 2, atol=0.01)


def test_groups_share_experts():
    data = crossing_lines(120, 5)
    data["site"] = np.where((data["y"] - 10) * data["x"] > 0, "up", "down")
    idata = sample(hz.dp_glm("y ~ x", data, groups="site"))
    up, down, other = hz.predict(idata, {"x": [2.0] * 3, "site": ["up", "down", "new"]})
    assert up > 13 and down < 7 and 8 < other < 12
    assert hz.group_weights(idata).index.tolist() == ["down", "up"]


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"x": [1, None, 3], "y": [1, 2, 3]}, {}, "'x' is missing in row 1"),
        ({"x": [1, 2, 3], "y": [1, 2, np.nan]}, {}, "'y' is missing in row 2"),
        ({"x": [1, 2], "y": [1, 2.5]}, {"response": "poisson"}, "'y' has 2.5 in row 1"),
        ({"x": [1, 0], "y": [1, 2]}, {"response": "poisson", "exposure": "x"}, "0 in row 1"),
        ({"x": [1, 2], "y": [1, 2]}, {"exposure": "x"}, "needs response='poisson'"),
        ({"x": [1, 2], "y": ["a", "b"]}, {"response": "normal"}, "2 classes"),
        ({"x": [1, 2], "y": [1, 2]}, {"precisions": {"noise": 1}}, "`precisions`"),
        ({"x": [1, 2], "y": [1, 2]}, {"groups": "site"}, "`groups`"),
    ],
)
def test_bad_input_is_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        hz.dp_glm("y ~ x", data, **options)


@given(st.integers(0, 1000), st.floats(0.001, 0.999))
def test_mixture_quantiles_invert_the_distribution(seed, q):
    rng = np.random.default_rng(seed)
    weights, centers = rng.dirichlet([0.3] * 6, 4), np.exp(3 * rng.normal(size=(4, 6)))
    spreads = np.exp(2 * rng.normal(size=6))
    found = quantiles.of_normals(weights.T, centers.T, spreads, np.array([q]))
    np.testing.assert_allclose((weights * stats.norm.cdf(found, centers, spreads)).sum(1), q, 1e-5)
    found = quantiles.of_counts(weights.T, centers.T, np.array([q]))
    below, reached = (weights * stats.poisson.cdf([found - 1, found], centers)).sum(axis=-1)
    assert (below < q).all() and (reached >= q).all()

    exact = np.quantile(centers, [q], axis=1, weights=weights, method="inverted_cdf").T
    np.testing.assert_array_equal(quantiles.of_points(weights.T, centers.T, np.array([q])), exact)


def test_quantiles_of_large_counts_are_scipy_s():
    rates, q = np.geomspace(200, 1e7, 300), np.array([1e-4, 0.05, 0.5, 0.95, 0.9999])
    found = quantiles.of_counts(np.ones((1, 300)), rates[None], q)
    np.testing.assert_array_equal(found, stats.poisson.ppf(q, rates[:, None]))


def test_a_large_table_s_predictions_use_fewer_draws_whichever_rows_are_asked(monkeypatch):
    monkeypatch.setattr(predictive, "DRAW_BUDGET", 200 * 2)
    monkeypatch.setattr(predictive, "FEWEST_DRAWS", 1)
    chain, new = crossing().sel(chain=[0]), crossing_lines(300, 6)
    thinned = hz.predict(chain, new)
    np.testing.assert_allclose(thinned[:3], hz.predict(chain, new[:3]))
    monkeypatch.undo()
    np.testing.assert_allclose(thinned, hz.predict(chain.isel(draw=[0, -1]), new))


def panel(figure):
    return figure.viz["plot"].values.ravel()[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"$cost$": None}}, "`at` gives no value for"),
        ({"at": {"z": 1}}, "`at` names 'z'"),
        ({"at": ["x"]}, "`at` must be a dict"),
        ({"covariates": 0}, "must be among"),
    ],
)
def test_bad_arguments_of_a_plot_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        hz.plot_regression(separable(), **options)


def test_plots_show_what_the_results_say():
    x, mean = panel(hz.plot_regression(crossing())).lines[0].get_data()
    np.testing.assert_allclose(mean, hz.predict(crossing(), x))
    overall, first, *_ = panel(hz.plot_local_fits(crossing())).lines
    data = crossing_lines(200, 0)
    np.testing.assert_allclose(np.polyfit(*overall.get_data(), 1), np.polyfit(data.x, data.y, 1))
    slope = hz.clusters(crossing())["coefficients[x]"][0]
    assert np.polyfit(*first.get_data(), 1)[0] == pytest.approx(slope)
    image = panel(hz.plot_conditional_density(crossing())).images[0].get_array()
    assert image[len(image) // 2, -1] < 0.05 < image[len(image) // 2, image.shape[1] // 2]


@pytest.mark.parametrize("plot", ["plot_regression", "plot_local_fits", "plot_conditional_density"])
def test_plots_keep_labels_as_text(plot):
    axes = panel(getattr(hz, plot)(separable(), "$cost$"))
    axes.figure.canvas.draw()
    assert axes.get_xlabel() == r"\$cost\$"


def test_a_probability_of_one_of_two_labels_says_whose_it_is():
    x = np.linspace(-1, 1, 40)
    data = {"x": x, "y": np.where(x > 0, "case", "control")}
    idata = sample(hz.dp_glm("y ~ x", data, response="bernoulli"), crf_gibbs={"sweeps": 1})
    found = hz.predict(idata, [-0.9, 0.9])
    assert (found.name, found["class"].item()) == ("P(control)", "control")
    assert found[0] > 0.8 > 0.2 > found[1]
    assert panel(hz.plot_regression(idata)).get_ylabel() == "Probability that y is control"


def test_columns_may_be_numbered():
    data = crossing_lines(30, 0).set_axis([2020, 0], axis=1)
    idata = sample(hz.bayesian_linear("`0` ~ `2020`", data))
    named = sample(hz.bayesian_linear("y ~ x", crossing_lines(30, 0)))
    np.testing.assert_allclose(
        hz.log_density(idata, data), hz.log_density(named, crossing_lines(30, 0))
    )
