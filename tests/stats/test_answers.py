"""Each answer is judged by its own draws."""

import warnings
from functools import cache

import numpy as np
import pytest

import hdpzoo as hz
from hdpzoo.graph import resume
from tests.fits import sample
from tests.models.zoo import MODELS, TABLE, TEXTS

pytestmark = pytest.mark.filterwarnings("error::hdpzoo.ConvergenceWarning")
QUIET = {"cores": 1, "quiet": True, "random_seed": 0}
# For each model, a function of its densities, and one of its clusters.
ASKED = {name: (lambda idata: hz.log_density(idata, TABLE), hz.partition) for name in MODELS} | {
    "hdp_topics": (lambda idata: hz.perplexity(idata, TEXTS), hz.top_words),
    "hdp_ngram": (hz.language_model,),
}


@cache
def built(name):
    return MODELS[name].factory(MODELS[name].data)


@cache
def fitted(name):
    return sample(built(name), draws=1000, tune=None)


def spoiled(name, group, variable, change):
    idata = fitted(name).copy(deep=True)
    draws = idata[group][variable].values
    draws[0] = change(draws[0])
    return idata


@pytest.mark.parametrize("name", MODELS)
def test_a_default_run_answers_without_a_warning_and_a_short_one_does_not(name):
    for function in ASKED[name]:
        function(fitted(name))
        with pytest.warns(hz.ConvergenceWarning, match="The answer of") as caught:
            function(short(name))
        assert [warning.filename for warning in caught] == [__file__]


@cache
def short(name):
    return sample(built(name), draws=20, tune=10)


def test_stuck_inner_counts_leave_the_answers_trusted():
    idata = spoiled("dp_mixture", "sample_stats", "n_clusters", lambda counts: counts + 3)
    hz.log_density(idata, TABLE), hz.clusters(idata), hz.plot_density(idata)
    trusted = "predictions can be trusted. So can the clusters.*inner counts.*n_clusters"
    with pytest.warns(hz.ConvergenceWarning, match=trusted):
        hz.summary(idata)
    with pytest.warns(hz.ConvergenceWarning, match="`plot_n_clusters`.*n_clusters"):
        hz.plot_n_clusters(idata)


@pytest.mark.parametrize(
    ("name", "variable"),
    [("dp_mixture", "mu"), ("hdp_hmm", "mu"), ("dp_glm", "scaled_coefficients")],
)
def test_chains_that_predict_differently_are_warned_of_where_that_matters(name, variable):
    idata = spoiled(name, "posterior", variable, lambda values: values + 0.3)
    hz.partition(idata)
    with pytest.warns(hz.ConvergenceWarning, match="`log_density`.*row"):
        hz.log_density(idata, TABLE)
    with pytest.warns(hz.ConvergenceWarning, match="^The clusters can be trusted"):
        hz.summary(idata)


def answer_rows(name, stem):
    with warnings.catch_warnings(action="ignore"):
        table = hz.summary(fitted(name), round_to="none")
    assert table.index[: len(table.attrs["answers"])].tolist() == table.attrs["answers"]
    own = table[table.index.str.startswith(f"{stem}[row")]
    return own, TABLE.iloc[[int(label[:-1].split()[1]) for label in own.index]]


def test_the_rows_are_what_they_say():
    own, rows = answer_rows("dp_mixture", "log_density")
    expected = np.log(hz.density(fitted("dp_mixture"), rows)).mean(["chain", "draw"])
    np.testing.assert_allclose(own["mean"], expected, atol=0.01)
    own, rows = answer_rows("dp_glm", "prediction")
    assert (abs(own["mean"] - hz.predict(fitted("dp_glm"), rows)) < 0.3 * own["sd"]).all()


def test_resume_goes_on_until_the_answers_pass_and_no_further():
    whole = hz.resume(short("dp_mixture"), built("dp_mixture"), draws="auto", **QUIET)
    hz.summary(whole)
    again = hz.resume(whole, built("dp_mixture"), draws="auto", **QUIET)
    assert again.posterior.sizes["draw"] == whole.posterior.sizes["draw"] >= 1000


def test_resume_stops_at_its_cap_and_says_so(monkeypatch):
    monkeypatch.setattr(resume, "AUTO_FEWEST", 2)
    start = short("dp_mixture").isel(draw=slice(5))
    with pytest.warns(hz.ConvergenceWarning, match="stopped at 50 draws; its cap was 50"):
        whole = hz.resume(start, built("dp_mixture"), draws="auto", **QUIET)
    assert whole.posterior.sizes["draw"] == 50
