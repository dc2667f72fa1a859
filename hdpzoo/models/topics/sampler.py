"""From the chain's state to PyMC's draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdpzoo.data.documents import ADVICE
from hdpzoo.data.stripes import STATISTIC
from hdpzoo.engine.schedule import Pilot, staged_start
from hdpzoo.graph.sampler import (
    STICK_STATISTICS,
    Chain,
    Footprint,
    Inputs,
    Sampler,
    stick_statistics,
)
from hdpzoo.kernels.sticks import UNOCCUPIED, break_sticks
from hdpzoo.models.topics.chain import TopicChain, chain_bytes
from hdpzoo.models.topics.franchise import CONCENTRATION
from hdpzoo.models.topics.kept import Kept, read_state, state_striper, write_state
from hdpzoo.models.topics.layout import unfold
from hdpzoo.models.topics.lists import MAX_TOPICS
from hdpzoo.models.topics.moves import MOVES
from hdpzoo.models.topics.start import Problem, cooling, run_pilot
from hdpzoo.models.topics.top_level import Priors
from hdpzoo.stats.answers import FIT
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots

COOLING_SWEEPS = 250


class TopicSampler(Sampler):
    """Runs the chain, and lists its topics in size-biased order at each draw."""

    statistics = STICK_STATISTICS | {FIT: float, STATISTIC: object}
    progress = ("n_clusters", "Topics")
    tune = 500
    moves, fewest_sweeps = MOVES, 1
    per_chain = ("_striper",)
    advice = ADVICE
    chain: TopicChain
    pilot: Pilot

    def __init__(self, n_words: int, inputs: Inputs) -> None:
        self._tokens = unfold(inputs.observed, inputs.constant("document_lengths"), n_words)
        self._problem, self._truncation = (
            Problem(self._tokens, inputs.hyperparameters),
            inputs.truncation,
        )
        self.pilot = inputs.pilot or run_pilot(self._problem)

    def footprint(self, draws: int, threads: int) -> Footprint:
        chain = chain_bytes(self._tokens, threads)
        return Footprint(chain, state_striper(self._tokens.words.size, 0, draws).nbytes)

    def last_state(self, fit: Fit) -> Kept:
        # The last draw's hyperparameters would not go with these labels, which are older.
        return read_state(read_snapshots(fit, 1)[-1].arrays(), self._tokens.words.size)

    def start(self, chain: Chain) -> None:
        vars(self).pop("chain", None)  # so that two are never in memory
        problem, rng, n_topics = self._problem, chain.rng, chain.initial_clusters
        if chain.previous is not None:
            self.chain = problem.chain(chain.previous, rng, chain.team)
        elif n_topics is None:
            too_few = max(2 * self.pilot.typical_clusters // 3, 1) * (chain.number % 2)
            self.chain = staged_start(problem, too_few, rng, chain.team)
        elif n_topics <= MAX_TOPICS // 2:
            self.chain = problem.seeded(n_topics, rng, chain.team)
        else:
            raise ValueError(f"`initial_clusters` must be at most {MAX_TOPICS // 2} for topics.")
        if chain.previous is None:
            self.chain.bounds = iter(cooling(self._tokens, min(chain.tune // 2, COOLING_SWEEPS)))
        self.chain.set_rates(self.pilot.rates)
        self._striper = state_striper(problem.n_rows, chain.tune, chain.draws)

    def set_hyperparameters(self, given: Mapping[str, Any]) -> None:
        for name, value in given.items():
            self.chain.slots.scalars[Priors._fields.index(name)] = value

    def draw(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        chain, last, scalars = self.chain, self._truncation - 1, self.chain.slots.scalars
        # A low concentration leaves an unused mass that underflows.
        log_weights = np.log(np.maximum(chain.weights(), np.finfo(float).tiny))
        sticks = break_sticks(log_weights, scalars[CONCENTRATION], 0.0, last, chain.rng)
        places = np.flatnonzero(sticks.atoms != UNOCCUPIED)
        seating = chain.labels(np.minimum(places[np.argsort(sticks.atoms[places])], last))
        if self._tokens.order is not None:
            seating[self._tokens.order] = seating.copy()
        values = dict(zip(Priors._fields, scalars.tolist(), strict=False))
        statistics = stick_statistics(sticks, last, places.size, chain.logp)
        statistics[FIT] = chain.held_out_fit()
        statistics[STATISTIC] = self._striper.stripe(lambda: write_state(chain.kept()))
        return values | {"sticks": sticks.logits[:last], "seating": seating}, statistics
