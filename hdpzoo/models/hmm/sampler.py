"""The sampler of the hidden Markov model, as `CRFGibbs` drives it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.data.sequences import first_steps
from hdpzoo.families.product import Product
from hdpzoo.graph.sampler import Chain, Inputs, Sampler
from hdpzoo.kernels import components
from hdpzoo.kernels.draws import log_add
from hdpzoo.kernels.group_weights import draw_scores
from hdpzoo.kernels.jit import compiled
from hdpzoo.kernels.sticks import UNOCCUPIED, Sticks
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.burn_in import burn_in
from hdpzoo.models.hmm.chain import HmmChain, Problem, default_moves
from hdpzoo.models.hmm.path import Path, log_probability, self_bias
from hdpzoo.models.hmm.whole_paths import order_atoms

# Work per draw, in steps times states: where warm-up starts, and how far it may raise it.
FIRST_WORK = 10_000
MOST_WORK = 1_500_000
MOST_SWEEPS = 64
MEMORY = 50  # the warm-up draws over which the number of states is averaged


class Settings(NamedTuple):
    """What the factory decided."""

    product: Product
    truncation: int
    typical_states: float


@compiled
def _draw_parameters(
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

    def __init__(self, settings: Settings, inputs: Inputs) -> None:
        self.settings = settings
        self.statistics = {
            "n_clusters": np.int64,
            "effective_clusters": float,
            "partition_logp": float,
            "leftover_mass": float,
            "truncation_binds": bool,
            "state_exits": object,
        }
        values = settings.product.check(inputs.observed, "data")
        first = first_steps(check_sequence(inputs.constant("sequence"), len(values)))
        self.problem = Problem(settings.product, values, first, inputs.hyperparameters)
        work = (len(values) + 100) * (settings.typical_states + 8)
        self.sweeps = int(np.clip(FIRST_WORK / work, 1, 8))
        self.max_sweeps = int(np.clip(MOST_WORK / work, 1, MOST_SWEEPS))
        # Loading the compiled code here saves each forked chain from doing so.
        self.start(Chain(rng := np.random.default_rng(0), 0, 0, 1, 1, Team(rng)))
        self.advance(0, {})
        del self._chain, self._variables

    def start(self, chain: Chain) -> None:
        typical = round(self.settings.typical_states)
        n_states = chain.initial_clusters or (
            2 * typical + 2 if chain.number % 2 else 1 + typical // 3
        )
        self._chain = (burn_in if chain.tune else HmmChain)(self.problem, n_states, chain.rng)
        self._variables = self._chain.components.variables(self.settings.truncation)
        self._expected = max(self._chain.n_states, self.settings.typical_states)
        self._tune = chain.tune

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        chain, n_sticks = self._chain, self.settings.truncation - 1
        path, blocks = chain.path, chain.components.blocks
        for name, value in given.items():
            chain.state[name] = value
        chain.run(default_moves(len(path.labels), self._expected), sweeps)
        if self._tune:
            self._tune -= 1
            self._expected += (chain.n_states - self._expected) / MEMORY

        sticks = order_atoms(path, n_sticks, chain.rng)
        log_rest = sticks.log_weights[n_sticks - 1] - sticks.logits[n_sticks - 1]
        log_weights = np.append(sticks.log_weights[:n_sticks], log_rest)
        scores, exits = _draw_parameters(path, blocks, sticks, log_weights, chain.rng)
        values = {name: chain.state[name] for name in self.problem.hyperparameters}
        values |= self._variables
        values |= {"sticks": sticks.logits[:n_sticks], "transition_scores": scores}
        shares = path.sizes[: chain.n_states] / len(path.labels)
        return values, {
            "n_clusters": chain.n_states,
            "effective_clusters": np.exp(-shares @ np.log(shares)),
            "partition_logp": log_probability(path, blocks),
            "leftover_mass": np.exp(log_rest),
            "truncation_binds": sticks.binds,
            "state_exits": exits,
        }


def check_sequence(sequence: np.ndarray, n_steps: int) -> np.ndarray:
    """The model's `sequence` variable, if it still matches the data."""
    if sequence.shape != (n_steps,):
        raise ValueError(
            f"`sequence` must hold the number of the sequence of each of the {n_steps} steps; it "
            f"has shape {sequence.shape}. Set it along with `data`."
        )
    return sequence
