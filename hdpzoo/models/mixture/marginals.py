"""Densities of one or two columns on a grid, for plots."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hdpzoo.data.columns import Column
from hdpzoo.data.rounding import measure
from hdpzoo.families.base import Family
from hdpzoo.families.heaps import Heaps
from hdpzoo.families.ordinal import Ranks
from hdpzoo.families.vonmises import VonMises
from hdpzoo.families.warps import Bounded, Warp
from hdpzoo.models.mixture.results import Results

MARGIN = 0.1
LONG_TAIL = 10  # the largest value's multiple of the median, beyond which an axis is logarithmic


class Axis(NamedTuple):
    """One column of the training table."""

    position: int
    column: Column
    is_discrete: bool
    has_marginal: bool
    values: np.ndarray  # every row's, with NaN where missing
    warp: Warp | None
    family: Family

    @property
    def heaps(self) -> list[float]:
        return self.warp.heaps if isinstance(self.warp, Bounded) else []

    @property
    def is_circular(self) -> bool:
        return isinstance(self.family, VonMises)

    @property
    def inside(self) -> np.ndarray:
        """The values that are neither missing nor in a heap."""
        return self.values[~np.isnan(self.values) & ~np.isin(self.values, self.heaps)]

    @property
    def is_log(self) -> bool:
        """Whether it is positive, with a tail that would squeeze the rest into a corner."""
        least, median, most = np.quantile(self.inside, [0, 0.5, 1])
        return (
            not (self.is_discrete or self.is_circular) and least > 0 and most > LONG_TAIL * median
        )

    def grid(self, n_points: int) -> np.ndarray:
        """Points that cover the column, and that its family can produce."""
        low, high = self.inside.min(), self.inside.max()
        if isinstance(self.warp, Ranks):
            return self.warp.points
        if self.is_discrete:
            high = max(high, len(self.column.levels) - 1)
            return np.unique(np.linspace(low if low > n_points else 0, high, n_points).round())
        if self.is_circular:
            return np.linspace(0, 2 * np.pi, n_points)
        if self.is_log:
            grid = np.array([low, high]) * (high / low) ** np.array([-MARGIN / 2, MARGIN / 2])
        else:
            margin = MARGIN * (high - low) or max(1.0, 1e-6 * abs(high))
            grid = np.array([low - margin, high + margin])
        spaced = np.geomspace if self.is_log else np.linspace
        start, stop = np.where(self._allows(grid), grid, [low, high])
        return spaced(start, stop, n_points)

    def _allows(self, points: np.ndarray) -> np.ndarray:
        if isinstance(self.warp, Bounded):
            return self.warp.is_inside(points)
        return self.family.supports(points[:, None])[0][:, 0]


def axes_of(results: Results, names: Any) -> list[Axis]:
    """The columns called `names`, or all of them."""
    product, found = results.posterior.product, {}
    for block in (block for block in product.blocks if not isinstance(block.family, Heaps)):
        family, warps = block.family, block.warps
        takes_halves, _ = family.supports(np.full((1, len(block.columns)), 0.5))
        for j, column, is_dense in zip(
            block.positions, block.columns, takes_halves[0], strict=True
        ):
            is_discrete = column.kind == "category" or not is_dense or block.layout.is_censored
            about = (
                is_discrete,
                not family.is_conditional,
                results.values[:, j],
                warps.get(j),
                family,
            )
            found[column.name] = Axis(j, column, *about)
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


def histogram_edges(values: np.ndarray, is_log: bool = False) -> np.ndarray:
    """Bins for some values. Where they are rounded, each edge lies between two possible ones."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) == 1:
        return distinct + np.array([-0.5, 0.5]) * (distinct if is_log else 1)
    step, first = np.diff(distinct).min(), distinct[0]
    n_bins = np.clip(2 * np.sqrt(len(values)), 8, 70)
    if is_log:
        step = max(step, measure(values).resolution)
        steps = np.ceil((np.geomspace(first, distinct[-1], int(n_bins / 2))[1:] - first) / step)
        return np.r_[max(first - step / 2, first / 2), first + step * (np.unique(steps) + 0.5)]
    width = step * np.ceil(np.ptp(distinct) / n_bins / step)
    return first - step / 2 + width * np.arange(int((np.ptp(distinct) + step / 2) / width) + 2)
