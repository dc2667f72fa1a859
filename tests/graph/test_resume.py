"""Continuing a run. `tests/models/test_contract.py` does so for every model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import hdpzoo as hz
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots
from tests.fits import assert_same_run, blobs, sample
from tests.models.zoo import TABLE, TEXTS
from tests.proofs import FALSE_ALARM

pytestmark = pytest.mark.filterwarnings("ignore:Found chain dimension")
QUIET = {"cores": 1, "random_seed": 0, "quiet": True}


@pytest.fixture(scope="module")
def model():
    return hz.dp_mixture(TABLE)


@pytest.fixture(scope="module")
def idata(model):
    return sample(model, draws=20)


def test_each_chain_goes_on_from_its_own_end():
    model = hz.dp_mixture(blobs([[0, 0], [8, 3]], [3000, 2000])[0], truncation=60)
    options = {"draws": 2, "tune": 0, "chains": 1}
    ends = [
        sample(model, **options, crf_gibbs={"initial_clusters": n, "sweeps": 1}) for n in (30, 2)
    ]
    both = ends[0].copy()
    for group in ("posterior", "sample_stats"):
        parts = [end[group].to_dataset() for end in ends]
        both[group] = xr.concat(parts, "chain").assign_coords(chain=[7, 3])
    whole = hz.resume(both, model, draws=1, **QUIET)
    assert whole.posterior["chain"].values.tolist() == [7, 3]
    counts = whole.sample_stats["n_clusters"].values
    assert counts[0].min() > 20 > 10 > counts[1].max()


@pytest.mark.parametrize("draws", [60, 9])
def test_an_interruption_that_leaves_a_chain_behind(model, draws):
    def interrupt(trace, draw):
        if draw.chain == 2 and draw.draw_idx == 1:
            raise KeyboardInterrupt

    idata = sample(model, draws=20, chains=3)
    idata.sample_stats["sweeps"][:] = [[1], [2], [3]]
    with pytest.warns(UserWarning, match=r"left chains \[2\] behind"):
        whole = hz.resume(idata, model, draws=draws, callback=interrupt, **QUIET)
    expected = np.repeat([[1], [2]], 80, axis=1) if draws == 60 else idata.sample_stats["sweeps"]
    np.testing.assert_array_equal(whole.sample_stats["sweeps"], expected)
    assert set(whole.sample_stats) == set(idata.sample_stats)


@pytest.mark.filterwarnings("ignore::hdpzoo.TruncationWarning")
def test_clusters_that_the_last_draw_lacked_come_back_before_the_next():
    model = hz.dp_mixture(TABLE, discount=0.8, concentration=5, truncation=3)
    idata = sample(model, draws=3, tune=50, chains=30, crf_gibbs={"sweeps": 1})
    counts = hz.resume(idata, model, draws=1, **QUIET).sample_stats["n_clusters"].values
    assert stats.ttest_rel(counts[:, 2], counts[:, 3]).pvalue > FALSE_ALARM


@pytest.mark.parametrize("has_other_step", [False, True])
def test_under_a_spawned_generator_each_chain_goes_on_from_its_own_end(has_other_step):
    with pm.Model() as parent:
        hz.dp_mixture(TABLE)
        others = [pm.Slice([pm.Normal("other")])] if has_other_step else []
    idata = sample(parent, draws=2, tune=0, chains=3, step=others or None)
    idata.sample_stats["sweeps"][:] = [[1], [2], [3]]
    rng = np.random.default_rng(0).spawn(2)[1]
    rng.spawn(4)
    steps = [*others, hz.CRFGibbs(model=parent, start_from=idata)]
    options = {"draws": 1, "tune": 0, "chains": 3, "step": steps, "random_seed": rng, "quiet": True}
    with ThreadPoolExecutor(1) as executor:
        for more in (sample(parent, **options), hz.sample_on(executor, parent, **options)):
            assert more.sample_stats["sweeps"].values.tolist() == [[1], [2], [3]]


def test_a_hyperparameter_that_was_fixed_by_an_intervention(model):
    fixed = pm.do(model, {"concentration": 2.0})
    assert hz.resume(sample(fixed, draws=2), fixed, draws=1, **QUIET).posterior.sizes["draw"] == 3


def test_a_hyperparameter_that_another_step_draws_goes_on_from_its_last_draw(model):
    step = pm.Metropolis([model["concentration"]], scaling=1e-4, model=model)
    idata = sample(model, draws=2, tune=0, step=step, initvals={"concentration": 3.0})
    last = hz.resume(idata, model, draws=1, tune=0, step=step, **QUIET).posterior["concentration"]
    np.testing.assert_allclose(last, 3, rtol=0.01)


@pytest.mark.parametrize(
    "labels", [{"coords": {"column": ["u", "v"]}}, {"dims": {"weights": ["atom"]}}], ids=str
)
def test_the_new_draws_take_the_labels_of_the_old(model, idata, labels):
    whole = hz.resume(sample(model, draws=20, idata_kwargs=labels), model, draws=2, **QUIET)
    for name, expected in hz.resume(idata, model, draws=2, **QUIET).posterior.items():
        np.testing.assert_allclose(whole.posterior[name], expected)


@pytest.mark.filterwarnings("ignore:`var_names` leaves out")
def test_what_could_not_be_joined_is_refused_first(model, idata):
    def never(trace, draw):
        raise AssertionError("Sampling has begun.")

    for options, message in [
        ({"return_inferencedata": False}, "joins DataTrees"),
        ({"idata_kwargs": {"log_likelihood": True}}, "pm.compute_log_likelihood on the run"),
        ({"var_names": ["concentration"]}, r"pass var_names=\[.*'weights'"),
        ({"draws": 0}, "`draws`"),
    ]:
        with pytest.raises(ValueError, match=message):
            hz.resume(idata, model, callback=never, **QUIET, **options)
    ngram, names = hz.hdp_ngram(TEXTS), ["concentration", "discount", "seating"]
    summed, whole = (sample(ngram, draws=2, tune=0, var_names=given) for given in (None, names))
    with pytest.raises(ValueError, match="leave out `var_names`"):
        hz.resume(summed, ngram, var_names=names, callback=never, **QUIET)
    with pytest.raises(ValueError, match="pass var_names="):
        hz.resume(whole, ngram, callback=never, **QUIET)
    assert hz.resume(whole, ngram, draws=1, var_names=names, **QUIET).posterior.sizes["draw"] == 3


def test_an_enclosing_models_data_are_compared():
    def build(value):
        with pm.Model() as parent:
            hz.hdp_topics(
                TEXTS, concentration=pm.Data("shared", value), name="inner", truncation=50
            )
        return parent

    with pytest.raises(ValueError, match="`shared` differs"):
        hz.resume(sample(build(1.0), draws=3, tune=0), build(30.0))


def test_the_same_seed_does_not_repeat_its_random_numbers(model, idata):
    # Both runs end in the same draw, but had different ones before it.
    first, second = (
        hz.resume(run, model, draws=1, **QUIET) for run in (idata, idata.sel(draw=[19]))
    )
    assert first.posterior["concentration"][0, -1] != second.posterior["concentration"][0, -1]


def test_on_an_executor(model, idata):
    with ThreadPoolExecutor(1) as executor:
        remote = hz.resume(idata, model, draws=5, executor=executor, random_seed=0, quiet=True)
    assert_same_run(remote, hz.resume(idata, model, draws=5, **QUIET))


def test_what_was_computed_from_the_old_draws_is_left_out(model, idata):
    scored = pm.compute_log_likelihood(idata.copy(), model=model, progressbar=False)
    assert set(hz.resume(scored, model, draws=1, **QUIET).children) == set(idata.children)
    assert scored.log_likelihood.sizes["draw"] == scored.posterior.sizes["draw"] == 20


def test_another_steps_variable_starts_from_its_last_draw():
    with pm.Model() as parent:
        far = pm.Normal("far", 0, 100)
        hz.dp_mixture([True, False, True], name="inner")
        step = pm.Metropolis([far], scaling=0.01)
        idata = sample(parent, draws=3, tune=0, step=step)
    idata.posterior["far"][:, -1] = [-300.0, 300.0]
    whole = hz.resume(idata, parent, draws=1, tune=0, step=step, **QUIET)
    np.testing.assert_allclose(whole.posterior["far"][:, -1], [-300, 300], atol=1)


def test_mistakes_are_named(model, idata):
    size = idata.posterior.sizes["component"]
    with pytest.raises(ValueError, match=f"it has truncation={size}"):
        hz.resume(idata, hz.dp_mixture(TABLE, truncation=size + 1))
    with pytest.raises(ValueError, match="in its columns, levels or family"):
        hz.resume(idata, hz.dp_mixture(TABLE, family=hz.MvNormal(df=9), truncation=size))
    with pytest.raises(ValueError, match="`chains` does not apply"):
        hz.resume(idata, model, chains=4)
    with pytest.raises(ValueError, match="crf_gibbs="):
        hz.resume(idata, model, step=hz.CRFGibbs(model=model))
    with pytest.raises(TypeError, match="`draws=` by name"):
        hz.resume(idata, 500)
    damaged = idata.copy(deep=True)
    damaged.posterior["mu"][0, -1] = np.nan
    with pytest.raises(ValueError, match="damaged"):
        hz.resume(damaged, model)


@pytest.mark.parametrize("pieces", [[1], [200], [10] * 12])
def test_joined_states_stay_evenly_spread_and_end_with_the_newest(pieces):
    model = hz.hdp_topics(TEXTS * 60)
    whole = idata = sample(model, draws=120, tune=5, chains=1, crf_gibbs={"sweeps": 1})
    for draws in pieces:
        whole = hz.resume(whole, model, draws=draws, **QUIET)
    smoothing, states = whole.posterior["smoothing"].values[0], read_snapshots(Fit(whole), 6)
    for state in states:
        assert smoothing[state.taken()] == pytest.approx(state.arrays()["hyperparameters"][2])
        assert abs(state.taken() - state.draw) < len(smoothing) / 4
    assert states[-1].taken() >= len(smoothing) - min(pieces[-1], 40)
    width = whole.sample_stats["snapshot"].shape[-1]
    assert width <= 1.3 * idata.sample_stats["snapshot"].shape[-1]
