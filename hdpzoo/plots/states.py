"""A sequence shaded by state, with the probability of a change below it."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib import rcParams as matplotlib_params

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.models.hmm.dynamics import hmm_results
from hdpzoo.plots.canvas import Canvas, Options, color
from hdpzoo.plots.series import choose_columns, line_style, time_axis, value_axis
from hdpzoo.stats.answers import CLUSTERS, reports

# A longer sequence is shaded in this many bins, which is more than a figure has pixels.
MAX_BINS = 5000
HATCHES = (None, "///", "...", "xxx")
MAX_LEGEND_STATES = 20


@reports(CLUSTERS)
def plot_states(
    idata: xr.DataTree,
    *,
    sequence: int = 0,
    steps: slice | None = None,
    columns: Sequence[str] | None = None,
    name: str | None = None,
    random_seed: Seed = 0,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot a sequence shaded by the states of `partition`, above its `change_points`.

    Parameters
    ----------
    idata : DataTree
    sequence : int
        Which training sequence to show.
    steps : slice, optional
        The positions in it to show, as in ``slice(-500, None)``. By default, all.
    columns : list of str, optional
        By default, the first four.
    name, random_seed
        As in `partition`.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "observed", "states", "changes" and "legend".

    Examples
    --------
    >>> import numpy as np, pymc as pm, hdpzoo as hz
    >>> series = np.random.default_rng(0).normal(np.repeat([0, 8, 0], 30))
    >>> figure = hz.plot_states(pm.sample(200, model=hz.hdp_hmm(series), quiet=True))
    """
    results = hmm_results(idata, name, "plot_states", random_seed)
    schema, numbers = results.posterior.product.schema, results.steps.sequence
    shown = choose_columns(schema, columns)
    if whole_number("sequence", sequence, minimum=0) > numbers[-1]:
        raise ValueError(f"`sequence` must be from 0 to {numbers[-1]}; got {sequence}.")
    whole = np.flatnonzero(numbers == sequence)
    positions = _choose_positions(len(whole), steps)
    rows = whole[positions]
    part, states = results.steps.take(rows), results.states[rows]

    titles, heights = [*(schema.names[j] for j in shown), "changes"], [3] * len(shown) + [1]
    canvas = Canvas(titles, options, columns=1, size=(1.5, 0.4), sharex=True, height_ratios=heights)
    *panels, below = canvas.axes
    places = time_axis(below, part.time, positions)
    gaps = np.diff(places) if len(rows) > 1 else np.ones(1)
    edges = np.r_[places[0] - gaps[0] / 2, places[1:] - gaps / 2, places[-1] + gaps[-1] / 2]
    starts = np.flatnonzero(np.r_[True, np.diff(states) != 0])
    bins = np.unique(np.linspace(0, len(rows) - 1, MAX_BINS).astype(int))
    starts = starts if len(starts) <= MAX_BINS else bins
    spans = np.column_stack([edges[starts], np.diff(edges[np.r_[starts, -1]])])

    n_colors = len(matplotlib_params["axes.prop_cycle"])
    for axes, j in zip(panels, shown, strict=True):
        for rank, state in enumerate(np.unique(states[starts])):
            style = {
                "facecolor": color(state),
                "alpha": 0.4,
                "linewidth": 0,
                "edgecolor": "white",
                "hatch": HATCHES[state // n_colors % len(HATCHES)],
                "label": str(state) if rank < MAX_LEGEND_STATES else None,
                "transform": axes.get_xaxis_transform(),
            }
            canvas.draw("states", axes.broken_barh, spans[states[starts] == state], (0, 1), **style)
        column = schema.columns[j]
        canvas.draw("observed", axes.plot, places, part.values[:, j], **line_style(column))
        value_axis(axes, column)
    changes = results.change_points(results.steps.take(whole))[positions]
    changes = np.maximum.reduceat(changes, bins)
    canvas.draw("changes", below.vlines, places[bins], 0, changes, color="0.15", linewidth=0.8)
    below.set(ylabel="P(change)", ylim=(0, 1.05), yticks=[0, 1], xlim=(edges[0], edges[-1]))
    n_columns = 1 + (len(np.unique(states[starts])) > 10)
    canvas.figure_legend(title="State", loc="outside right upper", ncols=n_columns)
    return canvas.collection


def _choose_positions(n_steps: int, steps: slice | None) -> np.ndarray:
    steps = slice(None) if steps is None else steps
    if isinstance(steps, slice) and steps.step in (None, 1):
        ends = [end for end in (steps.start, steps.stop) if end is not None]
        if all(isinstance(end, int | np.integer) for end in ends) and range(n_steps)[steps]:
            return np.arange(n_steps)[steps]
    raise ValueError(
        f"`steps` must be a slice of consecutive positions among the sequence's {n_steps:,}, such "
        f"as slice(0, 500); got {steps!r}."
    )
