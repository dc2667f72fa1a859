"""What a chain keeps of a state, which is enough to predict from it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hdpzoo.models.ngram.franchise import Franchise
from hdpzoo.models.ngram.per_context import GRID

SPREAD = "concentration_spread"


class State(NamedTuple):
    """The table counts and the hyperparameters, which have an entry for each context length.

    With a concentration per context, `concentration` and `spread` describe their shared prior, and
    `choices` holds each restaurant's point of the grid. Otherwise the last two are empty.
    """

    franchise: Franchise
    concentration: np.ndarray
    discount: np.ndarray
    spread: np.ndarray
    choices: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        """The state in few bytes, and in the same number of them at every draw."""
        tables, common = self.franchise.dishes["tables"], _common(self.franchise)
        counts = {"common": tables[common], "rare": tables[~common].astype(np.uint8)}
        return counts | {name: getattr(self, name) for name in self._fields[1:]}


def read_state(franchise: Franchise, arrays: Mapping[str, np.ndarray]) -> State:
    """The inverse of `State.arrays`, for arrays that may have come from any file."""
    refusal = ValueError("A kept state does not fit the text and the model stored with it.")
    common, order = _common(franchise), franchise.slots.size - 1
    per_context = np.size(arrays.get("spread", ())) > 0
    sizes = {
        "common": common.sum(),
        "rare": (~common).sum(),
        "concentration": order,
        "discount": order,
        "spread": order * per_context,
        "choices": franchise.restaurants.size * per_context,
    }
    if {name: array.shape for name, array in arrays.items()} != {k: (n,) for k, n in sizes.items()}:
        raise refusal
    tables = np.empty(common.size, np.int64)
    tables[common], tables[~common] = arrays["common"], arrays["rare"]
    restored = franchise.with_tables(tables)
    concentration, discount, spread = (arrays[name].astype(float) for name in State._fields[1:4])
    choices = arrays["choices"].astype(np.uint8)
    positive = np.r_[concentration, spread, 1 - discount]
    valid = np.all(np.isfinite(positive) & (positive > 0)) and np.all(discount >= 0)
    if restored is None or not valid or np.any(choices >= GRID.size):
        raise refusal
    state = State(restored, concentration, discount, spread, choices)
    share_concentrations(state)
    return state


def share_concentrations(state: State) -> None:
    """Write each restaurant's concentration into the franchise."""
    n_restaurants = np.diff(state.franchise.starts[:-1])
    state.franchise.restaurants["concentration"] = (
        GRID[state.choices] if state.spread.size else np.repeat(state.concentration, n_restaurants)
    )


def _common(franchise: Franchise) -> np.ndarray:
    """Which dishes can have more tables than a byte can count."""
    return franchise.occurrences > np.iinfo(np.uint8).max
