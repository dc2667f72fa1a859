"""What a user's kernel raises stops the work, wherever that is."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest

import hdpzoo as hz
from hdpzoo.families.registry import FAMILIES
from hdpzoo.graph import run
from tests.fits import sample

COUNTS = np.random.default_rng(0).poisson(np.repeat([1, 20], 20)).astype(float)


def add(record, row, prior, sign):
    if row[0] == 1001:
        raise ValueError("cannot add this")
    record[0] += sign
    record[1] += sign * row[0]


def log_marginal(record, prior):
    if record[1] > 1e9:
        raise OverflowError("too much in one cluster")
    return 0.0


def draw(record, prior, atom, rng):
    atom[0] = 1 + rng.random()


def log_likelihood(atoms, columns, prior, out):
    for value in columns[0]:
        if value == 1002:
            raise ValueError(f"cannot score {int(value)}")


@pytest.fixture(scope="module")
def family():
    @dataclass(frozen=True)
    class Touchy(hz.Poisson):
        kernels = type(hz.Poisson.kernels)(add, log_marginal, draw, log_likelihood)

    yield Touchy()
    FAMILIES.pop(Touchy.name, None)


@pytest.mark.parametrize("factory", [hz.dp_mixture, hz.hdp_hmm])
def test_in_the_pilot_the_run_and_the_results(family, factory):
    with pytest.raises(ValueError, match="cannot add this"):
        factory(np.r_[COUNTS, 1001], family=family)
    with pytest.raises(OverflowError, match="too much in one cluster"):
        factory(np.r_[COUNTS, 1e10], family=family)
    model = factory(COUNTS, family=family)
    with pytest.raises(ValueError, match="cannot score 1002"):
        hz.log_density(sample(model, draws=3, tune=0), [3.0, 1002.0])
    pm.set_data({"data": np.r_[COUNTS[1:], 1002]}, model=model)
    with pytest.raises(ValueError, match="cannot score 1002"):
        sample(model, draws=3, tune=0)


def test_in_a_thread(family, monkeypatch):
    monkeypatch.setattr(run.joblib, "cpu_count", lambda: 2)
    model = hz.dp_mixture(COUNTS, family=family)
    pm.set_data({"data": np.tile(COUNTS, 600)}, model=model)
    step = hz.CRFGibbs(model=model, threads=2, initial_clusters=2)

    def spoil(trace, draw):
        step.samplers[0].chain.components.arrays[0].values[-1] = 1002

    with pytest.raises(ValueError, match="cannot score 1002") as raised:
        sample(model, draws=3, tune=0, step=step, callback=spoil)
    assert any("concurrent" in str(entry.path) for entry in raised.traceback)
