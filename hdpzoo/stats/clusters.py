"""What the results of every model that clusters its rows have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdpzoo.data.arguments import Seed
from hdpzoo.data.columns import Column
from hdpzoo.stats.fit import SAMPLE_DIMS, Fit
from hdpzoo.stats.partitions import best_partition
from hdpzoo.stats.truncation import check_truncation

# Partitions are summarised from as many draws as give this many labels, within these bounds.
LABEL_BUDGET = 4_000_000
FEWEST_LABEL_DRAWS, MOST_LABEL_DRAWS = 20, 500


class Imputed(xr.Dataset):
    """A dataset whose variables are named after a user's columns."""

    __slots__ = ()

    def to_netcdf(self, *arguments: Any, **options: Any) -> Any:
        """Save it with a division slash, ∕, for each / in a name, which netCDF does not allow."""
        names = {name: str(name).replace("/", "∕") for name in self.variables if "/" in str(name)}
        return xr.Dataset.to_netcdf(self.rename(names), *arguments, **options)


class Clustering(ABC):
    """One fit's partitions. Whatever is computed is kept for as long as the instance lives."""

    def __init__(self, fit: Fit, random_seed: Seed = 0) -> None:
        self.fit = fit
        self.rng = np.random.default_rng(random_seed)
        check_truncation(fit)

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The number of rows that the model was fitted to."""

    @abstractmethod
    def draw_labels(self, n_draws: int, rows: np.ndarray | slice) -> np.ndarray:
        """The (row, draw) int16 labels of some rows, in up to `n_draws` evenly spaced draws."""

    @abstractmethod
    def relabel(self) -> xr.Dataset:
        """The weights and the parameters as (chain, draw, cluster, ...), by `partition`."""

    @cached_property
    def labels(self) -> np.ndarray:
        n_draws = np.clip(LABEL_BUDGET // self.n_rows, FEWEST_LABEL_DRAWS, MOST_LABEL_DRAWS)
        return self.draw_labels(int(n_draws), slice(None))

    @cached_property
    def partition(self) -> np.ndarray:
        return best_partition(self.labels)

    def clusters(self) -> pd.DataFrame:
        """Each cluster's size, and the posterior means of its weight and parameters."""
        table = {"size": np.bincount(self.partition)}
        for name, mean in self.relabel().mean(SAMPLE_DIMS).items():
            axes = [mean[dim].values for dim in mean.dims[1:]]
            is_symmetric = len(axes) == 2 and np.array_equal(axes[0], axes[1])
            for index in np.ndindex(mean.shape[1:]):
                if mean.dims[0] == "cluster" and not (is_symmetric and index[0] > index[1]):
                    labels = ", ".join(str(axis[i]) for axis, i in zip(axes, index, strict=True))
                    table[f"{name}[{labels}]" if labels else str(name)] = mean.values[:, *index]
        return pd.DataFrame(table).rename(columns={"weights": "weight"}).rename_axis("cluster")

    def by_cluster(self, name: str, flat: np.ndarray) -> xr.DataArray:
        """A parameter's (draw, cluster, ...) values, with the labels of its own axes."""
        stored = self.fit.draws(name)
        coords = {str(dim): stored[dim].values for dim in stored.dims[3:]}
        return self.fit.by_chain(flat, "cluster", *coords).assign_coords(coords)

    def by_column(
        self,
        columns: Sequence[Column],
        missing: np.ndarray,
        cells: np.ndarray,
        decode: Callable[[Column, np.ndarray], np.ndarray] = Column.decode,
    ) -> xr.Dataset:
        """The (draw, cell) values of the `missing` cells, as a variable for each column."""
        rows, positions = np.nonzero(missing)
        imputed = Imputed(coords=self.fit.sample_coords)
        for j in np.unique(positions):
            column, is_own = columns[j], positions == j
            dim = f"{column.name}_row"
            draws = self.fit.by_chain(decode(column, cells[:, is_own]), dim)
            name = f"{column.name}_" if column.name in SAMPLE_DIMS else column.name
            imputed[name] = draws.assign_coords({dim: rows[is_own]})
        return imputed


def shares(overlap: np.ndarray) -> np.ndarray:
    """The part of each atom that belongs to each cluster, from their (atom, cluster) row counts.

    An atom that holds no row belongs to none.
    """
    return overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1.0)
