"""Draw the next word by backing off, which reads only the words seen after one context."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_below, draw_index
from hdpzoo.kernels.jit import kernel
from hdpzoo.models.ngram.predictor import Predictor
from hdpzoo.models.ngram.trie import ABSENT, Trie, group_positions


class Menus(NamedTuple):
    """The dishes of the context `node` are dishes[starts[node]:starts[node + 1]]."""

    starts: np.ndarray
    dishes: np.ndarray


def build_menus(trie: Trie) -> Menus:
    """List each context's dishes. The root is no dish."""
    counts, positions = group_positions(trie.context[1:], int(trie.starts[-2]))
    positions += 1
    return Menus(np.r_[0, np.cumsum(counts)], positions)


@kernel
def draw_word(
    predictor: Predictor, menus: Menus, path: np.ndarray, length: int, rng: Generator
) -> int:
    """Pick a state, then a dish with weight n_uw − d·t_uw, or back off with weight c + d·t_u."""
    trie, row, own, escape, total, base, backs_off = predictor
    state = draw_below(own.shape[1], rng)
    for k in range(length, -1, -1):
        if path[k] == ABSENT or not (backs_off or k == length):
            continue
        dart = rng.random() * total[row[path[k]], state] - escape[row[path[k]], state]
        if dart < 0.0:
            continue
        for dish in menus.dishes[menus.starts[path[k]] : menus.starts[path[k] + 1]]:
            dart -= own[row[dish], state]
            if dart < 0.0:
                node = np.int64(dish)
                for _ in range(k):
                    node = np.searchsorted(trie.first_child, node, side="right") - 1
                return trie.word[node]
    return draw_index(base, 1.0, rng)
