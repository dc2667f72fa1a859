"""The covariates of the textbook DP-GLM: a known precision τ around each cluster's centre."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.families.base import COUNT, Family, Kernels, Layout, Matrix, Scope, Vector
from hdpzoo.kernels.exponentials import LOG_2PI

CENTER, COVARIATE = range(2)  # the rows of the prior, which hold the precisions τ₀ and τ
SQUARES, SUMS = 1, 2  # after a record's count: the sum of all squares, and each column's sum


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Add 1, x and x²."""
    record[COUNT] += sign
    for j in range(row.size):
        record[SUMS + j] += sign * row[j]
        record[SQUARES] += sign * row[j] * row[j]


def log_marginal(record: Vector, prior: Matrix) -> float:
    """Π (τ / 2π)^(n/2) · √(τ₀ / τₙ) · exp(((τ Σx)² / τₙ − τ Σx²) / 2), for τₙ = τ₀ + nτ."""
    width, center, covariate = prior.shape[1], prior[CENTER, 0], prior[COVARIATE, 0]
    precision = center + record[COUNT] * covariate
    total = width * (record[COUNT] * (math.log(covariate) - LOG_2PI) + math.log(center / precision))
    for j in range(width):
        total += (covariate * record[SUMS + j]) ** 2 / precision
    return (total - covariate * record[SQUARES]) / 2


def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """μ ~ N(τ Σx / τₙ, 1 / τₙ)."""
    precision = prior[CENTER, 0] + record[COUNT] * prior[COVARIATE, 0]
    for j in range(atom.size):
        mean = prior[COVARIATE, 0] * record[SUMS + j] / precision
        atom[j] = mean + rng.standard_normal() / math.sqrt(precision)


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """Π N(x; μ, 1 / τ)."""
    precision = prior[COVARIATE, 0]
    constant = math.log(precision) - LOG_2PI
    for k in range(atoms.shape[0]):
        for j in range(columns.shape[0]):
            for i in range(columns.shape[1]):
                out[k, i] += (constant - precision * (columns[j, i] - atoms[k, j]) ** 2) / 2


@dataclass(frozen=True, eq=False)
class Centers(Family):
    """x ~ N(mu, I / covariate), with mu ~ N(0, I / center)."""

    center: float = 1.0
    covariate: float = 1.0

    is_public = False
    kernels = Kernels(add, log_marginal, draw, log_likelihood)

    def layout(self, columns: Sequence[Column]) -> Layout:
        prior = np.outer([self.center, self.covariate], np.ones(len(columns)))
        return Layout(prior=prior, n_statistics=2 + len(columns), parameters={"mu": ("column",)})

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        spread = np.float64(self.center) ** -0.5
        return [pm.Normal(scope.name("mu"), 0.0, spread, dims=scope.dims("component", "column"))]

    def logp(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        squares = (values[:, None] - parameters[0]) ** 2 * np.float64(self.covariate)
        return (np.log(self.covariate / (2 * np.pi)) - squares).sum(axis=-1) / 2

    def random(self, scope: Scope, values: TensorVariable, *parameters: TensorVariable) -> Any:
        return pm.Normal.dist(parameters[0], np.float64(self.covariate) ** -0.5)
