"""Independent columns of ranks: an ordered probit, sampled as by Albert and Chib (1993).

A level is the interval between two fixed cuts in which a latent normal lies. Given the latent
values, all is as in `Normal`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from pytensor.tensor import TensorVariable
from scipy.special import ndtr, ndtri

from hdpzoo.data.columns import MAX_LEVELS, Column
from hdpzoo.families.base import Layout, Matrix, Scope, Vector
from hdpzoo.families.gaussian import FIXED_SCALE
from hdpzoo.families.normal import Normal
from hdpzoo.families.warps import Warp
from hdpzoo.kernels.draws import draw_normal_between
from hdpzoo.kernels.jit import fused

CUTS = FIXED_SCALE + 1  # the prior goes on with each column's cuts, from −FAR, and padded with FAR
FAR = 1e30
LEAST_SIGMA = (
    0.15  # a cluster within one level says nothing of its width, which must not drift to 0
)
ROOT_2 = math.sqrt(2)


@fused
def _level(prior: Matrix, j: int, value: float) -> int:
    """The interval of column j in which a latent value lies."""
    level = 0
    while value > prior[CUTS + level + 1, j]:
        level += 1
    return level


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """Π Φ((upper cut − μ) / σ) − Φ((lower cut − μ) / σ), over the cells that are present."""
    n_levels = len(prior) - CUTS - 1
    levels, logs = np.empty(columns.shape[1], np.uint32), np.zeros(n_levels + 1)
    for j in range(len(columns)):
        highest = 0
        for i in range(levels.size):
            levels[i] = n_levels if math.isnan(columns[j, i]) else _level(prior, j, columns[j, i])
            highest = max(highest, levels[i] % n_levels)
        for k in range(len(atoms)):
            mu, unit = atoms[k, j], atoms[k, len(columns) + j] * ROOT_2
            for level in range(highest + 1):
                a, b = (
                    (prior[CUTS + level, j] - mu) / unit,
                    (prior[CUTS + level + 1, j] - mu) / unit,
                )
                a, b = (a, b) if a + b > 0 else (-b, -a)  # erfc is accurate in the upper tail
                logs[level] = math.log(max((math.erfc(a) - math.erfc(b)) / 2, 1e-300))
            for i in range(levels.size):
                out[k, i] += logs[levels[i]]


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each latent value from N(μ, σ²), within its level's cuts unless the cell is missing."""
    n = values.shape[1]
    for i in range(labels.size):
        for j in range(n):
            mu, sigma, lower, upper = atoms[labels[i], j], atoms[labels[i], n + j], -FAR, FAR
            if not math.isnan(values[i, j]):
                level = CUTS + _level(prior, j, values[i, j])
                lower, upper = prior[level, j], prior[level + 1, j]
            score = draw_normal_between((lower - mu) / sigma, (upper - mu) / sigma, rng)
            rows[i, j] = mu + sigma * score


def _look_up(table: np.ndarray, edges: np.ndarray, values: Any, xp: Any) -> Any:
    """The entry of `table` whose position is the number of `edges` below the value."""
    return xp.take(table, xp.searchsorted(edges, values))


@dataclass(frozen=True, eq=False)
class Ranks(Warp):
    """A level stands as the middle of its interval, and any latent value gives its level."""

    points: np.ndarray  # the column's values, in order
    cuts: np.ndarray  # one more

    def forward(self, values: Any, xp: Any = np) -> Any:
        middles = ndtri((ndtr(self.cuts[:-1]) + ndtr(self.cuts[1:])) / 2)
        return xp.where(xp.isnan(values), np.nan, _look_up(middles, self.points[:-1], values, xp))

    def backward(self, latent: Any, earlier: Any = None, xp: Any = np) -> Any:
        return _look_up(self.points, self.cuts[1:-1], latent, xp)


@dataclass(frozen=True, eq=False)
class Ordinal(Normal):
    """Independent columns of ordered levels, whose latent normals have `mu` and `sigma`.

    A column is an ordered categorical, or holds numbers, each of which is a level. The cuts between
    the levels are where a standard normal would give each its share of all the rows.

    Parameters
    ----------
    mean, mean_strength, shape, scale : optional
        As in `Normal`, for the latent values.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([[1, 2], [2, 1], [4, 5], [5, 5], [3, 4]], family=hz.Ordinal())
    """

    # Set by `adapt`, as (column, level) tables that are padded with FAR.
    points: np.ndarray | None = field(default=None, kw_only=True, repr=False)
    cuts: np.ndarray | None = field(default=None, kw_only=True, repr=False)

    kinds = ("number", "boolean", "category")
    kernels = Normal.kernels._replace(log_likelihood=log_likelihood, complete=complete)

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        allowed = np.ones(values.shape, dtype=bool)
        for j, ranks in enumerate(self.warps()):
            allowed[:, j] = np.isin(values[:, j], ranks.points)
        return allowed, "only the values that the fitted rows had"

    def warps(self) -> list[Ranks]:
        if self.points is None or self.cuts is None:
            return []
        sizes = (self.points != FAR).sum(axis=1)
        return [Ranks(self.points[j, :n], self.cuts[j, : n + 1]) for j, n in enumerate(sizes)]

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        seen = [np.sort(cells[~np.isnan(cells)]) for cells in values.T]
        levels = [
            np.union1d(cells, range(len(c.levels))) for cells, c in zip(seen, columns, strict=True)
        ]
        if (most := max(map(len, levels))) > MAX_LEVELS:
            name = columns[[*map(len, levels)].index(most)].name
            raise ValueError(
                f"Column {name!r} has {most} values; Ordinal takes {MAX_LEVELS} at most."
            )
        points, cuts = np.full((len(columns), most), FAR), np.full((len(columns), most + 1), FAR)
        for j, (cells, own) in enumerate(zip(seen, levels, strict=True)):
            below = (
                np.searchsorted(cells, own) + np.arange(len(own)) / 2
            )  # half a row more for each
            points[j, : len(own)] = own
            cuts[j, : len(own)] = ndtri(below / (len(cells) + len(own) / 2)).clip(-FAR)
        ranked = replace(self, points=points, cuts=cuts, resolution=0.0)
        return Normal.adapt(ranked, values, columns)

    def _sizes(self, values: np.ndarray) -> np.ndarray:
        """All the rows together are a standard normal."""
        return np.outer([0.0, 1.0, 100 * LEAST_SIGMA, 0.0], np.ones(values.shape[1]))

    def layout(self, columns: Sequence[Column]) -> Layout:
        normal = super().layout(columns)
        prior = np.vstack([normal.prior, np.asarray(self.cuts).T])
        return replace(
            normal, prior=prior, latent=True, is_censored=True, prices=(5 * len(columns), 0)
        )

    def log_predictive(self, records: Matrix, prior: Matrix, values: Matrix) -> None:  # type: ignore[override]
        return None

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        (mu, sigma), cuts, missing = parameters, np.asarray(self.cuts), pt.isnan(values)
        levels, own = (values[..., None] > cuts[:, 1:]).sum(axis=-1), np.arange(len(cuts))
        lower, upper = (pt.as_tensor(cuts)[own, levels + step][:, None] for step in (0, 1))
        a, b = (lower - mu) / (sigma * ROOT_2), (upper - mu) / (sigma * ROOT_2)
        a, b = pt.where(a + b > 0, a, -b), pt.where(a + b > 0, b, -a)
        logs = pt.log(pt.maximum((pt.erfc(a) - pt.erfc(b)) / 2, 1e-300))
        return pt.where(missing[:, None], 0.0, logs).sum(axis=-1)
