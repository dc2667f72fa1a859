"""The posterior predictive density over the data."""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib.axes import Axes

from hdpzoo.data.groups import match_groups
from hdpzoo.models.mixture.marginals import axes_of, grid_rows
from hdpzoo.models.mixture.results import Results
from hdpzoo.plots.canvas import Canvas, Options, color, plain
from hdpzoo.plots.marginals import Marginal, draw_marginal, use_log_scale
from hdpzoo.stats.answers import DENSITY, reports
from hdpzoo.stats.fit import Fit, spread
from hdpzoo.stats.intervals import credible_interval

MAX_PANELS = 12
N_DRAWS = (2000, 200)  # for a curve, and for contours
CONTOUR_MASSES = (0.95, 0.8, 0.5, 0.2)


@reports(DENSITY)
def plot_density(
    idata: xr.DataTree,
    *,
    name: str | None = None,
    columns: Any = None,
    groups: Any = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot a mixture's density: with a credible band in one dimension, as contours in two.

    A heap at a bound is a bar, on a scale of probability. A long tail gets a logarithmic axis, and
    angles a circle.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    columns : name or list of names, optional
        Two continuous columns with no heap or angle are drawn jointly; any other choice gives
        each column's marginal. By default the first twelve, or with groups the first one or two.
    groups : label or list of labels, optional
        For a hierarchical mixture, the groups that get a panel. By default, the first twelve.
    ci_prob, ci_kind, plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "observed", "density", "credible_interval" and "legend".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> figure = hz.plot_density(idata, ci_prob=0.95)
    """
    fit = Fit(idata, name)
    fit.require("plot_density", "mixture")
    results = Results(fit)
    known = results.posterior.groups
    shown = [axis for axis in axes_of(results, columns) if axis.has_marginal]
    if not shown:
        raise ValueError(
            "Counts out of each row's own total have no density apart from that total."
        )
    is_joint = len(shown) == 2 and not any(a.is_discrete or a.heaps or a.is_circular for a in shown)
    if columns is None and not is_joint:
        shown = shown[: 1 if known else MAX_PANELS]
    views = [shown] if is_joint else [[axis] for axis in shown]
    labels: list[Any] = [*known[:MAX_PANELS]] or [None]
    if groups is not None:
        results.check_groups()
        labels = list(groups) if np.ndim(groups) else [groups]
    codes = match_groups(labels if known else None, None, len(labels), known)

    panels = [
        (label, code, view) for label, code in zip(labels, codes, strict=True) for view in views
    ]
    size = (1.0, 0.85) if len(panels) == 1 else (0.62, 0.6)
    across = 2 if len(panels) == 4 else 3
    canvas = Canvas(range(len(panels)), options, columns=across, size=size)
    for axes, (label, code, view) in zip(canvas.axes, panels, strict=True):
        seen = [axis.values[results.codes == code] for axis in view]
        grids = [np.append(axis.grid(70 if is_joint else 300), axis.heaps) for axis in view]
        rows = grid_rows(results, view, grids)
        asked = rows, np.full(len(rows), code), spread(results.posterior.n_draws, N_DRAWS[is_joint])
        densities = np.exp(results.log_densities(*asked))
        if is_joint:
            mean = densities.mean(axis=0).reshape(*map(len, grids))
            _contours(canvas, axes, grids, mean * np.outer(*map(np.gradient, grids)), seen)
            for axis, ruler in zip(view, "xy", strict=True):
                use_log_scale(axes, axis, ruler)
            axes.set_ylabel(plain(view[1].column.name))
        else:
            band = credible_interval(densities, ci_prob, ci_kind)
            mean = np.exp(results.mean_log_density(*asked))
            present = seen[0][~np.isnan(seen[0])]
            draw_marginal(canvas, axes, view[0], present, Marginal(grids[0], mean, *band))
        axes.set_xlabel(plain(view[0].column.name))
        if label is not None:
            axes.set_title(plain(label))
    if any(axis.heaps or axis.is_circular for axis in shown):
        canvas.figure_legend(loc="outside upper center", ncols=3, fontsize="small")
    else:
        canvas.legend(canvas.axes[0])
    return canvas.collection


def _contours(
    canvas: Canvas, axes: Axes, grids: list[np.ndarray], mean: np.ndarray, seen: list[np.ndarray]
) -> None:
    """Outline the smallest regions that hold given shares of the cells' `mean` masses."""
    heights = np.sort(mean.ravel())[::-1]
    masses = np.multiply(CONTOUR_MASSES, heights.sum())
    levels = heights[np.searchsorted(np.cumsum(heights), masses)]
    size = np.clip(3000 / max(len(seen[0]), 1), 1, 12)
    style = {"color": "0.55", "linewidths": 0, "rasterized": len(seen[0]) > 5000}
    canvas.draw("observed", axes.scatter, *seen, s=size, **style)
    lines = canvas.draw(
        "density", axes.contour, *grids, mean.T, levels=np.unique(levels), colors=color(0)
    )
    if lines is not None:
        texts = {level: f"{mass:.0%}" for level, mass in zip(levels, CONTOUR_MASSES, strict=True)}
        axes.clabel(lines, fmt=texts, fontsize="x-small")
