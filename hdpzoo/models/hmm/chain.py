"""One Markov chain over paths: its memory, its start, and its mix of moves."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.graph.sampler import Hyperparameter
from hdpzoo.kernels.draws import draw_below
from hdpzoo.kernels.jit import compiled
from hdpzoo.kernels.seeding import seed_partition
from hdpzoo.models.hmm.franchise import Priors, update_franchise
from hdpzoo.models.hmm.lanes import padded
from hdpzoo.models.hmm.path import HEADER, MAX_STATES, N_SLOTS, Path, tidy
from hdpzoo.models.hmm.single_steps import update_step
from hdpzoo.models.hmm.split_merge import Halves, split_merge
from hdpzoo.models.hmm.whole_paths import update_path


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
    block: int = 16_384


def default_moves(n_steps: int, n_states: float) -> Moves:
    """A mix of moves for a posterior with about `n_states` states."""
    return Moves(
        width=padded(min(int(1.25 * n_states) + 3, MAX_STATES)),
        single_steps=min(n_steps, 100 + int(20 * n_states) + n_steps // 32),
        split_merges=1 + int(2 * n_states),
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
        offset = draw_below(n_steps, rng)
        for i in range(moves.single_steps):
            update_step(path, blocks, (offset + i) % n_steps, scratch, rng)
        for _ in range(moves.split_merges):
            split_merge(path, blocks, halves, rng)
        for k in range(state.n_states):
            if path.sizes[k] == 0:
                tidy(path, blocks)
                break
        update_franchise(path, priors, rng)


class HmmChain:
    """A chain that starts from about `start` states, or from those of a chain on other steps."""

    def __init__(self, problem: Problem, start: "int | HmmChain", rng: Generator) -> None:
        self.rng = rng
        self.components = Components(problem.product, problem.values, N_SLOTS)
        n_seeds = 1 if isinstance(start, HmmChain) else min(start, MAX_STATES // 2)
        labels = seed_partition(problem.values, n_seeds, rng)
        header = np.zeros(1, dtype=HEADER)
        self.state = header[0]
        self.state["n_states"] = labels.max() + 1
        self.state["log_leftover"] = -np.log(self.n_states + 1)
        for name, hyperparameter in problem.hyperparameters.items():
            self.state[name] = hyperparameter.start
        self.path = Path(
            header=header,
            labels=labels,
            first=np.r_[problem.first, True],
            counts=np.zeros((N_SLOTS, N_SLOTS), np.int32),
            exits=np.zeros(N_SLOTS, np.int64),
            starts=np.zeros(N_SLOTS, np.int64),
            sizes=np.zeros(N_SLOTS, np.int64),
            masses=np.full(N_SLOTS, 1 / (self.n_states + 1)),
        )
        self._priors = Priors(*(problem.hyperparameters[name].prior for name in Priors._fields))
        self._halves = Halves.allocate(len(labels), N_SLOTS)
        if isinstance(start, HmmChain):
            self._take_over(start)
        else:
            tidy(self.path, self.components.blocks)

    def _take_over(self, other: "HmmChain") -> None:
        """Draw a path from the other chain's posterior of the emissions and transitions."""
        for name in ("header", "counts", "masses"):
            getattr(self.path, name)[:] = getattr(other.path, name)
        for own, given in zip(self.components.arrays, other.components.arrays, strict=True):
            own.records[:], own.prior[:] = given.records, given.prior
        self.path.labels[:] = other.path.masses[: other.n_states].argmax()
        moves = default_moves(len(self.path.labels), 2 * other.n_states)
        self.run(moves._replace(single_steps=0, split_merges=0), 1)

    @property
    def n_states(self) -> int:
        return int(self.state["n_states"])

    def run(self, moves: Moves, n_sweeps: int) -> None:
        """Make `n_sweeps` sweeps."""
        blocks = self.components.blocks
        _run_sweeps(self.path, blocks, self._priors, moves, self._halves, n_sweeps, self.rng)
        if self.n_states > MAX_STATES:
            raise ValueError(
                f"The model has reached its limit of {MAX_STATES} states. If the series drifts, "
                "model its differences; or lower the concentration, or widen the family's prior."
            )
