"""Tables as users hold them, and as spreadsheets save them."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdpzoo as hz
from hdpzoo.data.table import read_frame
from tests import fits

COLUMNS = {
    "size": [1.5, None, 0.25, 4.0, 2.0, 3.5],
    "visits": [3, 0, None, 7, 2, 1],
    "smokes": [True, False, True, None, False, True],
    "colour": ["red", "blue", None, "red", "blue", "red"],
}
CLEAN = np.array(
    [COLUMNS["size"], COLUMNS["visits"], COLUMNS["smokes"], [1, 0, None, 1, 0, 1]], dtype=float
).T
FRAME = pd.DataFrame(COLUMNS)


def choose(data, family=None):
    return fits.choose(read_frame(data), family)


def families(product):
    return {block.family.name: [c.name for c in block.columns] for block in product.blocks}


@pytest.mark.parametrize(
    "data",
    [
        COLUMNS,
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype({"size": "float32", "colour": "category"}),
        FRAME.astype(object).set_axis([9, 9, 3, 1, 1, 0]),
        FRAME.assign(colour=[" red", "blue ", " ", "red", "blue", "red"]),
        FRAME.assign(size=[value and Decimal(value) for value in COLUMNS["size"]]),
        FRAME.to_dict("records"),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"size": pl.Float32, "colour": pl.Categorical}).lazy(),
        pa.table(COLUMNS),
    ],
    ids=lambda data: type(data).__module__,
)
def test_every_container_gives_the_same_table(data):
    product, values = choose(data)
    np.testing.assert_array_equal(values, CLEAN)
    assert families(product) == {
        "mvnormal": ["size", "visits"],
        "bernoulli": ["smokes"],
        "categorical": ["colour"],
        "heaps": ["visits"],
    }


@given(st.lists(st.floats(-1e6, 1e6, width=32) | st.none(), min_size=1).filter(any))
def test_vectors_keep_their_rows_in_order(cells):
    array = np.array(cells, dtype=float)
    masked = np.ma.masked_invalid(array)
    for data in (
        cells,
        array.astype("float32"),
        pd.Series(cells, dtype="Float64"),
        pl.Series(cells, dtype=pl.Float64),
        masked,
    ):
        np.testing.assert_array_equal(choose(data, "normal")[1][:, 0], array)


def test_the_callers_data_are_neither_changed_nor_shared():
    data = np.array([1.0, np.nan, 3.0, 4.5])
    model = hz.dp_mixture(data)
    np.testing.assert_array_equal(data, [1.0, np.nan, 3.0, 4.5])
    data[0] = 99
    assert model["data"].get_value()[0] == 1


def test_families_by_column():
    table = FRAME.assign(other=[1, 2, 3, 1, 2, 3], code=[10, 20, 10, 10, 20, 30.0], last=1.5)
    family = {
        "visits": "poisson",
        "other": "poisson",
        "code": "categorical",
        ("size", "last"): hz.Normal(),
    }
    product, values = choose(table, family)
    assert families(product) == {
        "poisson": ["visits", "other"],
        "normal": ["size", "last"],
        "categorical": ["colour"],
        "bernoulli": ["smokes"],
    }
    assert product.blocks[1].columns[0].levels == ("10", "20", "30")
    np.testing.assert_array_equal(product.read(table[table.columns[::-1]], "new"), values)


def test_wide_tables_get_independent_columns():
    rng = np.random.default_rng(0)
    shapes = [(100, 16), (100, 17), (11, 4)]
    assert [[*families(choose(rng.normal(size=s))[0])] for s in shapes] == [
        ["mvnormal"],
        ["normal"],
        ["normal"],
    ]


@pytest.mark.parametrize(
    ("data", "family", "message"),
    [
        ([], None, "`data` is empty"),
        (np.zeros((2, 2, 2)), None, "`data` must be a vector"),
        ([[1, 2], [3]], None, "`data` must be a vector"),
        ("text", None, "`data` must be a vector"),
        ([1, np.inf], None, "`data`.*inf in row 1"),
        ([1, "two", 3], None, "'two' in row 1"),
        (FRAME.assign(id=list("abcdef")), None, "'id' looks like an identifier"),
        (FRAME.assign(day=pd.date_range("2020", periods=6)), None, "'day' holds dates"),
        (pl.DataFrame({"day": pd.date_range("2020", periods=6)}), None, "'day' holds dates"),
        (FRAME.assign(day=["01/02/2020", "03/02/2020"] * 3), None, "'day' holds dates"),
        (FRAME.assign(sex=["Male", "male", "Female"] * 2), None, "both 'Male' and 'male'"),
        (FRAME.set_axis(list("abab"), axis=1), None, "two columns named 'a'"),
        (FRAME, {"age": "normal"}, "'age', but there are"),
        (FRAME, {"size": "normal", ("size", "visits"): "mvnormal"}, "'size', twice"),
        (FRAME, {"size": "poisson"}, "'size' has 1.5 in row 0"),
        (FRAME, {"visits": hz.Binomial(5)}, "'visits' has 7 in row 3"),
        (FRAME, {"visits": "binomial"}, "`trials`"),
        (FRAME, {"visits": "multinomial"}, "several columns"),
        (FRAME, {"size": "gaussian"}, "`family` must be"),
        (FRAME, "normal", "cannot model column 'colour'"),
        ([1.5, 2], hz.Normal(scale=-1), "`scale` of Normal"),
        (np.eye(2) + 3, hz.MvNormal(scale=[[1, 2], [2, 1]]), "positive definite"),
        (np.eye(2) + 3, hz.MvNormal(df=1), "`df`"),
    ],
)
def test_refusals_name_the_cause(data, family, message):
    with pytest.raises(ValueError, match=message):
        choose(data, family)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n"1,5",2\n"2,25",3\n', "'a' holds numbers as text.*`decimal`"),
        ("a,b\n1.5,2\n?,3\n2.5,4\n3.5,4\n", r"'a' holds numbers as text.*\['\?'\]"),
        ("a,b\n12%,2\n15%,3\n", "'a' holds numbers as text"),
        ("a,b,\n1.5,2,\n2.5,3,\n", "'Unnamed: 2' is empty"),
        ("sep=,\na,b,c\n1.5,x,y\n2.5,x,y\n", "skiprows=1"),
        (",a\n0,1.5\n1,2.5\n2,0.5\n", "index_col=0"),
        ("a;b\n1.5;2\n2.5;3\n", "`sep`"),
        ("a;b\n1,5;2,5\n2,5;3,5\n1,5;2,5\n", "`sep`"),
    ],
)
def test_spreadsheet_files_that_cannot_be_fitted(text, message):
    with pytest.raises(ValueError, match=message):
        choose(pd.read_csv(io.StringIO(text)))


def test_spreadsheet_files_that_can():
    _, values = choose(pd.read_csv(io.StringIO("a, b\n1.5, yes\n,\n 2.5 , NA\n3,no \n")))
    np.testing.assert_array_equal(values, [[1.5, 1], [np.nan, np.nan], [2.5, np.nan], [3, 0]])


def test_new_rows_are_checked_against_the_fitted_columns():
    product, _ = choose(FRAME)
    with pytest.raises(ValueError, match="`new` lacks the column 'visits'"):
        product.read(FRAME.drop(columns="visits"), "new")
    with pytest.raises(ValueError, match="'green' in row 0"):
        product.read(FRAME.assign(colour="green"), "new")
    with pytest.raises(ValueError, match="has 2 columns, and the model has 4"):
        product.read(np.ones((3, 2)), "new")
    assert product.read([1.5, 3, True, "red"], "new").tolist() == [CLEAN[0].tolist()]


def test_an_accent_is_one_label_however_it_is_encoded():
    assert choose(["caf\u00e9", "cafe\u0301", "tea"])[1].ravel().tolist() == [0, 0, 1]
