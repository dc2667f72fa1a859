"""One Markov chain over paths: its memory, its start, and its mix of moves."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from hdpzoo.data.sequences import first_of_rows
from hdpzoo.engine.prices import Prices
from hdpzoo.engine.schedule import MarkovChain
from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels.hyperparameters import Hyperparameter
from hdpzoo.kernels.jit import compiled
from hdpzoo.kernels.seeding import seed_partition
from hdpzoo.kernels.tallies import count_pass, count_proposal, draw_attempts
from hdpzoo.kernels.team import ROWS_PER_THREAD, Team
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
from hdpzoo.models.hmm.single_steps import update_step
from hdpzoo.models.hmm.split_merge import Halves, split_merge
from hdpzoo.models.hmm.threads import PathInParts
from hdpzoo.models.hmm.whole_paths import Transitions, draw_steps, update_path

BLOCK = 16_384
EARLIEST_CHECKPOINT = 1024
WINDOW = 100  # the consecutive steps in which a start takes in the data
# Each move's attempts per sweep, until warm-up knows better.
MOVES = {"whole_path": 1.0, "single_step": 0.05, "split_merge": 4.0}
WHOLE_PATH, SINGLE_STEP, SPLIT_MERGE = range(3)


class Problem(NamedTuple):
    """Checked data, and the model for them."""

    product: Product
    values: np.ndarray  # (step, column)
    first: np.ndarray  # whether each step begins a sequence
    hyperparameters: Mapping[str, Hyperparameter]

    @property
    def moves(self) -> dict[str, float]:
        """Splits and merges need every emission to be summed out."""
        is_conjugate = not any(block.family.kernels.log_importance for block in self.product.blocks)
        return dict(list(MOVES.items())[: SPLIT_MERGE + is_conjugate])

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @property
    def n_units(self) -> int:
        return len(self.values) // WINDOW

    @property
    def fewest_rows(self) -> int:
        return 10 * WINDOW

    def take(self, units: np.ndarray) -> Self:
        rows = (units[:, None] * WINDOW + np.arange(WINDOW)).ravel()
        return self._replace(values=self.values[rows], first=first_of_rows(self.first, rows))

    def seeded(self, n_clusters: int, rng: Generator, team: Team) -> "HmmChain":
        return HmmChain(self, rng, team).seed(n_clusters)

    def continued(self, earlier: "HmmChain", rng: Generator, team: Team) -> "HmmChain":
        return HmmChain(self, rng, team).take_over(earlier)


class Reach(NamedTuple):
    """How far the moves go. It may not depend on the path once warm-up is over."""

    width: int  # the states that a whole path is drawn among
    block: int = BLOCK  # the steps that are drawn at once
    parts: int = 1  # the threads among which the whole path is divided
    checkpoint: int = EARLIEST_CHECKPOINT  # where a poor split may first be given up


def reach_for(n_steps: int, n_states: float, threads: int = 1) -> Reach:
    """That for a posterior with about `n_states` states."""
    width = padded(min(int(1.25 * n_states) + 3, MAX_STATES))
    parts = max(min(threads, n_steps // ROWS_PER_THREAD), 1)
    return Reach(width, BLOCK, parts, max(n_steps * width // 3000, EARLIEST_CHECKPOINT))


def chain_bytes(product: Product, n_steps: int, width: int, threads: int = 1) -> int:
    """The most memory that a chain takes, if whole paths range over `width` states."""
    layouts, parts = [b.layout for b in product.blocks], reach_for(n_steps, 1, threads).parts
    cells = 2 * sum(len(block.positions) for block in product.blocks)
    slot = N_SLOTS + sum(layout.n_statistics + layout.n_cached for layout in layouts)
    # Seeding, or the last stage of a start, takes up to twice what the chain then keeps.
    by_step = 3 * (2 + cells)
    return 8 * (
        n_steps * by_step + parts * min(n_steps, BLOCK) * width + (2 + parts) * N_SLOTS * slot
    )


@compiled
def _run_sweeps(
    path: Path,
    blocks: np.ndarray,
    priors: Priors,
    reach: Reach,
    halves: Halves,
    rates: np.ndarray,
    tallies: np.ndarray,
    n_sweeps: int,
    rng: Generator,
) -> None:
    state, n_steps, scratch = path.header[0], path.labels.size, np.empty(N_SLOTS)
    for _ in range(n_sweeps):
        if state.n_states > MAX_STATES:
            break
        if rates[WHOLE_PATH] and reach.parts == 1:
            n_changed = update_path(path, blocks, reach.width, reach.block, rng)
            count_pass(tallies[WHOLE_PATH], n_steps, n_changed, n_steps)
        n_visits, n_changed = draw_attempts(rates[SINGLE_STEP] * n_steps, rng), 0
        for _ in range(n_visits):
            n_changed += update_step(path, blocks, state.next_step, scratch, rng)
            state.next_step = (state.next_step + 1) % n_steps
        count_pass(tallies[SINGLE_STEP], n_visits, n_changed, n_steps)
        for _ in range(draw_attempts(rates[SPLIT_MERGE], rng) if rates.size > SPLIT_MERGE else 0):
            n_visits, n_changed = split_merge(path, blocks, halves, reach.checkpoint, rng)
            count_proposal(tallies[SPLIT_MERGE], n_visits, n_changed)
        for k in range(state.n_states):
            if path.sizes[k] == 0:
                close_holes(path, blocks)
                break
        update_franchise(path, priors, rng)


class HmmChain(MarkovChain):
    """A chain's memory. `seed`, `take_over` or `resume` gives it its first path."""

    def __init__(self, problem: Problem, rng: Generator, team: Team | None = None) -> None:
        super().__init__(problem.moves, problem.n_rows)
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
        self._in_parts, self._prices = (
            PathInParts(self.path, self.components, self.team),
            Prices(self.components),
        )

    def seed(self, n_states: int) -> Self:
        """Start from about `n_states` states."""
        labels = seed_partition(self.problem.values, min(n_states, MAX_STATES // 2), self.rng)
        self.path.labels[:], self.state["n_states"] = labels, labels.max() + 1
        self.path.masses[:] = 1 / (self.n_states + 1)
        self.state["log_leftover"] = -np.log(self.n_states + 1)
        tidy(self.path, self.components.blocks)
        self.expect(self.n_states)
        return self

    def take_over(self, other: "HmmChain") -> Self:
        """Start from the emissions and transitions of a chain on other steps."""
        for name in ("header", "counts", "masses"):
            getattr(self.path, name)[:] = getattr(other.path, name)
        for own, given in zip(self.components.arrays, other.components.arrays, strict=True):
            own.records[:], own.prior[:] = given.records, given.prior
        self.path.labels[:] = other.path.masses[: other.n_states].argmax()
        self.state["next_step"] = 0
        self.expect(2 * other.n_states)
        self.rates[SINGLE_STEP:] = 0.0
        self.run(1)
        self.expect(other.n_states)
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
        self.expect(last.typical_states)
        self._check_limit()
        if not np.isfinite(self.score()):
            raise ValueError("This run cannot be continued: its last draw is outside the prior.")
        return self

    @property
    def n_states(self) -> int:
        return int(self.state["n_states"])

    n_clusters = n_states

    def score(self) -> float:
        """The log probability of the path and the data, with all parameters summed out."""
        return log_probability(self.path, self.components.blocks)

    def expect(self, n_states: float) -> None:
        """Suit the moves to a posterior with about `n_states` states."""
        self.reach = reach_for(self.problem.n_rows, n_states, self.team.size)

    def retune(self) -> None:
        self.expect(self.n_states)
        super().retune()

    def prices(self) -> list[float]:
        prices, width, n_steps = self._prices, self.reach.width, self.problem.n_rows
        # Messages; then the transitions' gamma variables, and the slice sampling of α and ρ.
        whole = prices.blocked(n_steps, width) + width * (1 + width / 25)
        whole += (40 * width**2 + 250 * self.n_states * (self.n_states + 6)) / n_steps
        return [whole, prices.collapsed(2 * self.n_states), 4 * prices.allocation]

    def run(self, n_sweeps: int) -> None:
        reach, n_steps = self.reach, self.problem.n_rows
        model = self.path, self.components.blocks, self._priors, reach, self._halves
        for count in [n_sweeps] if reach.parts == 1 else [1] * n_sweeps:
            if reach.parts > 1:
                n_changed = self._in_parts.update_path(
                    reach.parts, reach.width, reach.block, self.rng
                )
                count_pass(self.tallies[WHOLE_PATH], n_steps, n_changed, n_steps)
            _run_sweeps(*model, self.rates, self.tallies, count, self.rng)
            self._check_limit()

    def _check_limit(self) -> None:
        if self.n_states > MAX_STATES:
            raise ValueError(
                f"The model has reached its limit of {MAX_STATES} states. If the series drifts, "
                "model its differences; or lower the concentration, or widen the family's prior."
            )
