"""The draw of one token's topic, at a cost that hardly depends on the number of topics.

A token of word w in document d joins topic k in proportion to

    (n_dk + α·β_k)·(n_wk + η) / (n_k + V·η).

Tokens are visited a row at a time, by document or by word. The row's factor, over the denominator,
is the topic's rate, which is cached. The column's factor is a count plus a prior. Count times rate
is summed over the column's short list. Prior times rate, the topic's floor, is the same for the
whole row, so its sum is kept up to date, in blocks of topics.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_index
from hdpzoo.kernels.jit import inlined, kernel
from hdpzoo.models.topics.franchise import (
    GROUP_CONCENTRATION,
    SMOOTHING,
    UNUSED_MASS,
    Slots,
    break_off_topic,
)
from hdpzoo.models.topics.lists import BLANK, STRIDE, Lists, as_topic, find, unsigned

BLOCK = 32


class Rates(NamedTuple):
    """The topics' rates in the present row, and room to work."""

    by_word: bool  # whether the rows are words
    rates: np.ndarray
    floors: np.ndarray
    block_sums: np.ndarray
    total: np.ndarray  # one number, in a cache line that no other thread uses
    local: np.ndarray  # the row's tokens in each topic; zero between rows
    running: np.ndarray  # the weight of a column's list before each stride


def empty_rates(slots: Slots) -> Rates:
    n_blocks = slots.masses.size // BLOCK + 1
    size = n_blocks * BLOCK
    return Rates(
        by_word=False,
        rates=np.zeros(max(size, BLANK + 1)),
        floors=np.zeros(size),
        block_sums=np.zeros(n_blocks),
        total=np.zeros(17)[8:9],
        local=np.zeros(size, np.int32),
        running=np.zeros(size),
    )


@inlined
def prior_of(slots: Slots, of_word: bool, topic: int) -> float:
    """What is added to a word's count in `topic`, or to a document's."""
    scalars = slots.scalars
    return scalars[SMOOTHING] if of_word else scalars[GROUP_CONCENTRATION] * slots.masses[topic]


@kernel
def rate_of(slots: Slots, by_word: bool, topic: int, local: int, size: int) -> float:
    """The topic's rate if it had `size` tokens, `local` of them in the row."""
    share = slots.scales[topic] * (local + prior_of(slots, by_word, topic))
    return share / (size + slots.widths[topic] * slots.scalars[SMOOTHING])


@kernel
def refresh(slots: Slots, cache: Rates, topic: int) -> None:
    """Bring one topic's rate and floor up to date."""
    rate = rate_of(slots, cache.by_word, topic, cache.local[topic], slots.sizes[topic])
    floor = rate * prior_of(slots, not cache.by_word, topic)
    change = floor - cache.floors[topic]
    cache.rates[topic], cache.floors[topic] = rate, floor
    cache.block_sums[unsigned(topic // BLOCK)] += change
    cache.total[0] += change


@kernel
def reset_rates(slots: Slots, cache: Rates) -> None:
    cache.floors[:] = 0.0
    cache.block_sums[:] = 0.0
    cache.total[0] = 0.0
    for topic in range(slots.n_slots[0]):
        refresh(slots, cache, as_topic(topic))


@kernel
def _draw_by_floor(slots: Slots, cache: Rates, old: int, new: float, rng: Generator) -> int:
    """A topic other than `old` in proportion to its floor, or with weight `new` a new one."""
    floor, home = cache.floors[old], old // BLOCK
    others = max(cache.total[0] - floor, 0.0)
    if rng.random() * (others + new) < new:
        topic = as_topic(break_off_topic(slots, rng))
        refresh(slots, cache, topic)
        return topic
    cache.floors[old] = 0.0
    cache.block_sums[home] -= floor
    block = draw_index(cache.block_sums[: slots.n_slots[0] // BLOCK + 1], others, rng)
    first = block * BLOCK
    drawn = first + draw_index(cache.floors[first : first + BLOCK], cache.block_sums[block], rng)
    cache.floors[old] = floor
    cache.block_sums[home] += floor
    # Rounding can leave a trace of weight in a block whose slots are all free.
    return as_topic(drawn) if cache.floors[drawn] > 0.0 else old


@inlined
def propose(
    slots: Slots,
    cache: Rates,
    lists: Lists,
    column: int,
    old: int,
    own: int,
    rate: float,
    rng: Generator,
) -> tuple[int, int, int]:
    """Draw a topic for one token of `column`, as if `own` such tokens had left topic `old`.

    `rate` is then that topic's. Returns the topic drawn, and where `old` and it are in the list.
    """
    topics, counts, rates, scalars = lists.topics, lists.counts, cache.rates, slots.scalars
    first, end = lists.spans[column, 0], lists.spans[column, 1]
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
    stay = rate * (counts[source] - own + prior_of(slots, not cache.by_word, old)) if own else 0.0
    new = scalars[GROUP_CONCENTRATION] * scalars[UNUSED_MASS] / slots.widths[-1]
    dart = uniform * (stay + listed + (cache.total[0] - cache.floors[old] + new)) - stay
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
    topic = _draw_by_floor(slots, cache, as_topic(old), new, rng)
    return topic, unsigned(source), unsigned(find(lists, column, topic))
