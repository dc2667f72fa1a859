"""The results of a mixture. `hdpzoo.results` documents them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdpzoo.data.groups import check_codes, match_groups
from hdpzoo.families.collapsed import Collapsed, affordable
from hdpzoo.kernels import components
from hdpzoo.kernels.cluster_counts import cluster_count_distribution
from hdpzoo.kernels.draws import draw_columns, draw_table_count
from hdpzoo.kernels.partitions import ALONE
from hdpzoo.kernels.seeding import fixed_generator
from hdpzoo.models.mixture.posterior import Posterior, Terms
from hdpzoo.stats.averages import LogMean
from hdpzoo.stats.clusters import Clustering, shares
from hdpzoo.stats.fit import check_output_size, spread

# Components are matched to clusters through about this many rows, and at least so many of each.
MATCHING_ROWS, MATCHING_ROWS_PER_CLUSTER = 1000, 20
MATCHING_DRAWS = 500


class Results(Clustering):
    """A plain mixture is treated as a hierarchical one whose rows are all of the top level."""

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior(self.fit)

    @cached_property
    def values(self) -> np.ndarray:
        """The (row, column) table that the families were fitted to."""
        return self.posterior.product.check(self.fit.constant("y"), "observed_data")

    @cached_property
    def codes(self) -> np.ndarray:
        """Each of its rows' group."""
        n_groups = len(self.posterior.groups)
        if not n_groups:
            return np.zeros(self.n_rows, np.int64)
        return check_codes(self.fit.constant("group_index"), self.n_rows, n_groups)

    @property
    def n_rows(self) -> int:
        return len(self.values)

    def check_groups(self) -> None:
        """Refuse a question about groups to a model that has none."""
        if not self.posterior.groups:
            raise ValueError("This model has no `groups`: they are for hierarchical models.")

    def read(self, new: Any, groups: Any) -> tuple[np.ndarray, np.ndarray]:
        """New rows and their groups, checked. Without `new`, the training rows."""
        if groups is not None:
            self.check_groups()
        if new is None and groups is None:
            return self.values, self.codes
        values = self.values if new is None else self.posterior.product.read(new, "new")
        return values, match_groups(groups, new, len(values), self.posterior.groups)

    def _atoms(self, terms: Terms) -> np.ndarray:
        """Draw the atom of each row."""
        atoms = np.empty(terms.table.shape[1], dtype=np.int64)
        draw_columns(terms.table, np.empty(len(atoms)), atoms, self.rng)
        return atoms

    def draw_labels(self, n_draws: int, rows: np.ndarray | slice) -> np.ndarray:
        return self._labels(spread(self.posterior.n_draws, n_draws), rows)

    def _labels(self, draws: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        posterior, values = self.posterior, self.values[rows]
        labels = np.empty((len(values), len(draws)), dtype=np.int16)
        for terms in posterior.terms(values, self.codes[rows], draws):
            atoms = self._atoms(terms)
            # The leftover mass is dust: two rows that land in it hardly ever share an atom.
            is_dust = (atoms == posterior.n_atoms - 1) & posterior.has_leftover
            labels[terms.rows, terms.draw] = np.where(is_dust, ALONE, atoms)
        return labels

    def log_densities(self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The (draw, row) log densities of checked rows."""
        check_output_size(len(draws), len(values))
        result = np.empty((len(draws), len(values)))
        for terms in self.posterior.terms(values, codes, draws):
            result[terms.draw, terms.rows] = terms.log_density
        return result + self.posterior.product.log_slope(values)

    def log_density(self, new: Any, groups: Any) -> np.ndarray:
        return self.mean_log_density(*self.read(new, groups), np.arange(self.posterior.n_draws))

    def mean_log_density(
        self, values: np.ndarray, codes: np.ndarray, draws: np.ndarray
    ) -> np.ndarray:
        """The log predictive density of checked rows."""
        mean = self.posterior.mean_density(values, codes, draws)
        result = mean.value
        if (noisy := mean.is_noisy).any():
            result[noisy] = self.collapsed_log_density(values[noisy], codes[noisy])
        return result + self.posterior.product.log_slope(values)

    def collapsed_log_density(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The log predictive density of checked rows, with the atoms integrated out."""
        posterior = self.posterior
        draws = affordable(posterior.n_draws, self.values)
        collapsed = Collapsed(posterior.product, self.values, values, posterior.n_atoms)
        mean = LogMean(len(values), len(draws))
        for draw, labels in zip(draws, self._labels(draws, slice(None)).T, strict=True):
            with np.errstate(divide="ignore"):
                log_weights = np.log(posterior.weights(draw))
            for rows, table in collapsed.tables(posterior.values(draw), labels, self.rng):
                table += log_weights[codes[rows]].T
                peak = table.max(axis=0)
                mean.add(rows, peak, np.exp(table - peak).sum(axis=0))
        return mean.value

    def density(self, points: Any, groups: Any) -> xr.DataArray:
        draws = np.arange(self.posterior.n_draws)
        densities = np.exp(self.log_densities(*self.read(points, groups), draws))
        return self.fit.by_chain(densities, "point").rename("density")

    def overlaps(self, draws: np.ndarray) -> Iterator[np.ndarray]:
        """For each draw, the expected (atom, cluster) counts of rows."""
        sizes = np.bincount(self.partition)
        share = np.minimum(
            np.maximum(MATCHING_ROWS / self.n_rows, MATCHING_ROWS_PER_CLUSTER / sizes), 1
        )
        rows = np.flatnonzero(fixed_generator().random(self.n_rows) < share[self.partition])
        members = (self.partition[rows, None] == np.arange(len(sizes))) / share
        for batch in np.array_split(
            draws, -(-len(draws) * self.posterior.n_atoms * len(sizes) // 10**7)
        ):
            counts = np.zeros((len(batch), self.posterior.n_atoms, len(sizes)))
            for terms in self.posterior.terms(self.values[rows], self.codes[rows], batch):
                counts[terms.draw] += (terms.table / terms.table.sum(axis=0)) @ members[terms.rows]
            yield from counts

    def membership(self, new: Any, groups: Any) -> xr.DataArray:
        values, codes = self.read(new, groups)
        draws = spread(self.posterior.n_draws, MATCHING_DRAWS)
        parts = [shares(overlap) for overlap in self.overlaps(draws)]
        sizes = np.bincount(self.partition)
        totals, peaks = np.zeros((len(values), len(sizes))), np.full(len(values), -np.inf)
        # A new row is evidence too, so draws count in proportion to their density at it.
        for terms in self.posterior.terms(values, codes, draws):
            peak = np.maximum(peaks[terms.rows], terms.log_scale)
            totals[terms.rows] *= np.exp(peaks[terms.rows] - peak)[:, None]
            scaled = terms.table * np.exp(terms.log_scale - peak)
            totals[terms.rows] += scaled.T @ parts[terms.draw]
            peaks[terms.rows] = peak
        totals += 1e-300 * sizes
        probabilities = totals / totals.sum(axis=1, keepdims=True)
        coords = {"cluster": np.arange(len(sizes))}
        return xr.DataArray(probabilities, coords, ("row", "cluster"), "membership")

    def relabel(self) -> xr.Dataset:
        posterior = self.posterior
        weights, chosen = [], []
        for draw, overlap in enumerate(self.overlaps(np.arange(posterior.n_draws))):
            weights.append(posterior.weights(draw) @ shares(overlap))
            holders = overlap[:-1].argmax(axis=0)
            chosen.append({name: v[holders] for name, v in posterior.parameters(draw).items()})
        by_group = np.array(weights)
        aligned = xr.Dataset({"weights": self.fit.by_chain(by_group[:, -1], "cluster")})
        if posterior.groups:
            aligned["group_weights"] = self.fit.by_chain(by_group[:, :-1], "group", "cluster")
            aligned["group"] = self.fit.draws("group_weights")["group"].values
        stacked = {name: np.array([one[name] for one in chosen]) for name in chosen[0]}
        for name, flat in posterior.product.readable(stacked).items():
            aligned[name] = self.by_cluster(name, flat)
        return aligned.assign_coords(cluster=np.arange(by_group.shape[-1]))

    def group_weights(self) -> pd.DataFrame:
        self.check_groups()
        draws = spread(self.posterior.n_draws, MATCHING_DRAWS)
        total = sum(
            self.posterior.weights(draw)[:-1] @ shares(overlap)
            for draw, overlap in zip(draws, self.overlaps(draws), strict=True)
        )
        groups = pd.Index(self.fit.draws("group_weights")["group"].values, name="group")
        return pd.DataFrame(np.asarray(total) / len(draws), groups).rename_axis(columns="cluster")

    def impute(self) -> xr.Dataset:
        posterior = self.posterior
        missing = np.isnan(self.values)
        rows = np.flatnonzero(missing.any(axis=1))
        check_output_size(posterior.n_draws, int(missing.sum()))
        firsts = np.r_[0, np.cumsum(missing[rows].sum(axis=1))]
        cells = np.empty((posterior.n_draws, firsts[-1]))
        for terms in posterior.terms(self.values[rows], self.codes[rows], np.arange(len(cells))):
            held = terms.components
            components.complete(held.blocks, posterior.n_atoms, self._atoms(terms), self.rng)
            drawn = held.observations(self.rng)[missing[rows[terms.rows]]]
            cells[terms.draw, firsts[terms.rows.start] : firsts[terms.rows.stop]] = drawn
        return self.by_column(posterior.product.schema.columns, missing, cells)

    def prior_n_clusters(self, most: int) -> np.ndarray | None:
        """The prior probabilities of 0 to `most` clusters, unless another model owns part of it."""
        fit = self.fit
        second = "group_concentration" if self.posterior.groups else "discount"
        n_settings = int(np.clip(2e8 // (self.n_rows * most), 8, 256))
        settings = []
        for name in ("concentration", second):
            if fit.has(name, "constant_data", "observed_data"):
                known = np.atleast_1d(fit.constant(name))
            elif name in fit.spec["prior_quantiles"]:
                known = np.array(fit.spec["prior_quantiles"][name])
            elif fit.has(name, "prior"):
                known = np.sort(fit.get(name, "prior").values.ravel())
            else:
                return None
            positions = (np.arange(n_settings) + 0.5) * len(known) // n_settings
            settings.append(self.rng.permutation(known[positions.astype(int)]))
        total = np.zeros(most + 1)
        for concentration, other in zip(*settings, strict=True):
            if self.posterior.groups:
                sizes = np.bincount(self.codes).tolist()
                n_tables = sum(draw_table_count(size, other, self.rng) for size in sizes)
                total += cluster_count_distribution(n_tables, concentration, 0.0, most)
            else:
                total += cluster_count_distribution(self.n_rows, concentration, other, most)
        return total / n_settings
