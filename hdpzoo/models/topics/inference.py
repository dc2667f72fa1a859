"""Documents' topic proportions and words' probabilities, with the topics held fixed."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_index
from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.models.topics.franchise import SMOOTHING, Slots
from hdpzoo.models.topics.lists import STRIDE, Lists, as_topic, unsigned
from hdpzoo.models.topics.rates import Rates, propose, refresh, reset_rates

BURN_IN_SWEEPS = 20
KEPT_SWEEPS = 30
UNSEATED = -1


class FixedTopics(NamedTuple):
    """Topics with no unused mass. A word that is in very many also has a dense row."""

    slots: Slots
    lists: Lists  # of the words
    rows: np.ndarray  # each word's row in the next two, or −1
    dense: np.ndarray  # α·β_k·p(word | k)
    dense_sums: np.ndarray
    inverse_prior: np.ndarray  # 1 / (α·β_k)


@kernel
def expect_counts(
    fixed: FixedTopics,
    cache: Rates,
    present: np.ndarray,
    words: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    burn_in: int,
    counts: np.ndarray,
    rng: Generator,
) -> None:
    """Add to `counts` each document's tokens in each topic, summed over Gibbs sweeps.

    `labels` may start UNSEATED. `present` is room for a list of a document's topics.
    """
    slots, spans, n = fixed.slots, fixed.lists.spans, 0
    reset_rates(slots, cache)
    for document in range(starts.size - 1):
        start, stop, sums = starts[document], starts[document + 1], counts[document]
        for token in range(start, stop):
            n = _shift(slots, cache, present, n, labels[token], 1)
        for sweep in range(burn_in + KEPT_SWEEPS):
            for token in range(start, stop):
                n, word = _shift(slots, cache, present, n, labels[token], -1), words[token]
                if fixed.rows[word] >= 0 and n <= spans[word, 1] - spans[word, 0]:
                    topic = _draw_dense(
                        fixed, cache, present[:n], word, sweep >= burn_in, sums, rng
                    )
                else:
                    topic = _draw_sparse(fixed, cache, word, sweep >= burn_in, sums, rng)
                labels[token] = topic
                n = _shift(slots, cache, present, n, labels[token], 1)
        for token in range(start, stop):
            n = _shift(slots, cache, present, n, labels[token], -1)


@kernel
def _shift(slots: Slots, cache: Rates, present: np.ndarray, n: int, label: int, change: int) -> int:
    """Count a token in or out of the document, which has `n` topics, and return their number."""
    if label == UNSEATED:
        return n
    topic = as_topic(label)
    if cache.local[topic] == 0:
        present[unsigned(n)], n = topic, n + 1
    cache.local[topic] += change
    if cache.local[topic] == 0:
        n -= 1
        for place in range(unsigned(n)):
            present[place] = present[unsigned(n)] if present[place] == topic else present[place]
    refresh(slots, cache, topic)
    return n


@inlined
def _draw_sparse(
    fixed: FixedTopics, cache: Rates, word: int, kept: bool, sums: np.ndarray, rng: Generator
) -> int:
    """Draw from the word's list. If `kept`, add its probabilities, which are less noisy."""
    slots, lists = fixed.slots, fixed.lists
    # No count leaves the topics, so the token is said to come from a slot that is always free.
    topic = nowhere = as_topic(slots.masses.size - 1)
    while topic == nowhere:
        topic, _, drawn = propose(slots, cache, lists, word, nowhere, 0, 0.0, rng)
    if kept:
        first, end = lists.spans[word, 0], lists.spans[word, 1]
        scale = 1 / (cache.running[(end - first + STRIDE - 1) // STRIDE] + cache.total[0])
        for position in range(first, end):
            listed, count = lists.topics[position], lists.counts[position]
            sums[listed] += (count + slots.scalars[SMOOTHING]) * cache.rates[listed] * scale
        sums[topic] += drawn == end
    return topic


@inlined
def _draw_dense(
    fixed: FixedTopics,
    cache: Rates,
    present: np.ndarray,
    word: int,
    kept: bool,
    sums: np.ndarray,
    rng: Generator,
) -> int:
    """Draw from the document's topics, or else from the prior's part, which has a fixed sum."""
    row, prior_part = fixed.dense[fixed.rows[word]], fixed.dense_sums[fixed.rows[word]]
    weights, listed = cache.running[1 : present.size + 1], 0.0
    for i, topic in enumerate(present):
        weights[i] = cache.local[topic] * fixed.inverse_prior[topic] * row[topic]
        listed += weights[i]
    if kept:
        for i, topic in enumerate(present):
            sums[topic] += weights[i] / (listed + prior_part)
    dart = rng.random() * (listed + prior_part)
    for i in range(present.size):
        dart -= weights[i]
        if dart < 0.0:
            return present[i]
    topic = as_topic(draw_index(row, prior_part, rng))
    sums[topic] += kept
    return topic


@kernel
def add_probabilities(
    fixed: FixedTopics, words: np.ndarray, starts: np.ndarray, rates: np.ndarray, out: np.ndarray
) -> None:
    """Add Σ_k (n_wk + η)·rates[d, k] to `out`, for each token w of each document d."""
    lists = fixed.lists
    for document in range(starts.size - 1):
        floor = 0.0
        for rate in rates[document]:
            floor += fixed.slots.scalars[SMOOTHING] * rate
        for token in range(starts[document], starts[document + 1]):
            out[token] += floor
            for position in range(lists.spans[words[token], 0], lists.spans[words[token], 1]):
                out[token] += lists.counts[position] * rates[document, lists.topics[position]]
