"""The mixture as a citizen of PyMC and ArviZ."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data
from scipy import stats
from scipy.special import expit, logsumexp

import hdpzoo as hz
from tests.fits import blobs, flat, galaxies, sample
from tests.proofs import assert_means

DATA, _ = blobs([-6, 6], 15)


def test_logp_is_the_stick_breaking_density():
    model = hz.dp_mixture(DATA, family=hz.Normal(1, 0.1, 3, 2), discount=0.3, truncation=12)
    rng = np.random.default_rng(0)
    point = {
        name: rng.normal(size=np.shape(value)) for name, value in model.initial_point().items()
    }
    concentration, sticks = np.exp(point["concentration_log__"]), expit(point["sticks"])
    mu, variance = point["mu"][:, 0], np.exp(point["sigma_logexcess__"][:, 0])
    weights = np.r_[sticks, 1] * np.cumprod(np.r_[1, 1 - sticks])
    terms = [
        stats.gamma.logpdf(concentration, 2, scale=1 / 4) + np.log(concentration),
        stats.beta.logpdf(sticks, 0.7, concentration + 0.3 * np.arange(1, 12))
        + np.log(sticks * (1 - sticks)),
        stats.invgamma.logpdf(variance, 3, scale=2) + np.log(variance),
        stats.norm.logpdf(mu, 1, np.sqrt(variance / 0.1)),
        logsumexp(stats.norm.logpdf(DATA[:, None], mu, np.sqrt(variance)), b=weights, axis=1),
    ]
    assert model.compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(sum(map(np.sum, terms)))


def test_prior_predictive_has_the_expected_number_of_clusters():
    model = hz.dp_mixture(np.linspace(0, 1, 50), concentration=1)
    prior = pm.sample_prior_predictive(4000, model=model, random_seed=0)
    assert prior.prior_predictive["y"].dims == ("chain", "draw", "row")
    occupied = (1 - (1 - flat(prior.prior["weights"])) ** 50).sum(axis=1)
    assert_means(occupied, (1 / np.arange(1, 51)).sum())


def test_predictive_checks_and_model_comparison():
    model = hz.dp_mixture(galaxies())
    idata = sample(model, draws=500)
    pm.sample_posterior_predictive(
        idata, model=model, extend_inferencedata=True, progressbar=False, random_seed=0
    )
    below = flat(idata.posterior_predictive["y"] < 15).mean(axis=1)
    weights, mu, sigma = (
        flat(idata.posterior[name]).squeeze() for name in ("weights", "mu", "sigma")
    )
    assert_means(below - (weights * stats.norm.cdf(15, mu, sigma)).sum(axis=1), 0)
    az.plot_ppc_dist(idata, num_samples=5)
    assert "mu[0, x]" in az.summary(idata, var_names="mu").index

    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    in_sample = np.exp(idata.log_likelihood["y"]).mean(["chain", "draw"])
    assert np.log(in_sample.values) == pytest.approx(hz.log_density(idata, galaxies()), abs=1e-3)
    with pm.Model(coords={"row": range(82)}) as single:
        pm.Normal("y", pm.Normal("mu", 20, 10), 4.5, observed=galaxies(), dims="row")
        baseline = sample(single, step=pm.Slice())
        pm.compute_log_likelihood(baseline, progressbar=False)
    assert az.compare({"single": baseline, "mixture": idata}).index[0] == "mixture"


def test_a_grouped_table_of_every_type_goes_through_pymc():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"]).assign(
        visits=rng.poisson(3, 30), yes=rng.random(30) < 0.5, colour=rng.choice(["r", "g", "b"], 30)
    )
    table.loc[0, "a"] = table.loc[1, "colour"] = np.nan
    model = hz.hdp_mixture(table, np.arange(30) % 3, family={"visits": "poisson"})
    idata = sample(model, draws=50)
    assert {"mu", "cov", "rate", "bernoulli_p", "categorical_p"} < set(idata.posterior)
    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    # Without `leftover_mass`, the results take the last atom as drawn, as PyMC does.
    plain = idata.copy()
    plain["sample_stats"] = idata.sample_stats.to_dataset().drop_vars(["leftover_mass", "overflow"])
    ours = np.log(hz.density(plain, table, np.arange(30) % 3))
    assert idata.log_likelihood["y"].values == pytest.approx(ours.values, abs=1e-6)
    drawn = pm.sample_posterior_predictive(
        idata, model=model, progressbar=False
    ).posterior_predictive["y"]
    assert set(np.unique(drawn.sel(column="colour"))) == {0, 1, 2}
    assert set(np.unique(drawn.sel(column="yes"))) == {0, 1}


def test_the_step_reads_data_that_was_set_or_observed_later():
    model = hz.dp_mixture(DATA)
    other, _ = blobs([-12, 0, 12], 10)
    assert hz.partition(sample(pm.observe(model, {"y": other}))).max() == 2
    pm.set_data({"data": other[:20]}, model=model)
    assert np.bincount(hz.partition(sample(model))).tolist() == [10, 10]
    pm.set_data({"data": np.r_[other[:19], np.inf]}, model=model)
    with pytest.raises(ValueError, match="inf in row 19"):
        sample(model)


def test_a_hyperparameter_can_be_fixed_later():
    model = freeze_dims_and_data(pm.do(hz.dp_mixture(DATA), {"concentration": 30.0}))
    assert sample(model).sample_stats["n_clusters"].mean() > 10


def with_potential(model):
    with model:
        pm.Potential("tilt", model["mu"].sum())
    return model


def with_second_likelihood(model):
    with model:
        pm.Normal("more", model["weights"][0], observed=0.3)
    return model


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (with_potential, "`tilt` also depends on `mu`"),
        (with_second_likelihood, "`more` also depends on `sticks`"),
        (lambda model: pm.do(model, {"mu": np.zeros((9, 1))}), "`mu` has been fixed"),
        (lambda model: pm.do(model, {"weights": np.ones(9) / 9}), "no longer depend on `sticks`"),
    ],
)
def test_the_step_refuses_a_model_that_it_would_get_wrong(change, reason):
    with pytest.raises(ValueError, match=rf"{reason}.*step=pm\.NUTS\(\)"):
        sample(change(hz.dp_mixture(DATA, truncation=9)))


def test_step_options_and_the_progress_bar(capsys):
    with pm.Model() as parent:
        pm.Normal("other")
        hz.dp_mixture(np.linspace(0, 1, 200), concentration=1)
        step = hz.CRFGibbs(sweeps=3, initial_clusters=100)
        assert parent.rvs_to_values[parent["other"]] not in step.vars
        steps = [step, pm.Slice([parent["other"]])]
        idata = sample(parent, step=steps, tune=0, draws=5, quiet=False, progressbar=True)
    assert (idata.sample_stats["sweeps"] == 3).all()
    assert (idata.sample_stats["n_clusters"][:, 0] > 25).all()
    assert "Clu" in capsys.readouterr().out
    with pytest.raises(ValueError, match="`sweeps`"):
        sample(hz.dp_mixture(DATA), crf_gibbs={"sweeps": 0})


def test_chains_start_on_both_sides_of_the_posterior():
    model = hz.dp_mixture(blobs(20 * np.arange(30), 10)[0])
    idata = sample(model, tune=0, draws=1, chains=4, crf_gibbs={"sweeps": 1})
    first = idata.sample_stats["n_clusters"].values[:, 0]
    assert first[::2].max() < 30 < first[1::2].min()
