"""Each cluster's line over its points, beside the global line."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection

from hdpzoo.data.arguments import Seed
from hdpzoo.models.regression.prediction import regression_results
from hdpzoo.models.regression.slices import Slices
from hdpzoo.plots.canvas import Options, color, plain
from hdpzoo.plots.regression_axes import N_POINTS, covariate_canvas, draw_points, label_axes
from hdpzoo.stats.answers import CLUSTERS, reports

MOST_LINES, MOST_IN_LEGEND = 30, 6


@reports(CLUSTERS)
def plot_local_fits(
    idata: xr.DataTree,
    covariates: str | Sequence[str] | None = None,
    *,
    name: str | None = None,
    random_seed: Seed = 0,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot each cluster of `partition` with its own regression, and one regression for all rows.

    A line fixes the other covariates at the median of its own rows. The largest 30 get one.
    For a categorical response, a line is the probability of the commonest class among its rows.

    Parameters
    ----------
    idata, covariates, name
        As in `plot_regression`.
    random_seed : int or Generator
        As in `partition`.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "points", "local_fit", "global_fit" and "legend".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> data = {"x": [0.1, 0.9, 2.2, 2.8, 4.1, 5.0], "y": [0.2, 1.1, 2.0, 2.1, 0.8, 0.1]}
    >>> figure = hz.plot_local_fits(pm.sample(model=hz.dp_glm("y ~ x", data), quiet=True))
    """
    results = regression_results(idata, name, "plot_local_fits", random_seed)
    slices = Slices(results)
    chosen = slices.choose(covariates)
    members = [np.flatnonzero(results.partition == k) for k in range(results.partition.max() + 1)]
    overall: dict[str, Any] = {"color": "0.1", "linestyle": "--", "label": "One global fit"}
    fits = [("global_fit", slices.rows, slices.global_coefficients(), overall)]
    for k, scaled in enumerate(slices.local_coefficients()[:MOST_LINES]):
        label = f"Cluster {k}" if len(members) <= MOST_IN_LEGEND else ""
        fits.append(("local_fit", members[k], scaled, {"color": color(k), "label": label}))

    canvas = covariate_canvas(chosen, options)
    for j, axes in zip(chosen, canvas.axes, strict=True):
        for k, rows in enumerate(members):
            draw_points(canvas, axes, slices, j, rows, color=color(k))
        for visual, rows, scaled, style in fits:
            path = slices.path(j, N_POINTS, rows)
            line = slices.line(path, scaled)
            if results.classes:
                commonest = np.bincount(slices.response[rows].astype(int)).argmax()
                line, suffix = line[commonest], f": {plain(results.classes[commonest])}"
                style = style | {"label": style["label"] and style["label"] + suffix}
            canvas.draw(visual, axes.plot, path.grid, line, **style)
        label_axes(axes, slices, j)
    canvas.legend(canvas.axes[0])
    return canvas.collection
