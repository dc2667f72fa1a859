"""The Markov chain over a franchise's seating and hyperparameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from hdpzoo.data.stripes import STATISTIC, Striper, capacity_for
from hdpzoo.graph.sampler import Chain, Hyperparameter, Sampler
from hdpzoo.kernels.hyperparameters import Prior
from hdpzoo.kernels.jit import compiled
from hdpzoo.models.ngram import per_context
from hdpzoo.models.ngram.franchise import Franchise
from hdpzoo.models.ngram.hyperparameters import (
    describe,
    log_seating,
    update_concentration,
    update_discount,
)
from hdpzoo.models.ngram.joint import SeatingVector, log_dishes
from hdpzoo.models.ngram.seating import (
    Seating,
    empty_seating,
    reseat,
    resize_tables,
    seat_afresh,
    size_weights,
)
from hdpzoo.models.ngram.states import SPREAD, State, share_concentrations

KEPT_STATES = 20  # in each chain
# A chain starts with about n ** exponent tables for a dish's n customers.
START_EXPONENTS = (0.7, 0.3, 0.9, 0.1)
# Concentration and discount lie along a ridge, and their updates are cheap.
ROUNDS = 3
# Warm-up may raise the sweeps in a draw as far as this, and until they cover this many tokens.
MAX_SWEEPS, MAX_TOKENS_PER_DRAW = 32, 2_000_000


@compiled
def move_seating(
    franchise: Franchise, seating: Seating, discount: np.ndarray, rng: Generator
) -> None:
    """Update every table's size, and then every customer's table."""
    for length in range(discount.size):
        weights = size_weights(franchise, length, discount[length])
        resize_tables(franchise, seating, length, weights, rng)
    path, openings = np.empty(discount.size, np.int64), np.empty(discount.size)
    reseat(franchise, seating, discount, path, openings, rng)


@compiled
def _sweep_per_length(
    state: State, seating: Seating, priors: tuple[Prior, Prior], sweeps: int, rng: Generator
) -> tuple[float, list[Any]]:
    """Run the sweeps, and return the last seating's log probability and its tallies of sizes."""
    franchise, concentration, discount, _, choices = state
    log_probability, sizes = 0.0, []
    for sweep in range(sweeps):
        move_seating(franchise, seating, discount, rng)
        for k in range(discount.size):
            level = describe(franchise, k, seating.size, choices, 1)
            shared = concentration[k : k + 1]
            for _ in range(ROUNDS):
                shared[0] = update_concentration(shared[0], priors[0], level, discount[k], rng)
                discount[k] = update_discount(discount[k], priors[1], level, shared, rng)
            for row in range(franchise.starts[k], franchise.starts[k + 1]):
                franchise.restaurants[row]["concentration"] = shared[0]
            if sweep == sweeps - 1:
                log_probability += log_seating(level, shared, discount[k])
                sizes.append(level.sizes)
    return log_probability, sizes


class NgramSampler(Sampler):
    """Collapsed Gibbs sampling in the franchise of a corpus's contexts."""

    progress = ("n_clusters", "Tables")
    tune = 200

    def __init__(
        self, layout: SeatingVector, hyperparameters: Mapping[str, Hyperparameter]
    ) -> None:
        self.statistics = {"n_clusters": np.int64, "partition_logp": float, STATISTIC: object}
        self._layout = layout
        self._hyperparameters = hyperparameters
        self.max_sweeps = int(
            np.clip(MAX_TOKENS_PER_DRAW // layout.franchise.occurrences[0], 1, MAX_SWEEPS)
        )

    def start(self, chain: Chain) -> None:
        blank = self._layout.franchise
        order, own = blank.slots.size - 1, SPREAD in self._hyperparameters
        self._values = {k: np.full(order, h.start) for k, h in self._hyperparameters.items()}
        self.rng = chain.rng
        self.seating = empty_seating(blank)
        exponent = START_EXPONENTS[chain.number % len(START_EXPONENTS)]
        if chain.initial_clusters is not None:
            exponent = self._exponent_for(chain.initial_clusters)
        self.state = State(
            self._seated(exponent),
            self._values["concentration"],
            self._values["discount"],
            self._values.get(SPREAD, np.empty(0)),
            np.zeros(blank.restaurants.size * own, np.uint8),
        )
        self._fresh = True
        sizes = {name: array.nbytes for name, array in self.state.arrays().items()}
        self._striper = Striper(chain.tune, chain.draws, KEPT_STATES, capacity_for(sizes.values()))

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        state = self.state
        if self._fresh or any(np.any(self._values[name] != given[name]) for name in given):
            for name, value in given.items():
                self._values[name][:] = value
            # Another step saw the contexts' own concentrations summed out, so these are stale.
            for length in range(state.spread.size):
                self._draw_own_concentrations(length)
            share_concentrations(state)
            self._fresh = False
        if state.spread.size:
            for _ in range(sweeps):
                log_probability, sizes = self._sweep_per_context()
        else:
            priors = (self._prior("concentration"), self._prior("discount"))
            log_probability, sizes = _sweep_per_length(
                state, self.seating, priors, sweeps, self.rng
            )
        values = {name: value.copy() for name, value in self._values.items()}
        return values | {"seating": self._layout.write(state.franchise, sizes)}, {
            "n_clusters": _n_tables(state.franchise),
            "partition_logp": log_probability + log_dishes(state.franchise),
            STATISTIC: self._striper.stripe(state.arrays),
        }

    def _sweep_per_context(self) -> tuple[float, list[Any]]:
        franchise, _, discount, _, choices = self.state
        move_seating(franchise, self.seating, discount, self.rng)
        log_probability, sizes, grid = 0.0, [], per_context.GRID
        for k in range(discount.size):
            self._draw_own_concentrations(k, learn=True)
            level = describe(franchise, k, self.seating.size, choices, grid.size)
            discount[k] = update_discount(
                discount[k], self._prior("discount"), level, grid, self.rng
            )
            log_probability += log_seating(level, grid, discount[k])
            sizes.append(level.sizes)
        share_concentrations(self.state)
        return log_probability, sizes

    def _draw_own_concentrations(self, length: int, learn: bool = False) -> None:
        franchise, median, discount, spread, choices = self.state
        rows = franchise.level(length)
        evidence = per_context.weigh(franchise.restaurants[rows], discount[length])
        pair = np.array([median[length], spread[length]])
        if learn:
            priors = (self._prior("concentration"), self._prior(SPREAD))
            per_context.update_shared_prior(pair, priors, evidence, self.rng)
            median[length], spread[length] = pair
        per_context.draw_choices(evidence, per_context.grid_prior(*pair), choices[rows], self.rng)

    def _prior(self, name: str) -> Prior:
        return self._hyperparameters[name].prior

    def _seated(self, exponent: float) -> Franchise:
        franchise = self._layout.franchise.copy()
        seat_afresh(franchise, self.seating, exponent)
        return franchise

    def _exponent_for(self, n_tables: int) -> float:
        """The exponent that gives the nearest possible to this many tables, by bisection."""
        low, high = 0.0, 1.0
        for _ in range(20):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if _n_tables(self._seated(middle)) < n_tables else (low, middle)
            )
        return high


def _n_tables(franchise: Franchise) -> int:
    return int(franchise.restaurants["tables"].sum()) + franchise.lone_tables
