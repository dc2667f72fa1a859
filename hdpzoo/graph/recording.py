"""Keep large variables out of the trace, which would otherwise hold a copy for every draw."""

import copy
import math
from collections.abc import Mapping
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


def recorded_bytes(model: pm.Model, point: Mapping[str, np.ndarray]) -> int:
    """Roughly what a trace holds of one draw's variables. `point` gives the free ones' sizes."""
    free = sum(
        point[model.rvs_to_values[rv].name].nbytes * (2 if model.rvs_to_transforms[rv] else 1)
        for rv in model.free_RVs
        if not _record_of(rv)
    )
    dims = (model.named_vars_to_dims.get(variable.name, ()) for variable in model.deterministics)
    return free + sum(
        8 * math.prod(len(model.coords.get(dim) or [0]) for dim in own) for own in dims
    )


def _record_of(variable: TensorVariable) -> Record | None:
    return getattr(variable.owner.op, "hdpzoo_record", None)


class _Limited:
    @property
    def unobserved_value_vars(self: Any) -> list[TensorVariable]:
        records = {self.rvs_to_values[rv]: _record_of(rv) for rv in self.free_RVs}
        rounded = {getattr(rv.owner.op, "hdpzoo_rounding", None) for rv in self.free_RVs}
        kept = []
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
