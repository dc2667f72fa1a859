"""Dirichlet weights with tiny parameters, stored as the scores of `kernels.group_weights`."""

from collections.abc import Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from hdpzoo.distributions.custom import custom
from hdpzoo.distributions.recording import record_only
from hdpzoo.distributions.sticks import log_gamma_draw
from hdpzoo.kernels.group_weights import LOG_TINY_SHAPE

LOWEST_SCORE = -700.0  # its sinh is still a float


def _draw(log_shapes: TensorVariable) -> TensorVariable:
    bounded = pt.maximum(log_shapes, LOG_TINY_SHAPE)
    return pt.arcsinh(log_gamma_draw(pt.exp(bounded))) + (log_shapes - bounded)


def _logp(scores: TensorVariable, log_shapes: TensorVariable) -> TensorVariable:
    shape_times_log = (pt.exp(log_shapes + scores) - pt.exp(log_shapes - scores)) / 2
    normaliser = log_shapes - pt.gammaln(pt.exp(log_shapes) + 1)
    log_cosh = pt.logaddexp(scores, -scores) - np.log(2)
    return shape_times_log - pt.exp(_log_gammas(scores)) + normaliser + log_cosh


def _log_gammas(scores: TensorVariable) -> TensorVariable:
    return pt.sinh(pt.maximum(scores, LOWEST_SCORE))


def log_gammas_of(scores: np.ndarray) -> np.ndarray:
    """The logs of the gamma variables that these scores stand for."""
    return np.sinh(np.maximum(scores, LOWEST_SCORE))


def weights_of(scores: np.ndarray) -> np.ndarray:
    """The weights along the last axis of `scores`."""
    return softmax(log_gammas_of(scores), axis=-1)


def dirichlet_rows(
    names: tuple[str, str], log_shapes: TensorVariable, dims: Sequence[str], is_large: bool = False
) -> TensorVariable:
    """Add rows of Dirichlet(exp(log_shapes)) weights to the open model, and return them.

    `names` are those of the free scores and of the weights. If `is_large`, the trace holds the
    weights and only the scores' sum, which keeps PyMC's convergence checks quick.
    """
    scores = custom(
        names[0],
        log_shapes,
        label="AsinhLogGamma",
        draw=_draw,
        logp=_logp,
        start=lambda log_shapes: pt.minimum(log_shapes, pt.arcsinh(log_shapes)),
        dims=None if is_large else dims,
    )
    weights = pm.Deterministic(
        names[1], pt.special.softmax(_log_gammas(scores), axis=-1), dims=dims
    )
    if is_large:
        record_only("sum", scores, weights)
    return weights
