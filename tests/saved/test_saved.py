"""Results that a release saved still open, say what they said, and go on."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hdpzoo as hz
from tests.saved.cases import CASES, answers

FOLDER = Path(__file__).parent / "0.2.0"
CHANGED_DEFAULTS = {
    "mixture": {"family"},
    "mixture_of_dummies": {"family"},
    "regression": {"bounds", "family", "orthogonal"},
    "hmm": {"family"},
}

pytestmark = pytest.mark.filterwarnings("ignore::hdpzoo.ConvergenceWarning")


@pytest.mark.parametrize("case", CASES)
def test_the_answers_are_the_releases(case):
    found = answers(case, xr.load_datatree(FOLDER / f"{case}.nc"))
    for question, answer in json.loads((FOLDER / f"{case}.json").read_text()).items():
        if np.asarray(answer).dtype.kind == "f":
            np.testing.assert_allclose(found[question], answer, 1e-6, 1e-12, err_msg=question)
        else:
            assert found[question] == answer, question


@pytest.mark.parametrize("case", CASES)
def test_a_run_goes_on_under_its_own_prior_with_what_the_refusals_say_to_pass(case):
    idata, options = xr.load_datatree(FOLDER / f"{case}.nc"), {}
    while True:
        try:
            whole = hz.resume(idata, CASES[case].build(**options), draws=3, cores=1, quiet=True)
            break
        except ValueError as refusal:
            if case == "linear":
                assert "sample again" in str(refusal)
                return
            code = re.search(r"Pass (\w+=(?:\{.*\}|\w+))", str(refusal))[1]
            advice = eval(f"dict({code})", {"hz": hz})
            assert advice.keys().isdisjoint(options)
            options |= advice
    assert whole.posterior.sizes["draw"] == 33
    assert options.keys() == CHANGED_DEFAULTS.get(case, set())
