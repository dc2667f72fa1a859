"""The default priors are weak in every direction of the design."""

import formulaic
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hdpzoo as hz
from hdpzoo.families.regression_base import RESPONSE, TERMS
from hdpzoo.models.regression.model import _Options, _prepare
from tests.fits import flat, sample
from tests.proofs import assert_means

rng = np.random.default_rng(0)
N = 200
DATA = pd.DataFrame({"year": rng.integers(2015, 2025, N), "g": rng.choice(["a", "b"], N)})
DATA["noise"], DATA["many"] = rng.normal(size=N), np.arange(N) % 80
T = DATA["year"] - 2020
CROSSED = np.where(DATA["g"] == "a", -0.5, 0.5) * T
CASES = {
    "crossed": ("year * g", CROSSED + 0.3 * DATA["noise"]),
    "square": ("year + I(year**2)", 0.2 * T**2 + 0.3 * DATA["noise"]),
    "no intercept": ("0 + C(g)", 1000 + (DATA["g"] == "a") + 0.3 * DATA["noise"]),
    "quiet": ("year * g", CROSSED + 0.0003 * DATA["noise"]),
}
LINEAR = CASES | {
    "silent": ("year", T + 1e-9 * DATA["noise"]),
    "many terms": ("C(many)", DATA["noise"]),
}


def least_squares(terms, y):
    """The estimates, their standard errors, the noise, and its degrees of freedom."""
    design = formulaic.model_matrix(terms, DATA).to_numpy(float)
    q, r = np.linalg.qr(design)
    df = N - design.shape[1]
    noise = np.linalg.norm(y - q @ (q.T @ y)) / np.sqrt(df)
    return np.linalg.solve(r, q.T @ y), noise * np.linalg.norm(np.linalg.inv(r), axis=1), noise, df


@pytest.mark.parametrize("case", LINEAR)
def test_one_line_has_the_estimates_and_intervals_of_least_squares(case):
    terms, y = LINEAR[case]
    idata = sample(hz.bayesian_linear(f"y ~ {terms}", DATA.assign(y=y)), draws=2000)
    estimates, errors, noise, df = least_squares(terms, y.to_numpy())
    scores = ((flat(idata.posterior["coefficients"]) - estimates) / errors)[:, -4:]
    assert_means(scores, 0.0)
    assert_means(np.abs(scores) < stats.t.ppf(0.9, df), 0.8)
    assert_means(df * (noise / flat(idata.posterior["noise"])) ** 2 < stats.chi2.ppf(0.3, df), 0.3)


@pytest.mark.parametrize("case", CASES)
def test_local_lines_find_a_line_that_is_global(case):
    terms, y = CASES[case]
    idata = sample(hz.dp_glm(f"y ~ {terms}", DATA.assign(y=y)), crf_gibbs={"sweeps": 2})
    estimates, errors, noise, _ = least_squares(terms, y.to_numpy())
    table = hz.clusters(idata)
    found = np.average(table.filter(like="coefficients"), axis=0, weights=table["size"])
    assert (np.abs(found - estimates) < 3 * errors).all()
    line = formulaic.model_matrix(terms, DATA) @ estimates
    assert np.std(hz.predict(idata) - line) < noise / 4
    bounds = hz.predict_quantiles(idata, DATA, stats.norm.cdf([-1, 1]))
    assert np.median(np.diff(bounds)) / 2 == pytest.approx(noise, rel=0.2)


@pytest.mark.parametrize("terms", ["year * g", "0 + g + year:g"])
def test_counts_on_calendar_years(terms):
    rates = 300 * np.exp(0.2 * CROSSED)
    data = DATA.assign(y=np.random.default_rng(1).poisson(rates))
    idata = sample(hz.dp_glm(f"y ~ {terms}", data, response="poisson"), crf_gibbs={"sweeps": 1})
    np.testing.assert_allclose(hz.predict(idata), rates, rtol=0.05)


@pytest.mark.parametrize("is_local", [True, False])
@pytest.mark.parametrize("terms", ["x * g + I(x**2)", "0 + x + g", "x * z", "bs(x, df=4) + z"])
@given(origin=st.floats(-3000, 3000), log_unit=st.floats(-20, 20))
def test_a_covariates_origin_and_unit_change_nothing_that_is_sampled(
    terms, is_local, origin, log_unit
):
    def table(x):
        data = DATA.assign(x=x, z=np.cos(np.arange(N)), y=CROSSED + DATA["noise"])
        task = _prepare(f"y ~ {terms}", data, _Options("normal"), is_local)
        response = task.product.blocks[-1]
        rows = task.values[:, response.positions]
        return np.r_[rows[:, RESPONSE], rows[:, TERMS:].ravel(), response.layout.prior.ravel()]

    x = T + np.sin(np.arange(N))
    np.testing.assert_allclose(table((x + origin) * np.exp(log_unit)), table(x), atol=1e-6)


def test_terms_that_repeat_others_leave_the_predictions_alone():
    data = DATA.assign(y=T + DATA["noise"], twice=2 * DATA["year"] + 1, one=1.0)
    idata = sample(hz.bayesian_linear("y ~ year + twice + one", data), draws=1000)
    estimates, _, noise, _ = least_squares("year", data["y"].to_numpy())
    np.testing.assert_allclose(
        hz.predict(idata), estimates[0] + estimates[1] * DATA["year"], atol=0.02
    )
    assert idata.posterior["noise"].mean() == pytest.approx(noise, rel=0.02)


def test_a_flat_prior_refuses_new_rows_that_are_too_few_for_it():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=list("yab"))
    model = hz.bayesian_linear("y ~ a + b", data)
    pm.set_data(hz.new_data(model, data[:3]), model=model)
    with pytest.raises(ValueError, match="3 rows cannot determine 3 coefficients"):
        hz.CRFGibbs(model=model)
