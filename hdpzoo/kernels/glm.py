"""The posterior of one Poisson or multinomial logit regression, under a normal prior."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.exponentials import exp_of_negative, log_of_positive
from hdpzoo.kernels.jit import compiled, fused, kernel
from hdpzoo.kernels.laplace import Proposal, climb, elliptical_slice
from hdpzoo.kernels.triangles import at

MAX_LOG_RATE = 300.0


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


@kernel
def add_predictors(coefficients: np.ndarray, terms: np.ndarray, out: np.ndarray) -> None:
    """Add the linear predictors to the (predictor, row) `out`."""
    for c in range(out.shape[0]):
        for j in range(terms.shape[0]):
            coefficient = coefficients[c * terms.shape[0] + j]
            for i in range(out.shape[1]):
                out[c, i] += coefficient * terms[j, i]


@fused
def score(is_count: bool, response: np.ndarray, fitted: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with log likelihoods, but for −log y!, and turn the predictors η into means.

    That is yη − exp(η) for a count, and η_y − log Σ exp(η_c) for a class, with η_0 = 0.
    """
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
            out[i] -= log_of_positive(1 + small)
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
    problem: Problem, point: np.ndarray, height: float, gradient: np.ndarray, curvature: np.ndarray
) -> None:
    """Zᵀ(y − mean) + Λ(m − β), and ZᵀVZ + Λ, where V is the responses' covariance."""
    terms, fitted, weighted = problem.terms, problem.fitted, problem.densities
    n_terms, n_rows = terms.shape
    coupling = 0.0 if problem.is_count else 1.0
    for a in range(point.size):
        c, term = a // n_terms, terms[a % n_terms]
        total = problem.precision[a] * (problem.mean[a] - point[a])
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
    """The Laplace approximation, sought from the prior mean."""
    return climb(log_posterior, _derivatives, problem, problem.mean.copy())


@compiled
def update(problem: Problem, coefficients: np.ndarray, rng: Generator) -> None:
    """One elliptical slice move about the Laplace approximation."""
    elliptical_slice(log_posterior, problem, fit(problem), coefficients, rng)
