"""Join a plan to the model being sampled, after checking that its sampler is still right there."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pymc.logprob.transforms import LogOddsTransform, LogTransform
from pymc.pytensorf import extract_obs_data
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy.special import logit

from hdpzoo.data.spec import qualify
from hdpzoo.graph.recording import limit_recording
from hdpzoo.graph.sampler import Hyperparameter, Inputs, Plan
from hdpzoo.kernels.hyperparameters import FIXED

type Point = dict[str, np.ndarray]


class Binding:
    """One model's sampler, and the translation between its values and PyMC's points."""

    def __init__(
        self, plan: Plan, model: pm.Model, claimed: Collection[TensorVariable], start: Point
    ) -> None:
        self.plan = plan
        by_name = {variable.name: variable for variable in claimed}
        own = {
            name: by_name[self.full(name)]
            for name in (*plan.variables, *plan.learned)
            if self.full(name) in by_name
        }
        observed = self._check(model, own)
        limit_recording(model)
        self._outputs = [
            (name, model.rvs_to_values[variable].name, _forward(model, variable))
            for name, variable in own.items()
        ]

        self._given: dict[str, Any] = {}
        self._moving: dict[str, Callable[[Point], Any]] = {}
        for name in plan.domains.keys() - own.keys():
            [expression] = model.replace_rvs_by_values([model[self.full(name)]])
            if set(ancestors([expression])).isdisjoint(model.value_vars):
                self._given[name] = np.asarray(extract_obs_data(expression), dtype=float)
                plan.domains[name].check(self.full(name), self._given[name])
            else:
                self._moving[name] = model.compile_fn(
                    expression,
                    inputs=model.value_vars,
                    on_unused_input="ignore",
                    mode="FAST_COMPILE",
                )
        hyperparameters = {name: plan.learned[name] for name in plan.learned if name in own} | {
            name: Hyperparameter(float(np.mean(value)), FIXED)
            for name, value in self._read(start).items()
        }
        self.sampler = plan.make_sampler(
            Inputs(
                observed=extract_obs_data(model.rvs_to_values[observed]),
                hyperparameters=hyperparameters,
                constant=lambda name: extract_obs_data(model[self.full(name)]),
            )
        )

    @property
    def follows(self) -> bool:
        """Whether another step moves one of the hyperparameters."""
        return bool(self._moving)

    def full(self, name: str) -> str:
        """`name` with the model's prefix."""
        return qualify(self.plan.prefix, name)

    def advance(self, point: Point, sweeps: int) -> tuple[Point, dict[str, Any]]:
        """Run the sampler, and return its part of the next point, and its statistics."""
        values, statistics = self.sampler.advance(sweeps, self._read(point))
        # Another memory layout than the initial point's would compile the trace's function again.
        updates = {
            key: np.asarray(forward(values[name]), order="C")
            for name, key, forward in self._outputs
        }
        return updates, dict(statistics)

    def _read(self, point: Point) -> dict[str, Any]:
        for name, function in self._moving.items():
            self._given[name] = function(point)
            self.plan.domains[name].check(self.full(name), self._given[name])
        return self._given

    def _check(self, model: pm.Model, own: dict[str, TensorVariable]) -> TensorVariable:
        """Refuse a model whose posterior is not the one that the sampler draws from."""
        for name in self.plan.variables:
            if name not in own:
                raise _refusal(f"`{self.full(name)}` has been fixed or given to another step")
        observed = model.named_vars.get(self.full(self.plan.observed))
        if observed not in model.observed_RVs:
            raise _refusal(f"`{self.full(self.plan.observed)}` is no longer observed")
        feeding = set(ancestors([observed]))
        for name in self.plan.variables:
            if own[name] not in feeding:
                raise _refusal(f"the data no longer depend on `{self.full(name)}`")
        ours = set(own.values())
        for term in (*model.basic_RVs, *model.potentials):
            if term is observed or term in ours or term.owner is None:
                continue
            for parent in ours.intersection(ancestors(term.owner.inputs, model.basic_RVs)):
                raise _refusal(f"`{term.name}` also depends on `{parent.name}`")
        return observed


def _refusal(reason: str) -> ValueError:
    return ValueError(
        f"CRFGibbs cannot sample this model: {reason}, so the conditionals that it draws from "
        "no longer hold. If its variables are all continuous, use pm.sample(step=pm.NUTS())."
    )


def _forward(model: pm.Model, variable: TensorVariable) -> Callable[[Any], Any]:
    """The function that takes a variable's value to the scale on which PyMC stores it."""
    transform = model.rvs_to_transforms[variable]
    if transform is None:
        return np.asarray
    if isinstance(transform, LogTransform):
        return np.log
    if isinstance(transform, LogOddsTransform):
        return logit
    if hasattr(transform, "forward_array"):
        return transform.forward_array
    value = variable.type()
    transformed = transform.forward(value, *variable.owner.inputs)
    return pytensor.function([value], transformed, mode="FAST_COMPILE")
