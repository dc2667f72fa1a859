"""The mixture sampler, as `CRFGibbs` drives it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import logsumexp

from hdpzoo.data.groups import check_codes
from hdpzoo.distributions.group_weights import log_gammas_of, weights_of
from hdpzoo.engine.answers import Densities
from hdpzoo.engine.chain import Draw, MixtureChain, Problem
from hdpzoo.engine.schedule import Pilot, dispersed, pilot_run, staged_start
from hdpzoo.engine.sweep import draw_group_scores, draw_measure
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
from hdpzoo.kernels.sticks import Sticks
from hdpzoo.kernels.team import Team
from hdpzoo.models.mixture.posterior import Posterior, numbers_per_atom
from hdpzoo.stats.answers import Draws, Series
from hdpzoo.stats.fit import Fit

PILOT_ROWS = 10_000
NUMBERS_PER_ROW = 12  # labels, groups, and the lists of the moves


def run_pilot(problem: Problem) -> Pilot:
    """Run from one cluster and from many."""
    return pilot_run(problem, (1, min(2 * math.isqrt(problem.n_rows), 100)), PILOT_ROWS)[1]


class MixtureSampler(Sampler):
    """Gibbs sampling on the infinite mixture, then a draw of its first sticks and atoms.

    `n_groups` is zero for a plain mixture.
    """

    statistics = STICK_STATISTICS | {"effective_clusters": float, "overflow": object}
    per_chain = ("_variables", "sticks")
    advice = "Fewer columns or groups, or family='normal', make a mixture smaller."
    densities = Densities
    chain: MixtureChain
    pilot: Pilot

    def __init__(self, product: Product, n_groups: int, inputs: Inputs) -> None:
        values, groups = product.check(self.rows(product, inputs), "data"), None
        if n_groups:
            groups = check_codes(inputs.constant("group_index"), len(values), n_groups)
        self.truncation, self._n_groups = inputs.truncation, n_groups
        self.problem = Problem(
            product, values, groups, max(n_groups, 1), inputs.hyperparameters, self.truncation
        )
        self.pilot, self.moves = inputs.pilot or run_pilot(self.problem), self.problem.moves
        self._densities = self.densities(product, values)
        self.watched = [*product.parameters, "occupied"]
        # One draw from a few rows, so that forked chains inherit the compiled code.
        rng = np.random.default_rng(0)
        self._adopt(self.problem.take(self._densities.rows).seeded(1, rng, Team(rng)))
        self.chain.run(1)
        self.draw()

    def answers(self, draws: Draws) -> Series:
        return self._densities(draws)

    def rows(self, product: Product, inputs: Inputs) -> np.ndarray:
        """The table that the families model."""
        return inputs.observed

    def footprint(self, draws: int, threads: int) -> Footprint:
        problem, blocks = self.problem, self.problem.product.blocks
        n_rows = len(problem.values)
        per_row = 2 * problem.values.shape[1]
        per_slot = numbers_per_atom(problem.product, problem.n_groups) + threads * sum(
            block.layout.n_statistics + block.layout.n_cached for block in blocks
        )
        # A start from a draw briefly holds the rows twice. Slots take memory once they are used.
        numbers = n_rows * (2 * per_row + NUMBERS_PER_ROW) + 4 * self.truncation * per_slot
        return Footprint(8 * numbers, draws * ARRAY_OVERHEAD)

    def last_state(self, fit: Fit) -> Draw:
        posterior, hyperparameters = Posterior(fit), self.problem.hyperparameters
        values = posterior.values(-1) | {name: fit.last(name) for name in hyperparameters}
        draw = Draw(posterior.weights(-1), values)
        if not all(np.isfinite(array).all() for array in (draw.weights, *values.values())):
            raise ValueError("The last draw is damaged: it holds numbers that are not finite.")
        return draw

    def start(self, chain: Chain) -> None:
        problem, typical, rng = self.problem, self.pilot.typical_clusters, chain.rng
        if chain.previous:
            started = MixtureChain.from_draw(problem, chain.previous, rng, chain.team)
        elif chain.initial_clusters:
            started = problem.seeded(chain.initial_clusters, rng, chain.team, may_merge=False)
        else:
            started = staged_start(problem, dispersed(typical, chain.number), rng, chain.team)
        started.set_rates(self.pilot.rates)
        self._adopt(started)

    def _adopt(self, chain: MixtureChain) -> None:
        self.chain, self._variables = chain, chain.components.variables(self.truncation)

    def draw(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        chain, n_sticks = self.chain, self.truncation - 1
        sticks, logp, effective = draw_measure(
            chain.seating, chain.components.blocks, chain.uncollapsed, n_sticks, chain.rng
        )
        self.sticks = sticks
        values = {name: chain.state[name] for name in self.problem.hyperparameters}
        values |= self._variables
        values["sticks"] = sticks.logits[:n_sticks]
        scores = None
        if self._n_groups:
            scores = values["group_scores"] = draw_group_scores(chain.seating, sticks, chain.rng)
            if len(sticks.atoms) > n_sticks:
                pooled = np.arcsinh(logsumexp(log_gammas_of(scores[:, n_sticks:]), axis=1))
                values["group_scores"] = np.column_stack([scores[:, :n_sticks], pooled])
        statistics = stick_statistics(sticks, n_sticks, chain.n_clusters, logp)
        statistics["effective_clusters"] = effective
        statistics["overflow"] = self._overflow(sticks, scores)
        return values, statistics

    def _overflow(self, sticks: Sticks, scores: np.ndarray | None) -> np.ndarray:
        """The atoms beyond the truncation: for each, its groups' weights, its own, and itself."""
        first, stop = self.truncation - 1, len(sticks.atoms)
        if stop == first:
            return NO_OVERFLOW
        parts = [np.exp(sticks.log_weights[first:, None])]
        if scores is not None:
            parts.insert(0, weights_of(scores)[:, first:stop].T)
        parts += [arrays.atoms[first + 1 : stop + 1] for arrays in self.chain.components.arrays]
        return np.hstack(parts).ravel()
