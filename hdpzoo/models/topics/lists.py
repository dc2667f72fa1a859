"""The tokens in rows, by document or by word, and each row's short list of topics.

Indices are unsigned, which spares compiled code a test for negative ones at every look-up.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.models.topics.layout import Tokens

MAX_TOPICS = 32_000
# Lists are read this many entries at a time, so each is followed by blanks: no topic, no count.
STRIDE = 4
BLANK = MAX_TOPICS + 1

# Casts in compiled code, whose results are plain integers to a type checker.
as_topic: Callable[[Any], int] = cast(Any, np.uint16)
unsigned: Callable[[Any], int] = cast(Any, np.uint32)
signed: Callable[[Any], int] = cast(Any, np.int64)


class Rows(NamedTuple):
    """If the rows are documents then the columns are words, and the other way round."""

    # Row r's tokens in the b-th block of columns are at cuts[b, r]:cuts[b + 1, r] in the next two.
    cuts: np.ndarray
    tokens: np.ndarray
    columns: np.ndarray


class Lists(NamedTuple):
    """Row r's topics, and its counts in them, are at spans[r, 0]:spans[r, 1]."""

    spans: np.ndarray
    topics: np.ndarray
    counts: np.ndarray


def document_rows(words: np.ndarray, starts: np.ndarray) -> Rows:
    """The documents, in one block of words."""
    cuts = np.array([starts[:-1], starts[1:]], np.uint32)
    return Rows(cuts, np.arange(words.size, dtype=np.uint32), words)


def word_rows(tokens: Tokens) -> Rows:
    """The words, in one block of documents."""
    edges = np.array([0, tokens.starts.size - 1])
    return transposed(document_rows(tokens.words, tokens.starts), tokens.n_words, edges)


def transposed(rows: Rows, n_columns: int, edges: np.ndarray) -> Rows:
    """The same tokens by column, with the present rows cut into blocks at `edges`."""
    lengths = np.bincount(rows.columns, minlength=n_columns)
    cuts = np.empty((edges.size, n_columns), np.uint32)
    cuts[:] = lengths.cumsum() - lengths
    result = Rows(cuts, np.empty_like(rows.tokens), np.empty_like(rows.tokens))
    _transpose(rows, edges, result)
    return result


@kernel
def _transpose(rows: Rows, edges: np.ndarray, result: Rows) -> None:
    """A counting sort of the tokens by column, which keeps the order of the rows."""
    for block in range(edges.size - 1):
        filled = result.cuts[block + 1]
        for column in range(filled.size):
            filled[column] = result.cuts[block, column]
        for row in range(edges[block], edges[block + 1]):
            for position in range(rows.cuts[0, row], rows.cuts[-1, row]):
                column = rows.columns[position]
                result.tokens[filled[column]] = rows.tokens[position]
                result.columns[filled[column]] = row
                filled[column] += 1


def counted_lists(rows: Rows, labels: np.ndarray, n_slots: int) -> Lists:
    """The lists of these rows, which can take topics up to `n_slots`."""
    capacity = np.minimum(rows.cuts[-1] - rows.cuts[0], n_slots).astype(np.int64)
    capacity += -capacity % STRIDE
    ends = capacity.cumsum()
    spans = np.empty((capacity.size, 2), np.uint32)
    spans[:] = (ends - capacity)[:, None]
    lists = Lists(spans, np.full(ends[-1], BLANK, np.uint16), np.zeros(ends[-1], np.int32))
    _count_rows(rows, labels, lists, np.zeros(n_slots, np.int32))
    return lists


@kernel
def _count_rows(rows: Rows, labels: np.ndarray, lists: Lists, local: np.ndarray) -> None:
    """Fill each row's empty list with its topics' counts. `local` is a zero for each slot."""
    for row in range(len(lists.spans)):
        for position in range(rows.cuts[0, row], rows.cuts[-1, row]):
            topic = labels[rows.tokens[position]]
            if local[topic] == 0:
                lists.topics[lists.spans[row, 1]] = topic
                lists.spans[row, 1] += 1
            local[topic] += 1
        for position in range(lists.spans[row, 0], lists.spans[row, 1]):
            lists.counts[position] = local[lists.topics[position]]
            local[lists.topics[position]] = 0


@kernel
def find(lists: Lists, row: int, topic: int) -> int:
    """Where `topic` is in the row's list, or the end of the list."""
    position = lists.spans[row, 1]
    for listed in range(lists.spans[row, 0], position):
        if lists.topics[listed] == topic:
            return listed
    return position


@inlined
def count_at(lists: Lists, row: int, position: int) -> int:
    """The count at a position that `find` returned."""
    return lists.counts[position] if position < lists.spans[row, 1] else 0


@inlined
def transfer(lists: Lists, row: int, source: int, target: int, topic: int, count: int) -> None:
    """Move `count` tokens between positions in the row's list. `topic` is that of `target`."""
    topics, counts = lists.topics, lists.counts
    end = lists.spans[row, 1]
    counts[source] -= count
    if target < end:
        counts[target] += count
        if counts[source] == 0:
            last = unsigned(end - 1)
            topics[source], counts[source] = topics[last], counts[last]
            topics[last], counts[last] = BLANK, 0
            lists.spans[row, 1] = last
    elif counts[source] == 0:
        topics[source], counts[source] = topic, count
    else:
        topics[end], counts[end] = topic, count
        lists.spans[row, 1] = end + 1
