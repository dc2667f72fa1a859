import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdpzoo.data.rounding import measure

SMOOTH = np.random.default_rng(0).normal(170, 9, 500)
HEIGHTS = 5 * np.round(SMOOTH / 5)


@pytest.mark.parametrize(
    ("column", "step"),
    [
        (SMOOTH, 0),
        (HEIGHTS, 5),
        (np.r_[HEIGHTS, SMOOTH[:60]], 5),
        ((HEIGHTS / 100).astype("float32"), 0.05),
    ],
)
def test_the_rounding_step_is_found(column, step):
    assert measure(column).resolution == pytest.approx(step, rel=1e-4)


def test_one_heap_is_no_grid():
    assert measure(np.r_[np.zeros(300), np.full(300, 400.0), SMOOTH]).resolution < 0.1


@given(st.floats(1e-6, 1e6), st.floats(-1e3, 1e3))
def test_lengths_follow_the_units(factor, shift):
    before, after = measure(HEIGHTS), measure((HEIGHTS + shift) * factor)
    assert np.array(after[1:]) == pytest.approx(factor * np.array(before[1:]))
