"""The end of a sequence, and what may follow it."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.models.hmm.dynamics import hmm_results
from hdpzoo.models.hmm.simulation import simulate_futures
from hdpzoo.models.hmm.timeline import continue_time
from hdpzoo.plots.canvas import Canvas, Options, color
from hdpzoo.plots.series import choose_columns, line_style, time_axis, value_axis
from hdpzoo.stats.answers import DENSITY, reports
from hdpzoo.stats.intervals import credible_interval

N_PATHS = 3
PAST_PER_FUTURE = 3


@reports(DENSITY)
def plot_forecast(
    idata: xr.DataTree,
    steps: int = 50,
    history: Any = None,
    *,
    columns: Sequence[str] | None = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    name: str | None = None,
    random_seed: Seed = 0,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot the last steps of a sequence, and then its `forecast`.

    Numbers get a median, an interval and a few simulated paths. Labels are shaded by probability.

    Parameters
    ----------
    idata, steps, history, name, random_seed
        As in `forecast`.
    columns : list of str, optional
        By default, the first four.
    ci_prob, ci_kind, plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "observed", "median", "credible_interval", "paths",
        "probabilities", "colorbar" and "legend".

    Examples
    --------
    >>> import numpy as np, pymc as pm, hdpzoo as hz
    >>> series = np.random.default_rng(0).normal(np.repeat([0, 8, 0], 30))
    >>> figure = hz.plot_forecast(pm.sample(200, model=hz.hdp_hmm(series), quiet=True), 20)
    """
    results = hmm_results(idata, name, "plot_forecast", random_seed)
    schema, n_steps = results.posterior.product.schema, whole_number("steps", steps)
    shown, past = choose_columns(schema, columns), results.history(history)
    futures = simulate_futures(results.posterior, past, n_steps, results.rng)

    names = [schema.names[j] for j in shown]
    canvas = Canvas(names, options, columns=1, size=(1.5, 0.55), sharex=True)
    start = max(len(past.values) - PAST_PER_FUTURE * max(n_steps, 10), 0)
    coming = None if past.time is None else continue_time(past.time, n_steps)
    time = None if past.time is None or coming is None else past.time[start:].append(coming)
    places = time_axis(canvas.axes[-1], time, np.arange(start, len(past.values) + n_steps))
    before, after = places[:-n_steps], places[-n_steps:]
    # Each future step is drawn as wide as its share of the axis, so that a single one shows too.
    edges = np.r_[(places[-n_steps - 1 : -1] + after) / 2, (3 * places[-1] - places[-2]) / 2]

    for axes, j in zip(canvas.axes, shown, strict=True):
        column, draws = schema.columns[j], futures[..., j]
        observed = past.values[start:, j]
        canvas.draw("observed", axes.plot, before, observed, label="Observed", **line_style(column))
        if column.kind == "number":
            lower, upper, label = credible_interval(draws, ci_prob, ci_kind)
            style = {"color": color(0), "alpha": 0.25, "linewidth": 0, "label": label}
            style |= {"baseline": lower, "fill": True}
            canvas.draw("credible_interval", axes.stairs, upper, edges, **style)
            for i, path in enumerate(draws[:: -(-len(draws) // N_PATHS)]):
                style = {"color": color(1), "linewidth": 0.5, "alpha": 0.7}
                canvas.draw("paths", axes.plot, after, path, label=None if i else "Paths", **style)
            style = {"color": color(0), "linewidth": 1.5, "baseline": None, "label": "Median"}
            canvas.draw("median", axes.stairs, np.median(draws, axis=0), edges, **style)
            axes.use_sticky_edges = False
        else:
            levels = np.arange((len(column.levels) or 2) + 1) - 0.5
            counts = np.column_stack([np.histogram(step, levels)[0] for step in draws.T])
            cells = edges, levels, counts / len(draws)
            mesh = canvas.draw("probabilities", axes.pcolormesh, *cells, cmap="Blues", vmin=0)
            if mesh is not None:
                canvas.draw("colorbar", axes.figure.colorbar, mesh, ax=axes, label="Probability")
        value_axis(axes, column)
        axes.set_xlim(before[0], edges[-1])
    canvas.figure_legend(loc="outside upper center", ncols=4)
    return canvas.collection
