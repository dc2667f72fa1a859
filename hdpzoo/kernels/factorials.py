"""Log factorials without the C library's `lgamma`, which is slow and writes a global variable."""

import math

import numpy as np

from hdpzoo.kernels.jit import fused

TABLE = np.array([math.lgamma(count + 1) for count in range(256)])


@fused
def log_factorial(count: float) -> float:
    """log count!, for a whole number from zero. NaN gives NaN."""
    if count < TABLE.size:
        return TABLE[int(count)]
    stirling = (count + 0.5) * math.log(count) - count + math.log(2 * math.pi) / 2
    return stirling + (1 / 12 - 1 / (360 * count * count)) / count
