"""Vectors, matrices and data frames, as a checked matrix of floats."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from hdpzoo.data.columns import Column, describe, encode


class Frame(NamedTuple):
    """A user's table, column by column, before anything is made of its values."""

    cells: dict[str, pd.Series]
    named: bool  # whether the user named the columns


class Schema(NamedTuple):
    """The columns that a model was fitted to."""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def of(cls, frame: Frame, categories: Collection[str] = ()) -> "Schema":
        """Describe each column, reading those in `categories` as labels whatever they hold."""
        first, *others = frame.cells
        if first.startswith("sep="):
            raise ValueError(f"The header is {first!r}. Read the file with skiprows=1.")
        if not others and set(first) & set(";\t|"):
            raise ValueError(
                f"The only column is called {first!r}, which looks like a file's whole header. "
                "Read the file with the right `sep`, or rename the column."
            )
        columns = [describe(name, cells, name in categories) for name, cells in frame.cells.items()]
        return cls(tuple(columns), frame.named)

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Schema":
        """Undo `json.loads(json.dumps(schema))`."""
        columns, named = stored
        return cls(
            tuple(Column(name, kind, tuple(levels)) for name, kind, levels in columns), named
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def encode(self, frame: Frame, argument: str = "data") -> np.ndarray:
        """The (row, column) floats of a table. Columns match by name if both have names."""
        if self.named and frame.named:
            if missing := [name for name in self.names if name not in frame.cells]:
                raise ValueError(f"`{argument}` lacks the column {missing[0]!r}.")
            cells = [frame.cells[name] for name in self.names]
        else:
            # A frame made from an array keeps its columns' numbers when they are reordered.
            by_number = set(frame.cells) == set(self.names)
            cells = [frame.cells[name] for name in (self.names if by_number else frame.cells)]
            if len(cells) != len(self.columns):
                raise ValueError(
                    f"`{argument}` has {len(cells)} columns, and the model has "
                    f"{len(self.columns)}: {self.names[:20]}."
                )
        try:
            return np.column_stack(
                [encode(*pair) for pair in zip(self.columns, cells, strict=True)]
            )
        except ValueError as error:
            raise ValueError(f"In `{argument}`: {error}") from None

    def read(self, data: Any, argument: str) -> np.ndarray:
        """The (row, column) floats of new data. A flat list stands for one row of a wide table."""
        if isinstance(data, list | tuple | np.ndarray) and len(self.columns) > 1:
            flat = np.shape(data[:1]) == (1,) and not isinstance(data[0], Mapping)
            data = [list(data)] if flat and len(data) == len(self.columns) else data
        return self.encode(read_frame([data] if np.isscalar(data) else data, argument), argument)


def read_frame(data: Any, argument: str = "data") -> Frame:
    """Split a vector, a matrix, a dict of columns or any library's data frame into columns."""
    data = nw.from_native(data, allow_series=True, pass_through=True) if _foreign(data) else data
    if isinstance(data, nw.LazyFrame):
        data = data.collect()
    if isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        data = pd.Series(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = pd.DataFrame(data)

    pairs: list[tuple[Any, Any]]
    if isinstance(data, pd.DataFrame | Mapping):
        pairs = list(data.items())
    elif isinstance(data, nw.DataFrame):
        pairs = [(column.name, column) for column in data.iter_columns()]
    elif isinstance(data, pd.Series | nw.Series):
        pairs = [(data.name or None, data)]
    else:
        array = (
            np.array(data, dtype=object) if isinstance(data, list | tuple) else np.asanyarray(data)
        )
        if array.ndim not in (1, 2) or (array.ndim == 1 and array.size and np.ndim(array[0])):
            raise ValueError(
                f"`{argument}` must be a vector, a dense matrix with one row per observation, or a "
                f"data frame; got {type(data).__name__} of shape {array.shape}."
            )
        if array.dtype.names:
            pairs = [(name, array[name]) for name in array.dtype.names]
        else:
            pairs = [(None, array)] if array.ndim == 1 else list(enumerate(array.T))

    cells = {"x" if name is None else str(name): read_cells(column) for name, column in pairs}
    if len(cells) < len(pairs):
        names = [str(name) for name, _ in pairs]
        raise ValueError(f"`{argument}` has two columns named {max(names, key=names.count)!r}.")
    lengths = {len(column) for column in cells.values()}
    if len(lengths) > 1:
        raise ValueError(f"The columns of `{argument}` differ in length: {sorted(lengths)}.")
    if not any(lengths):
        raise ValueError(f"`{argument}` is empty.")
    return Frame(cells, any(not isinstance(name, int | None) for name, _ in pairs))


def read_cells(column: Any) -> pd.Series:
    """Any library's vector as a pandas Series."""
    if _foreign(column):
        column = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series):
        return pd.Series(column)
    if column.dtype.is_numeric():
        return pd.Series(
            (column if column.dtype.is_integer() else column.cast(nw.Float64)).to_numpy()
        )
    is_category = column.dtype in (nw.Categorical, nw.Enum)
    return pd.Series(column.to_list(), dtype="category" if is_category else object)


def _foreign(data: Any) -> bool:
    return not isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list | tuple | Mapping)
