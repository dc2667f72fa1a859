"""From the chain's state to PyMC's draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdpzoo.data.documents import ADVICE
from hdpzoo.data.stripes import STATISTIC
from hdpzoo.engine.stopping import batches
from hdpzoo.graph.sampler import (
    STICK_STATISTICS,
    Chain,
    Footprint,
    Inputs,
    Sampler,
    stick_statistics,
)
from hdpzoo.kernels.sticks import UNOCCUPIED, break_sticks
from hdpzoo.models.topics.franchise import CONCENTRATION
from hdpzoo.models.topics.kept import Kept, read_state, state_striper, write_state
from hdpzoo.models.topics.layout import unfold
from hdpzoo.models.topics.lists import MAX_TOPICS
from hdpzoo.models.topics.start import cooling, first_state, new_chain, random_state
from hdpzoo.models.topics.sweep import chain_bytes
from hdpzoo.models.topics.top_level import Priors
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots

COOLING_SWEEPS = 300
SETTLING_DRAWS = 50  # the fewest in which a new chain may change the direction of its sweeps
DRAW_TOKENS = 200_000  # the token updates that a draw may take, in a small corpus


class TopicSampler(Sampler):
    """Runs the chain, and lists its topics in size-biased order at each draw."""

    statistics = STICK_STATISTICS | {STATISTIC: object}
    progress = ("n_clusters", "Topics")
    tune = 1000
    per_chain = ("_chain", "_cooling", "_striper")
    advice = ADVICE

    def __init__(self, n_words: int, truncation: int, expected: int, inputs: Inputs) -> None:
        self._tokens = unfold(inputs.observed, inputs.constant("document_lengths"), n_words)
        self._hyperparameters = inputs.hyperparameters
        self._truncation, self._expected = truncation, expected
        self.max_sweeps = min(max(DRAW_TOKENS // self._tokens.words.size, 1), 32)

    def footprint(self, draws: int, threads: int) -> Footprint:
        chain = chain_bytes(self._tokens, threads)
        return Footprint(chain, state_striper(self._tokens.words.size, 0, draws).nbytes)

    def last_state(self, fit: Fit) -> Kept:
        # The last draw's hyperparameters would not go with these labels, which are older.
        return read_state(read_snapshots(fit, 1)[-1].arrays(), self._tokens.words.size)

    def start(self, chain: Chain) -> None:
        vars(self).pop("_chain", None)  # so that two are never in memory
        tokens, given, rng, state = self._tokens, self._hyperparameters, chain.rng, chain.previous
        if state is not None:
            self._cooling, self._settling = iter(list[tuple[float, float]]()), 1
        else:
            self._cooling = iter(cooling(tokens, min(chain.tune // 2, COOLING_SWEEPS)))
            self._settling = max(chain.tune, SETTLING_DRAWS)
            if chain.initial_clusters is None:
                too_few = max(2 * self._expected // 3, 1) if chain.number % 2 else None
                state = first_state(tokens, given, too_few, rng, chain.team)
            elif chain.initial_clusters <= MAX_TOPICS // 2:
                state = random_state(tokens, given, chain.initial_clusters, rng)
            else:
                raise ValueError(
                    f"`initial_clusters` must be at most {MAX_TOPICS // 2} for topics."
                )
        self._chain = new_chain(tokens, state, given, rng, chain.team)
        self._striper = state_striper(tokens.words.size, chain.tune, chain.draws)

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        chain, last = self._chain, self._truncation - 1
        scalars = chain.slots.scalars
        for position, name in enumerate(Priors._fields):
            scalars[position] = given.get(name, scalars[position])
        # To go on choosing by the state would bias the draws.
        if self._settling:
            self._settling -= 1
            chain.choose_direction()
        for _ in batches(sweeps, 1):
            logp = chain.sweep(*next(self._cooling, ()))

        # A low concentration leaves an unused mass that underflows.
        log_weights = np.log(np.maximum(chain.weights(), np.finfo(float).tiny))
        sticks = break_sticks(log_weights, scalars[CONCENTRATION], 0.0, last, chain.rng)
        places = np.flatnonzero(sticks.atoms != UNOCCUPIED)
        seating = chain.labels(np.minimum(places[np.argsort(sticks.atoms[places])], last))
        if self._tokens.order is not None:
            seating[self._tokens.order] = seating.copy()
        values = dict(zip(Priors._fields, scalars.tolist(), strict=False))
        statistics = stick_statistics(sticks, last, places.size, logp)
        statistics[STATISTIC] = self._striper.stripe(lambda: write_state(chain.state()))
        return values | {"sticks": sticks.logits[:last], "seating": seating}, statistics
