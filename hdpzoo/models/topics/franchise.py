"""The state of the topic sampler: each token's topic, and the sparse counts that follow from it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import kernel
from hdpzoo.models.topics.kept import Kept
from hdpzoo.models.topics.layout import Tokens, document_of
from hdpzoo.models.topics.lists import (
    MAX_TOPICS,
    Lists,
    Rows,
    counted_lists,
    document_rows,
    find,
    transfer,
    transposed,
    unsigned,
)

# Positions in `Slots.scalars`.
CONCENTRATION, GROUP_CONCENTRATION, SMOOTHING, UNUSED_MASS = range(4)


class Slots(NamedTuple):
    """Topics live in slots. A slot is free if its mass is zero, and the last always is.

    A topic gives a word the probability scale·(n_wk + η) / (size + width·η). The scale is one and
    the width is the vocabulary's, except to a thread that has only a block of the words.
    """

    sizes: np.ndarray  # in tokens
    masses: np.ndarray  # the top-level weights
    scales: np.ndarray
    widths: np.ndarray  # in words
    n_slots: np.ndarray  # one number: the slots from here on are all free
    scalars: np.ndarray


class Franchise(NamedTuple):
    """The documents and the words are each cut into as many blocks as there are threads."""

    words: np.ndarray  # of each token; a word's repeats in a document are together
    documents: np.ndarray
    labels: np.ndarray
    by_document: Rows
    by_word: Rows
    document_lists: Lists
    word_lists: Lists
    document_edges: np.ndarray  # each block's first document, then the number of documents
    word_edges: np.ndarray
    slots: Slots


def filled_slots(state: Kept, n_words: int, capacity: int) -> Slots:
    """`capacity` slots, the first of which hold the topics of `state`."""
    labels, weights, hyperparameters = state
    masses = np.zeros(capacity)
    masses[: weights.size - 1] = weights[:-1]
    return Slots(
        sizes=np.bincount(labels, minlength=capacity),
        masses=masses,
        scales=np.ones(capacity),
        widths=np.full(capacity, float(n_words)),
        n_slots=np.array([weights.size - 1]),
        scalars=np.array([*hyperparameters, weights[-1]], dtype=float),
    )


def seated_franchise(tokens: Tokens, state: Kept, n_blocks: int) -> Franchise:
    """The franchise in this state. With several blocks, it has its own numbers for words."""
    words, word_edges = tokens.words, np.array([0, tokens.n_words])
    if n_blocks > 1:
        frequencies = np.bincount(words, minlength=tokens.n_words)
        # Taken in turn, so that each block has frequent words and rare ones.
        ranked = np.argsort(-frequencies, kind="stable")
        turns = np.concatenate([ranked[block::n_blocks] for block in range(n_blocks)])
        words = np.argsort(turns).astype(np.uint32)[words]
        word_edges = _even_edges(frequencies[turns], n_blocks)
    document_edges = _even_edges(np.diff(tokens.starts), n_blocks)
    by_document = document_rows(words, tokens.starts)
    by_word = transposed(by_document, tokens.n_words, document_edges)
    if n_blocks > 1:
        by_document = transposed(by_word, document_edges[-1], word_edges)
    labels = state.labels.astype(np.uint16)
    # A topic that empties keeps its slot until the weights are next drawn.
    capacity = min(4 * labels.size + 64, MAX_TOPICS + 2)
    return Franchise(
        words,
        document_of(tokens.starts),
        labels,
        by_document,
        by_word,
        counted_lists(by_document, labels, capacity),
        counted_lists(by_word, labels, capacity),
        document_edges,
        word_edges,
        filled_slots(state, tokens.n_words, capacity),
    )


def _even_edges(lengths: np.ndarray, n_blocks: int) -> np.ndarray:
    """The edges of blocks of consecutive rows that hold about as many tokens each."""
    ends = lengths.cumsum()
    edges = np.searchsorted(ends - lengths / 2, ends[-1] / n_blocks * np.arange(n_blocks + 1))
    edges[-1] = lengths.size
    return edges


@kernel
def relabel(franchise: Franchise, token: int, topic: int) -> None:
    """Move one token to another topic."""
    old = franchise.labels[token]
    for lists, row in (
        (franchise.word_lists, franchise.words[token]),
        (franchise.document_lists, franchise.documents[token]),
    ):
        transfer(lists, row, find(lists, row, old), find(lists, row, topic), topic, 1)
    franchise.slots.sizes[old] -= 1
    franchise.slots.sizes[unsigned(topic)] += 1
    franchise.labels[token] = topic


@kernel
def leave_one_out(franchise: Franchise, probes: np.ndarray, local: np.ndarray) -> float:
    """The mean of log Σ_k (n_dk + α·β_k)·(n_wk + η) / ((n_d + α)·(n_k + V·η)) over some tokens.

    The counts leave each token itself out. `local` is scratch, with an entry for each slot.
    """
    slots, documents, words = franchise.slots, franchise.document_lists, franchise.word_lists
    alpha, smoothing = slots.scalars[GROUP_CONCENTRATION], slots.scalars[SMOOTHING]
    pseudo, total = len(words.spans) * smoothing, 0.0
    for token in probes:
        own, length = franchise.labels[token], alpha - 1.0
        local[:] = 0.0
        first, end = documents.spans[franchise.documents[token]]
        for position in range(first, end):
            local[documents.topics[position]] = documents.counts[position]
            length += documents.counts[position]
        local[own] -= 1
        chance = alpha * slots.scalars[UNUSED_MASS] / len(words.spans)
        for k in range(local.size):
            local[k] = (local[k] + alpha * slots.masses[k]) / (slots.sizes[k] - (k == own) + pseudo)
            chance += smoothing * local[k]
        first, end = words.spans[franchise.words[token]]
        for position in range(first, end):
            k = words.topics[position]
            chance += local[k] * (words.counts[position] - (k == own))
        total += math.log(chance / length)
    return total / probes.size


@kernel
def rename(labels: np.ndarray, names: np.ndarray, renamed: np.ndarray) -> None:
    """Set renamed[i] = names[labels[i]], without the 64-bit copy of `labels` that NumPy makes."""
    for token in range(labels.size):
        renamed[token] = names[labels[token]]


@kernel
def open_slot(slots: Slots, mass: float) -> int:
    """Give `mass` to the first free slot, and return it."""
    slot = 0
    while slot < slots.n_slots[0] and slots.masses[slot] > 0.0:
        slot += 1
    if slot >= slots.masses.size - 2:
        raise OverflowError("More than 32,000 topics. Lower `concentration`, or raise `smoothing`.")
    slots.n_slots[0] = max(slots.n_slots[0], slot + 1)
    slots.masses[slot] = max(mass, 1e-300)
    return slot


@kernel
def break_off_topic(slots: Slots, rng: Generator) -> int:
    """Give a Beta(1, γ) share of the unused mass to an empty topic, and return its slot."""
    log_kept = -rng.standard_exponential() / slots.scalars[CONCENTRATION]
    unused = slots.scalars[UNUSED_MASS]
    slots.scalars[UNUSED_MASS] = unused * math.exp(log_kept)
    return open_slot(slots, -unused * math.expm1(log_kept))
