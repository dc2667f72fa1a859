"""The collapsed franchise sampler of the untruncated model, a sweep at a time."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from hdpzoo.models.topics.franchise import MAX_TOPICS, SMOOTHING, UNUSED_MASS, seated_franchise
from hdpzoo.models.topics.layout import Tokens
from hdpzoo.models.topics.moves import empty_rates, move_tokens
from hdpzoo.models.topics.split_merge import empty_halves, split_and_merge
from hdpzoo.models.topics.tables import empty_seats, move_tables
from hdpzoo.models.topics.top_level import Priors, empty_tally, update_top_level

# Up to this many tokens, each sweep makes every kind of move in every document.
SMALL_CORPUS = 5000
LEAST_EFFORT = 1 / 8
SPLIT_MERGE_TRIES = 4
LONG_DOCUMENT = 300  # tokens
COLD, HOTTEST = 0.01, 0.3


class TopicChain:
    """A chain that starts from these labels and weights, the unused mass last.

    `hyperparameters` are in the order of `Priors`.
    """

    def __init__(
        self,
        tokens: Tokens,
        labels: np.ndarray,
        weights: np.ndarray,
        hyperparameters: Sequence[float],
        priors: Priors,
        rng: Generator,
    ) -> None:
        self.franchise = franchise = seated_franchise(tokens, labels, weights, hyperparameters)
        self.priors, self.rng = priors, rng
        self.rates, self.seats = empty_rates(franchise), empty_seats(franchise)
        self.halves, self.tally = empty_halves(franchise), empty_tally(franchise)
        self.effort = min(max(SMALL_CORPUS / labels.size, LEAST_EFFORT), 1.0)

    def sweep(self, least_smoothing: float = 0.0) -> float:
        """Update everything once, and return the log probability of the words and labels.

        `least_smoothing` is for warm-up alone: it loosens the labels, but changes their target.
        """
        franchise, rng = self.franchise, self.rng
        smoothing = franchise.scalars[SMOOTHING]
        franchise.scalars[SMOOTHING] = max(smoothing, least_smoothing)
        split_and_merge(franchise, self.halves, max(int(SPLIT_MERGE_TRIES * self.effort), 1), rng)
        move_tokens(franchise, self.rates, 2 * self.effort, rng)
        move_tables(franchise, self.rates, self.seats, self.effort, rng)
        franchise.scalars[SMOOTHING] = smoothing
        return update_top_level(franchise, self.tally, self.priors, rng)

    def occupied(self) -> np.ndarray:
        """The slots that hold tokens."""
        return np.flatnonzero(self.franchise.sizes[: self.franchise.n_slots[0]])

    def weights(self) -> np.ndarray:
        """The weights of the occupied slots, then the unused mass."""
        return np.append(
            self.franchise.masses[self.occupied()], self.franchise.scalars[UNUSED_MASS]
        )

    def labels(self, names: np.ndarray) -> np.ndarray:
        """Each token's topic, with the occupied slots called by `names`."""
        table = np.zeros(self.franchise.n_slots[0], np.int16)
        table[self.occupied()] = names
        return table.take(self.franchise.labels)


def ample_topics(tokens: Tokens) -> int:
    """More topics than prose of this length tends to need. They die faster than they are born."""
    return min(int(2 * tokens.words.size**0.5), tokens.n_words, MAX_TOPICS // 4)


def cooling(tokens: Tokens, n_sweeps: int) -> list[float]:
    """A falling least smoothing for each of the first sweeps, if the documents are long.

    Long documents share so many words that any grouping of them fits fairly well. At a low
    smoothing, which keeps words in their topics, the random start would last.
    """
    excess = tokens.words.size / (tokens.starts.size - 1) / LONG_DOCUMENT
    return np.geomspace(min(COLD * excess**1.5, HOTTEST), COLD, n_sweeps * (excess > 1)).tolist()


def random_start(tokens: Tokens, n_topics: int, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Labels in `n_topics` topics, and weights to match.

    A word's tokens start together as far as they can, which makes the first sweeps fast, and the
    fit better at any given time, than scattering them does.
    """
    n_tokens = tokens.words.size
    n_topics = min(n_topics, n_tokens)
    labels = rng.integers(n_topics, size=tokens.n_words, dtype=np.uint16)[tokens.words]
    labels[rng.choice(n_tokens, n_topics, replace=False)] = np.arange(n_topics)
    return labels, np.full(n_topics + 1, 1 / (n_topics + 1))
