"""The sampler against exact answers."""

import itertools
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

import hdpzoo as hz
from hdpzoo.kernels.hyperparameters import FIXED, Prior
from hdpzoo.models.topics.layout import unfold
from hdpzoo.models.topics.moves import move_tokens
from hdpzoo.models.topics.split_merge import split_and_merge
from hdpzoo.models.topics.sweep import TopicChain, random_start
from hdpzoo.models.topics.tables import move_tables
from hdpzoo.models.topics.top_level import Priors, update_top_level
from tests.proofs import (
    assert_frequencies,
    assert_means,
    assert_same_means,
    canonical,
    log_dirichlet_marginal,
    log_partition_prior,
    partitions,
)

DOCUMENTS = [[0, 0, 0, 1], [0, 2]]
N_WORDS = 4
HYPERPARAMETERS = {"concentration": 1.3, "group_concentration": 0.9, "smoothing": 0.4}
NO_PRIORS = Priors(FIXED, FIXED, FIXED)


def tokens_of(documents, n_words=N_WORDS):
    words = np.array([word for document in documents for word in document])
    return unfold(words, np.array([len(document) for document in documents]), n_words)


@cache
def exact_posterior():
    """log p(words, partition of the tokens), from every seating and every choice of dishes."""
    top, lower, smoothing = HYPERPARAMETERS.values()
    words, found = np.concatenate(DOCUMENTS), defaultdict(list)
    for seatings in itertools.product(*(partitions(len(document)) for document in DOCUMENTS)):
        tables = canonical((d, table) for d, seating in enumerate(seatings) for table in seating)
        seating_logp = sum(log_partition_prior(seating, lower) for seating in seatings)
        for dishes in partitions(max(tables) + 1):
            labels = np.array(dishes)[list(tables)]
            counts = [np.bincount(words[labels == k], minlength=N_WORDS) for k in set(dishes)]
            logp = sum(log_dirichlet_marginal(topic, smoothing) for topic in counts)
            found[canonical(labels)].append(seating_logp + log_partition_prior(dishes, top) + logp)
    return {labels: logsumexp(terms) for labels, terms in found.items()}


def new_chain(tokens, n_topics, seed):
    rng = np.random.default_rng(seed)
    start = random_start(tokens, n_topics, rng)
    return TopicChain(tokens, *start, list(HYPERPARAMETERS.values()), NO_PRIORS, rng)


MOVES = {
    "tokens": lambda c: move_tokens(c.franchise, c.rates, 0.0, c.rng),
    "tokens and repeats": lambda c: move_tokens(c.franchise, c.rates, 1.0, c.rng),
    "split-merge": lambda c: split_and_merge(c.franchise, c.halves, 6, c.rng),
    "all": lambda c: c.sweep(),
}


@pytest.mark.parametrize("move", MOVES)
def test_each_move_gives_the_enumerated_posterior(move):
    chain, states = new_chain(tokens_of(DOCUMENTS), 2, seed=1), []
    for _ in range(60_000):
        update_top_level(chain.franchise, chain.tally, NO_PRIORS, chain.rng)
        MOVES[move](chain)
        states.append(canonical(chain.franchise.labels.tolist()))
    assert_frequencies(states, exact_posterior())


def test_table_moves_keep_the_enumerated_posterior():
    """Lone tokens never move with a table, so now and then they get a sweep of their own."""
    chain, states = new_chain(tokens_of(DOCUMENTS), 2, seed=2), []
    for step in range(100_000):
        update_top_level(chain.franchise, chain.tally, NO_PRIORS, chain.rng)
        if step % 8 == 0:
            MOVES["tokens"](chain)
        move_tables(chain.franchise, chain.rates, chain.seats, 1.0, chain.rng)
        states.append(canonical(chain.franchise.labels.tolist()))
    assert_frequencies(states, exact_posterior())


def test_the_points_that_pymc_gets_follow_the_enumerated_posterior():
    model = hz.hdp_topics(DOCUMENTS, vocabulary=range(N_WORDS), **HYPERPARAMETERS)
    idata = pm.sample(
        8000, tune=50, chains=1, model=model, var_names=["seating"], random_seed=3, quiet=True
    )
    seatings = idata.posterior["seating"].values[0]
    assert_frequencies([canonical(labels) for labels in seatings.tolist()], exact_posterior())


def test_the_models_logp_is_the_joint_probability():
    """Given the sticks, it is the product of each token's predictive probabilities."""
    documents, truncation = [[0, 0, 1], [], [1]], 4
    model = hz.hdp_topics(documents, truncation=truncation, **HYPERPARAMETERS)
    logp = model.compile_logp([model["seating"], model["words"]])
    top, lower, smoothing = HYPERPARAMETERS.values()
    shares = np.random.default_rng(4).beta(1, top, truncation - 1)
    weights = np.append(shares, 1) * np.append(1, np.cumprod(1 - shares))
    for labels in [(0, 0, 0, 0), (2, 0, 2, 3), (1, 1, 3, 1)]:
        exact, in_documents, in_topics = 0.0, Counter(), Counter()
        for i, (d, w, k) in enumerate(zip([0, 0, 0, 2], [0, 0, 1, 1], labels, strict=True)):
            exact += np.log((in_documents[d, k] + lower * weights[k]) / (i % 3 + lower))
            exact += np.log((in_topics[k, w] + smoothing) / (labels[:i].count(k) + 2 * smoothing))
            in_documents[d, k] += 1
            in_topics[k, w] += 1
        point = {"sticks": np.log(shares / (1 - shares)), "seating": np.array(labels, np.int16)}
        assert logp(point) == pytest.approx(exact)
    assert logp(point | {"seating": np.array([0, 0, 0, truncation], np.int16)}) == -np.inf


LENGTHS = [7, 0, 3, 5]
GAMMA_PRIORS = [stats.gamma(3, scale=0.5), stats.gamma(3, scale=0.7), stats.gamma(4, scale=0.1)]


def simulate_labels(top, lower, rng):
    """The franchise's topics, a customer at a time."""
    tables, labels = [], []
    for length in LENGTHS:
        first = len(labels)
        for seated in range(length):
            if (dart := rng.random() * (seated + lower)) < seated:
                labels.append(labels[first + int(dart)])
                continue
            dart = rng.random() * (len(tables) + top)
            tables.append(tables[int(dart)] if dart < len(tables) else len(set(tables)))
            labels.append(tables[-1])
    return np.array(labels)


def simulate_words(labels, smoothing, rng):
    topics = rng.dirichlet(np.full(N_WORDS, smoothing), labels.max() + 1)
    return (rng.random((labels.size, 1)) > topics.cumsum(axis=1)[labels, :-1]).sum(axis=1)


def features(hyperparameters, labels, words):
    documents = np.repeat(np.arange(len(LENGTHS)), LENGTHS)
    logs = np.log(hyperparameters)
    distinct = [len(set((labels * 10 + key).tolist())) for key in (0, documents, words)]
    return [*logs, *logs**2, *distinct, *(logs * distinct), np.bincount(labels).max()]


def test_redrawing_the_words_between_sweeps_leaves_the_prior():
    rng, knots = np.random.default_rng(5), np.linspace(-12, 5, 8000)
    priors = Priors(*(Prior(knots, prior.logpdf(np.exp(knots)) + knots) for prior in GAMMA_PRIORS))
    direct = []
    for values in np.transpose([prior.rvs(15_000, random_state=rng) for prior in GAMMA_PRIORS]):
        labels = simulate_labels(*values[:2], rng)
        direct.append(features(values, labels, simulate_words(labels, values[2], rng)))

    weights, alternating = np.full(labels.max() + 2, 1 / (labels.max() + 2)), []
    for _ in range(20_000):
        tokens = unfold(simulate_words(labels, values[2], rng), np.array(LENGTHS), N_WORDS)
        labels = labels if tokens.order is None else labels[tokens.order]
        chain = TopicChain(tokens, labels, weights, values, priors, rng)
        chain.sweep()
        weights, values = chain.weights(), chain.franchise.scalars[:3]
        labels = chain.labels(np.arange(weights.size - 1))
        alternating.append(features(values, labels, tokens.words))
    assert_same_means(alternating[200:], direct)


def test_the_prior_predictive_is_the_franchise():
    top, lower, smoothing = values = list(HYPERPARAMETERS.values())
    documents = [[0] * length for length in LENGTHS]
    model = hz.hdp_topics(documents, vocabulary=range(N_WORDS), truncation=30, **HYPERPARAMETERS)
    prior = pm.sample_prior_predictive(3000, model=model, random_seed=6)
    seatings, words = prior.prior["seating"].values[0], prior.prior_predictive["words"].values[0]
    drawn = [features(values, z, w.ravel()[: z.size]) for z, w in zip(seatings, words, strict=True)]
    rng, direct = np.random.default_rng(6), []
    for _ in range(6000):
        labels = simulate_labels(top, lower, rng)
        direct.append(features(values, labels, simulate_words(labels, smoothing, rng)))
    assert_same_means(np.array(drawn)[:, 6:9], np.array(direct)[:, 6:9])


@pytest.mark.parametrize("name", HYPERPARAMETERS)
def test_a_hyperparameter_sampled_by_another_step_has_the_same_posterior(name):
    def draws(prior, seed):
        options = HYPERPARAMETERS | {name: prior, "vocabulary": range(N_WORDS), "truncation": 25}
        hz.hdp_topics([[0] * 6, [1] * 5 + [0], [2] * 4], **options)
        idata = pm.sample(3000, tune=200, chains=1, random_seed=seed, quiet=True, step=step(prior))
        return np.c_[np.log(idata.posterior[name][0]), idata.sample_stats["n_clusters"][0]]

    def step(prior):
        return pm.Slice([prior]) if prior.name else None

    with pm.Model():
        ours = draws(pm.Gamma.dist(3, 4), 7)
    with pm.Model():
        theirs = draws(pm.Gamma("shared", 3, 4), 8)
    assert_same_means(ours, theirs)


def test_a_new_documents_proportions_are_their_posterior_mean():
    documents = [[0] * 9 + [1] * 3, [2] * 8 + [1] * 4, [3] * 5]
    model = hz.hdp_topics(documents, **HYPERPARAMETERS | {"group_concentration": 4.0})
    idata = pm.sample(6, tune=50, chains=1, model=model, random_seed=9, quiet=True)
    (topics, prior), new = hz.topic_states(idata)[-1], [0, 1, 2]
    mean, total = np.zeros(prior.size), 0.0
    for labels in itertools.product(range(prior.size), repeat=len(new)):
        factors = [prior[k] + labels[:i].count(k) for i, k in enumerate(labels)]
        weight = np.prod(factors * topics[labels, new])
        mean, total = mean + weight * np.bincount(labels, minlength=prior.size), total + weight
    exact = (mean / total + prior)[:-1]
    # Each row is a ratio of averages, whose bias is far below the error of 500 rows.
    assert_means(hz.document_topics(idata, [new] * 500), exact / exact.sum())


@given(
    st.lists(st.lists(st.integers(0, 7), max_size=40), min_size=1, max_size=6).filter(any),
    st.integers(1, 90),
)
def test_the_sparse_counts_always_match_the_labels(documents, n_topics):
    tokens = tokens_of(documents, 9)
    chain = new_chain(tokens, n_topics, seed=0)
    for _ in range(20):
        logp = chain.sweep()
    franchise = chain.franchise
    listed = {
        (word, franchise.listed_topics[i]): franchise.listed_counts[i]
        for word, span in enumerate(franchise.spans)
        for i in range(*span)
    }
    assert listed == Counter(zip(tokens.words, franchise.labels, strict=True))
    assert (np.bincount(franchise.labels, minlength=franchise.sizes.size) == franchise.sizes).all()
    assert ((franchise.sizes > 0) == (franchise.masses > 0)).all()
    assert chain.weights().sum() == pytest.approx(1)
    assert logp < 0
