"""The whole predictive distribution of the response, along one covariate."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection

from hdpzoo.families.regression_glm import CategoricalResponse, PoissonResponse
from hdpzoo.models.regression.prediction import regression_results
from hdpzoo.models.regression.slices import Slices
from hdpzoo.plots.canvas import Canvas, Options, plain
from hdpzoo.plots.regression_axes import N_POINTS, draw_points, label_axes
from hdpzoo.stats.answers import DENSITY, reports

N_DRAWS, N_RESPONSES = 200, 150


@reports(DENSITY)
def plot_conditional_density(
    idata: xr.DataTree,
    covariate: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    name: str | None = None,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot the response's predictive density as a heat map, where skew and several modes show.

    A number's density is drawn relative to its peak at the same covariate, so that a wide
    distribution is as visible as a narrow one. A heap at a bound has no density, and shows in
    the points. Classes are drawn with their probabilities.

    Parameters
    ----------
    idata, at, name
        As in `plot_regression`.
    covariate : str, optional
        The column to plot against. By default, the first numeric one.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "heatmap" and "points".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> data = {"x": [0.1, 0.9, 2.2, 2.8, 4.1, 5.0], "y": [0.2, 1.1, 2.0, 2.1, 0.8, 0.1]}
    >>> figure = hz.plot_conditional_density(pm.sample(model=hz.dp_glm("y ~ x", data), quiet=True))
    """
    results = regression_results(idata, name, "plot_conditional_density")
    slices = Slices(results, at)
    j, family = slices.choose(covariate)[0], results.family
    low, high = slices.response.min(), slices.response.max()
    margin = (high - low) / 10 or 1.0
    is_class = isinstance(family, CategoricalResponse)
    if is_class:
        responses = np.arange(family.n_predictors + 1.0)
    elif isinstance(family, PoissonResponse):
        step = np.ceil((high + margin + 1) / N_RESPONSES)
        responses = np.arange(0.0, high + margin + step, step)
    else:
        responses = np.linspace(low - margin, high + margin, N_RESPONSES)
        if family.warp:
            responses = responses[family.warp.is_inside(responses)]
    path = slices.path(j, N_POINTS)
    logs = slices.log_density(path, responses, N_DRAWS)

    canvas = Canvas([j], options)
    [axes] = canvas.axes
    canvas.heatmap(
        axes,
        np.exp(logs if is_class else logs - logs.max(axis=0)),
        "Probability" if is_class else "Density, relative to its peak at each point",
        extent=(*_edges(path.grid), *_edges(responses)),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )
    if not results.classes:
        draw_points(canvas, axes, slices, j, slices.rows, color="C1", alpha=0.8)
    label_axes(axes, slices, j)
    if is_class:
        levels = results.reader.formula.response_column.levels or ("0", "1")
        axes.set_yticks(responses, [plain(level) for level in levels])
        axes.set_ylabel(plain(slices.label))
    return canvas.collection


def _edges(grid: np.ndarray) -> tuple[float, float]:
    half = (grid[1] - grid[0]) / 2 if len(grid) > 1 else 0.5
    return grid[0] - half, grid[-1] + half
