"""Sequences as users hold them, and their time index."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdpzoo.data.sequences import read_sequences
from hdpzoo.models.hmm.timeline import continue_time, restore_time, store_time
from tests.fits import choose

A, B = [0.5, 1.5, np.nan], [2.5, 3.5]


def read(data):
    frame, sequence, time = read_sequences(data, "sequences")
    return choose(frame, None)[1], sequence, time


@pytest.mark.parametrize(
    "data",
    [
        [A, B],
        (np.array(A, np.float32), np.array(B)[:, None]),
        [pd.Series(A, name="a", dtype="Float64"), pd.DataFrame({"b": B})],
        [pl.Series([0.5, 1.5, None]), pl.DataFrame({"b": B})],
        [{"a": A}, {"a": B}],
    ],
)
def test_every_container_gives_the_same_steps(data):
    values, sequence, time = read(data)
    np.testing.assert_array_equal(values[:, 0], A + B)
    assert sequence.tolist() == [0, 0, 0, 1, 1]
    assert time is None


@given(st.lists(st.integers(1, 5), min_size=1, max_size=5))
def test_steps_keep_their_order_and_columns_are_matched_by_name(lengths):
    table = pd.DataFrame(np.arange(2.0 * sum(lengths)).reshape(-1, 2) + 2, columns=["a", "b"])
    numbers = np.repeat(np.arange(len(lengths)), lengths)
    parts = [part[["b", "a"]] if i % 2 else part for i, part in table.groupby(numbers)]
    values, sequence, _ = read(parts)
    np.testing.assert_array_equal(values, table)
    np.testing.assert_array_equal(sequence, numbers)


@pytest.mark.parametrize("wrap", [str, list, lambda text: pd.Categorical(list(text))])
def test_a_space_in_a_text_is_a_symbol(wrap):
    assert read(wrap("ab a b"))[0][:, 0].tolist() == [0, 1, 2, 0, 2, 1]


def test_declared_categories_survive_joining():
    parts = [pd.Categorical(["a"], ["a", "z"]), pd.Categorical(["b"]), ["c"]]
    product, _ = choose(read_sequences(parts, "sequences").frame, None)
    assert product.schema.columns[0].levels == ("a", "b", "c", "z")


def test_a_column_of_dates_labels_the_steps():
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    values, _, time = read(pl.DataFrame({"day": days, "x": A}))
    assert values.shape == (3, 1)
    assert time.name == "day"
    assert time.date.tolist() == days


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "`sequences` is empty"),
        ([np.array(A), np.array([])], r"`sequences\[1\]` is empty"),
        ([[1, 2], [3, 4], [5, 6]], "could be steps or sequences"),
        ([np.ones((3, 2)), np.ones((3, 3))], r"`sequences\[1\]` has the columns"),
        (pd.Series(B, pd.to_datetime(["2024-01-02", "2024-01-01"])), "not in order: row 1"),
        (pd.Series(B, pd.to_datetime(["2024-01-02", None])), "no time in row 1"),
    ],
)
def test_refusals_name_the_cause(data, message):
    with pytest.raises(ValueError, match=message):
        read(data)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2024-03-30", periods=8, freq="D", tz="Europe/Paris", name="day"),
        pd.date_range("2024-01-03", periods=8, freq="B"),
        pd.date_range("2024-01-31", periods=8, freq="ME"),
        pd.period_range("2024Q1", periods=8, freq="Q"),
        pd.timedelta_range("0s", periods=8, freq="20ms"),
        pd.Index(np.arange(1900, 1908)),
        pd.Index(np.arange(8) / 4),
    ],
)
def test_an_index_is_restored_and_continued(index):
    numbers, about = store_time(index[:5])
    restored = restore_time(numbers, json.loads(json.dumps(about)))
    whole = restored.append(continue_time(restored, 3))
    assert (whole.tolist(), whole.dtype, whole.name) == (index.tolist(), index.dtype, index.name)


@pytest.mark.parametrize("index", [pd.Index(list("bab")), pd.Index([3, 1, 2]), pd.Index([1, 2, 4])])
def test_an_uneven_index_is_restored_and_not_continued(index):
    pd.testing.assert_index_equal(restore_time(*store_time(index)), index)
    assert continue_time(index, 3) is None
