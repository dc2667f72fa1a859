"""Group labels of any type, as consecutive integers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdpzoo.data.labels import UNSEEN, find_labels, label_of
from hdpzoo.data.table import check_aligned, read_cells, read_frame


class Groups(NamedTuple):
    codes: np.ndarray  # each row's position in `keys`
    keys: list[str]  # each group's label as text, by which new rows are matched
    coords: np.ndarray  # the labels in a type that netCDF can store


def read_groups(groups: Any, data: Any, n_rows: int) -> Groups:
    """Number the groups of the rows of `data`, in the order of their labels."""
    codes, distinct = _factorize(groups, data, n_rows)
    keys, coords = np.array(list(map(label_of, distinct))), np.asarray(distinct)
    if coords.dtype.kind not in "iufbM":
        coords = keys
    coords, first, renumbered = np.unique(coords, return_index=True, return_inverse=True)
    return Groups(renumbered[codes].astype(np.int64), keys[first].tolist(), coords)


def match_groups(groups: Any, new: Any, n_rows: int, keys: Sequence[str]) -> np.ndarray:
    """Each new row's position in `keys`, or `len(keys)` for a group that was never seen.

    `groups` has a label for each row, or is one label, or names a column of `new`. None stands for
    a new group.
    """
    if groups is None:
        return np.full(n_rows, len(keys))
    if isinstance(groups, str) and groups not in keys and np.iterable(new):
        is_one_row = isinstance(new, list | tuple | np.ndarray) and len(new) != n_rows
        groups = groups if is_one_row else read_frame(new, "new").cells.get(groups, groups)
    if isinstance(groups, tuple) and label_of(groups) in keys:
        groups = label_of(groups)
    if not pd.api.types.is_list_like(groups):
        groups = [np.asarray(groups)[()] if hasattr(groups, "ndim") else groups] * n_rows
    codes, distinct = _factorize(groups, new, n_rows)
    positions = find_labels(distinct, keys, "`groups`")
    return np.where(positions == UNSEEN, len(keys), positions)[codes]


def _factorize(groups: Any, data: Any, n_rows: int) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the distinct labels, and those."""
    if groups is None or np.isscalar(groups):
        raise ValueError(f"`groups` must have one label per row, or name a column; got {groups!r}.")
    labels = read_cells(groups)
    if len(labels) != n_rows:
        raise ValueError(f"`groups` has {len(labels)} labels for {n_rows} rows.")
    check_aligned({"the data": data, "`groups`": groups})
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.astype(object)
    codes, distinct = pd.factorize(labels.infer_objects())
    is_blank = np.array([*(not label_of(label) for label in distinct), True])
    for row in np.flatnonzero(is_blank[codes])[:1]:
        raise ValueError(f"`groups` has no label in row {row}.")
    return codes, distinct


def check_codes(codes: np.ndarray, n_rows: int, n_groups: int) -> np.ndarray:
    """A model's `group_index`, which a user may have set, or a file may have held."""
    if codes.shape != (n_rows,) or not np.isin(codes, range(n_groups)).all():
        raise ValueError(
            f"`group_index` must hold a number from 0 to {n_groups - 1} for each of the {n_rows} "
            "rows."
        )
    return np.ascontiguousarray(codes, dtype=np.int64)
