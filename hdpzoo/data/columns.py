"""One column of a user's table: what it holds, and its values as floats."""

import re
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from hdpzoo.data.labels import DATE_TEXT, UNSEEN, find_labels, label_of

type Kind = Literal["number", "boolean", "category"]

LARGEST_NUMBER = 1e100  # its square, summed over any table, is still finite
MAX_LEVELS = 1000

_NUMBERS = ("floating", "integer", "mixed-integer-float", "decimal")
_TIMES = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")
_NUMBER_TEXT = re.compile(r"[(<>+\-−$€£ ]*[.,]?\d[\d.,'’\s]*([eE][+-]?\d+)?[%$€£)\-\s]*")
_MISSING_TEXT = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None")


class Column(NamedTuple):
    """A column as it was fitted. A category's values are positions in `levels`."""

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()

    def decode(self, values: np.ndarray) -> np.ndarray:
        """Floats with none missing, as the labels, booleans or numbers that they stand for."""
        if self.kind == "category":
            return np.array(self.levels, dtype=object)[values.astype(int)]
        return values.astype(bool) if self.kind == "boolean" else values


def describe(name: str, cells: pd.Series, as_category: bool) -> Column:
    """Work out what a column holds, or refuse it with the cause."""
    if cells.isna().all():
        raise ValueError(f"Column {name!r} is empty. Drop it.")
    holds = pd.api.types.infer_dtype(cells.dropna())
    if holds == "categorical" or as_category:
        levels = set(_labels(cells).dropna())
        if holds == "categorical":
            levels |= set(_labels(pd.Series(cells.cat.categories)).dropna())
    elif holds == "string":
        levels = set(_check_text(name, _labels(cells).dropna()))
    elif holds in _TIMES:
        raise _date_refusal(name)
    elif holds == "boolean":
        return Column(name, "boolean")
    else:
        values = _numbers(name, cells)
        if name.startswith("Unnamed: ") and np.all(np.diff(values) == 1):
            raise ValueError(
                f"Column {name!r} numbers the rows. Drop it, or read the file with index_col=0."
            )
        return Column(name, "number")
    if not 0 < len(levels) <= MAX_LEVELS:
        raise ValueError(
            f"Column {name!r} has {len(levels)} levels, and a category may have 1 to {MAX_LEVELS}. "
            "Drop it, or pool its rare levels."
        )
    return Column(name, "category", tuple(sorted(levels)))


def ordered_levels(cells: pd.Series) -> tuple[str, ...]:
    """The levels of an ordered categorical, in their order. Any other column has none."""
    if not (isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered):
        return ()
    return tuple(dict.fromkeys(_labels(pd.Series(cells.cat.categories)).dropna()))


def encode(column: Column, cells: pd.Series) -> np.ndarray:
    """The cells as floats, with NaN for a missing one."""
    if column.kind != "category":
        return _numbers(column.name, cells)
    codes, distinct = pd.factorize(cells)
    present = [i for i, value in enumerate(distinct) if not _is_padded_gap(value)]
    positions = np.full(len(distinct) + 1, np.nan)
    positions[present] = find_labels(distinct[present], column.levels, f"Column {column.name!r}")
    for row in np.flatnonzero(positions[codes] == UNSEEN)[:1]:
        raise ValueError(
            f"Column {column.name!r} has {label_of(cells.iloc[row])!r} in row {row}, a level that "
            f"the model has not seen. It knows {list(column.levels[:20])}."
        )
    return positions[codes]


def _labels(cells: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    labels = np.array([*map(label_of, distinct), None], dtype=object)
    # Stray spaces hide a missing value from the reader of a file.
    labels[[i for i, v in enumerate(distinct) if _is_padded_gap(v)]] = None
    return pd.Series(labels[codes], dtype=object)


def _is_padded_gap(value: object) -> bool:
    return (
        isinstance(value, str) and value.strip() in _MISSING_TEXT and value not in _MISSING_TEXT[1:]
    )


def _numbers(name: str, cells: pd.Series) -> np.ndarray:
    present = cells.notna().to_numpy()
    known = cells[present]
    if present.any() and pd.api.types.infer_dtype(known) not in (*_NUMBERS, "boolean"):
        unreadable = pd.to_numeric(known.astype(str), errors="coerce").isna().to_numpy()
        row = np.flatnonzero(present)[unreadable.argmax()]
        raise ValueError(
            f"Column {name!r} should hold numbers, and has {cells.iloc[row]!r} in row {row}. "
            "Convert it with pandas.to_numeric, or to a categorical if it holds labels."
        )
    values = np.full(len(cells), np.nan)
    values[present] = known.to_numpy(dtype=float)
    for row in np.flatnonzero(np.abs(values) > LARGEST_NUMBER)[:1]:
        raise ValueError(
            f"Column {name!r} has {values[row]} in row {row}. Numbers must be finite, and at most "
            f"{LARGEST_NUMBER:g} in size; mark an unknown one with NaN."
        )
    return values


def _check_text(name: str, labels: pd.Series) -> list[str]:
    """The distinct labels of a text column, unless they are something other than categories."""
    distinct = list(labels.unique())
    otherwise = "If it does hold categories, convert it with .astype('category')."
    if 2 * sum(bool(DATE_TEXT.fullmatch(label)) for label in distinct) > len(distinct):
        raise _date_refusal(name)
    words = [label for label in distinct if not _NUMBER_TEXT.fullmatch(label)]
    if 2 * len(words) < len(distinct):
        raise ValueError(
            f"Column {name!r} holds numbers as text, such as {distinct[0]!r}"
            + (f", beside {words[:3]}" if words else "")
            + ". Convert it with pandas.to_numeric, or read the file with the right `decimal`, "
            f"`thousands`, `sep` and `na_values`. {otherwise}"
        )
    if len(distinct) > max(10, len(labels) / 2) or len(distinct) == len(labels) > 4:
        raise ValueError(
            f"Column {name!r} looks like an identifier: it has {len(distinct)} distinct texts in "
            f"{len(labels)} rows, such as {distinct[0]!r}. Drop it, or make it the index. "
            + otherwise
        )
    spellings: dict[str, str] = {}
    for label in distinct:
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            raise ValueError(
                f"Column {name!r} has both {other!r} and {label!r}. Spell them alike if they are "
                "one level; if they are two, convert the column with .astype('category')."
            )
    return distinct


def _date_refusal(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds dates or times. Drop it, or turn it into a number, such as days "
        "since the start, or into a category, such as the month."
    )
