"""Vectors, matrices and data frames, as a checked matrix of floats."""

from collections.abc import Collection, Mapping
from itertools import pairwise
from operator import length_hint
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from hdpzoo.data.columns import Column, describe, encode
from hdpzoo.data.memory import check_memory

BYTES_PER_ROW, BYTES_PER_CELL = 64, 24  # at the most, from reading a table to holding its model


class Frame(NamedTuple):
    """A user's table, column by column, before anything is made of its values."""

    cells: dict[str, pd.Series]
    named: bool  # whether the columns came with labels, as those of a bare array do not

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.cells.values())))

    @property
    def is_numbered(self) -> bool:
        """Whether the columns' labels say no more than their positions do."""
        return not self.named or list(self.cells) == list(map(str, range(len(self.cells))))


class Schema(NamedTuple):
    """The columns that a model was fitted to."""

    columns: tuple[Column, ...]
    named: bool  # whether the user named them

    @classmethod
    def of(cls, frame: Frame, categories: Collection[str] = ()) -> "Schema":
        """Describe each column, reading those in `categories` as labels whatever they hold."""
        first, *others = frame.cells
        _check_size(frame.n_rows, len(frame.cells), "the table")
        if first.startswith("sep="):
            raise ValueError(f"The header is {first!r}. Read the file with skiprows=1.")
        if not others and set(first) & set(";\t|"):
            raise ValueError(
                f"The only column is called {first!r}, which looks like a file's whole header. "
                "Read the file with the right `sep`, or rename the column."
            )
        columns = [describe(name, cells, name in categories) for name, cells in frame.cells.items()]
        return cls(tuple(columns), not frame.is_numbered)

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

    def match(self, frame: Frame, argument: str) -> list[str]:
        """The frame's name for each of these columns. Position counts only where names cannot."""
        given, missing = list(frame.cells), [name for name in self.names if name not in frame.cells]
        if frame.named and not missing and (self.named or len(given) == len(self.names)):
            return self.names
        is_shifted = frame.named and any(
            name != own and name in self.names for name, own in zip(given, self.names, strict=False)
        )
        if missing and (is_shifted or (self.named and not frame.is_numbered)):
            raise ValueError(f"`{argument}` lacks the column {missing[0]!r}.")
        if len(given) != len(self.columns):
            raise ValueError(
                f"`{argument}` has {len(given)} columns, and the model has "
                f"{len(self.columns)}: {self.names[:20]}."
            )
        return given

    def encode(self, frame: Frame, argument: str = "data") -> np.ndarray:
        """The (row, column) floats of a table."""
        _check_size(frame.n_rows, len(self.columns), f"`{argument}`")
        cells = [frame.cells[name] for name in self.match(frame, argument)]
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
    named = True
    if isinstance(data, pd.DataFrame | Mapping):
        pairs = list(data.items())
        if isinstance(data, Mapping):
            check_aligned({f"column {name!r}": column for name, column in pairs})
    elif isinstance(data, nw.DataFrame):
        pairs = [(column.name, column) for column in data.iter_columns()]
    elif isinstance(data, pd.Series | nw.Series):
        pairs = [(None if data.name in ("", 0) else data.name, data)]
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
            named = False

    # A pandas frame's columns are not copied until they are used.
    n_rows = max((length_hint(column) for _, column in pairs), default=0)
    _check_size(n_rows, 1 if isinstance(data, pd.DataFrame) else len(pairs), f"`{argument}`")
    cells = {"x" if name is None else str(name): read_cells(column) for name, column in pairs}
    if len(cells) < len(pairs):
        names = [str(name) for name, _ in pairs]
        raise ValueError(f"`{argument}` has two columns named {max(names, key=names.count)!r}.")
    lengths = {len(column) for column in cells.values()}
    if len(lengths) > 1:
        raise ValueError(f"The columns of `{argument}` differ in length: {sorted(lengths)}.")
    if not any(lengths):
        raise ValueError(f"`{argument}` is empty.")
    return Frame(cells, named and any(name is not None for name, _ in pairs))


def _check_size(n_rows: int, n_columns: int, what: str) -> None:
    n_bytes = n_rows * (BYTES_PER_ROW + BYTES_PER_CELL * n_columns)
    check_memory(n_bytes, f"Reading the {n_rows:,} rows of {what}", "Use fewer rows or columns.")


def check_aligned(parts: Mapping[str, Any]) -> None:
    """Refuse pandas objects whose rows match one way by position, and another way by index."""
    indexes = {k: v.index for k, v in parts.items() if isinstance(v, pd.Series | pd.DataFrame)}
    for (first, ours), (second, theirs) in pairwise(indexes.items()):
        if len(ours) == len(theirs) and not ours.equals(theirs) and theirs.isin(ours).all():
            raise ValueError(
                f"The indexes of {first} and {second} hold the same labels in different orders. "
                "Align them, or use `.to_numpy()` to match the rows by position."
            )


def read_cells(column: Any) -> pd.Series:
    """Any library's vector as a pandas Series."""
    if _foreign(column):
        column = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(column, nw.Series):
        cells = pd.Series(column)
        is_dictionary = cells.dtype.type is pd.CategoricalDtype.type and cells.dtype != "category"
        return cells.array.__arrow_array__().to_pandas() if is_dictionary else cells
    if column.dtype.is_numeric():
        return pd.Series(
            (column if column.dtype.is_integer() else column.cast(nw.Float64)).to_numpy()
        )
    if isinstance(column.dtype, nw.Enum):
        return pd.Series(column.to_list(), dtype=pd.CategoricalDtype(column.dtype.categories, True))
    is_category = column.dtype == nw.Categorical
    if is_category and column.implementation.is_pyarrow():
        return column.to_native().to_pandas()
    return pd.Series(column.to_list(), dtype="category" if is_category else object)


def _foreign(data: Any) -> bool:
    return not isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list | tuple | Mapping)
