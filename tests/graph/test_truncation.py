"""A truncation that hdpzoo chose never loses a cluster, and never has to be passed."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import hdpzoo as hz
from hdpzoo.graph.sampler import plan_of
from hdpzoo.graph.truncation import resize
from tests.fits import assert_same_run, sample

pytestmark = pytest.mark.filterwarnings("error::hdpzoo.TruncationWarning")
RNG, FAMILY = np.random.default_rng(0), hz.Normal(0, 1e-5, 20, 20)
TRUTH = np.repeat(np.arange(30), 12)
FEW, MANY = RNG.normal(size=len(TRUTH)), RNG.normal(20 * TRUTH - 300)
SHORT = {"draws": 20, "tune": 40}
factories = pytest.mark.parametrize("factory", [hz.dp_mixture, hz.hdp_hmm])


def assert_whole(idata):
    assert np.array_equal(hz.partition(idata), TRUTH)
    assert hz.log_density(idata, MANY).mean() > -5


@factories
@pytest.mark.parametrize("is_built", [False, True])
def test_it_grows_with_new_data(factory, is_built):
    model = factory(FEW, family=FAMILY, concentration=1.0)
    step, before = hz.CRFGibbs(model=model) if is_built else None, len(model.coords["component"])
    pm.set_data({"data": MANY}, model=model)
    idata = sample(model, **SHORT, step=step)
    assert before < 30 < idata.posterior.sizes["component"]
    assert not idata.sample_stats["overflow"].any()
    assert_whole(idata)


@factories
def test_clusters_beyond_the_last_stick_are_kept_saved_and_continued(factory, tmp_path):
    model = factory(MANY, family=FAMILY, concentration=1.0)
    resize(model, plan_of(model["sticks"]), 8)
    idata = sample(model, **SHORT)
    assert_same_run(sample(model, **SHORT, cores=2, mp_ctx="fork"), idata)
    with ThreadPoolExecutor(1) as executor:
        assert_same_run(hz.sample_on(executor, model, **SHORT, chains=2, random_seed=0), idata)
    idata.to_netcdf(tmp_path / "run.nc")
    saved = xr.load_datatree(tmp_path / "run.nc")
    assert_whole(saved)
    again = factory(MANY, family=FAMILY, concentration=1.0)
    whole = hz.resume(saved, again, draws=10, cores=1, random_seed=0, quiet=True)
    assert whole.posterior.sizes["component"] == len(again.coords["component"]) == 8
    assert_whole(whole.isel(draw=slice(20, None)))
