"""Updates of the top-level weights and of the hyperparameters."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.exponentials import times
from hdpzoo.kernels.hyperparameters import (
    Prior,
    log_prior,
    log_rising,
    slice_sample,
    sum_log_rising,
    update_group_concentration,
    update_top_weights,
)
from hdpzoo.kernels.jit import kernel
from hdpzoo.models.topics.franchise import (
    CONCENTRATION,
    GROUP_CONCENTRATION,
    SMOOTHING,
    UNUSED_MASS,
    Franchise,
    Slots,
)
from hdpzoo.models.topics.lists import Lists


class Priors(NamedTuple):
    concentration: Prior
    group_concentration: Prior
    smoothing: Prior


class Tally(NamedTuple):
    """What the hyperparameters and the weights depend on, and scratch for counting it."""

    lengths: np.ndarray  # of the documents, sorted
    tables: np.ndarray  # of each topic, in each thread's documents
    histogram: np.ndarray  # how many (word, topic) pairs have each count


def empty_tally(franchise: Franchise) -> Tally:
    documents, words = franchise.by_document.cuts, franchise.by_word.cuts
    return Tally(
        lengths=np.sort(documents[-1] - documents[0]).astype(np.int64),
        tables=np.zeros((len(documents) - 1, franchise.slots.masses.size), np.int64),
        histogram=np.zeros((words[-1] - words[0]).max() + 1, np.int64),
    )


def update_top_level(franchise: Franchise, tally: Tally, priors: Priors, rng: Generator) -> float:
    """Draw the hyperparameters and the weights, given the table counts.

    Returns what log p(words, labels | β, α, η) holds besides the terms of `count_tables`.
    """
    slots = franchise.slots
    logp = _update_weights(slots, tally, priors, rng)
    return logp + _update_smoothing(franchise.word_lists, slots, tally, priors.smoothing, rng)


@kernel
def count_tables(lists: Lists, slots: Slots, tables: np.ndarray, rng: Generator) -> float:
    """Draw each topic's number of tables, and return Σ_dk log (α·β_k)^(n_dk), in rising powers.

    After i others, a customer joins a table with probability i / (i + α·β_k). One uniform draw
    serves until the product of those probabilities falls below it, and its denominator is the
    rising power. So this is faster than `draw_table_count` and a second pass.
    """
    tables[:] = 0
    logp, product, joining, rising = 0.0, 1.0, 1 / (1 - rng.random()), 1.0
    for document in range(len(lists.spans)):
        for position in range(lists.spans[document, 0], lists.spans[document, 1]):
            topic = lists.topics[position]
            opening = slots.scalars[GROUP_CONCENTRATION] * slots.masses[topic]
            tables[topic] += 1
            logp, product = times(logp, product, opening)
            for seated in range(1, lists.counts[position]):
                joining, rising = joining * seated, rising * (seated + opening)
                if joining < rising or rising > 1e100:
                    opens = joining < rising
                    tables[topic] += opens
                    joining = 1 / (1 - rng.random()) if opens else joining / rising
                    (logp, product), rising = times(logp, product, rising), 1.0
    return logp + math.log(product) + math.log(rising)


@kernel
def _update_weights(slots: Slots, tally: Tally, priors: Priors, rng: Generator) -> float:
    """Draw γ, β and α given the tables. Return −Σ_d log α^(n_d), with α as it was."""
    scalars, masses, n_tables, n_slots = slots.scalars, slots.masses, 0, 0
    for slot in range(slots.n_slots[0]):
        masses[slot] = tables = tally.tables[:, slot].sum()
        n_tables, n_slots = n_tables + tables, slot + 1 if tables else n_slots
    scalars[CONCENTRATION] = update_top_weights(
        masses[: n_slots + 1], scalars[CONCENTRATION], priors.concentration, rng
    )
    for slot in range(n_slots + 1):
        masses[slot] = math.exp(masses[slot])
    scalars[UNUSED_MASS], masses[n_slots], slots.n_slots[0] = masses[n_slots], 0.0, n_slots
    alpha = scalars[GROUP_CONCENTRATION]
    scalars[GROUP_CONCENTRATION] = update_group_concentration(
        alpha, priors.group_concentration, n_tables, tally.lengths, rng
    )
    return -sum_log_rising(alpha, tally.lengths)


@kernel
def _update_smoothing(
    lists: Lists, slots: Slots, tally: Tally, prior: Prior, rng: Generator
) -> float:
    """Draw η given the words' counts, and return log p(words | labels, η)."""
    histogram, scalars, largest = tally.histogram, slots.scalars, 0
    histogram[:] = 0
    for word in range(len(lists.spans)):
        for position in range(lists.spans[word, 0], lists.spans[word, 1]):
            histogram[np.uint32(lists.counts[position])] += 1
            largest = max(largest, lists.counts[position])
    counts = (histogram[: largest + 1], slots.sizes[: slots.n_slots[0]], len(lists.spans))
    if prior.knots.size:
        start = math.log(scalars[SMOOTHING])
        scalars[SMOOTHING] = math.exp(slice_sample(_smoothing_density, (prior, counts), start, rng))
    return _log_words(scalars[SMOOTHING], counts)


type Counts = tuple[np.ndarray, np.ndarray, int]


@kernel
def _log_words(smoothing: float, given: Counts) -> float:
    """log p(words | labels, η) = Σ_k [Σ_w log η^(n_wk) − log (V·η)^(n_k)], in rising powers."""
    histogram, sizes, n_words = given
    total = -sum_log_rising(n_words * smoothing, sizes)
    for count, n_pairs in enumerate(histogram):
        if n_pairs:
            total += n_pairs * log_rising(smoothing, float(count))
    return total


@kernel
def _smoothing_density(log_value: float, given: tuple[Prior, Counts]) -> float:
    """The log conditional of log η."""
    prior = log_prior(given[0], log_value)
    return prior if prior == -np.inf else prior + _log_words(math.exp(log_value), given[1])
