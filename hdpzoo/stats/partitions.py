"""Summaries of sampled partitions (Wade and Ghahramani 2018). `labels` is (row, draw) int16."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from hdpzoo.kernels.partitions import ALONE, contingency, count_together, improve, merge_costs

N_CANDIDATES = 12
N_STARTS = 3
SPARE_CLUSTERS = 2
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

    def loss(partition: np.ndarray) -> float:
        return float(distances(labels, partition).mean())

    tried = np.unique(np.linspace(0, labels.shape[1] - 1, N_CANDIDATES).astype(int))
    starts = sorted((by_size(labels[:, draw]) for draw in tried), key=loss)[:N_STARTS]
    starts.append(np.zeros(len(labels), dtype=np.int64))
    return min((_descend(labels, start) for start in starts), key=loss)


def credible_ball(labels: np.ndarray, probability: float) -> CredibleBall:
    """The smallest ball around the best partition that holds `probability` of the draws."""
    center = best_partition(labels)
    spread = distances(labels, center)
    radius = np.quantile(spread, probability, method="inverted_cdf")
    inside = np.flatnonzero(spread <= radius)
    inside = inside[np.argsort(-spread[inside], kind="stable")]
    counts = np.array([by_size(labels[:, draw]).max() for draw in inside])
    bounds = (by_size(labels[:, inside[i]]) for i in (counts.argmin(), counts.argmax(), 0))
    return CredibleBall(center, float(radius), len(inside) / len(spread), *bounds)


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
