"""From the chain's state to PyMC's draws, and the pilot run that sizes them."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.data.stripes import STATISTIC
from hdpzoo.graph.sampler import Chain, Footprint, Hyperparameter, Inputs, Sampler
from hdpzoo.kernels.sticks import UNOCCUPIED, break_sticks
from hdpzoo.models.topics.franchise import CONCENTRATION, MAX_TOPICS
from hdpzoo.models.topics.kept import Kept, read_state, state_striper
from hdpzoo.models.topics.layout import Tokens, unfold
from hdpzoo.models.topics.sweep import TopicChain, ample_topics, cooling, random_start
from hdpzoo.models.topics.top_level import Priors
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots

COOLING_SWEEPS = 300
PILOT_TOKENS = 6_000_000  # the token updates that the pilot run may spend
DRAW_TOKENS = 200_000  # and that one draw may, in a small corpus whose draws are correlated
BYTES_PER_TOKEN, BYTES_PER_WORD, BYTES_PER_DOCUMENT = 48, 80, 40  # of a chain, at its peak


class Pilot(NamedTuple):
    n_topics: int
    truncation: int


def run_pilot(tokens: Tokens, hyperparameters: Mapping[str, Hyperparameter]) -> Pilot:
    """Find roughly how many topics there are, and a truncation that will not bind."""
    n_tokens = tokens.words.size
    chain = _new_chain(tokens, hyperparameters, ample_topics(tokens), np.random.default_rng(0))
    concentrations = []
    for _ in range(min(max(PILOT_TOKENS // n_tokens, 20), 400)):
        chain.sweep()
        concentrations.append(chain.franchise.scalars[CONCENTRATION])
    largest = 1.2 * max(concentrations[len(concentrations) // 2 :])
    # T sticks leave (γ / (1 + γ))^T of the mass on average, and each table may land there.
    n_tables = chain.tally.tables[chain.occupied()].sum()
    n_sticks = (math.log(n_tables) + 8) / math.log1p(1 / largest)
    n_topics = chain.occupied().size
    return Pilot(n_topics, min(int(max(n_sticks, 1.5 * n_topics)) + 10, MAX_TOPICS))


class TopicSampler(Sampler):
    """Runs the chain, and lists its topics in size-biased order at each draw."""

    statistics: ClassVar[Mapping[str, Any]] = {  # type: ignore[misc]
        "n_clusters": np.int64,
        "partition_logp": float,
        "truncation_binds": bool,
        "leftover_mass": float,
        STATISTIC: object,
    }
    progress = ("n_clusters", "Topics")
    tune = 1000
    per_chain = ("_chain", "_cooling", "_striper")
    advice = "A topic model's memory follows its tokens: drop common words, or some documents."

    def __init__(self, n_words: int, truncation: int, expected: int, inputs: Inputs) -> None:
        self._tokens = unfold(inputs.observed, inputs.constant("document_lengths"), n_words)
        self._hyperparameters = inputs.hyperparameters
        self._truncation, self._expected = truncation, expected
        self.max_sweeps = min(max(DRAW_TOKENS // self._tokens.words.size, 1), 32)

    def footprint(self, draws: int, threads: int) -> Footprint:
        words, starts, n_words, _ = self._tokens
        chain = BYTES_PER_TOKEN * words.size + BYTES_PER_WORD * n_words
        chain += BYTES_PER_DOCUMENT * starts.size
        return Footprint(chain, state_striper(words.size, 0, draws).nbytes)

    def last_state(self, fit: Fit) -> Kept:
        # The last draw's hyperparameters would not go with these labels, which are older.
        return read_state(read_snapshots(fit, 1)[-1], self._tokens.words.size)

    def start(self, chain: Chain) -> None:
        tokens = self._tokens
        if chain.previous is None:
            too_few = max(2 * self._expected // 3, 1)
            n_topics = chain.initial_clusters or (
                too_few if chain.number % 2 else ample_topics(tokens)
            )
            if n_topics > MAX_TOPICS // 2:
                raise ValueError(
                    f"`initial_clusters` must be at most {MAX_TOPICS // 2} for topics."
                )
            self._chain = _new_chain(tokens, self._hyperparameters, n_topics, chain.rng)
            self._cooling = iter(cooling(tokens, min(chain.tune // 2, COOLING_SWEEPS)))
        else:
            priors = Priors(*(self._hyperparameters[name].prior for name in Priors._fields))
            kept: Kept = chain.previous
            start = kept.labels, kept.weights, kept.hyperparameters.tolist()
            self._chain = TopicChain(tokens, *start, priors, chain.rng)
            self._cooling = iter(())
        self._striper = state_striper(tokens.words.size, chain.tune, chain.draws)

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        chain, last = self._chain, self._truncation - 1
        scalars = chain.franchise.scalars
        for position, name in enumerate(Priors._fields):
            scalars[position] = given.get(name, scalars[position])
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
        order = np.argsort(-chain.franchise.sizes[chain.occupied()], kind="stable")
        return {
            "labels": chain.labels(np.argsort(order)),
            "weights": chain.weights()[np.append(order, -1)].astype(np.float32),
            "hyperparameters": chain.franchise.scalars[: len(Priors._fields)],
        }


def _new_chain(
    tokens: Tokens, hyperparameters: Mapping[str, Hyperparameter], n_topics: int, rng: Generator
) -> TopicChain:
    starts, priors = zip(*(hyperparameters[name] for name in Priors._fields), strict=True)
    return TopicChain(tokens, *random_start(tokens, n_topics, rng), starts, Priors(*priors), rng)
