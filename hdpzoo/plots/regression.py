"""The regression function, with credible and predictive bands."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection

from hdpzoo.data.arguments import probability
from hdpzoo.families.regression_glm import CategoricalResponse
from hdpzoo.models.regression.prediction import regression_results
from hdpzoo.models.regression.slices import Slices
from hdpzoo.plots.canvas import Options, color, plain
from hdpzoo.plots.regression_axes import N_POINTS, covariate_canvas, draw_points, label_axes
from hdpzoo.stats.answers import DENSITY, reports

N_DRAWS = 1000


@reports(DENSITY)
def plot_regression(
    idata: xr.DataTree,
    covariates: str | Sequence[str] | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    name: str | None = None,
    ci_prob: float | None = None,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot the mean response against each covariate, with bands for it and for new observations.

    Parameters
    ----------
    idata : DataTree
    covariates : str or list of str, optional
        The columns to plot against, one panel each. By default, the first nine numeric ones.
    at : dict, optional
        Values for other columns, the exposure or the group. Those left out are fixed at their
        median or commonest level, the exposure at 1, and the group is a new one.
    name : str, optional
        The model, if `idata` holds several.
    ci_prob, plot_collection, backend, visuals, **options
        As in ArviZ. The bands have equal tails. The visuals are "points", "mean",
        "credible_interval", "predictive_interval" and "legend".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> data = {"x": [0.1, 0.9, 2.2, 2.8, 4.1, 5.0], "y": [0.2, 1.1, 2.0, 2.1, 0.8, 0.1]}
    >>> figure = hz.plot_regression(pm.sample(model=hz.dp_glm("y ~ x", data), quiet=True))
    """
    share = probability("ci_prob", rcParams["stats.ci_prob"] if ci_prob is None else ci_prob)
    q = np.array([1 - share, 1 + share]) / 2
    results = regression_results(idata, name, "plot_regression")
    slices = Slices(results, at)
    chosen = slices.choose(covariates)
    canvas = covariate_canvas(chosen, options)
    for j, axes in zip(chosen, canvas.axes, strict=True):
        path = slices.path(j, N_POINTS)
        rows = results.table(path.arrays, "at"), path.codes
        is_line = slices.columns[j].kind == "number"
        bands = {"credible_interval": ("mean", 0.4, "the mean")}
        if not isinstance(results.family, CategoricalResponse):
            bands = {"predictive_interval": ("response", 0.15, "a new row"), **bands}
        for visual, (of, alpha, subject) in bands.items():
            bounds = results.predictive.quantiles(*rows, q, of).reshape(len(path.grid), -1, 2)
            label = None if results.classes else f"{100 * share:g}% for {subject}"
            band, width = (axes.fill_between, 0) if is_line else (axes.vlines, 14)
            style = {"alpha": alpha, "linewidth": width, "label": label}
            for k in range(bounds.shape[1]):
                canvas.draw(visual, band, path.grid, *bounds[:, k].T, color=color(k), **style)
        means = results.predictive.mean(*rows, N_DRAWS).reshape(len(path.grid), -1)
        for k, label in enumerate(results.classes or ["Posterior mean"]):
            style = {"color": color(k), "label": plain(label)}
            canvas.draw("mean", axes.plot, path.grid, means[:, k], "-" if is_line else "o", **style)
        # With several covariates the rows lie off the path, so they are only a backdrop.
        draw_points(canvas, axes, slices, j, slices.rows, alpha=0.6 if len(chosen) == 1 else 0.3)
        label_axes(axes, slices, j)
    canvas.legend(canvas.axes[0])
    return canvas.collection
