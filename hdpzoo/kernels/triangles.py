"""Linear algebra on small matrices, stored as the rows of their lower triangles, end to end."""

import math

import numpy as np

from hdpzoo.kernels.exponentials import log_of_positive
from hdpzoo.kernels.jit import fused


@fused
def at(i: int, j: int) -> int:
    """The position of entry (i, j), for j ≤ i. `at(n, 0)` is the length of an n × n triangle."""
    return ((i * (i + 1)) >> 1) + j


@fused
def cholesky(triangle: np.ndarray, n: int) -> None:
    """Replace a positive semi-definite matrix by its Cholesky factor.

    A pivot that rounding has wiped out is raised to the size of that rounding.
    """
    for i in range(n):
        row = at(i, 0)
        for j in range(i + 1):
            other = at(j, 0)
            value = triangle[row + j]
            for k in range(j):
                value -= triangle[row + k] * triangle[other + k]
            if j < i:
                triangle[row + j] = value / triangle[other + j]
            else:
                triangle[row + i] = math.sqrt(max(value, 1e-15 * abs(triangle[row + i]), 1e-300))


@fused
def invert(triangle: np.ndarray, n: int) -> None:
    """Replace a lower triangular matrix by its inverse."""
    for i in range(n):
        row = at(i, 0)
        reciprocal = 1.0 / triangle[row + i]
        for j in range(i):
            value = 0.0
            for k in range(j, i):
                value += triangle[row + k] * triangle[at(k, j)]
            triangle[row + j] = -value * reciprocal
        triangle[row + i] = reciprocal


@fused
def whiten(triangle: np.ndarray, n: int) -> float:
    """Replace a covariance Σ by the lower triangular W with WᵀW = Σ⁻¹, and return log |W|."""
    cholesky(triangle, n)
    invert(triangle, n)
    total, product = 0.0, 1.0
    for i in range(n):
        product *= triangle[at(i, i)]
        if not 1e-100 < product < 1e100:
            total, product = total + math.log(product), 1.0
    return total + log_of_positive(product)
