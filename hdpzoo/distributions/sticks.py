"""The stick-breaking weights of a Pitman-Yor process."""

from collections.abc import Callable

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.distributions.custom import custom


def log_gamma_draw(shape: TensorVariable) -> TensorVariable:
    """The log of a Gamma(shape, 1) draw, finite however small the shape."""
    spread = pm.Exponential.dist(1.0, shape=tuple(shape.shape))
    return pt.log(pm.Gamma.dist(shape + 1, 1.0)) - spread / shape


def _logit_beta_logp(value: TensorVariable, a: TensorVariable, b: TensorVariable) -> TensorVariable:
    normaliser = pt.gammaln(a + b) - pt.gammaln(a) - pt.gammaln(b)
    return a * value - (a + b) * pt.softplus(value) + normaliser


def stick_breaking(
    dim: Callable[[str, range], str],
    concentration: TensorVariable,
    discount: TensorVariable | float,
    truncation: int,
) -> tuple[TensorVariable, TensorVariable]:
    """Add `sticks` and `weights`, and return the weights and their logs.

    `sticks` holds the logits of v_k ~ Beta(1 − d, c + k·d): they stay finite where the weights
    underflow. The last weight is all that the sticks leave. `dim` adds a dim to the open model.
    """
    dims = [dim("stick", range(truncation - 1))]
    position = pt.arange(1, pm.modelcontext(None).dim_lengths[dims[0]] + 1)
    sticks = custom(
        "sticks",
        pt.full(position.shape, 1.0 - discount, dtype="float64"),
        concentration + position * discount,
        label="LogitBeta",
        draw=lambda a, b: log_gamma_draw(a) - log_gamma_draw(b),
        logp=_logit_beta_logp,
        start=lambda a, b: pt.log(a / b),
        dims=dims,
    )
    zero = np.zeros(1)
    log_weights = pt.concatenate([sticks, zero]) - pt.cumsum(
        pt.concatenate([pt.softplus(sticks), zero])
    )
    weights = pm.Deterministic(
        "weights", pt.exp(log_weights), dims=dim("component", range(truncation))
    )
    return weights, log_weights
