"""One Markov chain over partitions: its memory, and the ways to start it."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.bulk import Bulk, draw_labels, log_densities
from hdpzoo.engine.franchise import Franchise
from hdpzoo.engine.seating import HEADER, SCRATCH_SLOTS, Seating, set_offsets
from hdpzoo.engine.sweep import Moves, Workspace, run_sweeps, visit_atoms
from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.kernels.seeding import seed_partition
from hdpzoo.kernels.team import Team

MAX_CLUSTERS = 5000
SETTLING_VISITS = 30
OUTLIERS = 400
TINY = 1e-300


class Problem(NamedTuple):
    """Checked data, and the model for them."""

    product: Product
    values: np.ndarray  # (row, column)
    groups: np.ndarray | None  # each row's group, for a hierarchical mixture
    n_groups: int
    hyperparameters: Mapping[str, Hyperparameter]

    @property
    def codes(self) -> np.ndarray:
        """Each row's group, which in a plain mixture is 0."""
        return np.zeros(len(self.values), np.int64) if self.groups is None else self.groups

    def subsample(self, n_rows: int, rng: Generator) -> "Problem":
        """The same model for at most `n_rows` random rows."""
        rows = np.sort(rng.choice(len(self.values), min(n_rows, len(self.values)), replace=False))
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(values=self.values[rows], groups=groups)


class Draw(NamedTuple):
    """A random measure and the hyperparameters, which are all that a chain needs to go on."""

    weights: np.ndarray  # (group, atom), then a row for the top level
    values: Mapping[str, np.ndarray]  # each parameter, by atom, and each hyperparameter


class MixtureChain:
    """A chain that starts from `labels`, which have no gap, with room to draw `n_atoms` atoms."""

    def __init__(
        self, problem: Problem, labels: np.ndarray, rng: Generator, n_atoms: int = 0
    ) -> None:
        n_rows, n_groups = len(problem.values), problem.n_groups
        n_slots = max(min(n_rows + 1, MAX_CLUSTERS) + 1 + SCRATCH_SLOTS, n_atoms)
        self.problem, self.rng = problem, rng
        self.components = Components(problem.product, problem.values, n_slots)
        self.work = Workspace(
            np.empty((n_slots + 1) * (TILE + 1)),
            np.empty((5, n_rows + 1), dtype=np.int64),
            np.empty(0, np.int64),
        )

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
        offsets, anchors = np.zeros(n_slots), np.zeros(n_slots, np.int64)
        self.seating = Seating(header, labels, groups, counts, sizes, offsets, log_masses, anchors)
        self._bulk: Bulk | None = None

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
        components.tally(self.components.blocks, self.n_clusters + 1, labels)

    @classmethod
    def seeded(cls, problem: Problem, n_clusters: int, rng: Generator, n_atoms: int = 0) -> Self:
        """A chain that starts from `n_clusters` compact clusters."""
        labels = seed_partition(problem.values, min(n_clusters, MAX_CLUSTERS // 2), rng)
        chain = cls(problem, labels, rng, n_atoms)
        # A base measure that has not yet learned their scale would dissolve them at once.
        for _ in range(SETTLING_VISITS if problem.product.learned else 0):
            visit_atoms(chain.seating, chain.components.blocks, False, chain.work.floats, rng)
        return chain

    @classmethod
    def from_draw(cls, problem: Problem, draw: Draw, rng: Generator, n_atoms: int = 0) -> Self:
        """A chain whose labels and missing cells are drawn given `draw`."""
        n_given = draw.weights.shape[1]
        given = Components(problem.product, problem.values, n_given)
        given.load(draw.values, n_given)
        labels = np.empty(len(problem.values), np.int64)
        log_weights = np.log(np.maximum(draw.weights, TINY), order="C")
        draw_labels(given.blocks, log_weights[: problem.n_groups], problem.codes, labels, rng)
        is_occupied = np.bincount(labels, minlength=n_given) > 0
        chain = cls(problem, (np.cumsum(is_occupied) - 1)[labels], rng, n_atoms)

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
        set_offsets(seating)
        visit_atoms(seating, self.components.blocks, False, self.work.floats, self.rng)
        by_group = seating.counts[:n_clusters].T + seating.offsets[:n_clusters]
        weights = np.vstack([by_group, np.exp(seating.log_masses[:n_clusters])])
        hyperparameters = {name: self.state[name] for name in self.problem.hyperparameters}
        return Draw(weights, self.components.variables(n_clusters) | hyperparameters)

    @property
    def n_clusters(self) -> int:
        return int(self.state["n_clusters"])

    @property
    def shares(self) -> np.ndarray:
        """Each cluster's share of the rows."""
        return self.seating.sizes[: self.n_clusters] / len(self.seating.labels)

    def log_densities(self) -> np.ndarray:
        """Each row's log density under atoms drawn given the labels, with the labels summed out."""
        blocks = self.components.blocks
        visit_atoms(self.seating, blocks, False, self.work.floats, self.rng)
        return log_densities(blocks, np.log(self.shares)[None], len(self.seating.labels))

    def _outliers(self) -> np.ndarray:
        """The least probable rows. In large data, small clusters form and dissolve among these."""
        densities = self.log_densities()
        count = min(OUTLIERS, len(densities))
        return np.sort(np.argpartition(densities, count - 1)[:count])

    def run(self, moves: Moves, n_sweeps: int, team: Team | None = None) -> None:
        """Make `n_sweeps` sweeps. A chain keeps the first `team` that it is given."""
        if moves.in_bulk and not self._bulk:
            self._bulk = Bulk(self.components, len(self.seating.labels), team or Team(self.rng))
            self.work = self.work._replace(outliers=self._outliers())
        fixed = self.seating, self.components.blocks, self.franchise, self._priors, moves, self.work
        if moves.in_bulk and self._bulk:
            set_offsets(self.seating)
            for _ in range(n_sweeps):
                self._bulk.run(self.seating, self.rng)
                run_sweeps(*fixed, 1, self.rng)
        else:
            run_sweeps(*fixed, n_sweeps, self.rng)
        if self.state["is_full"]:
            raise ValueError(
                f"The mixture has reached its limit of {MAX_CLUSTERS} clusters. Lower the "
                "concentration or the discount, or widen the family's prior."
            )
