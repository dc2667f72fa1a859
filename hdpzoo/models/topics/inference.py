"""Documents' topic proportions and words' probabilities, with the topics fixed."""

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.models.topics.franchise import SMOOTHING, Slots
from hdpzoo.models.topics.lists import STRIDE, Lists, as_topic
from hdpzoo.models.topics.rates import Rates, propose, refresh, reset_rates

BURN_IN_SWEEPS = 20
KEPT_SWEEPS = 30
UNSEATED = -1


@kernel
def expect_counts(
    slots: Slots,
    lists: Lists,
    cache: Rates,
    words: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    burn_in: int,
    counts: np.ndarray,
    rng: Generator,
) -> None:
    """Add to `counts` each document's tokens in each topic, summed over Gibbs sweeps.

    A token of word w joins topic k in proportion to (n_dk + α·β_k)·p(w | k). `lists` are the
    words', the topics leave no unused mass, and `labels` may start UNSEATED.
    """
    reset_rates(slots, cache)
    for document in range(starts.size - 1):
        start, stop, sums = starts[document], starts[document + 1], counts[document]
        for token in range(start, stop):
            _count(slots, cache, labels[token], 1)
        for sweep in range(burn_in + KEPT_SWEEPS):
            is_kept = sweep >= burn_in
            for token in range(start, stop):
                _count(slots, cache, labels[token], -1)
                labels[token] = _draw(slots, lists, cache, words[token], is_kept, sums, rng)
                _count(slots, cache, labels[token], 1)
        for token in range(start, stop):
            _count(slots, cache, labels[token], -1)


@kernel
def _count(slots: Slots, cache: Rates, label: int, change: int) -> None:
    """Count a token in or out of the document."""
    if label != UNSEATED:
        cache.local[as_topic(label)] += change
        refresh(slots, cache, as_topic(label))


@inlined
def _draw(
    slots: Slots, lists: Lists, cache: Rates, word: int, add: bool, sums: np.ndarray, rng: Generator
) -> int:
    """Draw a topic. If `add`, `sums` gains the listed topics' probabilities (Rao-Blackwellised)."""
    # No count leaves the topics, so the token is said to come from a slot that is always free.
    topic = nowhere = as_topic(slots.masses.size - 1)
    while topic == nowhere:
        topic, _, drawn = propose(slots, cache, lists, word, nowhere, 0, 0.0, rng)
    if add:
        first, end = lists.spans[word, 0], lists.spans[word, 1]
        scale = 1 / (cache.running[(end - first + STRIDE - 1) // STRIDE] + cache.total[0])
        for position in range(first, end):
            listed, count = lists.topics[position], lists.counts[position]
            sums[listed] += (count + slots.scalars[SMOOTHING]) * cache.rates[listed] * scale
        sums[topic] += drawn == end
    return topic


@kernel
def add_probabilities(
    lists: Lists, words: np.ndarray, starts: np.ndarray, rates: np.ndarray, out: np.ndarray
) -> None:
    """Add Σ_k n_wk·rates[d, k] to `out`, for each token w of each document d."""
    for document in range(starts.size - 1):
        for token in range(starts[document], starts[document + 1]):
            for position in range(lists.spans[words[token], 0], lists.spans[words[token], 1]):
                out[token] += lists.counts[position] * rates[document, lists.topics[position]]
