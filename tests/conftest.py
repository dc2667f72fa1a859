import gc
import logging
import os
import signal

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

# The parallel workers inherit this, and would otherwise each start a thread for every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# PyTensor's graphs run in Python, which is quicker for a few draws, unless a test is `compiled`.
os.environ.setdefault("PYTENSOR_FLAGS", "mode=FAST_COMPILE,traceback__limit=0")
gc.set_threshold(100_000, 20, 100)  # graphs are made of very many small objects
matplotlib.use("Agg")
logging.getLogger("pymc").setLevel(logging.ERROR)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="module")
def spare_the_collector():
    """Compilers leave millions of objects, which Python would scan again and again."""
    gc.collect(1)
    gc.freeze()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def ctrl_c():
    """Python's own answer to SIGINT, which a job that is started in the background lacks."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def compiled():
    """PyTensor compiles its graphs, as it does for users."""
    import pytensor  # after its flags are set

    with pytensor.config.change_flags(mode="Mode"):
        yield
