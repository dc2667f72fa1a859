"""The number of clusters, before and after seeing the data."""

from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib.ticker import MaxNLocator

from hdpzoo.plots.canvas import Canvas, Options, color
from hdpzoo.results import results_of
from hdpzoo.stats.answers import COUNTS, reports
from hdpzoo.stats.fit import Fit

SHOWN_PRIOR_MASS = 0.98


@reports(COUNTS)
def plot_n_clusters(
    idata: xr.DataTree, *, name: str | None = None, **options: Unpack[Options]
) -> PlotCollection:
    """Plot the posterior of the number of occupied clusters, beside its prior for a mixture.

    The prior averages over those of the learned hyperparameters. If an enclosing model owns one,
    the prior is drawn only when `idata` has a `prior` group.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "prior", "posterior" and "legend".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> figure = hz.plot_n_clusters(idata)
    """
    fit = Fit(idata, name)
    draws = fit.flat("n_clusters")
    counts, frequencies = np.unique(draws, return_counts=True)
    prior = None
    if fit.kind in ("mixture", "regression"):
        results = results_of(idata, name, "plot_n_clusters", "prior_n_clusters")
        prior = results.prior_n_clusters(3 * int(counts[-1]) + 20)

    canvas = Canvas(["n_clusters"], options)
    [axes] = canvas.axes
    shift, width = (0.0, 0.8) if prior is None else (0.21, 0.42)
    if prior is not None:
        last = max(np.searchsorted(np.cumsum(prior), SHOWN_PRIOR_MASS), counts[-1])
        bars = np.arange(len(prior))[1 : last + 1] - shift, prior[1 : last + 1], width
        canvas.draw("prior", axes.bar, *bars, color="0.7", label="Prior")
    bars = counts + shift, frequencies / len(draws), width
    canvas.draw("posterior", axes.bar, *bars, color=color(0), label="Posterior")
    axes.set(xlabel="Number of occupied clusters", ylabel="Probability")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(axes)
    return canvas.collection
