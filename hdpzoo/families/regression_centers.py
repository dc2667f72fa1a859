"""The covariates of the textbook DP-GLM: a known precision around each cluster's centre.

A record holds the count, each column's sum, and the sum of all squares.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.families.base import Family, Kernels, Layout, Scope

CENTER, COVARIATE = range(2)  # the rows of the prior, which hold those precisions


def add(record: np.ndarray, row: np.ndarray, prior: np.ndarray, sign: float) -> None:
    record[0] += sign
    for j in range(row.size):
        record[1 + j] += sign * row[j]
        record[1 + row.size] += sign * row[j] * row[j]


def log_marginal(record: np.ndarray, prior: np.ndarray) -> float:
    width, center, covariate = prior.shape[1], prior[CENTER, 0], prior[COVARIATE, 0]
    precision = center + record[0] * covariate
    total = width * (record[0] * math.log(covariate / (2 * math.pi)) + math.log(center / precision))
    for j in range(width):
        total += (covariate * record[1 + j]) ** 2 / precision
    return (total - covariate * record[1 + width]) / 2


def draw(record: np.ndarray, prior: np.ndarray, atom: np.ndarray, rng: Generator) -> None:
    precision = prior[CENTER, 0] + record[0] * prior[COVARIATE, 0]
    for j in range(atom.size):
        mean = prior[COVARIATE, 0] * record[1 + j] / precision
        atom[j] = mean + rng.standard_normal() / math.sqrt(precision)


def log_likelihood(
    atoms: np.ndarray, columns: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
    precision = prior[COVARIATE, 0]
    constant = math.log(precision / (2 * math.pi))
    for k in range(atoms.shape[0]):
        for j in range(columns.shape[0]):
            for i in range(columns.shape[1]):
                out[k, i] += (constant - precision * (columns[j, i] - atoms[k, j]) ** 2) / 2


@dataclass(frozen=True, eq=False)
class Centers(Family):
    """x ~ N(mu, I / covariate), with mu ~ N(0, I / center)."""

    center: float = 1.0
    covariate: float = 1.0

    is_offered = False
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
