"""Next-word probabilities, averaged over states of a franchise.

In one state, P(w | u) = (n_uw − d·t_uw + (c + d·t_u)·P(w | u′)) / (n_u + c).
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from hdpzoo.kernels.jit import compiled, inlined
from hdpzoo.models.ngram.franchise import nodes_with_rows
from hdpzoo.models.ngram.per_context import lone_concentration
from hdpzoo.models.ngram.states import State
from hdpzoo.models.ngram.trie import ABSENT, BOUNDARY, ROOT, Trie, find_child


class Predictor(NamedTuple):
    """The terms of that formula, as (row, state).

    The n-grams of length k that occur once use row k. A context is given as a path: the nodes of
    its last 0, 1, ..., order words, `ABSENT` where unseen.
    """

    trie: Trie
    row: np.ndarray  # of each node
    own: np.ndarray  # n_uw − d·t_uw
    escape: np.ndarray  # c + d·t_u
    total: np.ndarray  # n_u + c
    base: np.ndarray  # each word's probability below the last level
    backs_off: bool  # if not, the whole context falls straight back on the base

    def merged(self) -> "Predictor":
        """One state, whose terms are the means of these. Its probabilities still sum to one."""
        terms = ("own", "escape", "total")
        return self._replace(**{k: getattr(self, k).mean(axis=1, keepdims=True) for k in terms})

    def locate(self, context: Sequence[int]) -> tuple[np.ndarray, int]:
        """The path of a context, and how many of its symbols the model reads."""
        length = min(len(context), self.trie.order - 1)
        path = np.full(self.trie.order + 1, ABSENT, np.int32)
        path[0] = ROOT
        for k, word in enumerate(context[: -length - 1 : -1]):
            if path[k] != ABSENT and word != ABSENT:
                path[k + 1] = find_child(self.trie, path[k], word)
        return path, length


def build_predictor(
    trie: Trie, states: Iterable[State], n_states: int, base: np.ndarray, backs_off: bool
) -> Predictor:
    """Gather the terms of `n_states` states, holding one of them in memory at a time."""
    nodes, order = nodes_with_rows(trie), trie.order
    row = trie.lengths().astype(np.int32)
    lengths = row[nodes]
    row[nodes] = np.arange(nodes.size) + order + 1
    n_restaurants = np.searchsorted(nodes, trie.starts[-2])
    own = np.empty((order + 1 + nodes.size, n_states))
    escape, total = np.empty((2, order + 1 + n_restaurants, n_states))
    for i, (franchise, concentration, discount, spread, _) in enumerate(states):
        dishes, restaurants = franchise.dishes, franchise.restaurants
        seated = dishes["customers"] - discount[lengths - 1] * dishes["tables"]
        own[:, i] = np.r_[0.0, 1 - discount, seated]
        if spread.size:
            concentration = np.array(list(map(lone_concentration, concentration, spread)))
        # Any positive concentration passes an empty restaurant's customer on.
        shared = np.where(restaurants["customers"] > 0, restaurants["concentration"], 1.0)
        opened = discount[lengths[:n_restaurants]] * restaurants["tables"]
        escape[:, i] = np.r_[concentration + discount, 1.0, shared + opened]
        total[:, i] = np.r_[concentration + 1, 1.0, shared + restaurants["customers"]]
    return Predictor(trie, row, own, escape, total, base, backs_off)


@inlined
def _predict(
    predictor: Predictor,
    path: np.ndarray,
    length: int,
    word: int,
    extended: np.ndarray,
    work: np.ndarray,
) -> float:
    """P(word | context), with the path of the context followed by the word in `extended`."""
    trie, row, own, escape, total, base, backs_off = predictor
    for state in range(work.size):
        work[state] = base[word]
    extended[0] = ROOT
    node = 1 + word
    for k in range(extended.size - 1):
        context = path[k]
        if context == ABSENT:
            node = ABSENT
        elif k > 0 and node != ABSENT:
            node = find_child(trie, node, trie.word[context])
        extended[k + 1] = node
        if context != ABSENT and (backs_off or k == length):
            # Row 0 stands for no n-gram, and has no weight of its own.
            dish, restaurant = 0 if node == ABSENT else row[node], row[context]
            for state in range(work.size):
                weight = own[dish, state] + escape[restaurant, state] * work[state]
                work[state] = weight / total[restaurant, state]
    mean = 0.0
    for state in range(work.size):
        mean += work[state]
    return mean / work.size


@compiled
def predict_text(predictor: Predictor, tokens: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The probability of each token of a corpus. `start` is the path of the start symbol."""
    probabilities, work = np.empty(tokens.size), np.empty(predictor.own.shape[1])
    path, extended = start.copy(), start.copy()
    length = 1
    for i, word in enumerate(tokens):
        length = min(length, start.size - 2)
        probabilities[i] = _predict(predictor, path, length, word, extended, work)
        length = 1 if word == BOUNDARY else length + 1
        for k in range(start.size):
            path[k] = start[k] if word == BOUNDARY else extended[k]
    return probabilities


@compiled
def predict_words(
    predictor: Predictor, path: np.ndarray, length: int, words: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each word after a context, and the paths that result."""
    probabilities, work = np.empty(words.size), np.empty(predictor.own.shape[1])
    extended = np.empty((words.size, path.size), np.int32)
    for j, word in enumerate(words):
        probabilities[j] = _predict(predictor, path, length, word, extended[j], work)
    return probabilities, extended


def terms_by_level(
    predictor: Predictor, path: np.ndarray, length: int, words: np.ndarray
) -> np.ndarray:
    """Split each word's probability among the base and the contexts of length 0, ..., `length`."""
    _, extended = predict_words(predictor, path, length, words)
    dishes = np.where(extended == ABSENT, 0, predictor.row[extended])
    terms = np.zeros((words.size, length + 2))
    reach = np.ones(predictor.own.shape[1])
    for k in range(length, -1, -1):
        if path[k] != ABSENT and (predictor.backs_off or k == length):
            restaurant = predictor.row[path[k]]
            reach = reach / predictor.total[restaurant]
            rows, places = np.unique(dishes[:, k + 1], return_inverse=True)
            terms[:, k + 1] = (predictor.own[rows] @ reach / reach.size)[places]
            reach = reach * predictor.escape[restaurant]
    terms[:, 0] = predictor.base[words] * reach.mean()
    return terms
