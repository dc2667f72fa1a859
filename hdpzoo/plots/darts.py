"""A stick, as far as it is broken, and the darts thrown at it."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
from arviz_plots import PlotCollection
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb

from hdpzoo.plots.canvas import Canvas, Options, color
from hdpzoo.processes import DirichletProcess

MIN_NUMBERED_WEIGHT = 0.025
MAX_PIECES = 1000


def plot_darts(process: DirichletProcess, **options: Unpack[Options]) -> PlotCollection:
    """Plot a process's numbered pieces, its unbroken rest, and the darts thrown so far.

    Parameters
    ----------
    process : processes.DirichletProcess
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "pieces", "remainder", "text", "darts" and "legend".

    Examples
    --------
    >>> import hdpzoo as hz
    >>> process = hz.processes.DirichletProcess(3, random_seed=1)
    >>> atoms = process.sample(10)
    >>> figure = hz.plot_darts(process)
    """
    check_process("process", process)
    canvas = Canvas(["darts"], options, size=(1.25, 0.36))
    [axes] = canvas.axes
    draw_stick(canvas, axes, 0, process, range(len(process.weights)))
    axes.set_yticks([])
    finish_sticks(canvas, axes, 1)
    return canvas.collection


def check_process(name: str, process: object) -> None:
    """Refuse anything but a `DirichletProcess`."""
    if not isinstance(process, DirichletProcess):
        raise ValueError(
            f"`{name}` must be a processes.DirichletProcess; got {type(process).__name__}."
        )


def atom_color(k: int) -> str:
    """The colour of an atom. The style's ten come round again darker, since a match means a tie."""
    red, green, blue = np.multiply(to_rgb(color(k)), (1.0, 0.55, 0.3)[k // 10 % 3])
    return to_hex((red, green, blue))


def draw_stick(
    canvas: Canvas, axes: Axes, row: int, process: DirichletProcess, numbers: Sequence[int]
) -> None:
    """Draw one stick, with its pieces coloured and labelled by `numbers`."""
    weights = np.array(process.weights)
    lefts = np.cumsum(weights) - weights
    colors = [atom_color(k) for k in numbers[:MAX_PIECES]]
    spans = list(zip(lefts, weights[:MAX_PIECES], strict=False))
    if len(weights) > MAX_PIECES:
        spans.append((lefts[MAX_PIECES], weights[MAX_PIECES:].sum()))
        colors.append("0.6")
    band = (row - 0.25, 0.5)
    style = {"edgecolor": "white", "linewidth": 0.6}
    canvas.draw("pieces", axes.broken_barh, spans, band, facecolors=colors, **style)
    rest = [(1 - process.remainder, process.remainder)]
    style = {"facecolor": "0.93", "edgecolor": "0.6", "hatch": "////", "linewidth": 0}
    canvas.draw("remainder", axes.broken_barh, rest, band, label="Unbroken" * (not row), **style)
    for k in np.flatnonzero(weights >= MIN_NUMBERED_WEIGHT).tolist():
        style = {"color": "white", "ha": "center", "va": "center", "fontsize": "small"}
        canvas.draw("text", axes.text, lefts[k] + weights[k] / 2, row, str(numbers[k]), **style)
    tips = process.darts, np.full(len(process.darts), row - 0.36)
    style = {"color": "0.15", "markersize": 5, "alpha": 0.7, "markeredgewidth": 0}
    canvas.draw("darts", axes.plot, *tips, "v", label="Dart" * (not row), clip_on=False, **style)


def finish_sticks(canvas: Canvas, axes: Axes, n_rows: int) -> None:
    """Frame the sticks, with the first on top."""
    axes.set(xlim=(0, 1), ylim=(n_rows - 0.6, -0.55), xlabel="Position along the stick")
    axes.spines["left"].set_visible(False)
    axes.tick_params(left=False)
    canvas.legend(axes, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
