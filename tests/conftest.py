import logging
import os

import matplotlib
import matplotlib.pyplot as plt
import pytest
from hypothesis import settings

# The parallel workers inherit this, and would otherwise each start a thread for every core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
matplotlib.use("Agg")
logging.getLogger("pymc").setLevel(logging.ERROR)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")
