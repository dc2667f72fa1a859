"""The full states that a chain keeps, which results read and a later run goes on from."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hdpzoo.data.stripes import Striper, capacity_for
from hdpzoo.models.topics.lists import MAX_TOPICS

N_STATES = 6  # the fewest that a chain keeps, and the most that results use
N_HYPERPARAMETERS = 3


class Kept(NamedTuple):
    """One state, with the largest topic first."""

    labels: np.ndarray
    weights: np.ndarray  # of the topics, then the unused mass
    hyperparameters: np.ndarray  # γ, α and η


def state_striper(n_tokens: int, tune: int, draws: int) -> Striper:
    """Spreads a chain's states over its draws."""
    sizes = [2 * n_tokens, 4 * (min(n_tokens, MAX_TOPICS) + 1), 8 * N_HYPERPARAMETERS]
    return Striper(tune, draws, N_STATES, capacity_for(sizes))


def write_state(state: Kept) -> dict[str, np.ndarray]:
    return state._replace(weights=state.weights.astype(np.float32))._asdict()


def read_state(arrays: Mapping[str, np.ndarray], n_tokens: int) -> Kept:
    """A state from any file, checked so that compiled code can use it."""
    labels, weights, hyperparameters = (arrays.get(name, np.empty(0)) for name in Kept._fields)
    if not (
        labels.shape == (n_tokens,)
        and labels.dtype == np.int16
        and weights.ndim == 1
        and hyperparameters.shape == (N_HYPERPARAMETERS,)
        and weights.dtype.kind == hyperparameters.dtype.kind == "f"
        and 0 <= labels.min() <= labels.max() == weights.size - 2 < MAX_TOPICS
        and np.bincount(labels).all()
        and np.isfinite(hyperparameters).all()
        and min(weights[:-1].min(), hyperparameters.min()) > 0
        and weights[-1] >= 0
        and abs(weights.sum(dtype=float) - 1) < 1e-3
    ):
        raise ValueError("The states in `sample_stats` do not belong to the stored `words`.")
    return Kept(labels, weights.astype(float), hyperparameters.astype(float))
