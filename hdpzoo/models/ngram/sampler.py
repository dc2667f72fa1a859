"""The Markov chain of an n-gram model: where it starts, and what it records."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdpzoo.data.stripes import STATISTIC, Striper, capacity_for
from hdpzoo.engine.stopping import batches
from hdpzoo.graph.sampler import Chain, Footprint, Sampler
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.models.ngram.franchise import Franchise
from hdpzoo.models.ngram.joint import SeatingVector, log_dishes
from hdpzoo.models.ngram.seating import empty_seating, seat_afresh
from hdpzoo.models.ngram.sizes import draw_sizes
from hdpzoo.models.ngram.states import (
    KEPT_STATES,
    SPREAD,
    State,
    kept_arrays,
    read_state,
    share_concentrations,
)
from hdpzoo.models.ngram.sweep import draw_own_concentrations, sweep_per_context, sweep_per_length
from hdpzoo.models.ngram.trie import LESS_MEMORY
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots

NAMES = ("concentration", "discount", SPREAD)
# A chain starts with about n ** exponent tables for a dish's n customers.
START_EXPONENTS = (0.7, 0.3, 0.9, 0.1)
# Warm-up may raise the sweeps in a draw as far as this, and until they cover this many tokens.
MAX_SWEEPS, MAX_TOKENS_PER_DRAW = 32, 2_000_000


class NgramSampler(Sampler):
    """Collapsed Gibbs sampling in the franchise of a corpus's contexts, on one thread."""

    progress = ("n_clusters", "Tables")
    tune = 200
    per_chain = ("rng", "seating", "state", "_striper")
    advice = LESS_MEMORY

    def __init__(
        self, layout: SeatingVector, hyperparameters: Mapping[str, Hyperparameter]
    ) -> None:
        self.statistics = {"n_clusters": np.int64, "partition_logp": float, STATISTIC: object}
        self._layout, self._per_context = layout, SPREAD in hyperparameters
        self._starts = {name: each.start for name, each in hyperparameters.items()}
        spread = hyperparameters[SPREAD].prior if self._per_context else FIXED
        self._priors = hyperparameters[NAMES[0]].prior, hyperparameters[NAMES[1]].prior, spread
        kept = kept_arrays(layout.franchise, self._per_context).values()
        self._capacity = capacity_for(size * np.dtype(dtype).itemsize for size, dtype in kept)
        n_tokens = layout.franchise.occurrences[0]
        self.max_sweeps = int(np.clip(MAX_TOKENS_PER_DRAW // n_tokens, 1, MAX_SWEEPS))

    def footprint(self, draws: int, threads: int) -> Footprint:
        blank = self._layout.franchise
        state = 8 * int(blank.slots[-1]) + blank.dishes.nbytes + blank.restaurants.nbytes
        # PyMC holds a few of the graph's vectors, and a state is copied as it is packed or read.
        scratch = 4 * 4 * self._layout.size + 3 * self._capacity + 16 * blank.dishes.size
        scratch += (48 if self._per_context else 8) * blank.restaurants.size
        return Footprint(state + scratch, Striper(0, draws, KEPT_STATES, self._capacity).nbytes)

    def last_state(self, fit: Fit) -> dict[str, np.ndarray]:
        [snapshot] = read_snapshots(fit, 1)
        state = read_state(self._layout.franchise, snapshot.arrays())
        if bool(state.spread.size) != self._per_context:
            raise ValueError(
                "This run cannot be continued: only one of it and this model has "
                "concentration='per_context'."
            )
        return state.arrays()

    def start(self, chain: Chain) -> None:
        self.rng, self.seating = chain.rng, empty_seating(self._layout.franchise)
        if chain.previous is None:
            self.state = self._first_state(chain)
        else:
            # The counts go with their own hyperparameters, and not with those of a later draw.
            self.state = read_state(self._layout.franchise, chain.previous)
            for length, discount in enumerate(self.state.discount):
                draw_sizes(self.state.franchise, self.seating, length, discount, self.rng)
        self._fresh = True
        self._striper = Striper(chain.tune, chain.draws, KEPT_STATES, self._capacity)

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        state = self.state
        values = dict(zip(NAMES, (state.concentration, state.discount, state.spread), strict=True))
        if self._fresh or any(np.any(values[name] != given[name]) for name in given):
            for name, value in given.items():
                values[name][:] = value
            # Another step saw the contexts' own concentrations summed out, so these are stale.
            for length in range(state.spread.size):
                draw_own_concentrations(state, length, (FIXED, FIXED), self.rng)
            share_concentrations(state)
            self._fresh = False
        sweep = sweep_per_context if self._per_context else sweep_per_length
        for count in batches(sweeps, self.max_sweeps):
            log_probability, sizes = sweep(state, self.seating, self._priors, count, self.rng)
        variables = {name: value.copy() for name, value in values.items()}
        return variables | {"seating": self._layout.write(state.franchise, sizes)}, {
            "n_clusters": state.franchise.n_tables,
            "partition_logp": log_probability + log_dishes(state.franchise),
            STATISTIC: self._striper.stripe(state.arrays),
        }

    def _first_state(self, chain: Chain) -> State:
        blank = self._layout.franchise
        exponent = START_EXPONENTS[chain.number % len(START_EXPONENTS)]
        if chain.initial_clusters is not None:
            exponent = self._exponent_for(chain.initial_clusters)
        concentration, discount, spread = (
            np.full(blank.order, self._starts[name]) if name in self._starts else np.empty(0)
            for name in NAMES
        )
        choices = np.zeros(blank.restaurants.size * self._per_context, np.uint8)
        return State(self._seated(exponent), concentration, discount, spread, choices)

    def _seated(self, exponent: float) -> Franchise:
        franchise = self._layout.franchise.copy()
        seat_afresh(franchise, self.seating, exponent)
        return franchise

    def _exponent_for(self, n_tables: int) -> float:
        """The exponent that gives the nearest possible to this many tables, by bisection."""
        low, high = 0.0, 1.0
        for _ in range(20):
            middle = (low + high) / 2
            too_few = self._seated(middle).n_tables < n_tables
            low, high = (middle, high) if too_few else (low, middle)
        return high
