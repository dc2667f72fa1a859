"""A starting partition, and a generator for choices that must be the same every time."""

import numpy as np
from numpy.random import Generator


def fixed_generator() -> Generator:
    """A small seed would not do: a choice of rows would follow the data simulated from it."""
    return np.random.default_rng(list(b"hdpzoo"))


def seed_partition(values: np.ndarray, n_clusters: int, rng: Generator) -> np.ndarray:
    """Label each row by its nearest k-means++ seed, in standardised columns.

    Labels run from 0 without a gap. Where rows are tied there may be fewer than `n_clusters`.
    scikit-learn has this too, but importing it would delay every first fit.
    """
    present = ~np.isnan(values)
    n_present = np.maximum(present.sum(axis=0), 1)
    points = np.where(present, values - np.nansum(values, axis=0) / n_present, 0.0)
    spread = np.sqrt((points**2).sum(axis=0) / n_present)
    points /= np.where(spread > 0, spread, 1.0)
    labels = np.zeros(len(points), dtype=np.int64)
    nearest = np.full(len(points), np.inf)
    seed = int(rng.integers(len(points)))
    for label in range(n_clusters):
        offsets = points - points[seed]
        distances = np.einsum("ij,ij->i", offsets, offsets)
        labels[distances < nearest] = label
        np.minimum(nearest, distances, out=nearest)
        reach = np.cumsum(nearest)
        if reach[-1] == 0:
            break
        seed = int(np.searchsorted(reach, rng.random() * reach[-1], side="right"))
    return labels
