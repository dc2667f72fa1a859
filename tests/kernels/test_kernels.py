import math

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from hdpzoo.graph.priors import tabulate
from hdpzoo.kernels import cache, exponentials
from hdpzoo.kernels.cluster_counts import cluster_count_distribution
from hdpzoo.kernels.draws import NOBODY, draw_log_dirichlet, draw_table_count, seat_customer
from hdpzoo.kernels.factorials import log_factorial
from hdpzoo.kernels.gammas import draw_log_gammas
from hdpzoo.kernels.group_weights import draw_scores
from hdpzoo.kernels.hyperparameters import log_partition_prior, log_prior, update_concentration
from hdpzoo.kernels.sticks import break_sticks
from tests import proofs
from tests.proofs import assert_means

positive = st.floats(-12, 12).map(math.exp)
discounts = st.sampled_from([0.0, 1e-9, 0.3, 0.9])


@given(st.floats(-599, 0), st.floats(-700, 700).map(math.exp), positive)
def test_inline_functions_match_the_librarys(negative, any_size, base):
    assert exponentials.exp_of_negative(negative) == pytest.approx(
        math.exp(negative), rel=1e-12, abs=0
    )
    assert exponentials.log_of_positive(any_size) == pytest.approx(math.log(any_size), rel=1e-14)
    assert exponentials.log_half_rising(base) == pytest.approx(
        math.log(special.poch(base, 0.5)), abs=1e-10
    )


@given(st.integers(0, 600) | st.integers(0, 2**53))
def test_log_factorials(count):
    assert log_factorial(float(count)) == pytest.approx(math.lgamma(count + 1), rel=1e-14)


@given(st.lists(st.integers(1, 20), min_size=1, max_size=6), positive, discounts)
def test_partition_prior_matches_seating_one_by_one(sizes, concentration, discount):
    expected = proofs.log_partition_prior(
        np.repeat(range(len(sizes)), sizes), concentration, discount
    )
    assert log_partition_prior(np.array(sizes), concentration, discount) == pytest.approx(
        expected, abs=1e-6
    )


@given(positive, discounts)
def test_cluster_counts_match_enumeration(concentration, discount):
    expected = np.zeros(6)
    for labels in proofs.partitions(5):
        expected[max(labels) + 1] += np.exp(
            proofs.log_partition_prior(labels, concentration, discount)
        )
    assert cluster_count_distribution(5, concentration, discount, 5) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("distribution", "reference"),
    [
        (pm.Gamma.dist(2, 3), stats.gamma(2, scale=1 / 3)),
        (pm.Gamma.dist(1e4, 1e4), stats.gamma(1e4, scale=1e-4)),
        (pm.Uniform.dist(0.5, 3), stats.uniform(0.5, 2.5)),
        (pm.HalfCauchy.dist(2), stats.halfcauchy(scale=2)),
    ],
)
def test_any_prior_is_tabulated_and_sampled(distribution, reference):
    prior = tabulate("concentration", distribution, np.inf)
    for value in reference.ppf([1e-6, 0.1, 0.5, 0.999]):
        assert log_prior(prior, np.log(value)) == pytest.approx(
            reference.logpdf(value) + np.log(value), abs=2e-5
        )
    # One customer says nothing about the concentration.
    draws, rng = [1.0], np.random.default_rng(0)
    for _ in range(10_000):
        draws.append(update_concentration(draws[-1], prior, 1, 1, 0.0, rng))
    assert_means(reference.cdf(draws)[:, None] < [0.1, 0.5, 0.9], [0.1, 0.5, 0.9])


@pytest.mark.parametrize("discount", [0.0, 0.3])
def test_sticks_given_one_customer_follow_the_prior(discount):
    rng, shares = np.random.default_rng(0), []
    for _ in range(10_000):
        masses = np.array([1 - discount, 1.5 + discount])
        draw_log_dirichlet(masses, masses, rng)
        shares.append(special.expit(break_sticks(masses, 1.5, discount, 200, rng).logits[:4]))
    ranks = stats.beta.cdf(shares, 1 - discount, 1.5 + discount * np.arange(1, 5))
    assert_means(np.hstack([ranks, ranks**2]), np.repeat([1 / 2, 1 / 3], 4))


def test_many_atoms_come_in_size_biased_order():
    rng = np.random.default_rng(0)
    masses = rng.dirichlet(np.full(70, 0.3))
    log_masses = np.append(np.log(masses), -700.0)
    pairs = [tuple(break_sticks(log_masses, 1.0, 0.0, 70, rng).atoms[:2]) for _ in range(20_000)]
    exact = {
        (a, b): np.log(masses[a] * masses[b] / (1 - masses[a]))
        for a in range(70)
        for b in range(70)
        if a != b
    }
    proofs.assert_frequencies(pairs, exact)


@given(st.integers(1, 12), st.integers(1, 12), st.floats(1e-3, 50), st.floats(0, 0.9))
def test_sticks_keep_every_occupied_atom_and_all_the_mass(
    n_occupied, n_sticks, concentration, discount
):
    rng = np.random.default_rng(0)
    sticks = break_sticks(
        np.log(rng.dirichlet(np.ones(n_occupied + 1))), concentration, discount, n_sticks, rng
    )
    assert sorted(sticks.atoms[sticks.atoms >= 0]) == list(range(n_occupied))
    assert np.exp(sticks.log_weights).sum() + np.exp(sticks.log_leftover) == pytest.approx(1)
    assert np.isfinite(sticks.logits).all()


@pytest.mark.parametrize(("customers", "concentration"), [(9, 1.5), (40, 0.3), (5000, 2.0)])
def test_table_counts(customers, concentration):
    rng = np.random.default_rng(0)
    counts = [draw_table_count(customers, concentration, rng) for _ in range(20_000)]
    exact = cluster_count_distribution(customers, concentration, 0.0, min(customers, 40))
    proofs.assert_frequencies(counts, dict(enumerate(np.log(exact[1:]), start=1)))


def test_customers_are_seated_by_a_chinese_restaurant_process():
    rng, seatings = np.random.default_rng(0), []
    tables, latest, earlier = np.zeros((3, 4), np.int64)
    for _ in range(10_000):
        opens = [seat_customer(i, tables, i, 0.7, latest, earlier, rng) for i in range(4)]
        assert opens == list(latest != NOBODY)
        assert all(i == tables[i] or tables[earlier[i]] == tables[i] for i in range(4))
        seatings.append(proofs.canonical(tables.tolist()))
    exact = {labels: proofs.log_partition_prior(labels, 0.7) for labels in proofs.partitions(4)}
    proofs.assert_frequencies(seatings, exact)


@pytest.mark.parametrize("shape", [1e-3, 0.4, 1.0, 2.5, 1e7])
def test_many_log_gammas(shape):
    logs = draw_log_gammas(np.full(200_000, shape), np.random.default_rng(0))
    levels = np.array([0.001, 0.02, 0.2, 0.5, 0.8, 0.98, 0.999])
    assert_means(logs[:, None] < stats.loggamma.ppf(levels, shape), levels)


def test_group_scores_are_gamma_draws_however_small_the_shape():
    rng, scores = np.random.default_rng(0), np.empty((5000, 3))
    for row in scores:
        draw_scores(np.array([0.0, np.log(2), -2000.0]), np.zeros(3), 3.0, row, rng)
    assert_means(np.exp(np.sinh(scores[:, :2])), [1, 2])
    assert_means(np.exp(-2000 - scores[:, 2]) / 2, 1)


def test_the_disk_cache_depends_on_imported_files():
    stamp = break_sticks.dispatcher._cache._cache_file._source_stamp
    assert cache._read(cache.PACKAGE / "kernels/draws.py")[0] in stamp
    index = break_sticks.dispatcher._cache._cache_file
    break_sticks(np.log([0.5, 0.5]), 1.0, 0.0, 2, np.random.default_rng(0))
    assert index._load_index()
    index._source_stamp = ("edited",)
    try:
        assert not index._load_index()
    finally:
        index._source_stamp = stamp


@pytest.mark.parametrize(
    "source",
    [
        "from hdpzoo.kernels import jit, seeding",
        "from hdpzoo.kernels import (\n    jit,  # (first)\n\n    seeding as other,\n)\n",
        "import math, hdpzoo.kernels.seeding\n\nx = 1\n",
        "x = 1\n\ntry:\n    from hdpzoo.kernels.seeding import *\n\nexcept OSError:\n    pass\n",
    ],
)
def test_the_disk_cache_finds_imports_of_any_form(source, tmp_path):
    (path := tmp_path / "mine.py").write_text(source)
    assert cache._read(cache.PACKAGE / "kernels/seeding.py")[0] in cache.fingerprint(path)
