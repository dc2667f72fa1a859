"""Formulas: what they make of a table, what survives storage, and what they may not run."""

import json

import numpy as np
import pandas as pd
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
        ("y ~ log(a - 3)", r"log\(a - 3\) is nan in row \d"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(ValueError, match=message):
        fitted(text)
