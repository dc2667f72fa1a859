"""The posterior of one Poisson or multinomial logit regression, under a normal prior.

Moves are proposed from a Student-t at the posterior's mode. The mode is sought from a start that
does not depend on the present coefficients, so the moves are exact however roughly it is found.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.exponentials import exp_of_negative
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.kernels.triangles import at, cholesky, invert
from hdpzoo.kernels.whiteners import apply, apply_transposed

MAX_LOG_RATE = 300.0
MAX_NEWTON_STEPS = 50
CLOSE_ENOUGH = 0.05  # a squared distance from the mode, in standard deviations


class Problem(NamedTuple):
    """Some rows and a prior. Coefficients run over the terms of each linear predictor in turn."""

    is_count: bool  # if not, class 0 is the reference and each other class has a predictor
    response: np.ndarray  # (row)
    terms: np.ndarray  # (term, row)
    offsets: np.ndarray  # (predictor, row)
    mean: np.ndarray  # (coefficient)
    precision: np.ndarray  # (coefficient)
    fitted: np.ndarray  # (predictor, row) scratch
    densities: np.ndarray  # (row) scratch


class Proposal(NamedTuple):
    mode: np.ndarray
    root: np.ndarray  # the Cholesky triangle of the curvature there
    whitener: np.ndarray  # its inverse


@kernel
def add_predictors(coefficients: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """Add the linear predictors to the (predictor, row) `out`."""
    for c in range(out.shape[0]):
        for j in range(terms.shape[0]):
            coefficient = coefficients[c * terms.shape[0] + j]
            for i in range(out.shape[1]):
                out[c, i] += coefficient * terms[j, i]


@kernel
def score(is_count: bool, response: np.ndarray, fitted: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with log likelihoods, but for −log y!, and turn the predictors into means."""
    if is_count:
        for i in range(response.size):
            log_rate = min(fitted[0, i], MAX_LOG_RATE)
            fitted[0, i] = exp_of_negative(log_rate - MAX_LOG_RATE) * math.exp(MAX_LOG_RATE)
            out[i] = response[i] * log_rate - fitted[0, i]
    elif fitted.shape[0] == 1:
        for i in range(response.size):
            logit = fitted[0, i]
            out[i] = response[i] * logit - max(logit, 0.0)
            small = exp_of_negative(-abs(logit))
            fitted[0, i] = (1.0 if logit > 0 else small) / (1 + small)
            out[i] -= _log_one_plus(small)
    else:
        for i in range(response.size):
            peak, chosen = 0.0, 0.0
            for c in range(fitted.shape[0]):
                peak = max(peak, fitted[c, i])
                chosen += fitted[c, i] if response[i] == c + 1 else 0.0
            total = exp_of_negative(-peak)
            for c in range(fitted.shape[0]):
                fitted[c, i] = exp_of_negative(fitted[c, i] - peak)
                total += fitted[c, i]
            for c in range(fitted.shape[0]):
                fitted[c, i] /= total
            out[i] = chosen - peak - math.log(total)


@kernel
def _log_one_plus(x: float) -> float:
    """log(1 + x) for x from 0 to 1, to twelve digits, by a series that can be vectorised."""
    ratio, series = x / (2 + x), 0.0
    for k in range(11, -1, -1):
        series = series * (ratio * ratio) + 1 / (2 * k + 1)
    return 2 * ratio * series


@kernel
def log_likelihood(problem: Problem, coefficients: np.ndarray) -> float:
    """The log likelihood, but for −log y!. It leaves the rows' means in `fitted`."""
    for c in range(problem.fitted.shape[0]):
        for i in range(problem.response.size):
            problem.fitted[c, i] = problem.offsets[c, i]
    add_predictors(coefficients, problem.terms, problem.fitted)
    score(problem.is_count, problem.response, problem.fitted, problem.densities)
    total = 0.0
    for i in range(problem.response.size):
        total += problem.densities[i]
    return total


@kernel
def log_posterior(problem: Problem, coefficients: np.ndarray) -> float:
    """The same, plus the exponent of the prior."""
    total = log_likelihood(problem, coefficients)
    for j in range(coefficients.size):
        total -= problem.precision[j] * (coefficients[j] - problem.mean[j]) ** 2 / 2
    return total


@kernel
def _derivatives(
    problem: Problem, coefficients: np.ndarray, gradient: np.ndarray, curvature: np.ndarray
) -> None:
    """Those of `log_posterior`, which was last called with these coefficients."""
    terms, fitted, weighted = problem.terms, problem.fitted, problem.densities
    n_terms, n_rows = terms.shape
    coupling = 0.0 if problem.is_count else 1.0
    for a in range(coefficients.size):
        c, term = a // n_terms, terms[a % n_terms]
        total = problem.precision[a] * (problem.mean[a] - coefficients[a])
        for i in range(n_rows):
            seen = problem.response[i] if problem.is_count else 1.0 * (problem.response[i] == c + 1)
            total += (seen - fitted[c, i]) * term[i]
        gradient[a] = total
        for d in range(c + 1):
            for i in range(n_rows):
                weighted[i] = term[i] * fitted[c, i] * ((c == d) - coupling * fitted[d, i])
            for j in range(min(n_terms, a + 1 - d * n_terms)):
                total = 0.0
                for i in range(n_rows):
                    total += weighted[i] * terms[j, i]
                curvature[at(a, d * n_terms + j)] = total
        curvature[at(a, a)] += problem.precision[a]


@compiled
def fit(problem: Problem) -> Proposal:
    """Climb from the prior mean towards the mode, by damped Newton steps."""
    n = problem.mean.size
    mode, step = problem.mean.copy(), np.empty(n)
    root, whitener = np.empty(at(n, 0)), np.empty(at(n, 0))
    height = log_posterior(problem, mode)
    for _ in range(MAX_NEWTON_STEPS):
        _derivatives(problem, mode, step, root)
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
            height = log_posterior(problem, mode)
            if height >= previous:
                break
            for j in range(n):
                step[j] /= 2
                mode[j] -= step[j]
    return Proposal(mode, root, whitener)


@kernel
def _degrees(n: int) -> float:
    return 6.0 + 2 * n


@kernel
def _distance(proposal: Proposal, coefficients: np.ndarray) -> float:
    total = 0.0
    for j in range(coefficients.size):
        value = 0.0
        for i in range(j, coefficients.size):
            value += proposal.root[at(i, j)] * (coefficients[i] - proposal.mode[i])
        total += value * value
    return total


@kernel
def _excess(problem: Problem, proposal: Proposal, coefficients: np.ndarray) -> float:
    """The log of the posterior over the proposal, up to a constant."""
    n, degrees = coefficients.size, _degrees(coefficients.size)
    tail = (degrees + n) / 2 * math.log1p(_distance(proposal, coefficients) / degrees)
    return log_posterior(problem, coefficients) + tail


@kernel
def _draw_deviation(proposal: Proposal, variance: float, out: np.ndarray, rng: Generator) -> None:
    for j in range(out.size):
        out[j] = math.sqrt(variance) * rng.standard_normal()
    apply_transposed(proposal.whitener, out)


@compiled
def log_weight(problem: Problem, coefficients: np.ndarray, is_new: bool, rng: Generator) -> float:
    """log p(θ) f(y | θ) / q(θ), but for −log y!. If `is_new`, θ is first drawn from q."""
    proposal, n, degrees = fit(problem), coefficients.size, _degrees(coefficients.size)
    if is_new:
        _draw_deviation(proposal, degrees / 2 / rng.standard_gamma(degrees / 2), coefficients, rng)
        for j in range(n):
            coefficients[j] += proposal.mode[j]
    total = (
        math.lgamma(degrees / 2) - math.lgamma((degrees + n) / 2) + n / 2 * math.log(degrees / 2)
    )
    for j in range(n):
        total += math.log(math.sqrt(problem.precision[j]) / proposal.root[at(j, j)])
    return total + _excess(problem, proposal, coefficients)


@compiled
def update(problem: Problem, coefficients: np.ndarray, rng: Generator) -> None:
    """One elliptical slice move about the proposal (Nishihara, Murray and Adams 2014)."""
    proposal, n, degrees = fit(problem), coefficients.size, _degrees(coefficients.size)
    spread = (degrees + _distance(proposal, coefficients)) / 2
    other, trial = np.empty(n), np.empty(n)
    _draw_deviation(proposal, spread / rng.standard_gamma((degrees + n) / 2), other, rng)
    level = _excess(problem, proposal, coefficients) - rng.standard_exponential()
    angle = 2 * math.pi * rng.random()
    low, high = angle - 2 * math.pi, angle
    while high - low > 1e-12:
        along, across = math.cos(angle), math.sin(angle)
        for j in range(n):
            trial[j] = proposal.mode[j] * (1 - along) + coefficients[j] * along + other[j] * across
        if _excess(problem, proposal, trial) > level:
            for j in range(n):
                coefficients[j] = trial[j]
            return
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * rng.random()
