"""The collapsed franchise sampler of the untruncated model, a sweep at a time."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.schedule import MarkovChain
from hdpzoo.kernels.team import Team, cut
from hdpzoo.models.topics.franchise import (
    GROUP_CONCENTRATION,
    SMOOTHING,
    UNUSED_MASS,
    leave_one_out,
    rename,
    seated_franchise,
)
from hdpzoo.models.topics.kept import Kept
from hdpzoo.models.topics.layout import Tokens
from hdpzoo.models.topics.moves import MOVES, REPEATS, SPLIT_MERGE, TABLES
from hdpzoo.models.topics.rates import empty_rates
from hdpzoo.models.topics.rotation import LONG_PASS, Rotation
from hdpzoo.models.topics.split_merge import empty_halves, split_and_merge
from hdpzoo.models.topics.tables import empty_seats, move_tables
from hdpzoo.models.topics.top_level import Priors, count_tables, empty_tally, update_top_level
from hdpzoo.stats.fit import spread

N_PROBES = 256  # the tokens whose held-out fit is recorded
JUMP_COST = 8  # going by word jumps about in memory, which costs as much as this many list entries


class TopicChain(MarkovChain):
    """A chain that starts from `state`, and divides its sweeps among `team`."""

    documents: np.ndarray | None = None  # which of a larger corpus its own are

    def __init__(
        self, tokens: Tokens, state: Kept, priors: Priors, rng: Generator, team: Team
    ) -> None:
        super().__init__(MOVES, tokens.words.size)
        self.tokens, self.priors, self.rng, self.team = tokens, priors, rng, team
        franchise = seated_franchise(tokens, state, team.size)
        self.franchise, self.slots = franchise, franchise.slots
        self.rotation, self.by_word = Rotation(franchise, self.team), False
        self.cache, self.seats = empty_rates(self.slots), empty_seats(franchise)
        self.halves, self.tally = empty_halves(franchise), empty_tally(franchise)
        self.bounds: Iterator[tuple[float, float]] = iter(())  # for each of the first sweeps
        self.logp, self._probes = math.nan, spread(tokens.words.size, N_PROBES)
        self.choose_direction()

    @property
    def n_clusters(self) -> int:
        return self.occupied().size

    def prices(self) -> list[float]:
        # Each document has a set-up of its own, and so has the update of the hyperparameters.
        set_up = 500 * (self.tokens.starts.size + 500) / self.tokens.words.size
        return [50 + self._list_length / 2 + set_up, 10 + set_up / 4, 60 + 2 * set_up, 55]

    def retune(self) -> None:
        self.choose_direction()
        super().retune()
        self.rates[[REPEATS, TABLES]] = np.minimum(self.rates[[REPEATS, TABLES]], 1)

    def run(self, n_sweeps: int) -> None:
        for _ in range(n_sweeps):
            self.logp = self.sweep(*next(self.bounds, ()))

    def held_out_fit(self) -> float:
        """The mean log probability of some fixed tokens' words, each given all other tokens."""
        return leave_one_out(self.franchise, self._probes, np.zeros(self.slots.n_slots[0]))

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
        self._list_length = min(by_word, by_document) / franchise.labels.size

    def sweep(self, least_smoothing: float = 0.0, most_mixing: float = math.inf) -> float:
        """Update everything once, and return the log probability of the words and labels.

        The bounds on η and α are for warm-up alone, since they change the labels' target.
        """
        franchise, scalars, rng = self.franchise, self.slots.scalars, self.rng
        smoothing, mixing = scalars[SMOOTHING], scalars[GROUP_CONCENTRATION]
        scalars[GROUP_CONCENTRATION] = min(mixing, most_mixing)
        scalars[SMOOTHING] = max(smoothing, least_smoothing)
        # The other threads wait for a split or a merge, so one thread makes only its part.
        rate = self.rates[SPLIT_MERGE] / self.team.size
        split_and_merge(franchise, self.halves, rate, self.tallies[SPLIT_MERGE], rng)
        self.tallies += self.rotation.move_tokens(self.by_word, self.rates[REPEATS], rng)
        logp = self.seat_tables(self.rates[TABLES])
        scalars[SMOOTHING], scalars[GROUP_CONCENTRATION] = smoothing, mixing
        return logp + update_top_level(franchise, self.tally, self.priors, rng)

    def seat_tables(self, effort: float) -> float:
        """Move the tables of a share `effort` of the documents, then count those of all.

        A table's words span all blocks, so only one thread can move tables. It takes its part of
        that work, in a run of documents, while the others count the rest.
        """
        team, lists, tally = self.team, self.franchise.document_lists, self.tallies[TABLES]
        first, end, parts = 0, len(lists.spans), [lists.spans]
        if team.size > 1:
            length = math.ceil(end * effort / team.size)
            first = int(self.rng.random() * (end + length - 1)) - length + 1
            first, end, effort = max(first, 0), min(first + length, end), 1.0
            rest = np.concatenate([lists.spans[:first], lists.spans[end:]])
            parts = [
                lists.spans[first:end],
                *(rest[part] for part in cut(len(rest), team.size - 1)),
            ]

        def seat(spans: np.ndarray, tables: np.ndarray, rng: Generator) -> float:
            if spans is parts[0]:
                move_tables(self.franchise, self.cache, self.seats, first, end, effort, tally, rng)
            return count_tables(lists._replace(spans=spans), self.slots, tables, rng)

        return sum(team.map(seat, parts, self.tally.tables, team.rngs))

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
        labels = self.franchise.labels
        renamed = np.empty(labels.size, np.int16)
        parts = cut(labels.size, self.team.size if labels.size > LONG_PASS else 1)
        self.team.map(lambda part: rename(labels[part], table, renamed[part]), parts)
        return renamed

    def kept(self) -> Kept:
        """All that a chain needs to go on."""
        order = np.argsort(-self.slots.sizes[self.occupied()], kind="stable")
        weights = self.weights()[np.append(order, -1)]
        return Kept(
            self.labels(np.argsort(order)), weights, self.slots.scalars[:UNUSED_MASS].copy()
        )


def chain_bytes(tokens: Tokens, n_threads: int) -> int:
    """The most memory that a chain takes, with the copies of its labels that a draw makes."""
    n_rows = tokens.n_words + tokens.starts.size
    per_token = 52 if n_threads == 1 else 64
    return per_token * tokens.words.size + (64 + 4 * n_threads) * n_rows + 3_000_000 * n_threads
