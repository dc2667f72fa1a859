"""What the plots of a sequence share: which columns to show, and their axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import MaxNLocator

from hdpzoo.data.columns import Column
from hdpzoo.data.table import Schema
from hdpzoo.plots.canvas import plain

MAX_COLUMNS = 4
MAX_LEVEL_TICKS = 30


def choose_columns(schema: Schema, columns: Sequence[Any] | str | None) -> list[int]:
    """The positions of the columns that the user named, or of the first few."""
    if columns is None:
        return list(range(min(len(schema.columns), MAX_COLUMNS)))
    names = [columns] if isinstance(columns, str) else [str(name) for name in columns]
    if not names or not set(names) <= set(schema.names):
        raise ValueError(f"`columns` must be among {schema.names[:20]}; got {columns!r}.")
    return [schema.names.index(name) for name in names]


def time_axis(axes: Axes, time: pd.Index | None, positions: np.ndarray) -> np.ndarray:
    """Label the x axis, and return the steps' places on it: their times if those are in order."""
    if isinstance(time, pd.PeriodIndex):
        time = time.to_timestamp()
    if time is None or time.dtype.kind not in "iufMm" or not time.is_monotonic_increasing:
        axes.set_xlabel("Step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return positions.astype(float)
    title = plain(time.name or "Time")
    axes.set_xlabel(f"{title} (seconds)" if time.dtype.kind == "m" else title)
    if not isinstance(time, pd.DatetimeIndex):
        return np.asarray(time.total_seconds() if time.dtype.kind == "m" else time, dtype=float)
    locator = AutoDateLocator(tz=time.tz)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, tz=time.tz))
    return date2num(time.tz_convert(None) if time.tz else time)


def value_axis(axes: Axes, column: Column) -> None:
    """Label the y axis with a column's name, and with its levels if it has few."""
    axes.set_ylabel(plain(column.name))
    levels = ("False", "True") if column.kind == "boolean" else column.levels
    if 0 < len(levels) <= MAX_LEVEL_TICKS:
        size = "small" if len(levels) <= 12 else 5
        axes.set_yticks(range(len(levels)), list(map(plain, levels)), fontsize=size)
        axes.set_ylim(-0.5, len(levels) - 0.5)


def line_style(column: Column) -> dict[str, Any]:
    """How observed values are drawn. Labels have no order, so no line joins them."""
    if column.kind == "number":
        return {"color": "0.15", "linewidth": 0.6}
    return {"color": "0.15", "linestyle": "none", "marker": ".", "markersize": 2.5}
