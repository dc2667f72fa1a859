"""Updates of positive hyperparameters under any prior, by slice sampling of their logs.

Each `_density` is the log conditional of such a log: `log_prior` plus the stated log likelihood.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_log_dirichlet
from hdpzoo.kernels.exponentials import log_of_positive
from hdpzoo.kernels.jit import inlined, kernel

MAX_STEPS_OUT = 32
SCALE_PRIOR_SIGMA = 2.0


class Prior(NamedTuple):
    """The prior density of a hyperparameter's log, as a table to interpolate.

    An empty table means that the sampler leaves the hyperparameter as it is.
    """

    knots: np.ndarray
    log_density: np.ndarray


FIXED = Prior(np.empty(0), np.empty(0))


class Hyperparameter(NamedTuple):
    """A hyperparameter's starting value and its prior, which is `FIXED` unless we learn it."""

    start: float
    prior: Prior


@kernel
def log_prior(prior: Prior, log_value: float) -> float:
    """The log prior density of the hyperparameter's log."""
    knots = prior.knots
    low, high = 0, knots.size - 1
    if not knots[low] <= log_value <= knots[high]:
        return -np.inf
    while high - low > 1:
        middle = (low + high) // 2
        if knots[middle] <= log_value:
            low = middle
        else:
            high = middle
    left, right = prior.log_density[low], prior.log_density[high]
    if min(left, right) == -np.inf:
        return -np.inf
    return left + (right - left) * (log_value - knots[low]) / (knots[high] - knots[low])


@inlined
def slice_sample(
    log_density: Callable[[float, Any], float], arguments: Any, start: float, rng: Generator
) -> float:
    """One slice-sampling update (Neal 2003) that leaves exp(log_density(x, arguments)) alone."""
    level = log_density(start, arguments) - rng.standard_exponential()
    left = start - rng.random()
    right = left + 1.0
    steps_left = int(rng.random() * MAX_STEPS_OUT)
    steps_right = MAX_STEPS_OUT - 1 - steps_left
    while steps_left > 0 and log_density(left, arguments) > level:
        left -= 1.0
        steps_left -= 1
    while steps_right > 0 and log_density(right, arguments) > level:
        right += 1.0
        steps_right -= 1
    result = start
    while right - left > 1e-12:
        proposal = left + rng.random() * (right - left)
        if log_density(proposal, arguments) > level:
            result = proposal
            break
        if proposal < start:
            left = proposal
        else:
            right = proposal
    return result


@kernel
def log_rising(base: float, count: float) -> float:
    """log Γ(base + count) / Γ(base), accurate for a huge base too."""
    if count == 0:
        return 0.0
    if 0 < count <= 16 and count == int(count) and 1e-290 < base < 1e15:
        product = 1.0
        for i in range(int(count)):
            product *= base + i
        return log_of_positive(product)
    if base > 1e7:
        return count * (math.log(base + count) - 1.0) + (base - 0.5) * math.log1p(count / base)
    return math.lgamma(base + count) - math.lgamma(base)


@kernel
def sum_log_rising(base: float, counts: np.ndarray) -> float:
    """Σ log Γ(base + n) / Γ(base) over the counts n. It is fastest if they are sorted."""
    total, previous, term = 0.0, 0, 0.0
    for count in counts:
        if count != previous:
            previous, term = count, log_rising(base, float(count))
        total += term
    return total


@kernel
def log_openings(n_tables: int, n_customers: int, concentration: float, discount: float) -> float:
    """The part of a seating's log probability that involves the concentration.

    With t tables and n customers, that is log ∏_{0<k<t} (c + k·d) / ∏_{0<i<n} (c + i).
    """
    if n_customers == 0:
        return 0.0
    if discount > 0.0:
        opened = log_rising(concentration / discount + 1.0, n_tables - 1.0)
        opened += (n_tables - 1) * math.log(discount)
    else:
        opened = (n_tables - 1) * math.log(concentration)
    return opened - log_rising(concentration + 1.0, n_customers - 1.0)


@kernel
def log_partition_prior(sizes: np.ndarray, concentration: float, discount: float) -> float:
    """log ∏_k Γ(n_k − d) / Γ(1 − d) + `log_openings`: a partition's Pitman-Yor probability."""
    n_customers = 0
    total = -sizes.size * math.lgamma(1.0 - discount)
    for size in sizes:
        n_customers += size
        total += math.lgamma(size - discount)
    return total + log_openings(sizes.size, n_customers, concentration, discount)


@kernel
def _concentration_density(log_value: float, given: tuple[Prior, int, int, float]) -> float:
    prior, n_tables, n_customers, discount = given
    seating = log_openings(n_tables, n_customers, math.exp(log_value), discount)
    return log_prior(prior, log_value) + seating


@kernel
def update_concentration(
    value: float, prior: Prior, n_tables: int, n_customers: int, discount: float, rng: Generator
) -> float:
    """Update one restaurant's concentration, whose log likelihood is `log_openings`."""
    if prior.knots.size == 0:
        return value
    given = (prior, n_tables, n_customers, discount)
    return math.exp(slice_sample(_concentration_density, given, math.log(value), rng))


@kernel
def update_top_weights(
    tables: np.ndarray, concentration: float, prior: Prior, rng: Generator
) -> float:
    """Draw γ given the tables m_k of each dish, then β ~ Dirichlet(m, γ) (Teh et al. 2006).

    Returns γ, and replaces `tables` by log β. Its last entry is spare, and gets the unused mass.
    """
    n_dishes, n_tables = 0, 0
    for count in tables[:-1]:
        n_dishes, n_tables = n_dishes + (count > 0), n_tables + int(count)
    tables[-1] = drawn = update_concentration(concentration, prior, n_dishes, n_tables, 0.0, rng)
    draw_log_dirichlet(tables, tables, rng)
    return drawn


@kernel
def _discount_density(log_value: float, given: tuple[Prior, np.ndarray, float]) -> float:
    prior, sizes, concentration = given
    if log_value >= 0.0:
        return -np.inf
    seating = log_partition_prior(sizes, concentration, math.exp(log_value))
    return log_prior(prior, log_value) + seating


@kernel
def update_discount(
    value: float, prior: Prior, sizes: np.ndarray, concentration: float, rng: Generator
) -> float:
    """Update one restaurant's discount, whose log likelihood is `log_partition_prior`."""
    if prior.knots.size == 0:
        return value
    given = (prior, sizes, concentration)
    return math.exp(slice_sample(_discount_density, given, math.log(value), rng))


@kernel
def _group_density(log_value: float, given: tuple[Prior, int, np.ndarray]) -> float:
    prior, n_tables, group_sizes = given
    seating = n_tables * log_value - sum_log_rising(math.exp(log_value), group_sizes)
    return log_prior(prior, log_value) + seating


@kernel
def update_group_concentration(
    value: float, prior: Prior, n_tables: int, group_sizes: np.ndarray, rng: Generator
) -> float:
    """Update the groups' α given m tables in all: p(α | m) ∝ p(α)·α^m·∏_j Γ(α) / Γ(α + n_j)."""
    if prior.knots.size == 0:
        return value
    given = (prior, n_tables, group_sizes)
    return math.exp(slice_sample(_group_density, given, math.log(value), rng))


@kernel
def _scale_density(log_value: float, given: tuple[float, float, float, float]) -> float:
    power, rate, floor, log_median = given
    value = math.exp(log_value)
    prior = -0.5 * ((log_value - log_median) / SCALE_PRIOR_SIGMA) ** 2
    return prior + power * math.log(floor + value) - rate * value


@kernel
def update_scale(
    value: float, median: float, power: float, rate: float, floor: float, rng: Generator
) -> float:
    """Update a scale s of the base measure, whose likelihood is (floor + s)^power · exp(−rate·s).

    Its prior is log-normal, with this `median` and `SCALE_PRIOR_SIGMA`.
    """
    given = (power, rate, floor, math.log(median))
    return math.exp(slice_sample(_scale_density, given, math.log(value), rng))
