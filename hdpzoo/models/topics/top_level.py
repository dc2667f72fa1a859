"""Updates of the top-level weights and of the hyperparameters."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.hyperparameters import (
    Prior,
    log_prior,
    log_rising,
    slice_sample,
    update_concentration,
    update_group_concentration,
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
    """What the hyperparameters and the weights depend on, and room to count it."""

    lengths: np.ndarray  # of the documents, sorted
    tables: np.ndarray  # of each topic, in each thread's documents
    histogram: np.ndarray  # how many (word, topic) pairs have each count; zero between uses
    counts: np.ndarray  # the distinct counts
    repeats: np.ndarray  # and how many pairs have each


def empty_tally(franchise: Franchise) -> Tally:
    documents, words = franchise.by_document.cuts, franchise.by_word.cuts
    n_distinct = math.isqrt(2 * franchise.words.size) + 1
    return Tally(
        lengths=np.sort(documents[-1] - documents[0]).astype(np.int64),
        tables=np.zeros((len(documents) - 1, franchise.slots.masses.size), np.int64),
        histogram=np.zeros((words[-1] - words[0]).max() + 1, np.int64),
        counts=np.zeros(n_distinct, np.int64),
        repeats=np.zeros(n_distinct, np.int64),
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
    serves until the product of those probabilities falls below it.
    """
    tables[:] = 0
    logp, product, joining, rising = 0.0, 1.0, 1 / (1 - rng.random()), 1.0
    for document in range(len(lists.spans)):
        for position in range(lists.spans[document, 0], lists.spans[document, 1]):
            topic = lists.topics[position]
            opening = slots.scalars[GROUP_CONCENTRATION] * slots.masses[topic]
            tables[topic] += 1
            product *= opening
            if not 1e-100 < product < 1e100:
                logp, product = logp + math.log(product), 1.0
            for seated in range(1, lists.counts[position]):
                joining, rising = joining * seated, rising * (seated + opening)
                if joining < rising or rising > 1e100:
                    opens = joining < rising
                    tables[topic] += opens
                    joining = 1 / (1 - rng.random()) if opens else joining / rising
                    product, rising = product * rising, 1.0
                    if product > 1e100:
                        logp, product = logp + math.log(product), 1.0
    return logp + math.log(product * rising)


@kernel
def _update_weights(slots: Slots, tally: Tally, priors: Priors, rng: Generator) -> float:
    """Draw γ and α given the tables, then β ~ Dirichlet(m_1, ..., m_K, γ).

    Returns −Σ_d log α^(n_d), with α as it was.
    """
    scalars, masses = slots.scalars, slots.masses
    logp, previous, term = 0.0, 0, 0.0
    for length in tally.lengths:
        if length != previous:
            previous, term = length, log_rising(scalars[GROUP_CONCENTRATION], float(length))
        logp -= term
    n_topics, n_tables, n_slots = 0, 0, 0
    for slot in range(slots.n_slots[0]):
        masses[slot], tables = 0.0, 0
        for block in range(len(tally.tables)):
            tables += tally.tables[block, slot]
        if tables:
            n_topics, n_tables, n_slots = n_topics + 1, n_tables + tables, slot + 1
            masses[slot] = rng.standard_gamma(tables)
    slots.n_slots[0] = n_slots
    scalars[CONCENTRATION] = update_concentration(
        scalars[CONCENTRATION], priors.concentration, n_topics, n_tables, 0.0, rng
    )
    scalars[GROUP_CONCENTRATION] = update_group_concentration(
        scalars[GROUP_CONCENTRATION], priors.group_concentration, n_tables, tally.lengths, rng
    )
    total = unused = rng.standard_gamma(scalars[CONCENTRATION])
    for slot in range(n_slots):
        total += masses[slot]
    for slot in range(n_slots):
        masses[slot] /= total
    scalars[UNUSED_MASS] = unused / total
    return logp


@kernel
def _update_smoothing(
    lists: Lists, slots: Slots, tally: Tally, prior: Prior, rng: Generator
) -> float:
    """Draw η given the words' counts, and return log p(words | labels, η)."""
    n_distinct = 0
    for word in range(len(lists.spans)):
        for position in range(lists.spans[word, 0], lists.spans[word, 1]):
            count = np.uint32(lists.counts[position])
            if tally.histogram[count] == 0:
                tally.counts[n_distinct] = count
                n_distinct += 1
            tally.histogram[count] += 1
    for i in range(n_distinct):
        tally.repeats[i] = tally.histogram[tally.counts[i]]
        tally.histogram[tally.counts[i]] = 0
    sizes, scalars = slots.sizes[: slots.n_slots[0]], slots.scalars
    counts = (tally.counts[:n_distinct], tally.repeats[:n_distinct], sizes, len(lists.spans))
    if prior.knots.size:
        start = math.log(scalars[SMOOTHING])
        scalars[SMOOTHING] = math.exp(slice_sample(_smoothing_density, (prior, counts), start, rng))
    return _log_words(scalars[SMOOTHING], counts)


type Counts = tuple[np.ndarray, np.ndarray, np.ndarray, int]


@kernel
def _log_words(smoothing: float, given: Counts) -> float:
    """log p(words | labels, η) = Σ_k [Σ_w log η^(n_wk) − log (V·η)^(n_k)], in rising powers."""
    counts, repeats, sizes, n_words = given
    total = 0.0
    for i in range(counts.size):
        total += repeats[i] * log_rising(smoothing, float(counts[i]))
    for size in sizes:
        if size:
            total -= log_rising(n_words * smoothing, float(size))
    return total


@kernel
def _smoothing_density(log_value: float, given: tuple[Prior, Counts]) -> float:
    prior = log_prior(given[0], log_value)
    return prior if prior == -np.inf else prior + _log_words(math.exp(log_value), given[1])
