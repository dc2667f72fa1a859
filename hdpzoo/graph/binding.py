"""Join a plan to the model being sampled, after checking that its sampler is still right there."""

import zlib
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.transforms import LogOddsTransform, LogTransform
from pymc.pytensorf import extract_obs_data
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable
from scipy.special import logit

from hdpzoo.data.spec import qualify
from hdpzoo.distributions.recording import limit_recording
from hdpzoo.graph.sampler import Chain, Inputs, Plan
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter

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
        self.learned = {name: own[name] for name in plan.learned if name in own}
        self._model, self._is_new = model, False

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
        hyperparameters = {name: plan.learned[name] for name in self.learned} | {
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

    def start(self, chain: Chain, is_continued: bool) -> None:
        """Forget any earlier chain, and set up this one."""
        self._is_new = not is_continued
        self.sampler.start(chain)

    def advance(self, point: Point, sweeps: int) -> tuple[Point, dict[str, Any]]:
        """Run the sampler, and return its part of the next point, and its statistics."""
        given = self._read(point)
        if self._is_new:
            self._is_new, given = False, given | self._initial_values(point)
        values, statistics = self.sampler.advance(sweeps, given)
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

    def _initial_values(self, point: Point) -> dict[str, np.ndarray]:
        """The learned hyperparameters that the first point does not have where PyMC puts them."""
        model, found = self._model, {}
        for name, variable in self.learned.items():
            stored, transform = model.rvs_to_values[variable], model.rvs_to_transforms[variable]
            value = pt.as_tensor(point[stored.name])
            value = transform.backward(value, *variable.owner.inputs) if transform else value
            value = value.eval(mode="FAST_COMPILE")
            with suppress(NotImplementedError):
                if np.allclose(value, support_point(variable).eval(mode="FAST_COMPILE"), 1e-9, 0):
                    continue
            prior = self.plan.learned[name].prior
            with np.errstate(all="ignore"):
                density = np.interp(np.log(value), *prior, left=-np.inf, right=-np.inf)
            if not np.all(np.isfinite(density) & (value < self.plan.domains[name].upper)):
                raise ValueError(f"The initial value of `{variable.name}` is outside its prior.")
            found[name] = value
        return found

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
        self._check_interventions(model, observed, ours)
        return observed

    def _check_interventions(
        self, model: pm.Model, observed: TensorVariable, free: set[TensorVariable]
    ) -> None:
        """Refuse what `pm.do` and `pm.set_data` can change and the sampler does not read."""
        plan, named = self.plan, model.named_vars
        for name in map(self.full, plan.derived):
            nodes = [v.owner for v in ancestors([named[name]]) if v.owner] if name in named else []
            if not any(getattr(node.tag, "hdpzoo_computes", None) == name for node in nodes):
                raise _refusal(f"`{name}` has been replaced")
        read, derived = (
            {named[name] for name in map(self.full, names) if name in named}
            for names in ((*plan.domains, *plan.data), plan.derived)
        )
        # An intervention that is made from the variable itself leaves it, and takes a new name.
        own, feeding = {observed, *free, *read, *derived}, set(ancestors([observed], read))
        renamed = {f"do_{variable.name}" for variable in own}
        for name, variable in named.items():
            if variable not in own and (variable in feeding or name in renamed):
                raise _refusal(f"`{name}` has taken the place of one of its variables")
        changed = [
            named[self.full(name)]
            for name, built in plan.data.items()
            if self.full(name) in named and checksum(named[self.full(name)]) != built
        ]
        if changed and {*feeding, model.rvs_to_values[observed]}.isdisjoint(changed):
            raise ValueError(
                f"Only `{changed[0].name}` has been changed, and the fit does not depend on it. "
                "Call the factory again, or for a regression pass hz.new_data to pm.set_data."
            )


def mark_derived(variable: TensorVariable) -> None:
    """Tag the node that computes a deterministic. Copies of the model keep it, unless it goes."""
    (variable.owner.inputs[0].owner or variable.owner).tag.hdpzoo_computes = variable.name


def checksum(data: TensorVariable) -> int:
    """A number that changes with the present value of a data variable."""
    values = extract_obs_data(data)
    return zlib.crc32(np.ascontiguousarray(values), zlib.crc32(repr(values.shape).encode()))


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
