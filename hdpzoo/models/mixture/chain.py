"""One Markov chain over partitions: its memory, its start, and its mix of moves."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.graph.sampler import Hyperparameter
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.seeding import seed_partition
from hdpzoo.models.mixture.franchise import Franchise
from hdpzoo.models.mixture.gibbs import conditional_gibbs
from hdpzoo.models.mixture.seating import HEADER, SCRATCH_SLOTS, Seating, set_offsets
from hdpzoo.models.mixture.sweep import Moves, Workspace, run_sweeps, visit_atoms

MAX_CLUSTERS = 5000
SETTLING_VISITS = 30


class Problem(NamedTuple):
    """Checked data, and the model for them."""

    product: Product
    values: np.ndarray  # (row, column)
    groups: np.ndarray | None  # each row's group, for a hierarchical mixture
    n_groups: int
    hyperparameters: Mapping[str, Hyperparameter]

    def subsample(self, n_rows: int, rng: Generator) -> tuple["Problem", np.ndarray]:
        """The same model for at most `n_rows` random rows, and their positions."""
        rows = np.sort(rng.choice(len(self.values), min(n_rows, len(self.values)), replace=False))
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(values=self.values[rows], groups=groups), rows


def default_moves(problem: Problem, n_clusters: int) -> Moves:
    """A mix of moves for a posterior with about `n_clusters` clusters."""
    n_rows = len(problem.values)
    needs_atoms = np.isnan(problem.values).any() or any(
        block.layout.latent or block.layout.learned for block in problem.product.blocks
    )
    # Given the atoms, a row costs a fraction as much, and in large clusters it moves as freely.
    collapsed_rows = min(n_rows, 12_000 // (n_clusters + 4) + n_rows // 64)
    return Moves(
        collapsed_rows=collapsed_rows,
        split_merges=1 + min(n_clusters // 3, 30_000 // n_rows),
        tables=2 + n_rows // 1000,
        conditional_every=1 if needs_atoms or collapsed_rows < n_rows else 50,
        conditional=True,
    )


def sweep_cost(problem: Problem, moves: Moves, shares: np.ndarray) -> float:
    """Roughly how many nanoseconds a sweep takes, when the clusters hold these shares of the rows.

    It counts work and never reads a clock, so that a seed fixes a run.
    """
    size = 1.3 + sum(block.layout.n_statistics for block in problem.product.blocks) / 15
    given_atoms = (15 + len(shares)) / moves.conditional_every
    splits = 35 * moves.split_merges * (shares**3).sum()
    collapsed = moves.collapsed_rows * (30 + 5 * len(shares))
    return float(size * (len(problem.values) * (given_atoms + splits) + collapsed))


class MixtureChain:
    """A chain that starts from `labels`, which have no gap, with room to draw `n_atoms` atoms."""

    def __init__(
        self, problem: Problem, labels: np.ndarray, rng: Generator, n_atoms: int = 0
    ) -> None:
        n_rows, n_groups = len(problem.values), problem.n_groups
        n_slots = max(min(n_rows + 1, MAX_CLUSTERS) + 1 + SCRATCH_SLOTS, n_atoms)
        self.rng = rng
        self.components = Components(problem.product, problem.values, n_slots)
        self.work = Workspace(
            np.empty((n_slots + 1) * (TILE + 1)), np.empty((5, n_rows + 1), dtype=np.int64)
        )

        groups = np.zeros(n_rows, np.int64) if problem.groups is None else problem.groups
        counts = np.zeros((n_slots, n_groups), dtype=np.int32)
        np.add.at(counts, (labels, groups), 1)
        sizes = np.bincount(labels, minlength=n_slots)
        header = np.zeros(1, dtype=HEADER)
        self.state = header[0]
        self.state["n_clusters"] = labels.max() + 1
        self.state["is_hierarchical"] = problem.groups is not None
        for name, hyperparameter in problem.hyperparameters.items():
            self.state[name] = hyperparameter.start
        log_masses = np.log(np.maximum(sizes, 1) / (n_rows + 1))
        self.seating = Seating(header, labels, groups, counts, sizes, np.zeros(n_slots), log_masses)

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

    def grown(self, problem: Problem, rows: np.ndarray, n_atoms: int) -> Self:
        """A chain on all of `problem`, given this one on its `rows`."""
        labels = self.rng.choice(self.seating.labels, len(problem.values))
        labels[rows] = self.seating.labels
        chain, n_clusters = type(self)(problem, labels, self.rng, n_atoms), self.n_clusters
        for name in problem.hyperparameters:
            chain.state[name] = self.state[name]
        visit_atoms(self.seating, self.components.blocks, False, self.work.floats, self.rng)
        for old, new in zip(self.components.arrays, chain.components.arrays, strict=True):
            new.prior[:] = old.prior
            new.atoms[:n_clusters] = old.atoms[:n_clusters]
            new.records[: n_clusters + 1] = old.records[: n_clusters + 1]
        blocks = chain.components.blocks
        set_offsets(chain.seating)
        conditional_gibbs(chain.seating, blocks, chain.work.floats, self.rng)
        components.complete(blocks, n_clusters, labels, self.rng)
        components.tally(blocks, n_clusters + 1, labels)
        return chain

    @property
    def n_clusters(self) -> int:
        return int(self.state["n_clusters"])

    @property
    def shares(self) -> np.ndarray:
        """Each cluster's share of the rows."""
        return self.seating.sizes[: self.n_clusters] / len(self.seating.labels)

    def run(self, moves: Moves, n_sweeps: int) -> None:
        """Make `n_sweeps` sweeps."""
        blocks = self.components.blocks
        run_sweeps(
            self.seating, blocks, self.franchise, self._priors, moves, self.work, n_sweeps, self.rng
        )
        if self.state["is_full"]:
            raise ValueError(
                f"The mixture has reached its limit of {MAX_CLUSTERS} clusters. Lower the "
                "concentration or the discount, or widen the family's prior."
            )
