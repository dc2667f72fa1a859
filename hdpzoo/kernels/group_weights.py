"""A group's weights in a hierarchical Dirichlet process, in a form that does not underflow.

The weights are Dirichlet(α·β): normalised draws g_k ~ Gamma(α·β_k). For a tiny β_k even log g_k is
too large for a float, so what is stored is the *score* asinh(log g_k).
"""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_log_gamma, log_add
from hdpzoo.kernels.jit import kernel

LOG_TINY_SHAPE = -600.0


@kernel
def draw_scores(
    log_shapes: np.ndarray,
    counts: np.ndarray,
    concentration: float,
    out: np.ndarray,
    rng: Generator,
) -> None:
    """Fill `out` with one group's scores, given its `counts` and log(α·β_k).

    The weights are Dirichlet(α·β + counts), and the sum of the g_k stays Gamma(α), as in the prior.
    """
    total = -np.inf
    for k in range(out.size):
        out[k] = draw_log_gamma(counts[k] + math.exp(max(log_shapes[k], LOG_TINY_SHAPE)), rng)
        total = log_add(total, out[k])
    shift = draw_log_gamma(concentration, rng) - total
    for k in range(out.size):
        out[k] = math.asinh(out[k] + shift)
        if counts[k] == 0:
            # For tiny shapes log g is −Exponential / shape, so the score moves with the log shape.
            out[k] += min(log_shapes[k] - LOG_TINY_SHAPE, 0.0)
