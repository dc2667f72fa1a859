"""A run is fitted to the machine's cores and memory."""

from concurrent.futures import Executor

import cloudpickle
import pytest

import hdpzoo as hz
from hdpzoo.data import memory
from hdpzoo.graph import run
from tests.fits import assert_same_run, blobs, sample
from tests.models.zoo import TEXTS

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


def needs(monkeypatch, function, *arguments, **options):
    """The bytes that a run asks for."""

    def stop(n_bytes, *_):
        raise MemoryError(n_bytes)

    with monkeypatch.context() as patch, pytest.raises(MemoryError) as asked:
        patch.setattr(run, "check_memory", stop)
        function(*arguments, **options)
    return asked.value.args[0]


def test_chains_that_wait_for_a_core_count(large, monkeypatch):
    serial, two, all_cores = (
        needs(monkeypatch, sample, large, **SHORT, chains=8, cores=cores, mp_ctx="fork")
        for cores in (1, 2, 8)
    )
    assert two == all_cores > 5 * serial


@pytest.mark.filterwarnings("ignore:`var_names` leaves out", "ignore:Passing `log_likelihood`")
def test_a_whole_seating_and_a_log_likelihood_count(large, monkeypatch):
    topics = hz.hdp_topics(TEXTS * 20)
    for model, options, group, name in [
        (topics, {"var_names": ["seating"]}, "posterior", "seating"),
        (large, {"idata_kwargs": {"log_likelihood": True}}, "log_likelihood", "y"),
    ]:
        per_draw = sample(model, **SHORT, **options)[group][name][0, 0].nbytes
        assert needs(monkeypatch, sample, model, draws=10_000, **options) > 20_000 * per_draw


def test_a_process_that_is_not_forked_counts_and_is_not_sent_the_earlier_run(monkeypatch):
    model = hz.dp_mixture(blobs([[0, 0], [8, 3]], 20)[0], truncation=3000)
    idata = sample(model, draws=40, tune=0)
    forked, spawned = (
        needs(monkeypatch, hz.resume, idata, model, cores=2, mp_ctx=context)
        for context in ("fork", "spawn")
    )
    sent = len(cloudpickle.dumps(hz.CRFGibbs(model=model, start_from=idata)))
    assert spawned - forked > 2 * (run.FRESH_PROCESS + sent)
    assert sent < idata["posterior"].nbytes / 4


@pytest.mark.filterwarnings("ignore:`var_names` leaves out")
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
@pytest.mark.parametrize(
    ("line", "root", "files", "none", "total"),
    [
        ("0::/slurm/job/step", "", ("memory.max", "memory.current"), "max", ""),
        (
            "4:memory:/slurm/job/step",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes"),
            2**63 - 4096,
            "total_",
        ),
    ],
)
@pytest.mark.parametrize("limited", ["", "slurm/job", "slurm/job/step"])
def test_a_limit_on_any_enclosing_group_counts(
    monkeypatch, tmp_path, line, root, files, none, total, limited
):
    (tmp_path / "cgroup").write_text(f"3:cpu,cpuacct:/other\n{line}\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    for group in ("slurm/job/step", "slurm/job", ""):
        folder = tmp_path / root / group
        folder.mkdir(parents=True, exist_ok=True)
        (folder / files[0]).write_text(f"{none}\n")
        (folder / files[1]).write_text("700\n")
        (folder / "memory.stat").write_text(f"{total}inactive_file 150\n{total}active_file 50\n")
    assert memory.free_memory() > 10**8
    (tmp_path / root / limited / files[0]).write_text("1000\n")
    assert memory.free_memory() == 500
