"""One column's data and predictive distribution, drawn as suits its kind."""

from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullFormatter

from hdpzoo.models.mixture.marginals import Axis, histogram_edges
from hdpzoo.plots.canvas import Canvas, color, plain

DATA = {"color": "0.85", "label": "Data"}
MEAN = {"color": color(0), "label": "Posterior mean"}
BAR_WIDTH = 0.05  # of a heap, as a share of its panel
N_SECTORS = 36


class Marginal(NamedTuple):
    """Densities or probabilities at some points, the column's heaps last."""

    grid: np.ndarray
    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    label: str  # of the band

    def part(self, points: slice, factor: np.ndarray | float = 1.0) -> Self:
        curves = {name: getattr(self, name)[points] * factor for name in ("mean", "lower", "upper")}
        return self._replace(grid=self.grid[points], **curves)


def use_log_scale(axes: Axes, axis: Axis, ruler: str) -> None:
    """Make the "x" or "y" axis logarithmic, if the column has a long tail."""
    if axis.is_log:
        axes.set(**{f"{ruler}scale": "log"})
        ticks = getattr(axes, f"{ruler}axis")
        ticks.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ticks.set_minor_formatter(NullFormatter())


def draw_marginal(canvas: Canvas, axes: Axes, axis: Axis, seen: np.ndarray, fit: Marginal) -> None:
    """Draw the values `seen` of a column, under its `fit`."""
    draw = _bars if axis.is_discrete else _circle if axis.is_circular else _curve
    draw(canvas, axes, axis, seen, fit)


def _curve(canvas: Canvas, axes: Axes, axis: Axis, seen: np.ndarray, fit: Marginal) -> None:
    n_points, inside = len(fit.grid) - len(axis.heaps), seen[~np.isin(seen, axis.heaps)]
    # On a logarithmic axis too, an area is a probability.
    curve = fit.part(slice(n_points), fit.grid[:n_points] * np.log(10) if axis.is_log else 1.0)
    if inside.size:
        edges = histogram_edges(inside, axis.is_log)
        widths = np.diff(np.log10(edges) if axis.is_log else edges)
        heights = np.histogram(inside, edges)[0] / widths / seen.size
        canvas.draw("observed", axes.stairs, heights, edges, fill=True, **DATA)
    style = {"color": color(0), "alpha": 0.3, "linewidth": 0, "label": fit.label}
    canvas.draw(
        "credible_interval", axes.fill_between, curve.grid, curve.lower, curve.upper, **style
    )
    canvas.draw("density", axes.plot, curve.grid, curve.mean, **MEAN)
    use_log_scale(axes, axis, "x")
    axes.set(ylabel="Density per decade" if axis.is_log else "Density", ylim=(0, None))
    axes.set_xlim(curve.grid[0], curve.grid[-1])
    if axis.heaps:
        _heaps(canvas, axes, axis, seen, fit.part(slice(n_points, None)))


def _heaps(canvas: Canvas, axes: Axes, axis: Axis, seen: np.ndarray, fit: Marginal) -> None:
    """Bars at the panel's ends, which are widened for them, on a scale of their own."""
    scale, is_upper = axes.xaxis.get_transform(), fit.grid > axis.inside.max()
    ends = scale.transform(np.array(axes.get_xlim()))
    room = 2 * BAR_WIDTH * np.ptp(ends) * np.array([-1.0 * (~is_upper).any(), is_upper.any()])
    axes.set_xlim(*scale.inverted().transform(ends + room))
    beside, places = axes.twinx(), np.where(is_upper, 1 - 0.8 * BAR_WIDTH, 0.8 * BAR_WIDTH)
    where: dict[str, Any] = {"transform": beside.get_yaxis_transform()}
    shares = (seen[:, None] == fit.grid).sum(axis=0) / max(seen.size, 1)
    canvas.draw(
        "observed", beside.bar, places, shares, BAR_WIDTH, color=color(1), alpha=0.3, **where
    )
    canvas.draw(
        "credible_interval", beside.vlines, places, fit.lower, fit.upper, color=color(1), **where
    )
    canvas.draw(
        "density", beside.plot, places, fit.mean, "o", markersize=3, color=color(1), **where
    )
    for place, value, top in zip(places, fit.grid, np.maximum(fit.upper, shares), strict=True):
        beside.text(
            place,
            top,
            f" at {value:g}",
            ha="center",
            va="bottom",
            rotation=90,
            color=color(1),
            **where,
        )
    beside.set_ylim(0, 1.5 * max(*fit.upper, *shares))
    beside.set_ylabel("Probability of a heap", color=color(1))
    beside.spines["top"].set_visible(False)


def _bars(canvas: Canvas, axes: Axes, axis: Axis, seen: np.ndarray, fit: Marginal) -> None:
    is_number, (distinct, counts) = (
        axis.column.kind == "number",
        np.unique(seen, return_counts=True),
    )
    width = 0.8 * (np.diff(fit.grid).min() if axis.warp and len(fit.grid) > 1 else 1)
    canvas.draw("observed", axes.bar, distinct, counts / counts.sum(), width, **DATA)
    style = {"color": color(0), "label": fit.label}
    canvas.draw("credible_interval", axes.vlines, fit.grid, fit.lower, fit.upper, **style)
    canvas.draw("density", axes.plot, fit.grid, fit.mean, "o", markersize=3, **MEAN)
    axes.set(ylabel="Probability", ylim=(0, None))
    if not is_number or len(fit.grid) < 8:
        labels = [plain(f"{v:g}" if is_number else v) for v in axis.column.decode(fit.grid)]
        axes.set_xticks(fit.grid, labels)


def _circle(canvas: Canvas, axes: Axes, axis: Axis, seen: np.ndarray, fit: Marginal) -> None:
    """The density is the height above a unit circle, with angles anticlockwise from the right."""
    edges = np.linspace(0, 2 * np.pi, N_SECTORS + 1) - np.pi / N_SECTORS
    counts = np.histogram((seen - edges[0]) % (2 * np.pi) + edges[0], edges)[0]
    heights = counts / max(seen.size, 1) * N_SECTORS / (2 * np.pi)
    peak = max(fit.upper.max(), heights.max())

    def ring(angles: np.ndarray | float, height: np.ndarray | float) -> np.ndarray:
        return (1 + 1.2 * height / peak) * np.array([np.cos(angles), np.sin(angles)])

    def band(angles: np.ndarray, lower: np.ndarray | float, upper: np.ndarray) -> np.ndarray:
        return np.hstack([ring(angles, upper), ring(angles, lower)[:, ::-1]])

    canvas.draw("observed", axes.fill, *band(edges.repeat(2)[1:-1], 0.0, heights.repeat(2)), **DATA)
    style = {"color": color(0), "alpha": 0.3, "linewidth": 0, "label": fit.label}
    canvas.draw("credible_interval", axes.fill, *band(fit.grid, fit.lower, fit.upper), **style)
    canvas.draw("density", axes.plot, *ring(fit.grid, fit.mean), **MEAN)
    axes.plot(*ring(fit.grid, 0.0), color="0.3", linewidth=0.8)
    is_signed = (axis.inside < 0).any()
    for turn, text in enumerate(["0", "π/2", "π", "−π/2" if is_signed else "3π/2"]):
        x, y = 0.72 * ring(turn * np.pi / 2, 0.0)
        axes.text(x, y, text, ha="center", va="center", fontsize="small")
    axes.set(aspect="equal", xticks=[], yticks=[], xlim=(-2.3, 2.3), ylim=(-2.3, 2.3))
    axes.spines[:].set_visible(False)
