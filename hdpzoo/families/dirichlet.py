"""The families of labels and counts: probabilities under a Dirichlet prior.

The levels of one or more labels lie end to end. Level l's shape is a_l = strength · mean_l.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.logprob.transforms import Transform
from pytensor.tensor import TensorVariable

from hdpzoo.data.columns import Column
from hdpzoo.distributions.custom import custom
from hdpzoo.distributions.sticks import log_gamma_draw
from hdpzoo.families.base import Family, Layout, Matrix, Scope, Vector, per_column
from hdpzoo.families.base_measure import STRENGTH_MEDIAN, add_strength, update_base_measure
from hdpzoo.kernels.draws import draw_log_dirichlet
from hdpzoo.kernels.hyperparameters import log_rising
from hdpzoo.kernels.jit import kernel

# The rows of the prior. MEAN is by level, and the next two are single numbers. The others are by
# label: its means add up to MASS, and at a row's FIRST_CELL it has its dummies or else its code.
MEAN, STRENGTH, N_LABELS, MASS, FIRST_LEVEL, N_LEVELS, FIRST_CELL, N_DUMMIES = range(8)
# After its count, a record holds the sum of log multinomial coefficients and each level's count.
LOG_CHOICES, LEVELS = 1, 2


def log_marginal(record: Vector, prior: Matrix) -> float:
    """Π Γ(Σa) / Γ(Σa + n) · Π Γ(a_l + n_l) / Γ(a_l)."""
    total, strength = record[LOG_CHOICES], prior[STRENGTH, 0]
    for j in range(int(prior[N_LABELS, 0])):
        first, whole = int(prior[FIRST_LEVEL, j]), 0.0
        for level in range(first, first + int(prior[N_LEVELS, j])):
            total += log_rising(strength * prior[MEAN, level], record[LEVELS + level])
            whole += record[LEVELS + level]
        total -= log_rising(strength * prior[MASS, j], whole)
    return total


@kernel
def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """p ~ Dirichlet(a_l + n_l), for each label."""
    for j in range(int(prior[N_LABELS, 0])):
        first = int(prior[FIRST_LEVEL, j])
        part = atom[first : first + int(prior[N_LEVELS, j])]
        for level in range(part.size):
            part[level] = prior[STRENGTH, 0] * prior[MEAN, first + level]
            part[level] += record[LEVELS + first + level]
        draw_log_dirichlet(part, part, rng)
        for level in range(part.size):
            part[level] = max(math.exp(part[level]), 1e-300)


def update_atoms(
    records: Matrix, atoms: Matrix, labels: Vector, rows: Matrix, prior: Matrix, rng: Generator
) -> None:
    """Learn the prior with the probabilities integrated out, then draw them again."""
    counts, sizes = records[:, LEVELS:], prior[N_LEVELS, : int(prior[N_LABELS, 0])]
    prior[STRENGTH, 0] = update_base_measure(counts, sizes, prior[MEAN], prior[STRENGTH, 0], rng)
    for k in range(len(atoms)):
        draw(records[k], prior, atoms[k], rng)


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
        return pt.log(value[..., self.free] / value[..., self.last[self.free]])

    def forward_array(self, value: np.ndarray) -> np.ndarray:
        return np.log(value[..., self.free] / value[..., self.last[self.free]])

    def normalise(self, masses: TensorVariable) -> TensorVariable:
        return masses / (masses @ self.members.astype(float))[..., self.owner]

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        ones = pt.ones((*tuple(value.shape)[:-1], len(self.owner)), dtype="float64")
        return self.normalise(ones[..., self.free].set(pt.exp(value)))

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return pt.log(self.backward(value)).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Dirichlet(Family, abstract=True):
    """The prior common to these families."""

    smoothing: float | None = None

    parameter: ClassVar[str] = "p"

    def adapt(self, values: np.ndarray, columns: Sequence[Column]) -> Self:
        if self.smoothing is None:
            return self
        return replace(self, smoothing=float(per_column(self, "smoothing", None, 1)[0]))

    def _layout(self, sizes: Vector, axis: str, dummies: Any = 0, **axes: Sequence[str]) -> Layout:
        prior, cells = (
            np.zeros((N_DUMMIES + 1, sizes.sum())),
            np.maximum(dummies, np.ones(len(sizes))),
        )
        firsts, name = np.cumsum(sizes) - sizes, self.parameter
        by_label = np.broadcast_arrays(sizes, firsts, sizes, np.cumsum(cells) - cells, dummies)
        prior[MASS:, : len(sizes)], prior[N_LABELS], prior[MEAN] = by_label, len(sizes), 1.0
        prior[STRENGTH], learned = self.smoothing or STRENGTH_MEDIAN, {}
        if self.smoothing is None:
            prior[MEAN], prior[MASS] = np.repeat(1 / sizes, sizes), 1.0
            learned = {f"{name}_mean": (MEAN, (axis,)), f"{name}_strength": ((STRENGTH, 0), ())}
        return Layout(prior, LEVELS + int(sizes.sum()), {name: (axis,)}, axes=axes, learned=learned)

    def variables(self, scope: Scope) -> Sequence[TensorVariable]:
        layout, name = self.layout(scope.columns), self.parameter
        sizes = layout.prior[N_LEVELS, : int(layout.prior[N_LABELS, 0])].astype(int)
        transform, [axis] = LogRatios(sizes), layout.parameters[name]

        def logp(p: TensorVariable, shapes: TensorVariable) -> TensorVariable:
            constant = pt.gammaln(shapes @ transform.members.astype(float)).sum(axis=-1)
            return ((shapes - 1) * pt.log(p) - pt.gammaln(shapes)).sum(axis=-1) + constant

        def draw_p(shapes: TensorVariable) -> TensorVariable:
            return transform.normalise(pt.exp(pm.math.maximum(log_gamma_draw(shapes), -690.0)))

        def add(name: str, shapes: Any, *axes: str) -> TensorVariable:
            return custom(
                scope.name(name),
                pt.broadcast_to(shapes, scope.shape(*axes)),
                label="Dirichlet",
                draw=draw_p,
                logp=logp,
                start=transform.normalise,
                support_ndim=1,
                default_transform=transform,
                dims=scope.dims(*axes),
            )

        shapes = np.float64(self.smoothing or 1)
        if self.smoothing is None:
            shapes = add(f"{name}_mean", shapes, axis) * add_strength(
                scope.name(f"{name}_strength")
            )
        return [add(name, shapes, "component", axis)]
