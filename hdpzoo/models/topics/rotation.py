"""A pass over the tokens by several threads, which is as exact as a pass by one.

The documents and the words are each cut into T blocks. In each of T turns, the threads take cells
with no document or word in common (Yan, Xu and Qi 2009). Two things would still tie them together.

A topic's size is in every token's conditional. But the mass π_kb that topic k gives the V_b words
of block b is independent of how it divides that mass, and π_k ~ Dirichlet(n_kb + V_b·η). Given a
draw of it, a word has probability π_kb·(n_wk + η) / (n_kb + V_b·η), which is its block's affair.

And the empty topics are infinitely many, so π cannot be drawn for them all. It is drawn only for
topics that have a token in the last turn's cells, which this turn cannot change. One thread, picked
at random, has all other topics to itself, collapsed. The rest neither enter nor leave those.
"""

import math
from functools import partial

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import kernel
from hdpzoo.kernels.team import Team
from hdpzoo.models.topics.franchise import SMOOTHING, UNUSED_MASS, Franchise, Slots
from hdpzoo.models.topics.layout import Tokens
from hdpzoo.models.topics.lists import Lists
from hdpzoo.models.topics.moves import MOVES, Cell, cell_of, move_tokens
from hdpzoo.models.topics.rates import empty_rates

SMALLEST_CELL = 20_000  # tokens; with fewer, starting a thread costs more than it saves
LONG_PASS = 1_500_000  # the same, for a pass that only reads or copies the labels


def useful_team(tokens: Tokens, team: Team, rng: Generator) -> Team:
    """As much of `team` as the corpus has work for."""
    cells = math.isqrt(tokens.words.size // SMALLEST_CELL)
    size = min(team.size, cells, tokens.starts.size - 1, tokens.n_words)
    return Team(rng, max(size, 1), team.workers)


class Rotation:
    """Moves the tokens of a franchise that has as many blocks as `team` has parts."""

    def __init__(self, franchise: Franchise, team: Team) -> None:
        self._franchise, self._team = franchise, team
        sides = franchise.by_document, franchise.by_word
        longest = max(int((rows.cuts[-1] - rows.cuts[0]).max()) for rows in sides)
        self._rates = [empty_rates(franchise.slots) for _ in range(team.size)]
        self._entered = [np.empty(3 * longest, np.uint16) for _ in range(team.size)]

    def move_tokens(self, by_word: bool, effort: float, rng: Generator) -> np.ndarray:
        """Give every token a turn, a document or a word at a time. Return the moves' tallies."""
        franchise, slots, size = self._franchise, self._franchise.slots, self._team.size
        caches = [cache._replace(by_word=by_word) for cache in self._rates]
        tallies = np.zeros((size, len(MOVES), 4))
        if size == 1:
            cell = cell_of(franchise, by_word, 0, 0)
            move_tokens(cell, slots, caches[0], self._entered[0], effort, tallies[0], rng)
            return tallies[0]
        n_words, widths = franchise.word_edges[-1], np.diff(franchise.word_edges).astype(float)
        block_sizes = np.zeros((size, slots.sizes.size), np.int32)

        def survey(block: int) -> np.ndarray:
            first, end = franchise.word_edges[block : block + 2]
            _count_block(franchise.word_lists, first, end, block_sizes[block])
            return self._topics_in(block, -1)

        each = self._team.map if franchise.labels.size > LONG_PASS else map
        present: list[np.ndarray] = list(each(survey, range(size)))

        def move(turn: int, block: int, view: Slots, thread: int) -> np.ndarray:
            cell = cell_of(franchise, by_word, (block - turn) % size, block)
            scratch = caches[thread], self._entered[thread]
            move_tokens(cell, view, *scratch, effort, tallies[thread], self._team.rngs[thread])
            return self._topics_in(block, turn) if turn + 1 < size else np.empty(0)

        for turn in range(size):
            # A thread keeps its columns, whose lists it reads at random, in its own cache.
            blocks = [(thread + turn * by_word) % size for thread in range(size)]
            shared = np.flatnonzero(np.logical_or.reduce(present))
            before = block_sizes[:, shared]
            scales = rng.standard_gamma(before + widths[:, None] * slots.scalars[SMOOTHING])
            scales /= scales.sum(axis=0)
            owner = int(rng.random() * size)
            views = [slots if block == owner else _closed_copy(slots) for block in blocks]
            for view, block in zip(views, blocks, strict=True):
                view.sizes[shared] = before[block]
                view.scales[shared], view.widths[shared] = scales[block], widths[block]
            starts = [view.sizes.copy() for view in views]
            present = self._team.map(partial(move, turn), blocks, views, range(size))
            for view, block, start in zip(views, blocks, starts, strict=True):
                block_sizes[block, : start.size] += view.sizes - start
            used = slice(slots.n_slots[0])
            slots.sizes[used] = block_sizes[:, used].sum(axis=0)
            slots.scales[used], slots.widths[used] = 1.0, n_words
        return tallies.sum(axis=0)

    def _topics_in(self, block: int, turn: int) -> np.ndarray:
        """Whether each slot has a token in the cell that a block of words has in this turn."""
        franchise = self._franchise
        present = np.zeros(franchise.slots.sizes.size, np.bool_)
        _mark_topics(cell_of(franchise, False, (block - turn) % self._team.size, block), present)
        return present


def _closed_copy(slots: Slots) -> Slots:
    """The slots with no topic to enter, and no mass for a new one."""
    used = [array[: slots.n_slots[0]] for array in slots[:-2]]
    copy = Slots._make(array.copy() for array in [*used, slots.n_slots, slots.scalars])
    copy.scales[:] = copy.scalars[UNUSED_MASS] = 0.0
    return copy


@kernel
def _count_block(lists: Lists, first: int, end: int, sizes: np.ndarray) -> None:
    """Add n_kb = Σ_w n_wk, over the words first:end, to `sizes`."""
    for word in range(first, end):
        for position in range(lists.spans[word, 0], lists.spans[word, 1]):
            sizes[lists.topics[position]] += lists.counts[position]


@kernel
def _mark_topics(cell: Cell, present: np.ndarray) -> None:
    """Set `present` for each topic that has a token in the cell."""
    for row in range(cell.starts.size):
        for position in range(cell.starts[row], cell.stops[row]):
            present[cell.labels[cell.tokens[position]]] = True
