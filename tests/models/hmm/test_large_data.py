"""Threads, and data that are too large."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hdpzoo as hz
from hdpzoo.data.sequences import read_sequences
from hdpzoo.data.table import read_frame
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.chain import HmmChain, Problem
from hdpzoo.models.hmm.franchise import Priors
from hdpzoo.models.hmm.path import log_probability, tidy
from tests.fits import choose, sample
from tests.models.hmm.references import mislabelled, moves_of, sticky_series


def swept(seed, n_steps, n_parts, workers):
    rng = np.random.default_rng(seed)
    values, first = sticky_series(3, n_steps, rng)[1], rng.random(n_steps) < 0.02
    values[2:][rng.random(n_steps - 2) < 0.1], first[0] = np.nan, True
    fixed = dict.fromkeys(Priors._fields, Hyperparameter(0.9, FIXED))
    problem = Problem(*choose(read_frame(values), "normal"), first, fixed)
    chain = HmmChain(problem, rng, Team(rng, n_parts, workers)).seed(12)
    moves_of(8, 20, 3, block=300, parts=n_parts)(chain, 4)
    return chain


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1), st.integers(10, 3000), st.integers(1, 5))
def test_threads_keep_the_counts_of_the_path_however_many_really_run(seed, n_steps, n_parts):
    chain, in_turn = swept(seed, n_steps, n_parts, n_parts), swept(seed, n_steps, n_parts, 1)
    path, blocks, n_slots = chain.path, chain.components.blocks, chain.n_states + 1
    np.testing.assert_array_equal(path.labels, in_turn.path.labels)
    counts, logp = path.counts[:n_slots, :n_slots].copy(), log_probability(path, blocks)
    tidy(path, blocks)
    np.testing.assert_array_equal(path.counts[:n_slots, :n_slots], counts)
    assert log_probability(path, blocks) == pytest.approx(logp, rel=1e-9)


def test_the_step_s_threads_divide_many_sequences():
    states, values = sticky_series(3, 20_000, np.random.default_rng(0))
    model, options = hz.hdp_hmm(np.split(values, 200)), {"draws": 10, "tune": 5, "chains": 1}
    one, two = (sample(model, crf_gibbs={"threads": n}, **options) for n in (1, 2))
    assert not one.sample_stats["partition_logp"].equals(two.sample_stats["partition_logp"])
    assert (two.sample_stats["state_exits"].sum("state_exits_dim_0") == 20_000 - 200).all()
    assert mislabelled(states, hz.partition(two.isel(draw=[7, 8, 9]))) < 0.01


def test_arrays_are_read_together_as_they_would_be_apart():
    parts = np.split(np.arange(20.0).reshape(10, 2), [3, 4])
    together, apart = (read_sequences(p, "data") for p in (parts, list(map(pd.DataFrame, parts))))
    np.testing.assert_array_equal(together.sequence, apart.sequence)
    assert pd.DataFrame(together.frame.cells).equals(pd.DataFrame(apart.frame.cells))


def test_steps_that_do_not_fit_in_memory_are_refused(monkeypatch):
    idata = sample(hz.hdp_hmm([0.1, 0.3, 5.2]), draws=5, tune=0, chains=1)
    monkeypatch.setattr("hdpzoo.data.memory.free_memory", lambda: 10**8)
    long = np.random.default_rng(1).normal(size=1_500_000)
    with pytest.raises(ValueError, match=r"1,500,000 steps needs about .* Fit part"):
        hz.hdp_hmm(long)
    with pytest.raises(ValueError, match=r"1,500,000 steps needs about .* Pass part"):
        hz.change_points(idata, long)
