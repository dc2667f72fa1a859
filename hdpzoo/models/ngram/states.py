"""What a chain keeps of a state, which is enough to predict from it and to go on from it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hdpzoo.models.ngram.franchise import Franchise
from hdpzoo.models.ngram.per_context import GRID

SPREAD = "concentration_spread"
KEPT_STATES = 20  # a chain of as many draws keeps at least this many, and results read no more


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


def kept_arrays(franchise: Franchise, per_context: bool) -> dict[str, tuple[int, type]]:
    """The length and type of each of `State.arrays`."""
    n_common = int(np.count_nonzero(_common(franchise)))
    return {
        "common": (n_common, np.int32),
        "rare": (franchise.dishes.size - n_common, np.uint8),
        "concentration": (franchise.order, float),
        "discount": (franchise.order, float),
        "spread": (franchise.order * per_context, float),
        "choices": (franchise.restaurants.size * per_context, np.uint8),
    }


def read_state(franchise: Franchise, arrays: Mapping[str, np.ndarray]) -> State:
    """The inverse of `State.arrays`, for arrays that may have come from any file."""
    refusal = ValueError("A kept state does not fit the text and the model stored with it.")
    expected = kept_arrays(franchise, per_context=np.size(arrays.get("spread", ())) > 0)
    found = {name: (*array.shape, array.dtype) for name, array in arrays.items()}
    if found != expected:
        raise refusal
    common = _common(franchise)
    tables = np.empty(common.size, np.int32)
    tables[common], tables[~common] = arrays["common"], arrays["rare"]
    restored = franchise.with_tables(tables)
    concentration, discount, spread, choices = (arrays[name].copy() for name in State._fields[1:])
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
