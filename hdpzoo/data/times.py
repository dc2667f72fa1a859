"""See that the labels of a sequence's steps do not run against the order of its rows."""

import re
import warnings
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from hdpzoo.data.labels import DATE_TEXT

YEARS = (1500, 2200)
_TIMES = ("datetime64", "datetime", "date", "period", "timedelta64", "timedelta")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_TIME_TEXT = re.compile(
    rf"(?<!\d)(1[5-9]|2[01])\d\d(?!\d)|\d:\d\d|\b({_MONTH})[a-z]*\W+\d|\d\W+({_MONTH})|^q[1-4]\W"
    rf"|^{DATE_TEXT.pattern}",
    re.IGNORECASE,
)


def is_time(cells: pd.Series | pd.Index) -> bool:
    """Whether the cells are dates or durations by their type."""
    return pd.api.types.infer_dtype(cells) in _TIMES


def check_order(index: pd.Index, argument: str) -> None:
    """Refuse an index that holds times, of any type or spelling, which are not in order."""
    for level in map(index.get_level_values, range(index.nlevels)):
        labels = pd.Index(np.asarray(level), name=level.name).infer_objects()
        if is_time(labels):
            for row in np.flatnonzero(labels.isna())[:1]:
                raise ValueError(
                    f"`{argument}` has no time in row {row}. Fill it in, or drop the row."
                )
        rows = np.flatnonzero(labels.notna())
        falls = [np.flatnonzero(backwards) for backwards in _readings(labels[rows])]
        if falls and all(map(len, falls)):
            row = rows[1 + max(fall[0] for fall in falls)]
            raise ValueError(
                f"The times of `{argument}` are not in order: row {row} has {labels[row]}. Sort "
                "the rows, split stacked sequences into a list, or parse text with "
                "pandas.to_datetime. To keep this order, use .reset_index(drop=True)."
            )


def _readings(labels: pd.Index) -> Iterator[np.ndarray]:
    """For each way to read the labels as times, whether each one after the first steps back."""
    if len(labels) < 2:
        return
    if is_time(labels):
        yield labels[1:] < labels[:-1]
    elif labels.inferred_type == "string" and not labels.str.fullmatch(r"\d+(\.\d+)?").all():
        if all(map(_TIME_TEXT.search, labels[[0, -1]])):
            yield from _readings_of_text(labels)
    elif labels.inferred_type == "string" or labels.dtype.kind in "iuf":
        numbers = labels.to_numpy(float)
        changes = np.diff(numbers)
        # Sorting a table leaves its old row numbers in any order.
        numbers_rows = labels.name is None and labels.dtype.kind in "iu" and numbers.min() == 0
        mostly_falls = np.sum(changes < 0) > 3 * np.sum(changes > 0)
        if (YEARS[0] <= numbers.min() <= numbers.max() <= YEARS[1]) or (
            mostly_falls and not numbers_rows
        ):
            yield changes < 0


def _readings_of_text(labels: pd.Index) -> Iterator[np.ndarray]:
    is_read = False
    for day_first in (False, True):
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(labels, "coerce", day_first, utc=True, format="mixed")
        if not times.hasnans:
            is_read = True
            yield times[1:] < times[:-1]
    # A spelling that pandas lacks is in order if its numbers rise, read from one end or the other.
    fields = [[int(digits) for digits in re.findall(r"\d+", label)] for label in labels]
    for step in () if is_read else (1, -1):
        is_later = [a[::step] < b[::step] for a, b in pairwise(fields)]
        yield ~np.array(is_later) & (labels[1:] != labels[:-1])
