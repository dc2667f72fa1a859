"""Products with the lower triangular W that `triangles.whiten` gives, where WᵀW = A⁻¹."""

import numpy as np

from hdpzoo.kernels.jit import kernel
from hdpzoo.kernels.triangles import at


@kernel
def apply(whitener: np.ndarray, vector: np.ndarray) -> float:
    """Replace v by Wv, and return vᵀA⁻¹v."""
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
    """Replace v by Wᵀv. After `apply` that gives A⁻¹v, and of white noise a draw from N(0, A⁻¹)."""
    for i in range(vector.size):
        value, row = vector[i], at(i, 0)
        for j in range(i):
            vector[j] += whitener[row + j] * value
        vector[i] = whitener[row + i] * value
