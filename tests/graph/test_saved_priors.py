"""A run goes on only under the prior that it was fitted with."""

import re
from pathlib import Path

import pymc as pm
import pytest
import xarray as xr

import hdpzoo as hz
from hdpzoo.families import gaussian
from hdpzoo.families.product import Product
from hdpzoo.graph.saved_priors import UNSAVED
from hdpzoo.models.hmm import model as hmm
from hdpzoo.stats.fit import Fit
from tests.fits import sample
from tests.models.zoo import MODELS, TABLE

SAVED = Path(__file__).parents[1] / "saved" / "format_1"
SHORT = {"draws": 2, "tune": 0}


def build(name, like=None, **options):
    size = like and like.posterior.sizes.get("component")
    return MODELS[name].factory(
        MODELS[name].data, **{"truncation": size} if size else {}, **options
    )


def go_on(idata, model):
    hz.CRFGibbs(model=model, start_from=idata)


def advice(idata, model):
    """The options that the refusal says to pass."""
    with pytest.raises(ValueError, match="cannot be continued") as refusal:
        go_on(idata, model)
    code = re.search(r"Pass (\w+=.*[)}])[.,]", str(refusal.value))[1]
    return eval(f"dict({code})")


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("dp_mixture", pm.Gamma.dist(2, 4.1)),
        ("hdp_mixture", pm.Exponential.dist(3)),
        ("hdp_topics", pm.HalfNormal.dist(2)),
        ("dp_glm", pm.InverseGamma.dist(3, 2)),
        ("hdp_ngram", pm.Uniform.dist(1, 3)),
        ("hdp_hmm", pm.LogNormal.dist(-1, 0.5)),
    ],
)
def test_the_refusal_gives_the_prior_to_pass(name, prior):
    idata = sample(build(name, concentration=prior), **SHORT)
    go_on(idata, build(name, idata, **advice(idata, build(name, idata))))


def test_a_prior_without_a_plain_name_is_described():
    prior = pm.Truncated.dist(pm.Normal.dist(5, 1), lower=1)
    with pytest.raises(ValueError, match=r"median 5, and 90% of its mass from 3\.3\d* to 6"):
        go_on(sample(build("hdp_ngram", concentration=prior), **SHORT), build("hdp_ngram"))


@pytest.mark.parametrize("family", [hz.MvNormal(df=9), "normal"])
def test_the_refusal_gives_the_family_to_pass(family):
    idata = sample(build("dp_mixture", family=family), **SHORT)
    go_on(idata, build("dp_mixture", idata, **advice(idata, build("dp_mixture", idata))))


def test_the_prior_of_an_enclosing_models_variable_counts():
    def enclosed(rate):
        with pm.Model() as parent:
            hz.dp_mixture(TABLE, concentration=pm.Gamma("c", 2, rate), truncation=20)
        return parent

    model = enclosed(1)
    idata = sample(model, **SHORT, step=pm.Slice([model["c"]], model=model))
    go_on(idata, enclosed(1))
    with pytest.raises(ValueError, match="its prior of `c` was"):
        go_on(idata, enclosed(2))
    with pytest.raises(ValueError, match="Pass as `concentration` the variable"):
        go_on(idata, hz.dp_mixture(TABLE, truncation=20))


def test_a_changed_default_cannot_pass_unnoticed(monkeypatch):
    def with_a_new_setting(product, to_json=Product.to_json):
        stored = to_json(product)
        stored["blocks"][0]["settings"]["shrinkage"] = 0.5
        return stored

    idata = sample(build("hdp_hmm"), **SHORT)
    for owner, name, changed, message in [
        (hmm, "stickiness_prior", lambda: pm.Beta.dist(9, 1), r"stickiness=pm.Beta.dist\(1, 1\)"),
        (gaussian, "SCALE_PRIOR_SIGMA", 0.7, "its prior of `mean_strength` was"),
        (Product, "to_json", with_a_new_setting, "shrinkage=None"),
    ]:
        with monkeypatch.context() as patch, pytest.raises(ValueError, match=message):
            patch.setattr(owner, name, changed)
            go_on(idata, build("hdp_hmm", idata))


@pytest.mark.parametrize("name", ["dp_mixture", "hdp_mixture"])
def test_the_first_formats_quantiles_are_compared(name):
    idata = xr.load_datatree(SAVED / f"{name}.nc")
    other = build(name, idata, concentration=pm.Gamma.dist(3, 1))
    go_on(idata, build(name, idata, **advice(idata, other)))


@pytest.mark.filterwarnings("error:This result does not record")
@pytest.mark.parametrize("name", ["hdp_topics", "hdp_ngram", "hdp_hmm"])
def test_where_the_first_format_has_no_prior_its_default_is_expected(name):
    idata = xr.load_datatree(SAVED / f"{name}.nc")
    defaults = UNSAVED[Fit(idata).kind]
    options = {key: eval(code) for key, code in defaults.items() if key in idata.posterior}
    go_on(idata, build(name, idata, **options))
    with pytest.raises(UserWarning, match=re.escape(f"concentration={defaults['concentration']}")):
        go_on(idata, build(name, idata, concentration=pm.Gamma.dist(3, 1)))
