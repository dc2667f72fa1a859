"""Independent columns of labels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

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
from hdpzoo.kernels.draws import draw_index


def add(record: np.ndarray, row: np.ndarray, prior: np.ndarray, sign: float) -> None:
    record[0] += sign
    for j in range(row.size):
        record[2 + int(prior[FIRST_LEVEL, j] + row[j])] += sign


def log_predictive(
    records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    for k in range(out.size):
        count, product = records[k, 0] - (k == own), 1.0
        for j in range(row.size):
            matches = records[k, 2 + int(prior[FIRST_LEVEL, j] + row[j])] - (k == own)
            smoothing = prior[SMOOTHING, j]
            product *= (matches + smoothing) / (count + smoothing * prior[N_LEVELS, j])
            if product < 1e-100:
                out[k] += math.log(product)
                product = 1.0
        out[k] += math.log(product)


def log_likelihood(
    atoms: np.ndarray, columns: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
    # Only the levels that occur need a logarithm; the last entry stands for a missing cell.
    n_levels = atoms.shape[1]
    logs, levels = np.zeros(n_levels + 1), np.empty(columns.shape, np.uint32)
    occurs = np.zeros(n_levels + 1, np.bool_)
    for j in range(columns.shape[0]):
        for i in range(columns.shape[1]):
            value = columns[j, i]
            levels[j, i] = int(prior[FIRST_LEVEL, j] + value) if value == value else n_levels
            occurs[levels[j, i]] = True
    for k in range(atoms.shape[0]):
        for level in range(n_levels):
            if occurs[level]:
                logs[level] = math.log(atoms[k, level])
        for j in range(columns.shape[0]):
            for i in range(columns.shape[1]):
                out[k, i] += logs[levels[j, i]]


def complete(
    atoms: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    prior: np.ndarray,
    rows: np.ndarray,
    rng: Generator,
) -> None:
    for i in range(labels.size):
        for j in range(values.shape[1]):
            if values[i, j] != values[i, j]:
                first = int(prior[FIRST_LEVEL, j])
                weights = atoms[labels[i], first : first + int(prior[N_LEVELS, j])]
                rows[i, j] = draw_index(weights, 1.0, rng)


def _sizes(columns: Sequence[Column]) -> np.ndarray:
    return np.array([len(column.levels) for column in columns])


@dataclass(frozen=True, eq=False)
class Categorical(Dirichlet):
    """Independent columns of labels, with parameter `p` ~ Dirichlet(smoothing) for each.

    `p` runs over the levels of all the columns, which are labelled "column=level".

    Parameters
    ----------
    smoothing : float, optional
        By default, one over the largest number of levels, but from 0.02 to 0.5.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([[1, 3], [1, 2], [2, 2]], family=hz.Categorical(smoothing=1))
    """

    kinds = ("category",)
    kernels = Kernels(
        add, log_marginal, draw, log_likelihood, complete, log_predictive=log_predictive
    )

    def layout(self, columns: Sequence[Column]) -> Layout:
        levels = [f"{column.name}={level}" for column in columns for level in column.levels]
        return self._layout(_sizes(columns), "level", level=levels)

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [p] = parameters
        sizes, missing = _sizes(scope.columns), pt.isnan(values)
        levels = pt.where(missing, 0.0, values).astype("int64") + (np.cumsum(sizes) - sizes)
        return pt.where(missing[..., None], 0.0, pt.log(p).T[levels]).sum(axis=1)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [p] = parameters
        sizes = _sizes(scope.columns)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        # Column j's cumulative probabilities run from j to j + 1, and a dart picks among them.
        darts = pm.Uniform.dist(shape=(p.shape[0], len(sizes))) + np.arange(len(sizes))
        passed = (pt.cumsum(p, axis=1) < darts[:, owner]).astype("float64")
        return pt.minimum(
            passed @ (owner[:, None] == np.arange(len(sizes))).astype(float), sizes - 1
        )
