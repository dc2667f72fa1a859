"""From the chain's state to PyMC's draws, and the pilot run that sizes them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.data.documents import ADVICE
from hdpzoo.data.memory import check_memory
from hdpzoo.data.stripes import STATISTIC
from hdpzoo.graph.sampler import STICK_STATISTICS, Chain, Footprint, Hyperparameter, Inputs, Sampler
from hdpzoo.kernels.sticks import UNOCCUPIED, break_sticks
from hdpzoo.kernels.team import Team
from hdpzoo.models.topics.franchise import CONCENTRATION
from hdpzoo.models.topics.kept import Kept, read_state, state_striper
from hdpzoo.models.topics.layout import Tokens, unfold
from hdpzoo.models.topics.lists import MAX_TOPICS
from hdpzoo.models.topics.rotation import useful_threads
from hdpzoo.models.topics.sweep import TopicChain, ample_topics, chain_bytes, cooling, random_start
from hdpzoo.models.topics.top_level import Priors
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots

COOLING_SWEEPS = 300
SETTLING_DRAWS = 50  # the fewest in which a new chain may change the direction of its sweeps
PILOT_TOKENS = 6_000_000  # the token updates that the pilot run may spend
DRAW_TOKENS = 200_000  # and that one draw may, in a small corpus whose draws are correlated


class Pilot(NamedTuple):
    n_topics: int
    truncation: int


def run_pilot(tokens: Tokens, hyperparameters: Mapping[str, Hyperparameter]) -> Pilot:
    """Find roughly how many topics there are, and a truncation that will not bind."""
    check_memory(chain_bytes(tokens, 1), "The pilot run", ADVICE)
    rng = np.random.default_rng(0)
    start = _random_state(tokens, hyperparameters, ample_topics(tokens), rng)
    chain, concentrations = TopicChain(tokens, *start, _priors(hyperparameters), rng), []
    for _ in range(min(max(PILOT_TOKENS // tokens.words.size, 20), 400)):
        chain.choose_direction()
        chain.sweep()
        concentrations.append(chain.slots.scalars[CONCENTRATION])
    largest = 1.2 * max(concentrations[len(concentrations) // 2 :])
    # T sticks leave (γ / (1 + γ))^T of the mass on average, and each table may land there.
    n_tables = chain.tally.tables[:, chain.occupied()].sum()
    n_sticks = (math.log(n_tables) + 8) / math.log1p(1 / largest)
    n_topics = chain.occupied().size
    return Pilot(n_topics, min(int(max(n_sticks, 1.5 * n_topics)) + 10, MAX_TOPICS))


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
        chain = chain_bytes(self._tokens, useful_threads(self._tokens, threads))
        return Footprint(chain, state_striper(self._tokens.words.size, 0, draws).nbytes)

    def last_state(self, fit: Fit) -> Kept:
        # The last draw's hyperparameters would not go with these labels, which are older.
        return read_state(read_snapshots(fit, 1)[-1], self._tokens.words.size)

    def start(self, chain: Chain) -> None:
        tokens, rng, state = self._tokens, chain.rng, chain.previous
        self._cooling, self._settling = iter(list[float]()), 1
        if state is None:
            too_few = max(2 * self._expected // 3, 1)
            n_topics = chain.initial_clusters or (
                too_few if chain.number % 2 else ample_topics(tokens)
            )
            if n_topics > MAX_TOPICS // 2:
                raise ValueError(
                    f"`initial_clusters` must be at most {MAX_TOPICS // 2} for topics."
                )
            state = _random_state(tokens, self._hyperparameters, n_topics, rng)
            self._cooling = iter(cooling(tokens, min(chain.tune // 2, COOLING_SWEEPS)))
            self._settling = max(chain.tune, SETTLING_DRAWS)
        team = Team(rng, useful_threads(tokens, chain.team.size), chain.team.workers)
        vars(self).pop("_chain", None)  # so that two are never in memory
        labels, weights, values = state
        priors = _priors(self._hyperparameters)
        self._chain = TopicChain(tokens, labels, weights, values, priors, rng, team)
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
        for _ in range(sweeps):
            logp = chain.sweep(next(self._cooling, 0.0))

        # A low concentration leaves an unused mass that underflows.
        log_weights = np.log(np.maximum(chain.weights(), np.finfo(float).tiny))
        sticks = break_sticks(log_weights, scalars[CONCENTRATION], 0.0, last, chain.rng)
        places = np.flatnonzero(sticks.atoms != UNOCCUPIED)
        seating = chain.labels(np.minimum(places[np.argsort(sticks.atoms[places])], last))
        if self._tokens.order is not None:
            seating[self._tokens.order] = seating.copy()
        values = dict(zip(Priors._fields, scalars.tolist(), strict=False))
        return values | {"sticks": sticks.logits[:last], "seating": seating}, {
            "n_clusters": places.size,
            "partition_logp": logp,
            "truncation_binds": sticks.binds,
            "leftover_mass": math.exp(sticks.log_leftover)
            + np.exp(sticks.log_weights[last:]).sum(),
            STATISTIC: self._striper.stripe(self._state),
        }

    def _state(self) -> dict[str, np.ndarray]:
        """All that a chain needs to go on, with the largest topic first."""
        chain = self._chain
        order = np.argsort(-chain.slots.sizes[chain.occupied()], kind="stable")
        return Kept(
            chain.labels(np.argsort(order)),
            chain.weights()[np.append(order, -1)].astype(np.float32),
            chain.slots.scalars[: len(Priors._fields)],
        )._asdict()


def _priors(hyperparameters: Mapping[str, Hyperparameter]) -> Priors:
    return Priors(*(hyperparameters[name].prior for name in Priors._fields))


def _random_state(
    tokens: Tokens, hyperparameters: Mapping[str, Hyperparameter], n_topics: int, rng: Generator
) -> Kept:
    values = np.array([hyperparameters[name].start for name in Priors._fields])
    return Kept(*random_start(tokens, n_topics, rng), values)
