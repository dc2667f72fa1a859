"""Count columns that divide each row's total among them.

Where cells are missing, the others are multinomial given their own total. Completing the row with
negative-multinomial counts gives exactly that likelihood.
"""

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
from hdpzoo.families.base import COUNT, Kernels, Layout, Matrix, Scope, Vector, is_count
from hdpzoo.families.dirichlet import (
    LEVELS,
    LOG_CHOICES,
    MEAN,
    STRENGTH,
    Dirichlet,
    draw,
    log_marginal,
    update_atoms,
)
from hdpzoo.kernels.factorials import log_factorial
from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import kernel


@kernel
def _log_coefficient(counts: Vector) -> tuple[float, float]:
    """The log multinomial coefficient of the cells that are present, and their total."""
    total, coefficient = 0.0, 0.0
    for count in counts:
        if count > 0:
            total += count
            coefficient -= log_factorial(count)
    return coefficient + log_factorial(total), total


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Add 1, the log multinomial coefficient and x."""
    record[COUNT] += sign
    record[LOG_CHOICES] += sign * _log_coefficient(row)[0]
    for j in range(row.size):
        record[LEVELS + j] += sign * row[j]


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Dirichlet-multinomial: coefficient · Π Γ(a + x) / Γ(a) · Γ(Σa) / Γ(Σa + Σx)."""
    coefficient, total = _log_coefficient(row)
    for k in range(out.size):
        whole = 0.0
        for j in range(row.size):
            shape = prior[STRENGTH, 0] * prior[MEAN, j] + (
                records[k, LEVELS + j] - (k == own) * row[j]
            )
            whole += shape
            if row[j] > 0:
                out[k] += log_rising(shape, row[j])
        out[k] += coefficient - log_rising(whole, total)


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """coefficient · Π (p / Σp)ˣ, where the product and sum skip the missing cells."""
    width, n_rows = columns.shape
    coefficients, totals, masses = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows)
    for i in range(n_rows):
        coefficients[i], totals[i] = _log_coefficient(columns[:, i])
    for k in range(atoms.shape[0]):
        for i in range(n_rows):
            masses[i] = 0.0
        for j in range(width):
            p, log_p = atoms[k, j], math.log(atoms[k, j])
            for i in range(n_rows):
                count = columns[j, i]
                masses[i] += p if count == count else 0.0
                out[k, i] += count * log_p if count == count else 0.0
        for i in range(n_rows):
            if totals[i] > 0:
                out[k, i] += coefficients[i] - totals[i] * math.log(masses[i])


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each missing x ~ Poisson(t·p), with t ~ Gamma(Σx, Σp) over the cells present."""
    for i in range(labels.size):
        p, total, mass = atoms[labels[i]], 0.0, 0.0
        for j in range(p.size):
            if values[i, j] == values[i, j]:
                total, mass = total + values[i, j], mass + p[j]
        exposure = rng.standard_gamma(total) / mass if total > 0 else 0.0
        for j in range(p.size):
            if values[i, j] != values[i, j]:
                rows[i, j] = rng.poisson(min(exposure * p[j], 1e12))


@dataclass(frozen=True, eq=False)
class Multinomial(Dirichlet):
    """Count columns that divide each row's total, with a Dirichlet parameter `p`.

    Totals may differ from row to row, and are taken as given.

    Parameters
    ----------
    smoothing : float, optional
        Fixes every shape of the prior. By default they are learned, as `p_strength` · `p_mean`.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> model = hz.dp_mixture([[9, 1, 0], [7, 0, 1], [0, 4, 12]], family=hz.Multinomial())
    """

    kernels = Kernels(
        add, log_marginal, draw, log_likelihood, complete, log_predictive=log_predictive
    )._replace(update_atoms=update_atoms)

    @property
    def is_conditional(self) -> bool:
        return True

    def supports(self, values: np.ndarray) -> tuple[np.ndarray, str]:
        return is_count(values), "whole numbers from zero"

    def layout(self, columns: Sequence[Column]) -> Layout:
        if len(columns) < 2:
            raise ValueError(
                f"Multinomial needs several columns of counts, and has only {columns[0].name!r}. "
                "Name them together, as in family={('a', 'b', 'c'): 'multinomial'}."
            )
        return self._layout(np.array([len(columns)]), "column")

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        [p] = parameters
        present = ~pt.isnan(values)
        counts = pt.where(present, values, 0.0)
        totals = counts.sum(axis=1, keepdims=True)
        coefficient = pt.gammaln(totals + 1) - pt.gammaln(counts + 1).sum(axis=1, keepdims=True)
        masses = pt.where(totals > 0, present.astype("float64") @ p.T, 1.0)
        return coefficient + counts @ pt.log(p).T - totals * pt.log(masses)

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        totals = pt.where(pt.isnan(values), 0.0, values).sum(axis=1).astype("int64")
        return pm.Multinomial.dist(totals, *parameters)
