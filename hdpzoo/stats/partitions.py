"""Summaries of sampled partitions (Wade and Ghahramani 2018). `labels` is (row, draw) int16."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import xlogy

from hdpzoo.kernels.partitions import ALONE, contingency, count_together, improve, merge_costs
from hdpzoo.kernels.seeding import fixed_generator
from hdpzoo.stats.fit import spread

N_CANDIDATES = 12
N_STARTS = 3
SPARE_CLUSTERS = 2
MOST_SEARCHED, SEARCHED_DRAWS = 500_000, 50  # labels in all, and the draws that larger data get
MAX_COCLUSTERING_ROWS = 20_000


class CredibleBall(NamedTuple):
    """The partitions within `radius` bits of variation of information from `center`."""

    center: np.ndarray
    radius: float
    probability: float  # the posterior probability of the ball
    coarsest: np.ndarray  # of the sampled partitions inside with the fewest clusters, the farthest
    finest: np.ndarray  # the same, with the most clusters
    farthest: np.ndarray


def by_size(labels: np.ndarray) -> np.ndarray:
    """One partition's labels, renamed so that 0 is the largest cluster. Ties go by first row."""
    labels = np.where(labels == ALONE, -1 - np.arange(len(labels)), labels)
    _, first, inverse, sizes = np.unique(labels, True, True, True)
    return np.argsort(np.lexsort((first, -sizes)))[inverse]


def _f(counts: np.ndarray) -> np.ndarray:
    return xlogy(counts, counts)


def distances(labels: np.ndarray, partition: np.ndarray) -> np.ndarray:
    """The variation of information, in bits, from `partition` to each draw."""
    tables = contingency(labels, int(labels.max()) + 2, partition, int(partition.max()) + 1)
    f = _f(np.arange(len(partition) + 1))
    total = f[np.bincount(partition)].sum() + f[tables.sum(axis=2)].sum(axis=1)
    return np.maximum(total - 2 * f[tables].sum(axis=(1, 2)), 0) / (len(partition) * np.log(2))


def _descend(labels: np.ndarray, partition: np.ndarray) -> np.ndarray:
    """Move rows and merge clusters until neither lowers the expected loss."""
    f = _f(np.arange(len(partition) + 2))
    while True:
        partition = by_size(partition)
        width = int(partition.max()) + 1 + SPARE_CLUSTERS
        sizes = np.bincount(partition, minlength=width)
        tables = contingency(labels, int(labels.max()) + 2, partition, width)
        improve(labels, partition, sizes, tables, np.diff(f), np.empty(width))
        costs = np.zeros((width, width))
        merge_costs(sizes, tables, f, costs)
        if costs.min() > -1e-9:
            return by_size(partition)
        # Merges of distinct pairs do not affect each other's gain.
        while costs.min() <= -1e-9:
            pair = list(np.unravel_index(costs.argmin(), costs.shape))
            partition[partition == pair[0]] = pair[1]
            costs[pair, :] = costs[:, pair] = 0


def best_partition(labels: np.ndarray) -> np.ndarray:
    """The partition of least expected variation of information that a local search finds."""
    if labels.size <= MOST_SEARCHED:
        return _search(labels)
    # The search runs on some of the draws and rows, and only its winner is refined on all.
    draws = spread(labels.shape[1], SEARCHED_DRAWS)
    n_rows = min(len(labels), MOST_SEARCHED // len(draws))
    rows = np.sort(fixed_generator().choice(len(labels), n_rows, replace=False))
    found = _search(np.ascontiguousarray(labels[np.ix_(rows, draws)]))
    # Other rows follow their company in one draw, and keep their own cluster if none was searched.
    first, n_found = by_size(labels[:, 0]), found.max() + 1
    votes = csr_array((np.ones(n_rows), (first[rows], found)), (first.max() + 1, n_found))
    owners = np.where(votes.sum(axis=1), votes.argmax(axis=1), n_found + np.arange(votes.shape[0]))
    start = owners[first]
    start[rows] = found
    return _descend(labels, start)


def _search(labels: np.ndarray) -> np.ndarray:
    def loss(partition: np.ndarray) -> float:
        return float(distances(labels, partition).mean())

    tried = np.unique(np.linspace(0, labels.shape[1] - 1, N_CANDIDATES).astype(int))
    starts = sorted((by_size(labels[:, draw]) for draw in tried), key=loss)[:N_STARTS]
    starts.append(np.zeros(len(labels), dtype=np.int64))
    return min((_descend(labels, start) for start in starts), key=loss)


def credible_ball(labels: np.ndarray, probability: float) -> CredibleBall:
    """The smallest ball around the best partition that holds `probability` of the draws."""
    center = best_partition(labels)
    gaps = distances(labels, center)
    radius = np.quantile(gaps, probability, method="inverted_cdf")
    inside = np.flatnonzero(gaps <= radius)
    inside = inside[np.argsort(-gaps[inside], kind="stable")]
    counts = np.array([by_size(labels[:, draw]).max() for draw in inside])
    bounds = (by_size(labels[:, inside[i]]) for i in (counts.argmin(), counts.argmax(), 0))
    return CredibleBall(center, float(radius), len(inside) / len(gaps), *bounds)


def check_coclustering_size(n_rows: int) -> None:
    """Refuse a co-clustering matrix of more than a few gigabytes."""
    if n_rows > MAX_COCLUSTERING_ROWS:
        raise ValueError(
            f"A co-clustering matrix of {n_rows:,} rows would take {8e-9 * n_rows**2:.1f} GB, and "
            f"the limit is {MAX_COCLUSTERING_ROWS:,} rows. Choose some with `rows=`."
        )


def coclustering(labels: np.ndarray) -> np.ndarray:
    """The (row, row) probabilities of sharing a cluster."""
    together = np.empty((len(labels), len(labels)))
    count_together(np.ascontiguousarray(labels), together)
    return together
