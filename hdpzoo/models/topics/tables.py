"""Moves of whole tables, which carry many of a document's tokens to another topic at once."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import NOBODY, draw_below, seat_customer
from hdpzoo.kernels.exponentials import times
from hdpzoo.kernels.jit import kernel
from hdpzoo.kernels.tallies import count_pass
from hdpzoo.models.topics.franchise import GROUP_CONCENTRATION, SMOOTHING, Franchise, Slots, relabel
from hdpzoo.models.topics.lists import Lists, count_at, signed
from hdpzoo.models.topics.rates import Rates, propose, rate_of, refresh, reset_rates


class Seats(NamedTuple):
    """Scratch for seating one document with `seat_customer`."""

    offsets: np.ndarray  # where each topic's tokens start in `by_topic`
    by_topic: np.ndarray  # the tables of the tokens seated so far
    latest: np.ndarray  # the last token at the table that each token opened
    earlier: np.ndarray  # the token before each one at its table
    members: np.ndarray  # the tokens of one table
    # A table is dropped after its first few tokens, if their log odds are hopeless.
    first_few: int = 4
    hopeless: float = 9.0


def empty_seats(franchise: Franchise) -> Seats:
    cuts = franchise.by_document.cuts
    by_token = np.zeros((4, (cuts[-1] - cuts[0]).max()), np.int64)
    return Seats(np.zeros(franchise.slots.masses.size, np.int64), *by_token)


@kernel
def move_tables(
    franchise: Franchise,
    cache: Rates,
    seats: Seats,
    first: int,
    end: int,
    effort: float,
    tally: np.ndarray,
    rng: Generator,
) -> None:
    """Seat a share `effort` of documents first:end, and propose a topic for each table."""
    cuts, own = franchise.by_document.cuts, franchise.document_lists
    reset_rates(franchise.slots, cache)
    for document in range(first, end):
        if rng.random() >= effort:
            continue
        start, stop = signed(cuts[0, document]), signed(cuts[-1, document])
        filled = n_changed = 0
        for position in range(own.spans[document, 0], own.spans[document, 1]):
            seats.offsets[own.topics[position]] = filled
            filled += own.counts[position]
        _seat(franchise.slots, franchise.labels[start:stop], cache.local, seats, rng)
        for table in range(stop - start):
            size, member = 0, seats.latest[table]
            while member != NOBODY:
                seats.members[size] = start + member
                size, member = size + 1, seats.earlier[member]
            if size > 1:
                n_changed += size * _move_table(franchise, cache, seats, size, rng)
        count_pass(tally, stop - start, n_changed, franchise.labels.size)


@kernel
def _seat(
    slots: Slots, labels: np.ndarray, local: np.ndarray, seats: Seats, rng: Generator
) -> None:
    """Seat a document's tokens of topic k by a Chinese restaurant process with α·β_k."""
    for token, topic in enumerate(labels):
        opening = slots.scalars[GROUP_CONCENTRATION] * slots.masses[topic]
        tables = seats.by_topic[seats.offsets[topic] :]
        seat_customer(token, tables, local[topic], opening, seats.latest, seats.earlier, rng)
        local[topic] += 1
    for topic in labels:
        local[topic] = 0


@kernel
def _move_table(
    franchise: Franchise, cache: Rates, seats: Seats, size: int, rng: Generator
) -> bool:
    """A Metropolis-Hastings update of a table's topic, whose conditional is β_k·p(words | k).

    The proposal is that conditional for one of the table's tokens, chosen at random. Acceptance is
    delayed (Banterle et al. 2019): the ratio r is tested as s and then r / s, where s is the ratio
    for the first few tokens, with its log shrunk by `hopeless`. Reversing the move inverts both.
    """
    words, lists, slots = franchise.words, franchise.word_lists, franchise.slots
    tokens = seats.members[:size]
    sizes, smoothing = slots.sizes, slots.scalars[SMOOTHING]
    pseudo = len(lists.spans) * smoothing
    old, lead = franchise.labels[tokens[0]], words[tokens[draw_below(size, rng)]]
    own = 0
    for token in tokens:
        own += words[token] == lead
    rate = rate_of(slots, cache.by_word, old, 0, sizes[old] - size)
    new, source, target = propose(slots, cache, lists, lead, old, own, rate, rng)
    if new == old:
        return False
    ratio = (lists.counts[source] - own + smoothing) / (sizes[old] - size + pseudo)
    ratio /= (count_at(lists, lead, target) + smoothing) / (sizes[new] + pseudo)
    log_scale, previous, there, here, first_few = 0.0, -1, 0, 0, seats.first_few + size // 16
    for i in range(size):
        word = words[tokens[i]]
        if word != previous:
            if i >= first_few:
                first_few, log_odds = size, log_scale + math.log(ratio)
                screen = min(max(0.0, log_odds - seats.hopeless), log_odds + seats.hopeless)
                if screen < -rng.standard_exponential():
                    return False
                log_scale -= screen
            previous = signed(word)
            here, there = _count_both(lists, word, old, new)
        here -= 1
        gained = (there + smoothing) * (sizes[old] - size + i + pseudo)
        lost = (here + smoothing) * (sizes[new] + i + pseudo)
        log_scale, ratio = times(log_scale, ratio, gained / lost)
        there += 1
    if rng.random() < ratio * math.exp(log_scale):
        for token in tokens:
            relabel(franchise, token, new)
        refresh(slots, cache, old)
        refresh(slots, cache, new)
        return True
    return False


@kernel
def _count_both(lists: Lists, word: int, first: int, second: int) -> tuple[int, int]:
    """The word's counts in two topics, by a loop with no branch to guess."""
    in_first, in_second = np.int32(0), np.int32(0)
    for position in range(lists.spans[word, 0], lists.spans[word, 1]):
        topic, count = lists.topics[position], lists.counts[position]
        in_first = np.int32(in_first + count * (topic == first))
        in_second = np.int32(in_second + count * (topic == second))
    return signed(in_first), signed(in_second)
