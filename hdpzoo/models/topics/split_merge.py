"""Split one topic in two, or merge two, by allocating their tokens one at a time (Dahl 2003).

With the tables summed out, K occupied topics of weights β have the density

    γ^K (1 − Σβ)^(γ − 1) ∏_k [ p(words of k) / β_k · ∏_d Γ(α·β_k + n_dk) / Γ(α·β_k) ].

A split cuts β_k at a uniform point, so it undoes a division by words as well as one by documents.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_below, shuffle
from hdpzoo.kernels.exponentials import times
from hdpzoo.kernels.jit import kernel
from hdpzoo.kernels.tallies import count_proposal, draw_attempts
from hdpzoo.models.topics.franchise import (
    CONCENTRATION,
    GROUP_CONCENTRATION,
    SMOOTHING,
    Franchise,
    open_slot,
    relabel,
)
from hdpzoo.models.topics.lists import as_topic, signed, unsigned

SCAN_RATIO = 50  # the tokens that can be searched for the work of allocating one


class Halves(NamedTuple):
    """Scratch for one proposal. The counts are zero between proposals."""

    members: np.ndarray  # the tokens of the topics concerned
    sides: np.ndarray  # of each member
    word_counts: np.ndarray  # (word, side)
    document_counts: np.ndarray  # (document, side)


def empty_halves(franchise: Franchise) -> Halves:
    return Halves(
        members=np.zeros(franchise.words.size + 1, np.uint32),
        sides=np.zeros(franchise.words.size, np.uint8),
        word_counts=np.zeros((franchise.word_edges[-1], 2), np.int32),
        document_counts=np.zeros((franchise.document_edges[-1], 2), np.int32),
    )


@kernel
def split_and_merge(
    franchise: Franchise, halves: Halves, rate: float, tally: np.ndarray, rng: Generator
) -> None:
    """Make `rate` proposals on average. Every slot with mass must hold tokens."""
    for _ in range(draw_attempts(rate, rng)):
        n_visited, n_changed = _split_or_merge(franchise, halves, rng)
        count_proposal(tally, n_visited + franchise.labels.size // SCAN_RATIO, n_changed)


@kernel
def _split_or_merge(franchise: Franchise, halves: Halves, rng: Generator) -> tuple[int, int]:
    """Pick two related tokens, and propose to split their topic between them, or to merge theirs.

    Returns the numbers of tokens that it visited and moved.
    """
    labels, masses = franchise.labels, franchise.slots.masses
    first = draw_below(labels.size, rng)
    second = _draw_related(franchise, first, rng)
    if first == second:
        return 0, 0
    left, right = labels[first], labels[second]
    members = halves.members
    members[0], members[1] = first, second
    n = 2
    cuts, lists = franchise.by_document.cuts, franchise.document_lists
    for document in range(len(lists.spans)):
        present = False
        for position in range(lists.spans[document, 0], lists.spans[document, 1]):
            present |= (lists.topics[position] == left) | (lists.topics[position] == right)
        if present:
            for token in range(cuts[0, document], cuts[-1, document]):
                concerned = (labels[token] == left) | (labels[token] == right)
                members[unsigned(n)] = token
                n += concerned & (token != first) & (token != second)
    shuffle(members[2:n], rng)

    splitting = left == right
    mass = masses[left] if splitting else masses[left] + masses[right]
    share = rng.random() if splitting else masses[left] / mass
    if not 0.0 < share < 1.0:
        return n, 0
    log_odds = _allocate(franchise, halves, n, mass, share, rng)
    if not -rng.standard_exponential() < (log_odds if splitting else -log_odds):
        return n, 0
    if splitting:
        target = as_topic(open_slot(franchise.slots, mass * (1.0 - share)))
        masses[left] = mass * share
    else:
        target = left
        masses[left], masses[right] = mass, 0.0
    n_moved = 0
    for i in range(n):
        if halves.sides[i]:
            relabel(franchise, signed(members[i]), target)
            n_moved += 1
    return n, min(n_moved, n - n_moved)


@kernel
def _draw_related(franchise: Franchise, token: int, rng: Generator) -> int:
    """A token of the same word or of the same document, which does not depend on the labels."""
    if rng.random() < 0.5:
        rows, row = franchise.by_word, franchise.words[token]
    else:
        rows, row = franchise.by_document, franchise.documents[token]
    start, stop = signed(rows.cuts[0, row]), signed(rows.cuts[-1, row])
    return signed(rows.tokens[start + draw_below(stop - start, rng)])


@kernel
def _allocate(
    franchise: Franchise, halves: Halves, n: int, mass: float, share: float, rng: Generator
) -> float:
    """Give the first `n` members sides, and return the log acceptance ratio of that split.

    The first two go to a side each. The others are drawn from their predictive probabilities if
    those two are in one topic, and otherwise go where they are.
    """
    labels, members, scalars = franchise.labels, halves.members, franchise.slots.scalars
    by_word, by_document = halves.word_counts, halves.document_counts
    smoothing, prior = scalars[SMOOTHING], scalars[GROUP_CONCENTRATION] * mass
    pseudo = len(by_word) * smoothing
    right = labels[members[1]]
    splitting = labels[members[0]] == right
    log_odds, odds = math.log(scalars[CONCENTRATION] / (share * (1.0 - share))), 1.0
    n_right = 0
    for i in range(n):
        word, document = franchise.words[members[i]], franchise.documents[members[i]]
        w0, w1 = by_word[word, 0], by_word[word, 1]
        d0, d1 = by_document[document, 0], by_document[document, 1]
        to_left = (d0 + prior * share) * (w0 + smoothing) / (i - n_right + pseudo)
        to_right = (d1 + prior * (1.0 - share)) * (w1 + smoothing) / (n_right + pseudo)
        merged = (d0 + d1 + prior) * (w0 + w1 + smoothing) / (i + pseudo)
        if i < 2:
            side = i == 1
            split = to_right if side else to_left
        else:
            split = to_left + to_right
            side = rng.random() * split < to_right if splitting else labels[members[i]] == right
        log_odds, odds = times(log_odds, odds, split / merged)
        halves.sides[i] = side
        by_word[word, np.uint8(side)] += 1
        by_document[document, np.uint8(side)] += 1
        n_right += side
    for i in range(n):
        word, document = franchise.words[members[i]], franchise.documents[members[i]]
        by_word[word, 0] = by_word[word, 1] = 0
        by_document[document, 0] = by_document[document, 1] = 0
    return log_odds + math.log(odds)
