"""One sequence or many, as one table of steps."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hdpzoo.data.columns import Column
from hdpzoo.data.table import Frame, read_frame
from hdpzoo.data.times import check_order, is_time

# A blank label is a missing one in a table, but in a text it is a symbol like any other.
VISIBLE = {" ": "␣", "\n": "␤", "\t": "␉", "\r": "␍", "\xa0": "⍽"}


class Sequences(NamedTuple):
    """Sequences, end to end."""

    frame: Frame
    sequence: np.ndarray  # the number of each step's sequence
    time: pd.Index | None  # each step's label, if every sequence came with them


def first_steps(sequence: np.ndarray) -> np.ndarray:
    """Whether each step begins a sequence."""
    return np.r_[True, sequence[1:] != sequence[:-1]]


def check_sequence(sequence: np.ndarray, n_steps: int) -> np.ndarray:
    """A model's `sequence` variable, if it still matches the data."""
    if sequence.shape != (n_steps,):
        raise ValueError(
            f"`sequence` must hold the number of the sequence of each of the {n_steps} steps; it "
            f"has shape {sequence.shape}. Set it along with `data`."
        )
    return sequence


def first_of_rows(first: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`first_steps` for some sorted rows, where each gap begins a new sequence."""
    return first[rows] | np.r_[True, np.diff(rows) > 1]


def read_sequences(data: Any, argument: str, n_columns: int | None = None) -> Sequences:
    """Read a vector, matrix, text or data frame, or a list of them.

    `n_columns` is that of a fitted model, which settles what a list of lists means.
    """
    parts = _split(data, argument, n_columns)
    if len(parts) > 1 and all(_stacks_on(part, parts[0]) for part in parts):
        # Reading a table has a fixed cost, which thousands of short sequences would each pay.
        return Sequences(
            read_frame(np.concatenate(parts), argument), _number(map(len, parts)), None
        )
    names = [argument] if len(parts) == 1 else [f"{argument}[{i}]" for i in range(len(parts))]
    frames, times = zip(*map(_read_one, parts, names), strict=True)
    columns = list(frames[0].cells)
    for frame, name in zip(frames, names, strict=True):
        if set(frame.cells) != set(columns) and max(len(frame.cells), len(columns)) > 1:
            raise ValueError(
                f"`{name}` has the columns {list(frame.cells)}, and `{names[0]}` has {columns}."
            )
    if len(columns) == 1:
        cells = {columns[0]: _join([cell for frame in frames for cell in frame.cells.values()])}
    else:
        cells = {column: _join([frame.cells[column] for frame in frames]) for column in columns}
    cells = {
        name: _show_spaces(column) if len(cells) == 1 or column.dtype == "category" else column
        for name, column in cells.items()
    }
    has_time = all(time is not None and time.dtype == times[0].dtype for time in times)
    return Sequences(
        Frame(cells, all(frame.named and set(frame.cells) == set(cells) for frame in frames)),
        _number(frame.n_rows for frame in frames),
        times[0].append(list(times[1:])) if has_time else None,
    )


def decode(column: Column, values: np.ndarray) -> np.ndarray:
    """A column's values as the user gave them. Levels that are all whole numbers are numbers."""
    if column.kind != "category":
        return column.decode(values)
    if all(
        level.removeprefix("-").isdecimal() and str(int(level)) == level for level in column.levels
    ):
        return np.array([int(level) for level in column.levels])[values.astype(int)]
    spaces = {symbol: space for space, symbol in VISIBLE.items()}
    return column._replace(levels=tuple(spaces.get(v, v) for v in column.levels)).decode(values)


def _split(data: Any, argument: str, n_columns: int | None) -> list[Any]:
    if isinstance(data, np.ndarray) and data.ndim == 3 and len(data):
        return list(data)
    if not isinstance(data, list | tuple) or not data:
        return [data]
    if not pd.api.types.is_list_like(data[0]) and not hasattr(data[0], "shape"):
        return [data]
    if np.isscalar(data[0]) or (
        isinstance(data[0], Mapping) and not _holds_lists(data[0].values())
    ):
        return [data]
    if all(isinstance(part, list | tuple) and not _holds_lists(part[:1]) for part in data):
        lengths = {len(part) for part in data}
        if n_columns is not None and n_columns > 1:
            return [data]
        if n_columns is None and len(lengths) == 1 and 0 < max(lengths) <= len(data):
            raise ValueError(
                f"`{argument}` holds {len(data)} lists of {max(lengths)}, which could be steps or "
                "sequences. For one sequence, pass a matrix or a data frame; for many, a list of "
                "arrays."
            )
    return list(data)


def _stacks_on(part: Any, first: Any) -> bool:
    """Whether `part` is a plain array of numbers, like `first` in all but its length."""
    is_plain = type(part) is np.ndarray and part.dtype.kind in "biuf" and part.ndim in (1, 2)
    if not is_plain or not part.size:
        return False
    return (part.dtype, part.shape[1:]) == (first.dtype, first.shape[1:])


def _number(lengths: Iterable[int]) -> np.ndarray:
    """The number of each step's sequence."""
    counts = list(lengths)
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts)


def _holds_lists(items: Any) -> bool:
    return any(map(pd.api.types.is_list_like, items))


def _read_one(data: Any, argument: str) -> tuple[Frame, pd.Index | None]:
    if isinstance(data, str):
        data = list(data)
    elif isinstance(data, pd.Categorical):
        data = pd.Series(data)
    frame = read_frame(data, argument)
    time = data.index if isinstance(data, pd.Series | pd.DataFrame) else None
    dated = [name for name, cells in frame.cells.items() if is_time(cells)]
    if len(dated) == 1 < len(frame.cells) and (time is None or not is_time(time)):
        time = pd.Index(frame.cells.pop(dated[0]), name=dated[0])
    if isinstance(data, xr.DataArray):
        check_order(data.get_index(data.dims[0]), argument)
    if time is None or time.equals(pd.RangeIndex(len(time))):
        return frame, None
    check_order(time, argument)
    if is_time(time):
        time = pd.DatetimeIndex(time) if time.inferred_type == "date" else time.infer_objects()
    return frame, None if isinstance(time, pd.MultiIndex) else time


def _join(parts: list[pd.Series]) -> pd.Series:
    joined = pd.concat(parts, ignore_index=True)
    declared = [part.cat.categories for part in parts if part.dtype == "category"]
    if declared and joined.dtype != "category":
        levels = pd.Index(joined.dropna().unique()).append(declared).unique()
        return joined.astype(pd.CategoricalDtype(levels))
    return joined


def _show_spaces(cells: pd.Series) -> pd.Series:
    """Give the white space of a column of single characters a visible symbol."""
    if pd.api.types.infer_dtype(cells) not in ("string", "categorical"):
        return cells
    symbols = cells.astype("category")
    if not all(isinstance(label, str) and len(label) == 1 for label in symbols.cat.categories):
        return cells
    return symbols.cat.rename_categories(lambda label: VISIBLE.get(label, label))
