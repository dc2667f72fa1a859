import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client

import hdpzoo as hz
from hdpzoo.engine import stopping
from tests.fits import assert_same_run, sample
from tests.models.zoo import MODELS

OPTIONS = {
    "draws": 30,
    "tune": 10,
    "chains": 3,
    "random_seed": 7,
    "compute_convergence_checks": False,
}


def build(name):
    return MODELS[name].factory(MODELS[name].data)


def test_a_process_pool_gives_the_draws_of_pm_sample():
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as executor:
        for model in map(build, MODELS):
            assert_same_run(hz.sample_on(executor, model, **OPTIONS), sample(model, **OPTIONS))


def test_a_dask_worker_that_dies_costs_no_chain_and_ctrl_c_no_draw(tmp_path, monkeypatch, ctrl_c):
    marker = tmp_path / "died"

    def die_once(trace, draw):
        if draw.draw_idx == 20 and not marker.exists():
            marker.touch()
            os._exit(1)

    def interrupt(trace, draw, parent=os.getpid()):  # noqa: B008
        if draw.draw_idx == 20:
            os.kill(parent, signal.SIGINT)

    model = build("hdp_topics")
    cluster = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with Client(**cluster, local_directory=tmp_path) as client:
        idata = hz.sample_on(client.get_executor(), model, callback=die_once, **OPTIONS)
        # As on another machine, no file can tell the worker to stop.
        monkeypatch.setattr(stopping.Path, "touch", lambda _: None)
        long = OPTIONS | {"chains": 1, "draws": 10**6, "callback": interrupt}
        stopped = hz.sample_on(client.get_executor(), model, **long)
    assert marker.exists()
    assert 10 < stopped.posterior.sizes["draw"] < 10**6
    assert_same_run(idata, sample(model, **OPTIONS))


def test_a_workers_error_reaches_the_caller():
    with ThreadPoolExecutor(2) as executor, pytest.raises(ValueError, match="`initial_clusters`"):
        hz.sample_on(executor, build("hdp_topics"), crf_gibbs={"initial_clusters": 10**6})
