"""The probabilities that two rows share a cluster."""

from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection

from hdpzoo.data.arguments import Seed
from hdpzoo.plots.canvas import Canvas, Options
from hdpzoo.results import results_of
from hdpzoo.stats.answers import CLUSTERS, reports
from hdpzoo.stats.fit import spread
from hdpzoo.stats.partitions import coclustering

MAX_ROWS = 1000
MIN_LABELLED_SHARE = 0.03


@reports(CLUSTERS)
def plot_coclustering(
    idata: xr.DataTree,
    *,
    name: str | None = None,
    random_seed: Seed = 0,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot `coclustering` as a heat map, with the rows grouped by their cluster in `partition`.

    Of more than 1,000 rows, an evenly spaced 1,000 are shown.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    random_seed : int or Generator
        As in `partition`.
    plot_collection, backend, visuals, **options
        As in ArviZ. The one visual is "heatmap".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> figure = hz.plot_coclustering(idata)
    """
    results = results_of(idata, name, "plot_coclustering", "partition", random_seed)
    partition = np.asarray(results.partition)
    rows = np.argsort(partition, kind="stable")[spread(results.n_rows, MAX_ROWS)]
    partition, together = partition[rows], coclustering(results.labels[rows])
    # Within its cluster, a row goes towards the side on which it has most of its other company.
    order = np.lexsort((together @ partition / together.sum(axis=1), partition))

    canvas = Canvas(["coclustering"], options, size=(0.9, 1.0))
    [axes] = canvas.axes
    canvas.heatmap(axes, together[np.ix_(order, order)], "Probability of sharing a cluster")
    sizes = np.bincount(partition)
    large = np.flatnonzero(sizes >= MIN_LABELLED_SHARE * len(rows))
    for ruler in (axes.xaxis, axes.yaxis):
        ruler.set_ticks((np.cumsum(sizes) - (sizes + 1) / 2)[large], [*map(str, large)])
        ruler.set_label_text(f"{len(rows):,} rows, by cluster")
    return canvas.collection
