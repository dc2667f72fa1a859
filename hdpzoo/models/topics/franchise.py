"""The state of the topic sampler: each token's topic, and the sparse counts that follow from it.

Indices are unsigned, which spares compiled code a test for negative ones at every look-up.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.models.topics.layout import Tokens

MAX_TOPICS = 32_000
# Lists are read this many entries at a time, so each is followed by blanks: no topic, no count.
STRIDE = 4
BLANK = MAX_TOPICS + 1
# Positions in `Franchise.scalars`.
CONCENTRATION, GROUP_CONCENTRATION, SMOOTHING, UNUSED_MASS = range(4)

# Casts in compiled code, whose results are plain integers to a type checker.
as_topic: Callable[[Any], int] = cast(Any, np.uint16)
unsigned: Callable[[Any], int] = cast(Any, np.uint32)
signed: Callable[[Any], int] = cast(Any, np.int64)


class Franchise(NamedTuple):
    """Topics live in slots. A slot is free if its mass is zero."""

    words: np.ndarray  # of each token, in rising order within a document
    starts: np.ndarray  # each document's first token, then the number of tokens
    labels: np.ndarray  # each token's topic
    # Word w's topics, and its counts in them, are at spans[w, 0]:spans[w, 1] in the next two.
    spans: np.ndarray
    listed_topics: np.ndarray
    listed_counts: np.ndarray
    sizes: np.ndarray  # the tokens in each slot
    masses: np.ndarray  # each slot's top-level weight
    n_slots: np.ndarray  # one number: the slots from here on are all free
    scalars: np.ndarray


def seated_franchise(
    tokens: Tokens, labels: np.ndarray, weights: np.ndarray, hyperparameters: Sequence[float]
) -> Franchise:
    """The franchise with these labels, and these weights of topics and then of the unused mass."""
    # A topic that empties keeps its slot until the weights are next drawn.
    capacity = min(4 * labels.size + 64, MAX_TOPICS + 2)
    room = np.minimum(np.bincount(tokens.words, minlength=tokens.n_words), capacity)
    room += -room % STRIDE
    first = np.cumsum(room) - room
    franchise = Franchise(
        words=tokens.words,
        starts=tokens.starts.astype(np.uint32),
        labels=labels.astype(np.uint16),
        spans=np.column_stack([first, first]).astype(np.uint32),
        listed_topics=np.full(room.sum() + 1, BLANK, np.uint16),
        listed_counts=np.zeros(room.sum() + 1, np.int32),
        sizes=np.zeros(capacity, np.int64),
        masses=np.pad(weights[:-1].astype(float), (0, capacity + 1 - weights.size)),
        n_slots=np.array([weights.size - 1]),
        scalars=np.array([*hyperparameters, weights[-1]], dtype=float),
    )
    _count_labels(franchise)
    return franchise


@inlined
def find(franchise: Franchise, word: int, topic: int) -> int:
    """Where `topic` is in the word's list, or the end of the list."""
    position = franchise.spans[word, 1]
    for listed in range(franchise.spans[word, 0], position):
        if franchise.listed_topics[listed] == topic:
            return listed
    return position


@inlined
def count_at(franchise: Franchise, word: int, position: int) -> int:
    """The count at a position that `find` returned."""
    return franchise.listed_counts[position] if position < franchise.spans[word, 1] else 0


@inlined
def transfer(
    franchise: Franchise, word: int, source: int, target: int, topic: int, count: int
) -> None:
    """Move `count` tokens between positions in the word's list. `topic` is that of `target`."""
    topics, counts = franchise.listed_topics, franchise.listed_counts
    end = franchise.spans[word, 1]
    franchise.sizes[topics[source]] -= count
    franchise.sizes[topic] += count
    counts[source] -= count
    if target < end:
        counts[target] += count
        if counts[source] == 0:
            last = unsigned(end - 1)
            topics[source], counts[source] = topics[last], counts[last]
            topics[last], counts[last] = BLANK, 0
            franchise.spans[word, 1] = last
    elif counts[source] == 0:
        topics[source], counts[source] = topic, count
    else:
        topics[end], counts[end] = topic, count
        franchise.spans[word, 1] = end + 1


@kernel
def relabel(franchise: Franchise, token: int, topic: int) -> None:
    """Move one token to another topic."""
    word = franchise.words[token]
    source = find(franchise, word, franchise.labels[token])
    transfer(franchise, word, source, find(franchise, word, topic), topic, 1)
    franchise.labels[token] = topic


@kernel
def _count_labels(franchise: Franchise) -> None:
    for token in range(franchise.words.size):
        word, topic = franchise.words[token], franchise.labels[token]
        position = find(franchise, word, topic)
        if position == franchise.spans[word, 1]:
            franchise.listed_topics[position] = topic
            franchise.spans[word, 1] += 1
        franchise.listed_counts[position] += 1
        franchise.sizes[topic] += 1


@kernel
def open_slot(franchise: Franchise, mass: float) -> int:
    """Give `mass` to the first free slot, and return it."""
    slot = 0
    while slot < franchise.n_slots[0] and franchise.masses[slot] > 0.0:
        slot += 1
    if slot >= franchise.masses.size - 2:
        raise OverflowError("More than 32,000 topics. Lower `concentration`, or raise `smoothing`.")
    franchise.n_slots[0] = max(franchise.n_slots[0], slot + 1)
    franchise.masses[slot] = max(mass, 1e-300)
    return slot


@kernel
def break_off_topic(franchise: Franchise, rng: Generator) -> int:
    """Give a Beta(1, γ) share of the unused mass to an empty topic, and return its slot."""
    log_kept = -rng.standard_exponential() / franchise.scalars[CONCENTRATION]
    unused = franchise.scalars[UNUSED_MASS]
    franchise.scalars[UNUSED_MASS] = unused * math.exp(log_kept)
    return open_slot(franchise, -unused * math.expm1(log_kept))
