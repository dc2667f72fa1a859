"""Moves of whole tables, which carry a document's share of a topic to another topic at once."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_below
from hdpzoo.kernels.jit import kernel
from hdpzoo.models.topics.franchise import (
    GROUP_CONCENTRATION,
    SMOOTHING,
    Franchise,
    count_at,
    find,
    relabel,
    signed,
)
from hdpzoo.models.topics.moves import Rates, propose, rate_of, refresh, reset_rates


class Seats(NamedTuple):
    """Room to seat one document. A table is known by the token that opened it."""

    offsets: np.ndarray  # where each topic's tokens start in `by_topic`
    by_topic: np.ndarray  # the tables of the tokens seated so far
    latest: np.ndarray  # the last token at each table, or −1 for a token that opened none
    earlier: np.ndarray  # the token before each one at its table, or −1
    members: np.ndarray  # the tokens of one table


def empty_seats(franchise: Franchise) -> Seats:
    longest = np.diff(franchise.starts).max()
    return Seats(np.zeros(franchise.masses.size, np.int64), *np.zeros((4, longest), np.int64))


@kernel
def move_tables(
    franchise: Franchise, cache: Rates, seats: Seats, effort: float, rng: Generator
) -> None:
    """Seat a share `effort` of the documents, and offer each table of several another topic."""
    reset_rates(franchise, cache)
    for document in range(franchise.starts.size - 1):
        if rng.random() >= effort:
            continue
        start, stop = signed(franchise.starts[document]), signed(franchise.starts[document + 1])
        _seat(franchise, franchise.labels[start:stop], cache.local, seats, rng)
        for table in range(stop - start):
            size, member = 0, seats.latest[table]
            while member >= 0:
                seats.members[size] = start + member
                size, member = size + 1, seats.earlier[member]
            if size > 1:
                _move_table(franchise, cache, seats.members[:size], rng)


@kernel
def _seat(
    franchise: Franchise, labels: np.ndarray, local: np.ndarray, seats: Seats, rng: Generator
) -> None:
    """Seat a document's tokens of topic k by a Chinese restaurant process with α·β_k."""
    for topic in labels:
        local[topic] += 1
    filled = 0
    for topic in labels:
        if local[topic]:
            seats.offsets[topic] = filled
            filled += local[topic]
            local[topic] = 0
    for token, topic in enumerate(labels):
        seated, offset = local[topic], seats.offsets[topic]
        opening = franchise.scalars[GROUP_CONCENTRATION] * franchise.masses[topic]
        dart = rng.random() * (seated + opening)
        table = seats.by_topic[offset + int(dart)] if dart < seated else token
        seats.by_topic[offset + seated] = table
        local[topic] += 1
        seats.latest[token] = -1
        seats.earlier[token], seats.latest[table] = seats.latest[table], token
    for topic in labels:
        local[topic] = 0


@kernel
def _move_table(franchise: Franchise, cache: Rates, tokens: np.ndarray, rng: Generator) -> None:
    """A Metropolis-Hastings update of a table's topic, whose conditional is β_k·p(words | k).

    The proposal is that conditional for one of the table's tokens, chosen at random.
    """
    words, sizes, size = franchise.words, franchise.sizes, tokens.size
    smoothing = franchise.scalars[SMOOTHING]
    pseudo = len(franchise.spans) * smoothing
    old, lead = franchise.labels[tokens[0]], words[tokens[draw_below(size, rng)]]
    own = 0
    for token in tokens:
        own += words[token] == lead
    rate = rate_of(franchise, old, 0, sizes[old] - size)
    new, source, target = propose(franchise, cache, lead, old, own, rate, rng)
    if new == old:
        return
    ratio = (franchise.listed_counts[source] - own + smoothing) / (sizes[old] - size + pseudo)
    ratio /= (count_at(franchise, lead, target) + smoothing) / (sizes[new] + pseudo)
    log_scale, previous, there, here = 0.0, -1, 0.0, 0.0
    for i in range(size):
        word = words[tokens[i]]
        if word != previous:
            previous = signed(word)
            there = count_at(franchise, word, find(franchise, word, new)) + smoothing
            here = franchise.listed_counts[find(franchise, word, old)] + smoothing
        here -= 1.0
        ratio *= there * (sizes[old] - 1 - i + pseudo) / (here * (sizes[new] + i + pseudo))
        there += 1.0
        if not 1e-100 < ratio < 1e100:
            log_scale, ratio = log_scale + math.log(ratio), 1.0
    if rng.random() < ratio * math.exp(log_scale):
        for token in tokens:
            relabel(franchise, token, new)
        refresh(franchise, cache, old)
        refresh(franchise, cache, new)
