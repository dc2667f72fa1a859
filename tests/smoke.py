"""Fit, save, open, continue, read and draw every model once. `make lowest` runs this."""

import tempfile
import warnings
from pathlib import Path

import matplotlib
import numpy as np
import xarray as xr

import hdpzoo as hz
from tests.fits import sample
from tests.models.zoo import MODELS, numbers

PLOTS = {
    "dp_mixture": hz.plot_density,
    "hdp_topics": hz.plot_topics,
    "dp_glm": hz.plot_regression,
    "hdp_hmm": hz.plot_states,
}

if __name__ == "__main__":
    matplotlib.use("Agg")
    warnings.simplefilter("ignore", hz.ConvergenceWarning)
    for name, entry in MODELS.items():
        model = entry.factory(entry.data)
        with tempfile.TemporaryDirectory() as folder:
            sample(model, cores=2, quiet=False).to_netcdf(Path(folder, "run.nc"))
            saved = xr.load_datatree(Path(folder, "run.nc"))
        idata = hz.resume(saved, model, draws=20, cores=1, quiet=True)
        assert np.isfinite(numbers(name, idata)).all()
        PLOTS.get(name, hz.plot_convergence)(idata)
        print(name, "works")
