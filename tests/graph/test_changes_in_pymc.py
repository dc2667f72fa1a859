"""When PyMC renames what is not public, a convenience may be lost, and never a fit."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest

import hdpzoo as hz
from hdpzoo.graph import run
from tests.fits import assert_same_run, sample
from tests.models.zoo import TABLE

PRIVATE = [
    "_logprob",
    "_make_progressbar_update_functions",
    "_print_name",
    "_progressbar_config",
    "_state_class",
    "_support_point",
    "assign_step_methods",
    "compute_log_density",
]
SCRIPT = """
import cloudpickle, numpy, pymc as pm
from tests.fits import sample
from tests.models.zoo import MODELS
assert hasattr(pm.NUTS, "_progressbar_config_renamed")
for name in ("dp_mixture", "hdp_topics"):
    model = cloudpickle.loads(cloudpickle.dumps(MODELS[name].factory(MODELS[name].data)))
    assert numpy.isfinite(model.compile_logp()(model.initial_point()))
    assert sample(model, draws=5, tune=5, quiet=False).posterior.sizes["draw"] == 5
try:
    sample(model, draws=10**5, idata_kwargs={"log_likelihood": True})
except ValueError as error:
    print(error)
"""


def test_with_its_private_names_changed(tmp_path):
    copy, ignored = tmp_path / "pymc", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(pm.__file__).parent, copy, ignore=ignored)
    for file in copy.rglob("*.py"):
        text = file.read_text(encoding="utf-8")
        file.write_text(re.sub(rf"\b({'|'.join(PRIVATE)})\b", r"\1_renamed", text), "utf-8")
    ran = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", SCRIPT],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert "would fail after sampling" in ran.stdout, ran.stderr


def rename_locals(monkeypatch):
    """Give every argument and local variable of `pm.sample` another name."""
    code, defaults = pm.sample.__code__, pm.sample.__kwdefaults__
    renamed = code.replace(
        co_varnames=tuple(f"{name}_" for name in code.co_varnames),
        co_cellvars=tuple(f"{name}_" for name in code.co_cellvars),
    )
    inner = type(pm.sample)(renamed, pm.sample.__globals__)
    inner.__kwdefaults__ = {f"{name}_": value for name, value in defaults.items()}

    def outer(**options):
        return inner(**{name + "_" * (name in code.co_varnames): options[name] for name in options})

    monkeypatch.setattr(run, "sample", inner)
    monkeypatch.setattr(pm, "sample", outer)


def hide_frame(monkeypatch):
    monkeypatch.setattr(run, "sample", lambda: None)


@pytest.mark.parametrize("change", [rename_locals, hide_frame])
def test_with_the_call_of_sample_unreadable(monkeypatch, change):
    def runs():
        model = hz.dp_mixture(TABLE)
        step = hz.CRFGibbs(model=model)
        pm.set_data({"data": TABLE.to_numpy() / 2}, model=model)
        first = sample(model, draws=3, tune=2, step=step, initvals={"concentration": 9.0})
        spawned = np.random.default_rng(0).spawn(1)[0]
        more = sample(model, draws=3, random_seed=spawned, crf_gibbs={"start_from": first})
        return first, more, hz.resume(first, model, draws=2, cores=1, random_seed=0, quiet=True)

    expected = runs()
    change(monkeypatch)
    for found, same in zip(runs(), expected, strict=True):
        assert_same_run(found, same)
