"""Give a model's sticks the length that its run needs, unless the user chose one."""

import pymc as pm
from pytensor.compile import SharedVariable

from hdpzoo.data.spec import qualify
from hdpzoo.graph.sampler import Plan

# The dims that follow the truncation, and how much shorter they are.
DIMS = {"component": 0, "next_component": 0, "stick": 1}


def truncation_of(model: pm.Model, plan: Plan) -> int:
    """The number of components that the model has now, or zero if it has no sticks."""
    return len(model.coords.get(qualify(plan.prefix, "component"), ()))


def resize(model: pm.Model, plan: Plan, truncation: int) -> None:
    """Change that number, where hdpzoo chose it and the model's dims are not frozen."""
    for dim, shortfall in DIMS.items():
        name, length = qualify(plan.prefix, dim), truncation - shortfall
        if plan.is_elastic and isinstance(model.dim_lengths.get(name), SharedVariable):
            model.set_dim(name, length, range(length))
