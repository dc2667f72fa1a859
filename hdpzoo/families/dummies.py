"""Labels that a table holds as dummies: a yes/no column for each level, or for all but one.

As independent columns they would exclude each other, which only a cluster for each level explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.families.base import Layout, Scope
from hdpzoo.families.categorical import Categorical
from hdpzoo.families.dirichlet import Dirichlet


@dataclass(frozen=True, eq=False, kw_only=True)
class Dummies(Dirichlet):
    """`Categorical`, for labels whose dummies lie end to end, so many `widths` of them."""

    widths: np.ndarray
    has_rest: np.ndarray  # whether a label has one more level, for the rows with no 1
    is_strict: bool = True  # if not, a row with several 1s has the level of the first

    is_public = False
    kernels = Categorical.kernels

    @classmethod
    def of(cls, parts: Sequence[np.ndarray], is_strict: bool = True) -> Self:
        """The family for each label's (row, dummy) values."""
        widths = np.array([part.shape[1] for part in parts])
        has_rest = np.array([not is_strict or (part.sum(axis=1) == 0).any() for part in parts])
        return cls(widths=widths, has_rest=has_rest, is_strict=is_strict)

    def _spans(self) -> list[tuple[slice, slice]]:
        """Each label's dummies among the columns, and its levels in an atom."""
        ends = zip(np.cumsum(self.widths), np.cumsum(self.widths + self.has_rest), strict=True)
        return [
            (slice(int(column - width), int(column)), slice(int(level - width - rest), int(level)))
            for (column, level), width, rest in zip(ends, self.widths, self.has_rest, strict=True)
        ]

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        allowed = np.isin(values, (0, 1))
        for (own, _), has_rest in zip(self._spans(), self.has_rest, strict=True):
            ones = np.cumsum(values[:, own] == 1, axis=1)
            is_blank = (values[:, own] == 0).all(axis=1, keepdims=True) & (not has_rest)
            allowed[:, own] &= ~(((ones > 1) & (values[:, own] == 1) | is_blank) & self.is_strict)
        return allowed, (
            "the 0s and the single 1 of a label's dummies, which these columns were when fitted. "
            "If they are separate answers, give them the family 'bernoulli'"
        )

    def layout(self, columns: Sequence[Column]) -> Layout:
        if np.sum(self.widths) != len(columns) or np.min(self.widths) < 1:
            raise ValueError("The stored dummies do not match their columns.")
        levels = []
        for (own, _), has_rest in zip(self._spans(), self.has_rest.astype(bool), strict=True):
            names = [column.name for column in columns[own]]
            levels += [*names, f"none of {names[0]} to {names[-1]}"] if has_rest else names
        sizes = self.widths + self.has_rest.astype(bool)
        return self._layout(sizes, "level", self.widths, level=levels)

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        total = 0.0
        for (own, levels), has_rest in zip(self._spans(), self.has_rest, strict=True):
            rest = pt.full((values.shape[0], int(has_rest)), np.nan, dtype="float64")
            cells = pt.concatenate([values[:, own], rest], axis=1)
            ones = pt.eq(cells, 1)
            is_first = ones & pt.eq(pt.cumsum(ones.astype("int64"), axis=1), 1)
            allowed = pt.where(ones.any(axis=1, keepdims=True), is_first, pt.isnan(cells))
            total += pt.log(allowed.astype("float64") @ parameters[0][:, levels].T)
        return total

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        drawn = [
            pt.eq(pm.Categorical.dist(parameters[0][:, levels])[:, None], np.arange(width))
            for (_, levels), width in zip(self._spans(), self.widths, strict=True)
        ]
        return pt.concatenate(drawn, axis=1)
