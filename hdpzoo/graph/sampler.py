"""What a model gives `CRFGibbs`: a plan that hangs on its variables, and a sampler."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.engine.schedule import MarkovChain, Pilot
from hdpzoo.engine.stopping import batches
from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.kernels.sticks import Sticks
from hdpzoo.kernels.team import Team
from hdpzoo.stats.answers import FIT, Draws, Series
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


class Ending(NamedTuple):
    """The end of one chain."""

    state: Any
    sweeps: float
    rates: Mapping[str, float]  # of the moves
    owed_sweeps: int
    fingerprint: int

    def generator(self, rng: Generator) -> Generator:
        """A generator that depends on both `rng` and the draws so far."""
        return np.random.default_rng([int(rng.integers(2**63)), self.fingerprint])


class Footprint(NamedTuple):
    """The most memory that one chain takes, in bytes, beyond what the sampler already holds."""

    chain: int  # its state and scratch, while it runs
    statistics: int = 0  # the arrays among the statistics, over all of its draws


class Inputs(NamedTuple):
    """What a sampler reads from the graph when sampling starts."""

    observed: np.ndarray
    hyperparameters: Mapping[str, Hyperparameter]
    constant: Callable[[str], np.ndarray]  # the present value of one of the model's data variables
    truncation: int  # the model's, or zero
    pilot: Pilot | None  # the factory's, unless the data have changed since


class Sampler(ABC):
    """One model's Markov chain, in plain arrays. Names here lack the model's prefix.

    A sampler is pickled before `start` is called, so it builds its state there.
    """

    statistics: Mapping[str, Any]  # the dtype of each statistic that `advance` returns
    progress: tuple[str, str] = ("n_clusters", "Clusters")  # a statistic and its column's heading
    tune: int = 400  # the default number of warm-up draws
    moves: Mapping[str, float] = MappingProxyType({})  # the chain's; independent draws have none
    fewest_sweeps: float = 0.0  # one, if a draw without a sweep would only repeat the last
    watched: Sequence[str] = (FIT,)  # what `answers` needs of each draw, besides the weights
    pilot: Pilot | None = None  # of the present data
    chain: MarkovChain
    per_chain: tuple[str, ...] = ()  # further attributes of one chain, which are not pickled
    advice: str = ""  # a sentence on how to make this model take less memory

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in (*self.per_chain, "chain")
        }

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
        """Forget any earlier chain, and make this one its `chain`."""

    def set_hyperparameters(self, given: Mapping[str, Any]) -> None:
        """Take the values of those that it does not learn, or from which the user starts them."""
        for name, value in given.items():
            self.chain.state[name] = value

    @abstractmethod
    def draw(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """The free variables, untransformed, and the statistics, given the chain's state.

        Entries that the step does not own are ignored.
        """

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        """Make `sweeps` sweeps under the `given` hyperparameters, then a `draw`."""
        if self.moves:
            self.set_hyperparameters(given)
            for count in batches(sweeps, self.chain.batch):
                self.chain.run(count)
        return self.draw()

    def answers(self, draws: Draws) -> Series:
        """The densities and predictions of `summary`, from some draws of warm-up."""
        return {FIT: draws[FIT]}


ARRAY_OVERHEAD = 128  # the bytes of a NumPy array, beyond its numbers
NO_OVERFLOW = np.empty(0)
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
    data: Mapping[str, int]  # a checksum of the observed values and of each data variable, as built
    learned: Mapping[str, Hyperparameter]
    domains: Mapping[str, "Domain"]  # of every hyperparameter, learned or not
    make_sampler: Callable[[Inputs], Sampler]
    counts: tuple[str, ...]  # the variables and statistics that `summary` gives as inner counts
    pilot: Pilot | None
    is_elastic: bool  # whether hdpzoo chose the truncation, and so may change it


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
