"""The models as PyMC and ArviZ see them."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import hdpzoo as hz
from tests.fits import flat, sample
from tests.proofs import assert_means

UNCOMPILED = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}

rng = np.random.default_rng(0)
X = rng.uniform(8, 14, 80)
DATA = pd.DataFrame({"x": X, "y": 50 + 10 * np.abs(X - 11) + rng.normal(size=80)})
DATA["site"], DATA["time"] = np.tile(["a", "b"], 40), rng.uniform(1, 3, 80)
DATA["count"] = rng.poisson(DATA["time"] * np.exp(X / 2 - 4))
DATA["kind"] = np.array(["p", "q", "r"])[np.digitize(X + rng.normal(size=80), [10, 12])]


def test_bayesian_linear_matches_its_closed_form():
    precisions = {"noise": 0.02, "coefficient": 0.01}
    idata = sample(hz.bayesian_linear("y ~ x", DATA, precisions=precisions), draws=5000)
    design = np.column_stack([np.ones(80), X])
    covariance = np.linalg.inv(0.01 * np.eye(2) + 0.02 * design.T @ design)
    mean = 0.02 * covariance @ design.T @ DATA["y"]
    errors = flat(idata.posterior["coefficients"]) - mean
    assert_means(errors, 0.0)
    assert_means((errors[:, :, None] * errors[:, None]).reshape(-1, 4), covariance.ravel())

    point = np.array([1.0, 20.0])
    predictive = stats.norm(mean @ point, np.sqrt(50 + point @ covariance @ point))
    parts = [idata.isel(draw=slice(start, start + 100)) for start in range(0, 5000, 100)]
    new = {"x": [20.0], "y": [95.0]}
    assert_means([np.exp(hz.log_density(part, new)) for part in parts], predictive.pdf(95.0))
    assert hz.clusters(idata)["coefficients[x]"].item() == pytest.approx(
        errors.mean(0)[1] + mean[1]
    )


def test_bayesian_linear_by_default_is_close_to_least_squares():
    idata = sample(hz.bayesian_linear("y ~ x", DATA), draws=5000)
    line = stats.linregress(X, DATA["y"])
    errors = flat(idata.posterior["coefficients"]) - [line.intercept, line.slope]
    assert_means(errors, 0.0)
    assert errors[:, 1].std() == pytest.approx(line.stderr, rel=0.05)


def log_gates(draw, weights, x):
    return np.log(weights) + stats.norm.logpdf(x[:, None], draw["mu"].T, draw["sigma"].T)


CASES = {
    "normal": ("y", {"groups": "site"}),
    "poisson": ("count", {"response": "poisson", "exposure": "time"}),
    "categorical": ("kind", {}),
}


@pytest.mark.filterwarnings("error:.*(Potentials|frozen)", "ignore:divide by zero")
@pytest.mark.parametrize("case", CASES)
def test_likelihood_and_predictions_follow_from_the_documented_parameters(case):
    column, options = CASES[case]
    model = hz.dp_glm(f"{column} ~ x", DATA, **options)
    idata = sample(model, draws=400, chains=1, crf_gibbs={"sweeps": 1})
    pm.compute_log_likelihood(idata, model=model, **UNCOMPILED)
    assert list(idata.log_likelihood.data_vars) == ["y"]

    draw = idata.posterior.isel(chain=0, draw=0)
    weights = (
        draw["group_weights"].values[np.arange(80) % 2]
        if "groups" in options
        else draw["weights"].values
    )
    gates = log_gates(draw, weights, X)
    lines = draw["coefficients"].values @ np.array([np.ones(80), X])
    if case == "normal":
        own = stats.norm.logpdf(DATA["y"], lines, draw["noise"].values[:, None])
    elif case == "poisson":
        own = stats.poisson.logpmf(DATA["count"], np.exp(lines) * DATA["time"].values)
    else:
        shares = softmax(np.pad(lines, [(0, 0), (1, 0), (0, 0)]), axis=1)
        own = np.log(shares[:, pd.factorize(DATA["kind"], sort=True)[0], np.arange(80)])
    expected = logsumexp(gates + own.T, axis=1) - logsumexp(gates, axis=1)
    np.testing.assert_allclose(idata.log_likelihood["y"][0, 0], expected, atol=1e-8)

    new = pd.DataFrame({"x": [9.0, 11.0, 13.0], "site": ["a", "b", "new"], "time": [1.0, 2.0, 5.0]})
    with model:
        pm.set_data(hz.new_data(model, new))
        drawn = pm.sample_posterior_predictive(idata, predictions=True, random_seed=0, **UNCOMPILED)
        with pytest.raises(ValueError, match="row 0"):
            hz.CRFGibbs()
    drawn = flat(drawn.predictions["y"])
    if case == "categorical":
        assert_means(drawn == 1, hz.predict(idata, new).sel({"class": "q"}).values)
    else:
        median = hz.predict_quantiles(idata, new, 0.5).values[:, 0]
        margin = 4 * 0.5 / np.sqrt(len(drawn))
        assert ((drawn < median).mean(axis=0) < 0.5 + margin).all()
        assert ((drawn <= median).mean(axis=0) > 0.5 - margin).all()


def test_logp_holds_the_covariates_and_loo_prefers_the_local_model():
    models = {"local": hz.dp_glm("y ~ x", DATA), "global": hz.bayesian_linear("y ~ x", DATA)}
    fits = {name: sample(model) for name, model in models.items()}
    for name, idata in fits.items():
        pm.compute_log_likelihood(idata, model=models[name], **UNCOMPILED)
    assert az.compare(fits).index[0] == "local"

    model, draw = models["local"], fits["local"].posterior.isel(chain=0, draw=0)
    point = model.initial_point() | {
        "sticks": draw["sticks"].values,
        "mu": draw["mu"].values,
    }
    sigma = model.replace_rvs_by_values([model["sigma"]])[0]
    outputs = [model.logp([model["covariate_term"]]), sigma]
    options = {"inputs": model.value_vars, "on_unused_input": "ignore", "mode": "FAST_COMPILE"}
    found, sigma = model.compile_fn(outputs, **options)(point)
    gates = log_gates({"mu": draw["mu"].values, "sigma": sigma}, draw["weights"].values, X)
    assert found == pytest.approx(logsumexp(gates, axis=1).sum() + stats.norm.logpdf(0))


@pytest.mark.filterwarnings("error:.*(Potentials|frozen)")
def test_a_copy_has_the_logp_and_the_predictions_of_its_own_data():
    def logp(model):
        return model.compile_logp(mode="FAST_COMPILE")(point)

    model = hz.dp_glm("y ~ x", DATA, groups="site", concentration=1.0)
    copy, point = pm.do(model, {"concentration": 1.0}), model.initial_point()
    idata, before = sample(copy, draws=3, tune=0), logp(model)
    new = hz.new_data(model, DATA[1:30].assign(x=X[1:30] + 2))
    pm.set_data(new, model=copy)
    of_copy = logp(copy)
    assert logp(model) == before
    pm.set_data(new, model=model)
    assert of_copy == pytest.approx(logp(model))
    assert of_copy != pytest.approx(before)
    drawn = pm.sample_posterior_predictive(idata, model=copy, predictions=True, **UNCOMPILED)
    assert drawn.predictions["y"].shape == (2, 3, 29)


@pytest.mark.parametrize("case", CASES)
def test_the_graph_can_be_drawn(case):
    column, options = CASES[case]
    model = hz.dp_glm(f"{column} ~ x", DATA, **options)
    assert "covariate_term -> y" in pm.model_to_graphviz(model).source
