"""The graph and the forward-backward passes, against hmmlearn and SciPy."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hdpzoo as hz
from hdpzoo.kernels.components import TILE
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.graph import log_likelihood
from hdpzoo.models.hmm.lanes import multiply, padded
from hdpzoo.models.hmm.model import hdp_hmm
from tests.proofs import assert_means

SEEDS = st.integers(0, 2**32 - 1)


def reference(initial, transitions, means, covariances):
    peer = GaussianHMM(len(initial), "full")
    peer.startprob_, peer.transmat_, peer.means_ = initial, transitions, means
    peer.covars_ = covariances
    return peer


def run_filter(log_likelihoods, first, initial, transitions):
    n_states, n_steps = log_likelihoods.shape
    table, (totals, peaks) = np.zeros((n_steps, padded(n_states))), np.empty((2, n_steps))
    dynamics = messages.make_dynamics(initial, transitions, n_states)
    messages.load(log_likelihoods.copy(), table, peaks)
    messages.filter_forward(table, first, dynamics, dynamics.initial, totals)
    return table, dynamics, np.log(totals) + peaks


@given(SEEDS, st.integers(1, 40), st.integers(1, 40))
def test_multiply_is_a_matrix_product(seed, height, width):
    rng = np.random.default_rng(seed)
    vector, matrix = rng.random(height), rng.random((height, padded(width)))
    out = np.empty(padded(width))
    multiply(vector, matrix, out)
    np.testing.assert_allclose(out, vector @ matrix)


@given(SEEDS, st.integers(1, 12), st.lists(st.integers(1, 30), min_size=1, max_size=4))
def test_the_passes_match_hmmlearn(seed, n_states, lengths):
    rng = np.random.default_rng(seed)
    chain = rng.dirichlet(np.ones(n_states)), rng.dirichlet(np.full(n_states, 0.3), n_states)
    means, values = rng.normal(0, 2, (n_states, 1)), rng.normal(0, 3, (sum(lengths), 1))
    first = np.concatenate([np.arange(length) == 0 for length in lengths])
    table, dynamics, densities = run_filter(stats.norm.logpdf(values.T, means), first, *chain)
    messages.smooth(table, first, dynamics, np.empty(len(values)))
    peer = reference(*chain, means, np.ones((n_states, 1, 1)))
    score, smoothed = peer.score_samples(values, lengths)
    assert densities.sum() == pytest.approx(score, rel=1e-9)
    np.testing.assert_allclose(table[:, :n_states], smoothed, atol=1e-9)


def test_a_million_steps_and_a_wild_outlier_do_not_underflow():
    values = np.random.default_rng(0).normal(size=1_000_000)
    values[500_000] = 1e6
    # Only the second state fits the outlier, and no transition leads to it.
    emissions = stats.norm.logpdf(values, 0, [[1.0], [1e3]])
    first = np.arange(len(values)) == 0
    chain = np.array([1.0, 0.0]), np.array([[1.0, 0.0], [1.0, 0.0]])
    densities = run_filter(emissions, first, *chain)[-1]
    assert np.isfinite(densities).all()
    np.testing.assert_allclose(np.delete(densities, 500_000), np.delete(emissions[0], 500_000))


def test_the_gradient_matches_finite_differences():
    rng, sequence = np.random.default_rng(1), pt.as_tensor(np.repeat([0, 1, 2], [4, 1, 3]))
    point = [rng.normal(size=(8, 3)), rng.dirichlet(np.ones(3)), rng.dirichlet(np.ones(3), 3)]
    pytensor.gradient.verify_grad(
        lambda *inputs: log_likelihood(*inputs, sequence), point, rng=rng, mode="FAST_COMPILE"
    )


def test_the_graph_s_likelihood_is_hmmlearn_s():
    rng = np.random.default_rng(2)
    parts = [rng.normal(centre, size=(length, 2)) for centre, length in [(0, 20), (4, 1), (3, 9)]]
    model = hdp_hmm(parts, truncation=12)
    point = {name: v + rng.normal(0, 0.3, v.shape) for name, v in model.initial_point().items()}
    parameters = model.replace_rvs_by_values(
        [model[name] for name in ("weights", "transitions", "mu", "cov")]
    )
    outputs = [model.observedlogp, *parameters]
    logp, *values = model.compile_fn(
        outputs, inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )(point)
    assert logp == pytest.approx(reference(*values).score(np.vstack(parts), [20, 1, 9]), rel=1e-9)


def test_the_prior_predictive_repeats_a_symbol_as_often_as_the_prior_says():
    model = hdp_hmm(
        [np.array([0, 1]), np.array([1])],
        family=hz.Bernoulli(0.01, 0.01),
        concentration=1,
        group_concentration=3,
        stickiness=0.4,
    )
    y = pm.sample_prior_predictive(3000, model, random_seed=3).prior_predictive["y"].values[0]
    # Two draws from β agree with probability 1 / (1 + γ). One state's symbols nearly always agree.
    shared = np.array([0.4 + 0.6 / 2, 1 / 2])
    assert_means(y[:, 1:] == y[:, :-1], shared * 1.01 / 1.02 + (1 - shared) / 2)


def test_the_kernels_give_the_value_and_the_graphs_its_gradient():
    rng = np.random.default_rng(3)
    values = rng.normal(np.repeat([0, 3, 0], 160))
    values[[0, 223, 300]] = np.nan
    # The second sequence begins where a tile does.
    model = hdp_hmm(np.split(values, [2 * TILE]), truncation=9)
    point = {name: v + rng.normal(0, 0.3, v.shape) for name, v in model.initial_point().items()}
    direction = {name: rng.normal(size=v.shape) for name, v in point.items()}
    logp = model.observedlogp
    gradients = pytensor.grad(logp, model.value_vars, disconnected_inputs="ignore")
    slope = sum(
        (g * direction[v.name]).sum() for g, v in zip(gradients, model.value_vars, strict=True)
    )
    evaluate = model.compile_fn(
        [logp, slope], inputs=model.value_vars, on_unused_input="ignore", mode="FAST_COMPILE"
    )
    below, above = (
        evaluate({name: v + step * direction[name] for name, v in point.items()})[0]
        for step in (-1e-6, 1e-6)
    )
    assert evaluate(point)[1] == pytest.approx((above - below) / 2e-6, rel=1e-5)
