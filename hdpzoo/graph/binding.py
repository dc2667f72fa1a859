"""Join a plan to the model being sampled, after checking that its sampler is still right there."""

import zlib
from collections.abc import Callable, Collection, Mapping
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

from hdpzoo.data.ragged import Longest, Ragged
from hdpzoo.data.spec import qualify
from hdpzoo.distributions.recording import limit_recording
from hdpzoo.engine.schedule import Pace, statistic_names
from hdpzoo.graph.evaluation import value_of
from hdpzoo.graph.sampler import Chain, Ending, Inputs, Plan
from hdpzoo.graph.truncation import truncation_of
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.stats.answers import Series, by_element, cluster_shares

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
        self._model, self._is_new, self.longest = model, False, Longest()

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
                truncation=truncation_of(model, plan),
                pilot=None if changed_data(model, plan) else plan.pilot,
            )
        )

    @property
    def follows(self) -> bool:
        """Whether another step moves one of the hyperparameters."""
        return bool(self._moving)

    def full(self, name: str) -> str:
        """`name` with the model's prefix."""
        return qualify(self.plan.prefix, name)

    @property
    def statistics(self) -> dict[str, Any]:
        """The dtype of each statistic of a draw, by its full name."""
        schedule = dict.fromkeys(["sweeps", *statistic_names(self.sampler.moves)], float)
        return {self.full(k): v for k, v in {**self.sampler.statistics, **schedule}.items()}

    def start(self, chain: Chain, sweeps: float | None, ending: Ending | None) -> None:
        """Forget any earlier chain, and set up this one, with `sweeps` per draw if given."""
        sampler, self._is_new, self._names = self.sampler, not ending, list(self.statistics)
        sampler.start(chain)
        self._pace = None
        if sampler.moves:
            if ending:
                sampler.chain.set_rates(ending.rates)
            fixed, owed = (sweeps or ending.sweeps, ending.owed_sweeps) if ending else (sweeps, 0)
            length = chain.tune, chain.draws
            self._pace = Pace(
                sampler.chain, self._measure, length, sampler.fewest_sweeps, fixed, owed
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pace": None}

    def advance(self, point: Point, is_tuning: bool) -> tuple[Point, dict[str, Any]]:
        """Make a draw, and return the sampler's part of the next point, and its statistics."""
        given, sampler, pace = self._read(point), self.sampler, self._pace
        if self._is_new:
            self._is_new, given = False, given | self._initial_values(point)
        values, statistics = sampler.advance(pace.next_sweeps() if pace else 1, given)
        # Another memory layout than the initial point's would compile the trace's function again.
        updates = {
            key: np.asarray(forward(values[name]), order="C")
            for name, key, forward in self._outputs
        }
        recorded = {name: statistics[name] for name in sampler.statistics}
        if "overflow" in recorded:
            recorded["overflow"] = Ragged(
                recorded["overflow"][: 0 if is_tuning else None], self.longest
            )
        schedule = [pace.sweeps, *sampler.chain.statistics()] if pace else [1]
        if pace and is_tuning:
            names, drawn = ("sticks", *sampler.watched, *self.plan.counts), {**values, **statistics}
            pace.observe(lambda: {name: np.array(drawn[name]) for name in names if name in drawn})
        return updates, dict(zip(self._names, [*recorded.values(), *schedule], strict=True))

    def _measure(self, draws: Series) -> tuple[Series, Series]:
        """The rows of `summary`, in its two tiers, for some draws of warm-up."""
        if "sticks" in draws:
            logits = np.pad(draws["sticks"], ((0, 0), (0, 1)), constant_values=np.inf)
            before = np.pad(np.logaddexp(0, draws["sticks"]).cumsum(axis=1), ((0, 0), (1, 0)))
            draws["weights"] = np.exp(-np.logaddexp(0, -logits) - before)
        counts: Series = {}
        for name in (name for name in self.plan.counts if name in draws):
            counts |= by_element(name, draws[name])
        return self.sampler.answers(draws) | cluster_shares(draws), counts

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
            value = value_of(value)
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
        own, feeding = (
            {observed, *free, *read, *derived},
            set(ancestors([observed], read - {observed})),
        )
        renamed = {f"do_{variable.name}" for variable in own}
        for name, variable in named.items():
            if variable not in own and (variable in feeding or name in renamed):
                raise _refusal(f"`{name}` has taken the place of one of its variables")
        changed = changed_data(model, plan)
        if changed and {*feeding, model.rvs_to_values[observed]}.isdisjoint(changed):
            raise ValueError(
                f"Only `{changed[0].name}` has been changed, and the fit does not depend on it. "
                "Call the factory again, or for a regression pass hz.new_data to pm.set_data."
            )


def mark_derived(variable: TensorVariable) -> None:
    """Tag the node that computes a deterministic. Copies of the model keep it, unless it goes."""
    (variable.owner.inputs[0].owner or variable.owner).tag.hdpzoo_computes = variable.name


def changed_data(model: pm.Model, plan: Plan) -> list[TensorVariable]:
    """The plan's data variables whose values are not those that it was built with."""
    named = {name: model.named_vars.get(qualify(plan.prefix, name)) for name in plan.data}
    present = {name: variable for name, variable in named.items() if variable is not None}
    now = checksums(model, present)
    return [variable for name, variable in present.items() if now.get(name) != plan.data[name]]


def checksums(model: pm.Model, variables: Mapping[str, TensorVariable]) -> dict[str, int]:
    """The `checksum` of each data variable, and of each observed one's values."""
    return {
        name: checksum(
            model.rvs_to_values[variable] if variable in model.observed_RVs else variable
        )
        for name, variable in variables.items()
        if variable not in model.free_RVs
    }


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
