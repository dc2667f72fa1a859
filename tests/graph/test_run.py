"""A run is fitted to the machine's cores and memory."""

from concurrent.futures import Executor

import pytest

import hdpzoo as hz
from hdpzoo.data import memory
from hdpzoo.graph import run
from tests.fits import assert_same_run, blobs, sample

SHORT = {"draws": 5, "tune": 0}


@pytest.fixture(scope="module")
def large():
    return hz.dp_mixture(blobs([[0, 0], [8, 3]], [15_000, 6000])[0])


@pytest.mark.parametrize(("cpus", "cores", "workers"), [(2, 1, 2), (2, 2, 1), (8, 2, 3), (1, 2, 1)])
def test_threads_take_only_the_cores_that_the_chains_leave(
    large, monkeypatch, tmp_path, cpus, cores, workers
):
    expected = sample(large, **SHORT, crf_gibbs={"threads": 3})
    monkeypatch.setattr(run.joblib, "cpu_count", lambda: cpus)
    step = hz.CRFGibbs(model=large, threads=3)
    [sampler] = step.samplers

    def start(chain, start=sampler.start):
        (tmp_path / f"{chain.number} {chain.team.workers}").touch()
        start(chain)

    sampler.start = start
    assert_same_run(sample(large, **SHORT, step=step, cores=cores, mp_ctx="fork"), expected)
    assert {file.name for file in tmp_path.iterdir()} == {f"0 {workers}", f"1 {workers}"}


def test_the_refusal_counts_the_chains_and_says_what_to_change(large, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 200_000_000)
    with pytest.raises(ValueError, match=r"200 MB is free\. The draws take .*`chains` \(400\)"):
        sample(large, chains=400)
    with pytest.raises(ValueError, match=r"free\. Each running chain .*`cores` \(400\)"):
        sample(large, **SHORT, chains=400, cores=400)
    assert sample(large, **SHORT).posterior.sizes["draw"] == 5


def test_the_refusal_counts_what_is_recorded_gathered_and_joined(monkeypatch):
    model = hz.dp_mixture(blobs([[0, 0], [8, 3]], 20)[0], truncation=3000)
    monkeypatch.setattr(memory, "_SMALL", 0)
    monkeypatch.setattr(memory, "free_memory", lambda: 100_000_000)
    with pytest.raises(ValueError, match="The draws take"):
        sample(model, draws=100)
    assert (
        sample(model, draws=100, tune=0, var_names=["concentration"]).posterior.sizes["draw"] == 100
    )
    with pytest.raises(ValueError, match=r"`chains` \(20\)"):
        hz.sample_on(Executor(), model, chains=20, draws=10)
    idata = sample(model, draws=40, tune=0)
    monkeypatch.setattr(memory, "free_memory", lambda: 20_000_000)
    with pytest.raises(ValueError, match="Joining it to the earlier draws"):
        hz.resume(idata, model, draws=1, cores=1)


@pytest.mark.skipif(not memory.psutil.LINUX, reason="only Linux has these limits")
def test_a_containers_limit_counts(monkeypatch, tmp_path):
    limit = tmp_path / "memory.max"
    monkeypatch.setattr(memory, "_CONTAINER_LIMIT", limit)
    limit.write_text("max\n")
    assert memory.free_memory() > 10**8
    limit.write_text("1000\n")
    assert memory.free_memory() == 0
