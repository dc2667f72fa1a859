"""Tools for comparing a Markov chain with an exact answer, within Monte Carlo error."""

from collections import Counter

import numpy as np
from scipy import stats
from scipy.special import gammaln, softmax

N_BATCHES = 50
# The chance that one comparison fails although the sampler is right.
FALSE_ALARM = 1e-4


def partitions(n):
    """Every partition of n items, as labels in order of first appearance."""
    found = [()]
    for _ in range(n):
        found = [(*labels, k) for labels in found for k in range(max(labels, default=-1) + 2)]
    return found


def canonical(labels):
    """`labels`, renamed in order of first appearance."""
    names = {}
    return tuple(names.setdefault(label, len(names)) for label in labels)


def log_partition_prior(labels, concentration, discount=0.0):
    """The probability of a partition, by seating its customers one at a time."""
    sizes, total = Counter(), 0.0
    for seated, label in enumerate(labels):
        weight = (
            sizes[label] - discount if label in sizes else concentration + discount * len(sizes)
        )
        total += np.log(weight / (concentration + seated))
        sizes[label] += 1
    return total


def log_dirichlet_marginal(counts, smoothing):
    """The probability of one sequence with these counts, under a symmetric Dirichlet."""
    counts = np.asarray(counts)
    whole = smoothing * counts.size
    cells = gammaln(counts + smoothing) - gammaln(smoothing)
    return cells.sum() + gammaln(whole) - gammaln(whole + counts.sum())


def standard_error(draws):
    """The Monte Carlo error of each column's mean, from the means of consecutive batches."""
    batches = [batch.mean(axis=0) for batch in np.array_split(np.asarray(draws, float), N_BATCHES)]
    return np.std(batches, axis=0, ddof=1) / np.sqrt(N_BATCHES)


def assert_means(draws, expected, expected_error=0.0):
    """Each column of the chain `draws` has its expected mean, itself known to `expected_error`."""
    draws = np.asarray(draws, float)
    error = np.hypot(standard_error(draws), expected_error)
    scores = np.atleast_1d((draws.mean(axis=0) - expected) / error)
    limit = stats.t.isf(FALSE_ALARM / (2 * scores.size), N_BATCHES - 1)
    assert np.abs(scores).max() < limit, f"z = {scores.round(1)}; means {draws.mean(axis=0)}"


def assert_same_means(draws, other):
    """Two chains, or a chain and independent draws, agree on each column's mean."""
    assert_means(draws, np.mean(other, axis=0), standard_error(other))


def assert_frequencies(states, log_probabilities):
    """The chain `states` follows `log_probabilities`, a dict by state that need not sum to one.

    States are pooled, in order of probability, into cells of at least 1%.
    """
    exact = dict(zip(log_probabilities, softmax(list(log_probabilities.values())), strict=True))
    cell_of, masses = {}, [0.0]
    for state in sorted(exact, key=exact.get):
        if masses[-1] >= 0.01:
            masses.append(0.0)
        cell_of[state] = len(masses) - 1
        masses[-1] += exact[state]
    cells = np.array([cell_of[state] for state in states])
    assert_means(cells[:, None] == np.arange(len(masses)), masses)
