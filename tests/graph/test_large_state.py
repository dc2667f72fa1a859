"""The machinery for large states, on coins that each show heads with probability c / (1 + c)."""

from functools import partial
from typing import ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pymc.model.transform.optimization import freeze_dims_and_data

from hdpzoo.data.stripes import STATISTIC, Striper, capacity_for, pack, unpack
from hdpzoo.distributions.large_state import given_seating, numpy_call, seating
from hdpzoo.graph.builder import Builder
from hdpzoo.graph.sampler import Sampler
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots

SIZE = 5000
QUICK = {"tune": 3, "draws": 22, "chains": 2, "cores": 1, "quiet": True, "random_seed": 1}


class Coins(Sampler):
    statistics: ClassVar = {"n_clusters": np.int64, "partition_logp": float, STATISTIC: object}

    def __init__(self, inputs):
        pass

    def start(self, chain):
        self.rng = chain.rng
        self.striper = Striper(chain.tune, chain.draws, 4, capacity_for([SIZE, 8]))

    def advance(self, sweeps, given):
        self.odds = np.asarray(given["odds"])
        return self.draw()

    def draw(self):
        seats = toss(self.rng, self.odds)
        stripe = self.striper.stripe(lambda: {"seats": seats, "odds": self.odds})
        return {"seating": seats}, {"n_clusters": 1, "partition_logp": 0.0, STATISTIC: stripe}


def toss(rng, odds):
    return (rng.random(SIZE) < odds / (1 + odds)).astype(np.int8)


def coins(odds=1.0, name=""):
    with Builder(name) as builder:
        odds = builder.hyperparameter("odds", odds, partial(pm.Gamma.dist, 1, 1))
        seats = seating(
            "seating",
            odds,
            logp=lambda value, c: numpy_call(np.sum, value) * pt.log(c) - SIZE * pt.log1p(c),
            draw=toss,
            start=lambda c: pt.ones(SIZE),
            dtype="int8",
        )
        data = given_seating(
            "data",
            seats,
            logp=lambda value, seats: -value.size * np.log(2.0) + pt.minimum(seats.min(), 0),
            draw=lambda rng, seats: rng.integers(2, size=(2, 3)),
            size=SIZE,
            instead="Use `other`.",
            observed=np.zeros((2, 3), np.int32),
        )
    return builder.finish({"kind": "coins", "label_free": []}, data, Coins)


def states(idata, name=None):
    return {(s.chain, s.draw): s.arrays() for s in read_snapshots(Fit(idata, name), 4)}


@pytest.fixture(scope="module")
def idata():
    return pm.sample(model=coins(), discard_tuned_samples=False, **QUICK)


def test_the_states_are_those_of_their_draws(idata):
    found = states(idata)
    assert list(found) == [(chain, draw) for chain in (0, 1) for draw in (2, 7, 12, 17)]
    for (chain, draw), arrays in found.items():
        assert [arrays["seats"].sum()] == idata.posterior["seating"][chain, draw].values.tolist()
    assert idata.sample_stats[STATISTIC].nbytes < 1.3 * 8 * SIZE * 22 / 20


def test_states_survive_parallel_chains_and_netcdf(idata, tmp_path):
    pm.sample(model=coins(), **QUICK | {"cores": 2}).to_netcdf(tmp_path / "parallel.nc")
    idata.to_netcdf(tmp_path / "warm_up.nc")
    for file in ("parallel.nc", "warm_up.nc"):
        np.testing.assert_equal(states(xr.open_datatree(tmp_path / file)), states(idata))


@pytest.mark.parametrize(
    ("selection", "kept"),
    [
        ({"chain": 1, "draw": slice(3, 20)}, [(1, 7), (1, 12)]),
        ({"chain": [1, 0], "draw": slice(17, None)}, [(1, 17), (0, 17)]),
    ],
)
def test_a_selection_keeps_its_whole_states(idata, selection, kept):
    groups = {group: idata[group].dataset for group in ("posterior", "sample_stats")}
    part = {group: data.sel(selection) for group, data in groups.items()}
    part = xr.DataTree.from_dict(part | {"constant_data": idata["constant_data"].dataset})
    np.testing.assert_equal(states(part), {key: states(idata)[key] for key in kept})


def test_thinned_or_damaged_draws_are_explained(idata):
    with pytest.raises(ValueError, match=r"no whole state.*5 consecutive draws"):
        states(idata.isel(draw=slice(None, None, 2), missing_dims="ignore"))
    damaged = idata.copy(deep=True)
    damaged.sample_stats[STATISTIC].values[0, 3, 5, 5] ^= 1
    with pytest.raises(ValueError, match="draw 2 of chain 0 is damaged"):
        states(damaged)


def test_an_interrupted_run_keeps_the_states_that_were_sent():
    def interrupt(trace, draw):
        if draw.draw_idx == 3 + 14:
            raise KeyboardInterrupt

    stopped = pm.sample(model=coins(), callback=interrupt, **QUICK | {"chains": 1})
    assert list(states(stopped)) == [(0, 2), (0, 7)]


@pytest.mark.filterwarnings("ignore:.*frozen")
@pytest.mark.parametrize("transform", [lambda model: model, freeze_dims_and_data])
def test_nested_or_transformed_the_trace_stays_small_and_prediction_is_refused(transform):
    with pm.Model() as parent:
        coins(1.0, "a")
        coins(3.0, "b")
    model = transform(parent)
    idata = pm.sample(model=model, **QUICK)
    assert idata.posterior["b::seating"].shape == (2, 22, 1)
    assert states(idata, "b")[0, 2]["odds"] == 3.0
    with pytest.raises(ValueError, match="Use `other`"):
        pm.sample_posterior_predictive(idata, model=model, progressbar=False)


def test_a_log_likelihood_from_the_recorded_sum_is_refused(idata):
    with pytest.raises(ValueError, match="Use `other`"):
        pm.compute_log_likelihood(idata, model=coins(), progressbar=False)


def test_the_prior_and_the_log_probability_are_true():
    model = coins(3.0)
    seats = pm.sample_prior_predictive(4, model=model, random_seed=1).prior["seating"].values[0]
    assert seats.mean() == pytest.approx(0.75, abs=4 * np.sqrt(0.75 * 0.25 / seats.size))
    assert (seats[0] != seats[1]).any()
    heads = seats[0].sum()
    exact = heads * np.log(0.75) + (SIZE - heads) * np.log(0.25) - 6 * np.log(2)
    assert model.compile_logp()({"seating": seats[0]}) == pytest.approx(exact)


def test_another_step_sees_the_whole_seating():
    with pm.Model():
        coins(pm.Gamma("c", 2, 1))
        idata = pm.sample(**QUICK | {"tune": 100, "chains": 1})
    heads = idata.posterior["seating"].values[0, :, 0] / SIZE
    np.testing.assert_allclose(idata.posterior["c"][0], heads / (1 - heads), rtol=0.3)


@given(st.integers(0, 40), st.integers(1, 9), st.integers(0, 3000))
def test_stripes_have_one_shape_and_arrays_come_back_whole(draws, n_states, length):
    arrays = {"a": np.arange(length, dtype=np.uint16), "b": np.ones((2, 3))}
    np.testing.assert_equal(unpack(pack(arrays)), arrays)
    striper = Striper(0, draws, n_states, capacity_for(a.nbytes for a in arrays.values()))
    taken = []
    shapes = {striper.stripe(lambda: taken.append(1) or arrays).shape for _ in range(draws)}
    assert len(shapes) <= 1
    assert len(taken) >= min(draws, n_states)
