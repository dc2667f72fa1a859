"""One Markov chain over paths: its memory, its start, and its mix of moves."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.kernels.jit import compiled
from hdpzoo.kernels.seeding import seed_partition
from hdpzoo.kernels.team import Team
from hdpzoo.models.hmm.franchise import Priors, update_franchise
from hdpzoo.models.hmm.lanes import padded
from hdpzoo.models.hmm.last_draw import LastDraw
from hdpzoo.models.hmm.path import (
    HEADER,
    MAX_STATES,
    N_SLOTS,
    Path,
    close_holes,
    log_probability,
    tidy,
)
from hdpzoo.models.hmm.shares import Shares
from hdpzoo.models.hmm.single_steps import update_step
from hdpzoo.models.hmm.split_merge import Halves, split_merge
from hdpzoo.models.hmm.whole_paths import Transitions, draw_steps, update_path

BLOCK = 16_384
EARLIEST_CHECKPOINT = 1024
FEWEST_STEPS_PER_THREAD = 10_000


class Problem(NamedTuple):
    """Checked data, and the model for them."""

    product: Product
    values: np.ndarray  # (step, column)
    first: np.ndarray  # whether each step begins a sequence
    hyperparameters: Mapping[str, Hyperparameter]


class Moves(NamedTuple):
    """What one sweep does. It may not depend on the path once warm-up is over."""

    width: int  # the states that a whole path is drawn among; zero for no such move
    single_steps: int
    split_merges: int
    block: int = BLOCK
    shares: int = 1  # the threads among which the whole path is divided
    checkpoint: int = EARLIEST_CHECKPOINT  # where a poor split may first be given up


def default_moves(n_steps: int, n_states: float, threads: int = 1) -> Moves:
    """A mix of moves for a posterior with about `n_states` states.

    On large data the single steps and the splits, which threads cannot share, each take a few
    percent of a sweep.
    """
    width = padded(min(int(1.25 * n_states) + 3, MAX_STATES))
    return Moves(
        width=width,
        single_steps=min(
            n_steps, 100 + int(20 * n_states) + min(n_steps // 32, 500 + n_steps // 256)
        ),
        split_merges=1 + int(2 * n_states),
        shares=max(min(threads, n_steps // FEWEST_STEPS_PER_THREAD), 1),
        checkpoint=max(n_steps * width // 3000, EARLIEST_CHECKPOINT),
    )


def chain_bytes(product: Product, n_steps: int, width: int, threads: int = 1) -> int:
    """The most memory that a chain takes, if whole paths range over `width` states."""
    layouts, shares = [b.layout for b in product.blocks], default_moves(n_steps, 1, threads).shares
    cells = 2 * len(product.schema.columns) + sum(layout.n_extra for layout in layouts)
    slot = N_SLOTS + sum(layout.n_statistics + layout.n_cached for layout in layouts)
    # Seeding, or the last stage of the burn-in, takes up to twice what the chain then keeps.
    by_step = 3 * (2 + cells)
    return 8 * (
        n_steps * by_step + shares * min(n_steps, BLOCK) * width + (2 + shares) * N_SLOTS * slot
    )


@compiled
def _run_sweeps(
    path: Path,
    blocks: np.ndarray,
    priors: Priors,
    moves: Moves,
    halves: Halves,
    n_sweeps: int,
    rng: Generator,
) -> None:
    state, n_steps, scratch = path.header[0], path.labels.size, np.empty(N_SLOTS)
    for _ in range(n_sweeps):
        if state.n_states > MAX_STATES:
            break
        if moves.width:
            update_path(path, blocks, moves.width, moves.block, rng)
        for _ in range(moves.single_steps):
            update_step(path, blocks, state.next_step, scratch, rng)
            state.next_step = (state.next_step + 1) % n_steps
        for _ in range(moves.split_merges):
            split_merge(path, blocks, halves, moves.checkpoint, rng)
        for k in range(state.n_states):
            if path.sizes[k] == 0:
                close_holes(path, blocks)
                break
        update_franchise(path, priors, rng)


class HmmChain:
    """A chain's memory. `seed`, `take_over` or `resume` gives it its first path."""

    def __init__(self, problem: Problem, rng: Generator, team: Team | None = None) -> None:
        self.problem, self.rng, self.team = problem, rng, team or Team(rng)
        self.components = Components(problem.product, problem.values, N_SLOTS)
        self.path = Path(
            header=np.zeros(1, dtype=HEADER),
            labels=np.zeros(len(problem.values), np.int64),
            first=np.r_[problem.first, True],
            counts=np.zeros((N_SLOTS, N_SLOTS), np.int32),
            exits=np.zeros(N_SLOTS, np.int64),
            starts=np.zeros(N_SLOTS, np.int64),
            sizes=np.zeros(N_SLOTS, np.int64),
            masses=np.zeros(N_SLOTS),
        )
        self.state = self.path.header[0]
        for name, hyperparameter in problem.hyperparameters.items():
            self.state[name] = hyperparameter.start
        self._halves = Halves.allocate(len(problem.values), N_SLOTS)
        self._priors = Priors(*(problem.hyperparameters[name].prior for name in Priors._fields))
        self._shares = Shares(self.path, self.components, self.team)

    def seed(self, n_states: int) -> Self:
        """Start from about `n_states` states."""
        labels = seed_partition(self.problem.values, min(n_states, MAX_STATES // 2), self.rng)
        self.path.labels[:], self.state["n_states"] = labels, labels.max() + 1
        self.path.masses[:] = 1 / (self.n_states + 1)
        self.state["log_leftover"] = -np.log(self.n_states + 1)
        tidy(self.path, self.components.blocks)
        return self

    def take_over(self, other: "HmmChain") -> Self:
        """Start from the emissions and transitions of a chain on other steps."""
        for name in ("header", "counts", "masses"):
            getattr(self.path, name)[:] = getattr(other.path, name)
        for own, given in zip(self.components.arrays, other.components.arrays, strict=True):
            own.records[:], own.prior[:] = given.records, given.prior
        self.path.labels[:] = other.path.masses[: other.n_states].argmax()
        self.state["next_step"] = 0
        self.run(self.moves(2 * other.n_states)._replace(single_steps=0, split_merges=0), 1)
        return self

    def resume(self, last: LastDraw, block: int = BLOCK) -> Self:
        """Start from a path that is drawn given a stored draw's parameters."""
        path, blocks, n_atoms = self.path, self.components.blocks, len(last.masses)
        self.components.load(last.emissions, n_atoms)
        path.masses[:n_atoms], self.state["n_states"] = last.masses, n_atoms
        self.state["next_step"] = self.rng.integers(len(path.labels))
        for name, value in last.header.items():
            self.state[name] = value
        # The first pass gives each block of the second its neighbours.
        for _ in range(1 + (len(path.labels) > block)):
            transitions = Transitions(last.transitions, n_atoms)
            draw_steps(path, blocks, (0, len(path.labels)), transitions, block, self.rng)
        close_holes(path, blocks)
        self._check_room()
        if not np.isfinite(log_probability(path, blocks)):
            raise ValueError("This run cannot be continued: its last draw is outside the prior.")
        return self

    @property
    def n_states(self) -> int:
        return int(self.state["n_states"])

    def moves(self, n_states: float) -> Moves:
        """The default moves, if the posterior has about `n_states` states."""
        return default_moves(len(self.path.labels), n_states, self.team.size)

    def run(self, moves: Moves, n_sweeps: int) -> None:
        """Make `n_sweeps` sweeps."""
        if moves.shares == 1:
            self._run_alone(moves, n_sweeps)
            return
        for _ in range(n_sweeps):
            self._shares.update_path(moves.shares, moves.width, moves.block, self.rng)
            self._run_alone(moves._replace(width=0), 1)

    def _run_alone(self, moves: Moves, n_sweeps: int) -> None:
        blocks = self.components.blocks
        _run_sweeps(self.path, blocks, self._priors, moves, self._halves, n_sweeps, self.rng)
        self._check_room()

    def _check_room(self) -> None:
        if self.n_states > MAX_STATES:
            raise ValueError(
                f"The model has reached its limit of {MAX_STATES} states. If the series drifts, "
                "model its differences; or lower the concentration, or widen the family's prior."
            )
