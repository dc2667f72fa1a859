"""The variables of a collapsed model, whose seating is too large to record at every draw.

The seating is a free variable with a true `logp`. A trace holds only its sum, which also tells
`pm.sample_posterior_predictive` that it lacks what it needs. The full states that results use
travel in `sample_stats` (see `hdpzoo.data.stripes`).
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import generate_fallback_impl, numba_funcify
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import TensorVariable

from hdpzoo.distributions.custom import Graph, custom
from hdpzoo.distributions.recording import record_only

# draw(rng, *parameters), on NumPy arrays. It must pickle.
type Draw = Callable[..., np.ndarray]


def seating(
    name: str, *parameters: TensorVariable, logp: Graph, draw: Draw, start: Graph, dtype: str
) -> TensorVariable:
    """Add the seating, a vector of integers that the sampler returns whole at each draw.

    `logp(value, *parameters)` builds its log probability, and `start(*parameters)` a value at
    which the model's is finite. `draw` gives a draw from the prior, or raises an error.
    """
    check = CheckAndRaise(ValueError, "The trace holds only the seating's sum.")

    def whole_logp(value: TensorVariable, *inputs: TensorVariable) -> TensorVariable:
        return logp(check(value, pt.eq(value.size, start(*inputs).size)), *inputs)

    variable = custom(
        name,
        *parameters,
        label="Seating",
        draw=lambda *inputs: _numpy_draw(draw, dtype, [start(*inputs).size], *inputs),
        logp=whole_logp,
        start=lambda *inputs: pt.cast(start(*inputs), dtype),
        support_ndim=1,
    )
    record_only("sum", variable)
    return variable


def given_seating(
    name: str,
    seats: TensorVariable,
    *parameters: TensorVariable,
    logp: Graph,
    draw: Draw,
    size: int,
    instead: str,
    observed: np.ndarray,
    **options: Any,
) -> TensorVariable:
    """Add the data, an array of integers with one joint `logp(value, seats, *parameters)`.

    `draw(rng, seats, *parameters)` serves the prior predictive, when `seats` has all of its `size`
    entries. The posterior predictive is refused, with `instead`: a sentence that names the
    function to use. `options` go to `Model.register_rv`.
    """
    whole = partial(_draw_if_whole, draw, size, instead)
    check = CheckAndRaise(ValueError, f"The trace holds only the seating's sum. {instead}")
    return custom(
        name,
        seats,
        *parameters,
        label="GivenSeating",
        draw=partial(_numpy_draw, whole, str(observed.dtype), list(observed.shape)),
        logp=lambda value, seats, *rest: logp(value, check(seats, pt.eq(seats.size, size)), *rest),
        support_ndim=observed.ndim,
        observed=observed,
        **options,
    )


def numpy_call(
    function: Callable[..., Any], *inputs: Any, dtype: str = "float64", ndim: int = 0
) -> TensorVariable:
    """`function(*inputs)` as a node of a graph. It must pickle, and change none of its inputs.

    It has no gradient, so PyMC gives a slice sampler to the user's variables that feed it. Those
    can keep NUTS if `function` only counts, on integer inputs, and the graph does the rest.
    """
    return NumpyCall(function, dtype, ndim)(*inputs)


class NumpyCall(Op):
    """Calls a Python function on the arrays of its inputs."""

    def __init__(self, function: Callable[..., Any], dtype: str, ndim: int) -> None:
        self.function, self.dtype, self.ndim = function, dtype, ndim

    def make_node(self, *inputs: Any) -> Apply:
        output = pt.tensor(dtype=self.dtype, shape=(None,) * self.ndim)
        return Apply(self, [pt.as_tensor(value) for value in inputs], [output])

    def perform(self, node: Apply, inputs: list[np.ndarray], outputs: list[list[Any]]) -> None:
        outputs[0][0] = np.array(self.function(*inputs), dtype=self.dtype, order="C")

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[value.dtype.startswith("float")] for value in node.inputs]

    def pullback(self, inputs: list[TensorVariable], outputs: Any, cotangents: Any) -> list[Any]:
        return [
            grad_not_implemented(self, i, value)
            if value.dtype.startswith("float")
            else DisconnectedType()()
            for i, value in enumerate(inputs)
        ]


@numba_funcify.register(NumpyCall)
def _call_from_numba(op: NumpyCall, node: Apply, **options: Any) -> Any:
    # PyTensor warns that a call back into Python is slow, but each call here does a corpus's work.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        return generate_fallback_impl(op, node, **options)


class _Draw(NumpyCall):
    """Its first input is its shape, so that PyMC can learn that without a draw."""

    def infer_shape(self, node: Apply, _shapes: Any) -> list[list[TensorVariable]]:
        return [[node.inputs[0][axis] for axis in range(self.ndim)]]


def _numpy_draw(draw: Draw, dtype: str, shape: list[Any], *inputs: Any) -> TensorVariable:
    seed, lengths = pm.Uniform.dist(0.0, 2.0**53), pt.stack(shape).astype("int64")
    return _Draw(partial(_seeded, draw), dtype, len(shape))(lengths, seed, *inputs)


def _seeded(draw: Draw, _shape: Any, seed: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
    return draw(np.random.default_rng(int(seed)), *parameters)


def _draw_if_whole(
    draw: Draw, size: int, instead: str, rng: np.random.Generator, *inputs: np.ndarray
) -> np.ndarray:
    if inputs[0].size != size:
        raise ValueError(
            "pm.sample_posterior_predictive needs the seating at every draw, and the trace keeps "
            f"only a few, because they are large. {instead}"
        )
    return draw(rng, *inputs)
