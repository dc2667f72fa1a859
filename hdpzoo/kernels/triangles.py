"""Linear algebra on small matrices, stored as the rows of their lower triangles, end to end."""

import math

import numpy as np

from hdpzoo.kernels.exponentials import log_of_positive, times
from hdpzoo.kernels.jit import fused, kernel


@fused
def at(i: int, j: int) -> int:
    """The position of entry (i, j), for j ≤ i. `at(n, 0)` is the length of an n × n triangle."""
    return ((i * (i + 1)) >> 1) + j


@fused
def cholesky(triangle: np.ndarray, n: int) -> None:
    """Replace a positive semi-definite matrix by its Cholesky factor.

    A pivot that rounding has wiped out is raised to the size of that rounding. A negative one
    changes its sign, so any symmetric matrix gives a usable factor.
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
                rounding = 1e-15 * abs(triangle[row + i]) + 1e-300
                triangle[row + i] = math.sqrt(max(abs(value), rounding))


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
        total, product = times(total, product, triangle[at(i, i)])
    return total + log_of_positive(product)


@kernel
def apply(whitener: np.ndarray, vector: np.ndarray) -> float:
    """Replace v by Wv, and return vᵀΣ⁻¹v."""
    total = 0.0
    for i in range(vector.size - 1, -1, -1):
        value, row = 0.0, at(i, 0)
        for j in range(i + 1):
            value += whitener[row + j] * vector[j]
        vector[i] = value
        total += value * value
    return total


@kernel
def apply_transposed(whitener: np.ndarray, vector: np.ndarray) -> None:
    """Replace v by Wᵀv. After `apply` that gives Σ⁻¹v, and of white noise a draw from N(0, Σ⁻¹)."""
    for i in range(vector.size):
        value, row = vector[i], at(i, 0)
        for j in range(i):
            vector[j] += whitener[row + j] * value
        vector[i] = whitener[row + i] * value
