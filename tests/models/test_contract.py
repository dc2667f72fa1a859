"""What every model must do."""

import _thread
import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import hdpzoo as hz
from tests.fits import assert_same_run, sample
from tests.models.zoo import MODELS, numbers

pytestmark = pytest.mark.filterwarnings("ignore::hdpzoo.ConvergenceWarning")
every_model = pytest.mark.parametrize("model", MODELS)
SHORT = {"draws": 40, "tune": 20}


def build_anew(model, **options):
    return MODELS[model].factory(MODELS[model].data, **options)


build = cache(build_anew)


@cache
def fitted(model):
    return sample(build(model), **SHORT)


@every_model
def test_a_seed_fixes_the_draws_on_any_number_of_cores(model):
    serial, parallel = fitted(model), sample(build(model), **SHORT, cores=2, mp_ctx="fork")
    assert_same_run(parallel, serial)
    assert not np.array_equal(*serial.sample_stats["partition_logp"])


def test_processes_that_inherit_nothing_give_the_same_draws():
    with pm.Model() as parent:
        for model in MODELS:
            build_anew(model, name=model)
    assert_same_run(sample(parent, **SHORT, cores=2, mp_ctx="forkserver"), sample(parent, **SHORT))


@every_model
def test_a_number_stays_that_number(model):
    idata = sample(build(model, concentration=1.5), **SHORT)
    assert (idata.constant_data["concentration"] == 1.5).all()
    assert not any(row.startswith("concentration") for row in hz.summary(idata).index)


@every_model
def test_a_distribution_is_the_prior(model):
    idata = sample(build(model, concentration=pm.Uniform.dist(2, 3)), **SHORT)
    draws = idata.posterior["concentration"]
    assert 2 < draws.min() < 2.3 < 2.7 < draws.max() < 3


def test_results_are_the_same_in_a_new_process(tmp_path):
    for model in MODELS:
        fitted(model).to_netcdf(tmp_path / f"{model}.nc")
    script = """
import sys, numpy, xarray
from tests.models.zoo import MODELS, numbers
for model in MODELS:
    path = f"{sys.argv[1]}/{model}"
    numpy.save(path, numbers(model, xarray.open_datatree(f"{path}.nc")))
"""
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-W", "ignore", "-c", script, tmp_path], cwd=root, check=True)
    for model in MODELS:
        np.testing.assert_array_equal(
            np.load(tmp_path / f"{model}.npy"), numbers(model, fitted(model))
        )


@every_model
def test_a_very_short_run(model):
    assert np.isfinite(numbers(model, sample(build(model), draws=5, tune=0, chains=1))).all()


@every_model
@pytest.mark.parametrize("part", [{"chain": [1]}, {"chain": 0}, {"draw": slice(20, None)}], ids=str)
def test_part_of_a_run(model, part):
    assert np.isfinite(numbers(model, fitted(model).sel(part))).all()


@every_model
def test_an_interrupted_run_keeps_its_draws(model, ctrl_c):
    def interrupt(trace, draw):
        if (draw.chain, draw.draw_idx) == (0, 150):
            _thread.interrupt_main()

    idata = sample(build(model), draws=300, tune=20, chains=3, callback=interrupt)
    assert idata.sample_stats["sweeps"].shape == (1, 131)
    assert np.isfinite(numbers(model, idata)).all()


@every_model
def test_a_saved_run_goes_on_without_warm_up(model, tmp_path):
    fitted(model).to_netcdf(tmp_path / "run.nc")
    options = {"draws": 25, "random_seed": 0, "quiet": True, "discard_tuned_samples": False}
    whole = hz.resume(xr.open_datatree(tmp_path / "run.nc"), build(model), cores=1, **options)
    assert whole.posterior["draw"].values.tolist() == list(range(65))
    assert "warmup_posterior" not in whole.children
    xr.testing.assert_equal(whole.posterior.isel(draw=slice(40)), fitted(model).posterior)
    assert np.isfinite(numbers(model, whole)).all()
    assert np.isfinite(numbers(model, whole.sel(draw=slice(40, None)))).all()
    assert_same_run(hz.resume(fitted(model), build(model), cores=2, **options), whole)


@every_model
def test_a_run_goes_on_only_in_the_same_model(model):
    with pytest.raises(ValueError, match="it learned `concentration`"):
        hz.resume(fitted(model), build(model, concentration=1.5))
    with pytest.raises(ValueError, match="differs from this model's"):
        hz.resume(fitted(model), MODELS[model].factory(MODELS[model].data[1:]))


@every_model
def test_a_result_in_the_first_format_opens_and_goes_on(model):
    folder, entry = Path(__file__).parents[1] / "saved" / "format_1", MODELS[model]
    saved = xr.open_datatree(folder / f"{model}.nc")
    if entry.score:
        answer = entry.score(saved, entry.data)
    elif model == "hdp_topics":
        answer = hz.topics(saved).to_numpy()[0]
    else:
        answer = hz.language_model(saved).log_prob(entry.data)
    # The answers are those of the release that saved the results.
    expected = json.loads((folder / "answers.json").read_text())[model]
    np.testing.assert_allclose(answer[:5], expected, rtol=1e-6)
    assert np.isfinite(numbers(model, saved)).all()
    size = saved.posterior.sizes.get("component")
    again = build(model, **{"truncation": size} if size else {})
    assert np.isfinite(numbers(model, hz.resume(saved, again, draws=6, cores=1, quiet=True))).all()


@every_model
def test_a_seed_and_a_number_of_threads_fix_the_draws(model):
    threaded = {"crf_gibbs": {"threads": 2}, **SHORT}
    assert_same_run(sample(build(model), **threaded, cores=2), sample(build(model), **threaded))


@every_model
@pytest.mark.parametrize("is_built", [False, True])
def test_a_run_too_large_for_memory_is_refused(model, is_built):
    built = build(model)
    step = hz.CRFGibbs(model=built) if is_built else None
    with pytest.raises(ValueError, match=r"needs about .* GB of memory.*lower `draws`"):
        sample(built, draws=10**11, step=step)


@every_model
def test_two_named_models_in_one_parent(model):
    with pm.Model() as parent:
        build_anew(model, name="one")
        build_anew(model, name="two", concentration=2.0)
    idata = sample(parent, **SHORT)
    assert {"one::n_clusters", "two::n_clusters"} < set(idata.sample_stats)
    assert "one::concentration" in idata.posterior
    assert all(np.isfinite(numbers(model, idata, name=name)).all() for name in ("one", "two"))
    with pytest.raises(ValueError, match=r"name=.*'one', 'two'"):
        hz.summary(idata)


@every_model
def test_bad_arguments_are_refused_at_the_factory(model):
    entry = MODELS[model]
    for value in (-1, np.inf, np.nan, "large", pm.Normal.dist()):
        with pytest.raises(ValueError, match="`concentration`"):
            build(model, concentration=value)
    with pytest.raises(ValueError, match=r"`(data|documents|sentences|sequences)`"):
        entry.factory(entry.data[:0])
    if model in ("dp_mixture", "hdp_ngram"):
        with pytest.raises(ValueError, match="`discount`"):
            build(model, discount=1)
    if entry.score:
        with pytest.raises(ValueError, match=r"'a'.*inf"):
            entry.factory(entry.data.assign(a=np.inf))


@pytest.mark.parametrize("model", [model for model, entry in MODELS.items() if entry.score])
def test_new_columns_are_matched_by_name(model):
    score, data, idata = MODELS[model].score, MODELS[model].data, fitted(model)
    np.testing.assert_array_equal(score(idata, data[["b", "a"]]), score(idata, data))
    with pytest.raises(ValueError, match="'a'"):
        score(idata, data[["b"]])
