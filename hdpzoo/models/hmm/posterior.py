"""A sampled model's finite chains, read back from a `DataTree` in a canonical order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from hdpzoo.data.memory import check_memory
from hdpzoo.data.sequences import first_of_rows, first_steps
from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels.components import TILE
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.forward import filter_steps
from hdpzoo.models.hmm.lanes import padded
from hdpzoo.stats.fit import Fit

# Fresh atoms with fewer expected visits than this in the training data are left out of its passes.
FEWEST_VISITS = 1e-3
BYTES_PER_STEP = 400  # for what the results keep of each pass
FEWER_STEPS = "Pass part of the steps as `new`, where the function takes it, or fit fewer."
REACH = 1000  # the steps on one side from which a forecast or an imputation infers a state


class Steps(NamedTuple):
    """Checked sequences, end to end."""

    values: np.ndarray  # (step, column)
    sequence: np.ndarray  # each step's sequence
    time: pd.Index | None = None
    is_new: bool = False  # whether the steps, or what follows them, may visit unseen states

    def take(self, rows: np.ndarray) -> "Steps":
        """Some sorted rows. Each gap between them begins a new sequence."""
        first = first_of_rows(first_steps(self.sequence), rows)
        time = None if self.time is None else self.time[rows]
        return Steps(self.values[rows], np.cumsum(first) - 1, time, self.is_new)


class Filtered(NamedTuple):
    """One draw's forward pass. Its table is reused by the next."""

    table: np.ndarray  # (step, atom), padded: the atom's probability given the steps so far
    first: np.ndarray
    dynamics: messages.Dynamics
    log_density: np.ndarray  # of each step, given those before it

    def sample(self, rng: Generator) -> np.ndarray:
        """A path, given all the steps."""
        path = np.empty(len(self.table), np.int64)
        messages.sample_backward(self.table, self.first, self.dynamics, path, rng)
        return path

    def smooth(self) -> np.ndarray:
        """Condition `table` on the later steps too, and return the probabilities of a change."""
        changes = np.empty(len(self.table))
        messages.smooth(self.table, self.first, self.dynamics, changes)
        return changes


class Posterior:
    """The atoms of each draw, busiest first, with the leftover mass last."""

    def __init__(self, fit: Fit) -> None:
        self.product = Product.from_json(fit.spec["product"])
        self._weights, self._transitions = fit.flat("weights"), fit.flat("transitions")
        self.n_draws, self.n_atoms = self._weights.shape
        if self._transitions.shape[1:] != (self.n_atoms, self.n_atoms):
            raise ValueError("`transitions` must have a row and a column for each of `weights`.")
        self._parameters = {name: fit.flat(name) for name in self.product.parameters}
        self._hyperparameters = {name: fit.flat(name) for name in self.product.learned}
        # Under another sampler the model is truncated, and its last atom is like any other.
        self._has_leftover = fit.has("state_exits", "sample_stats")
        self._order = np.argsort(-self._weights, axis=1, kind="stable")
        self._n_reached = np.full(self.n_draws, self.n_atoms)
        if self._has_leftover:
            self._exits, self._last = fit.flat("state_exits"), fit.remainder()
            if "overflow" in fit and fit["overflow"].any():
                self._widen(fit["overflow"].reshape(self.n_draws, -1))
            self._alpha, self._rho = fit.flat("group_concentration"), fit.flat("stickiness")
            self._order, self._n_reached = self._rank(fit)

    def _widen(self, overflow: np.ndarray) -> None:
        """Take whole the draws whose states outnumbered the sticks, and pad the others.

        Such a draw's `overflow` has its number of atoms, then their weights, exits, transitions and
        parameters. A padded atom has no weight, and is never entered.
        """
        sizes = overflow[:, 0].astype(int)
        if sizes.max() ** 2 > overflow.shape[1]:
            raise ValueError("`overflow` in `sample_stats` is not as it was recorded.")
        extra, self.n_atoms = (0, sizes.max() - self.n_atoms), sizes.max()
        self._weights = np.pad(self._weights, ((0, 0), extra))
        self._exits = np.pad(self._exits, ((0, 0), extra), constant_values=np.nan)
        rows = np.pad(self._transitions, ((0, 0), extra, (0, 0)), "edge")
        self._transitions = np.pad(rows, ((0, 0), (0, 0), extra))
        for name, values in self._parameters.items():
            self._parameters[name] = np.pad(
                values, [(0, 0), extra, *[(0, 0)] * (values.ndim - 2)], "edge"
            )
        for draw in np.flatnonzero(sizes):
            size, start = sizes[draw], 1
            views = [self._weights[draw], self._exits[draw], self._transitions[draw, :, :size]]
            for view in (*views, *(values[draw] for values in self._parameters.values())):
                view[:size].flat, start = overflow[draw, start:], start + view[:size].size
            self._last[draw] = size - 1

    def _rank(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Order each draw's atoms by expected visits, and count those that its steps reach."""
        exits = np.nan_to_num(self._exits).astype(self._transitions.dtype)
        visits = (exits[:, None] @ self._transitions)[:, 0] + ~np.isnan(self._exits)
        visits = visits + first_steps(fit.constant("sequence")).sum() * self._weights
        is_last = np.arange(self.n_atoms) == self._last[:, None]
        order = np.lexsort((-visits, is_last))
        is_reached = np.take_along_axis(visits, order, 1) > FEWEST_VISITS
        return order, self.n_atoms - is_reached[:, ::-1].argmax(axis=1)

    def weights(self, draw: int) -> np.ndarray:
        return self._weights[draw, self._order[draw]]

    def parameters(self, draw: int) -> dict[str, np.ndarray]:
        """Each parameter of one draw, with the atoms along its first axis."""
        return {name: values[draw, self._order[draw]] for name, values in self._parameters.items()}

    def transitions(self, draw: int) -> np.ndarray:
        order = self._order[draw]
        return self._transitions[draw][order][:, order].astype(float, order="C")

    def _predictive_transitions(self, draw: int) -> np.ndarray:
        """The same, with each move to an unoccupied atom at its mean, α·β_k / (α + κ + exits).

        Nearly every draw of such a move is zero, so the draws alone would miss a new regime.
        """
        exits, alpha = self._exits[draw, self._order[draw]], self._alpha[draw]
        totals = alpha / (1 - self._rho[draw]) + np.nan_to_num(exits)
        means = np.outer(alpha / totals, self.weights(draw))
        is_fresh = np.isnan(exits) & ~np.eye(self.n_atoms, dtype=bool)
        drawn = np.where(is_fresh, 0.0, self.transitions(draw) + 1e-40 * means + messages.TINY)
        means *= is_fresh
        return means + drawn * ((1 - means.sum(axis=1)) / drawn.sum(axis=1))[:, None]

    def emissions(self, draw: int) -> dict[str, np.ndarray]:
        """One draw's `parameters` and base measure, for `Components.load`."""
        learned = {name: values[draw] for name, values in self._hyperparameters.items()}
        return self.parameters(draw) | learned

    def filter(self, steps: Steps, draws: np.ndarray, whole: bool = True) -> Iterator[Filtered]:
        """Run the forward pass under each of `draws`. Unless `whole`, the table is only scratch."""
        first, is_open = first_steps(steps.sequence), steps.is_new and self._has_leftover
        counts = np.full(len(draws), self.n_atoms) if steps.is_new else self._n_reached[draws]
        height = len(first) if whole else TILE
        check_memory(
            8 * height * padded(counts.max()) + BYTES_PER_STEP * len(first),
            f"A pass over {len(first):,} steps",
            FEWER_STEPS,
        )
        loaded = Components(self.product, steps.values, self.n_atoms)
        memory = np.empty(height * padded(counts.max()))
        for draw, n_atoms in zip(draws, counts, strict=True):
            loaded.load(self.emissions(draw), self.n_atoms)
            transitions = self._predictive_transitions(draw) if is_open else self.transitions(draw)
            dynamics = messages.make_dynamics(self.weights(draw), transitions, n_atoms)
            table = memory[: height * padded(n_atoms)].reshape(height, -1)
            log_density = filter_steps(loaded.blocks, n_atoms, is_open, first, dynamics, table)
            yield Filtered(table, first, dynamics, log_density)
