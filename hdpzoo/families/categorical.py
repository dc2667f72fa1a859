"""Independent columns of labels. The kernels also read a label that comes as dummies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column, Kind
from hdpzoo.families import dirichlet
from hdpzoo.families.base import COUNT, Kernels, Layout, Matrix, Scope, Vector
from hdpzoo.families.dirichlet import (
    FIRST_CELL,
    FIRST_LEVEL,
    LEVELS,
    MASS,
    MEAN,
    N_DUMMIES,
    N_LABELS,
    N_LEVELS,
    STRENGTH,
)
from hdpzoo.kernels.exponentials import log_of_positive, times
from hdpzoo.kernels.jit import fused, kernel


@fused
def _level(row: Vector, prior: Matrix, j: int) -> int:
    """Label j's code, or the level of its first 1, or else its last; −1 if holes leave it open."""
    first, level = int(prior[FIRST_CELL, j]), int(prior[N_LEVELS, j]) - 1
    if not prior[N_DUMMIES, j]:
        return -1 if math.isnan(row[first]) else int(row[first])
    for dummy in range(int(prior[N_DUMMIES, j])):
        if row[first + dummy] == 1:
            return dummy
        level = -1 if math.isnan(row[first + dummy]) else level
    return level


@fused
def _counter(row: Vector, prior: Matrix, j: int) -> np.uint64:
    """Where a record counts label j's level, in a row without holes."""
    level = _level(row, prior, j) if prior[N_DUMMIES, j] else row[j]
    return np.uint64(int(LEVELS + prior[FIRST_LEVEL, j] + level))


@kernel
def _open_mass(atom: Vector, row: Vector, prior: Matrix, j: int, dart: float) -> tuple[float, int]:
    """Sum p over the levels for which the row has no 0, until past `dart`. Gives the last too."""
    total, last = 0.0, 0
    for level in range(int(prior[N_LEVELS, j])):
        is_out = level < prior[N_DUMMIES, j] and row[int(prior[FIRST_CELL, j]) + level] == 0
        if total <= dart and not is_out:
            total, last = total + atom[int(prior[FIRST_LEVEL, j]) + level], level
    return total, last


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Count the row, and each label's level."""
    record[COUNT] += sign
    for j in range(int(prior[N_LABELS, 0])):
        record[_counter(row, prior, j)] += sign


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Π (n_l + a_l) / (n + Σa)."""
    for k in range(out.size):
        count, log_part, product = records[k, COUNT] - (k == own), 0.0, 1.0
        for j in range(int(prior[N_LABELS, 0])):
            counter, strength = _counter(row, prior, j), prior[STRENGTH, 0]
            shape = strength * prior[MEAN, counter - np.uint64(LEVELS)]
            matches, total = (
                records[k, counter] - (k == own) + shape,
                count + strength * prior[MASS, j],
            )
            log_part, product = times(log_part, product, matches / total)
        out[k] += log_part + log_of_positive(product)


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """Π p_level, with p summed over the levels that holes leave open."""
    # Only the levels that occur need a logarithm; the last entry stands for an open label.
    n_labels, n_levels, n_rows = int(prior[N_LABELS, 0]), atoms.shape[1], columns.shape[1]
    logs, levels = np.zeros(n_levels + 1), np.empty((n_labels, n_rows), np.uint32)
    occurs = np.zeros(n_levels + 1, np.bool_)
    for j in range(n_labels):
        for i in range(n_rows):
            level = _level(columns[:, i], prior, j)
            levels[j, i] = int(prior[FIRST_LEVEL, j]) + level if level >= 0 else n_levels
            occurs[levels[j, i]] = True
            for k in range(atoms.shape[0] if level < 0 < prior[N_DUMMIES, j] else 0):
                out[k, i] += math.log(_open_mass(atoms[k], columns[:, i], prior, j, np.inf)[0])
    for k in range(atoms.shape[0]):
        for level in range(n_levels):
            if occurs[level]:
                logs[level] = math.log(atoms[k, level])
        for j in range(n_labels):
            for i in range(n_rows):
                out[k, i] += logs[levels[j, i]]


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each level that is open, in proportion to its p."""
    for i in range(labels.size):
        atom, row = atoms[labels[i]], values[i]
        for j in range(int(prior[N_LABELS, 0])):
            first, level = int(prior[FIRST_CELL, j]), _level(row, prior, j)
            if level < 0:
                dart = rng.random() * _open_mass(atom, row, prior, j, np.inf)[0]
                level = _open_mass(atom, row, prior, j, dart)[1]
            rows[i, first] = level
            for dummy in range(int(prior[N_DUMMIES, j])):
                rows[i, first + dummy] = dummy == level


@dataclass(frozen=True, eq=False)
class Categorical(dirichlet.Dirichlet):
    """Independent columns of labels, each with a Dirichlet parameter `p`.

    `p` runs over the levels of all the columns, which are labelled "column=level".

    Parameters
    ----------
    smoothing : float, optional
        Fixes every shape of the prior. By default they are learned, as `p_strength` · `p_mean`.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([[1, 3], [1, 2], [2, 2]], family=hz.Categorical(smoothing=1))
    """

    kinds: ClassVar[tuple[Kind, ...]] = ("category",)
    kernels = Kernels(
        add, dirichlet.log_marginal, dirichlet.draw, log_likelihood, complete, None, log_predictive
    )._replace(update_atoms=dirichlet.update_atoms)

    def levels(self, columns: Sequence[Column]) -> list[list[str]]:
        """The names of each column's levels."""
        return [[f"{column.name}={level}" for level in column.levels] for column in columns]

    def _sizes(self, columns: Sequence[Column]) -> np.ndarray:
        return np.array([*map(len, self.levels(columns))])

    def layout(self, columns: Sequence[Column]) -> Layout:
        levels = [level for own in self.levels(columns) for level in own]
        return self._layout(self._sizes(columns), "level", level=levels)

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [p] = parameters
        sizes, missing = self._sizes(scope.columns), pt.isnan(values)
        levels = pt.where(missing, 0.0, values).astype("int64") + (np.cumsum(sizes) - sizes)
        return pt.where(missing[..., None], 0.0, pt.log(p).T[levels]).sum(axis=1)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [p] = parameters
        sizes = self._sizes(scope.columns)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        # Column j's cumulative probabilities run from j to j + 1, and a dart picks among them.
        darts = pm.Uniform.dist(shape=(p.shape[0], len(sizes))) + np.arange(len(sizes))
        passed = (pt.cumsum(p, axis=1) < darts[:, owner]).astype("float64")
        return pt.minimum(
            passed @ (owner[:, None] == np.arange(len(sizes))).astype(float), sizes - 1
        )
