"""Learn a Dirichlet prior from the clusters' counts, with their probabilities integrated out.

Each label's probabilities are Dirichlet(strength · mean). The mean is uniform, and the strength is
log-normal and common to all the labels, so that many weak items can tell it together.
"""

import math

import numpy as np
import pymc as pm
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.kernels.draws import draw_log_dirichlet, draw_table_count
from hdpzoo.kernels.hyperparameters import slice_sample, sum_log_rising
from hdpzoo.kernels.jit import compiled, kernel

# One cluster says only that the strength is large. A longer tail would let it grow until clusters
# could not differ, and no split would then be accepted.
STRENGTH_MEDIAN, STRENGTH_SIGMA = 2.0, 1.0


def add_strength(name: str) -> TensorVariable:
    """Add the strength to the open model."""
    return pm.LogNormal(name, np.log(STRENGTH_MEDIAN), np.float64(STRENGTH_SIGMA))


@kernel
def _strength_density(log_value: float, given: tuple[int, np.ndarray]) -> float:
    """The log prior of log s, and log s^tables · Π Γ(s) / Γ(s + n) over clusters and labels."""
    n_tables, totals = given
    prior = -(((log_value - math.log(STRENGTH_MEDIAN)) / STRENGTH_SIGMA) ** 2) / 2
    return prior + n_tables * log_value - sum_log_rising(math.exp(log_value), totals)


@compiled
def update_base_measure(
    counts: np.ndarray, sizes: np.ndarray, means: np.ndarray, strength: float, rng: Generator
) -> float:
    """Update the `means` of labels with `sizes` levels, given (cluster, level) counts.

    Given Antoniak's table counts t, each mean is Dirichlet(1 + t) (Teh et al. 2006). Returns the
    new strength.
    """
    totals, n_tables, first = np.zeros(len(counts) * sizes.size, np.int64), 0, 0
    for j in range(sizes.size):
        own = means[first : first + int(sizes[j])]
        for level in range(own.size):
            tables = 0
            for k in range(len(counts)):
                count = int(counts[k, first + level] + 0.5)
                tables += draw_table_count(count, strength * own[level], rng)
                totals[k * sizes.size + j] += count
            own[level], n_tables = 1 + tables, n_tables + tables
        draw_log_dirichlet(own, own, rng)
        for level in range(own.size):
            own[level] = math.exp(own[level])
        first += own.size
    return math.exp(slice_sample(_strength_density, (n_tables, totals), math.log(strength), rng))
