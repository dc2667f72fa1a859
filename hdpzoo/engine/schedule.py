"""How long a chain runs, and on which moves. Every model follows this schedule.

*Work* is counted operations, each priced at about its nanoseconds. No clock is read, so a seed
fixes a run. The schedule changes only before the first kept draw.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from arviz_stats.base import array_stats
from numpy.random import Generator

from hdpzoo.kernels.tallies import ACCEPTED, ATTEMPTS, CHANGED, VISITED
from hdpzoo.kernels.team import Team

# A move gets this much work for each unit that the main move gets, at least and at most.
LEAST_EFFORT, MOST_EFFORT = 0.05, 2.0
# Moves that open and close clusters matter more than their few labels show, the more so the
# smaller the data. So each gets at least √(OPENING_WORK · the main move's work).
OPENING_WORK = 50_000
SET_UP = 8  # an attempt costs as much as visiting so many rows more
RETUNE_EVERY, MEMORY = 10, 0.8  # draws or sweeps, and the part of the tallies that outlasts that

# A draw's work is at least what it takes to record one, and at most √(BUDGET · a sweep's work).
LEAST_WORK, BUDGET = 200_000, 4_000_000
CHEAP_WORK = 600_000  # the most that is spent for the sake of inner counts
USUAL_DRAWS = 1200  # a shorter run may spend more of that budget on each, up to a sweep
TARGET_TIME = 2.2  # the autocorrelation time at which 1,000 draws seldom fail R-hat by chance
SHORTEST_WINDOW = 40
BATCH_WORK = 20_000_000

# Each stage of a start has GROWTH times the data, and the first has so many rows for each cluster.
GROWTH, ROWS_PER_CLUSTER = 4, 25
# A stage gets this work or that of so many sweeps of all the data, and no more than so many sweeps.
STAGE_WORK, STAGE_PASSES, STAGE_SWEEPS = 200_000_000, 20, 500

type Series = dict[str, np.ndarray]


class MarkovChain(ABC):
    """A chain whose sweep is one pass of a main move, and some attempts of each other move.

    Compiled code reads `rates`, the attempts per sweep, and adds to `tallies`.
    """

    state: Any  # the hyperparameters, by name
    batch = 1  # the sweeps that may pass before Ctrl-C is heard

    def __init__(self, rates: Mapping[str, float], n_rows: int) -> None:
        self.moves, self.rates = tuple(rates), np.array(list(rates.values()), dtype=float)
        self._n_rows = n_rows
        # Until a move is tried, it is taken to visit every row.
        self.tallies = np.zeros((len(rates), 4))
        self.tallies[:, ATTEMPTS], self.tallies[:, VISITED] = 1e-6, 1e-6 * n_rows

    @property
    @abstractmethod
    def n_clusters(self) -> int:
        """The number of occupied clusters, states, topics or tables."""

    @abstractmethod
    def run(self, n_sweeps: int) -> None:
        """Make `n_sweeps` sweeps."""

    @abstractmethod
    def prices(self) -> list[float]:
        """Each move's work for each row that it visits, in the present state."""

    def score(self) -> float:
        """How well the present state fits, by which a pilot chooses between its starts."""
        return 0.0

    def _attempt_work(self) -> np.ndarray:
        prices = np.array(self.prices()[: len(self.moves)])
        attempts = self.tallies[:, ATTEMPTS]
        # A few attempts may all be cheap by chance, while the next one takes a whole cluster.
        unseen = self._n_rows / self.n_clusters / (attempts + 1)
        return prices * (np.maximum(self.tallies[:, VISITED] / attempts, unseen) + SET_UP)

    @property
    def sweep_work(self) -> float:
        return float(self.rates @ self._attempt_work())

    def retune(self) -> None:
        """Divide a sweep's work among the moves by the labels that each changed per unit of it.

        That gain is the expected squared jumping distance (Pasarica and Gelman 2010).
        """
        work = self._attempt_work()
        changes, attempts = self.tallies[:, CHANGED] + 1, self.tallies[:, ATTEMPTS] + 1
        changes[0] += attempts[0]  # the main move changes the parameters, even if no label
        gains = changes / (work * attempts)
        least = max(math.sqrt(OPENING_WORK / work[0]), LEAST_EFFORT)
        efforts = np.clip(gains / gains[0], least, max(least, MOST_EFFORT))
        self.rates[1:] = (efforts * work[0] / work)[1:]
        self.tallies *= MEMORY

    def set_rates(self, rates: Mapping[str, float]) -> None:
        """Take over the rates of those of its moves that are named."""
        self.rates[:] = [rates.get(*pair) for pair in zip(self.moves, self.rates, strict=True)]

    def statistics(self) -> list[float]:
        """The values of `statistic_names`."""
        acceptances = self.tallies[:, ACCEPTED] / self.tallies[:, ATTEMPTS]
        return acceptances.tolist() + self.rates[1:].tolist()


def statistic_names(moves: Mapping[str, float]) -> list[str]:
    """Each move's acceptance rate so far, then the attempts per sweep of all but the main one."""
    return [f"{m}_acceptance" for m in moves] + [f"{m}_per_sweep" for m in list(moves)[1:]]


class Problem(Protocol):
    """Data that can be taken in by stages. A *unit* is a row, a window of steps, or a document."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_units(self) -> int: ...

    @property
    def fewest_rows(self) -> int:
        """The size of the smallest useful stage."""

    def take(self, units: np.ndarray) -> Self:
        """The same model for some sorted units."""

    def seeded(self, n_clusters: int, rng: Generator, team: Team) -> MarkovChain:
        """A chain that starts from about this many clusters."""

    def continued(self, earlier: Any, rng: Generator, team: Team) -> MarkovChain:
        """A chain that starts from what `earlier` has learned on some of these units."""


def dispersed(typical: int, number: int) -> int:
    """Too few clusters or too many, by turns, so that a chain that is stuck shows."""
    return 2 * typical + 2 if number % 2 else max(2 * typical // 3 - 1, 1)


def staged_start(problem: Problem, n_clusters: int, rng: Generator, team: Team) -> Any:
    """A chain that began with `n_clusters` on part of the data, and took in the rest by stages.

    The sweeps that it takes to leave a bad start grow with the rows, as does the cost of each.
    """
    fewest = max(problem.fewest_rows, ROWS_PER_CLUSTER * n_clusters)
    n_stages = int(math.log(max(problem.n_rows / fewest, 1), GROWTH))
    order, chain = rng.permutation(problem.n_units * (n_stages > 0)), None
    for shrinkage in [GROWTH**stage for stage in range(n_stages, -1, -1)]:
        part = problem.take(np.sort(order[: len(order) // shrinkage])) if shrinkage > 1 else problem
        if chain is None:
            chain = part.seeded(n_clusters, rng, team)
        else:
            earlier, chain = chain, part.continued(chain, rng, team)
            chain.rates[:] = earlier.rates
        if shrinkage > 1:
            _settle(chain, STAGE_PASSES * shrinkage)
    return chain


def _settle(chain: MarkovChain, fewest_sweeps: int) -> list[int]:
    """Run a stage, and return the numbers of clusters in its second half."""
    counts: list[int] = []
    work = 0.0
    while len(counts) < STAGE_SWEEPS and (len(counts) < fewest_sweeps or work < STAGE_WORK):
        for _ in range(RETUNE_EVERY):
            chain.run(1)
            counts.append(chain.n_clusters)
        work += RETUNE_EVERY * chain.sweep_work
        chain.retune()
    return counts[len(counts) // 2 :]


class Pilot(NamedTuple):
    """What a short seeded run tells of the whole data."""

    typical_clusters: int
    truncation: int  # one that should seldom bind
    rates: Mapping[str, float]


def pilot_run(problem: Problem, starts: Sequence[int], most_rows: int) -> tuple[Any, Pilot]:
    """Run seeded chains on about `most_rows` at most, and trust the one that fits best.

    `starts` are their numbers of clusters. One that starts with few can miss a fine structure. One
    that starts with many can take very long to see that its narrow clusters only tile a broad one.
    """
    rng, growth = np.random.default_rng(0), max(problem.n_rows / most_rows, 1)
    if growth > 1:
        units = rng.choice(problem.n_units, math.ceil(problem.n_units / growth), replace=False)
        problem = problem.take(np.sort(units))
    chains = (staged_start(problem, n_clusters, rng, Team(rng)) for n_clusters in starts)
    runs = [(chain, _settle(chain, STAGE_PASSES)) for chain in chains]
    chain, counts = max(runs, key=lambda run: run[0].score())
    # More rows resolve more clusters. The first power is a guess, and the second a generous one.
    typical, most = growth**0.2 * np.mean(counts), growth**0.3 * max(counts)
    rates = dict(zip(chain.moves, chain.rates.tolist(), strict=True))
    return chain, Pilot(round(typical), int(1.5 * most) + 10, rates)


class Pace:
    """The sweeps of each draw: those at which the answers mix, within the budget.

    `measure` turns some draws into series of the answers and of the inner counts. The latter get
    more sweeps only if that is cheap. Below one, `sweeps` is the share of the
    draws that make a sweep; the others draw the parameters again, given the same labels.
    """

    def __init__(
        self,
        chain: MarkovChain,
        measure: Callable[[Series], tuple[Series, Series]],
        length: tuple[int, int],
        fewest: float,
        fixed: float | None,
        owed: int = 0,
    ) -> None:
        self._chain, self._measure, self._fewest, self._fixed = chain, measure, fewest, fixed
        self._tune, self._thrift = length[0], min(sum(length) / USUAL_DRAWS, 1)
        self._seen, self._work, self._due = 0, 0.0, owed + 0.999
        self._window: list[Mapping[str, Any]] = []
        # Each window is as long as all before it, and the last ends with warm-up.
        n_windows = int(math.log2(max(self._tune / SHORTEST_WINDOW, 1)))
        self._edges = [self._tune >> i for i in range(n_windows, -1, -1)]
        self._set_sweeps()

    def _most_work(self) -> float:
        sweep = self._chain.sweep_work
        most = max(math.sqrt(BUDGET * sweep), LEAST_WORK)
        return max(most, min(sweep, most / self._thrift))

    def _set_sweeps(self) -> None:
        sweep = self._chain.sweep_work
        self._work = min(max(self._work, LEAST_WORK, sweep), self._most_work())
        wanted = max(self._work / sweep, self._fewest)
        self._chain.batch = math.ceil(BATCH_WORK / sweep)
        self.sweeps = self._fixed or (round(wanted) if wanted > 1 else 1 / round(1 / wanted))

    def next_sweeps(self) -> int:
        """The sweeps of the next draw. The first also makes those that are `owed`."""
        self._due += self.sweeps
        sweeps, self._due = divmod(self._due, 1)
        return int(sweeps)

    def observe(self, draw: Callable[[], Mapping[str, Any]]) -> None:
        """Take note of a warm-up draw, which `draw` copies if it is needed."""
        self._seen += 1
        if not self._fixed and self._seen > self._edges[0]:
            self._window.append(draw())
            if self._seen in self._edges:
                self._judge()
        if self._seen % RETUNE_EVERY == 0 or self._seen in self._edges:
            self._chain.retune()
            self._set_sweeps()

    def _judge(self) -> None:
        window, self._window = self._window, []
        answers, counts = self._measure({k: np.array([d[k] for d in window]) for k in window[0]})
        work = self.sweeps * self._chain.sweep_work

        def needs(series: Series) -> list[float]:
            # What an autocorrelation time has above one falls about as the work rises.
            moving = [s for s in series.values() if np.isfinite(s).all() and np.ptp(s) > 0]
            times = [len(s) / array_stats.ess(s[None], method="bulk") for s in moving]
            return [work * (time - 1) / (TARGET_TIME - 1) for time in times]

        within_reach = [need for need in needs(counts) if need < CHEAP_WORK]
        self._work = max([work / 2, *needs(answers), *within_reach])
