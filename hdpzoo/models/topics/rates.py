"""The draw of one token's topic, at a cost that hardly depends on the number of topics.

A token of word w in document d joins topic k in proportion to

    (n_dk + α·β_k)·(n_wk + η) / (n_k + V·η).

Tokens are visited a row at a time. If the rows are documents, the columns are words, and that is

    rate_k·n_wk + floor_k,  with  rate_k = (n_dk + α·β_k) / (n_k + V·η)  and  floor_k = rate_k·η.

If the rows are words, n_dk swaps with n_wk, and α·β_k with η. As in SparseLDA (Yao, Mimno and
McCallum 2009), the first term is summed over the column's short list of topics. The floors are the
same for the whole row, so their sum is kept up to date, in blocks of topics.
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
LINE = 8  # the floats in a cache line


class Rates(NamedTuple):
    """The topics' rates in the present row, and their sums."""

    by_word: bool  # whether the rows are words
    rates: np.ndarray
    floors: np.ndarray
    block_sums: np.ndarray  # of `BLOCK` floors each
    total: np.ndarray  # of all floors: one number, in a cache line that no other thread uses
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
        total=np.zeros(2 * LINE + 1)[LINE : LINE + 1],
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
    """rate_k, if the topic had `size` tokens, `local` of them in the row."""
    numerator = slots.scales[topic] * (local + prior_of(slots, by_word, topic))
    return numerator / (size + slots.widths[topic] * slots.scalars[SMOOTHING])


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
    """Compute every rate and floor anew, which clears the rounding in their sums."""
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
def _sum_list(cache: Rates, lists: Lists, first: int, end: int, old: int) -> tuple[float, int]:
    """Σ rate_k·count_k over a list's topics other than `old`, and the position of `old`."""
    topics, counts, rates = lists.topics, lists.counts, cache.rates
    total, source = 0.0, first
    cached, rates[old] = rates[old], 0.0
    for stride in range(unsigned((end - first + STRIDE - 1) // STRIDE)):
        part = 0.0
        for i in range(STRIDE):
            position = unsigned(first + stride * STRIDE + i)
            part += rates[topics[position]] * counts[position]
            source = position if topics[position] == old else source
        total += part
        cache.running[unsigned(stride + 1)] = total
    rates[old] = cached
    return total, source


@inlined
def _search_list(cache: Rates, lists: Lists, first: int, old: int, dart: float) -> int:
    """The position at which the last `_sum_list` passed `dart`, found stride first."""
    stride = unsigned(0)
    while cache.running[unsigned(stride + 1)] <= dart:
        stride = unsigned(stride + 1)
    target = start = unsigned(first + stride * STRIDE)
    dart -= cache.running[stride]
    for i in range(STRIDE - 1):
        topic, count = lists.topics[unsigned(start + i)], lists.counts[unsigned(start + i)]
        dart -= cache.rates[topic] * count * (topic != old)
        target = unsigned(target + (dart >= 0.0))
    return target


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

    `rate` is then that topic's. The choice is among staying, the other topics' first terms, their
    floors, and a new topic with weight α·β_unused / V. Returns the topic drawn, and the positions
    of `old` and of it in the column's list.
    """
    first, end, uniform = lists.spans[column, 0], lists.spans[column, 1], rng.random()
    listed, source = _sum_list(cache, lists, first, end, old)
    prior = prior_of(slots, not cache.by_word, old)
    stay = rate * (lists.counts[source] - own + prior) if own else 0.0
    new = slots.scalars[GROUP_CONCENTRATION] * slots.scalars[UNUSED_MASS] / slots.widths[-1]
    dart = uniform * (stay + listed + (cache.total[0] - cache.floors[old] + new)) - stay
    if dart < 0.0:
        return as_topic(old), unsigned(source), unsigned(source)
    if dart < listed:
        target = min(_search_list(cache, lists, first, old, dart), unsigned(end - 1))
        return lists.topics[target], unsigned(source), target
    topic = _draw_by_floor(slots, cache, as_topic(old), new, rng)
    return topic, unsigned(source), unsigned(find(lists, column, topic))
