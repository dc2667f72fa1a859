"""Results that a release saved still open, say what they said, and go on."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.saved.cases import CASES, answers

FOLDER = Path(__file__).parent / "0.2.0"

pytestmark = pytest.mark.filterwarnings("ignore::hdpzoo.ConvergenceWarning")


@pytest.mark.parametrize("case", CASES)
def test_the_answers_are_the_releases(case):
    found = answers(case, xr.load_datatree(FOLDER / f"{case}.nc"))
    for question, answer in json.loads((FOLDER / f"{case}.json").read_text()).items():
        if np.asarray(answer).dtype.kind == "f":
            np.testing.assert_allclose(found[question], answer, 1e-6, 1e-12, err_msg=question)
        else:
            assert found[question] == answer, question
