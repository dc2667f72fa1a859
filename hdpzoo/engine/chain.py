"""One Markov chain over partitions: its memory, and the ways to start it."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp

from hdpzoo.engine.blocked import draw_atoms, draw_auxiliaries, draw_labels, update_rows
from hdpzoo.engine.franchise import ROWS_PER_MOVE, Franchise
from hdpzoo.engine.prices import Prices
from hdpzoo.engine.schedule import SET_UP, MarkovChain
from hdpzoo.engine.seating import HEADER, SCRATCH_SLOTS, Seating, set_offsets
from hdpzoo.engine.sweep import BLOCKED, MOVES, SPLIT_MERGE, Workspace, run_sweeps
from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.kernels.seeding import seed_partition
from hdpzoo.kernels.tallies import count_pass
from hdpzoo.kernels.team import ROWS_PER_THREAD, Team, cut

MAX_CLUSTERS = 5000
SETTLING_SWEEPS = 30
TINY = 1e-300


class Problem(NamedTuple):
    """Checked data, and the model for them."""

    product: Product
    values: np.ndarray  # (row, column)
    groups: np.ndarray | None  # each row's group, for a hierarchical mixture
    n_groups: int
    hyperparameters: Mapping[str, Hyperparameter]
    n_atoms: int = 0  # the most that are drawn at once

    @property
    def codes(self) -> np.ndarray:
        """Each row's group, which in a plain mixture is 0."""
        return np.zeros(len(self.values), np.int64) if self.groups is None else self.groups

    @property
    def moves(self) -> dict[str, float]:
        return dict(list(MOVES.items())[: 3 if self.groups is None else 4])

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @property
    def n_units(self) -> int:
        return self.n_rows

    @property
    def fewest_rows(self) -> int:
        return 500

    def take(self, units: np.ndarray) -> Self:
        groups = None if self.groups is None else self.groups[units]
        return self._replace(values=self.values[units], groups=groups)

    def seeded(
        self, n_clusters: int, rng: Generator, team: Team, may_merge: bool = True
    ) -> "MixtureChain":
        labels = seed_partition(self.values, min(n_clusters, MAX_CLUSTERS // 2), rng)
        chain = MixtureChain(self, labels, rng, team)
        if self.product.learned:
            # A base measure that has not yet learned the clusters' scale would dissolve them.
            chain.draw_parameters(SETTLING_SWEEPS)
            # So would a wide table's, unless the pieces of one cluster can merge first.
            chain.draw_parameters(SETTLING_SWEEPS, split_merges=may_merge * chain.n_clusters / 2)
        return chain

    def continued(self, earlier: "MixtureChain", rng: Generator, team: Team) -> "MixtureChain":
        return MixtureChain.from_draw(self, earlier.draw(), rng, team)


class Draw(NamedTuple):
    """A random measure and the hyperparameters, which are all that a chain needs to go on."""

    weights: np.ndarray  # (group, atom), then a row for the top level
    values: Mapping[str, np.ndarray]  # each parameter, by atom, and each hyperparameter


class MixtureChain(MarkovChain):
    """A chain that starts from `labels`, which have no gap."""

    def __init__(self, problem: Problem, labels: np.ndarray, rng: Generator, team: Team) -> None:
        n_rows, n_groups = len(problem.values), problem.n_groups
        n_slots = max(min(n_rows + 1, MAX_CLUSTERS) + 1 + SCRATCH_SLOTS, problem.n_atoms)
        super().__init__(problem.moves, n_rows)
        self.problem, self.rng, self.team = problem, rng, team
        self.components = Components(problem.product, problem.values, n_slots)
        blocks, self._prices = self.components.blocks, Prices(self.components)
        is_uncollapsed = blocks["log_importance"] > 0
        self.uncollapsed = blocks[is_uncollapsed] if is_uncollapsed.any() else None
        lists = np.empty((5, n_rows + 1), dtype=np.int64)
        self._work = Workspace(self.rates, self.tallies, np.empty(2 * n_slots), lists)

        groups = problem.codes
        counts = np.zeros((n_slots, n_groups), dtype=np.int32)
        tallies = np.bincount(labels * n_groups + groups)
        counts.ravel()[: len(tallies)] = tallies
        sizes = np.bincount(labels, minlength=n_slots)
        header = np.zeros(1, dtype=HEADER)
        self.state = header[0]
        self.state["n_clusters"] = labels.max() + 1
        self.state["is_hierarchical"] = problem.groups is not None
        for name, hyperparameter in problem.hyperparameters.items():
            self.state[name] = hyperparameter.start
        log_masses = np.log(np.maximum(sizes, 1) / (n_rows + 1))
        self.seating = Seating(header, labels, groups, counts, sizes, np.zeros(n_slots), log_masses)
        parts = cut(n_rows, min(self.team.size, n_rows // ROWS_PER_THREAD or 1))
        self._parts = [(rows, self.components.share(rows)) for rows in parts if len(parts) > 1]

        self.franchise = None
        if problem.groups is not None:
            group_sizes = np.bincount(groups, minlength=n_groups)
            self.franchise = Franchise(
                members=np.argsort(groups, kind="stable"),
                starts=np.r_[0, np.cumsum(group_sizes)],
                sorted_sizes=np.sort(group_sizes),
                table_counts=np.zeros(n_slots, np.int64),
            )
        second = "discount" if problem.groups is None else "group_concentration"
        known = problem.hyperparameters
        self._priors = known["concentration"].prior, known[second].prior
        components.tally(blocks, self.n_clusters + 1, labels)

    @classmethod
    def from_draw(cls, problem: Problem, draw: Draw, rng: Generator, team: Team) -> Self:
        """A chain whose labels and missing cells are drawn given `draw`."""
        n_given = draw.weights.shape[1]
        given = Components(problem.product, problem.values, n_given)
        given.load(draw.values, n_given)
        labels = np.empty(len(problem.values), np.int64)
        log_weights = np.log(np.maximum(draw.weights, TINY), order="C")
        draw_labels(given.blocks, log_weights[: problem.n_groups], problem.codes, labels, rng)
        is_occupied = np.bincount(labels, minlength=n_given) > 0
        chain = cls(problem, (np.cumsum(is_occupied) - 1)[labels], rng, team)

        seating, blocks, n_clusters = chain.seating, chain.components.blocks, chain.n_clusters
        parameters = {name: draw.values[name][is_occupied] for name in problem.product.parameters}
        chain.components.load({**draw.values, **parameters}, n_clusters)
        for name in problem.hyperparameters:
            chain.state[name] = draw.values[name]
        masses = draw.weights[-1, is_occupied]
        seating.log_masses[: n_clusters + 1] = np.log(np.maximum([*masses, 1 - sum(masses)], TINY))
        components.complete(blocks, n_clusters, seating.labels, rng)
        components.tally(blocks, n_clusters + 1, seating.labels)
        return chain

    def draw(self) -> Draw:
        """Atoms drawn given the labels, with their expected weights."""
        seating, n_clusters = self.seating, self.n_clusters
        self.draw_parameters(1)
        by_group = seating.counts[:n_clusters].T + seating.offsets[:n_clusters]
        weights = np.vstack([by_group, np.exp(seating.log_masses[:n_clusters])])
        hyperparameters = {name: self.state[name] for name in self.problem.hyperparameters}
        return Draw(weights, self.components.variables(n_clusters) | hyperparameters)

    @property
    def n_clusters(self) -> int:
        return int(self.state["n_clusters"])

    def score(self) -> float:
        """The log likelihood of a draw with the labels summed out, less half for each parameter."""
        blocks, n_rows, n_clusters = self.components.blocks, self.problem.n_rows, self.n_clusters
        self.draw_parameters(1)
        total = -n_clusters * (1 + blocks["n_statistics"].sum()) / 2
        for start in range(0, n_rows, TILE):
            tile = np.empty((n_clusters, min(TILE, n_rows - start)))
            components.log_likelihood(blocks, start, tile)
            total += logsumexp(tile.T, axis=1, b=self.seating.sizes[:n_clusters] / n_rows).sum()
        return float(total)

    def set_values(self, values: np.ndarray) -> None:
        """Put other (row, column) values, with the same holes, under the present labels.

        Latent cells are drawn given the atoms, so those must be the ones that the values came from.
        """
        product, blocks = self.problem.product, self.components.blocks
        values = product.check(values, "values")
        parts = [block.read(values) for block in product.blocks]
        pairs = list(zip(parts, self.components.arrays, strict=True))
        if not all(np.array_equal(np.isnan(part), np.isnan(own.values)) for part, own in pairs):
            raise ValueError("`values` must keep its shape, and its missing cells their places.")
        for part, arrays in pairs:
            arrays.values[:] = part
            np.copyto(arrays.rows, part, where=~np.isnan(part))
        components.complete(blocks, self.n_clusters, self.seating.labels, self.rng)
        components.tally(blocks, self.n_clusters + 1, self.seating.labels)

    def prices(self) -> list[float]:
        prices, n_clusters = self._prices, self.n_clusters
        blocked = prices.blocked(self.problem.n_rows, n_clusters)
        blocked += 15 * self.problem.n_groups * n_clusters / self.problem.n_rows
        table = (3 * n_clusters * prices.refresh + 10 * ROWS_PER_MOVE) / SET_UP
        return [blocked, prices.collapsed(n_clusters), prices.allocation, table]

    def draw_parameters(self, n_sweeps: int, split_merges: float = 0.0) -> None:
        """Make sweeps that leave the labels alone, but for so many `split_merges` in each."""
        rates = split_merges * (np.arange(len(self.rates)) == SPLIT_MERGE)
        idle = {"rates": rates, "tallies": self.tallies.copy()}
        self._run(self._work._replace(**idle), n_sweeps, True)

    def run(self, n_sweeps: int) -> None:
        if not (self._parts and n_sweeps):
            return self._run(self._work, n_sweeps, True)
        set_offsets(self.seating)
        for _ in range(n_sweeps):
            self._blocked_gibbs_in_threads()
            self._run(self._work, 1, False)

    def _blocked_gibbs_in_threads(self) -> None:
        seating, n_rows, n_clusters = self.seating, self.problem.n_rows, self.n_clusters
        draw_atoms(seating, self.components.blocks, self.rng)
        move = partial(update_rows, seating, draw_auxiliaries(seating, self.rng), True)
        blocks = np.stack([part.blocks for _, part in self._parts])
        ranges = [(rows.start, rows.stop) for rows, _ in self._parts]
        counts = np.empty((len(ranges), n_clusters, self.problem.n_groups), np.int32)
        changes = self.team.map(move, blocks, ranges, counts, self.team.rngs[: len(ranges)])
        count_pass(self.tallies[BLOCKED], n_rows, sum(changes), n_rows)
        seating.counts[:n_clusters], seating.sizes[:n_clusters] = counts.sum(0), counts.sum((0, 2))
        components.pool(self.components.blocks, n_clusters + 1, blocks)

    def _run(self, work: Workspace, n_sweeps: int, is_whole: bool) -> None:
        model = self.components.blocks, self.uncollapsed, self.franchise, self._priors
        run_sweeps(self.seating, *model, work, n_sweeps, is_whole, self.rng)
        if self.state["is_full"]:
            raise ValueError(
                f"The mixture has reached its limit of {MAX_CLUSTERS} clusters. Lower the "
                "concentration or the discount, or widen the family's prior."
            )
