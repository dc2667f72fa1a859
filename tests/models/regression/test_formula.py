"""Formulas: what they make of a table, what survives storage, and what they may not run."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdpzoo.data.formula import Formula, read_complete
from hdpzoo.data.spec import decode_spec, encode_spec
from hdpzoo.data.table import read_frame

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=30),
        "a": rng.uniform(1, 5, 30),
        "b c": rng.uniform(1, 5, 30),
        "dose": np.tile([10, 2, 5], 10),
        "kind": pd.Categorical(np.tile(["low", "high"], 15), ["none", "low", "high"]),
    }
)


def read(formula, data):
    inputs = read_complete(formula.inputs, read_frame(data), "new")
    return (*formula.design(inputs, "new"), *formula.covariates(inputs, "new"))


def fitted(text):
    formula = Formula.fit(text, read_frame(DATA), (), classes=False)
    return formula, read(formula, DATA)


@pytest.mark.parametrize(
    ("text", "terms", "covariates"),
    [
        ("y ~ log(a)", ["Intercept", "log(a)"], ["log(a)"]),
        ("y ~ a + I(a**2)", ["Intercept", "a", "I(a ** 2)"], ["a"]),
        ("y ~ 0 + poly(a, 2)", ["poly(a, 2)[1]", "poly(a, 2)[2]"], ["a"]),
        ("y ~ a * kind", ["Intercept", "a", "kind[T.high]", "a:kind[T.high]"], ["a", "kind"]),
        ("y ~ C(dose)", ["Intercept", "C(dose)[T.5]", "C(dose)[T.10]"], ["dose"]),
        ("y ~ . - kind - dose", ["Intercept", "a", "b c"], ["a", "b c"]),
        ("y ~ 1", ["Intercept"], []),
    ],
)
def test_terms_and_covariates(text, terms, covariates):
    _, (_, names, _, columns) = fitted(text)
    assert names == terms
    assert [column.name for column in columns] == covariates


@pytest.mark.parametrize(
    "text",
    [
        "y ~ scale(a) * kind + center(sqrt(`b c`))",
        "y ~ poly(a, 3) + bs(`b c`, df=5) + C(dose, contr.treatment(base=5))",
        "y ~ cr(a, df=4, constraints='center') + np.sin(np.pi * dose) + C(kind, contr.sum)",
    ],
)
@given(rows=st.lists(st.integers(0, 29), min_size=1, max_size=5))
def test_any_rows_are_read_as_in_training_after_storage(text, rows):
    formula, (design, names, covariates, _) = fitted(text)
    stored = Formula.from_json(decode_spec(encode_spec(formula.to_json())))
    found = read(stored, DATA.iloc[rows, ::-1])
    np.testing.assert_allclose(found[0], design[rows], atol=1e-12)
    np.testing.assert_allclose(found[2], covariates[rows], atol=1e-12)
    assert found[1] == names


@pytest.mark.parametrize("side", ["y ~ a + {}", "{} ~ a"])
@pytest.mark.parametrize(
    "code",
    [
        "open({path!r}, 'w')",
        "I(open({path!r}, 'w'))",
        "{{a.to_csv({path!r})}}",
        "np.savetxt({path!r}, a)",
        "log(a, where=[open({path!r}, 'w') for i in a])",
        "C(kind, `open`({path!r}, 'w'))",
        "I((lambda: open({path!r}, 'w'))())",
    ],
)
def test_a_stored_formula_runs_nothing_else(code, side, tmp_path):
    path = tmp_path / "written"
    stored = json.loads(json.dumps(fitted("y ~ a + kind")[0].to_json()))
    with pytest.raises(ValueError, match="may not contain"):
        read(Formula.from_json(stored | {"text": side.format(code.format(path=str(path)))}), DATA)
    assert not path.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ I(a * 9**9**9)", "may not contain"),
        ("y ~ poly(a, 1000000000)", "limit is 200"),
        ("y ~ (a + dose)**99", "fourth power"),
        ("y ~ missing", "'missing'"),
        ("a + dose", "one response"),
        ("y ~ a + (1 | kind)", "groups="),
        ("y ~ I(a * 9**(9 is 9))", "may not contain"),
        ("y ~ I(a + 9**9**(9 + (a in [1])))", "may not contain"),
        ("y ~ I(a << 9)", "may not contain"),
        ("y ~ a + offset(log(dose))", "exposure="),
        ("y ~ log(a, dose)", "too many arguments"),
        ("y ~ I(kind == 'Low')", "cannot tell"),
        ("y ~ I(kind == 'middle')", "'middle' is not among the levels"),
        ("y ~ C(dose, levels=[2, 5])", "lacks '10'"),
        ("y ~ I(a > (2 & dose))", "take booleans"),
        ("y ~ log(yield)", "backticks"),
        ("y ~ log(a - 3)", r"log\(a - 3\) is nan in row \d"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ValueError, match=message):
        fitted(text)


def design_of(text, training, new=None):
    """The columns after the intercept, and their names, through a formula that was stored."""
    formula = Formula.fit(text, read_frame({"y": np.zeros(6), **training}), (), classes=False)
    read(formula, training)
    stored = Formula.from_json(decode_spec(encode_spec(formula.to_json())))
    design, names, *_ = read(stored, new or training)
    return design[:, 1:].T.tolist(), names[1:]


FIRST, SECOND, THIRD = np.tile(np.eye(3), 2).tolist()


@pytest.mark.parametrize(
    ("term", "levels", "expected"),
    [
        ("I(k == '1')", ["1", "2", "3"], [FIRST]),
        ("I(k == '1')", pd.Categorical(["1", "2", "3"]), [FIRST]),
        ("I(k == 1)", pd.Categorical(["1", "2", "3"]), [FIRST]),
        ("I(k == 1)", pd.Categorical([-1, 0, 1]), [THIRD]),
        ("I(k == -1)", pd.Categorical([-1, 0, 1]), [FIRST]),
        ("I(k == 0.1)", pd.Categorical(np.float32([0.1, 0.2, 1])), [FIRST]),
        ("I(k == 0.1)", np.float32([0.1, 0.2, 1]), [FIRST]),
        ("I(k == True)", pd.Categorical([False, True, False]), [SECOND]),
        ("I(k == '(0, 1]')", ["(0, 1]", "it's", "`"], [FIRST]),
        (
            "I(k > 'low')",
            pd.Categorical(["low", "high", "none"], ["none", "low", "high"]),
            [SECOND],
        ),
        ("I(k > 2)", pd.Categorical([10, 2, 1]), [FIRST]),
        ("I(~k)", [True, True, False], [THIRD]),
        ("I((k > 0) + (k > 1))", [0, 1, 2], [[0, 1, 2] * 2]),
        ("C(k, contr.treatment(0))", [-1, 0, 1], [FIRST, THIRD]),
        ("C(k, Treatment(0.5))", [0.25, 0.5, 1.0], [FIRST, THIRD]),
        ("C(k, contr.treatment(True))", [True, False, True], [SECOND]),
        ("C(k, levels=[1, 0, -1])", [-1, 0, 1], [SECOND, FIRST]),
    ],
)
def test_levels_are_found_by_value(term, levels, expected):
    assert design_of(f"y ~ {term}", {"k": pd.Series(levels)[[0, 1, 2] * 2].array})[0] == expected


NAMES = [
    "Treatment",
    "µ",
    "μ",
    "a b",
    "a_b",
    "np",
    "g",
    "it's",
    'a "b"',
    "भार",
    "yield",
    2020,
    "a)",
]


@given(st.permutations(NAMES))
def test_a_column_may_have_any_name(names):
    text = "y ~ center({0} / ({0} + {1})) + scale({1} * ({2} == 'a\"')) + C({2}) + I({0} - {1}**2)"
    cells = [DATA["a"][:6], DATA["b c"][:6], pd.Series(['a"', "b"] * 3)]

    def design(names):
        table = dict(zip(names, cells, strict=True))
        written = [f"`{name}`" for name in names]
        return design_of(text.format(*written), table, {k: v[:2] for k, v in table.items()})[0]

    assert design(names[:3]) == design(["p", "q", "r"])
    ratio = cells[0] / (cells[0] + cells[1])
    np.testing.assert_allclose(design(names[:3])[0], (ratio - ratio.mean())[:2])


def test_names_in_any_script_need_no_backticks():
    table = {"µ": np.arange(6), "भार": np.ones(6), "Treatment": ["a", "b"] * 3}
    design, names = design_of("y ~ I(µ**2) + भार + C(Treatment, Treatment('b'))", table)
    assert design == [[0, 1, 4, 9, 16, 25], [1] * 6, [1, 0] * 3]
    assert names == ["I(µ ** 2)", "भार", "C(Treatment, Treatment('b'))[T.a]"]


def test_every_librarys_categorical_keeps_its_order():
    levels, cells = ["low", "mid", "high"], ["high", "low", "mid"] * 2
    arrow = pa.array(pd.Categorical(cells, levels))
    for column in (
        pl.Series(cells, dtype=pl.Enum(levels)),
        pd.Series(pd.arrays.ArrowExtensionArray(arrow)),
        pa.chunked_array([arrow]),
    ):
        assert design_of("y ~ k", {"k": column}) == ([THIRD, FIRST], ["k[T.mid]", "k[T.high]"])


def test_a_spline_goes_on_past_the_training_range():
    x = np.arange(6.0)
    near, _ = design_of("y ~ bs(x, df=4)", {"x": x}, {"x": [5 - 1e-4, 5, 5 + 1e-4]})
    np.testing.assert_allclose(np.diff(near, 2), 0, atol=1e-7)
    assert np.abs(np.diff(near)).max() > 1e-5


def test_a_stored_transform_never_learns_again():
    stored = json.loads(json.dumps(fitted("y ~ a")[0].to_json())) | {"text": "y ~ center(a)"}
    with pytest.raises(ValueError, match=r"what center\(a\) learned"):
        read(Formula.from_json(stored), DATA)


def test_what_format_1_learned_is_found_under_its_names():
    formula, (design, *_) = fitted("y ~ center(`b c` / (`b c` + a))")
    stored = json.loads(bytes(encode_spec(formula.to_json())))
    [learned] = stored["state"].values()
    stored["state"] = {
        "center(b_c / (b_c_abcefghikl + a))": learned,
        "center(b_c / (b_c_mnopqrstuv + a))": learned | {"center": 0.0},
    }
    spec = decode_spec(encode_spec({"format": 1, "kind": "", "formula": stored}))
    np.testing.assert_allclose(read(Formula.from_json(spec["formula"]), DATA[:2])[0], design[:2])
