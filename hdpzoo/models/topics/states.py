"""The kept states of a sampled topic model, checked and counted."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator
from scipy import sparse

from hdpzoo.data.documents import Corpus, read_documents
from hdpzoo.models.topics.franchise import Franchise, seated_franchise
from hdpzoo.models.topics.inference import (
    BURN_IN_SWEEPS,
    UNSEATED,
    add_probabilities,
    expect_counts,
)
from hdpzoo.models.topics.kept import N_STATES, Kept, read_state
from hdpzoo.models.topics.layout import Tokens, decode_index, unfold
from hdpzoo.models.topics.moves import empty_rates
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import Snapshot, read_snapshots

BATCH = 256  # documents per compiled call, so that memory stays small and Ctrl-C is heard


class State:
    """One state. Its topics are numbered from the largest; one more stands for all unused ones."""

    def __init__(self, tokens: Tokens, kept: Kept) -> None:
        self.tokens, (self.labels, self.weights, self.hyperparameters) = tokens, kept
        self.n_topics = self.weights.size - 1
        _, group_concentration, self.smoothing = self.hyperparameters
        self.prior = group_concentration * np.maximum(self.weights, np.finfo(np.float32).tiny)
        self.sizes = np.bincount(self.labels, minlength=self.n_topics + 1)
        self.totals = self.sizes + tokens.n_words * self.smoothing

    @cached_property
    def counts(self) -> sparse.csr_array:
        """The tokens of each word in each topic."""
        cells = (self.labels.astype(np.int32), self.tokens.words.astype(np.int32))
        shape = (self.n_topics + 1, self.tokens.n_words)
        return sparse.coo_array((np.ones(self.labels.size), cells), shape=shape).tocsr()

    def topics(self, n: int | None = None) -> np.ndarray:
        """The mean word probabilities of the first `n` topics."""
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

    @cached_property
    def _franchise(self) -> Franchise:
        weights = np.append(self.weights, 0.0)
        return seated_franchise(self.tokens, self.labels, weights, self.hyperparameters.tolist())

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
        cache = empty_rates(self._franchise)
        for first in range(0, starts.size - 1, BATCH):
            bounds = starts[first : first + BATCH + 1]
            counts = np.zeros((bounds.size - 1, self.n_topics + 1))
            expect_counts(self._franchise, cache, words, labels, bounds, burn_in, counts, rng)
            counts *= (np.diff(bounds) / np.maximum(counts.sum(axis=1), 1e-300))[:, None]
            yield slice(first, first + len(counts)), counts

    def complete(self, seen: Corpus, hidden: Corpus, rng: Generator) -> np.ndarray:
        """The probability of each hidden token, given the seen part of its document."""
        words, starts = hidden.words.astype(np.uint32), np.r_[0, np.cumsum(hidden.lengths)]
        probabilities = np.zeros(words.size)
        for rows, counts in self.expected_counts(seen, rng):
            counts += self.prior
            rates = counts / counts.sum(axis=1, keepdims=True) / self.totals
            bounds = starts[rows.start : rows.stop + 1]
            add_probabilities(self._franchise, words, bounds, rates, probabilities)
        return probabilities


def completion_perplexity(states: Iterable[State], corpus: Corpus, rng: Generator) -> float:
    """The perplexity of a random half of each document, given the other half."""
    ends, n_hidden = np.cumsum(corpus.lengths), corpus.lengths // 2
    if not n_hidden.any():
        raise ValueError(
            "`documents` needs a document with at least two words that the model knows."
        )
    words = np.concatenate([rng.permutation(part) for part in np.split(corpus.words, ends[:-1])])
    hides = np.arange(words.size) >= np.repeat(ends - n_hidden, corpus.lengths)
    seen = corpus._replace(words=words[~hides], lengths=corpus.lengths - n_hidden)
    hidden = corpus._replace(words=words[hides], lengths=n_hidden)
    probabilities = np.mean([state.complete(seen, hidden, rng) for state in states], axis=0)
    return float(np.exp(-np.log(probabilities).mean()))


class TopicFit:
    """The corpus and the kept states of the topic model in a `DataTree`."""

    def __init__(self, idata: xr.DataTree, name: str | None, function: str) -> None:
        fit = Fit(idata, name)
        fit.require(function, "topics")
        self.spec = fit.spec
        self.vocabulary = pd.Index(fit.spec["vocabulary"], name="word")
        stored = fit.constant("words"), fit.constant("document_lengths")
        self.tokens = unfold(*stored, len(self.vocabulary))
        self.snapshots = read_snapshots(fit, N_STATES)
        first_chain = self.snapshots[0].chain
        self.reference = [kept for kept in self.snapshots if kept.chain == first_chain][-1]

    def state(self, snapshot: Snapshot | None = None) -> State:
        """A kept state; by default the last of the first chain, whose topics the results show."""
        return State(self.tokens, read_state(snapshot or self.reference, self.tokens.words.size))

    @property
    def index(self) -> pd.Index:
        """The labels of the training documents."""
        return decode_index(self.spec["index"], self.tokens.starts.size - 1)

    def read(self, documents: Any) -> Corpus:
        """New documents, read as the training documents were."""
        return read_documents(documents, self.spec["vocabulary"], self.spec["source"])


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
        return state.topics(), state.prior

    def __repr__(self) -> str:
        return f"<{len(self)} (topics, prior) pairs>"
