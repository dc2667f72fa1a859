"""A real Ctrl-C, in the middle of a draw that would never end."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.models.zoo import MODELS

SCRIPT = """
import os, signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
import hdpzoo as hz
from hdpzoo.engine.schedule import Pace
from tests.fits import sample
from tests.models.zoo import MODELS

def next_sweeps(pace):
    pace.made = getattr(pace, "made", 0) + 1
    if pace.made <= 30:
        return 1
    os.write(1, b"stuck\\n")
    return 10**12

def report(idata):
    print(*idata.sample_stats["sweeps"].shape, flush=True)

signal.signal(signal.SIGINT, signal.default_int_handler)
models = {name: entry.factory(entry.data) for name, entry in MODELS.items()}
model, short = models["dp_mixture"], {"draws": 50, "tune": 0, "quiet": True}
first = sample(model, draws=5, tune=0)
Pace.next_sweeps = next_sweeps
for each in models.values():
    report(sample(each, **short, chains=3))
report(sample(model, **short, chains=3, cores=2, mp_ctx="fork"))
report(hz.resume(first, model, **short, cores=1))
with ThreadPoolExecutor(2) as threads:
    report(hz.sample_on(threads, model, **short, chains=3))
with ProcessPoolExecutor(2, get_context("fork")) as pool:
    report(hz.resume(first, model, **short, executor=pool))
"""
GIVE_UP = 900  # seconds, which a first compilation of every sampler does not take


@pytest.mark.skipif(sys.platform != "linux", reason="it signals a group of forked processes")
def test_ctrl_c_stops_every_chain_and_keeps_the_draws():
    # For each run, the chains that get stuck at once, and the chains and draws that it returns.
    runs = [*[(1, "1 30")] * len(MODELS), (2, "2 30"), (1, "1 35"), (1, "1 30"), (2, "2 35")]
    child = subprocess.Popen(
        [sys.executable, "-W", "ignore", "-c", SCRIPT],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTENSOR_FLAGS": "mode=FAST_COMPILE"},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )

    def end():
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)

    guard = threading.Timer(GIVE_UP, end)
    guard.start()
    with child:
        try:
            for n_stuck, expected in runs:
                assert [child.stdout.readline() for _ in range(n_stuck)] == ["stuck\n"] * n_stuck
                time.sleep(0.1)  # so that the signal finds the chains in compiled code
                os.killpg(child.pid, signal.SIGINT)
                assert child.stdout.readline().strip() == expected
            assert child.wait() == 0
        finally:
            guard.cancel()
            end()
