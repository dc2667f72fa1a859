"""Fits with default settings, their results and their plots."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import hdpzoo as hz
from hdpzoo.models.hmm.dynamics import change_points, forecast, transition_matrix
from hdpzoo.models.hmm.evidence import average_predictions
from hdpzoo.models.hmm.model import hdp_hmm
from hdpzoo.models.hmm.results import _between_states
from hdpzoo.plots.forecast import plot_forecast
from hdpzoo.plots.states import plot_states
from hdpzoo.plots.transitions import plot_transitions
from tests.fits import sample
from tests.models.hmm.references import mislabelled, sticky_series

STATES = np.repeat([0, 1, 0, 1, 0, 1], [60, 20, 60, 20, 60, 20])
DAYS = pd.date_range("2024-01-01", periods=len(STATES), tz="Asia/Tokyo", name="day")


def fit(sequences, model=None, **options):
    return pm.sample(
        100,
        tune=40,
        chains=2,
        cores=1,
        model=model or hdp_hmm(sequences, **options),
        random_seed=0,
        quiet=True,
        compute_convergence_checks=False,
    )


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = {
        "cost in $": rng.normal(10 * STATES),
        "calls": rng.poisson(2 + 8 * STATES),
        "sky": np.where(rng.random(len(STATES)) < 0.1 + 0.8 * STATES, "rain", "sun"),
    }
    return pd.DataFrame(columns, DAYS)


@pytest.fixture(scope="module")
def model(table):
    return hdp_hmm(table, family={"calls": "poisson"})


@pytest.fixture(scope="module")
def idata(model):
    return fit(None, model)


def test_results_keep_the_time_index(idata):
    states, changes = hz.partition(idata), change_points(idata)
    assert states.tolist() == STATES.tolist()
    assert changes.index[changes > 0.5].equals(DAYS[np.flatnonzero(np.diff(STATES)) + 1])
    assert states.index.equals(DAYS)
    assert hz.membership(idata).indexes["row"].equals(DAYS)
    assert forecast(idata, 2).indexes["step"].equals(DAYS[-2:] + pd.Timedelta(days=2))


def test_dwell_times_and_transitions_are_those_of_the_data(idata):
    clusters, matrix = hz.clusters(idata), transition_matrix(idata)
    np.testing.assert_allclose(clusters["mu[cost in $]"], [0, 10], atol=0.3)
    assert 25 < clusters["dwell"][0] < 90
    assert 15 < clusters["dwell"][1] < clusters["dwell"][0]
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    np.testing.assert_allclose(np.diag(matrix), 1 - 1 / clusters["dwell"], atol=0.02)


def test_new_sequences_start_afresh_and_never_look_ahead(idata, table):
    calm, wild = table[:10], table[60:70]
    alone = [hz.log_density(idata, part) for part in (calm, wild)]
    np.testing.assert_allclose(hz.log_density(idata, [calm, wild]), np.concatenate(alone))
    joined = hz.log_density(idata, pd.concat([calm, wild]))
    np.testing.assert_allclose(joined[:10], alone[0])
    assert joined[10] < alone[1][0] - 2
    membership = hz.membership(idata, [calm, wild])
    assert membership.argmax("cluster").values.tolist() == membership["sequence"].values.tolist()


def test_a_wild_new_step_is_scored_and_forgotten(idata, table):
    new = table[:20].copy()
    usual = hz.log_density(idata, new)
    new.iloc[5, 0] = 1e9
    scores = hz.log_density(idata, new)
    assert -200 < scores[5] < -50
    np.testing.assert_allclose(scores[10:], usual[10:], atol=0.2)


def test_averaged_predictions_are_a_density_when_the_weights_collapse():
    rng = np.random.default_rng(1)
    chances, past = rng.random((300, 100)), np.arange(300) == 0
    tosses = np.log(np.where(rng.random((300, 1)) < 0.5, chances, 1 - chances))
    other = np.vstack([tosses[:-1], np.log1p(-np.exp(tosses[-1]))])
    last = [average_predictions(logs, past)[-1] for logs in (tosses, other)]
    assert np.exp(last).sum() == pytest.approx(1)
    # One draw alone would lose 1 per step, and their average log 2.
    assert average_predictions(tosses, past).mean() > -0.75


def test_a_forecast_continues_the_present_state(idata, table):
    for history, level, sky in [(None, 10, "rain"), (table[:30], 0, "sun")]:
        following = forecast(idata, 1, history)
        cost = following.sel(column="cost in $").astype(float)
        assert cost.median() == pytest.approx(level, abs=0.5)
        assert (following.sel(column="sky") == sky).mean() > 0.7


def test_the_posterior_predictive_uses_the_stored_transitions(idata, model):
    replicates = pm.sample_posterior_predictive(idata, model, random_seed=0, progressbar=False)
    high = replicates.posterior_predictive["y"].values[..., 0] > 5
    assert (high[..., 1:] != high[..., :-1]).mean() == pytest.approx(5 / 240, abs=0.015)


def test_pymc_s_checks_skip_the_transitions(idata, model):
    checked = sum(idata.posterior[rv.name][0, 0].size for rv in model.free_RVs)
    assert checked < 10 * idata.posterior.sizes["component"]
    assert idata.sample_stats["truncation_binds"].mean() < 0.03


def test_the_plots_show_the_results(idata):
    *series, changes = plot_states(idata).viz["plot"].values
    assert [len(shading.get_paths()) for shading in series[0].collections] == [3, 3]
    assert sum(line[1, 1] > 0.5 for line in changes.collections[0].get_segments()) == 5
    [matrix] = plot_transitions(idata).viz["plot"].values
    np.testing.assert_allclose(matrix.images[0].get_array(), transition_matrix(idata))
    [cost] = plot_forecast(idata, 5, columns=["cost in $"]).viz["plot"].values
    median = forecast(idata, 5).sel(column="cost in $").astype(float).median(("chain", "draw"))
    np.testing.assert_allclose(cost.patches[-1].get_data().values, median)
    cost.figure.canvas.draw()


def test_plot_states_shows_part_of_a_sequence(idata, table):
    series, changes = plot_states(idata, steps=slice(60, 100), columns=["calls"]).viz["plot"].values
    np.testing.assert_array_equal(series.lines[0].get_ydata(), table["calls"][60:100])
    heights = [line[1, 1] for line in changes.collections[0].get_segments()]
    np.testing.assert_allclose(heights, change_points(idata)[60:100])
    for steps in (slice(500, None), slice(0, 9, 2), slice("2024", None), 10):
        with pytest.raises(ValueError, match="`steps`"):
            plot_states(idata, steps=steps)


def test_alternating_symbols_take_two_states():
    idata = fit([0, 1] * 100, family="categorical")
    assert np.bincount(hz.partition(idata))[:2].sum() >= 195
    assert np.exp(hz.log_density(idata, [0, 1, 0, 1, 0])[-1]) > 0.9
    assert (forecast(idata, 1) == 0).mean() > 0.9


def test_a_state_that_is_never_left_has_finite_transitions():
    idata = fit([5.0] * 50 + [4.0])
    np.testing.assert_allclose(transition_matrix(idata).sum(axis=1), 1)
    np.testing.assert_allclose(idata.posterior["transitions"].sum("next_component"), 1, rtol=1e-5)
    assert np.isfinite(hz.clusters(idata)).all(axis=None)


def test_missing_steps_get_a_state():
    rng = np.random.default_rng(2)
    states, values = sticky_series(2, 500, rng)
    values[rng.random(500) < 0.1] = np.nan
    assert mislabelled(states, hz.partition(fit(values))) < 0.03


def test_a_missing_cell_is_imputed_from_its_neighbours(idata, table):
    parts = [table[:100].copy(), table[100:140], table[140:].copy()]
    parts[0].iloc[[30, 70], 0] = parts[0].iloc[[30, 70], 2] = parts[2].iloc[10, 0] = None
    imputed = hz.impute(fit([part[["cost in $", "sky"]] for part in parts]))
    assert imputed["cost in $_row"].values.tolist() == [30, 70, 150]
    np.testing.assert_allclose(
        imputed["cost in $"].median(("chain", "draw")), [0, 10, 10], atol=0.5
    )
    np.testing.assert_allclose(
        (imputed["sky"] == "rain").mean(("chain", "draw")), [0.1, 0.9], atol=0.15
    )
    assert not hz.impute(idata).data_vars


def test_no_transition_crosses_from_one_sequence_to_the_next():
    rng = np.random.default_rng(3)
    model = hdp_hmm([rng.normal(mean, size=n) for mean, n in [(9, 1), (0, 2), (9, 5000)]])
    idata = sample(model, draws=500, tune=400)
    assert (idata.sample_stats["state_exits"].sum("state_exits_dim_0") == 5000).all()
    assert hz.partition(idata)[:4].tolist() == [0, 1, 1, 0]
    assert change_points(idata).xs(0, level="step").tolist() == [0, 0, 0]


def test_every_chain_finds_twelve_sticky_states():
    states, values = sticky_series(12, 6000, np.random.default_rng(4))
    idata = fit(values)
    for chain in (0, 1):
        found = hz.partition(idata.sel(chain=[chain]))
        assert (np.bincount(found) > 60).sum() == 12
        assert mislabelled(states, found) < 0.03


def test_a_truncation_that_binds_is_reported():
    values = np.random.default_rng(5).normal(10 * np.repeat(np.arange(6), 30))
    with pytest.warns(hz.TruncationWarning, match=r"Use truncation=\d+"):
        hdp_hmm(values, truncation=3)


@pytest.mark.parametrize(
    "options", [{"stickiness": 1}, {"group_concentration": 0}, {"truncation": 1000}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        hdp_hmm([1.0, 2.0], **options)


def test_staying_in_one_atom_is_no_change_of_state():
    """Each atom has a fifth of its steps in the other's state, and is left once in 100 steps."""
    moves, overlap = np.array([[0.99, 0.01], [0.01, 0.99]]), np.array([[80.0, 20], [20, 80]])
    between = _between_states(moves, overlap)
    assert between.sum(axis=1) == pytest.approx(1)
    assert (np.diag(between) >= 0.99).all()
