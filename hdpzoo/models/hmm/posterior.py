"""A sampled model's finite chains, read back from a `DataTree` in a canonical order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdpzoo.data.sequences import first_of_rows, first_steps
from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.jit import compiled
from hdpzoo.models.hmm import messages
from hdpzoo.models.hmm.lanes import padded
from hdpzoo.stats.fit import Fit

# Fresh atoms with fewer expected visits than this in the training data are left out of its passes.
FEWEST_VISITS = 1e-3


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
    """One draw's forward pass. Its arrays are reused by the next."""

    table: np.ndarray  # (step, atom), padded: the atom's probability given the steps so far
    first: np.ndarray
    dynamics: messages.Dynamics
    totals: np.ndarray
    log_peaks: np.ndarray

    @property
    def log_density(self) -> np.ndarray:
        """Of each step, given those before it."""
        return np.log(self.totals) + self.log_peaks

    def smooth(self) -> np.ndarray:
        """Condition `table` on the later steps too, and return the probabilities of a change."""
        changes = np.empty(len(self.table))
        messages.smooth(self.table, self.first, self.dynamics, changes)
        return changes


@compiled
def _load(
    blocks: np.ndarray, n_atoms: int, has_leftover: bool, table: np.ndarray, log_peaks: np.ndarray
) -> None:
    scratch, spare = np.empty(n_atoms * TILE), np.empty(TILE)
    components.refresh(blocks, n_atoms - 1)
    for start in range(0, len(table), TILE):
        length = min(TILE, len(table) - start)
        tile = scratch[: n_atoms * length].reshape(n_atoms, length)
        components.log_likelihood(blocks, start, tile)
        if has_leftover:
            components.log_prior_predictive(blocks, n_atoms - 1, start, tile[n_atoms - 1], spare)
        messages.load(tile, table[start:], log_peaks[start:])


class Posterior:
    """The atoms of each draw, busiest first, with the leftover mass last."""

    def __init__(self, fit: Fit) -> None:
        self.product = Product.from_json(fit.spec["product"])
        self._weights, self._transitions = fit.flat("weights"), fit.flat("transitions")
        self.n_draws, self.n_atoms = self._weights.shape
        if self._transitions.shape[1:] != (self.n_atoms, self.n_atoms):
            raise ValueError("`transitions` must have a row and a column for each of `weights`.")
        names = [block.names[p] for block in self.product.blocks for p in block.layout.parameters]
        self._parameters = {name: fit.flat(name) for name in names}
        self._hyperparameters = {name: fit.flat(name) for name in self.product.learned}
        # Under another sampler the model is truncated, and its last atom is like any other.
        self._has_leftover = fit.has("state_exits", "sample_stats")
        self._order = np.argsort(-self._weights, axis=1, kind="stable")
        self._n_reached = np.full(self.n_draws, self.n_atoms)
        if self._has_leftover:
            self._exits = fit.flat("state_exits")
            self._alpha, self._rho = fit.flat("group_concentration"), fit.flat("stickiness")
            self._order, self._n_reached = self._rank(fit)

    def _rank(self, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Order each draw's atoms by expected visits, and count those that its steps reach."""
        exits = np.nan_to_num(self._exits).astype(self._transitions.dtype)
        visits = (exits[:, None] @ self._transitions)[:, 0] + ~np.isnan(self._exits)
        visits = visits + first_steps(fit.constant("sequence")).sum() * self._weights
        is_last = np.arange(self.n_atoms) == fit.remainder()[:, None]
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

    def install(self, draw: int, views: dict[str, np.ndarray]) -> None:
        """Write one draw into the variables of a `Components`."""
        for name, parameter in self.parameters(draw).items():
            views[name][...] = parameter
        for name, hyperparameter in self._hyperparameters.items():
            views[name][...] = hyperparameter[draw]

    def filter(self, steps: Steps, draws: np.ndarray) -> Iterator[Filtered]:
        """Run the forward pass under each of `draws`."""
        held = Components(self.product, steps.values, self.n_atoms)
        views, first = held.variables(self.n_atoms), first_steps(steps.sequence)
        memory = np.zeros(len(first) * padded(self.n_atoms))
        totals, log_peaks = np.empty((2, len(first)))
        is_open = steps.is_new and self._has_leftover
        for draw in draws:
            self.install(draw, views)
            n_atoms = self.n_atoms if steps.is_new else self._n_reached[draw]
            table = memory[: len(first) * padded(n_atoms)].reshape(len(first), -1)
            _load(held.blocks, n_atoms, is_open, table, log_peaks)
            transitions = self._predictive_transitions(draw) if is_open else self.transitions(draw)
            dynamics = messages.make_dynamics(self.weights(draw), transitions, n_atoms)
            messages.filter_forward(table, first, dynamics, dynamics.initial, totals)
            yield Filtered(table, first, dynamics, totals, log_peaks)
