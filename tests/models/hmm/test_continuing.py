"""A chain that goes on from a stored draw."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax

import hdpzoo as hz
from hdpzoo.graph.sampler import Chain
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.chain import HmmChain
from hdpzoo.stats.fit import Fit
from tests.fits import sample
from tests.models.hmm.references import NORMAL_PRIOR, log_joints, mislabelled, sticky_series
from tests.proofs import assert_means

N = 4000
STATES, VALUES = sticky_series(4, 600, np.random.default_rng(0), gap=6)


@pytest.fixture(scope="module")
def model():
    return hz.hdp_hmm(VALUES)


@pytest.fixture(scope="module")
def idata(model):
    return sample(model, draws=20, tune=20, chains=1)


def test_the_redrawn_path_follows_the_enumerated_posterior():
    values, rng = np.array([-1.5, -1.1, 1.8, np.nan, 2.1]), np.random.default_rng(1)
    settings = {"concentration": 1.5, "group_concentration": 2.0, "stickiness": 0.4}
    model = hz.hdp_hmm(values, family=hz.Normal(*NORMAL_PRIOR), **settings)
    [sampler], stored = hz.CRFGibbs(model=model).samplers, Fit(sample(model, draws=N, chains=1))
    arrays = {name: stored.flat(name) for name in ("weights", "transitions", "mu", "sigma")}
    rests, chain, found = stored.remainder(), HmmChain(sampler.problem, rng), []

    def features(path):
        return [len(set(path)), *(np.diff(path) != 0), path[0] == path[4]]

    for draw in range(N):
        # Slicing the DataTree at every draw would take a hundred times as long.
        cut_short = SimpleNamespace(
            last={name: array[draw] for name, array in arrays.items()}.get,
            remainder=lambda draw=draw: rests[: draw + 1],
            flat=lambda name: np.ones(1),
        )
        found.append(features(chain.resume(sampler.last_state(cut_short)).path.labels))
    joints = log_joints(values, np.arange(5) == 0, *settings.values())
    assert_means(found, softmax(list(joints.values())) @ np.array(list(map(features, joints))))


def test_a_chain_starts_with_the_last_hyperparameters_and_base_measure(model, idata):
    [sampler], rng = hz.CRFGibbs(model=model).samplers, np.random.default_rng(2)
    sampler.start(Chain(rng, 0, 0, 1, None, Team(rng), sampler.last_state(Fit(idata))))
    values, _ = sampler.advance(0, {})
    learned = [*sampler.problem.hyperparameters, *sampler.problem.product.learned]
    assert len(learned) > 3
    for name in learned:
        np.testing.assert_array_equal(values[name], idata.posterior[name][0, -1])


def test_a_path_in_blocks_is_redrawn_with_no_trace_of_the_cuts(model, idata):
    [sampler] = hz.CRFGibbs(model=model).samplers
    chain = HmmChain(sampler.problem, np.random.default_rng(3))
    # A draw may well divide a true state in two, so take one that does not.
    last = np.flatnonzero(idata.sample_stats["n_clusters"][0] == 4)[-1]
    chain.resume(sampler.last_state(Fit(idata.sel(draw=slice(last)))), block=23)
    assert mislabelled(STATES, chain.path.labels) < 0.01


@pytest.mark.parametrize(("name", "value"), [("weights", -1), ("transitions", 2), ("mu", np.nan)])
def test_a_damaged_draw_is_refused(model, idata, name, value):
    damaged = idata.copy(deep=True)
    damaged.posterior[name].values[0, -1, 0] = value
    with pytest.raises(ValueError, match=f"cannot be continued.*`{name}`"):
        hz.resume(damaged, model, draws=1)
