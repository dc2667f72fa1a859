"""The results of a hidden Markov model. `hdpzoo.results` and `dynamics` document them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from hdpzoo.data.memory import check_memory
from hdpzoo.data.sequences import check_sequence, decode, first_steps, read_sequences
from hdpzoo.families.collapsed import Collapsed, affordable
from hdpzoo.kernels.partitions import contingency
from hdpzoo.models.hmm.evidence import average_predictions
from hdpzoo.models.hmm.lanes import padded
from hdpzoo.models.hmm.posterior import FEWER_STEPS, Posterior, Steps
from hdpzoo.models.hmm.simulation import draw_missing
from hdpzoo.models.hmm.timeline import full_index, restore_time, step_labels
from hdpzoo.stats.averages import LEAST_EFFECTIVE_SHARE, effective_share
from hdpzoo.stats.clusters import Clustering, shares
from hdpzoo.stats.fit import spread
from hdpzoo.stats.partitions import best_partition, by_size

# Atoms are matched to states through windows of steps: some for each state, and more by its size.
WINDOW, WINDOWS_PER_STATE, WINDOWS_BY_SIZE = 20, 3, 40
# Results over all steps use as many draws as make this many steps, within these bounds.
STEP_BUDGET = 5_000_000
FEWEST_DRAWS, MOST_DRAWS, MOST_DENSITY_DRAWS = 20, 500, 4000


class Results(Clustering):
    """A cluster is a state, and a row is a step."""

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.fit)

    @cached_property
    def steps(self) -> Steps:
        """The steps that the model was fitted to."""
        fit = self.fit
        values = self.posterior.product.check(fit.constant("y"), "observed_data")
        sequence = check_sequence(fit.constant("sequence"), len(values))
        # After `pm.set_data`, the times may be those of other steps.
        has_time = fit.spec["time"] and len(fit.constant("time")) == len(values)
        time = restore_time(fit.constant("time"), fit.spec["time"]) if has_time else None
        return Steps(values, np.cumsum(first_steps(sequence)) - 1, time)

    @property
    def n_rows(self) -> int:
        return len(self.steps.values)

    def read(self, new: Any, groups: Any = None, argument: str = "new") -> Steps:
        """New sequences, checked. Without `new`, the training ones."""
        if groups is not None:
            raise ValueError("A hidden Markov model has no `groups`. Pass a list of sequences.")
        if new is None:
            return self.steps
        product = self.posterior.product
        is_step = np.isscalar(new) and not isinstance(new, str)
        frame, sequence, time = read_sequences(
            [new] if is_step else new, argument, len(product.schema.columns)
        )
        values = product.check(product.schema.encode(frame, argument), argument, True)
        return Steps(values, sequence, time, is_new=True)

    def history(self, history: Any) -> Steps:
        """The sequence to continue: `history`, or else the last training one."""
        steps = self.read(history, argument="history")
        if history is not None and steps.sequence.any():
            raise ValueError(f"`history` must be one sequence; got {steps.sequence[-1] + 1}.")
        return steps.take(np.flatnonzero(steps.sequence == steps.sequence[-1]))

    def _draws_for(self, steps: Steps, most: int = MOST_DRAWS) -> np.ndarray:
        n_draws = np.clip(STEP_BUDGET // len(steps.values), FEWEST_DRAWS, most)
        return spread(self.posterior.n_draws, int(n_draws))

    def draw_labels(self, n_draws: int, rows: np.ndarray | slice) -> np.ndarray:
        draws = self._draws_for(self.steps, n_draws)
        passes = self.posterior.filter(self.steps, draws)
        return np.column_stack([one.sample(self.rng)[rows].astype(np.int16) for one in passes])

    @cached_property
    def states(self) -> np.ndarray:
        """`partition`, without the time index.

        The variation of information is lowest with the doubtful steps around change points in a
        group of their own, which is no state. So each draw's atom votes for the group that holds
        most of its steps, and each step goes to the group with the most votes.
        """
        labels, groups = self.labels, best_partition(self.labels)
        n_groups = int(groups.max()) + 1
        owners = contingency(labels, self.posterior.n_atoms, groups, n_groups).argmax(axis=2)
        votes, rows = np.zeros((self.n_rows, n_groups), np.int16), np.arange(self.n_rows)
        for draw, owner in enumerate(owners):
            votes[rows, owner[labels[:, draw]]] += 1
        return by_size(votes.argmax(axis=1))

    @cached_property
    def partition(self) -> Any:
        steps = self.steps
        if steps.time is None:
            return self.states
        return pd.Series(self.states, full_index(steps.sequence, steps.time), name="state")

    def log_density(self, new: Any, groups: Any) -> np.ndarray:
        steps = self.read(new, groups)
        draws = self._draws_for(steps, MOST_DENSITY_DRAWS)
        passes = self.posterior.filter(steps, draws, whole=False)
        by_draw = np.column_stack([one.log_density for one in passes])
        first, share = first_steps(steps.sequence), effective_share(by_draw)
        result = average_predictions(by_draw, first)
        if (noisy := np.flatnonzero(share < LEAST_EFFECTIVE_SHARE)).size:
            kept = affordable(len(draws), self.steps.values)
            averaged = by_draw[:, kept]
            averaged[noisy] = self._collapsed_log_densities(steps, noisy, draws[kept])
            # Where the noise is that of a rare transition, fewer draws would only add to it.
            better = noisy[effective_share(averaged[noisy]) > 2 * share[noisy] + 1 / len(kept)]
            result[better] = average_predictions(by_draw[:, kept].copy(), first, averaged)[better]
        return result + self.posterior.product.log_slope(steps.values)

    def _collapsed_log_densities(
        self, steps: Steps, rows: np.ndarray, draws: np.ndarray
    ) -> np.ndarray:
        """The (row, draw) log densities of some steps, with the emissions integrated out."""
        posterior, result = self.posterior, np.empty((len(rows), len(draws)))
        n_atoms = posterior.n_atoms
        collapsed = Collapsed(posterior.product, self.steps.values, steps.values[rows], n_atoms)
        passes = zip(draws, *(posterior.filter(s, draws) for s in (self.steps, steps)), strict=True)
        for i, (draw, fitted, new) in enumerate(passes):
            moved = new.table[rows - 1] @ new.dynamics.forward
            chances = np.where(new.first[rows, None], new.dynamics.initial, moved)[:, :n_atoms]
            path = fitted.sample(self.rng)
            for part, table in collapsed.tables(posterior.emissions(draw), path, self.rng):
                result[part, i] = logsumexp(table.T, axis=1, b=chances[part])
        return result

    def change_points(self, steps: Steps) -> np.ndarray:
        """Each step's probability of being in another state than the step before."""
        draws = self._draws_for(steps)
        total = sum(one.smooth() for one in self.posterior.filter(steps, draws))
        return np.asarray(total) / len(draws)

    def _matching_rows(self) -> np.ndarray:
        sizes, rng = np.bincount(self.states), np.random.default_rng(0)
        counts = WINDOWS_PER_STATE + WINDOWS_BY_SIZE * sizes // self.n_rows
        if WINDOW * counts.sum() >= self.n_rows:
            return np.arange(self.n_rows)
        centres = [rng.choice(np.flatnonzero(self.states == k), n) for k, n in enumerate(counts)]
        rows = np.concatenate(centres)[:, None] + np.arange(WINDOW) - WINDOW // 2
        return np.unique(rows.clip(0, self.n_rows - 1))

    def overlaps(self, draws: np.ndarray) -> Iterator[np.ndarray]:
        """For each draw, the expected (atom, state) counts of steps."""
        rows, sizes = self._matching_rows(), np.bincount(self.states)
        members = self.states[rows, None] == np.arange(len(sizes))
        members = members * (sizes / members.sum(axis=0))
        for one in self.posterior.filter(self.steps.take(rows), draws):
            one.smooth()
            overlap = np.zeros((padded(self.posterior.n_atoms), len(sizes)))
            overlap[: one.table.shape[1]] = one.table.T @ members
            yield overlap[: self.posterior.n_atoms]

    def membership(self, new: Any, groups: Any) -> xr.DataArray:
        steps, sizes = self.read(new, groups), np.bincount(self.states)
        draws = self._draws_for(steps)
        check_memory(24 * len(steps.values) * len(sizes), "`membership`", FEWER_STEPS)
        # A step that fits none of the states takes their sizes.
        totals = np.tile(1e-280 * sizes, (len(steps.values), 1))
        passes = self.posterior.filter(steps, draws)
        for one, overlap in zip(passes, self.overlaps(draws), strict=True):
            one.smooth()
            parts = shares(overlap)[: one.table.shape[1]]
            totals += one.table[:, : len(parts)] @ parts
        totals /= totals.sum(axis=1, keepdims=True)
        coords = {
            "row": step_labels(steps.sequence, steps.time).rename("row"),
            "cluster": np.arange(len(sizes)),
        }
        membership = xr.DataArray(totals, coords, ("row", "cluster"), "membership")
        if steps.sequence.any():
            return membership.assign_coords(sequence=("row", steps.sequence))
        return membership

    def relabel(self) -> xr.Dataset:
        posterior, found = self.posterior, []
        for draw, overlap in enumerate(self.overlaps(np.arange(posterior.n_draws))):
            parts, atoms = shares(overlap), overlap.argmax(axis=0)
            found.append(
                {
                    "weights": posterior.weights(draw) @ parts,
                    "transitions": _between_states(posterior.transitions(draw), overlap),
                    **{name: v[atoms] for name, v in posterior.parameters(draw).items()},
                }
            )
        states = np.arange(len(found[0]["weights"]))
        aligned = xr.Dataset(coords={"cluster": states, "next_cluster": states})
        stacked = {name: np.array([one[name] for one in found]) for name in found[0]}
        for name, flat in posterior.product.readable(stacked).items():
            if name == "transitions":
                aligned[name] = self.fit.by_chain(flat, "cluster", "next_cluster")
            else:
                aligned[name] = self.by_cluster(name, flat)
        return aligned

    def impute(self) -> xr.Dataset:
        cells = draw_missing(self.posterior, self.steps, self.rng)
        columns = self.posterior.product.schema.columns
        return self.by_column(columns, np.isnan(self.steps.values), cells, decode)

    def clusters(self) -> pd.DataFrame:
        table = super().clusters()
        columns = [f"transitions[{state}]" for state in table.index]
        leaving = np.maximum(1 - np.diag(table[columns]), np.finfo(np.float32).eps)
        table.insert(2, "dwell", 1 / leaving)
        return table.drop(columns=columns)


def _between_states(moves: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """The (state, state) transitions, from the atoms' and their (atom, state) counts of steps.

    An atom's steps may fall in several states. Even so, staying in it is no change of state, and
    nor is moving to another atom that has most of its steps in the same state.
    """
    owners, parts = overlap.argmax(axis=1), shares(overlap)
    sources, is_inside = (overlap / overlap.sum(axis=0)).T, owners[:, None] == owners
    stays = (moves * is_inside) @ parts.sum(axis=1)
    return sources @ (moves * ~is_inside) @ parts + np.diag(sources @ stays)
