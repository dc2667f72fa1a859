"""Every n-gram of a corpus, as one tree in flat arrays.

A corpus is an array of word numbers in which each sentence ends with `BOUNDARY`. That one number
is the end symbol where it is predicted, and the start symbol where it begins a context.
"""

from typing import NamedTuple

import numpy as np

from hdpzoo.data.memory import check_memory
from hdpzoo.kernels.jit import kernel

BOUNDARY = 0
ROOT = 0
ABSENT = -1
LESS_MEMORY = "An n-gram model takes less with a lower `order`, or with less text."


class Trie(NamedTuple):
    """A node is an n-gram, and its children put one more word in front of it.

    Nodes are numbered by length, then by parent, then by oldest word. The root is the empty
    n-gram, and word w is node 1 + w, whether or not it occurs. A node plays two parts: as a
    context it is a restaurant, and as a context followed by a word it is a dish in a restaurant.
    """

    starts: np.ndarray  # the nodes of length k are starts[k]:starts[k + 1]
    word: np.ndarray  # the oldest word
    occurrences: np.ndarray  # in the corpus
    context: np.ndarray  # the node without the newest word
    first_child: np.ndarray  # for all but the longest nodes, and one past them

    @property
    def order(self) -> int:
        return self.starts.size - 2

    def level(self, length: int) -> slice:
        """The nodes of one length."""
        return slice(int(self.starts[length]), int(self.starts[length + 1]))

    def lengths(self) -> np.ndarray:
        """Each node's number of words."""
        return np.repeat(np.arange(self.order + 1, dtype=np.int8), np.diff(self.starts))

    def parents(self) -> np.ndarray:
        """Each node without its oldest word. The root is its own parent."""
        n_children = np.diff(self.first_child)
        n_children[ROOT] += 1
        return np.repeat(np.arange(n_children.size, dtype=np.int32), n_children)


def build_trie(tokens: np.ndarray, n_words: int, order: int) -> Trie:
    """Collect the n-grams of up to `order` words, in time proportional to order × tokens."""
    _check_memory(12 * tokens.size)
    frequencies, by_word = group_positions(tokens, n_words)
    words = [np.array([ABSENT], np.int32), np.arange(n_words, dtype=np.int32)]
    counts = [np.array([tokens.size], np.int32), frequencies]
    contexts = [np.zeros(1 + n_words, np.int32)]
    first_children = [np.ones(1, np.int32)]
    starts = [0, 1, 1 + n_words]
    nodes, ranks = tokens.astype(np.int32), np.empty(tokens.size, np.int32)
    for length in range(1, order):
        children = np.zeros((words[-1].size, 2), np.int32)
        _rank_children(tokens, by_word, length, nodes, children, ranks)
        first = (np.cumsum(children[:, 0]) - children[:, 0]).astype(np.int32)
        n_nodes = int(children[:, 0].sum())
        # These nodes' arrays, and then the copy that joins those of all the lengths.
        _check_memory(16 * (2 * n_nodes + starts[-1]))
        word, count, context = np.zeros((3, n_nodes), np.int32)
        _extend(tokens, length, first, ranks, nodes, word, count, context)
        words.append(word)
        counts.append(count)
        context += starts[-2]
        contexts.append(context)
        first_children.append(first + np.int32(starts[-1]))
        starts.append(starts[-1] + word.size)
    del by_word, nodes, ranks
    first_children.append(np.array([starts[-1]], np.int32))
    return Trie(np.array(starts), *map(np.concatenate, (words, counts, contexts, first_children)))


def _check_memory(n_bytes: int) -> None:
    check_memory(n_bytes, "Indexing the n-grams", LESS_MEMORY)


def group_positions(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """How often each key occurs, and the positions in order of key, by a counting sort."""
    counts, positions = np.zeros(n_keys, np.int32), np.empty(keys.size, np.int32)
    np.add.at(counts, keys, np.int32(1))
    _place(keys, np.cumsum(counts) - counts, positions)
    return counts, positions


@kernel
def _place(keys: np.ndarray, cursors: np.ndarray, positions: np.ndarray) -> None:
    """Write each position at its key's cursor, and advance that."""
    for position, key in enumerate(keys):
        positions[cursors[key]] = position
        cursors[key] += 1


@kernel
def _rank_children(
    tokens: np.ndarray,
    by_word: np.ndarray,
    length: int,
    nodes: np.ndarray,
    children: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Rank the word in front of each position's n-gram among all that come in front of it.

    `nodes` numbers the n-gram of `length` words that ends at each position. Each row of `children`
    receives a node's number of children, and holds the latest child's word meanwhile.
    """
    for position in by_word:
        # The last sentence's end symbol serves as the first sentence's start symbol.
        end = position + length if position < tokens.size - 1 else length - 1
        if end < tokens.size and nodes[end] >= 0:
            node, word = nodes[end], tokens[position]
            children[node, 0] += children[node, 0] == 0 or children[node, 1] != word
            children[node, 1] = word
            ranks[end] = children[node, 0] - 1


@kernel
def _extend(
    tokens: np.ndarray,
    length: int,
    first: np.ndarray,
    ranks: np.ndarray,
    nodes: np.ndarray,
    word: np.ndarray,
    count: np.ndarray,
    context: np.ndarray,
) -> None:
    """Describe the n-grams one word longer, and point `nodes` at them.

    One that begins with the start symbol cannot grow, and is marked by its complement, ~node.
    """
    previous = BOUNDARY
    for end in range(tokens.size):
        node = nodes[end]
        if node >= 0:
            child = first[node] + ranks[end]
            word[child] = tokens[end - length]
            count[child] += 1
            context[child] = previous
            nodes[end] = ~child if word[child] == BOUNDARY else child
        previous = node if node >= 0 else ~node


@kernel
def find_child(trie: Trie, node: int, word: int) -> int:
    """The n-gram `node` with `word` in front, or `ABSENT`."""
    low = trie.first_child[node]
    size = trie.first_child[node + 1] - low
    if size == 0:
        return ABSENT
    while size > 1:
        half = size >> 1
        low += half * (trie.word[low + half] <= word)
        size -= half
    return low if trie.word[low] == word else ABSENT
