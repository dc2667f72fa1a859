"""Traces of the label-free quantities."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from arviz_stats.base import array_stats

from hdpzoo.plots.canvas import Canvas, Options, color, plain
from hdpzoo.progress import shows_progress
from hdpzoo.stats.answers import label_free, select
from hdpzoo.stats.fit import Fit

MAX_PANELS = 12


@shows_progress
def plot_convergence(
    idata: xr.DataTree,
    *,
    name: str | None = None,
    var_names: Sequence[str] | None = None,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot each chain's trace of the quantities in `summary`.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    var_names : list of str, optional
        The quantities to show. By default, the first twelve.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "trace" and "legend".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]):
    ...     idata = pm.sample(quiet=True)
    >>> figure = hz.plot_convergence(idata)
    """
    quantities = xr.merge(label_free(Fit(idata, name)).values())
    traces = {str(title): draws.values for title, draws in quantities.items()}
    titles = list(traces)[:MAX_PANELS] if var_names is None else select(traces, var_names)
    canvas = Canvas(titles, options, columns=2, size=(0.8, 0.4))
    for axes, title in zip(canvas.axes, titles, strict=True):
        for i, chain in enumerate(quantities["chain"].values):
            trace = quantities["draw"].values, traces[title][i]
            style = {"color": color(i), "linewidth": 0.6, "alpha": 0.7, "label": f"chain {chain}"}
            canvas.draw("trace", axes.plot, *trace, **style)
        axes.set_title(plain(title), loc="left", fontsize="medium")
        if len(traces[title]) > 1 and traces[title].shape[1] > 3 and np.ptp(traces[title]) > 0:
            with np.errstate(divide="ignore", invalid="ignore"):
                rhat = float(array_stats.rhat(traces[title]))
            axes.set_title(f"R-hat {rhat:.3f}", loc="right", fontsize="small")
        axes.margins(x=0)
    for axes in canvas.axes[-2:]:
        axes.set_xlabel("Draw")
    canvas.figure_legend(loc="outside upper center", ncols=8)
    return canvas.collection
