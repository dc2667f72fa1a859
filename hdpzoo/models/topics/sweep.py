"""The collapsed franchise sampler of the untruncated model, a sweep at a time."""

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.team import Team
from hdpzoo.models.topics.franchise import SMOOTHING, UNUSED_MASS, rename, seated_franchise
from hdpzoo.models.topics.layout import Tokens
from hdpzoo.models.topics.lists import MAX_TOPICS
from hdpzoo.models.topics.rates import empty_rates
from hdpzoo.models.topics.rotation import Rotation
from hdpzoo.models.topics.split_merge import empty_halves, split_and_merge
from hdpzoo.models.topics.tables import empty_seats, move_tables
from hdpzoo.models.topics.top_level import Priors, empty_tally, update_top_level

# Up to this many tokens, each sweep makes every kind of move in every document.
SMALL_CORPUS = 5000
LEAST_EFFORT = 1 / 8
SPLIT_MERGE_TRIES = 4
JUMP_COST = 8  # going by word jumps about in memory, which costs as much as this many list entries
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
        hyperparameters: np.ndarray,
        priors: Priors,
        rng: Generator,
        team: Team | None = None,
    ) -> None:
        self.priors, self.rng, self.team = priors, rng, team or Team(rng)
        franchise = seated_franchise(tokens, labels, weights, hyperparameters, self.team.size)
        self.franchise, self.slots = franchise, franchise.slots
        self.rotation, self.by_word = Rotation(franchise, self.team), False
        self.rates, self.seats = empty_rates(self.slots), empty_seats(franchise)
        self.halves, self.tally = empty_halves(franchise), empty_tally(franchise)
        self.effort = min(max(SMALL_CORPUS / labels.size, LEAST_EFFORT), 1.0)

    def choose_direction(self) -> None:
        """From now on, go by document or by word, whichever would now read less of the lists."""
        franchise = self.franchise
        by_document, by_word = (
            (rows.cuts[-1] - rows.cuts[0]).astype(np.int64) @ np.diff(lists.spans)[:, 0]
            for rows, lists in (
                (franchise.by_word, franchise.word_lists),
                (franchise.by_document, franchise.document_lists),
            )
        )
        self.by_word = bool(by_word + JUMP_COST * franchise.labels.size < by_document)

    def sweep(self, least_smoothing: float = 0.0) -> float:
        """Update everything once, and return the log probability of the words and labels.

        `least_smoothing` is for warm-up alone: it loosens the labels, but changes their target.
        """
        franchise, scalars, rng = self.franchise, self.slots.scalars, self.rng
        smoothing = scalars[SMOOTHING]
        scalars[SMOOTHING] = max(smoothing, least_smoothing)
        # One thread makes the large moves while the others wait, so it makes only its share.
        share = 1 / self.team.size
        if share == 1 or rng.random() < share:
            tries = max(int(SPLIT_MERGE_TRIES * self.effort), 1)
            split_and_merge(franchise, self.halves, tries, rng)
        self.rotation.move_tokens(self.by_word, 2 * self.effort, rng)
        move_tables(franchise, self.rates, self.seats, self.effort * share, rng)
        scalars[SMOOTHING] = smoothing
        return update_top_level(franchise, self.tally, self.priors, self.team, rng)

    def occupied(self) -> np.ndarray:
        """The slots that hold tokens."""
        return np.flatnonzero(self.slots.sizes[: self.slots.n_slots[0]])

    def weights(self) -> np.ndarray:
        """The weights of the occupied slots, then the unused mass."""
        return np.append(self.slots.masses[self.occupied()], self.slots.scalars[UNUSED_MASS])

    def labels(self, names: np.ndarray) -> np.ndarray:
        """Each token's topic, with the occupied slots called by `names`."""
        table = np.zeros(self.slots.n_slots[0], np.int16)
        table[self.occupied()] = names
        renamed = np.empty(self.franchise.labels.size, np.int16)
        rename(self.franchise.labels, table, renamed)
        return renamed


def chain_bytes(tokens: Tokens, n_threads: int) -> int:
    """The most memory that a chain takes, with the copies of its labels that a draw makes."""
    n_rows = tokens.n_words + tokens.starts.size
    per_token = 52 if n_threads == 1 else 64
    return per_token * tokens.words.size + (64 + 4 * n_threads) * n_rows + 3_000_000 * n_threads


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
