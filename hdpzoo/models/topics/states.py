"""The kept states of a sampled topic model, checked and counted."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator
from scipy import sparse

from hdpzoo.data.arguments import whole_number
from hdpzoo.data.documents import Corpus, read_new_documents
from hdpzoo.data.memory import check_memory, in_units
from hdpzoo.models.topics.franchise import filled_slots
from hdpzoo.models.topics.inference import (
    BURN_IN_SWEEPS,
    UNSEATED,
    add_probabilities,
    expect_counts,
)
from hdpzoo.models.topics.kept import N_STATES, Kept, read_state
from hdpzoo.models.topics.layout import Tokens, decode_index, unfold
from hdpzoo.models.topics.lists import BLANK, Lists, Rows, counted_lists, word_rows
from hdpzoo.models.topics.rates import empty_rates
from hdpzoo.stats.fit import MAX_OUTPUT_NUMBERS, Fit
from hdpzoo.stats.snapshots import Snapshot, read_snapshots

BATCH = 256  # documents per compiled call, so that memory stays small and Ctrl-C is heard


class State:
    """One state. Its topics are numbered from the largest; one more stands for all unused ones."""

    def __init__(self, tokens: Tokens, by_word: Rows, kept: Kept) -> None:
        self.tokens, (self.labels, self.weights, self.hyperparameters) = tokens, kept
        self._by_word = by_word
        self.n_topics = self.weights.size - 1
        _, group_concentration, self.smoothing = self.hyperparameters
        self.prior = group_concentration * np.maximum(self.weights, np.finfo(np.float32).tiny)
        # The unused topics count as one more, which leaves no mass for a new one.
        closed = kept._replace(weights=np.append(self.prior / group_concentration, 0.0))
        self._slots = filled_slots(closed, tokens.n_words, closed.weights.size)
        self.sizes = self._slots.sizes[:-1]
        self.totals = self.sizes + tokens.n_words * self.smoothing

    @cached_property
    def _lists(self) -> Lists:
        return counted_lists(self._by_word, self.labels.view(np.uint16), self.n_topics)

    @cached_property
    def counts(self) -> sparse.csr_array:
        """The tokens of each word in each topic."""
        spans, topics, counts = self._lists
        listed, starts = topics != BLANK, np.r_[0, np.cumsum(np.diff(spans), dtype=np.int64)]
        shape = (self.n_topics + 1, self.tokens.n_words)
        return sparse.csc_array((counts[listed], topics[listed], starts), shape, float).tocsr()

    def largest(self, n: int | None = None) -> pd.Index:
        """The labels of the `n` largest topics, or of all."""
        n = self.n_topics if n is None else min(whole_number("n", n), self.n_topics)
        return pd.RangeIndex(n, name="topic")

    def topics(self, n: int) -> np.ndarray:
        """The mean word probabilities of the first `n` topics."""
        _check_table(n, self.tokens.n_words)
        dense = self.counts[:n].toarray()
        dense += self.smoothing
        dense /= self.totals[:n, None]
        return dense

    def top_words(self, n: int) -> np.ndarray:
        """Each topic's `n` likeliest words. Ties go to the word that is commoner in the corpus."""
        frequencies = self.counts.sum(axis=0)
        common = np.argsort(-frequencies, kind="stable")
        ranked = np.empty((self.n_topics, min(n, common.size)), np.int64)
        for topic, row in enumerate(ranked):
            cells = slice(*self.counts.indptr[topic : topic + 2])
            words, counts = self.counts.indices[cells], self.counts.data[cells]
            best = words[np.lexsort((-frequencies[words], -counts))[:n]]
            row[:] = np.r_[best, common[:n][~np.isin(common[:n], best)]][: row.size]
        return ranked

    def expected_counts(
        self, corpus: Corpus | None, rng: Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Batches of documents, with their mean tokens in each topic. None is the training set."""
        if corpus is None:
            words, starts, burn_in = self.tokens.words, self.tokens.starts, 0
            labels = self.labels.copy()
        else:
            words, starts = corpus.words.astype(np.uint32), np.r_[0, np.cumsum(corpus.lengths)]
            labels, burn_in = np.full(words.size, UNSEATED, np.int16), BURN_IN_SWEEPS
        topics = self._slots, self._lists, empty_rates(self._slots)
        for first in range(0, starts.size - 1, BATCH):
            bounds = starts[first : first + BATCH + 1]
            counts = np.zeros((bounds.size - 1, self.n_topics + 1))
            expect_counts(*topics, words, labels, bounds, burn_in, counts, rng)
            counts *= (np.diff(bounds) / np.maximum(counts.sum(axis=1), 1e-300))[:, None]
            yield slice(first, first + len(counts)), counts

    def complete(self, seen: Corpus, hidden: Corpus, rng: Generator) -> np.ndarray:
        """The probability of each hidden token, given the seen part of its document."""
        words, starts = hidden.words.astype(np.uint32), np.r_[0, np.cumsum(hidden.lengths)]
        probabilities = np.empty(words.size)
        for rows, counts in self.expected_counts(seen, rng):
            counts += self.prior
            rates = counts / counts.sum(axis=1, keepdims=True) / self.totals
            bounds = starts[rows.start : rows.stop + 1]
            floors = self.smoothing * rates.sum(axis=1)
            probabilities[bounds[0] : bounds[-1]] = np.repeat(floors, np.diff(bounds))
            add_probabilities(self._lists, words, bounds, rates, probabilities)
        return probabilities


class TopicFit:
    """The corpus and the kept states of the topic model in a `DataTree`."""

    def __init__(self, idata: xr.DataTree, name: str | None, function: str) -> None:
        fit = Fit(idata, name)
        fit.require(function, "topics")
        self.spec = fit.spec
        self.vocabulary = pd.Index(fit.spec["vocabulary"], name="word")
        stored = fit.constant("words"), fit.constant("document_lengths")
        self.tokens = unfold(*stored, len(self.vocabulary))
        self._by_word = word_rows(self.tokens)
        self.snapshots = read_snapshots(fit, N_STATES)
        first_chain = self.snapshots[0].chain
        self.reference = [kept for kept in self.snapshots if kept.chain == first_chain][-1]

    def state(self, snapshot: Snapshot | None = None) -> State:
        """A kept state; by default the last of the first chain, whose topics the results show."""
        kept = read_state((snapshot or self.reference).arrays(), self.tokens.words.size)
        return State(self.tokens, self._by_word, kept)

    @property
    def index(self) -> pd.Index:
        """The labels of the training documents."""
        return decode_index(self.spec["index"], self.tokens.starts.size - 1)

    def read(self, documents: Any) -> Corpus:
        """New documents, read as the training documents were."""
        return read_new_documents(documents, self.spec)

    def proportions(
        self, state: State, documents: Any, topics: pd.Index, rng: Generator
    ) -> pd.DataFrame:
        """The shares of these topics in new documents, or with None in the training set."""
        corpus = None if documents is None else self.read(documents)
        index, columns = self.index if corpus is None else corpus.labels, topics.to_numpy()
        _check_table(len(topics), len(index))
        table = np.empty((len(index), len(topics)))
        for rows, counts in state.expected_counts(corpus, rng):
            totals = counts[:, :-1].sum(axis=1, keepdims=True) + state.prior[:-1].sum()
            table[rows] = (counts.take(columns, axis=1) + state.prior[columns]) / totals
        return pd.DataFrame(table, index, topics, copy=False)


class TopicStates(Sequence[tuple[np.ndarray, np.ndarray]]):
    """A list of `(topics, prior)` pairs that builds each when asked, because they are large."""

    def __init__(self, fit: TopicFit, snapshots: list[Snapshot]) -> None:
        self._fit, self._snapshots = fit, snapshots

    def __len__(self) -> int:
        return len(self._snapshots)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return TopicStates(self._fit, self._snapshots[index])
        state = self._fit.state(self._snapshots[index])
        return state.topics(state.prior.size), state.prior

    def __repr__(self) -> str:
        return f"<{len(self)} (topics, prior) pairs>"


def _check_table(n_topics: int, width: int) -> None:
    what, size = f"A table of {n_topics:,} topics", 8 * n_topics * width
    advice = "Ask `topics` or `document_topics` for the largest topics only, with"
    if n_topics * width > MAX_OUTPUT_NUMBERS:
        most = MAX_OUTPUT_NUMBERS // width
        raise ValueError(f"{what} would take {in_units(size)}. {advice} n={most} or less.")
    check_memory(size, what, f"{advice} `n`.")
