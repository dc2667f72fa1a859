"""The transition matrix, as a heat map."""

from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from hdpzoo.data.arguments import Seed
from hdpzoo.models.hmm.dynamics import transition_matrix
from hdpzoo.plots.canvas import Canvas, Options
from hdpzoo.stats.answers import CLUSTERS, reports
from hdpzoo.stats.fit import Fit

PALEST = 1e-3
MAX_ANNOTATED_STATES = 10


@reports(CLUSTERS)
def plot_transitions(
    idata: xr.DataTree,
    *,
    name: str | None = None,
    random_seed: Seed = 0,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot `transition_matrix`, on a log scale so that a sticky chain's rare moves show.

    Parameters
    ----------
    idata, name, random_seed
        As in `partition`.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "matrix", "text" and "colorbar".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(200, model=hz.hdp_hmm(["on", "off"] * 100), quiet=True)
    >>> figure = hz.plot_transitions(idata)
    """
    Fit(idata, name).require("plot_transitions", "hmm")
    matrix = transition_matrix(idata, name=name, random_seed=random_seed).to_numpy()
    canvas = Canvas(["transitions"], options, size=(0.9, 0.95))
    [axes] = canvas.axes
    scale = LogNorm(PALEST, 1)
    image = canvas.draw(
        "matrix", axes.imshow, matrix.clip(PALEST), cmap="Blues", norm=scale, aspect="auto"
    )
    if image is not None:
        canvas.draw("colorbar", axes.figure.colorbar, image, ax=axes, label="Probability")
    if len(matrix) <= MAX_ANNOTATED_STATES:
        for (j, k), value in np.ndenumerate(matrix):
            style = {"color": "white" if value > 0.1 else "0.1", "ha": "center", "va": "center"}
            text = f"{value:.3f}".removeprefix("0")
            canvas.draw("text", axes.text, k, j, text, fontsize="small", **style)
    axes.set(xlabel="To state", ylabel="From state")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    return canvas.collection
