"""Moves of single tokens, and of a word's repeats in a document."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.kernels.tallies import count_pass
from hdpzoo.models.topics.franchise import Franchise, Slots
from hdpzoo.models.topics.lists import BLANK, Lists, count_at, signed, transfer, unsigned
from hdpzoo.models.topics.prefetch import prefetch
from hdpzoo.models.topics.rates import Rates, prior_of, propose, rate_of, refresh, reset_rates

# Each move's attempts per sweep, until warm-up knows better.
MOVES = {"token_gibbs": 1.0, "repeats": 0.25, "table": 0.125, "split_merge": 1.0}
TOKENS, REPEATS, TABLES, SPLIT_MERGE = range(4)
LOOK_AHEAD = 4  # tokens
LINE = 16  # the counts in a cache line


class Cell(NamedTuple):
    """The tokens in one block of rows and one block of columns."""

    starts: np.ndarray  # each row's positions in the next two
    stops: np.ndarray
    tokens: np.ndarray
    columns: np.ndarray
    labels: np.ndarray
    row_lists: Lists
    column_lists: Lists


def cell_of(franchise: Franchise, by_word: bool, document_block: int, word_block: int) -> Cell:
    sides = [
        (franchise.by_document, franchise.document_lists, franchise.document_edges, document_block),
        (franchise.by_word, franchise.word_lists, franchise.word_edges, word_block),
    ]
    (rows, lists, edges, block), (_, column_lists, _, across) = sides[:: -1 if by_word else 1]
    own = slice(edges[block], edges[block + 1])
    starts, stops = rows.cuts[across, own], rows.cuts[across + 1, own]
    lists = lists._replace(spans=lists.spans[own])
    return Cell(starts, stops, rows.tokens, rows.columns, franchise.labels, lists, column_lists)


@kernel
def move_tokens(
    cell: Cell,
    slots: Slots,
    cache: Rates,
    entered: np.ndarray,
    effort: float,
    tallies: np.ndarray,
    rng: Generator,
) -> None:
    """Draw each token's topic given all others and the top-level weights (Teh et al. 2006).

    In a share `effort` of the rows, a word's repeats in a document then move as one, if they share
    a topic. Alone, each is kept there by the others. Tokens of a topic whose scale is zero stay.
    `entered` can hold three topics for each token of a row.
    """
    tokens, columns, labels, lists = cell.tokens, cell.columns, cell.labels, cell.column_lists
    reset_rates(slots, cache)
    for row in range(cell.starts.size):
        start, stop = cell.starts[row], cell.stops[row]
        if start == stop:
            continue
        n_entered, last = _open_row(cell.row_lists, row, slots, cache, entered), stop - 1
        n_changed = 0
        for position in range(start, stop):
            later = unsigned(min(position + 2 * LOOK_AHEAD, last))
            prefetch(labels, tokens[later])
            prefetch(lists.spans, 2 * columns[later])
            soon = lists.spans[columns[unsigned(min(position + LOOK_AHEAD, last))], 0]
            prefetch(lists.topics, soon)
            prefetch(lists.counts, soon)
            prefetch(lists.counts, soon + LINE)
            old = labels[tokens[position]]
            n_entered = _move_run(cell, slots, cache, position, 1, entered, n_entered, rng)
            n_changed += labels[tokens[position]] != old
        count_pass(tallies[TOKENS], signed(stop - start), n_changed, labels.size)
        if rng.random() < effort:
            n_entered, n_changed = _move_repeats(cell, slots, cache, row, entered, n_entered, rng)
            count_pass(tallies[REPEATS], signed(stop - start), n_changed, labels.size)
        _close_row(cell.row_lists, row, slots, cache, entered[:n_entered])


@inlined
def _open_row(lists: Lists, row: int, slots: Slots, cache: Rates, entered: np.ndarray) -> int:
    """Empty the row's list into the cache, and return its length."""
    first, end = lists.spans[row, 0], lists.spans[row, 1]
    for position in range(first, end):
        topic = entered[unsigned(position - first)] = lists.topics[position]
        cache.local[topic] = lists.counts[position]
        lists.topics[position], lists.counts[position] = BLANK, 0
        refresh(slots, cache, topic)
    return end - first


@inlined
def _close_row(lists: Lists, row: int, slots: Slots, cache: Rates, entered: np.ndarray) -> None:
    """Write the row's list anew, from the topics that it has had."""
    end = lists.spans[row, 0]
    for topic in entered:
        if cache.local[topic]:
            lists.topics[end], lists.counts[end] = topic, cache.local[topic]
            end = unsigned(end + 1)
            cache.local[topic] = 0
            refresh(slots, cache, topic)
    lists.spans[row, 1] = end


@inlined
def _move_run(
    cell: Cell,
    slots: Slots,
    cache: Rates,
    first: int,
    length: int,
    entered: np.ndarray,
    n_entered: int,
    rng: Generator,
) -> int:
    """Move together a run of tokens that share a document, a word and a topic.

    The topic is drawn from the first token's conditional without the run, and accepted on the
    predictive probability of the rest. For a run of one, that is a Gibbs update. A topic that is
    new to the row is added to `entered`, whose length is returned.
    """
    column, old = cell.columns[first], cell.labels[cell.tokens[first]]
    lists, local, sizes, by_word = cell.column_lists, cache.local, slots.sizes, cache.by_word
    if slots.scales[old] == 0.0:
        return n_entered
    rate = rate_of(slots, by_word, old, local[old] - length, sizes[old] - length)
    new, source, target = propose(slots, cache, lists, column, old, length, rate, rng)
    if new == old:
        return n_entered
    if length > 1:
        there = count_at(lists, column, target) + prior_of(slots, not by_word, new)
        here, prior, ratio = lists.counts[source], prior_of(slots, not by_word, old), 1.0
        for i in range(1, length):
            back = length - i
            gained = rate_of(slots, by_word, new, local[new] + i, sizes[new] + i)
            lost = rate_of(slots, by_word, old, local[old] - back, sizes[old] - back)
            ratio *= (there + i) * gained / ((here - back + prior) * lost)
        if not rng.random() < ratio:
            return n_entered
    transfer(lists, column, source, target, new, length)
    for i in range(length):
        cell.labels[cell.tokens[unsigned(first + i)]] = new
    entered[unsigned(n_entered)] = new
    n_entered += local[new] == 0
    local[old], local[new] = local[old] - length, local[new] + length
    sizes[old], sizes[new] = sizes[old] - length, sizes[new] + length
    refresh(slots, cache, old)
    refresh(slots, cache, new)
    return n_entered


@kernel
def _move_repeats(
    cell: Cell,
    slots: Slots,
    cache: Rates,
    row: int,
    entered: np.ndarray,
    n_entered: int,
    rng: Generator,
) -> tuple[int, int]:
    tokens, columns, labels = cell.tokens, cell.columns, cell.labels
    first, stop, n_changed = cell.starts[row], cell.stops[row], 0
    while first < stop:
        after, agreed = unsigned(first + 1), True
        while after < stop and columns[after] == columns[first]:
            agreed &= labels[tokens[after]] == labels[tokens[first]]
            after = unsigned(after + 1)
        length = signed(after - first)
        if agreed and length > 1:
            old = labels[tokens[first]]
            n_entered = _move_run(cell, slots, cache, first, length, entered, n_entered, rng)
            n_changed += length * (labels[tokens[first]] != old)
        first = after
    return n_entered, n_changed
