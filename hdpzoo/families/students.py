"""Student-t predictive densities of rows that were rounded, or have holes."""

import math

import numpy as np

from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import compiled, kernel

# The trapezoid rule's step, in standard deviations, and the nats below its peak at which it stops.
STEP, DEPTH = 1.2, 10.0


@kernel
def _log_integrand(log_w: float, squares: np.ndarray, noise: np.ndarray, df: float) -> float:
    """log w^(df/2) exp(−w·df/2) N(z; 0, 1/w + noise), but for the 2π."""
    w = math.exp(log_w)
    total = (df + squares.size) * log_w - df * w
    for j in range(squares.size):
        widening = 1 + w * noise[j]
        total -= w * squares[j] / widening + math.log(widening)
    return total / 2


@kernel
def _log_student(squares: np.ndarray, noise: np.ndarray, df: float) -> float:
    """log ∫ N(z; 0, 1/w + noise) Gamma(w; df/2, df/2) dw, from the `squares` of z."""
    n, distance, most_noise = squares.size, 0.0, 0.0
    for j in range(n):
        distance, most_noise = distance + squares[j], max(most_noise, noise[j])
    lowest, highest = -math.log1p(distance / df), math.log1p(n / df)  # log w at any mode
    if most_noise == 0 or not math.isfinite(lowest):
        return log_rising(df / 2, n / 2) - n / 2 * math.log(math.pi * df) + (df + n) / 2 * lowest
    step, peak, total = STEP * math.sqrt(2 / (df + n)), -math.inf, 0.0
    for sign in (1, -1):
        log_w, value = lowest + min(sign, 0) * step, math.inf
        while value > peak - DEPTH or lowest <= log_w <= highest:
            value = _log_integrand(log_w, squares, noise, df)
            if value > peak:
                total, peak = total * math.exp(peak - value), value
            total, log_w = total + math.exp(value - peak), log_w + sign * step
    constant = df / 2 * math.log(df / 2) - math.lgamma(df / 2) - n / 2 * math.log(2 * math.pi)
    return constant + peak + math.log(total * step)


@compiled
def _log_students(squares: np.ndarray, noise: np.ndarray, df: np.ndarray) -> np.ndarray:
    """`_log_student` of each row."""
    result = np.empty(df.size)
    for i in range(df.size):
        result[i] = _log_student(squares[i], noise[i], df[i])
    return result


def log_student(scores: np.ndarray, noise: np.ndarray, df: np.ndarray) -> np.ndarray:
    """The log density of standard Student-t vectors plus independent normal noise.

    The last axis of the `scores` and of the `noise` variances runs over a vector's entries.
    """
    *shape, n = scores.shape
    squares = np.ascontiguousarray(scores.reshape(-1, n) ** 2)
    noise = np.broadcast_to(noise, scores.shape).reshape(-1, n).copy()
    return _log_students(squares, noise, np.broadcast_to(df, shape).flatten()).reshape(shape)


def log_joint_student(
    values: np.ndarray, centers: np.ndarray, roots: np.ndarray, noise: np.ndarray, df: np.ndarray
) -> np.ndarray:
    """The (cluster, row) log densities of the cells that are present in (row, column) `values`.

    Each cluster has a center, a square root of its shape matrix, and degrees of freedom. `noise`
    is by column.
    """
    result = np.zeros((len(centers), len(values)))
    patterns, which = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    for number, kept in enumerate(patterns):
        if kept.any():
            rows = which == number
            root = np.linalg.qr(roots[:, kept].mT, mode="r").mT
            whitener = np.linalg.inv(root)
            variances, axes = np.linalg.eigh(whitener * noise[kept] @ whitener.mT)
            scores = (values[rows][:, kept] - centers[:, None, kept]) @ (whitener.mT @ axes)
            result[:, rows] = log_student(scores, variances[:, None].clip(0), df[:, None])
            result[:, rows] -= np.log(np.abs(root.diagonal(0, 1, 2))).sum(axis=1, keepdims=True)
    return result
