"""Group labels of any type, as consecutive integers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdpzoo.data.columns import label_of
from hdpzoo.data.table import read_cells


class Groups(NamedTuple):
    codes: np.ndarray  # each row's position in `keys`
    keys: list[str]  # each group's label as text, by which new rows are matched
    coords: np.ndarray  # the labels in a type that netCDF can store


def read_groups(groups: Any, data: Any, n_rows: int) -> Groups:
    """Number the groups of the rows of `data`, in the order of their labels."""
    if groups is None or np.isscalar(groups):
        raise ValueError(f"`groups` must have one label per row, or name a column; got {groups!r}.")
    labels = read_cells(groups)
    if len(labels) != n_rows:
        raise ValueError(f"`groups` has {len(labels)} labels for {n_rows} rows.")
    both_indexed = isinstance(groups, pd.Series) and isinstance(data, pd.Series | pd.DataFrame)
    if both_indexed and not groups.index.equals(data.index) and groups.index.isin(data.index).all():
        raise ValueError(
            "`groups` and the data have the same index in different orders. Align them, or pass "
            "`groups.to_numpy()` to match them by position."
        )
    if isinstance(labels.dtype, pd.CategoricalDtype):
        labels = labels.astype(object)
    codes, distinct = pd.factorize(labels.infer_objects())
    keys = np.array([*map(label_of, distinct), ""])
    for row in np.flatnonzero((keys == "")[codes])[:1]:
        raise ValueError(f"`groups` has no label in row {row}.")
    coords = np.asarray(distinct)
    if coords.dtype.kind not in "iufbM":
        coords = keys[:-1]
    coords, first, renumbered = np.unique(coords, return_index=True, return_inverse=True)
    return Groups(renumbered[codes].astype(np.int64), keys[first].tolist(), coords)


def match_groups(groups: Any, data: Any, n_rows: int, keys: Sequence[str]) -> np.ndarray:
    """Each new row's position in `keys`, or `len(keys)` for a group that was never seen.

    One label stands for all rows, and None for a new group.
    """
    if groups is None:
        return np.full(n_rows, len(keys))
    if not pd.api.types.is_list_like(groups):
        groups = [groups] * n_rows
    new = read_groups(groups, data, n_rows)
    positions = pd.Index(keys).get_indexer(new.keys)
    return np.where(positions < 0, len(keys), positions)[new.codes]


def check_codes(codes: np.ndarray, n_rows: int, n_groups: int) -> np.ndarray:
    """A model's `group_index`, which a user may have set, or a file may have held."""
    if codes.shape != (n_rows,) or not np.isin(codes, range(n_groups)).all():
        raise ValueError(
            f"`group_index` must hold a number from 0 to {n_groups - 1} for each of the {n_rows} "
            "rows."
        )
    return np.ascontiguousarray(codes, dtype=np.int64)
