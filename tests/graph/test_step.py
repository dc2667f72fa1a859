"""Every model under PyMC's options and changes: right, or refused before the first draw."""

import pickle
from concurrent.futures import Executor
from functools import cache, partial

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.model.fgraph import clone_model
from pymc.model.transform.optimization import freeze_dims_and_data

import hdpzoo as hz
from hdpzoo.graph.options import UNREAD
from tests.fits import assert_same_run, sample
from tests.models.zoo import MODELS, TABLE, numbers

pytestmark = [
    pytest.mark.filterwarnings("ignore::hdpzoo.ConvergenceWarning", "ignore::FutureWarning"),
]
BUILDERS = {name: partial(entry.factory, entry.data) for name, entry in MODELS.items()}
BUILDERS["bayesian_linear"] = partial(hz.bayesian_linear, "b ~ a", TABLE)
every_model = pytest.mark.parametrize("name", BUILDERS)
nonparametric = pytest.mark.parametrize("name", MODELS)
SHORT = {"draws": 4, "tune": 0}


@cache
def built(name):
    """A model that the tests share, and so must not change."""
    return BUILDERS[name]()


def never(trace, draw):
    raise AssertionError("Sampling has begun.")


def other_data(name, model):
    if name in ("dp_glm", "bayesian_linear"):
        return hz.new_data(model, TABLE[::-1][:30])
    if name == "hdp_topics":
        return {"document_lengths": model["document_lengths"].get_value() + np.tile([5, -5], 6)}
    return {} if name == "hdp_ngram" else {"data": model["data"].get_value()[::-1] / 2}


@every_model
def test_a_step_follows_the_data_from_one_run_to_the_next(name):
    with pm.Model() as parent:
        options = {"concentration": 2 * pm.Data("outer", 0.5)} if name in MODELS else {}
        model = BUILDERS[name](**options)
    step = hz.CRFGibbs(model=parent)
    first = sample(parent, **SHORT, step=step)
    pm.set_data(other_data(name, model) | ({"outer": 4.0} if options else {}), model=parent)
    expected = sample(parent, **SHORT)
    assert not expected.posterior.equals(first.posterior)
    assert_same_run(sample(parent, **SHORT, step=step, cores=2, mp_ctx="fork"), expected)
    assert_same_run(sample(parent, **SHORT, step=step), expected)


def test_a_used_step_follows_a_fixed_value_under_spawn_and_sees_a_new_potential():
    model = hz.dp_mixture(TABLE, concentration=1.0)
    step = hz.CRFGibbs(model=model)
    going_on = hz.CRFGibbs(model=model, start_from=sample(model, **SHORT, step=step))
    pm.set_data({"concentration": 9.0}, model=model)
    spawned = sample(model, **SHORT, step=step, cores=2, mp_ctx="spawn")
    assert_same_run(spawned, sample(model, **SHORT))
    with pytest.raises(ValueError, match="changed since this step was built"):
        sample(model, step=going_on, callback=never)
    pm.Potential("tilt", model["mu"].sum(), model=model)
    with pytest.raises(ValueError, match="`tilt` also depends"):
        sample(model, step=step, callback=never)


@every_model
@pytest.mark.filterwarnings("ignore:Intervention expression")
def test_an_intervention_that_the_sampler_would_ignore_is_refused(name):
    model = built(name)
    own = [rv for rv in model.free_RVs if rv.name in UNREAD or rv.name in ("mu", "scaled_noise")]
    variables, point = [*model.deterministics, *own], model.initial_point()
    values = model.replace_rvs_by_values(variables)
    values = model.compile_fn(values, inputs=model.value_vars, on_unused_input="ignore")(point)
    for variable, value in zip(variables, values, strict=True):
        replacements = [value, variable + variable]
        if variable.name == "weights":
            replacements.append(pt.special.softmax(pt.concatenate([model["sticks"], [0.0]])))
        for replacement in replacements:
            with pytest.raises(ValueError, match="CRFGibbs cannot sample this model"):
                hz.CRFGibbs(model=pm.do(model, {variable: replacement}))
    for copy in (clone_model(model), freeze_dims_and_data(pm.do(model, {}))):
        hz.CRFGibbs(model=copy)


@pytest.mark.parametrize(
    ("name", "variable"), [("dp_glm", "inputs"), ("bayesian_linear", "weights")]
)
def test_a_change_to_data_that_the_fit_does_not_read_is_refused(name, variable):
    model = built(name)
    with pytest.raises(ValueError, match=f"Only `{variable}` has been changed"):
        hz.CRFGibbs(model=pm.do(model, {variable: 2 * model[variable].get_value()}))


@nonparametric
def test_each_chain_starts_from_its_initial_value(name):
    model, seen = built(name), []
    shape = model.initial_point()["concentration_log__"].shape
    step = hz.CRFGibbs(model=model, sweeps=1)
    [sampler] = step.samplers

    def advance(sweeps, given, advance=sampler.advance):
        seen.append(np.mean(given.get("concentration", np.nan)))
        return advance(sweeps, given)

    plain = sample(model, draws=2, tune=0, chains=3, step=step).posterior["concentration"]
    sampler.advance = advance
    starts = [
        {"concentration": np.full(shape, 50.0)},
        None,
        {"concentration_log__": np.ones(shape)},
    ]
    moved = sample(model, draws=2, tune=0, chains=3, step=step, initvals=starts)
    np.testing.assert_allclose(seen, [50, np.nan, np.nan, np.nan, np.e, np.nan])
    is_same = (moved.posterior["concentration"] == plain).values.reshape(3, -1).all(axis=1)
    assert is_same.tolist() == [False, True, False]


def test_the_models_own_initial_value_is_used_and_an_impossible_one_refused():
    model = hz.dp_mixture(TABLE)
    options = {"draws": 1, "tune": 0, "crf_gibbs": {"sweeps": 1}}
    plain = sample(model, **options)
    with pytest.raises(ValueError, match="`concentration` is outside its prior"):
        sample(model, initvals={"concentration": 1e30}, callback=never)
    model.set_initval(model["concentration"], 50.0)
    moved = sample(model, **options)
    assert moved.sample_stats["n_clusters"].min() > plain.sample_stats["n_clusters"].max()


@every_model
def test_an_initial_value_that_cannot_be_used_is_warned_about(name):
    model = built(name)
    last = model.free_RVs[-1]
    key = model.rvs_to_values[last].name
    with pytest.warns(UserWarning, match=rf"ignores the initial values of \['{last.name}'\]"):
        sample(model, **SHORT, initvals=[None, {key: model.initial_point()[key]}])


@pytest.mark.parametrize("name", ["hdp_topics", "hdp_ngram", "hdp_hmm"])
@pytest.mark.parametrize("group", ["log_likelihood", "log_prior"])
def test_a_density_that_the_trace_cannot_give_is_refused_first(name, group):
    with pytest.raises(ValueError, match=f"{group}.*would fail after sampling"):
        sample(built(name), idata_kwargs={group: True}, callback=never)


@pytest.mark.filterwarnings("ignore:`var_names` leaves out")
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"idata_kwargs": {"log_likelyhood": True}}, "would fail after sampling"),
        ({"idata_kwargs": {"coords": {"column": ["one"]}}}, "would fail after sampling"),
        ({"idata_kwargs": {"log_prior": True}, "var_names": ["mu"]}, "would fail after sampling"),
        ({"var_names": ["weights"], "compute_convergence_checks": True}, "no free variable"),
        ({"draws": 0}, "at least one draw"),
        ({"nuts_sampler": "nutpie"}, "another step sampler"),
    ],
    ids=str,
)
def test_other_options_that_would_lose_the_run(options, message):
    with pytest.raises(ValueError, match=message):
        sample(built("dp_mixture"), **options, callback=never)


def test_sample_on_refuses_before_it_submits():
    with pytest.raises(ValueError, match="would fail after sampling"):
        hz.sample_on(Executor(), built("hdp_topics"), idata_kwargs={"log_likelihood": True})
    with pytest.raises(ValueError, match="joins DataTrees"):
        hz.sample_on(Executor(), built("hdp_topics"), return_inferencedata=False)


@nonparametric
@pytest.mark.filterwarnings("error:`var_names` leaves out")
def test_results_work_from_the_names_that_are_not_warned_about(name):
    model = built(name)
    names = [v.name for v in model.unobserved_RVs if v.name not in UNREAD]
    assert np.isfinite(numbers(name, sample(model, **SHORT, var_names=names))).all()
    with pytest.raises(UserWarning, match=rf"leaves out \['{names[0]}'\]"):
        sample(model, var_names=names[1:], callback=never)


def test_a_multitrace_comes_with_the_way_back():
    model = built("hdp_topics")
    with pytest.warns(UserWarning, match=r"pm\.to_inference_data\(trace, model=model\)"):
        trace = sample(model, **SHORT, return_inferencedata=False)
    assert np.isfinite(numbers("hdp_topics", pm.to_inference_data(trace, model=model))).all()


@every_model
def test_a_model_can_be_drawn_and_says_how_to_save_it_and_its_draws(name):
    model = built(name)
    assert f"-> {model.observed_RVs[0].name}" in pm.model_to_graphviz(model).source
    with pytest.raises(pickle.PicklingError, match=r"cloudpickle\.dumps"):
        pickle.dumps(model)
    assert list(cloudpickle.loads(cloudpickle.dumps(model)).named_vars) == list(model.named_vars)
    with pytest.raises(ValueError, match=r"ZarrTrace.*to_zarr"):
        sample(model, trace=pm.backends.ZarrTrace(), callback=never)


@every_model
def test_the_shortcuts_record_what_pymc_would(name):
    model = built(name)
    assert_same_run(sample(model, **SHORT), sample(clone_model(model), **SHORT))
