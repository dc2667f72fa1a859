"""The grid of panels that every plot draws on, with ArviZ's arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection
from matplotlib import rcParams as matplotlib_params
from matplotlib.axes import Axes

BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}  # a legend's place


class Options(TypedDict, total=False):
    """ArviZ's arguments, which every plot takes. Any others go to `PlotCollection.wrap` too."""

    plot_collection: PlotCollection | None
    backend: str | None
    visuals: Mapping[str, Mapping[str, Any] | bool] | None
    col_wrap: int
    figure_kwargs: Mapping[str, Any]


def plain(label: object) -> str:
    """A label that matplotlib shows as it is, and does not read as mathematics."""
    return str(label).replace("$", r"\$")


def color(index: int) -> str:
    """The colour of a cluster or chain, from the style's cycle."""
    return f"C{index}"


class Canvas:
    """One panel for each of `panels`, in a new `PlotCollection` or in the one given.

    `size` is a panel's, as a multiple of matplotlib's default figure size.
    """

    def __init__(
        self,
        panels: Sequence[object],
        options: Options,
        *,
        columns: int = 3,
        size: tuple[float, float] = (1.0, 0.85),
        **figure_defaults: Any,
    ) -> None:
        wrap: dict[str, Any] = {"col_wrap": columns, **options}
        plot_collection, visuals = wrap.pop("plot_collection", None), wrap.pop("visuals", None)
        default = getattr(plot_collection, "backend", rcParams["plot.backend"])
        backend = wrap.pop("backend", None) or default
        if backend != "matplotlib":
            raise ValueError(f"hdpzoo draws with backend='matplotlib' only; got {backend!r}.")
        if plot_collection is None:
            across = min(wrap["col_wrap"], len(panels))
            grid = np.array([across, -(-len(panels) // across)])
            wrap["figure_kwargs"] = {
                "figsize": tuple(grid * size * matplotlib_params["figure.figsize"]),
                "layout": "constrained",
                **figure_defaults,
                **wrap.get("figure_kwargs", {}),
            }
            data = xr.Dataset({"title": ("panel", [str(panel) for panel in panels])})
            data = data.assign_coords(panel=np.arange(len(panels)))
            plot_collection = PlotCollection.wrap(data, cols=["panel"], backend=backend, **wrap)
        self.collection = plot_collection
        self.axes: list[Axes] = list(plot_collection.viz["plot"].values.ravel())
        if len(self.axes) != len(panels):
            raise ValueError(
                f"`plot_collection` has {len(self.axes)} panels, and this plot needs {len(panels)}."
            )
        self._visuals = visuals or {}
        for axes in self.axes:
            axes.spines[["top", "right"]].set_visible(False)

    def draw(self, visual: str, method: Callable[..., Any], *data: Any, **style: Any) -> Any:
        """Call a method of a panel, restyled by `visuals[visual]`, or not at all if it is False."""
        override = self._visuals.get(visual, {})
        if override is False:
            return None
        return method(*data, **{**style, **(override if isinstance(override, Mapping) else {})})

    def legend(self, axes: Axes, **style: Any) -> None:
        """Add a legend, if anything on the panel has a label."""
        if axes.get_legend_handles_labels()[0]:
            self.draw("legend", axes.legend, **{"frameon": False, "fontsize": "small", **style})

    def figure_legend(self, **style: Any) -> None:
        """Add a legend outside the panels, from the one that has the most labels."""
        fullest = max(self.axes, key=lambda axes: len(axes.get_legend_handles_labels()[0]))
        entries = fullest.get_legend_handles_labels()
        self.draw("legend", fullest.figure.legend, *entries, frameon=False, **style)

    def heatmap(self, axes: Axes, probabilities: np.ndarray, label: str, **style: Any) -> None:
        """Draw a matrix of numbers between 0 and 1, with a colour bar."""
        style = {"cmap": "Blues", "vmin": 0, "vmax": 1, **style}
        image = self.draw("heatmap", axes.imshow, probabilities, **style)
        axes.spines[:].set_visible(True)
        if image is not None:
            axes.figure.colorbar(image, ax=axes, label=label)
