"""Slow work says what it is doing, unless it is told not to."""

import inspect
import time

import pytest

import hdpzoo as hz
from hdpzoo import progress
from hdpzoo.models.mixture import sampler
from tests.fits import sample
from tests.models.zoo import TABLE


@pytest.fixture
def slow(monkeypatch):
    def pause(*arguments, draw=sampler.MixtureSampler.draw, run=sampler.pilot_run):
        with progress.progress("waiting"):
            time.sleep(0.05)
        return (draw if len(arguments) == 1 else run)(*arguments)

    monkeypatch.setattr(progress, "DELAY", 0.01)
    monkeypatch.setattr(sampler, "pilot_run", pause)
    monkeypatch.setattr(sampler.MixtureSampler, "draw", pause)


@pytest.mark.parametrize("is_shown", [True, False])
def test_a_factory_and_the_set_up_of_a_run(slow, capsys, is_shown):
    model = hz.dp_mixture(TABLE, progressbar=is_shown)
    assert ("dp_mixture" in capsys.readouterr().err) == is_shown
    sample(model, draws=1, tune=0, quiet=False, progressbar=is_shown)
    assert ("CRFGibbs" in capsys.readouterr().err) == is_shown


def test_quick_work_is_silent_and_inner_work_adds_to_the_line(capsys, monkeypatch):
    with progress.progress("quick"):
        pass
    assert not capsys.readouterr().err
    monkeypatch.setattr(progress, "DELAY", 0.05)
    with progress.progress("outer"), progress.progress("inner"):
        time.sleep(0.5)
    assert "outer: inner (0 s)" in capsys.readouterr().err


def test_every_function_of_a_fit_takes_progressbar():
    for name in hz.__all__:
        function = getattr(hz, name)
        if inspect.isfunction(function) and name != "resume":
            parameters = inspect.signature(function).parameters
            assert "progressbar" in parameters or "idata" not in parameters, name
