"""New data find the fitted columns, levels, groups and times, or are refused."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from hdpzoo.data.formula import Formula
from hdpzoo.data.groups import match_groups, read_groups
from hdpzoo.data.sequences import read_sequences
from hdpzoo.data.table import Schema, read_frame
from tests.fits import choose

ROWS = np.array([[1.5, 20.0, 300.0], [2.5, 30.0, 100.0], [3.5, 10.0, 200.0]])
NAMES = st.lists(st.integers(0, 3) | st.integers() | st.text("aé /$", min_size=2), unique_by=str)
DAYS = pd.to_datetime(["2020-01-01", "2021-06-01"])


def fitted(data):
    return Schema.of(read_frame(data))


@given(NAMES.filter(lambda names: len(names) > 2), st.permutations(range(3)), st.booleans())
def test_names_order_and_library_never_change_the_rows(names, order, is_polars):
    table = pd.DataFrame(ROWS, columns=names[:3])
    new = table.iloc[:, order]
    new = pl.from_pandas(new.rename(columns=str)) if is_polars else new
    np.testing.assert_array_equal(fitted(table).read(new, "new"), ROWS)
    np.testing.assert_array_equal(fitted(table).read(ROWS, "new"), ROWS)


@pytest.mark.parametrize(
    ("old", "new", "lacking"),
    [([2020, 2021], [2021, 2022], 2020), ([2020, 2021], [5, 6], 2020), ([0, 1], [1, 2], 0)],
)
def test_numbers_are_names_too(old, new, lacking):
    with pytest.raises(ValueError, match=f"lacks the column '{lacking}'"):
        fitted(pd.DataFrame(ROWS[:, :2], columns=old)).read(
            pd.DataFrame(ROWS[:, :2], columns=new), "new"
        )


def test_a_bare_array_is_refused_where_a_formula_puts_its_order_in_doubt():
    frame = read_frame(pd.DataFrame(ROWS, columns=["a", "b", "y"]))
    same, other = (Formula.fit(text, frame, (), False) for text in ("y ~ a + b", "y ~ b + a"))
    np.testing.assert_array_equal(same.read(read_frame(ROWS[:, :2]), "new"), ROWS[:, :2])
    for bare in (ROWS[:, :2], pd.DataFrame(ROWS[:, :2])):
        with pytest.raises(ValueError, match="formula's order"):
            other.read(read_frame(bare), "new")


def test_columns_whose_indexes_disagree_are_refused():
    column = pd.Series([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match=r"'a' and column 'b'.*different orders"):
        read_frame({"a": column, "b": column[::-1]})


SPELLINGS = [
    [DAYS, DAYS.date, DAYS.strftime("%Y-%m-%d"), DAYS.to_numpy("M8[D]"), DAYS.to_period("D")],
    [DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")],
    [[0.1, 0.7], np.float32([0.1, 0.7]), pl.Series([0.1, 0.7], dtype=pl.Float32), ["0.1", "0.7"]],
    [[False, True], [0, 1], [0.0, 1.0], pd.array([False, True]), pl.Series([False, True])],
    [[7, 8], ["7", "8"], np.float32([7, 8]), pd.Categorical([7, 8])],
]


@given(st.data())
def test_a_label_is_found_in_any_type(data):
    spellings = data.draw(st.sampled_from(SPELLINGS))
    old, new = (data.draw(st.sampled_from(spellings)) for _ in range(2))
    keys = read_groups(old, None, 2).keys
    assert match_groups(new, None, 2, keys).tolist() == [0, 1]
    assert match_groups(new[1], None, 1, keys).tolist() == [1]
    assert match_groups("another", None, 1, keys).tolist() == [2]
    if "date" not in pd.api.types.infer_dtype(old) and not isinstance(old, pd.PeriodIndex):
        product, _ = choose(read_frame({"k": old}), "categorical")
        assert product.read({"k": new}, "new").ravel().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (DAYS, "01/06/2021"),
        (DAYS, 2020),
        (DAYS, "Jan 2020"),
        (DAYS.tz_localize("UTC"), "2020-01-01"),
        (["01/01/2020", "01/06/2021"], datetime.date(2020, 1, 1)),
        (["Dream", "Biscoe"], "dream"),
        (["7", "8"], "007"),
    ],
)
def test_a_group_in_doubt_is_refused(old, new):
    with pytest.raises(ValueError, match=r"`groups` has .* cannot tell"):
        match_groups(new, None, 1, read_groups(old, None, 2).keys)


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_groups_may_name_a_column_of_any_table(wrap):
    new = wrap({"x": [1.0, 2.0], "site": ["b", "a"]})
    assert match_groups("site", new, 2, ["a", "b"]).tolist() == [1, 0]


MONTHS = pd.date_range("2019-08-03", periods=9, freq="20D")
TIMES = [
    *(MONTHS.strftime(f) for f in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%Y%m%d")),
    pd.Index([f"{day.year}年{day.month}月{day.day}日" for day in MONTHS]),
    pd.period_range("2019Q3", periods=9, freq="Q").astype(str),
    pd.date_range("2019-08-01", periods=9, freq="MS").strftime("%b %Y"),
    pd.Index(np.arange(2015, 2024)),
    pd.Index(np.arange(2015, 2024)).astype(str),
    pd.Index(2015 + np.arange(9) / 4),
    pd.Index(np.arange(9), name="week"),
    pd.Index(MONTHS.asi8),
    pd.CategoricalIndex(MONTHS),
    pd.MultiIndex.from_product([["a"], MONTHS]),
]


@pytest.mark.parametrize("index", TIMES, ids=lambda index: str(index[0]))
def test_a_series_that_runs_backwards_is_refused(index):
    series = pd.Series(np.arange(9.0), index)
    assert read_sequences(series, "sequences").frame.cells["x"].tolist() == list(range(9))
    with pytest.raises(ValueError, match=r"not in order: row [12] "):
        read_sequences(series[::-1], "sequences")


def test_a_labelled_array_that_runs_backwards_is_refused():
    with pytest.raises(ValueError, match="not in order"):
        read_sequences(xr.DataArray(np.arange(9.0), {"time": MONTHS[::-1]}), "sequences")


@pytest.mark.parametrize("index", [[3, 2, 1, 0], [5, 9, 2, 7], list("dcba"), [0, 1, 0, 1]])
def test_an_index_that_holds_no_times_only_labels_the_steps(index):
    assert read_sequences(pd.Series(np.arange(4.0), index), "sequences").time.tolist() == index
