"""Documents' topic proportions and words' probabilities, with the topics held fixed."""

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.models.topics.franchise import SMOOTHING, STRIDE, Franchise, as_topic
from hdpzoo.models.topics.moves import Rates, propose, refresh, reset_rates

BURN_IN_SWEEPS = 20
KEPT_SWEEPS = 30
UNSEATED = -1


@kernel
def expect_counts(
    franchise: Franchise,
    cache: Rates,
    words: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    burn_in: int,
    counts: np.ndarray,
    rng: Generator,
) -> None:
    """Add to `counts` each document's tokens in each topic, summed over Gibbs sweeps.

    The franchise has no unused mass, and its counts do not change. `labels` may start UNSEATED.
    """
    # No count leaves the topics, so the token is said to come from a slot that is always free.
    nowhere, local = as_topic(franchise.masses.size - 1), cache.local
    reset_rates(franchise, cache)
    for document in range(starts.size - 1):
        start, stop = starts[document], starts[document + 1]
        for token in range(start, stop):
            if labels[token] != UNSEATED:
                _shift(franchise, cache, as_topic(labels[token]), 1)
        for sweep in range(burn_in + KEPT_SWEEPS):
            for token in range(start, stop):
                if labels[token] != UNSEATED:
                    _shift(franchise, cache, as_topic(labels[token]), -1)
                word, topic = words[token], nowhere
                while topic == nowhere:
                    topic, _, position = propose(franchise, cache, word, nowhere, 0, 0.0, rng)
                if sweep >= burn_in:
                    _add_listed(franchise, cache, word, counts[document])
                    counts[document, topic] += position == franchise.spans[word, 1]
                labels[token] = topic
                _shift(franchise, cache, topic, 1)
        for token in range(start, stop):
            local[labels[token]] = 0
            refresh(franchise, cache, as_topic(labels[token]))


@inlined
def _add_listed(franchise: Franchise, cache: Rates, word: int, counts: np.ndarray) -> None:
    """Add the probabilities of the word's listed topics, which are less noisy than the draw."""
    first, end = franchise.spans[word, 0], franchise.spans[word, 1]
    if first < end:
        smoothing = franchise.scalars[SMOOTHING]
        scale = 1 / (
            cache.running[(end - first + STRIDE - 1) // STRIDE] + smoothing * cache.total[0]
        )
        for position in range(first, end):
            topic, count = franchise.listed_topics[position], franchise.listed_counts[position]
            counts[topic] += (count + smoothing) * cache.rates[topic] * scale


@inlined
def _shift(franchise: Franchise, cache: Rates, topic: int, change: int) -> None:
    cache.local[topic] += change
    refresh(franchise, cache, topic)


@kernel
def add_probabilities(
    franchise: Franchise, words: np.ndarray, starts: np.ndarray, rates: np.ndarray, out: np.ndarray
) -> None:
    """Add Σ_k (n_wk + η)·rates[d, k] to `out`, for each token w of each document d."""
    for document in range(starts.size - 1):
        floor = 0.0
        for rate in rates[document]:
            floor += franchise.scalars[SMOOTHING] * rate
        for token in range(starts[document], starts[document + 1]):
            out[token] += floor
            for position in range(
                franchise.spans[words[token], 0], franchise.spans[words[token], 1]
            ):
                topic = franchise.listed_topics[position]
                out[token] += franchise.listed_counts[position] * rates[document, topic]
