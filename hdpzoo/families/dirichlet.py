"""The families of labels and counts: probabilities under a symmetric Dirichlet prior.

The levels of one or more labels lie end to end, and the prior has a column for each label.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable
from scipy.special import gammaln

from hdpzoo.data.columns import Column
from hdpzoo.distributions.custom import custom
from hdpzoo.distributions.sticks import log_gamma_draw
from hdpzoo.families.base import Family, Layout, Matrix, Scope, Vector, per_column
from hdpzoo.kernels.draws import draw_log_dirichlet
from hdpzoo.kernels.hyperparameters import log_rising

# The rows of the prior. A label starts at a row's FIRST_CELL, and has dummies there or else a code.
SMOOTHING, FIRST_LEVEL, N_LEVELS, FIRST_CELL, N_DUMMIES = range(5)
# After its count, a record holds the sum of log multinomial coefficients and each level's count.
LOG_CHOICES, LEVELS = 1, 2


def log_marginal(record: Vector, prior: Matrix) -> float:
    """Π Γ(s·levels) / Γ(s·levels + n) · Π Γ(s + n_level) / Γ(s), for the smoothing s."""
    total = record[LOG_CHOICES]
    for j in range(prior.shape[1]):
        first, whole = LEVELS + int(prior[FIRST_LEVEL, j]), 0.0
        for count in record[first : first + int(prior[N_LEVELS, j])]:
            if count > 0:
                total += log_rising(prior[SMOOTHING, j], count)
                whole += count
        total -= log_rising(prior[SMOOTHING, j] * prior[N_LEVELS, j], whole)
    return total


def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """p ~ Dirichlet(s + n_level), for each label."""
    for j in range(prior.shape[1]):
        first = int(prior[FIRST_LEVEL, j])
        part = atom[first : first + int(prior[N_LEVELS, j])]
        for level in range(part.size):
            part[level] = prior[SMOOTHING, j] + record[LEVELS + first + level]
        draw_log_dirichlet(part, part, rng)
        for level in range(part.size):
            part[level] = max(math.exp(part[level]), 1e-300)


class LogRatios(Transform):
    """Maps each of several simplices, end to end, to the logs of its entries over its last."""

    name = "logratios"
    ndim_supp = 1

    def __init__(self, sizes: np.ndarray) -> None:
        self.owner = np.repeat(np.arange(len(sizes)), sizes)
        self.last = (np.cumsum(sizes) - 1)[self.owner]
        self.free = np.flatnonzero(self.last != np.arange(sizes.sum()))
        self.members = self.owner[:, None] == np.arange(len(sizes))

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.log(value[:, self.free] / value[:, self.last[self.free]])

    def forward_array(self, value: np.ndarray) -> np.ndarray:
        return np.log(value[:, self.free] / value[:, self.last[self.free]])

    def normalise(self, masses: TensorVariable) -> TensorVariable:
        return masses / (masses @ self.members.astype(float))[:, self.owner]

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        ones = pt.ones((value.shape[0], len(self.owner)), dtype="float64")
        return self.normalise(ones[:, self.free].set(pt.exp(value)))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.log(self.backward(value)).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Dirichlet(Family, abstract=True):
    """The prior common to these families."""

    smoothing: float | None = None

    @staticmethod
    def default_smoothing(n_levels: int) -> float:
        """The prior is worth one observation in all, unless that would make its draws underflow."""
        return float(np.clip(1 / n_levels, 0.02, 0.5))

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        n_levels = max(len(column.levels) for column in columns) or len(columns)
        default = self.default_smoothing(n_levels)
        return replace(self, smoothing=float(per_column(self, "smoothing", default, 1)[0]))

    def _layout(self, sizes: Vector, axis: str, dummies: Any = 0, **axes: Sequence[str]) -> Layout:
        cells = np.maximum(dummies, np.ones(len(sizes)))
        firsts = np.cumsum(sizes) - sizes
        prior: Any = self.smoothing, firsts, sizes, np.cumsum(cells) - cells, dummies
        return Layout(
            prior=np.array(np.broadcast_arrays(*prior)),
            n_statistics=LEVELS + int(sizes.sum()),
            parameters={"p": (axis,)},
            axes=axes,
        )

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        layout = self.layout(scope.columns)
        smoothing, sizes = layout.prior[SMOOTHING, 0], layout.prior[N_LEVELS].astype(int)
        constant = (gammaln(sizes * smoothing) - sizes * gammaln(smoothing)).sum()
        transform = LogRatios(sizes)
        axes = ("component", *layout.parameters["p"])

        def logp(p: TensorVariable, shapes: TensorVariable) -> TensorVariable:
            return ((shapes - 1) * pt.log(p)).sum(axis=-1) + constant

        def draw_p(shapes: TensorVariable) -> TensorVariable:
            return transform.normalise(pt.exp(pm.math.maximum(log_gamma_draw(shapes), -690.0)))

        p = custom(
            scope.name("p"),
            pt.full(scope.shape(*axes), smoothing),
            label="Dirichlet",
            draw=draw_p,
            logp=logp,
            start=transform.normalise,
            support_ndim=1,
            default_transform=transform,
            dims=scope.dims(*axes),
        )
        return [p]
