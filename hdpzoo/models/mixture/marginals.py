"""Densities of one or two columns on a grid, for plots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hdpzoo.data.columns import Column
from hdpzoo.families.multinomial import Multinomial
from hdpzoo.models.mixture.results import Results

MARGIN = 0.1


class Axis(NamedTuple):
    """One column of the training table."""

    position: int
    column: Column
    is_discrete: bool
    has_marginal: bool
    values: np.ndarray  # every row's, with NaN where missing

    def grid(self, n_points: int) -> np.ndarray:
        """Points that cover the column."""
        low, high = np.nanmin(self.values), np.nanmax(self.values)
        if self.is_discrete:
            high = max(high, len(self.column.levels) - 1)
            return np.unique(np.linspace(low if low > n_points else 0, high, n_points).round())
        margin = MARGIN * (high - low) or max(1.0, 1e-6 * abs(high))
        return np.linspace(low - margin, high + margin, n_points)


def axes_of(results: Results, names: Any) -> list[Axis]:
    """The columns called `names`, or all of them."""
    product, found = results.posterior.product, {}
    for block in product.blocks:
        takes_halves, _ = block.family.supports(np.full((1, len(block.columns)), 0.5))
        for j, column, is_dense in zip(
            block.positions, block.columns, takes_halves[0], strict=True
        ):
            is_discrete = column.kind == "category" or not is_dense
            has_marginal = not isinstance(block.family, Multinomial)
            found[column.name] = Axis(j, column, is_discrete, has_marginal, results.values[:, j])
    if names is None:
        return [found[name] for name in product.schema.names]
    wanted = [str(name) for name in (names if isinstance(names, list | tuple) else [names])]
    if not wanted or not set(wanted) <= set(found):
        raise ValueError(f"`columns` must be among {product.schema.names}; got {names!r}.")
    return [found[name] for name in wanted]


def grid_rows(results: Results, axes: Sequence[Axis], grids: Sequence[np.ndarray]) -> np.ndarray:
    """A row for each point of the grids of some columns, with the other cells missing."""
    mesh = np.meshgrid(*grids, indexing="ij")
    points = np.full((mesh[0].size, results.values.shape[1]), np.nan)
    for axis, coordinates in zip(axes, mesh, strict=True):
        points[:, axis.position] = coordinates.ravel()
    return results.posterior.product.check(points, "the grid")


def histogram_edges(axis: Axis) -> np.ndarray:
    """Bins for a column. Where it is rounded, each holds the same number of possible values."""
    values = axis.values[~np.isnan(axis.values)]
    distinct = np.unique(values)
    if len(distinct) == 1:
        return distinct + np.array([-0.5, 0.5])
    step = np.diff(distinct).min()
    n_bins = np.clip(2 * np.sqrt(len(values)), 8, 70)
    width = step * np.ceil(np.ptp(distinct) / n_bins / step)
    return (
        distinct[0] - step / 2 + width * np.arange(int((np.ptp(distinct) + step / 2) / width) + 2)
    )
