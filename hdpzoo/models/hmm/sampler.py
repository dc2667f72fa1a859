"""The sampler of the hidden Markov model, as `CRFGibbs` drives it."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from hdpzoo.data.sequences import check_sequence, first_steps
from hdpzoo.distributions.group_weights import weights_of
from hdpzoo.engine.schedule import Pilot, dispersed, pilot_run, staged_start
from hdpzoo.families.product import Product
from hdpzoo.graph.sampler import (
    ARRAY_OVERHEAD,
    NO_OVERFLOW,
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
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.answers import Forecasts
from hdpzoo.models.hmm.chain import HmmChain, Problem, chain_bytes
from hdpzoo.models.hmm.last_draw import LastDraw, read_last_draw
from hdpzoo.models.hmm.path import Path, self_bias
from hdpzoo.models.hmm.whole_paths import order_atoms
from hdpzoo.stats.answers import Draws, Series
from hdpzoo.stats.fit import Fit

MAX_TRUNCATION, PILOT_STEPS = 400, 100_000
ALLOWED_BINDING, N_ORDERS = 0.005, 500


def run_pilot(problem: Problem) -> Pilot:
    """Run from one state and from many. The truncation nearly always has a stick for each."""
    chain, pilot = pilot_run(problem, (1, min(2 * math.isqrt(problem.n_rows), 40)), PILOT_STEPS)
    orders = (order_atoms(chain.path, MAX_TRUNCATION, chain.rng).atoms for _ in range(N_ORDERS))
    reach = np.quantile([np.flatnonzero(atoms >= 0)[-1] for atoms in orders], 1 - ALLOWED_BINDING)
    return pilot._replace(truncation=min(max(pilot.truncation, int(reach) + 4), MAX_TRUNCATION))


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
    statistics = STICK_STATISTICS | {"effective_clusters": float}
    statistics |= {"state_exits": object, "overflow": object}
    advice = "A smaller `truncation` makes each draw smaller."
    chain: HmmChain
    pilot: Pilot

    def __init__(self, product: Product, inputs: Inputs) -> None:
        values = product.check(inputs.observed, "data")
        first = first_steps(check_sequence(inputs.constant("sequence"), len(values)))
        self.problem = problem = Problem(product, values, first, inputs.hyperparameters)
        self.truncation, self.pilot = inputs.truncation, inputs.pilot or run_pilot(problem)
        self._forecasts, self.moves = Forecasts(product, values), problem.moves
        self.watched = [*product.parameters, "state_exits", "transition_scores"]
        # One draw from a few steps, so that forked chains inherit the compiled code.
        few, rng = problem._replace(values=values[:2], first=first[:2]), np.random.default_rng(0)
        self.chain = few.seeded(1, rng, Team(rng))
        self.advance(1, {})

    def answers(self, draws: Draws) -> Series:
        own = {name: draws[name] for name in (*self.watched, "weights")}
        return self._forecasts(own | {"transitions": weights_of(draws["transition_scores"])})

    def footprint(self, draws: int, threads: int) -> Footprint:
        chain = chain_bytes(self.problem.product, self.problem.n_rows, self.truncation, threads)
        return Footprint(chain, draws * (8 * self.truncation + 2 * ARRAY_OVERHEAD))

    def last_state(self, fit: Fit) -> LastDraw:
        learned = [name for name, h in self.problem.hyperparameters.items() if h.prior.knots.size]
        return read_last_draw(fit, self.problem.product, self.truncation, learned)

    def start(self, chain: Chain) -> None:
        n_states = chain.initial_clusters or dispersed(self.pilot.typical_clusters, chain.number)
        if chain.previous:
            self.chain = HmmChain(self.problem, chain.rng, chain.team).resume(chain.previous)
        else:
            self.chain = staged_start(self.problem, n_states, chain.rng, chain.team)
        self.chain.set_rates(self.pilot.rates)

    def draw(self) -> tuple[dict[str, Any], dict[str, Any]]:
        chain, size, overflow = self.chain, self.truncation, NO_OVERFLOW
        if chain.n_states >= size:
            _, log_weights, scores, exits = self._draw_states(whole := chain.n_states + 1)
            atoms = chain.components.variables(whole)
            parts = [np.array([whole]), np.exp(log_weights), exits, weights_of(scores)]
            parts += [atoms[name] for name in self.problem.product.parameters]
            overflow = np.concatenate(parts, axis=None)
        sticks, _, scores, exits = self._draw_states(size)
        values = {name: chain.state[name] for name in self.problem.hyperparameters}
        values |= {"sticks": sticks.logits[: size - 1], "transition_scores": scores}
        shares = chain.path.sizes[: chain.n_states] / self.problem.n_rows
        statistics = stick_statistics(sticks, size - 1, chain.n_states, chain.score())
        statistics |= {"effective_clusters": np.exp(-shares @ np.log(shares))}
        statistics |= {"state_exits": exits, "overflow": overflow}
        return values | chain.components.variables(size), statistics

    def _draw_states(self, size: int) -> tuple[Sticks, np.ndarray, np.ndarray, np.ndarray]:
        """The sticks, log weights, transition scores and exits of `size` atoms."""
        path, rng = self.chain.path, self.chain.rng
        sticks = order_atoms(path, size - 1, rng)
        log_rest = sticks.log_weights[size - 2] - sticks.logits[size - 2]
        log_weights = np.append(sticks.log_weights[: size - 1], log_rest)
        drawn = _draw_stored(path, self.chain.components.blocks, sticks, log_weights, rng)
        return sticks, log_weights, *drawn
