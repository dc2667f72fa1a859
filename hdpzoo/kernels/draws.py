"""Random draws that numba's generator lacks or gives with underflow, and arithmetic in logs."""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import fused, kernel

NOBODY = -1


@kernel
def log_add(a: float, b: float) -> float:
    """log(exp(a) + exp(b))."""
    high, low = max(a, b), min(a, b)
    return high if low == -np.inf else high + math.log1p(math.exp(low - high))


@kernel
def draw_log_gamma(shape: float, rng: Generator) -> float:
    """The log of a Gamma(a, 1) draw. For a < 1 that is Gamma(a + 1, 1)·U^(1/a), with U uniform."""
    if shape >= 1.0:
        return math.log(rng.standard_gamma(shape))
    return math.log(rng.standard_gamma(shape + 1.0)) - rng.standard_exponential() / shape


@kernel
def draw_log_dirichlet(shapes: np.ndarray, out: np.ndarray, rng: Generator) -> None:
    """Fill `out`, which may be `shapes`, with the logs of a Dirichlet(shapes) draw."""
    total = -np.inf
    for k in range(shapes.size):
        out[k] = draw_log_gamma(shapes[k], rng)
        total = log_add(total, out[k])
    for k in range(shapes.size):
        out[k] -= total


@kernel
def draw_normal_between(lower: float, upper: float, rng: Generator) -> float:
    """A standard normal within an interval, by rejection (Robert 1995)."""
    sign, lower, upper = (1.0, lower, upper) if lower + upper > 0 else (-1.0, -upper, -lower)
    while True:
        if lower < -0.5 and upper - lower > 2.5:
            value = rng.standard_normal()
            if lower <= value <= upper:
                return sign * value
        else:
            # An exponential that is cut off at `upper`. The ratio of the densities peaks at `peak`.
            rate = max(min((lower + math.sqrt(lower**2 + 4)) / 2, (lower + upper) / 2), 1e-3)
            value = lower - math.log1p(rng.random() * math.expm1(-rate * (upper - lower))) / rate
            peak = min(max(rate, lower), upper)
            if 2 * rng.standard_exponential() >= (value - rate) ** 2 - (peak - rate) ** 2:
                return sign * value


@kernel
def draw_below(n: int, rng: Generator) -> int:
    """A uniform integer from 0 to n − 1."""
    return min(int(rng.random() * n), n - 1)


@kernel
def shuffle(items: np.ndarray, rng: Generator) -> None:
    """Put `items` in a uniformly random order (Fisher-Yates)."""
    for i in range(items.size - 1, 0, -1):
        j = draw_below(i + 1, rng)
        items[i], items[j] = items[j], items[i]


@kernel
def draw_index(weights: np.ndarray, total: float, rng: Generator) -> int:
    """An index with probability weights[k] / total. A weight of zero is never drawn."""
    remaining = rng.random() * total
    last = 0
    for k in range(weights.size):
        if weights[k] > 0.0:
            last = k
            remaining -= weights[k]
            if remaining < 0.0:
                break
    return last


@kernel
def draw_columns(table: np.ndarray, darts: np.ndarray, out: np.ndarray, rng: Generator) -> None:
    """Draw out[i] = k with probability proportional to table[k, i]. `darts` is scratch."""
    height, width = table.shape
    for i in range(width):
        darts[i], out[i] = 0.0, 0
    for k in range(height):
        for i in range(width):
            darts[i] += table[k, i]
    for i in range(width):
        darts[i] *= 1.0 - rng.random()
    for k in range(height - 1):
        for i in range(width):
            darts[i] -= table[k, i]
            out[i] += darts[i] > 0.0


@fused
def count_openings(customers: int, weight: float, total: float, rng: Generator) -> int:
    """How many customers open a table, if the one who finds i seated has weight / (total + i)."""
    tables, seated = 0, int(min(customers, max(16, 10 * weight - total)))
    for earlier in range(seated):
        tables += rng.random() * (total + earlier) < weight
    # New tables are now rare. Skip ahead at the present chance of one, and thin to the true chance.
    while seated < customers:
        skipped = rng.standard_exponential() / -math.log1p(-weight / (total + seated))
        if not skipped < customers - seated:
            break
        earlier = seated + int(skipped)
        tables += rng.random() * (total + earlier) < total + seated
        seated = earlier + 1
    return tables


@kernel
def draw_table_count(customers: int, concentration: float, rng: Generator) -> int:
    """How many tables `customers` open in a Chinese restaurant process (Antoniak 1974)."""
    if customers < 2:
        return customers
    return 1 + count_openings(customers - 1, concentration, concentration + 1, rng)


@fused
def seat_customer(
    customer: int,
    tables: np.ndarray,
    n_seated: int,
    concentration: float,
    latest: np.ndarray,
    earlier: np.ndarray,
    rng: Generator,
) -> bool:
    """One step of a Chinese restaurant process. Return whether the customer opened a table.

    `tables` lists those of the `n_seated` who came before, each by the customer who opened it. The
    table that i opened seats latest[i], then earlier[latest[i]], and so on until `NOBODY`.
    """
    dart = rng.random() * (n_seated + concentration)
    tables[n_seated], latest[customer] = customer, NOBODY
    table = tables[n_seated] = tables[int(min(dart, n_seated))]
    earlier[customer], latest[table] = latest[table], customer
    return table == customer
