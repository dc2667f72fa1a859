import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import hdpzoo as hz
from hdpzoo.processes import (
    DirichletProcess,
    Franchise,
    Restaurant,
    cluster_distribution,
    concentration_for,
    expected_clusters,
    sticks,
)
from tests.proofs import log_partition_prior, partitions

concentrations = st.floats(0.001, 50)
seeds = st.integers(0, 1000)


@given(concentrations, st.integers(1, 50), seeds)
def test_a_stick_is_broken_only_as_far_as_its_darts(concentration, n, seed):
    process = DirichletProcess(concentration, random_seed=seed)
    drawn = process.sample(n)
    ends = np.cumsum([0, *process.weights])
    assert ends[-1] + process.remainder == pytest.approx(1)
    assert max(process.hits) == len(process.weights) - 1
    assert np.all(ends[process.hits] <= process.darts)
    assert np.all(process.darts < ends[1:][process.hits])
    assert drawn == [process.atoms[piece] for piece in process.hits]
    assert drawn == DirichletProcess(concentration, random_seed=seed).sample(n)


@pytest.mark.parametrize("base", [stats.norm(5, 2), lambda rng: rng.normal(5, 2)])
def test_atoms_follow_the_base(base):
    process = DirichletProcess(300, base, random_seed=0)
    process.sample(100)
    assert stats.kstest(process.atoms, stats.norm(5, 2).cdf).pvalue > 1e-4


def test_only_the_top_level_calls_the_base():
    calls = []
    shared = DirichletProcess(2, lambda _: calls.append(0) or {"id": len(calls)}, random_seed=0)
    group = DirichletProcess(20, shared)
    group.sample(50)
    assert len(calls) == len(shared.atoms) < len(group.atoms) == len(shared.darts)
    assert group.atoms == [shared.atoms[piece] for piece in group.parent_pieces]


@given(concentrations, concentrations, st.text("abc", min_size=1, max_size=30), seeds)
def test_the_franchise_keeps_its_books(concentration, group_concentration, groups, seed):
    franchise = Franchise(concentration, group_concentration, random_seed=seed)
    dishes = [dish for group in groups for dish in franchise.seat(group, 2)]
    seating = franchise.seating()
    assert seating.groupby("dish")["customers"].sum().tolist() == np.bincount(dishes).tolist()
    assert seating.groupby("dish").size().tolist() == franchise.menu.sizes
    assert len(franchise.atoms) == max(dishes) + 1
    assert franchise.dish_probabilities(groups[0]).sum() == pytest.approx(1)
    assert franchise.table_probabilities(groups[0]).sum() == pytest.approx(1)
    assert np.allclose(franchise.dish_probabilities("unseen"), franchise.menu.probabilities())
    assert set(franchise.restaurants) == set(groups)


@pytest.mark.parametrize(("concentration", "discount"), [(1.5, 0), (0.3, 0.6)])
def test_the_number_of_clusters_matches_enumeration(concentration, discount):
    exact = np.zeros(7)
    for labels in partitions(7):
        exact[max(labels)] += np.exp(log_partition_prior(labels, concentration, discount))
    assert np.allclose(cluster_distribution(7, concentration, discount=discount), exact)


@given(st.integers(2, 2000), concentrations, st.floats(0, 0.9))
def test_the_three_counts_agree(n, concentration, discount):
    distribution = cluster_distribution(n, concentration, discount=discount)
    mean = expected_clusters(n, concentration, discount=discount)
    assert distribution.sum() == pytest.approx(1)
    assert distribution @ distribution.index == pytest.approx(mean)
    assert concentration_for(n, mean, discount=discount) == pytest.approx(concentration)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DirichletProcess(0), "concentration"),
        (lambda: DirichletProcess(1, [1, 2]), "base"),
        (lambda: DirichletProcess(1, DirichletProcess(1), random_seed=1), "top level"),
        (lambda: Restaurant(1, discount=1), "discount"),
        (lambda: Restaurant(1).seat(-1), "`n`"),
        (lambda: Franchise(1, np.nan), "group_concentration"),
        (lambda: expected_clusters(10**12, 1), "at most"),
        (lambda: cluster_distribution(10**6, 10**5), "Too many"),
        (lambda: concentration_for(10, 10), "between 1 and 10"),
        (lambda: concentration_for(10, 1), "between 1 and 10"),
        (lambda: concentration_for(1000, 5, discount=0.5), "between 35"),
        (lambda: hz.plot_darts(Restaurant(1)), "DirichletProcess"),
        (lambda: hz.plot_group_sticks([DirichletProcess(1)]), "base"),
        (lambda: hz.plot_restaurants(Franchise(1, 1)), "Nobody"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_stick_that_would_never_end_is_refused(monkeypatch):
    monkeypatch.setattr(sticks, "MAX_PIECES", 1000)
    with pytest.raises(ValueError, match="Restaurant"):
        DirichletProcess(1, discount=0.9, random_seed=0).sample(100)


def test_pymc_is_not_imported():
    script = "import sys; from hdpzoo import processes; assert 'pymc' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
