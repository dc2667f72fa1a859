"""Quantiles of finite mixtures. Each row of the (row, component) arrays is one mixture."""

import math

import numpy as np
from scipy.special import ndtri, pdtr

from hdpzoo.kernels.jit import compiled, kernel

NEGLIGIBLE = 1e-9  # all the components that are left out hold less than this share together
TOLERANCE = 1e-7  # of a quantile's probability, relative to its tail


@kernel
def _solve(parts: np.ndarray, q: float, score: float) -> float:
    """Newton's method within a bracket. `parts` holds each component's weight, mean and spread."""
    low, high, point = np.inf, -np.inf, 0.0
    for k in range(parts.shape[0]):
        own = parts[k, 1] + score * parts[k, 2]
        low, high, point = min(low, own), max(high, own), point + parts[k, 0] * own
    for _ in range(2000):
        gap, slope = -q, 0.0
        for k in range(parts.shape[0]):
            z = (point - parts[k, 1]) / (parts[k, 2] * math.sqrt(2.0))
            if z > 6.0:
                gap += parts[k, 0]
            elif z > -6.0:
                gap += parts[k, 0] * math.erfc(-z) / 2
                slope += parts[k, 0] * math.exp(-z * z) / (parts[k, 2] * math.sqrt(2 * math.pi))
        low, high = (low, point) if gap > 0 else (point, high)
        middle, step = (low + high) / 2, point - gap / slope
        if abs(gap) < TOLERANCE * min(q, 1 - q) or not low < middle < high:
            break
        point = step if low < step < high else middle
    return point


@compiled
def _normal(
    weights: np.ndarray, means: np.ndarray, spreads: np.ndarray, q: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    result, parts = np.empty((weights.shape[0], q.size)), np.empty((spreads.size, 3))
    for row in range(weights.shape[0]):
        length = 0
        for k in range(spreads.size):
            if weights[row, k] > NEGLIGIBLE / spreads.size:
                parts[length, 0], parts[length, 1] = weights[row, k], means[row, k]
                parts[length, 2] = spreads[k]
                length += 1
        for j in range(q.size):
            result[row, j] = _solve(parts[:length], q[j], scores[j])
    return result


def of_normals(
    weights: np.ndarray, means: np.ndarray, spreads: np.ndarray, q: np.ndarray
) -> np.ndarray:
    """The (row, quantile) quantiles. Each component has the same spread in every row."""
    return _normal(weights, means, spreads, q, ndtri(q))


def of_counts(weights: np.ndarray, rates: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The same for Poisson components: the least counts whose cumulative probabilities reach q."""
    rows, columns = np.nonzero(weights > NEGLIGIBLE / weights.shape[1])
    shares, kept = weights[rows, columns], rates[rows, columns]
    result = np.empty((len(weights), len(q)))
    for j, level in enumerate(q):
        # A count that is too low, and one that is high enough once the doubling has found it.
        low, high = np.full(len(weights), -1.0), np.full(len(weights), np.inf)
        trial = np.floor(of_points(weights, rates, q[j : j + 1])[:, 0])
        while (is_open := (low < trial) & (trial < high)).any():
            own = is_open[rows]
            parts = shares[own] * pdtr(trial[rows[own]], kept[own])
            reaches = np.bincount(rows[own], parts, len(weights)) >= min(level, 1 - 2 * NEGLIGIBLE)
            low = np.where(is_open & ~reaches, trial, low)
            high = np.where(is_open & reaches, trial, high)
            trial = np.where(np.isinf(high), 2 * low + 2, np.floor((low + high) / 2))
        result[:, j] = high
    return result


def of_points(weights: np.ndarray, values: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The same for components that are single values."""
    return np.quantile(values, q, axis=1, weights=weights, method="inverted_cdf").T
