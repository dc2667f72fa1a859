"""The weights, largest first."""

from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib.ticker import MaxNLocator

from hdpzoo.data.arguments import whole_number
from hdpzoo.plots.canvas import Canvas, Options, color
from hdpzoo.stats.answers import CLUSTERS, reports
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.intervals import credible_interval

SHOWN_MASS = 0.995


@reports(CLUSTERS)
def plot_weights(
    idata: xr.DataTree,
    *,
    name: str | None = None,
    n: int | None = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot the largest weight, the second largest, and so on, with credible intervals.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    n : int, optional
        How many weights to show. By default, enough to hold 99.5% of the mass, and at most 60.
    ci_prob, ci_kind, plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "bars", "credible_interval" and "legend".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]):
    ...     idata = pm.sample(quiet=True)
    >>> figure = hz.plot_weights(idata)
    """
    fit = Fit(idata, name)
    weights = fit.flat("weights")
    if fit.has("leftover_mass", "sample_stats"):
        weights = np.where(fit.remainder()[:, None] == np.arange(weights.shape[1]), 0, weights)
    weights = -np.sort(-weights, axis=1)
    mean = weights.mean(axis=0)
    if n is None:
        n = min(int(np.searchsorted(np.cumsum(mean), SHOWN_MASS)) + 2, 60)
    mean = mean[: whole_number("n", n)]
    ranks = np.arange(1, len(mean) + 1)
    lower, upper, label = credible_interval(weights[:, :n], ci_prob, ci_kind)

    canvas = Canvas(["weights"], options)
    [axes] = canvas.axes
    canvas.draw("bars", axes.bar, ranks, mean, color=color(0), alpha=0.75, label="Posterior mean")
    canvas.draw("credible_interval", axes.vlines, ranks, lower, upper, color="0.2", label=label)
    axes.set(xlabel="Rank within the draw", ylabel="Weight", xlim=(0.3, len(mean) + 0.7))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(axes)
    return canvas.collection
