"""The Markov chain of an n-gram model: where it starts, and what it records."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from hdpzoo.data.stripes import STATISTIC, Striper, capacity_for
from hdpzoo.engine.schedule import MarkovChain
from hdpzoo.graph.sampler import Chain, Footprint, Sampler
from hdpzoo.kernels.hyperparameters import FIXED, Hyperparameter
from hdpzoo.models.ngram.franchise import Franchise, mean_log_probability
from hdpzoo.models.ngram.joint import SeatingVector, log_dishes
from hdpzoo.models.ngram.seating import Seating, empty_seating, seat_afresh
from hdpzoo.models.ngram.sizes import draw_sizes
from hdpzoo.models.ngram.states import (
    KEPT_STATES,
    SPREAD,
    State,
    kept_arrays,
    read_state,
    share_concentrations,
)
from hdpzoo.models.ngram.sweep import (
    Priors,
    draw_own_concentrations,
    sweep_per_context,
    sweep_per_length,
)
from hdpzoo.models.ngram.trie import LESS_MEMORY
from hdpzoo.stats.answers import FIT
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.fit import spread as evenly
from hdpzoo.stats.snapshots import read_snapshots

NAMES = ("concentration", "discount", SPREAD)
# A chain starts with about n ** exponent tables for a dish's n customers.
START_EXPONENTS = (0.7, 0.3, 0.9, 0.1)
MOVES = {"reseat": 1.0}
TOKEN_WORK, N_PROBES = (
    20,
    32,
)  # for each token and context length; the n-grams whose fit is recorded


class NgramChain(MarkovChain):
    """A seating and its hyperparameters."""

    def __init__(self, state: State, seating: Seating, priors: Priors, rng: Generator) -> None:
        self._n_tokens = int(state.franchise.occurrences[0])
        super().__init__(MOVES, self._n_tokens)
        self.state, self.seating, self._priors, self.rng = state, seating, priors, rng

    @property
    def n_clusters(self) -> int:
        return self.state.franchise.n_tables

    def prices(self) -> list[float]:
        per_length = TOKEN_WORK * (1 + bool(self.state.spread.size)) + 50_000 / self._n_tokens
        return [self.state.franchise.order * per_length]

    def run(self, n_sweeps: int) -> None:
        sweep = sweep_per_context if self.state.spread.size else sweep_per_length
        # Acceptance is the share of the dishes whose number of tables changes, in a sample of them.
        dishes = self.state.franchise.dishes[:: 1 + self.state.franchise.dishes.size // 1000]
        before = dishes["tables"].copy()
        self.outcome = sweep(self.state, self.seating, self._priors, n_sweeps, self.rng)
        n_changed = np.count_nonzero(before != dishes["tables"])
        if n_sweeps:
            self.tallies[0] += 1, n_changed / dishes.size, n_changed, self._n_tokens


class NgramSampler(Sampler):
    """Collapsed Gibbs sampling in the franchise of a corpus's contexts, on one thread."""

    progress = ("n_clusters", "Tables")
    tune = 200
    moves = MOVES
    per_chain = ("_striper",)
    chain: NgramChain
    advice = LESS_MEMORY

    def __init__(
        self, layout: SeatingVector, hyperparameters: Mapping[str, Hyperparameter]
    ) -> None:
        self.statistics = {
            "n_clusters": np.int64,
            "partition_logp": float,
            FIT: float,
            STATISTIC: object,
        }
        self._layout, self._per_context = layout, SPREAD in hyperparameters
        self._starts = {name: each.start for name, each in hyperparameters.items()}
        spread = hyperparameters[SPREAD].prior if self._per_context else FIXED
        self._priors = hyperparameters[NAMES[0]].prior, hyperparameters[NAMES[1]].prior, spread
        kept = kept_arrays(layout.franchise, self._per_context).values()
        self._capacity = capacity_for(size * np.dtype(dtype).itemsize for size, dtype in kept)
        self._probes = 1 + evenly(layout.franchise.dishes.size - 1, N_PROBES)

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
        seating = empty_seating(self._layout.franchise)
        if chain.previous is None:
            state = self._first_state(chain, seating)
        else:
            # The counts go with their own hyperparameters, and not with those of a later draw.
            state = read_state(self._layout.franchise, chain.previous)
            for length, discount in enumerate(state.discount):
                draw_sizes(state.franchise, seating, length, discount, chain.rng)
        self.chain, self._fresh = NgramChain(state, seating, self._priors, chain.rng), True
        self._striper = Striper(chain.tune, chain.draws, KEPT_STATES, self._capacity)

    def _values(self) -> dict[str, np.ndarray]:
        return dict(zip(NAMES, self.chain.state[1:4], strict=True))

    def set_hyperparameters(self, given: Mapping[str, Any]) -> None:
        state, values = self.chain.state, self._values()
        if self._fresh or any(np.any(values[name] != given[name]) for name in given):
            for name, value in given.items():
                values[name][:] = value
            # Another step saw the contexts' own concentrations summed out, so these are stale.
            for length in range(state.spread.size):
                draw_own_concentrations(state, length, (FIXED, FIXED), self.chain.rng)
            share_concentrations(state)
            self._fresh = False

    def draw(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        state, (log_probability, sizes) = self.chain.state, self.chain.outcome
        variables = {name: value.copy() for name, value in self._values().items()}
        return variables | {"seating": self._layout.write(state.franchise, sizes)}, {
            "n_clusters": state.franchise.n_tables,
            "partition_logp": log_probability + log_dishes(state.franchise),
            FIT: mean_log_probability(state.franchise, state.discount, self._probes),
            STATISTIC: self._striper.stripe(state.arrays),
        }

    def _first_state(self, chain: Chain, seating: Seating) -> State:
        blank = self._layout.franchise
        exponent = START_EXPONENTS[chain.number % len(START_EXPONENTS)]
        if chain.initial_clusters is not None:
            exponent = self._exponent_for(chain.initial_clusters, seating)
        concentration, discount, spread = (
            np.full(blank.order, self._starts[name]) if name in self._starts else np.empty(0)
            for name in NAMES
        )
        choices = np.zeros(blank.restaurants.size * self._per_context, np.uint8)
        return State(self._seated(exponent, seating), concentration, discount, spread, choices)

    def _seated(self, exponent: float, seating: Seating) -> Franchise:
        franchise = self._layout.franchise.copy()
        seat_afresh(franchise, seating, exponent)
        return franchise

    def _exponent_for(self, n_tables: int, seating: Seating) -> float:
        """The exponent that gives the nearest possible to this many tables, by bisection."""
        low, high = 0.0, 1.0
        for _ in range(20):
            middle = (low + high) / 2
            too_few = self._seated(middle, seating).n_tables < n_tables
            low, high = (middle, high) if too_few else (low, middle)
        return high
