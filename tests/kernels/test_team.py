import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdpzoo.kernels.team import Team, cut


@given(st.integers(0, 50), st.integers(1, 9))
def test_cuts_are_even_and_cover_everything(length, n_parts):
    parts = [range(length)[part] for part in cut(length, n_parts)]
    assert [item for part in parts for item in part] == list(range(length))
    assert np.ptp([len(part) for part in parts]) <= 1


@given(st.integers(1, 6), st.integers(1, 6))
def test_the_workers_change_no_draw_and_do_not_outlive_the_call(size, workers):
    def draw(rng):
        return rng.random(), threading.current_thread()

    alone, team = (Team(np.random.default_rng(0), size, n) for n in (1, workers))
    draws, threads = zip(*team.map(draw, team.rngs), strict=True)
    assert draws == tuple(value for value, _ in alone.map(draw, alone.rngs))
    assert len(set(draws)) == size
    assert len(set(threads)) <= workers
    assert {thread for thread in threads if thread.is_alive()} == {threading.current_thread()}


def test_shares_run_at_the_same_time():
    meeting = threading.Barrier(3, timeout=60)
    assert sorted(Team(np.random.default_rng(0), 3, 3).map(lambda _: meeting.wait(), "abc")) == [
        0,
        1,
        2,
    ]


def test_a_threads_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Team(np.random.default_rng(0), 2, 2).map(lambda x: 1 / x, [1, 0])
