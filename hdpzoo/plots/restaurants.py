"""Customers around their tables."""

from typing import Any, Unpack

import numpy as np
from arviz_plots import PlotCollection
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from hdpzoo.plots.canvas import Canvas, Options, plain
from hdpzoo.plots.darts import atom_color
from hdpzoo.processes import Franchise, Restaurant

TABLES_ACROSS = 10
MAX_ROWS = 30
TABLE_RADIUS, CHAIR_RADIUS = 0.26, 0.37
MAX_CHAIRS = 100


def plot_restaurants(process: Restaurant | Franchise, **options: Unpack[Options]) -> PlotCollection:
    """Plot each restaurant's tables, coloured and numbered by dish, with their customers.

    Parameters
    ----------
    process : processes.Restaurant or processes.Franchise
        In a lone restaurant, every table has a dish of its own. Up to 30 rows of 10 tables fit.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "tables", "customers" and "text".

    Examples
    --------
    >>> import hdpzoo as hz
    >>> franchise = hz.processes.Franchise(2, 2, random_seed=1)
    >>> dishes = [franchise.seat(city, 20) for city in ["Paris", "Rome"]]
    >>> figure = hz.plot_restaurants(franchise)
    """
    groups: list[tuple[Any, list[int], list[int]]]
    if isinstance(process, Franchise):
        groups = [(g, own.sizes, process.orders[g]) for g, own in process.restaurants.items()]
    elif isinstance(process, Restaurant):
        groups = [("", process.sizes, list(range(len(process.sizes))))]
    else:
        raise ValueError(
            f"`process` must be a processes.Restaurant or Franchise; got {type(process).__name__}."
        )
    across = min(max((len(sizes) for _, sizes, _ in groups), default=0), TABLES_ACROSS)
    if not across:
        raise ValueError("Nobody is seated yet. Call `seat` first.")
    tops = np.cumsum([0, *(max(-(-len(sizes) // across), 1) for _, sizes, _ in groups)])
    if tops[-1] > MAX_ROWS:
        raise ValueError(f"These tables need {tops[-1]} rows, and at most {MAX_ROWS} fit.")

    size = (0.15 + 0.12 * across, 0.03 + 0.185 * tops[-1])
    canvas = Canvas(["restaurants"], options, size=size)
    [axes] = canvas.axes
    for top, (_, sizes, dishes) in zip(tops, groups, strict=False):
        for table, (customers, dish) in enumerate(zip(sizes, dishes, strict=True)):
            _table(canvas, axes, table % across, 1.2 * (top + table // across), customers, dish)
        if top:
            axes.axhline(1.2 * top - 0.5, color="0.85", linewidth=0.8)
    axes.set(xlim=(-0.5, across - 0.5), ylim=(1.2 * tops[-1] - 0.5, -0.5), aspect=1, xticks=[])
    axes.set_yticks(1.2 * tops[:-1], [plain(label) for label, _, _ in groups])
    axes.tick_params(left=False)
    axes.spines[:].set_visible(False)
    return canvas.collection


def _table(canvas: Canvas, axes: Axes, x: float, y: float, customers: int, dish: int) -> None:
    if top := canvas.draw("tables", Circle, (x, y), TABLE_RADIUS, color=atom_color(dish)):
        axes.add_patch(top)
    angles = np.linspace(0, 2 * np.pi, min(customers, MAX_CHAIRS), endpoint=False)
    chairs = x + CHAIR_RADIUS * np.sin(angles), y - CHAIR_RADIUS * np.cos(angles)
    canvas.draw("customers", axes.scatter, *chairs, s=12, color="0.25", linewidths=0)
    centred = {"ha": "center", "va": "center"}
    canvas.draw("text", axes.text, x, y, str(dish), color="white", fontweight="bold", **centred)
    canvas.draw("text", axes.text, x, y + 0.55, f"n = {customers}", fontsize="x-small", **centred)
