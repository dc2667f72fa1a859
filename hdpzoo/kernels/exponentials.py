"""Exponentials and logarithms that, unlike the C library's, can be inlined and vectorised."""

import math

import numpy as np

from hdpzoo.kernels.jit import fused, kernel
from hdpzoo.kernels.pointers import bits_of, float_from_bits

LOG_2, LOG_2PI = math.log(2.0), math.log(2 * math.pi)
LOG_NEGLIGIBLE = -600.0
TAYLOR = tuple(1.0 / math.factorial(degree) for degree in range(10, -1, -1))
ARCTANH = tuple(2.0 / degree for degree in range(17, 0, -2))
SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@fused
def log_of_positive(x: float) -> float:
    """log(x) to fifteen digits, for x above 1e-307. Infinity counts as the largest float."""
    power = (bits_of(x) - SQRT_HALF_BITS) >> 52
    mantissa = float_from_bits(bits_of(x) - (power << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square, series = ratio * ratio, 0.0
    for coefficient in ARCTANH:
        series = series * square + coefficient
    return series * ratio + power * LOG_2


@fused
def times(log_part: float, product: float, factor: float) -> tuple[float, float]:
    """Multiply exp(log_part)·product by a factor, taking a log only when overflow is near."""
    if 1e-100 < product < 1e100 and 1e-200 < factor < 1e200:
        return log_part, product * factor
    return log_part + math.log(product) + math.log(factor), 1.0


@fused
def log_half_rising(base: float) -> float:
    """log Γ(base + ½) / Γ(base), by its asymptotic series."""
    above, below = 1.0, 1.0
    while base < 12.0:
        above, below, base = above * base, below * (base + 0.5), base + 1.0
    inverse = 1.0 / base
    square = inverse * inverse
    series = -1 / 8 + square * (
        1 / 192 + square * (-1 / 640 + square * (17 / 14336 - square * 31 / 18432))
    )
    return log_of_positive(base * (above / below) ** 2) / 2 + series * inverse


@fused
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
