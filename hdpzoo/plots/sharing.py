"""Which groups use which clusters."""

from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection

from hdpzoo.data.arguments import Seed
from hdpzoo.plots.canvas import Canvas, Options, plain
from hdpzoo.results import group_weights
from hdpzoo.stats.answers import CLUSTERS, reports

MAX_NAMED_GROUPS = 40
MAX_ANNOTATED_CLUSTERS = 12
MIN_WEIGHT = 0.005


@reports(CLUSTERS)
def plot_sharing(
    idata: xr.DataTree,
    *,
    name: str | None = None,
    random_seed: Seed = 0,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot `group_weights` as a heat map, without the clusters that no group uses.

    More than 40 groups are not named, and are ordered by the clusters that they favour.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    random_seed : int or Generator
        As in `partition`.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "heatmap" and "text".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> model = hz.hdp_mixture([1.1, 0.9, 1.3, 1.0, 7.2, 6.8, 7.1], list("aaabbbb"))
    >>> figure = hz.plot_sharing(pm.sample(model=model, quiet=True))
    """
    table = group_weights(idata, name=name, random_seed=random_seed)
    table = table.loc[:, table.max() >= min(MIN_WEIGHT, table.max().max())]
    weights, is_named = table.to_numpy(), len(table) <= MAX_NAMED_GROUPS
    if not is_named:
        weights = weights[np.lexsort((-weights.max(axis=1), weights.argmax(axis=1)))]

    height = max(0.6, 0.25 + len(table) / 22) if is_named else 1.0
    canvas = Canvas(["sharing"], options, size=(1.0, height))
    [axes] = canvas.axes
    canvas.heatmap(axes, weights, "Weight in the group", aspect="auto", interpolation="nearest")
    step = 1 + weights.shape[1] // 25
    axes.set_xticks(range(weights.shape[1])[::step], [*map(str, table.columns[::step])])
    names = [*map(plain, table.index)] if is_named else []
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Cluster", ylabel="Group" if is_named else f"{len(table):,} groups")
    if is_named and weights.shape[1] <= MAX_ANNOTATED_CLUSTERS:
        for (row, k), weight in np.ndenumerate(weights):
            style = {"color": "white" if weight > 0.6 else "black", "ha": "center", "va": "center"}
            if weight >= MIN_WEIGHT:
                canvas.draw("text", axes.text, k, row, f"{weight:.2f}", fontsize="small", **style)
    return canvas.collection
