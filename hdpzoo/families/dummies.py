"""Labels that a table holds as dummies: a yes/no column for each level, or for all but one.

As independent columns they would exclude each other, which only a cluster for each level explains.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.families.base import Kernels, Layout, Scope
from hdpzoo.families.dirichlet import (
    FIRST_LEVEL,
    N_LEVELS,
    SMOOTHING,
    Dirichlet,
    draw,
    log_marginal,
)
from hdpzoo.kernels.jit import kernel

# Further rows of the prior, which has a column for each label: where its dummies lie in a row.
FIRST_DUMMY, N_DUMMIES = range(N_LEVELS + 1, N_LEVELS + 3)


@kernel
def _level(row: np.ndarray, prior: np.ndarray, j: int) -> int:
    """Label j's level: that of its first 1, or else its last. It is −1 if holes leave it open."""
    level = int(prior[N_LEVELS, j]) - 1
    for dummy in range(int(prior[N_DUMMIES, j])):
        value = row[int(prior[FIRST_DUMMY, j]) + dummy]
        if value == 1:
            return dummy
        level = level if value == value else -1
    return level


@kernel
def _open_mass(atom: np.ndarray, row: np.ndarray, prior: np.ndarray, j: int, level: int) -> float:
    """The probability of a level of label j, or zero if the row has a 0 for it."""
    is_out = level < prior[N_DUMMIES, j] and row[int(prior[FIRST_DUMMY, j]) + level] == 0
    return 0.0 if is_out else atom[int(prior[FIRST_LEVEL, j]) + level]


@kernel
def _mass(atom: np.ndarray, row: np.ndarray, prior: np.ndarray, j: int) -> float:
    """The probability of what a row says of label j."""
    known = _level(row, prior, j)
    if known >= 0:
        return atom[int(prior[FIRST_LEVEL, j]) + known]
    total = 0.0
    for level in range(int(prior[N_LEVELS, j])):
        total += _open_mass(atom, row, prior, j, level)
    return total


def add(record: np.ndarray, row: np.ndarray, prior: np.ndarray, sign: float) -> None:
    """Count the row, and each label's level."""
    record[0] += sign
    for j in range(prior.shape[1]):
        record[2 + int(prior[FIRST_LEVEL, j]) + _level(row, prior, j)] += sign


def log_predictive(
    records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    """Σ over the labels of log (n_level + s) / (n + s·levels), for the smoothing s."""
    for j in range(prior.shape[1]):
        cell, smoothing = (
            2 + int(prior[FIRST_LEVEL, j]) + _level(row, prior, j),
            prior[SMOOTHING, j],
        )
        for k in range(out.size):
            total = records[k, 0] - (k == own) + smoothing * prior[N_LEVELS, j]
            out[k] += math.log((records[k, cell] - (k == own) + smoothing) / total)


def log_likelihood(
    atoms: np.ndarray, columns: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
    """Σ over the labels of the log probability of the levels that the row allows."""
    logs = np.log(atoms)
    for i in range(columns.shape[1]):
        row = columns[:, i].copy()
        for j in range(prior.shape[1]):
            level, first = _level(row, prior, j), int(prior[FIRST_LEVEL, j])
            for k in range(atoms.shape[0]):
                is_known = level >= 0
                out[k, i] += (
                    logs[k, first + level] if is_known else math.log(_mass(atoms[k], row, prior, j))
                )


def complete(
    atoms: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    prior: np.ndarray,
    rows: np.ndarray,
    rng: Generator,
) -> None:
    """Draw each level that is open, in proportion to its probability."""
    for i in range(labels.size):
        atom, row = atoms[labels[i]], values[i]
        for j in range(prior.shape[1]):
            level = _level(row, prior, j)
            dart = rng.random() * _mass(atom, row, prior, j) if level < 0 else -1.0
            while dart >= 0 and level < prior[N_LEVELS, j] - 1:
                level += 1
                dart -= _open_mass(atom, row, prior, j, level)
            for dummy in range(int(prior[N_DUMMIES, j])):
                rows[i, int(prior[FIRST_DUMMY, j]) + dummy] = dummy == level


@dataclass(frozen=True, eq=False, kw_only=True)
class Dummies(Dirichlet):
    """`Categorical`, for labels whose dummies lie end to end, so many `widths` of them."""

    widths: np.ndarray
    has_rest: np.ndarray  # whether a label has one more level, for the rows with no 1
    is_strict: bool = True  # if not, a row with several 1s has the level of the first

    is_offered = False
    kernels = Kernels(
        add, log_marginal, draw, log_likelihood, complete, log_predictive=log_predictive
    )

    @classmethod
    def of(cls, parts: Sequence[np.ndarray], is_strict: bool = True) -> Self:
        """The family for each label's (row, dummy) values."""
        widths = np.array([part.shape[1] for part in parts])
        has_rest = np.array([not is_strict or (part.sum(axis=1) == 0).any() for part in parts])
        smoothing = cls.default_smoothing(max(widths + has_rest))
        return cls(smoothing, widths=widths, has_rest=has_rest, is_strict=is_strict)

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
        layout = self._layout(self.widths + self.has_rest.astype(bool), "level", level=levels)
        firsts = np.cumsum(self.widths) - self.widths
        return replace(layout, prior=np.vstack([layout.prior, firsts, self.widths]))

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        total = 0.0
        for (own, levels), has_rest in zip(self._spans(), self.has_rest, strict=True):
            cells = pt.pad(values[:, own], ((0, 0), (0, int(has_rest))), constant_values=np.nan)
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
