"""Continuing a run. `tests/models/test_contract.py` does so for every model."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import hdpzoo as hz
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots
from tests.fits import assert_same_run, blobs, sample
from tests.models.zoo import TABLE, TEXTS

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
    with pytest.raises(ValueError, match="its family differs"):
        hz.resume(idata, hz.dp_mixture(TABLE, family=hz.MvNormal(df=9), truncation=size))
    with pytest.raises(ValueError, match="`chains` does not apply"):
        hz.resume(idata, model, chains=4)
    with pytest.raises(ValueError, match="crf_gibbs="):
        hz.resume(idata, model, step=hz.CRFGibbs(model=model))
    damaged = idata.copy(deep=True)
    damaged.posterior["mu"][0, -1] = np.nan
    with pytest.raises(ValueError, match="damaged"):
        hz.resume(damaged, model)


@pytest.mark.parametrize("draws", [1, 30, 200])
def test_joined_states_are_no_older_than_their_draws_and_end_with_the_newest(draws):
    model = hz.hdp_topics(TEXTS)
    idata = sample(model, draws=60, tune=5, chains=1)
    whole = hz.resume(idata, model, draws=draws, **QUIET)
    smoothing = whole.posterior["smoothing"].values[0]
    listed, taken = np.transpose(
        [
            (
                state.draw,
                np.abs(smoothing[:, None] - state.arrays()["hyperparameters"]).min(1).argmin(),
            )
            for state in read_snapshots(Fit(whole), 1000)
        ]
    )
    assert (taken >= np.minimum(listed, taken[-1])).all()
    assert taken[0] < 20 and taken[-1] >= max(60, 40 + draws)
    width = whole.sample_stats["snapshot"].shape[-1]
    assert width <= 1.2 * idata.sample_stats["snapshot"].shape[-1]
