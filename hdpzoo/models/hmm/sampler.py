"""The sampler of the hidden Markov model, as `CRFGibbs` drives it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.data.sequences import check_sequence, first_steps
from hdpzoo.engine.stopping import batches
from hdpzoo.families.product import Product
from hdpzoo.graph.sampler import (
    STICK_STATISTICS,
    Chain,
    Footprint,
    Inputs,
    Sampler,
    stick_statistics,
)
from hdpzoo.kernels import components
from hdpzoo.kernels.draws import log_add
from hdpzoo.kernels.group_weights import draw_scores
from hdpzoo.kernels.jit import compiled
from hdpzoo.kernels.sticks import UNOCCUPIED, Sticks
from hdpzoo.models.hmm.burn_in import burn_in
from hdpzoo.models.hmm.chain import HmmChain, Problem, chain_bytes
from hdpzoo.models.hmm.last_draw import LastDraw, read_last_draw
from hdpzoo.models.hmm.path import Path, log_probability, self_bias
from hdpzoo.models.hmm.whole_paths import order_atoms
from hdpzoo.stats.fit import Fit

# Work per draw, in steps times states: where warm-up starts, and how far it may raise it.
FIRST_WORK = 10_000
MOST_WORK = 1_500_000
MOST_SWEEPS = 64
MEMORY = 50  # the warm-up draws over which the number of states is averaged
ARRAY_OVERHEAD = 128  # the bytes of a NumPy array, beyond its numbers


class Settings(NamedTuple):
    """What the factory decided."""

    product: Product
    truncation: int
    typical_states: float


@compiled
def _draw_stored(
    path: Path, blocks: np.ndarray, sticks: Sticks, log_weights: np.ndarray, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the stored atoms, and return their transitions' scores and their exits.

    The last atom stands for all that the sticks leave. An unoccupied atom's exits are NaN.
    """
    state, size = path.header[0], log_weights.size
    alpha, kappa, empty = state.group_concentration, self_bias(state), state.n_states
    positions, slots = np.full(empty, size - 1), np.full(size, empty)
    for position in range(size - 1):
        if sticks.atoms[position] != UNOCCUPIED:
            slots[position] = sticks.atoms[position]
            positions[slots[position]] = position
    scores, exits = np.empty((size, size)), np.full(size, np.nan)
    for j in range(size):
        components.draw(blocks, slots[j], j, rng)
        counts, log_shapes = np.zeros(size), log_weights + math.log(alpha)
        log_shapes[j] = log_add(log_shapes[j], np.log(kappa))
        if slots[j] != empty:
            exits[j] = path.exits[slots[j]]
            for k in range(empty):
                counts[positions[k]] += path.counts[slots[j], k]
        draw_scores(log_shapes, counts, alpha + kappa, scores[j], rng)
    return scores, exits


class HmmSampler(Sampler):
    """Gibbs sampling on the infinite model, then a draw of its first states' parameters."""

    progress = ("n_clusters", "States")
    watched = ("n_clusters", "partition_logp", "effective_clusters")
    per_chain = ("_chain", "_variables")
    advice = "A smaller `truncation` makes each draw smaller."

    def __init__(self, settings: Settings, inputs: Inputs) -> None:
        self.settings = settings
        self.statistics = STICK_STATISTICS | {"effective_clusters": float, "state_exits": object}
        values = settings.product.check(inputs.observed, "data")
        first = first_steps(check_sequence(inputs.constant("sequence"), len(values)))
        self.problem = Problem(settings.product, values, first, inputs.hyperparameters)
        work = (len(values) + 100) * (settings.typical_states + 8)
        self.sweeps = int(np.clip(FIRST_WORK / work, 1, 8))
        self.max_sweeps = int(np.clip(MOST_WORK / work, 1, MOST_SWEEPS))
        self._load_kernels()

    def _load_kernels(self) -> None:
        """Make one draw from a few steps, so that forked chains inherit the compiled code."""
        few = self.problem._replace(values=self.problem.values[:2], first=self.problem.first[:2])
        chain = HmmChain(few, np.random.default_rng(0)).seed(1)
        chain.run(chain.moves(1), 1)
        self._draw(chain)

    def footprint(self, draws: int, threads: int) -> Footprint:
        product, truncation, _ = self.settings
        chain = chain_bytes(product, len(self.problem.values), truncation, threads)
        return Footprint(chain, draws * (8 * truncation + ARRAY_OVERHEAD))

    def last_state(self, fit: Fit) -> LastDraw:
        learned = [name for name, h in self.problem.hyperparameters.items() if h.prior.knots.size]
        return read_last_draw(fit, self.settings.product, self.settings.truncation, learned)

    def start(self, chain: Chain) -> None:
        typical = self.settings.typical_states
        n_states = chain.initial_clusters or (
            2 * round(typical) + 2 if chain.number % 2 else 1 + round(typical) // 3
        )
        if chain.previous:
            self._chain = HmmChain(self.problem, chain.rng, chain.team).resume(chain.previous)
            self._expected = chain.previous.typical_states
        else:
            if chain.tune:
                self._chain = burn_in(self.problem, n_states, chain.rng, chain.team)
            else:
                self._chain = HmmChain(self.problem, chain.rng, chain.team).seed(n_states)
            self._expected = max(self._chain.n_states, typical)
        self._variables = self._chain.components.variables(self.settings.truncation)
        self._tune = chain.tune

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        chain = self._chain
        for name, value in given.items():
            chain.state[name] = value
        for count in batches(sweeps, self.max_sweeps):
            chain.run(chain.moves(self._expected), count)
        if self._tune:
            self._tune -= 1
            self._expected += (chain.n_states - self._expected) / MEMORY
        values, statistics = self._draw(chain)
        return values | self._variables, statistics

    def _draw(self, chain: HmmChain) -> tuple[dict[str, Any], dict[str, Any]]:
        """The statistics, and the free variables but for the emissions, which `chain` holds."""
        path, blocks, n_sticks = chain.path, chain.components.blocks, self.settings.truncation - 1
        sticks = order_atoms(path, n_sticks, chain.rng)
        log_rest = sticks.log_weights[n_sticks - 1] - sticks.logits[n_sticks - 1]
        log_weights = np.append(sticks.log_weights[:n_sticks], log_rest)
        scores, exits = _draw_stored(path, blocks, sticks, log_weights, chain.rng)
        values = {name: chain.state[name] for name in self.problem.hyperparameters}
        values |= {"sticks": sticks.logits[:n_sticks], "transition_scores": scores}
        shares = path.sizes[: chain.n_states] / len(path.labels)
        own = {"effective_clusters": np.exp(-shares @ np.log(shares)), "state_exits": exits}
        logp = log_probability(path, blocks)
        return values, stick_statistics(sticks, n_sticks, chain.n_states, logp) | own
