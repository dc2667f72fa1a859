"""Proofs that a continued chain starts in the posterior."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, softmax

import hdpzoo as hz
from hdpzoo.graph.sampler import Chain
from hdpzoo.kernels.team import Team
from hdpzoo.models.ngram.franchise import build_franchise
from hdpzoo.models.ngram.seating import empty_seating
from hdpzoo.models.ngram.sizes import draw_sizes
from hdpzoo.models.ngram.trie import build_trie
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots
from tests.fits import sample
from tests.models.ngram import reference
from tests.models.ngram.test_sweep import fixed, key
from tests.proofs import assert_frequencies, assert_means


def drawn_sizes(n_customers, n_tables, discount, n_dishes):
    """The sizes of the tables of many words, which all have these counts: (dish, table)."""
    tokens = np.repeat(np.arange(n_dishes, dtype=np.int32)[::-1], n_customers)
    blank = build_franchise(build_trie(tokens, n_dishes, 1))
    franchise = blank.with_tables(np.r_[0, np.full(n_dishes, n_tables)])
    seating = empty_seating(franchise)
    draw_sizes(franchise, seating, 0, discount, np.random.default_rng(0))
    np.testing.assert_array_equal(np.bincount(seating.table, minlength=tokens.size), seating.size)
    return seating.size.reshape(n_dishes, n_customers)[:, :n_tables]


@pytest.mark.parametrize(
    ("n_tables", "discount"), [(2, 0.0), (2, 0.9), (3, 0.5), (5, 0.0), (4, 0.8)]
)
def test_sizes_have_their_exact_frequencies(n_tables, discount):
    exact = {
        sizes: np.log(ways) + reference.log_probability({(1,): sizes}, 2, lambda u: 1, [discount])
        for sizes, ways in reference.shapes(9).items()
        if len(sizes) == n_tables
    }
    sizes = np.sort(drawn_sizes(9, n_tables, discount, 100_000))
    assert_frequencies(map(tuple, sizes.tolist()), exact)


@pytest.mark.parametrize(("n_tables", "discount"), [(4, 0.8), (12, 0.0), (150, 0.7), (400, 0.2)])
def test_a_large_dish_has_the_expected_tables_of_each_size(n_tables, discount):
    """Taking away one table leaves the weight of all seatings of the rest, a Stirling number."""
    n, stirling = 600, np.r_[0.0, np.full(n_tables, -np.inf)]
    one_fewer = []
    for seated in range(n):
        one_fewer.append(stirling[-2])
        joining = np.log(np.maximum(seated - discount * np.arange(n_tables + 1), 1e-300))
        stirling = np.logaddexp(stirling + joining, np.r_[-np.inf, stirling[:-1]])
    size = np.arange(1, n + 1)
    own = gammaln(size - discount) - gammaln(size + 1) - gammaln(n - size + 1)
    expected = n_tables * softmax(own + one_fewer[::-1])
    sizes = drawn_sizes(n, n_tables, discount, 4000)

    def measures(s):
        return np.stack([s == 1, s == 2, s == 3, np.log(s), s**2], axis=-1)

    assert_means(measures(sizes).sum(axis=1), expected @ measures(size))


@given(st.integers(2, 3000), st.floats(0, 1), st.floats(0, 1, exclude_max=True))
def test_any_counts_can_be_seated(n_customers, share, discount):
    sizes = drawn_sizes(n_customers, max(round(n_customers**share), 1), discount, 2)
    assert sizes.min() >= 1
    assert (sizes.sum(axis=1) == n_customers).all()


@pytest.mark.parametrize("sweeps", [0, 1])
def test_a_chain_that_goes_on_from_exact_counts_has_exact_seatings(sweeps):
    tokens, concentration, discount = [1] * 7 + [2, 0], [0.7, 1.5], [0.2, 0.7]
    seatings = list(reference.seatings(Counter(reference.events(tokens, 2)), 2))
    exact = {
        key(seating): np.log(ways)
        + reference.log_probability(seating, 3, lambda u: concentration[len(u)], discount)
        for seating, ways in seatings
    }
    harness, seen = fixed(tokens, 3, concentration, discount), []
    sampler, rng = harness.sampler, harness.sampler.chain.rng
    kept = []
    for seating, _ in seatings:
        harness.write(seating)
        kept.append(sampler.chain.state.arrays())
    for i in rng.choice(len(kept), 8000, p=softmax(list(exact.values()))):
        sampler.start(Chain(rng, 0, 1, 1, None, Team(rng), kept[i]))
        if sweeps:
            sampler.advance(sweeps, {})
        seen.append(key(harness.read()))
    assert_frequencies(seen, exact)


@pytest.mark.parametrize("concentration", [None, "per_context"])
def test_each_chain_goes_on_from_its_own_last_state(concentration):
    model = hz.hdp_ngram(["a b a b c", "b a b"] * 20, concentration=concentration)
    idata = sample(model, draws=5, tune=5)
    step = hz.CRFGibbs(model=model, start_from=idata)
    for rng, last in zip(
        np.random.default_rng(0).spawn(2), read_snapshots(Fit(idata), 1), strict=True
    ):
        step.setup_chain(rng, 0, 5)
        np.testing.assert_equal(step.samplers[0].chain.state.arrays(), last.arrays())


def test_concentrations_per_context_do_not_go_on_as_shared_ones():
    idata = sample(hz.hdp_ngram(["a b"], concentration="per_context"), draws=2, tune=0)
    with pytest.raises(ValueError, match="only one of it and this model"):
        hz.resume(idata, hz.hdp_ngram(["a b"]))


def test_the_footprint_counts_the_kept_states():
    model = hz.hdp_ngram(["a b a b c", "b a b"] * 200, concentration="per_context")
    [sampler] = hz.CRFGibbs(model=model).samplers
    recorded = sample(model, draws=30, tune=0, chains=1).sample_stats["snapshot"]
    assert sampler.footprint(30, 1).statistics == recorded.nbytes
