"""A label that comes as dummies is modelled as that label."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdpzoo as hz
from hdpzoo.data.dummies import find_dummies
from tests.fits import blobs, sample
from tests.proofs import canonical

POINTS, TRUTH = blobs([[0, 0], [8, 3]], [100, 100])
TABLE = pd.DataFrame(POINTS, columns=["a", "b"])
TABLE["label"] = np.random.default_rng(0).choice(list("pqrs"), 200)


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_make_no_clusters_of_their_own(drop_first):
    data = pd.get_dummies(TABLE, drop_first=drop_first)
    idata = sample(hz.dp_mixture(data))
    assert canonical(hz.partition(idata)) == canonical(TRUTH)
    as_text = hz.log_density(sample(hz.dp_mixture(TABLE)), TABLE)
    assert np.abs(hz.log_density(idata, data) - as_text).mean() < 0.03
    with pytest.raises(ValueError, match=r"'label_s' has 1 in row 0.*'bernoulli'"):
        hz.log_density(idata, data.assign(label_r=True, label_s=True))


def test_a_regression_takes_dummies_as_one_covariate_and_predicts_at_any_values():
    data = pd.get_dummies(TABLE, drop_first=True)
    idata = sample(hz.dp_glm("b ~ .", data), crf_gibbs={"sweeps": 2})
    assert canonical(hz.partition(idata)) == canonical(TRUTH)
    assert np.isfinite(hz.predict(idata, data.assign(label_r=True, label_s=True))).all()


@given(st.integers(0, 1000), st.booleans(), st.permutations(range(9)))
def test_dummies_are_found_in_any_order(seed, has_holes, order):
    rng = np.random.default_rng(seed)
    first, second = np.eye(4)[rng.integers(4, size=300)], np.eye(4)[rng.integers(4, size=300), 1:]
    first[: 20 * has_holes] = np.nan
    values = np.hstack([first, second, rng.random((300, 2)) < 0.3])[:, order]
    found = sorted(sorted(order[j] for j in label) for label in find_dummies(values))
    assert found == [[0, 1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(("shape", "rate"), [((100, 300), 0.02), ((10, 6), 0.2), ((500, 40), 0.05)])
def test_rare_answers_are_seldom_taken_for_dummies(shape, rate):
    rng = np.random.default_rng(0)
    assert sum(bool(find_dummies(1.0 * (rng.random(shape) < rate))) for _ in range(40)) <= 2
