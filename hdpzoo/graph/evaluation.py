"""Evaluate a small PyTensor graph with NumPy, for far less than compiling it would cost."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import io_toposort
from pytensor.scalar import Softplus
from pytensor.tensor.elemwise import Elemwise


def numpy_function(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Callable[..., list]:
    """A function of the `inputs`' values, by position or by name. The rest is computed now."""
    known: dict[Variable, Any] = {}
    moving, steps = set(inputs), []
    for node in io_toposort(inputs, outputs):
        known |= {v: _leaf(v) for v in node.inputs if v.owner is None and v not in moving}
        if moving.isdisjoint(node.inputs):
            known[node.out] = _in_numpy(node)(*(known[v] for v in node.inputs))
        else:
            moving.add(node.out)
            steps.append((node.out, _in_numpy(node), node.inputs))
    known |= {v: _leaf(v) for v in outputs if v.owner is None and v not in moving}

    def evaluate(*arguments: Any, **named: Any) -> list[np.ndarray]:
        values = known | dict(
            zip(inputs, arguments or [named[str(v.name)] for v in inputs], strict=True)
        )
        with np.errstate(all="ignore"):
            for result, function, operands in steps:
                values[result] = function(*[values[v] for v in operands])
        return [np.asarray(values[v], v.type.dtype) for v in outputs]

    return evaluate


def value_of(variable: Variable) -> np.ndarray:
    """The present value of a graph of constants and data."""
    return numpy_function([], [variable])()[0]


def _leaf(variable: Any) -> Any:
    return variable.data if isinstance(variable, Constant) else variable.get_value()


def _in_numpy(node: Apply) -> Callable[..., Any]:
    op = node.op
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, Softplus):
        return partial(np.logaddexp, 0.0)
    core = getattr(op, "scalar_op" if isinstance(op, Elemwise) else "core_op", None)
    spec = getattr(core, "nfunc_spec", None) or getattr(core, "gufunc_spec", None) or ("", 0)
    function = getattr(np, spec[0].removeprefix("numpy."), None)
    if isinstance(function, np.ufunc) and function.nin == len(node.inputs):
        is_float = node.out.type.dtype.startswith("float")
        return partial(function, dtype=node.out.type.dtype) if is_float else function
    op.prepare_node(node, None, None, "py")

    def perform(*operands: Any) -> Any:
        storage: Any = [[None]]
        op.perform(
            node, [np.asarray(o) if isinstance(o, np.generic) else o for o in operands], storage
        )
        return storage[0][0]

    return perform
