"""Proofs that the sampler draws from the posterior."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp, softmax

from hdpzoo.graph.priors import tabulate
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.models.ngram.joint import log_dishes
from hdpzoo.models.ngram.per_context import GRID
from hdpzoo.models.ngram.predictor import build_predictor, predict_words
from hdpzoo.models.ngram.seating import reseat
from hdpzoo.models.ngram.sizes import resize_tables, size_weights
from hdpzoo.models.ngram.states import SPREAD, read_state
from hdpzoo.models.ngram.trie import build_trie
from tests.models.ngram import reference
from tests.models.ngram.reference import Harness
from tests.proofs import assert_frequencies, assert_means

texts = st.lists(st.integers(0, 3), min_size=1, max_size=30).map(lambda tokens: [*tokens, 0])


def fixed(tokens, n_words, concentration, discount, seed=0, **more):
    """A harness after one draw, with these values for each context length."""
    values = {"concentration": concentration, "discount": discount, **more}
    hyperparameters = dict.fromkeys(values, Hyperparameter(0.5, FIXED))
    rng = np.random.default_rng(seed)
    harness = Harness(tokens, n_words, len(discount), hyperparameters, rng)
    harness.draw = harness.sampler.advance(2, {k: np.array(v) for k, v in values.items()})
    return harness


def key(seating):
    return tuple(sorted(seating.items()))


@given(texts, st.integers(1, 6))
def test_the_trie_counts_every_ngram(tokens, order):
    trie = build_trie(np.array(tokens, np.int32), 5, order)
    grams = reference.grams_of(trie)
    expected = Counter(e[k:] for e in reference.events(tokens, order) for k in range(len(e) + 1))
    assert Counter(dict(zip(grams, trie.occurrences, strict=True))) == expected
    assert [grams[node] for node in trie.context] == [gram[:-1] for gram in grams]


@pytest.mark.parametrize("moves", ["reseat", "all"])
@pytest.mark.parametrize(
    ("tokens", "concentration", "discount"),
    [
        ([1, 1, 1, 1, 1, 1, 2, 0], [0.7, 1.5], [0.3, 0.6]),
        ([1, 1, 1, 1, 1, 0, 1, 0], [2.0, 0.4, 1.0], [0.5, 0.2, 0.7]),
        ([1, 2, 0, 1, 2, 0, 2, 2, 0], [1.0, 3.0, 0.5], [0.0, 0.0, 0.0]),
        ([1, 1, 1, 2, 1, 1, 1, 0], [1.2], [0.6]),
    ],
)
def test_seatings_have_their_exact_frequencies(tokens, concentration, discount, moves):
    order = len(discount)
    exact = {
        key(seating): np.log(ways)
        + reference.log_probability(seating, 3, lambda u: concentration[len(u)], discount)
        for seating, ways in reference.seatings(Counter(reference.events(tokens, order)), order)
    }
    harness = fixed(tokens, 3, concentration, discount)
    sampler, seen = harness.sampler, []
    workspace = np.empty(order, np.int64), np.empty(order)
    for _ in range(20_000):
        if moves == "all":
            sampler.advance(1, {})
        else:
            state = sampler.chain.state
            reseat(
                state.franchise,
                sampler.chain.seating,
                state.discount,
                *workspace,
                sampler.chain.rng,
            )
        seen.append(key(harness.read()))
    assert_frequencies(seen, exact)


@pytest.mark.parametrize(("n_tables", "discount"), [(3, 0.0), (2, 0.6), (3, 0.8)])
def test_resizing_alone_gives_the_sizes_their_exact_frequencies(n_tables, discount):
    harness = fixed([1] * 9 + [0], 2, [1.0], [discount])
    harness.write({(1,): [10 - n_tables] + [1] * (n_tables - 1)})
    exact = {
        sizes: np.log(ways) + reference.log_probability({(1,): sizes}, 2, lambda u: 1, [discount])
        for sizes, ways in reference.shapes(9).items()
        if len(sizes) == n_tables
    }
    sampler, seen = harness.sampler, []
    weights = size_weights(sampler.chain.state.franchise, 0, discount)
    for _ in range(120_000):
        resize_tables(
            sampler.chain.state.franchise, sampler.chain.seating, 0, weights, sampler.chain.rng
        )
        seen.append(harness.read()[1,])
    assert_frequencies(seen, exact)


@cache
def priors():
    return {
        "concentration": tabulate("c", pm.Gamma.dist(2.0, 1.0), np.inf),
        "discount": tabulate("d", pm.Beta.dist(2.0, 3.0), 1.0),
        SPREAD: tabulate("s", pm.Gamma.dist(4.0, 3.0), np.inf),
    }


def grid_probabilities(median, spread):
    return softmax(stats.norm.logpdf(np.log(GRID), np.log(median), spread))


@pytest.mark.parametrize(("per_context", "n_texts"), [(False, 3000), (True, 1200)])
def test_the_sampler_leaves_the_joint_distribution_unchanged(per_context, n_texts):
    """Draw everything from the model, and run the sampler: nothing may drift."""
    rng, order, changes = np.random.default_rng(1), 3, []
    names = ["concentration", "discount", SPREAD][: 2 + per_context]
    hyperparameters = {name: Hyperparameter(0.5, priors()[name]) for name in names}

    def measures(seating, values):
        tables = [sum(len(s) for g, s in seating.items() if len(g) == k) for k in (1, 2, 3)]
        logs = np.log(np.concatenate([values[name] for name in names]))
        largest = max(map(max, seating.values()))
        return np.r_[tables, largest, logs, logs**2, logs[: 2 * order] * np.tile(tables, 2)]

    while len(changes) < n_texts:
        drawn = rng.gamma(2.0, 1.0, order), rng.beta(2.0, 3.0, order), rng.gamma(4.0, 1 / 3, order)
        values = dict(zip(names, drawn, strict=False))

        @cache
        def concentration(context, drawn=drawn):
            median, _, spread = np.transpose(drawn)[len(context)]
            return rng.choice(GRID, p=grid_probabilities(median, spread)) if per_context else median

        tokens, seating = reference.simulate(40, order, 3, concentration, drawn[1], rng)
        # Choosing texts by what is observed leaves each one's posterior as it is.
        if tokens[-1] == 0:
            harness = Harness(tokens, 3, order, hyperparameters, rng)
            harness.write(seating)
            after, _ = harness.sampler.advance(4, values)
            changes.append(measures(harness.read(), after) - measures(seating, values))
    assert_means(changes, 0.0)


@given(texts, st.integers(1, 4), st.sampled_from([0.0, 0.4]), st.integers(0, 9))
def test_log_probabilities_and_predictions_match_the_definition(tokens, order, discount, seed):
    concentrations, discounts = np.arange(1.0, order + 1), discount * np.linspace(1, 2, order)
    harness = fixed(tokens, 5, concentrations, discounts, seed)
    (values, statistics), seating = harness.draw, harness.read()
    model = 5, lambda context: concentrations[len(context)], discounts
    expected = reference.log_probability(seating, *model)
    layout, vector = harness.layout, values["seating"]
    assert statistics["n_clusters"] == sum(map(len, seating.values()))
    assert statistics["partition_logp"] == pytest.approx(expected)
    in_graph = layout.logp(vector, concentrations, discounts) + layout.words_logp(vector)
    assert in_graph == pytest.approx(expected)

    state = read_state(layout.franchise, harness.sampler.chain.state.arrays())
    predictor = build_predictor(harness.trie, [state], 1, np.full(5, 0.2), backs_off=True)
    for context in {event[:-1] for event in reference.events(tokens[::-1] + tokens, order)}:
        path, length = predictor.locate(context)
        found, _ = predict_words(predictor, path, length, np.arange(5, dtype=np.int32))
        wanted = [reference.predictive(seating, (*context, word), *model) for word in range(5)]
        np.testing.assert_allclose(found, wanted, rtol=1e-12)


def test_the_graph_sums_out_each_context_s_concentration():
    medians, discounts, spreads = np.array([[2.0, 0.5], [0.3, 0.6], [0.7, 1.5]])
    harness = fixed([1, 1, 2, 1, 1, 2, 3, 0], 4, medians, discounts, **{SPREAD: spreads})
    restaurants = defaultdict(list)
    for gram, sizes in harness.read().items():
        restaurants[gram[:-1]] += sizes
    expected = 0.0
    for context, sizes in restaurants.items():
        k, labels = len(context), np.repeat(np.arange(len(sizes)), sizes)
        each = [reference.log_partition_prior(labels, c, discounts[k]) for c in GRID]
        expected += logsumexp(each, b=grid_probabilities(medians[k], spreads[k]))
    vector = harness.draw[0]["seating"]
    assert harness.layout.logp(vector, medians, discounts, spreads) == pytest.approx(expected)

    state = harness.sampler.chain.state
    own = dict(zip(harness.rows, GRID[state.choices], strict=False))
    given_own = reference.log_probability(harness.read(), 4, lambda u: own.get(u, 1.0), discounts)
    assert harness.draw[1]["partition_logp"] == pytest.approx(given_own)
    assert log_dishes(state.franchise) == pytest.approx(-len(restaurants[()]) * np.log(4))

    # Word 3 is a context once, so its concentration follows the prior.
    predictor = build_predictor(harness.trie, [state], 1, np.full(4, 0.25), backs_off=True)
    path, length = predictor.locate([3])
    [found], _ = predict_words(predictor, path, length, np.zeros(1, np.int32))
    each = [
        reference.predictive(harness.read(), (3, 0), 4, lambda u, c=c: own.get(u, c), discounts)
        for c in GRID
    ]
    assert found == pytest.approx(grid_probabilities(medians[1], spreads[1]) @ each)
