"""The rows, coloured by cluster."""

from typing import Any, Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib.scale import SymmetricalLogScale
from matplotlib.ticker import MaxNLocator

from hdpzoo.data.arguments import Seed
from hdpzoo.kernels.seeding import fixed_generator
from hdpzoo.models.mixture.marginals import Axis, axes_of, histogram_edges
from hdpzoo.models.mixture.results import Results
from hdpzoo.plots.canvas import BESIDE, Canvas, Options, color, plain
from hdpzoo.plots.marginals import use_log_scale
from hdpzoo.stats.answers import CLUSTERS, reports
from hdpzoo.stats.fit import Fit

MAX_IN_LEGEND = 10
LARGEST_MARKER = 24
MARKERS = "os^Dv<>P"


@reports(CLUSTERS)
def plot_clusters(
    idata: xr.DataTree,
    *,
    name: str | None = None,
    columns: Any = None,
    random_seed: Seed = 0,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot a mixture's rows by their cluster in `partition`, as points or a stacked histogram.

    Rows that are alone in their cluster are grey. A row that lacks a plotted cell is not drawn, but
    counts in the legend.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    columns : name or list of two, optional
        By default, the two numeric columns that best separate the clusters.
    random_seed : int or Generator
        As in `partition`.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "observed" and "legend".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> figure = hz.plot_clusters(idata)
    """
    fit = Fit(idata, name)
    fit.require("plot_clusters", "mixture")
    results = Results(fit, random_seed)
    partition, shown = results.partition, axes_of(results, columns)
    if columns is None:
        shown = [axis for axis in shown if axis.column.kind != "category"] or shown
        best = sorted(shown, key=lambda axis: (axis.is_discrete, _unexplained(axis, partition)))[:2]
        shown = sorted(best, key=lambda axis: axis.position)
    if len(shown) > 2:
        raise ValueError(f"`columns` must name one or two columns; got {columns!r}.")

    canvas = Canvas(["clusters"], options)
    [axes] = canvas.axes
    sizes = np.bincount(partition)
    n_clusters = int((sizes > 1).sum())
    # Rows with the same discrete values would hide each other.
    jitter = fixed_generator().uniform(-0.25, 0.25, (len(shown), len(partition)))
    area = np.clip(6000 / len(partition), 2, LARGEST_MARKER)
    edges = histogram_edges(shown[0].values, shown[0].is_log and not shown[0].heaps)
    stacked = np.zeros(len(edges) - 1)
    for k in range(n_clusters + (n_clusters < len(sizes))):
        rows = np.minimum(partition, n_clusters) == k
        label = f"{k if k < n_clusters else 'Alone'} (n = {rows.sum()})"
        style: dict[str, Any] = {"color": color(k) if k < n_clusters else "0.6"}
        style["label"] = label if k < MAX_IN_LEGEND or k == n_clusters else None
        if len(shown) == 2:
            points = [
                (a.values + a.is_discrete * j)[rows] for a, j in zip(shown, jitter, strict=True)
            ]
            style |= {"s": area, "marker": MARKERS[k // 10 % 8], "linewidths": 0}
            canvas.draw("observed", axes.scatter, *points, rasterized=len(rows) > 5000, **style)
        else:
            top = stacked + np.histogram(shown[0].values[rows], edges)[0]
            canvas.draw("observed", axes.stairs, top, edges, baseline=stacked, fill=True, **style)
            stacked = top
    axes.set_ylabel("Rows")
    if len(shown) == 1:
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    for axis, ruler, letter in zip(shown, (axes.xaxis, axes.yaxis), "xy", strict=False):
        if axis.is_log and axis.heaps and len(shown) == 2:
            axes.set(**{f"{letter}scale": SymmetricalLogScale(ruler, linthresh=axis.inside.min())})
        elif not axis.heaps:
            use_log_scale(axes, axis, letter)
        ruler.set_label_text(plain(axis.column.name))
        if axis.column.levels:
            ruler.set_ticks(range(len(axis.column.levels)), [*map(plain, axis.column.levels)])
    canvas.legend(axes, title="Cluster", markerscale=(LARGEST_MARKER / area) ** 0.5, **BESIDE)
    return canvas.collection


def _unexplained(axis: Axis, partition: np.ndarray) -> float:
    """The share of a column's variance that lies within the clusters."""
    present = ~np.isnan(axis.values)
    centred, labels = axis.values[present] - np.nanmean(axis.values), partition[present]
    between = (np.bincount(labels, centred) ** 2 / np.maximum(np.bincount(labels), 1)).sum()
    return float(1 - between / (centred @ centred or 1.0))
