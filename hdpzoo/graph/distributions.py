"""Stick-breaking weights, and a way to define the other distributions that PyMC lacks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pytensor.tensor import TensorVariable

from hdpzoo.graph.builder import Builder

type Graph = Callable[..., TensorVariable]


class Custom(CustomSymbolicDistRV):
    """The base of the Ops that `custom` makes.

    PyMC registers a `CustomDist`'s density with a class of its own, and a pickled model loses that.
    A subclass of this one carries its functions with it, and registers them wherever it is loaded.
    """

    n_parameters: int
    logp: Graph
    start: Graph | None

    def __init_subclass__(cls) -> None:
        def logp(value: TensorVariable, _size: Any, *inputs: Any) -> TensorVariable:
            return cls.logp(value, *inputs[: cls.n_parameters])

        def support_point(_value: Any, _size: Any, *inputs: Any) -> TensorVariable:
            if cls.start is None:
                raise NotImplementedError
            return cls.start(*inputs[: cls.n_parameters])

        # Defining a distribution is PyMC's public way to register them.
        methods = {"rv_type": cls, "logp": logp, "support_point": support_point}
        type(pm.Distribution)(cls.__name__, (pm.Distribution,), methods)


def custom(
    name: str,
    *parameters: TensorVariable,
    label: str,
    draw: Graph,
    logp: Graph,
    start: Graph | None = None,
    support_ndim: int = 0,
    **options: Any,
) -> TensorVariable:
    """Add a random variable to the open model, shaped by its parameters alone.

    `draw(*parameters)` builds a draw from PyMC's `.dist` distributions, `logp(value, *parameters)`
    its log density, and `start(*parameters)` a point at which that is finite. The last
    `support_ndim` dims of a value share one log density. `options` go to `Model.register_rv`.
    """
    inputs = [pt.as_tensor(parameter) for parameter in parameters]
    cores = [_core(f"p{i}_", parameter.ndim) for i, parameter in enumerate(inputs)]
    variable = pm.CustomDist.dist(
        *inputs,
        dist=lambda *arguments: draw(*arguments[:-1]),
        logp=logp,
        signature=f"{','.join(cores)}->{_core('v', support_ndim)}",
        class_name=label,
    )
    op = variable.owner.op
    functions = {"logp": staticmethod(logp), "start": start and staticmethod(start)}
    described = {"n_parameters": len(inputs), "_print_name": (label, rf"\operatorname{{{label}}}")}
    op.__class__ = type(label, (Custom,), functions | described)
    return pm.modelcontext(None).register_rv(variable, name, **options)


def _core(stem: str, ndim: int) -> str:
    return f"({','.join(f'{stem}{axis}' for axis in range(ndim))})"


def log_gamma_draw(shape: TensorVariable) -> TensorVariable:
    """The log of a Gamma(shape, 1) draw, finite however small the shape."""
    spread = pm.Exponential.dist(1.0, shape=tuple(shape.shape))
    return pt.log(pm.Gamma.dist(shape + 1, 1.0)) - spread / shape


def _logit_beta_logp(value: TensorVariable, a: TensorVariable, b: TensorVariable) -> TensorVariable:
    normaliser = pt.gammaln(a + b) - pt.gammaln(a) - pt.gammaln(b)
    return a * value - (a + b) * pt.softplus(value) + normaliser


def stick_breaking(
    builder: Builder,
    concentration: TensorVariable,
    discount: TensorVariable | float,
    truncation: int,
    dim: str = "component",
) -> tuple[TensorVariable, TensorVariable]:
    """Add `sticks` and `weights`, and return the weights and their logs.

    `sticks` holds the logits of v_k ~ Beta(1 − d, c + k·d): they stay finite where the weights
    underflow. The last weight is all that the sticks leave.
    """
    dims: Sequence[str] = [builder.dim("stick", range(truncation - 1))]
    position = pt.arange(1, builder.model.dim_lengths[dims[0]] + 1)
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
        "weights", pt.exp(log_weights), dims=builder.dim(dim, range(truncation))
    )
    return weights, log_weights
