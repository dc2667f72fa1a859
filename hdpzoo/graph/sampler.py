"""What a model gives `CRFGibbs`: a plan that hangs on its variables, and a sampler."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.kernels.sticks import Sticks
from hdpzoo.kernels.team import Team
from hdpzoo.stats.fit import Fit


class Chain(NamedTuple):
    """One chain, as it starts."""

    rng: Generator
    number: int  # consecutive over the chains of a run; use it to vary where they start
    tune: int
    draws: int
    initial_clusters: int | None
    team: Team
    previous: Any = None  # what `Sampler.last_state` returned, if the chain goes on from there


class Footprint(NamedTuple):
    """The most memory that one chain takes, in bytes, beyond what the sampler already holds."""

    chain: int  # its state and scratch, while it runs
    statistics: int = 0  # the arrays among the statistics, over all of its draws


class Inputs(NamedTuple):
    """What a sampler reads from the graph when sampling starts."""

    observed: np.ndarray
    hyperparameters: Mapping[str, Hyperparameter]
    constant: Callable[[str], np.ndarray]  # the present value of one of the model's data variables


class Sampler(ABC):
    """One model's Markov chain, in plain arrays. Names here lack the model's prefix.

    A sampler is pickled before `start` is called, so it builds its state there.
    """

    statistics: Mapping[str, Any]  # the dtype of each statistic that `advance` returns
    progress: tuple[str, str] = ("n_clusters", "Clusters")  # a statistic and its column's heading
    watched: tuple[str, ...] = ("n_clusters", "partition_logp")  # statistics that set the pace
    tune: int = 400  # the default number of warm-up draws
    sweeps: int = 1  # the default number of sweeps per draw
    max_sweeps: int = 1  # warm-up raises the sweeps as far as this while draws are correlated
    per_chain: tuple[str, ...] = ()  # attributes that belong to a chain, and are not pickled
    advice: str = ""  # a sentence on how to make this model take less memory

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in self.per_chain}

    def footprint(self, draws: int, threads: int) -> Footprint:
        """The memory that a chain will take. It counts, and allocates nothing."""
        return Footprint(0)

    def last_state(self, fit: Fit) -> Any:
        """What `start` needs to continue the one chain in `fit`, checked. It must pickle.

        `fit` is of the same model and data, but may have come from any file.
        """
        raise ValueError(f"{type(self).__name__} has no `last_state`, so its runs cannot go on.")

    @abstractmethod
    def start(self, chain: Chain) -> None:
        """Forget any earlier chain, and set up this one."""

    @abstractmethod
    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """Run `sweeps` sweeps, and return the free variables and the statistics.

        `given` holds the present values of the hyperparameters that this sampler does not learn,
        and at the first draw those from which the user starts the others. The free variables are
        returned untransformed; entries that the step does not own are ignored.
        """


STICK_STATISTICS = {
    "n_clusters": np.int64,
    "partition_logp": float,
    "leftover_mass": float,
    "truncation_binds": bool,
}


def stick_statistics(sticks: Sticks, n_sticks: int, n_clusters: int, logp: float) -> dict[str, Any]:
    """The statistics that every stick-breaking model records."""
    return {
        "n_clusters": n_clusters,
        "partition_logp": logp,
        "leftover_mass": math.exp(sticks.log_weights[n_sticks - 1] - sticks.logits[n_sticks - 1]),
        "truncation_binds": sticks.binds,
    }


@dataclass(frozen=True, eq=False)
class Plan:
    """How to sample one model. Names here lack the model's prefix."""

    prefix: str
    observed: str
    variables: tuple[str, ...]  # the free variables that only our sampler can draw
    derived: tuple[str, ...]  # the deterministics, but for hyperparameters
    data: Mapping[str, int]  # a checksum of each data variable as it was built, but for those too
    learned: Mapping[str, Hyperparameter]
    domains: Mapping[str, "Domain"]  # of every hyperparameter, learned or not
    make_sampler: Callable[[Inputs], Sampler]


@dataclass(frozen=True)
class Domain:
    """The values that a hyperparameter may take: positive, or from zero up to but not one."""

    unit: bool

    @property
    def upper(self) -> float:
        return 1.0 if self.unit else np.inf

    def check(self, name: str, value: Any) -> None:
        """Refuse a value outside the domain."""
        above = value >= 0 if self.unit else value > 0
        if not np.all(above & (value < self.upper)):
            rule = "at least 0 and less than 1" if self.unit else "positive and finite"
            raise ValueError(f"`{name}` must be {rule}; got {value}.")


POSITIVE, UNIT = Domain(unit=False), Domain(unit=True)


def attach_plan(variable: TensorVariable, plan: Plan) -> None:
    """Hang `plan` on a private copy of the variable's Op, which outlives `pm.do` and the like."""
    op = copy.copy(variable.owner.op)
    op.hdpzoo_plan = plan
    variable.owner.op = op


def plan_of(variable: TensorVariable) -> Plan | None:
    """The plan of the model that a random variable belongs to, if it is one of ours."""
    return getattr(variable.owner.op, "hdpzoo_plan", None) if variable.owner else None
