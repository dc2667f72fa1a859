"""Where a chain starts, and the pilot run that sizes its draws."""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from hdpzoo.data.documents import ADVICE
from hdpzoo.data.memory import check_memory
from hdpzoo.engine.schedule import Pilot, pilot_run
from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.kernels.team import Team
from hdpzoo.models.topics.chain import TopicChain, chain_bytes
from hdpzoo.models.topics.franchise import CONCENTRATION
from hdpzoo.models.topics.kept import Kept
from hdpzoo.models.topics.layout import Tokens
from hdpzoo.models.topics.lists import MAX_TOPICS, word_rows
from hdpzoo.models.topics.rotation import useful_team
from hdpzoo.models.topics.top_level import Priors

FEWEST_TOKENS, FEWEST_DOCUMENTS = 500_000, 1000  # in the pilot run, and in a first stage
GROWTH = 0.65  # in prose, the concentration rises as about this power of the number of tokens
LONG_DOCUMENT = 300  # tokens
TINY_CORPUS, TINY_SWEEPS = 1000, 50
COLD, HOTTEST = 0.01, 0.3

type Hyperparameters = Mapping[str, Hyperparameter]


class Problem(NamedTuple):
    """A corpus, or some of its `documents`, and the model for it."""

    tokens: Tokens
    hyperparameters: Hyperparameters
    documents: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.tokens.words.size

    @property
    def n_units(self) -> int:
        return self.tokens.starts.size - 1

    @property
    def fewest_rows(self) -> int:
        mean_length = self.n_rows // np.count_nonzero(np.diff(self.tokens.starts))
        return max(FEWEST_TOKENS, FEWEST_DOCUMENTS * int(mean_length))

    def _tokens_of(self, documents: np.ndarray | None) -> np.ndarray:
        own = np.arange(self.n_units) if self.documents is None else self.documents
        return np.repeat(np.isin(own, documents), np.diff(self.tokens.starts))  # type: ignore[arg-type]

    def take(self, units: np.ndarray) -> Self:
        whole, starts = self.tokens, np.r_[0, np.diff(self.tokens.starts)[units].cumsum()]
        tokens = Tokens(whole.words[self._tokens_of(units)], starts, whole.n_words, None)
        return self._replace(tokens=tokens, documents=units)

    def chain(self, state: Kept, rng: Generator, team: Team) -> TopicChain:
        """A chain that starts from `state`, on as much of the team as it has work for."""
        priors = Priors(*(self.hyperparameters[name].prior for name in Priors._fields))
        chain = TopicChain(self.tokens, state, priors, rng, useful_team(self.tokens, team, rng))
        chain.documents = self.documents
        return chain

    def seeded(self, n_clusters: int, rng: Generator, team: Team) -> TopicChain:
        return self.chain(
            random_state(self.tokens, self.hyperparameters, n_clusters, rng), rng, team
        )

    def continued(self, earlier: TopicChain, rng: Generator, team: Team) -> TopicChain:
        """A new token copies the topic of one of its word's, or of the next word that has any."""
        state, ((first, end), by_word, _) = earlier.kept(), word_rows(earlier.tokens)
        places = rng.integers(2**32, size=self.n_rows, dtype=np.uint32)
        places %= np.maximum(end - first, 1)[self.tokens.words]
        places += np.minimum(first, by_word.size - 1)[self.tokens.words]
        labels = state.labels[by_word][places]
        labels[self._tokens_of(earlier.documents)] = state.labels
        return self.chain(state._replace(labels=labels), rng, team)


def run_pilot(problem: Problem) -> Pilot:
    """Find roughly how many topics there are, and a truncation that will not bind."""
    check_memory(chain_bytes(problem.tokens, 1), "A chain", ADVICE)
    chain, pilot = pilot_run(problem, [0], problem.fewest_rows)
    scale, largest = (
        problem.n_rows / chain.tokens.words.size,
        1.4 * chain.slots.scalars[CONCENTRATION] + 1,
    )
    if problem.hyperparameters["concentration"].prior.knots.size:
        largest *= scale**GROWTH
    # T sticks leave (γ / (1 + γ))^T of the mass on average, and each table may land there.
    n_tables = scale * chain.tally.tables[:, chain.occupied()].sum()
    n_sticks = int((math.log(n_tables) + 8) / math.log1p(1 / largest)) + 10
    return Pilot(chain.n_clusters, min(max(n_sticks, pilot.truncation), MAX_TOPICS), pilot.rates)


def random_state(
    tokens: Tokens, hyperparameters: Hyperparameters, n_topics: int, rng: Generator
) -> Kept:
    """Labels in `n_topics` topics. Zero means more than prose needs, since they die fast.

    A word's tokens start together as far as they can, which makes the first sweeps fast, and the
    fit better at any given time, than scattering them does.
    """
    n_tokens = tokens.words.size
    n_topics = min(
        n_topics or min(int(2 * n_tokens**0.5), tokens.n_words, MAX_TOPICS // 4), n_tokens
    )
    labels = rng.integers(n_topics, size=tokens.n_words, dtype=np.uint16)[tokens.words]
    labels[rng.choice(n_tokens, n_topics, replace=False)] = np.arange(n_topics)
    values = np.array([hyperparameters[name].start for name in Priors._fields])
    return Kept(labels, np.full(n_topics + 1, 1 / (n_topics + 1)), values)


def cooling(tokens: Tokens, n_sweeps: int) -> list[tuple[float, float]]:
    """The least smoothing and the most `group_concentration`, for each of the first sweeps.

    Long documents share so many words that any grouping of them fits fairly well. At a low
    smoothing, which keeps words in their topics, the random start would last. A tiny corpus has
    another trap: once α is high, documents say nothing about topics, and nothing brings α down.
    """
    if tokens.words.size <= TINY_CORPUS:
        return [(0.0, 1.0)] * min(n_sweeps, TINY_SWEEPS)
    excess = tokens.words.size / (tokens.starts.size - 1) / LONG_DOCUMENT
    falling = np.geomspace(min(COLD * excess**1.5, HOTTEST), COLD, n_sweeps * (excess > 1))
    return [(smoothing, math.inf) for smoothing in falling.tolist()]
