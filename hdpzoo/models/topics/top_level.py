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
)


class Priors(NamedTuple):
    concentration: Prior
    group_concentration: Prior
    smoothing: Prior


class Tally(NamedTuple):
    """What the hyperparameters and the weights depend on, and room to count it."""

    lengths: np.ndarray  # of the documents, sorted
    local: np.ndarray  # a document's tokens in each topic; zero between documents
    tables: np.ndarray  # of each topic
    histogram: np.ndarray  # how many (word, topic) pairs have each count; zero between uses
    counts: np.ndarray  # the distinct counts
    repeats: np.ndarray  # and how many pairs have each


def empty_tally(franchise: Franchise) -> Tally:
    n_slots, n_distinct = franchise.masses.size, math.isqrt(2 * franchise.words.size) + 1
    return Tally(
        lengths=np.sort(np.diff(franchise.starts)).astype(np.int64),
        local=np.zeros(n_slots, np.int32),
        tables=np.zeros(n_slots, np.int64),
        histogram=np.zeros(np.bincount(franchise.words).max() + 1, np.int64),
        counts=np.zeros(n_distinct, np.int64),
        repeats=np.zeros(n_distinct, np.int64),
    )


@kernel
def update_top_level(franchise: Franchise, tally: Tally, priors: Priors, rng: Generator) -> float:
    """Draw the table counts, then the hyperparameters, then β ~ Dirichlet(m_1, ..., m_K, γ).

    Returns log p(words, labels | β, α, η), with β and α as they were.
    """
    scalars, masses = franchise.scalars, franchise.masses
    logp = _count_tables(franchise, tally, rng)
    n_topics, n_tables, n_slots = 0, 0, 0
    for slot in range(franchise.n_slots[0]):
        masses[slot] = 0.0
        if tally.tables[slot]:
            n_topics, n_tables, n_slots = n_topics + 1, n_tables + tally.tables[slot], slot + 1
            masses[slot] = rng.standard_gamma(tally.tables[slot])
    franchise.n_slots[0] = n_slots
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

    n_distinct = _tally_counts(franchise, tally)
    counts = (
        tally.counts[:n_distinct],
        tally.repeats[:n_distinct],
        franchise.sizes[:n_slots],
        len(franchise.spans),
    )
    if priors.smoothing.knots.size:
        given = (priors.smoothing, counts)
        start = math.log(scalars[SMOOTHING])
        scalars[SMOOTHING] = math.exp(slice_sample(_smoothing_density, given, start, rng))
    return logp + _log_words(scalars[SMOOTHING], counts)


@kernel
def _count_tables(franchise: Franchise, tally: Tally, rng: Generator) -> float:
    """Draw each topic's number of tables, and return log p(labels | β, α)."""
    labels, local = franchise.labels, tally.local
    concentration = franchise.scalars[GROUP_CONCENTRATION]
    tally.tables[: franchise.n_slots[0]] = 0
    logp, product = 0.0, 1.0
    for document in range(tally.lengths.size):
        start, stop = franchise.starts[document], franchise.starts[document + 1]
        for token in range(start, stop):
            topic = labels[token]
            opening = concentration * franchise.masses[topic]
            weight = opening + local[topic]
            tally.tables[topic] += rng.random() * weight <= opening
            local[topic] += 1
            product *= weight
            if not 1e-100 < product < 1e100:
                logp, product = logp + math.log(product), 1.0
        for token in range(start, stop):
            local[labels[token]] = 0
        logp -= log_rising(concentration, float(stop - start))
    return logp + math.log(product)


@kernel
def _tally_counts(franchise: Franchise, tally: Tally) -> int:
    """Fill in the distinct counts and their repeats, and return how many there are."""
    n_distinct = 0
    for word in range(len(franchise.spans)):
        for position in range(franchise.spans[word, 0], franchise.spans[word, 1]):
            count = np.uint32(franchise.listed_counts[position])
            if tally.histogram[count] == 0:
                tally.counts[n_distinct] = count
                n_distinct += 1
            tally.histogram[count] += 1
    for i in range(n_distinct):
        tally.repeats[i] = tally.histogram[tally.counts[i]]
        tally.histogram[tally.counts[i]] = 0
    return n_distinct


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
