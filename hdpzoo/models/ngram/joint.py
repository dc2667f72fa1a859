"""The seating as the graph sees it, and its log probability.

The graph's vector holds all that the probability of a seating depends on: each dish's number of
tables, and then for each context length how many sit at tables of each size above one.
"""

import numpy as np

from hdpzoo.models.ngram import per_context
from hdpzoo.models.ngram.franchise import Franchise
from hdpzoo.models.ngram.hyperparameters import Tally, describe, log_products, log_seating


class SeatingVector:
    """The layout of that vector for one corpus."""

    def __init__(self, franchise: Franchise) -> None:
        self.franchise = franchise
        lengths = range(1, franchise.order + 1)
        largest = [franchise.occurrences[franchise.level(k)].max(initial=0) + 1 for k in lengths]
        self._histograms = franchise.occurrences.size + np.r_[0, np.cumsum(largest)]
        self.size = int(self._histograms[-1])

    def write(self, franchise: Franchise, sizes: list[Tally]) -> np.ndarray:
        """The vector of a seating, from the tally of its tables' sizes at each context length."""
        vector = np.zeros(self.size, np.int32)
        vector[: franchise.occurrences.size] = franchise.dishes["tables"]
        for start, counted in zip(self._histograms, sizes, strict=False):
            vector[start + counted.values] = counted.counts[:, 0] * counted.values
        return vector

    def start(self, *parameters: np.ndarray) -> np.ndarray:
        """The vector of the seating in which every customer sits alone."""
        return self.write(self.franchise, [])

    def logp(
        self,
        vector: np.ndarray,
        concentration: np.ndarray,
        discount: np.ndarray,
        *spread: np.ndarray,
    ) -> float:
        """The log probability of the partitions into tables, in all the restaurants."""
        franchise = self._read(vector)
        positive = np.concatenate([concentration, 1 - discount, *spread])
        if franchise is None or not (np.all(positive > 0) and np.all(discount >= 0)):
            return -np.inf
        total = 0.0
        for k, histogram in enumerate(np.split(vector, self._histograms)[1:-1]):
            sizes = np.flatnonzero(histogram[2:]) + 2
            counted = Tally(sizes, (histogram[sizes] / sizes)[:, None].copy())
            if not spread:
                level = describe(franchise, k, np.empty(0, np.int32), np.empty(0, np.uint8), 1)
                level = level._replace(sizes=counted)
                total += log_seating(level, concentration[[k]].astype(float), float(discount[k]))
            elif (restaurants := franchise.restaurants[franchise.level(k)]).size:
                evidence = per_context.grid_evidence(restaurants, float(discount[k]))
                total += per_context.log_marginal(evidence, concentration[k], spread[0][k])
                total += log_products(counted, 0, 1.0 - discount[k])
        return total

    def words_logp(self, vector: np.ndarray) -> float:
        """The log probability of the words given the seating."""
        franchise = self._read(vector)
        return -np.inf if franchise is None else log_dishes(franchise)

    def _read(self, vector: np.ndarray) -> Franchise | None:
        if vector.size != self.size:
            return None
        return self.franchise.with_tables(vector[: self.franchise.occurrences.size])


def log_dishes(franchise: Franchise) -> float:
    """The log probability of the words that the root's tables drew from the uniform base."""
    return float(-franchise.restaurants["tables"][0] * np.log(franchise.n_words))
