"""Darts and restaurants give one distribution of partitions, which is also computed exactly."""

from collections import defaultdict
from itertools import product

import numpy as np
import pytest

from hdpzoo.processes import DirichletProcess, Franchise, Restaurant, stick_breaking
from tests.proofs import (
    assert_frequencies,
    assert_means,
    canonical,
    log_partition_prior,
    partitions,
)

REPEATS = 12_000
GROUPS = "aabab"


def pass_up(distribution, groups, concentration):
    """From the exact distribution of tables at one level, that of the level above.

    `groups` names each customer's restaurant at the level above.
    """
    above = defaultdict(float)
    for tables, chance in distribution.items():
        members = defaultdict(list)
        for table in sorted(set(tables)):
            members[groups[tables.index(table)]].append(table)
        for seatings in product(*(partitions(len(some)) for some in members.values())):
            parent = {
                table: (group, label)
                for (group, some), seating in zip(members.items(), seatings, strict=True)
                for table, label in zip(some, seating, strict=True)
            }
            log_prior = sum(log_partition_prior(seating, concentration) for seating in seatings)
            above[canonical(parent[table] for table in tables)] += chance * np.exp(log_prior)
    return above


def exact_hierarchy(*levels):
    distribution = {tuple(range(len(GROUPS))): 1.0}
    for groups, concentration in levels:
        distribution = pass_up(distribution, groups, concentration)
    assert sum(distribution.values()) == pytest.approx(1)
    return {labels: np.log(chance) for labels, chance in distribution.items()}


@pytest.mark.parametrize(("concentration", "discount"), [(1.5, 0), (0.6, 0.25)])
@pytest.mark.parametrize("method", ["darts", "restaurant"])
def test_one_level(method, concentration, discount):
    options = {"discount": discount, "random_seed": np.random.default_rng(0)}

    def draw():
        if method == "darts":
            return DirichletProcess(concentration, **options).sample(5)
        return Restaurant(concentration, **options).seat(5)

    exact = {p: log_partition_prior(p, concentration, discount) for p in partitions(5)}
    assert_frequencies([canonical(draw()) for _ in range(REPEATS)], exact)


@pytest.mark.parametrize("method", ["darts", "franchise"])
def test_two_levels(method):
    rng = np.random.default_rng(0)

    def draw():
        if method == "darts":
            shared = DirichletProcess(2.5, random_seed=rng)
            groups = {group: DirichletProcess(1.2, shared) for group in "ab"}
            return [groups[group].draw() for group in GROUPS]
        franchise = Franchise(2.5, 1.2, random_seed=rng)
        return franchise.seat("a", 2) + [franchise.seat(group)[0] for group in GROUPS[2:]]

    exact = exact_hierarchy((GROUPS, 1.2), ("xxxxx", 2.5))
    assert_frequencies([canonical(draw()) for _ in range(REPEATS)], exact)


def test_three_levels_of_darts():
    rng = np.random.default_rng(0)

    def draw():
        root = DirichletProcess(3, random_seed=rng)
        left, right = DirichletProcess(1.5, root), DirichletProcess(1.5, root)
        parents = {"a": left, "b": left, "c": right}
        leaves = {leaf: DirichletProcess(2, parent) for leaf, parent in parents.items()}
        return [leaves[leaf].draw() for leaf in "aabcc"]

    exact = exact_hierarchy(("aabcc", 2), ("lllrr", 1.5), ("xxxxx", 3))
    assert_frequencies([canonical(draw()) for _ in range(REPEATS)], exact)


def test_the_franchise_states_its_next_customers_chances():
    """The probability of each of four customers' sequences of dishes, times that of the fifth's."""
    rng = np.random.default_rng(0)
    exact = exact_hierarchy((GROUPS, 1.2), ("xxxxx", 2.5))
    column = {labels: i for i, labels in enumerate(exact)}
    n_dishes = np.array([max(labels) for labels in exact])
    stated = np.zeros((3000, len(exact)))
    for row in stated:
        franchise = Franchise(2.5, 1.2, random_seed=rng)
        dishes = [franchise.seat(group)[0] for group in GROUPS[:-1]]
        for dish, chance in enumerate(franchise.dish_probabilities(GROUPS[-1])):
            row[column[*dishes, dish]] = chance
    last = np.array([labels[-1] for labels in exact])
    cells = np.c_[n_dishes[:, None] == np.arange(4), last[:, None] == np.arange(4)]
    assert_means(stated @ cells, np.exp(list(exact.values())) @ cells)


@pytest.mark.parametrize("discount", [0, 0.4])
def test_stick_breaking_has_the_right_mean_weights(discount):
    rng = np.random.default_rng(0)
    weights = [stick_breaking(5, 2, discount=discount, random_seed=rng) for _ in range(5000)]
    shares = (1 - discount) / (3 + discount * np.arange(5))
    assert_means(weights, [shares[k] * np.prod(1 - shares[:k]) for k in range(5)])
