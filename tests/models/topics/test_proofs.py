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
from scipy.special import gammaln, logsumexp

import hdpzoo as hz
from hdpzoo.graph.sampler import Chain
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter, Prior
from hdpzoo.kernels.team import Team
from hdpzoo.models.topics import chain as chain_module
from hdpzoo.models.topics import rotation
from hdpzoo.models.topics.chain import TopicChain
from hdpzoo.models.topics.kept import Kept, read_state
from hdpzoo.models.topics.layout import unfold
from hdpzoo.models.topics.split_merge import split_and_merge
from hdpzoo.models.topics.start import random_state
from hdpzoo.models.topics.tables import move_tables
from hdpzoo.models.topics.top_level import Priors, update_top_level
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots
from tests.fits import COMPILED, assert_same_run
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
EVERY_MOVE = [1, 1, 1, 4]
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


def new_chain(tokens, n_topics, seed, threads=1):
    rng = np.random.default_rng(seed)
    fixed = {name: Hyperparameter(value, FIXED) for name, value in HYPERPARAMETERS.items()}
    state = random_state(tokens, fixed, n_topics, rng)
    chain = TopicChain(tokens, state, NO_PRIORS, rng, Team(rng, threads))
    chain.rates[:] = EVERY_MOVE
    return chain


def redraw_weights(chain):
    logp = chain.seat_tables(0.0)
    return logp + update_top_level(chain.franchise, chain.tally, NO_PRIORS, chain.rng)


def assert_enumerated(move, n_steps, seed, threads=1):
    chain, visited = new_chain(tokens_of(DOCUMENTS), 2, seed, threads), []
    for step in range(n_steps):
        redraw_weights(chain)
        move(chain, step)
        visited.append(canonical(chain.franchise.labels.tolist()))
    assert_frequencies(visited, exact_posterior())


MOVES = {
    "tokens": lambda c, _: c.rotation.move_tokens(False, 0.0, c.rng),
    "tokens and repeats": lambda c, _: c.rotation.move_tokens(False, 1.0, c.rng),
    "tokens and repeats by word": lambda c, _: c.rotation.move_tokens(True, 1.0, c.rng),
    "split-merge": lambda c, _: split_and_merge(c.franchise, c.halves, 6.0, c.tallies[0], c.rng),
    "all": lambda c, _: c.sweep(),
}


@pytest.mark.parametrize("move", MOVES)
def test_each_move_gives_the_enumerated_posterior(move):
    assert_enumerated(MOVES[move], 60_000, seed=1)


def test_two_threads_give_the_enumerated_posterior():
    def move(chain, step):
        chain.rotation.move_tokens(step % 2 == 1, 0.5, chain.rng)
        if step % 5 == 0:
            redraw_weights(chain)
            chain.sweep()

    assert_enumerated(move, 20_000, seed=1, threads=2)


def test_table_moves_keep_the_enumerated_posterior():
    """Lone tokens never move with a table, so now and then they get a sweep of their own."""

    def move(chain, step):
        if step % 8 == 0:
            MOVES["tokens"](chain, step)
        hasty = chain.seats._replace(first_few=1, hopeless=0.1)
        move_tables(chain.franchise, chain.cache, hasty, 0, 2, 1.0, chain.tallies[0], chain.rng)

    assert_enumerated(move, 100_000, seed=2)


def test_the_first_draw_of_a_continued_chain_follows_the_enumerated_posterior():
    model = hz.hdp_topics(DOCUMENTS, vocabulary=range(N_WORDS), **HYPERPARAMETERS)
    idata = pm.sample(3000, tune=50, chains=1, model=model, random_seed=3, quiet=True)
    [sampler], rng, firsts = hz.CRFGibbs(model=model).samplers, np.random.default_rng(0), []
    for snapshot in read_snapshots(Fit(idata), 1500):
        sampler.start(Chain(rng, 0, 0, 1, None, Team(rng), read_state(snapshot.arrays(), 6)))
        firsts.append(canonical(sampler.advance(1, {})[0]["seating"].tolist()))
    assert_frequencies(firsts, exact_posterior())


def test_the_draws_follow_the_number_of_threads_and_not_of_cores(monkeypatch):
    monkeypatch.setattr(rotation, "SMALLEST_CELL", 100)
    model = hz.hdp_topics(np.random.default_rng(0).poisson(0.5, (60, 80)))

    def run(threads, cores):
        monkeypatch.setattr("joblib.cpu_count", lambda: cores)
        options = {"crf_gibbs": {"threads": threads, "sweeps": 1}, "random_seed": 0, "quiet": True}
        return pm.sample(20, tune=0, chains=1, model=model, **options)

    threaded = run(3, cores=3)
    for module in (rotation, chain_module):
        monkeypatch.setattr(module, "LONG_PASS", 0)
    assert_same_run(threaded, run(3, cores=1))
    assert not threaded.posterior.equals(run(1, cores=3).posterior)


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

    teams = [Team(rng), Team(rng, 3)]
    weights, alternating = np.full(labels.max() + 2, 1 / (labels.max() + 2)), []
    for step in range(20_000):
        tokens = unfold(simulate_words(labels, values[2], rng), np.array(LENGTHS), N_WORDS)
        labels = labels if tokens.order is None else labels[tokens.order]
        chain = TopicChain(tokens, Kept(labels, weights, values), priors, rng, teams[step % 4 == 0])
        chain.by_word, chain.rates[:] = step % 3 == 0, EVERY_MOVE
        chain.sweep()
        weights, values = chain.weights(), chain.slots.scalars[:3]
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
        return pm.Slice([prior], **COMPILED) if prior.name else None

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
    st.integers(1, 3),
)
def test_the_sparse_counts_always_match_the_labels(documents, n_topics, threads):
    tokens = tokens_of(documents, 9)
    chain = new_chain(tokens, n_topics, seed=0, threads=threads)
    for step in range(20):
        chain.by_word = step % 2 == 0
        logp = chain.sweep()
    franchise, slots = chain.franchise, chain.slots
    for rows, lists in (
        (franchise.words, franchise.word_lists),
        (franchise.documents, franchise.document_lists),
    ):
        listed = {
            (row, lists.topics[i]): lists.counts[i]
            for row, span in enumerate(lists.spans)
            for i in range(*span)
        }
        assert listed == Counter(zip(rows, franchise.labels, strict=True))
    assert len(set(zip(franchise.words, tokens.words, strict=True))) == len(set(tokens.words))
    assert (np.bincount(franchise.labels, minlength=slots.sizes.size) == slots.sizes).all()
    assert ((slots.sizes > 0) == (slots.masses > 0)).all()
    assert chain.weights().sum() == pytest.approx(1)
    assert logp < 0


def test_the_recorded_logp_is_that_of_the_words_and_labels():
    rng = np.random.default_rng(0)
    tokens = tokens_of([rng.integers(4, size=n).tolist() for n in (900, 0, 3, 40)])
    chain, (_, lower, smoothing) = new_chain(tokens, 5, 0, threads=2), HYPERPARAMETERS.values()
    franchise, prior = chain.franchise, lower * chain.weights()
    exact = sum(
        log_dirichlet_marginal(np.bincount(tokens.words[franchise.labels == k], None, 4), smoothing)
        for k in range(5)
    )
    for labels in np.split(franchise.labels, tokens.starts[1:-1]):
        exact += np.sum(gammaln(prior + np.bincount(labels, minlength=6)) - gammaln(prior))
        exact -= gammaln(lower + labels.size) - gammaln(lower)
    logp = redraw_weights(chain)
    assert logp == pytest.approx(exact, rel=1e-10)


def test_the_held_out_fit_is_each_tokens_probability_given_the_others():
    tokens = tokens_of([[0, 0, 1, 3], [], [2], [1, 1, 2, 0, 0]])
    chain, (_, lower, smoothing) = new_chain(tokens, 3, 0), HYPERPARAMETERS.values()
    chain.run(5)
    labels, prior = chain.labels(np.arange(chain.n_clusters)), lower * chain.weights()
    words, documents, logs = tokens.words, chain.franchise.documents, []
    for i in range(labels.size):
        others = np.arange(labels.size) != i
        in_document, of_word, sizes = (
            np.bincount(labels[others & kept], minlength=prior.size)
            for kept in (documents == documents[i], words == words[i], True)
        )
        topics = (of_word + smoothing) / (sizes + N_WORDS * smoothing)
        logs.append(np.log(np.average(topics, weights=in_document + prior)))
    assert chain.held_out_fit() == pytest.approx(np.mean(logs))


def test_a_chain_goes_by_word_only_when_the_words_lists_are_the_longer():
    rng = np.random.default_rng(0)
    for shape, n_words, by_word in [((2000, 4), 10, True), ((4, 2000), 4000, False)]:
        tokens = tokens_of(rng.integers(n_words, size=shape), n_words)
        start = Kept(rng.integers(100, size=8000), np.full(101, 1 / 101), np.ones(3))
        chain = TopicChain(tokens, start, NO_PRIORS, rng, Team(rng))
        chain.choose_direction()
        assert chain.by_word == by_word
