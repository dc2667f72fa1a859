"""Moves for a posterior without a closed form, built on its Laplace approximation.

They are proposed from a Student-t at the mode. The mode is sought from a start that does not depend
on the present point, so the moves are exact however roughly it is found. The posterior is given as
a compiled `log_density(problem, point)`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import compiled, inlined, kernel
from hdpzoo.kernels.triangles import apply, apply_transposed, at, cholesky, invert

MAX_NEWTON_STEPS = 50
CLOSE_ENOUGH = 0.05  # a squared distance from the mode, in standard deviations

type Density = Callable[[Any, np.ndarray], float]


class Proposal(NamedTuple):
    mode: np.ndarray
    root: np.ndarray  # the Cholesky triangle of the curvature there
    whitener: np.ndarray  # its inverse
    df: float


@inlined
def climb(log_density: Density, derivatives: Any, problem: Any, mode: np.ndarray) -> Proposal:
    """Move `mode` to the mode, by Newton's method with step halving.

    derivatives(problem, point, height, gradient, curvature) fills in the last two, where `height`
    is the log density, last computed at that point. The curvature is minus the Hessian's triangle.
    """
    n = mode.size
    step, root, whitener = np.empty(n), np.empty(at(n, 0)), np.empty(at(n, 0))
    height = log_density(problem, mode)
    for _ in range(MAX_NEWTON_STEPS):
        derivatives(problem, mode, height, step, root)
        cholesky(root, n)
        for i in range(root.size):
            whitener[i] = root[i]
        invert(whitener, n)
        distance = apply(whitener, step)
        apply_transposed(whitener, step)
        for j in range(n):
            mode[j] += step[j]
        if distance < CLOSE_ENOUGH:
            break
        previous = height
        for _ in range(MAX_NEWTON_STEPS):
            height = log_density(problem, mode)
            if height >= previous:
                break
            for j in range(n):
                step[j] /= 2
                mode[j] -= step[j]
    return Proposal(mode, root, whitener, 6.0 + 2 * n)


@kernel
def _distance(proposal: Proposal, point: np.ndarray) -> float:
    """(θ − mode)ᵀ curvature (θ − mode)."""
    total = 0.0
    for j in range(point.size):
        value = 0.0
        for i in range(j, point.size):
            value += proposal.root[at(i, j)] * (point[i] - proposal.mode[i])
        total += value * value
    return total


@kernel
def log_proposal(proposal: Proposal, point: np.ndarray) -> float:
    """log q(θ), the Student-t's density."""
    n, df = point.size, proposal.df
    total = math.lgamma((df + n) / 2) - math.lgamma(df / 2) - n / 2 * math.log(df * math.pi)
    for j in range(n):
        total += math.log(proposal.root[at(j, j)])
    return total - (df + n) / 2 * math.log1p(_distance(proposal, point) / df)


@kernel
def _draw_normal(proposal: Proposal, variance: float, out: np.ndarray, rng: Generator) -> None:
    """Draw from N(mode, variance / curvature)."""
    for j in range(out.size):
        out[j] = math.sqrt(variance) * rng.standard_normal()
    apply_transposed(proposal.whitener, out)
    for j in range(out.size):
        out[j] += proposal.mode[j]


@kernel
def propose(proposal: Proposal, out: np.ndarray, rng: Generator) -> None:
    """Draw from q, which is a normal whose variance is scaled by df / χ²(df)."""
    _draw_normal(proposal, proposal.df / 2 / rng.standard_gamma(proposal.df / 2), out, rng)


@inlined
def elliptical_slice(
    log_density: Density, problem: Any, proposal: Proposal, point: np.ndarray, rng: Generator
) -> None:
    """Update `point` by generalised elliptical slice sampling (Nishihara, Murray, Adams 2014)."""
    n, df, mode = point.size, proposal.df, proposal.mode
    other, trial = np.empty(n), np.empty(n)
    variance = (df + _distance(proposal, point)) / 2 / rng.standard_gamma((df + n) / 2)
    _draw_normal(proposal, variance, other, rng)
    level = log_density(problem, point) - log_proposal(proposal, point) - rng.standard_exponential()
    angle = 2 * math.pi * rng.random()
    low, high = angle - 2 * math.pi, angle
    while high - low > 1e-12:
        along, across = math.cos(angle), math.sin(angle)
        for j in range(n):
            trial[j] = mode[j] + (point[j] - mode[j]) * along + (other[j] - mode[j]) * across
        if log_density(problem, trial) - log_proposal(proposal, trial) > level:
            for j in range(n):
                point[j] = trial[j]
            break
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * rng.random()


@compiled
def group_rows(labels: np.ndarray, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: cluster k's rows are members[starts[k] : starts[k + 1]]."""
    members, starts = np.empty(labels.size, np.int64), np.zeros(n_clusters + 2, np.int64)
    for label in labels:
        starts[label + 2] += 1
    for k in range(n_clusters):
        starts[k + 2] += starts[k + 1]
    for row in range(labels.size):
        members[starts[labels[row] + 1]] = row
        starts[labels[row] + 1] += 1
    return members, starts
