"""What every model does with results that were cut, names with signs, and too many rows."""

from functools import partial

import numpy as np
import pytest
import xarray as xr

import hdpzoo as hz
from hdpzoo.data import memory
from tests.fits import sample
from tests.models.zoo import MODELS, TABLE, numbers

pytestmark = pytest.mark.filterwarnings("ignore::hdpzoo.ConvergenceWarning")


@pytest.mark.parametrize("model", MODELS)
def test_draws_may_be_dropped_from_the_posterior_alone(model):
    built = MODELS[model].factory(MODELS[model].data)
    idata = sample(built, draws=40, tune=20)
    for part in ({"draw": slice(20, None)}, {"chain": [1]}):
        cut = idata.copy()
        cut["posterior"] = idata.posterior.to_dataset().sel(part)
        # The two lie differently in memory, so their sums round differently.
        np.testing.assert_allclose(numbers(model, cut), numbers(model, idata.sel(part)), 1e-14)
        whole = hz.resume(cut, built, draws=6, cores=1, quiet=True)
        assert np.isfinite(numbers(model, whole)).all()
    cut["sample_stats"] = idata.sample_stats.to_dataset().sel(draw=slice(20, None))
    with pytest.raises(ValueError, match="`sample_stats` lacks some draws"):
        hz.summary(cut)


@pytest.mark.parametrize("factory", [hz.dp_mixture, hz.hdp_hmm])
def test_imputed_cells_are_saved_whatever_their_columns_are_called(factory, tmp_path):
    data = TABLE.set_axis(["km/h", "draw"], axis=1)
    data.iloc[3] = np.nan
    imputed = hz.impute(sample(factory(data), draws=10, tune=10))
    imputed.to_netcdf(tmp_path / "cells.nc")
    saved = xr.load_dataset(tmp_path / "cells.nc")
    np.testing.assert_array_equal(saved["km∕h"], imputed["km/h"])
    assert saved["draw_"].shape == (2, 10, 1)


@pytest.mark.parametrize("shape", [(10**7, 2), (2000, 10**4)])
@pytest.mark.parametrize(
    "factory",
    [
        hz.dp_mixture,
        hz.hdp_hmm,
        partial(hz.hdp_mixture, groups=0),
        partial(hz.dp_glm, "`0` ~ `1`"),
    ],
)
def test_a_table_that_cannot_fit_is_refused_before_it_is_copied(factory, shape, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 400_000_000)
    with pytest.raises(ValueError, match=r"Reading the [\d,]+ rows .* needs about"):
        factory(np.broadcast_to(0.5, shape))
