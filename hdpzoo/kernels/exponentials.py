"""Exponentials that the compiler can vectorise, which the C library's cannot be."""

import math

import numpy as np

from hdpzoo.kernels.jit import kernel
from hdpzoo.kernels.pointers import float_from_bits

LOG_2 = math.log(2.0)
LOG_NEGLIGIBLE = -600.0
TAYLOR = tuple(1.0 / math.factorial(degree) for degree in range(10, -1, -1))


@kernel
def exp_of_negative(x: float) -> float:
    """exp(x) for x ≤ 0, to twelve digits. It is zero below `LOG_NEGLIGIBLE`."""
    bounded = x if x > LOG_NEGLIGIBLE else LOG_NEGLIGIBLE
    power = np.floor(bounded / LOG_2 + 0.5)
    rest = bounded - power * LOG_2
    series = 0.0
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    result = series * float_from_bits((np.int64(np.int32(power)) + 1023) << 52)
    return result if x > LOG_NEGLIGIBLE else 0.0


@kernel
def exponentiate_columns(table: np.ndarray, peaks: np.ndarray) -> None:
    """Replace `table` by exp(table − peaks), after filling `peaks` with each column's maximum."""
    height, width = table.shape
    for i in range(width):
        peaks[i] = -np.inf
    for k in range(height):
        for i in range(width):
            peaks[i] = table[k, i] if table[k, i] > peaks[i] else peaks[i]
    for k in range(height):
        for i in range(width):
            table[k, i] = exp_of_negative(table[k, i] - peaks[i])
