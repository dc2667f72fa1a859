"""A way to define the distributions that PyMC lacks."""

from collections.abc import Callable
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pytensor.tensor import TensorVariable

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
