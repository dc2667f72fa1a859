"""Warm-up spends what the answers need, on the moves that earn it, and then changes nothing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdpzoo as hz
from hdpzoo.engine import schedule
from hdpzoo.engine.schedule import MarkovChain, Pace
from hdpzoo.kernels import components
from tests.fits import blobs, sample
from tests.models.mixture.chains import Moves, make_chain, run
from tests.models.zoo import MODELS
from tests.proofs import assert_means


class Autoregressions(MarkovChain):
    """An answer and an inner count that take so many sweeps to forget, at a price for each."""

    n_clusters = 1

    def __init__(self, times, price, changes=(1.0,)):
        super().__init__({f"move{i}": 1.0 for i in range(len(changes))}, 0)
        self.times, self.price, self.changes = np.array(times), price, changes
        self.x, self.rng = np.zeros(2), np.random.default_rng(0)

    def prices(self):
        return [self.price / schedule.SET_UP] * len(self.moves)

    def run(self, n_sweeps):
        kept = np.exp(-n_sweeps / self.times)
        self.x = kept * self.x + np.sqrt(1 - kept**2) * self.rng.normal(size=2)
        self.tallies[:, :3] += np.outer(n_sweeps * self.rates, [1, 1, 0])
        self.tallies[:, 2] += n_sweeps * self.rates * self.changes


def warmed_up(chain, draws=1000):
    def measure(window):
        return {"answer": window["x"][:, 0]}, {"count": window["x"][:, 1]}

    pace = Pace(chain, measure, (400, draws), 0.0, None)
    for _ in range(400):
        chain.run(pace.next_sweeps())
        pace.observe(lambda: {"x": chain.x})
    return pace


def test_a_slow_answer_gets_sweeps_and_a_hopeless_count_does_not():
    price = schedule.LEAST_WORK
    most = np.sqrt(schedule.BUDGET / price)
    assert warmed_up(Autoregressions([0.1, 0.1], price)).sweeps == 1
    assert warmed_up(Autoregressions([0.1, 1000], price)).sweeps == 1
    assert 2 <= warmed_up(Autoregressions([3, 0.1], price)).sweeps <= round(most)
    assert warmed_up(Autoregressions([1000, 0.1], price)).sweeps == round(most)


def test_costly_sweeps_are_shared_among_draws_unless_the_run_is_short():
    price = 16 * schedule.BUDGET
    pace = warmed_up(Autoregressions([1, 1], price))
    assert pace.sweeps == 1 / 4
    assert sum(pace.next_sweeps() for _ in range(100)) == 25
    assert Pace(Autoregressions([1, 1], price), None, (50, 50), 0.0, None).sweeps == 1


@given(st.lists(st.floats(0, 1e4), min_size=2, max_size=4))
def test_a_move_that_gains_more_gets_more_work_and_none_is_dropped(changes):
    chain = Autoregressions([1, 1], 1e8, changes)
    chain.run(10**6)
    chain.retune()
    rates = chain.rates[1:][np.argsort(changes[1:])]
    assert chain.rates[0] == 1
    assert (np.diff(rates) > -1e-9).all()
    assert schedule.LEAST_EFFORT - 1e-9 <= rates.min() <= rates.max() <= schedule.MOST_EFFORT + 1e-9


@pytest.mark.parametrize("name", MODELS)
def test_nothing_adapts_once_draws_are_kept_or_in_a_continuation(name):
    model = MODELS[name].factory(MODELS[name].data)
    idata = hz.resume(sample(model, draws=30, tune=90), model, draws=20, cores=1, quiet=True)
    statistics = idata.sample_stats.to_dataset()
    for key in (key for key in statistics if key.endswith(("sweeps", "_per_sweep"))):
        assert (np.ptp(statistics[key].values, axis=1) == 0).all(), key
    rates = statistics[[key for key in statistics if key.endswith("_acceptance")]].to_dataarray()
    assert 0 <= rates.min() <= rates.max() <= 1
    assert rates[:, :, 29].max() > 0


def test_the_acceptance_rate_is_the_share_of_attempts_that_change_the_partition():
    chain = make_chain(
        np.linspace(-2, 2, 7), hz.Normal(0, 0.3, 2, 0.6), concentration=1, discount=0
    )
    n_accepted = 0
    for _ in range(2000):
        before = chain.n_clusters
        run(chain, Moves(split_merges=1), 1)
        n_accepted += chain.n_clusters != before
    assert chain.statistics()[2] == pytest.approx(n_accepted / 2000)


def test_a_start_by_stages_finds_the_clusters_from_too_few_and_too_many():
    data, truth = blobs(8 * np.argwhere(np.ones((2, 3))), 4000)
    idata = sample(hz.dp_mixture(data), draws=5, tune=0)
    assert np.allclose(idata.sample_stats["effective_clusters"], truth.max() + 1, atol=0.3)


def test_the_moves_run_over_values_that_change():
    """Alternating them with values drawn from the atoms leaves the prior of the partition."""
    chain = make_chain(np.arange(5.0), hz.Normal(0, 0.3, 3, 1), concentration=1.5, discount=0)
    [arrays], rng, counts = chain.components.arrays, chain.rng, []
    for _ in range(10_000):
        run(chain, Moves(True, 3, 1), 1)
        for slot in range(chain.n_clusters):
            components.draw(chain.components.blocks, slot, slot, rng)
        chain.set_values(rng.normal(*arrays.atoms[chain.seating.labels].T))
        counts.append(chain.n_clusters)
    assert_means(counts, sum(1.5 / (1.5 + i) for i in range(5)))
    with pytest.raises(ValueError, match="missing cells"):
        chain.set_values([0, 1, np.nan, 2, 3])
