"""The posterior predictive density over the data."""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib.axes import Axes

from hdpzoo.data.groups import match_groups
from hdpzoo.models.mixture.marginals import Axis, axes_of, grid_rows, histogram_edges
from hdpzoo.models.mixture.results import Results
from hdpzoo.plots.canvas import Canvas, Options, color, plain
from hdpzoo.stats.answers import DENSITY, reports
from hdpzoo.stats.fit import Fit, spread
from hdpzoo.stats.intervals import Interval, credible_interval

MAX_PANELS = 12
N_DRAWS = (2000, 200)  # for a curve, and for contours
CONTOUR_MASSES = (0.95, 0.8, 0.5, 0.2)

type Marginal = tuple[np.ndarray, Interval]  # a density's mean and band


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

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    columns : name or list of names, optional
        Two continuous columns are drawn jointly; any other choice gives each column's marginal. By
        default the first twelve, or with groups the first one or two.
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
        raise ValueError("A multinomial column has no density apart from its row's total.")
    is_joint = len(shown) == 2 and not any(axis.is_discrete for axis in shown)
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
        grids = [axis.grid(70 if is_joint else 300) for axis in view]
        rows = grid_rows(results, view, grids)
        asked = rows, np.full(len(rows), code), spread(results.posterior.n_draws, N_DRAWS[is_joint])
        densities = np.exp(results.log_densities(*asked))
        if is_joint:
            _contours(canvas, axes, grids, densities.mean(axis=0).reshape(*map(len, grids)), seen)
            axes.set_ylabel(plain(view[1].column.name))
        else:
            band = credible_interval(densities, ci_prob, ci_kind)
            draw = _bars if view[0].is_discrete else _curve
            mean = np.exp(results.mean_log_density(*asked))
            present = view[0]._replace(values=seen[0][~np.isnan(seen[0])])
            draw(canvas, axes, present, grids[0], (mean, band))
        axes.set_xlabel(plain(view[0].column.name))
        if label is not None:
            axes.set_title(plain(label))
    canvas.legend(canvas.axes[0])
    return canvas.collection


def _curve(canvas: Canvas, axes: Axes, axis: Axis, grid: np.ndarray, fit: Marginal) -> None:
    mean, band = fit
    if axis.values.size:
        edges = histogram_edges(axis)
        heights, _ = np.histogram(axis.values, edges, density=True)
        canvas.draw("observed", axes.stairs, heights, edges, fill=True, color="0.85", label="Data")
    style = {"color": color(0), "alpha": 0.3, "linewidth": 0, "label": band.label}
    canvas.draw("credible_interval", axes.fill_between, grid, band.lower, band.upper, **style)
    canvas.draw("density", axes.plot, grid, mean, color=color(0), label="Posterior mean")
    axes.set(ylabel="Density", xlim=grid[[0, -1]], ylim=(0, None))


def _bars(canvas: Canvas, axes: Axes, axis: Axis, grid: np.ndarray, fit: Marginal) -> None:
    (mean, band), is_number = fit, axis.column.kind == "number"
    distinct, counts = np.unique(axis.values, return_counts=True)
    canvas.draw("observed", axes.bar, distinct, counts / counts.sum(), color="0.85", label="Data")
    style = {"color": color(0), "label": band.label}
    canvas.draw("credible_interval", axes.vlines, grid, band.lower, band.upper, **style)
    style = {"color": color(0), "label": "Posterior mean"}
    canvas.draw("density", axes.plot, grid, mean, "o", markersize=3, **style)
    axes.set(ylabel="Probability", ylim=(0, None))
    if not is_number or len(grid) < 8:
        labels = [plain(f"{v:g}" if is_number else v) for v in axis.column.decode(grid)]
        axes.set_xticks(grid, labels)


def _contours(
    canvas: Canvas, axes: Axes, grids: list[np.ndarray], mean: np.ndarray, seen: list[np.ndarray]
) -> None:
    """Outline the smallest regions that hold given shares of the mass on the grid."""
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
