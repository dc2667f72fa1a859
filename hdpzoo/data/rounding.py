"""How widely a numeric column is spread, and how coarsely it was rounded."""

from typing import NamedTuple

import numpy as np

MIN_HEAPS = 4


class Spread(NamedTuple):
    """Lengths in a column's own units. Each scales with the column, and ignores a shift."""

    center: float
    overall: float  # like a standard deviation, but safe from outliers
    local: float  # the usual distance between neighbouring percentiles
    resolution: float  # the step to which the values seem rounded; zero if none are tied


def measure(column: np.ndarray) -> Spread:
    """Measure a column, which may have missing cells."""
    values = column[~np.isnan(column)]
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 1:
        unit = max(1.0, 1e-6 * abs(distinct[0]))
        return Spread(float(distinct[0]), unit, unit, unit if len(values) > 1 else 0.0)
    low, center, high = np.quantile(values, [0.05, 0.5, 0.95])
    overall = (high - low) / 3.3 or values.std()
    local = np.median(np.diff(np.quantile(distinct, np.linspace(0, 1, 101))))
    return Spread(float(center), float(overall), float(local), _resolution(distinct, counts))


def _resolution(distinct: np.ndarray, counts: np.ndarray) -> float:
    if counts.max() == 1:
        return 0.0
    # Where most values heap on a coarse grid, the few recorded more finely must not hide it.
    heaped = counts >= max(2, counts.max() / 10)
    on_grid = heaped.sum() >= MIN_HEAPS and 2 * counts[heaped].sum() >= counts.sum()
    gaps = np.sort(np.diff(distinct[heaped] if on_grid else distinct))
    # On a grid, the same gap comes again. Two values, or a few that each repeat, are else groups.
    is_uneven = not np.isclose(gaps[1:], gaps[:-1], 0.01, 0).any()
    if len(distinct) == 2 or (is_uneven and heaped.all() and counts.min() >= MIN_HEAPS):
        return float(gaps[0]) / 10
    return float(gaps[0] if len(gaps) < MIN_HEAPS else np.quantile(gaps, 0.5, method="lower"))


def least_sigma(spread: Spread) -> float:
    """The narrowest that a cluster may be, so that it cannot shrink onto tied values."""
    return max(2 * spread.resolution / 3, spread.local / 100)
