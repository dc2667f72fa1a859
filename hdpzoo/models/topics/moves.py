"""Moves of tokens, at a cost that hardly depends on the number of topics.

A token of word w joins topic k in proportion to (n_wk + η)·r_k, where the topic's rate is
r_k = (n_dk + α·β_k) / (n_k + V·η). The part n_wk·r_k is summed over the word's short list. The part
η·r_k is the same for all words, so its sum is kept up to date, in blocks of topics.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_index
from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.models.topics.franchise import (
    BLANK,
    GROUP_CONCENTRATION,
    SMOOTHING,
    STRIDE,
    UNUSED_MASS,
    Franchise,
    as_topic,
    break_off_topic,
    count_at,
    find,
    signed,
    transfer,
    unsigned,
)
from hdpzoo.models.topics.prefetch import prefetch

BLOCK = 32
LOOK_AHEAD = 3  # tokens


class Rates(NamedTuple):
    """The topics' rates in the present document, and room to work."""

    rates: np.ndarray
    block_sums: np.ndarray
    total: np.ndarray  # one number
    local: np.ndarray  # n_dk; zero between documents
    running: np.ndarray  # the weight of a word's list before each stride
    present: np.ndarray  # the document's distinct topics


def empty_rates(franchise: Franchise) -> Rates:
    n_blocks = franchise.masses.size // BLOCK + 1
    size = n_blocks * BLOCK
    return Rates(
        np.zeros(max(size, BLANK + 1)),
        np.zeros(n_blocks),
        np.zeros(1),
        np.zeros(size, np.int32),
        np.zeros(size),
        np.zeros(size, np.uint16),
    )


@inlined
def rate_of(franchise: Franchise, topic: int, local: int, size: int) -> float:
    scalars = franchise.scalars
    share = local + scalars[GROUP_CONCENTRATION] * franchise.masses[topic]
    return share / (size + len(franchise.spans) * scalars[SMOOTHING])


@inlined
def refresh(franchise: Franchise, cache: Rates, topic: int) -> None:
    rate = rate_of(franchise, topic, cache.local[topic], franchise.sizes[topic])
    change = rate - cache.rates[topic]
    cache.rates[topic] = rate
    cache.block_sums[unsigned(topic // BLOCK)] += change
    cache.total[0] += change


@kernel
def reset_rates(franchise: Franchise, cache: Rates) -> None:
    cache.rates[: cache.local.size] = 0.0
    cache.block_sums[:] = 0.0
    cache.total[0] = 0.0
    for topic in range(franchise.n_slots[0]):
        refresh(franchise, cache, topic)


@kernel
def _draw_unlisted(franchise: Franchise, cache: Rates, old: int, rng: Generator) -> int:
    """A topic other than `old` in proportion to its rate, or a new one."""
    scalars = franchise.scalars
    new = scalars[GROUP_CONCENTRATION] * scalars[UNUSED_MASS]
    new /= len(franchise.spans) * scalars[SMOOTHING]
    rate, home = cache.rates[old], old // BLOCK
    others = cache.total[0] - rate
    if rng.random() * (others + new) < new:
        topic = break_off_topic(franchise, rng)
        refresh(franchise, cache, topic)
        return topic
    cache.rates[old] = 0.0
    cache.block_sums[home] -= rate
    block = draw_index(cache.block_sums[: franchise.n_slots[0] // BLOCK + 1], others, rng)
    first = block * BLOCK
    topic = first + draw_index(cache.rates[first : first + BLOCK], cache.block_sums[block], rng)
    cache.rates[old] = rate
    cache.block_sums[home] += rate
    # Rounding can leave a trace of weight in a block whose slots are all free.
    return topic if cache.rates[topic] > 0.0 else old


@inlined
def propose(
    franchise: Franchise, cache: Rates, word: int, old: int, own: int, rate: float, rng: Generator
) -> tuple[int, int, int]:
    """Draw a topic for one token of `word`, as if `own` such tokens had left topic `old`.

    `rate` is then that topic's. Returns the topic drawn, and where `old` and it are in the list.
    """
    topics, counts, rates = franchise.listed_topics, franchise.listed_counts, cache.rates
    scalars = franchise.scalars
    first, end = franchise.spans[word, 0], franchise.spans[word, 1]
    listed, source, uniform = 0.0, first, rng.random()
    cached, rates[old] = rates[old], 0.0
    for stride in range(unsigned((end - first + STRIDE - 1) // STRIDE)):
        part = 0.0
        for i in range(STRIDE):
            position = unsigned(first + stride * STRIDE + i)
            part += rates[topics[position]] * counts[position]
            source = position if topics[position] == old else source
        listed += part
        cache.running[unsigned(stride + 1)] = listed
    rates[old] = cached
    stay = rate * (counts[source] - own + scalars[SMOOTHING])
    unlisted = scalars[SMOOTHING] * (cache.total[0] - cached)
    unlisted += scalars[GROUP_CONCENTRATION] * scalars[UNUSED_MASS] / len(franchise.spans)
    dart = uniform * (stay + listed + unlisted) - stay
    if dart < 0.0:
        return as_topic(old), unsigned(source), unsigned(source)
    if dart < listed:
        stride = unsigned(0)
        while cache.running[unsigned(stride + 1)] <= dart:
            stride = unsigned(stride + 1)
        target = start = unsigned(first + stride * STRIDE)
        dart -= cache.running[stride]
        for i in range(STRIDE - 1):
            position = unsigned(start + i)
            dart -= rates[topics[position]] * counts[position] * (topics[position] != old)
            target = unsigned(target + (dart >= 0.0))
        target = min(target, unsigned(end - 1))
        return topics[target], unsigned(source), target
    topic = as_topic(_draw_unlisted(franchise, cache, old, rng))
    return topic, unsigned(source), unsigned(find(franchise, word, topic))


@inlined
def _move_run(franchise: Franchise, cache: Rates, first: int, length: int, rng: Generator) -> None:
    """Move together a run of tokens that share a document, a word and a topic.

    The topic is drawn from the first token's conditional without the run, and accepted on the
    predictive probability of the rest. For a run of one, that is a Gibbs update.
    """
    word, old = franchise.words[first], franchise.labels[first]
    local, sizes = cache.local, franchise.sizes
    rate = rate_of(franchise, old, local[old] - length, sizes[old] - length)
    new, source, target = propose(franchise, cache, word, old, length, rate, rng)
    if new == old:
        return
    if length > 1:
        there = count_at(franchise, word, target) + franchise.scalars[SMOOTHING]
        here = franchise.listed_counts[source] + franchise.scalars[SMOOTHING]
        ratio = 1.0
        for i in range(1, length):
            back = length - i
            ratio *= (there + i) * rate_of(franchise, new, local[new] + i, sizes[new] + i)
            ratio /= (here - back) * rate_of(franchise, old, local[old] - back, sizes[old] - back)
        if not rng.random() < ratio:
            return
    transfer(franchise, word, source, target, new, length)
    for i in range(length):
        franchise.labels[unsigned(first + i)] = new
    local[old] -= length
    local[new] += length
    refresh(franchise, cache, old)
    refresh(franchise, cache, new)


@kernel
def move_tokens(franchise: Franchise, cache: Rates, effort: float, rng: Generator) -> None:
    """Draw each token's topic given all others and the top-level weights.

    In a share `effort` of the documents, a word's repeats then move as one, if they share a topic.
    Alone, each is held back by the others.
    """
    last = franchise.words.size - 1
    reset_rates(franchise, cache)
    for document in range(franchise.starts.size - 1):
        start, stop = franchise.starts[document], franchise.starts[document + 1]
        _count_document(franchise, cache, start, stop, 1)
        for token in range(start, stop):
            soon = franchise.spans[franchise.words[unsigned(min(token + LOOK_AHEAD, last))], 0]
            prefetch(franchise.listed_topics, soon)
            prefetch(franchise.listed_counts, soon)
            _move_run(franchise, cache, token, 1, rng)
        if rng.random() < effort:
            _move_repeats(franchise, cache, start, stop, rng)
        _count_document(franchise, cache, start, stop, -1)


@inlined
def _count_document(franchise: Franchise, cache: Rates, start: int, stop: int, change: int) -> None:
    """Count a document in or out, and refresh each of its topics once."""
    n_present = 0
    for token in range(start, stop):
        topic = franchise.labels[token]
        cache.present[unsigned(n_present)] = topic
        cache.local[topic] += change
        n_present += cache.local[topic] == max(change, 0)
    for i in range(n_present):
        refresh(franchise, cache, cache.present[i])


@kernel
def _move_repeats(
    franchise: Franchise, cache: Rates, start: int, stop: int, rng: Generator
) -> None:
    words, labels = franchise.words, franchise.labels
    token = signed(start)
    while token < stop:
        after, agreed = token + 1, True
        while after < stop and words[after] == words[token]:
            agreed &= labels[after] == labels[token]
            after += 1
        if agreed and after - token > 1:
            _move_run(franchise, cache, token, after - token, rng)
        token = after
