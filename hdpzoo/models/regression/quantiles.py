"""Quantiles of finite mixtures. Each column of the (component, row) arrays is one mixture.

The weights need not sum to one, and each function returns (row, quantile). A predictive has
thousands of components, for which SciPy's distribution functions are tens of times slower.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from hdpzoo.kernels.exponentials import exp_of_negative
from hdpzoo.kernels.jit import compiled, fused, inlined, kernel

NEGLIGIBLE = 1e-9  # all the components that are left out have less than this share together
TOLERANCE = 1e-7  # of a quantile's probability, relative to its tail
LARGE_COUNT = 300.0  # above it, `_large_count_cdf` is right to about seven decimals
# The rows of one mixture's `parts`. Counts use the last as scratch.
WEIGHT, CENTER, SCALE = range(3)


def _tail_series() -> tuple[float, ...]:
    """Φ(−z)·exp(z² / 2) / t as a polynomial in t = 4 / (4 + z), highest power first."""
    fit = Chebyshev.interpolate(lambda t: erfcx((4 / t - 4) / math.sqrt(2)) / (2 * t), 14, (0, 1))
    return tuple(fit.convert(kind=Polynomial).coef[::-1].tolist())


TAIL_SERIES = _tail_series()


@fused
def _normal_cdf(z: float, bell: float) -> float:
    """Φ(z) to nine digits, in a form that can be vectorised. `bell` is exp(−z² / 2)."""
    t, series = 4.0 / (4.0 + abs(z)), 0.0
    for coefficient in TAIL_SERIES:
        series = series * t + coefficient
    tail = series * t * bell
    return 1.0 - tail if z > 0 else tail


@kernel
def _gather(
    weights: np.ndarray, centers: np.ndarray, scales: np.ndarray, row: int, parts: np.ndarray
) -> int:
    """Copy the components that matter to one row into `parts`, and return their number."""
    total = 0.0
    for k in range(weights.shape[0]):
        total += weights[k, row]
    n = 0
    for k in range(weights.shape[0]):
        parts[WEIGHT, n], parts[CENTER, n] = weights[k, row] / total, centers[k, row]
        parts[SCALE, n] = scales[k]
        n += parts[WEIGHT, n] > NEGLIGIBLE / weights.shape[0]
    return n


@inlined
def _each_row(
    solve: Callable[[np.ndarray, int, float], float],
    weights: np.ndarray,
    centers: np.ndarray,
    scales: np.ndarray,
    q: np.ndarray,
) -> np.ndarray:
    """Call solve(parts, n, q) for each row and each q. A matrix of q has each row's own."""
    levels, parts = np.atleast_2d(q), np.empty((3, weights.shape[0]))
    result = np.empty((weights.shape[1], levels.shape[1]))
    for row in range(weights.shape[1]):
        n = _gather(weights, centers, scales, row, parts)
        for j in range(levels.shape[1]):
            result[row, j] = solve(parts, n, levels[min(row, len(levels) - 1), j])
    return result


@kernel
def _normal_quantile(parts: np.ndarray, n: int, q: float) -> float:
    """Solve Σ w·Φ((x − mean)·scale) = q by Newton's method within a bracket."""
    weights, means, scales = parts[WEIGHT], parts[CENTER], parts[SCALE]
    # No normal's quantile is further out than `reach`, and a logistic's is near it.
    reach, score = math.sqrt(-2 * math.log(min(q, 1 - q))), math.log(q / (1 - q)) / 1.8
    low, high, point = np.inf, -np.inf, 0.0
    for k in range(n):
        spread = 1 / scales[k]
        low, high = min(low, means[k] - reach * spread), max(high, means[k] + reach * spread)
        point += weights[k] * (means[k] + min(max(score, -reach), reach) * spread)
    for _ in range(2000):
        gap, slope = -q, 0.0
        for k in range(n):
            z = (point - means[k]) * scales[k]
            bell = exp_of_negative(-z * z / 2)
            gap += weights[k] * _normal_cdf(z, bell)
            slope += weights[k] * bell * scales[k]
        low, high = (low, point) if gap > 0 else (point, high)
        middle, step = (low + high) / 2, point - gap * math.sqrt(2 * math.pi) / slope
        if abs(gap) < TOLERANCE * min(q, 1 - q) or not low < middle < high:
            break
        point = step if low < step < high else middle
    return point


@compiled
def of_normals(
    weights: np.ndarray, means: np.ndarray, spreads: np.ndarray, q: np.ndarray
) -> np.ndarray:
    """Of normal components, each with the same spread in every row."""
    return _each_row(_normal_quantile, weights, means, 1 / spreads, q)


@kernel
def _small_count_quantile(parts: np.ndarray, n: int, q: float) -> float:
    """Add up the probabilities of 0, 1, ..., as far as `LARGE_COUNT`, or else return infinity."""
    rates, masses, total = parts[CENTER], parts[SCALE], 0.0
    for k in range(n):
        masses[k] = parts[WEIGHT, k] * exp_of_negative(-rates[k])
    for count in range(int(LARGE_COUNT) + 1):
        for k in range(n):
            total += masses[k]
            masses[k] = masses[k] * rates[k] / (count + 1) if masses[k] > 1e-290 else 0.0
        if total >= q:
            return count
    return np.inf


@kernel
def _large_count_cdf(parts: np.ndarray, n: int, count: float) -> float:
    """Wilson and Hilferty's cube root, with its kurtosis corrected. The scales are ∛rate."""
    weights, roots, shape, total = parts[WEIGHT], parts[SCALE], count + 1, 0.0
    center, scale = np.cbrt(shape) * (1 - 1 / (9 * shape)), 3 * shape ** (1 / 6)
    for k in range(n):
        z = (center - roots[k]) * scale
        z += z * (z * z - 3) / (108 * shape)
        total += weights[k] * _normal_cdf(z, exp_of_negative(-z * z / 2))
    return total


@kernel
def _large_count_quantile(parts: np.ndarray, n: int, q: float) -> float:
    """Double a count that is too low until it is high enough, and then bisect."""
    for k in range(n):
        parts[SCALE, k] = np.cbrt(parts[CENTER, k])
    low, high, trial = LARGE_COUNT, np.inf, 2 * LARGE_COUNT
    while low < trial < high:
        low, high = (low, trial) if _large_count_cdf(parts, n, trial) >= q else (trial, high)
        trial = 2 * low if high == np.inf else np.floor((low + high) / 2)
    return high


@kernel
def _count_quantile(parts: np.ndarray, n: int, q: float) -> float:
    """The least count x with Σ w·P(Poisson(rate) ≤ x) ≥ q."""
    level = min(q, 1 - 2 * NEGLIGIBLE)
    count = _small_count_quantile(parts, n, level)
    return count if count < np.inf else _large_count_quantile(parts, n, level)


@compiled
def of_counts(weights: np.ndarray, rates: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Of Poisson components: the least counts whose cumulative probabilities reach q."""
    return _each_row(_count_quantile, weights, rates, np.zeros(len(weights)), q)


@kernel
def _point_quantile(parts: np.ndarray, n: int, q: float) -> float:
    """Bisect between the least value and the greatest, until no float lies between the ends."""
    weights, values, low, high = parts[WEIGHT], parts[CENTER], np.inf, -np.inf
    for k in range(n):
        low, high = min(low, values[k]), max(high, values[k])
    low = np.nextafter(low, -np.inf)
    middle = (low + high) / 2
    while low < middle < high:
        total = 0.0
        for k in range(n):
            total += weights[k] * (values[k] <= middle)
        low, high = (low, middle) if total >= q else (middle, high)
        middle = (low + high) / 2
    return high


@compiled
def of_points(weights: np.ndarray, values: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Of components that are single values: the least whose cumulative weights reach q."""
    return _each_row(_point_quantile, weights, values, np.zeros(len(weights)), q)
