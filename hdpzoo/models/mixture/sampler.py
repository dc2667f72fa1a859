"""The mixture sampler, as `CRFGibbs` drives it."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from hdpzoo.data.groups import check_codes
from hdpzoo.distributions.group_weights import LOWEST_SCORE
from hdpzoo.engine.chain import Draw, MixtureChain, Problem
from hdpzoo.engine.stopping import batches
from hdpzoo.engine.sweep import draw_group_scores, draw_measure
from hdpzoo.families.product import Product
from hdpzoo.graph.sampler import (
    STICK_STATISTICS,
    Chain,
    Footprint,
    Inputs,
    Sampler,
    stick_statistics,
)
from hdpzoo.kernels.sticks import Sticks
from hdpzoo.models.mixture.moves import settled_moves, sweep_cost
from hdpzoo.models.mixture.pilot import Pilot, start_chain
from hdpzoo.models.mixture.posterior import Posterior, numbers_per_atom
from hdpzoo.stats.fit import Fit

# The cost of a draw's sweeps, in nanoseconds. Warm-up starts at about what PyMC itself spends on a
# draw, or more where learned hyperparameters slow the chain. It raises the cost as needed, up to
# what makes a default run last two minutes.
FIRST_COST, FIRST_COST_IF_LEARNED, MOST_COST = 70_000, 300_000, 48_000_000
MOST_SWEEPS = 256
NUMBERS_PER_ROW = 12  # labels, groups, and the lists of the moves


class Settings(NamedTuple):
    """What the factory decided."""

    product: Product
    n_groups: int  # zero for a plain mixture
    truncation: int
    n_overflow: int  # room for occupied atoms beyond the truncation
    pilot: Pilot


class MixtureSampler(Sampler):
    """Collapsed Gibbs on the infinite mixture, then a draw of its first sticks and atoms."""

    per_chain = ("_chain", "_team", "_variables", "sticks")
    advice = "Fewer columns or groups, or family='normal', make a mixture smaller."

    def __init__(self, settings: Settings, inputs: Inputs) -> None:
        self.settings = settings
        values = settings.product.check(self.rows(inputs), "data")
        groups = None
        if settings.n_groups:
            groups = check_codes(inputs.constant("group_index"), len(values), settings.n_groups)
        self.problem = Problem(
            settings.product, values, groups, max(settings.n_groups, 1), inputs.hyperparameters
        )
        self.moves = settled_moves(
            self.problem, settings.pilot.typical_clusters, settings.pilot.shares
        )
        cost = sweep_cost(self.problem, self.moves, settings.pilot.shares)
        self.max_sweeps = int(np.clip(MOST_COST / cost, 1, MOST_SWEEPS))
        first = FIRST_COST_IF_LEARNED if settings.product.learned else FIRST_COST
        self.sweeps = int(np.clip(first / cost, 2, min(16, self.max_sweeps)))
        self.statistics = STICK_STATISTICS | {"effective_clusters": float}
        self.statistics |= {"overflow": object} if settings.n_overflow else {}
        width = numbers_per_atom(settings.product, settings.n_groups)
        self._no_overflow = np.zeros(settings.n_overflow * width)
        self.watched = (*self.watched, "effective_clusters")
        self._load_kernels()

    def _load_kernels(self) -> None:
        """Make one draw from a few rows, so that forked chains inherit the compiled code."""
        rng = np.random.default_rng(0)
        chain = MixtureChain.seeded(self.problem.subsample(2, rng), 1, rng)
        chain.run(self.moves._replace(collapsed_rows=1), 1)
        sticks, _, _ = draw_measure(chain.seating, chain.components.blocks, 2, rng)
        if self.settings.n_groups:
            draw_group_scores(chain.seating, sticks, rng)

    def rows(self, inputs: Inputs) -> np.ndarray:
        """The table that the families model."""
        return inputs.observed

    def footprint(self, draws: int, threads: int) -> Footprint:
        problem, blocks = self.problem, self.settings.product.blocks
        n_rows = len(problem.values)
        per_row = sum(2 * len(block.positions) + block.layout.n_extra for block in blocks)
        per_slot = numbers_per_atom(problem.product, problem.n_groups) + threads * sum(
            block.layout.n_statistics + block.layout.n_cached for block in blocks
        )
        # A start from a draw briefly holds the rows twice. Slots take memory once they are used.
        numbers = n_rows * (2 * per_row + NUMBERS_PER_ROW) + 4 * self.settings.truncation * per_slot
        return Footprint(8 * numbers, draws * self._no_overflow.nbytes)

    def last_state(self, fit: Fit) -> Draw:
        posterior, hyperparameters = Posterior(fit), self.problem.hyperparameters
        values = posterior.values(-1) | {name: fit.last(name) for name in hyperparameters}
        draw = Draw(posterior.weights(-1), values)
        if not all(np.isfinite(array).all() for array in (draw.weights, *values.values())):
            raise ValueError("The last draw is damaged: it holds numbers that are not finite.")
        return draw

    def start(self, chain: Chain) -> None:
        settings = self.settings
        n_atoms, rng = settings.truncation + settings.n_overflow, chain.rng
        if chain.previous:
            self._chain = MixtureChain.from_draw(self.problem, chain.previous, rng, n_atoms)
        elif chain.initial_clusters:
            self._chain = MixtureChain.seeded(self.problem, chain.initial_clusters, rng, n_atoms)
        else:
            too_many = bool(chain.number % 2)
            self._chain = start_chain(
                self.problem, settings.pilot, too_many, rng, n_atoms, chain.team
            )
        self._team = chain.team
        self._variables = self._chain.components.variables(settings.truncation)

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        chain, n_sticks = self._chain, self.settings.truncation - 1
        for name, value in given.items():
            chain.state[name] = value
        # A batch holds whole cycles of the moves, so that cutting a draw does not change it.
        cycle = 1 if self.moves.in_bulk else self.moves.conditional_every
        for count in batches(sweeps, cycle * math.ceil(self.max_sweeps / cycle)):
            chain.run(self.moves, count, self._team)
        sticks, logp, effective = draw_measure(
            chain.seating, chain.components.blocks, n_sticks, chain.rng
        )
        self.sticks = sticks
        values = {name: chain.state[name] for name in self.problem.hyperparameters}
        values |= self._variables
        values["sticks"] = sticks.logits[:n_sticks]
        scores = None
        if self.settings.n_groups:
            scores = values["group_scores"] = draw_group_scores(chain.seating, sticks, chain.rng)
            if len(sticks.atoms) > n_sticks:
                pooled = np.arcsinh(logsumexp(_log_gammas(scores[:, n_sticks:]), axis=1))
                values["group_scores"] = np.column_stack([scores[:, :n_sticks], pooled])
        statistics = stick_statistics(sticks, n_sticks, chain.n_clusters, logp)
        statistics["effective_clusters"] = effective
        if self.settings.n_overflow:
            statistics["overflow"] = self._overflow(sticks, scores)
        return values, statistics

    def _overflow(self, sticks: Sticks, scores: np.ndarray | None) -> np.ndarray:
        """The atoms beyond the truncation: for each, its groups' weights, its own, and itself."""
        settings, first = self.settings, self.settings.truncation - 1
        if len(sticks.atoms) == first:
            return self._no_overflow
        stop = min(len(sticks.atoms), first + settings.n_overflow)
        parts = [np.exp(sticks.log_weights[first:stop, None])]
        if scores is not None:
            parts.insert(0, softmax(_log_gammas(scores), axis=1)[:, first:stop].T)
        parts += [arrays.atoms[first + 1 : stop + 1] for arrays in self._chain.components.arrays]
        table = self._no_overflow.reshape(settings.n_overflow, -1).copy()
        table[: stop - first] = np.hstack(parts)
        return table.ravel()


def _log_gammas(scores: np.ndarray) -> np.ndarray:
    return np.sinh(np.maximum(scores, LOWEST_SCORE))
