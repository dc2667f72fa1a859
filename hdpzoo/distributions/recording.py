"""Keep large variables out of the trace, which would otherwise hold a copy for every draw."""

import copy
import math
from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, Literal

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

type Record = Literal["sum", "nothing"]


def record_only(
    what: Record, variable: TensorVariable, rounding: TensorVariable | None = None
) -> None:
    """Let a trace hold only `what` of an untransformed free variable of the open model.

    Its sum is a vector of one, under the variable's own name, so the variable must have no dims.
    `rounding` is a long deterministic that stands in for it, to be recorded in single precision.
    """
    op = copy.copy(variable.owner.op)
    op.hdpzoo_record = what
    op.hdpzoo_rounding = getattr(rounding, "name", None)
    variable.owner.op = op
    limit_recording(pm.modelcontext(None).root)


def limit_recording(model: pm.Model) -> None:
    """Make the traces of `model` honour `record_only`.

    PyMC asks the model being sampled what to record. That may be the user's own, or a copy made by
    `pm.do`, so the step method calls this too, before the trace is allocated.
    """
    if not isinstance(model, _Limited) and any(map(_record_of, model.free_RVs)):
        model.__class__ = _limited(model.__class__)


def recorded_bytes(
    model: pm.Model, point: Mapping[str, np.ndarray], names: Collection[str] | None
) -> int:
    """Roughly what a trace holds per draw. `point` gives the free variables' sizes.

    If `pm.sample` is given the `names` to record, it records each of them whole.
    """
    names = () if names is None else tuple(names)
    sizes = {
        rv.name: point[model.rvs_to_values[rv].name].nbytes
        * (1 + bool(model.rvs_to_transforms[rv] and not names))
        for rv in model.free_RVs
        if names or not _record_of(rv)
    }
    for name in (variable.name for variable in model.deterministics):
        dims = [dim for dim in model.named_vars_to_dims.get(name, ()) if dim]
        size = math.prod(int(model.dim_lengths[dim].eval(mode="FAST_COMPILE")) for dim in dims)
        sizes[name] = size * (4 if name in _rounded(model) and not names else 8)
    return sum(sizes.get(name, 0) for name in names or sizes)


def is_summed(variable: TensorVariable) -> bool:
    """Whether a trace holds only the sum of this free variable, unless it is asked for by name."""
    return _record_of(variable) == "sum"


def _rounded(model: pm.Model) -> set[str | None]:
    return {getattr(rv.owner.op, "hdpzoo_rounding", None) for rv in model.free_RVs}


def _record_of(variable: TensorVariable) -> Record | None:
    return getattr(variable.owner.op, "hdpzoo_record", None)


class _Limited:
    @property
    def unobserved_value_vars(self: Any) -> list[TensorVariable]:
        records = {self.rvs_to_values[rv]: _record_of(rv) for rv in self.free_RVs}
        rounded, kept = _rounded(self), []
        for value in super().unobserved_value_vars:  # type: ignore[misc]
            if records.get(value) == "sum":
                kept.append(value.sum(keepdims=True).copy(name=value.name))
            elif value.name in rounded:
                kept.append(value.astype("float32").copy(name=value.name))
            elif records.get(value) is None:
                kept.append(value)
        return kept


@cache
def _limited(base: type) -> type:
    return type(base)(base.__name__, (_Limited, base), {"__doc__": base.__doc__})  # type: ignore[misc]
