import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hdpzoo.data.groups import match_groups, read_groups


@pytest.mark.parametrize(
    "labels",
    [
        ["b", "a", "b"],
        [10, 9, 10],
        [True, False, True],
        pd.Series([2, 1, 2], dtype="Int64"),
        pd.Categorical(["b", "a", "b"], categories=["unused", "b", "a"]),
        pl.Series(["b", "a", "b"]),
        [("x", 2), ("x", 1), ("x", 2)],
        ["a", 1, "a"],
        pd.to_datetime(["2021", "2020", "2021"]),
        [datetime.date(2021, 1, 1), datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    ],
)
def test_labels_of_any_type(labels):
    groups = read_groups(labels, None, 3)
    assert groups.codes.tolist() == [1, 0, 1]
    assert groups.coords.dtype.kind in "iubMU"
    assert match_groups(labels, None, 3, groups.keys).tolist() == [1, 0, 1]


def test_new_rows_match_by_value():
    keys = read_groups([10, 9], None, 2).keys
    assert match_groups(np.array([9.0, 11.0]), None, 2, keys).tolist() == [0, 2]
    assert match_groups(10, None, 2, keys).tolist() == [1, 1]


def test_refusals():
    with pytest.raises(ValueError, match="2 labels for 3 rows"):
        read_groups(["a", "b"], None, 3)
    with pytest.raises(ValueError, match="no label in row 1"):
        read_groups(["a", None], None, 2)
    with pytest.raises(ValueError, match="different orders"):
        read_groups(pd.Series(["a", "b"], index=[1, 0]), pd.Series([1.0, 2.0]), 2)
