"""What the panels of the regression plots have in common."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from hdpzoo.models.regression.slices import Slices
from hdpzoo.plots.canvas import Canvas, Options, plain
from hdpzoo.stats.fit import spread

N_POINTS = 100
MOST_POINTS = 5000


def covariate_canvas(chosen: list[int], options: Options) -> Canvas:
    """A panel for each of the chosen inputs."""
    size = (1.0, 0.85) if len(chosen) == 1 else (0.6, 0.6)
    return Canvas(chosen, options, size=size, sharey=True)


def draw_points(
    canvas: Canvas, axes: Axes, slices: Slices, j: int, rows: np.ndarray, **style: Any
) -> None:
    """Scatter some training rows against input j. Classes get a line of ticks each."""
    rows = rows[spread(len(rows), max(MOST_POINTS * len(rows) // len(slices.rows), 1))]
    heights, n_classes = slices.response[rows], len(slices.results.classes)
    size = float(np.clip(4000 / len(slices.rows), 2, 14))
    style = {"s": size, "color": "0.25", "alpha": 0.6, "linewidths": 0, **style}
    if n_classes:
        if style["color"] == "0.25":
            style["color"] = [f"C{int(height)}" for height in heights]
        heights, style = -0.03 * (1 + heights), style | {"marker": "|", "linewidths": 0.8, "s": 20}
    canvas.draw("points", axes.scatter, slices.inputs[rows, j], heights, **style)


def label_axes(axes: Axes, slices: Slices, j: int) -> None:
    """Name the axes, and a category's levels."""
    column, label = slices.columns[j], slices.label
    if slices.results.event:
        label = f"Probability that {label} is {slices.results.event}"
    elif slices.results.classes:
        label = f"Probability of {label}"
    axes.set(xlabel=plain(column.name), ylabel=plain(label))
    if column.kind != "number":
        levels = column.levels or ("False", "True")
        axes.set_xticks(range(len(levels)), [plain(level) for level in levels])
