"""The restaurants of a corpus, and how many customers and tables each dish has in them.

An n-gram that occurs once always has one customer at one table, so it needs no state. The others,
about a quarter of a corpus's n-grams, each have a row.
"""

from typing import NamedTuple

import numpy as np

from hdpzoo.data.memory import check_memory
from hdpzoo.kernels.jit import kernel
from hdpzoo.models.ngram.trie import LESS_MEMORY, ROOT, Trie

DISH = np.dtype(
    [(field, np.int32) for field in ("customers", "tables", "parent", "restaurant", "slot", "free")]
)
RESTAURANT = np.dtype([("customers", np.int32), ("tables", np.int32), ("concentration", float)])


class Franchise(NamedTuple):
    """The rows, in the trie's order. Row 0 is the root restaurant, and is no dish."""

    n_words: int
    starts: np.ndarray  # the rows of length k are starts[k]:starts[k + 1]
    occurrences: np.ndarray  # in the corpus
    dishes: np.ndarray
    restaurants: np.ndarray  # for all but the longest rows
    slots: np.ndarray  # the dishes in contexts of length k own slots[k]:slots[k + 1] of a seating
    lone_tables: int  # in the restaurants that have no row

    @property
    def order(self) -> int:
        return self.slots.size - 1

    @property
    def n_tables(self) -> int:
        return int(self.restaurants["tables"].sum()) + self.lone_tables

    def level(self, length: int) -> slice:
        """The rows of one length."""
        return slice(int(self.starts[length]), int(self.starts[length + 1]))

    def copy(self) -> "Franchise":
        """A franchise whose counts can change without changing these."""
        return self._replace(dishes=self.dishes.copy(), restaurants=self.restaurants.copy())

    def with_tables(self, tables: np.ndarray) -> "Franchise | None":
        """A copy with these numbers of tables, or None if no seating has them."""
        result = self.copy()
        fits = tables.shape == self.occurrences.shape and _restore(result, tables.astype(np.int64))
        return result if fits else None


def nodes_with_rows(trie: Trie) -> np.ndarray:
    """The nodes that have rows."""
    return np.flatnonzero(trie.occurrences != 1)


def build_franchise(trie: Trie) -> Franchise:
    """The franchise in which every customer sits alone, so that customers are the raw counts."""
    nodes = nodes_with_rows(trie)
    check_memory(8 * trie.word.size + 72 * nodes.size, "Laying out the restaurants", LESS_MEMORY)
    starts = np.searchsorted(nodes, trie.starts)
    rows = np.zeros(trie.starts[-2], np.int32)
    rows[nodes[: starts[-2]]] = np.arange(starts[-2])
    count = trie.occurrences[nodes]
    dishes = np.zeros(nodes.size, DISH)
    dishes["customers"][1:] = dishes["tables"][1:] = count[1:]
    dishes["parent"] = rows[trie.parents()[nodes]]
    dishes["restaurant"] = rows[trie.context[nodes]]
    slots = np.r_[0, np.cumsum(dishes["customers"])]
    dishes["slot"] = slots[:-1]

    restaurants = np.zeros(starts[-2], RESTAURANT)
    # Each occurrence of a context is followed by a word, so it is one of that context's customers.
    restaurants["customers"] = restaurants["tables"] = count[: starts[-2]]
    is_context = np.zeros(trie.starts[-2], bool)
    is_context[trie.context] = True
    restaurants[~is_context[nodes[: starts[-2]]]] = 0
    lone_tables = int(np.count_nonzero(is_context & (trie.occurrences[: is_context.size] == 1)))
    n_words = trie.level(1).stop - 1
    return Franchise(n_words, starts, count, dishes, restaurants, slots[starts[1:]], lone_tables)


@kernel
def mean_log_probability(franchise: Franchise, discounts: np.ndarray, rows: np.ndarray) -> float:
    """The mean log of P(w | u) = (n_uw − d·t_uw + (c + d·t_u)·P(w | u′)) / (n_u + c) in `rows`."""
    total = 0.0
    for row in rows:
        length, probability, passed_on = 0, 0.0, 1.0
        while row >= franchise.starts[length + 2]:
            length += 1
        for k in range(length, -1, -1):
            dish = franchise.dishes[row]
            restaurant, row = franchise.restaurants[dish["restaurant"]], dish["parent"]
            passed_on /= restaurant["customers"] + restaurant["concentration"]
            probability += passed_on * (dish["customers"] - discounts[k] * dish["tables"])
            passed_on *= restaurant["concentration"] + discounts[k] * restaurant["tables"]
        total += np.log(probability + passed_on / franchise.n_words)
    return total / max(rows.size, 1)


@kernel
def set_tables(franchise: Franchise, row: int, tables: int) -> None:
    """Give a dish this many tables, and its parent as many customers from it."""
    dish = franchise.dishes[row]
    change = tables - dish["tables"]
    dish["tables"] = tables
    franchise.restaurants[dish["restaurant"]]["tables"] += change
    if dish["parent"] != ROOT:
        parent = franchise.dishes[dish["parent"]]
        parent["customers"] += change
        franchise.restaurants[parent["restaurant"]]["customers"] += change


@kernel
def _restore(franchise: Franchise, tables: np.ndarray) -> bool:
    """Set every dish's number of tables, and return whether some seating has those numbers."""
    for row in range(franchise.dishes.size - 1, 0, -1):
        customers = franchise.dishes[row]["customers"]
        if not min(customers, 1) <= tables[row] <= customers:
            return False
        set_tables(franchise, row, tables[row])
    return True
