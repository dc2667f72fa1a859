"""The compiled part of the normal response.

A record holds the count, yᵀy, Zᵀy and the triangle of ZᵀZ. With A = Λ + ZᵀZ, it caches the
predictive density's log constant, log |W|, half the residual sum of squares, the posterior mean of
the coefficients, and the triangle W that whitens A. An atom holds the coefficients, then σ unless
it is known.
"""

import math

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator

from hdpzoo.families.base import COUNT, Matrix, Vector
from hdpzoo.families.gaussian import draw_latent, latent_variance
from hdpzoo.families.regression_base import (
    MEAN,
    MEAN_PRECISION,
    OWN,
    RESPONSE,
    STRENGTH,
    STRENGTH_MEDIAN,
    TERMS,
)
from hdpzoo.kernels.exponentials import LOG_2PI
from hdpzoo.kernels.hyperparameters import SCALE_PRIOR_SIGMA, log_rising, slice_sample
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.kernels.triangles import apply, apply_transposed, at, whiten

# σ² ~ InverseGamma(SHAPE, FLOOR + SHAPE · TYPICAL), unless KNOWN holds it. ROUNDING is added.
SHAPE, TYPICAL, FLOOR, TYPICAL_MEDIAN, ROUNDING, KNOWN = range(OWN, OWN + 6)
SQUARES, CROSS = 1, 2  # yᵀy and Zᵀy, which ZᵀZ follows
CONSTANT, LOG_ROOT, RESIDUAL, CENTER = range(4)  # the cache

SHAPE_MEDIAN, SHAPE_SIGMA = 2.0, 1.0


@register_jitable
def cache_start(n: int) -> int:
    """The number of statistics, for n terms."""
    return CROSS + n + (n * (n + 1) >> 1)


@kernel
def _scale(prior: Matrix) -> float:
    """The scale b₀ of the noise's inverse-gamma prior, whose shape is a₀."""
    return prior[FLOOR, 0] + prior[SHAPE, 0] * prior[TYPICAL, 0]


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Add 1, y², zy and zzᵀ."""
    terms, response = row[TERMS:], row[RESPONSE]
    record[COUNT] += sign
    record[SQUARES] += sign * response * response
    position = CROSS + terms.size
    for i in range(terms.size):
        signed = sign * terms[i]
        record[CROSS + i] += signed * response
        for j in range(i + 1):
            record[position + j] += signed * terms[j]
        position += i + 1


@kernel
def refresh(record: Vector, prior: Matrix) -> None:
    """Cache m = m₀ + A⁻¹Zᵀe and the residual (eᵀe − eᵀZA⁻¹Zᵀe) / 2, for e = y − Zm₀."""
    n = prior.shape[1]
    gram, cache = record[CROSS + n :], record[cache_start(n) :]
    center, whitener = cache[CENTER : CENTER + n], cache[CENTER + n :]
    # Working about the prior mean keeps a strong prior from swamping the data's digits.
    squares = record[SQUARES]
    for i in range(n):
        center[i] = record[CROSS + i]
    for i in range(n):
        for j in range(i):
            value = whitener[at(i, j)] = gram[at(i, j)]
            center[i] -= value * prior[MEAN, j]
            center[j] -= value * prior[MEAN, i]
        center[i] -= gram[at(i, i)] * prior[MEAN, i]
        whitener[at(i, i)] = max(gram[at(i, i)], 0.0) + prior[STRENGTH, i]
    for i in range(n):
        squares -= prior[MEAN, i] * (record[CROSS + i] + center[i])
    cache[LOG_ROOT] = whiten(whitener, n)
    cache[RESIDUAL] = max(squares - apply(whitener, center), 0.0) / 2
    apply_transposed(whitener, center)
    for i in range(n):
        center[i] += prior[MEAN, i]
    if prior[KNOWN, 0] > 0:
        cache[CONSTANT] = -(LOG_2PI + math.log(prior[KNOWN, 0])) / 2
    else:
        width = LOG_2PI + math.log(_scale(prior) + cache[RESIDUAL])
        cache[CONSTANT] = log_rising(prior[SHAPE, 0] + record[COUNT] / 2, 0.5) - width / 2


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Student-t about m·z, with 2a degrees of freedom and squared scale (1 + ‖Wz‖²) b / a."""
    n, terms, known = prior.shape[1], row[TERMS:], prior[KNOWN, 0]
    for k in range(out.size):
        cache = records[k, cache_start(n) :]
        error, leverage, position = row[RESPONSE], 0.0, CENTER + n
        for i in range(n):
            error -= cache[CENTER + i] * terms[i]
            score = 0.0
            for j in range(i + 1):
                score += cache[position] * terms[j]
                position += 1
            leverage += score * score
        # A row's own residual and leverage give its leave-one-out density too.
        stretch = max(1 - leverage, 1e-16) if k == own else 1 + leverage
        change = error * error / (2 * stretch)
        out[k] += math.log(stretch) * (0.5 if k == own else -0.5)
        shape, scale = prior[SHAPE, 0] + records[k, COUNT] / 2, _scale(prior) + cache[RESIDUAL]
        if known > 0:
            out[k] += cache[CONSTANT] - change / known
        elif k != own:
            out[k] += cache[CONSTANT] - (shape + 0.5) * math.log(1 + change / scale)
        else:
            out[k] += (shape - 0.5) * math.log(max(scale - change, _scale(prior)) / scale)
            out[k] += log_rising(shape - 0.5, 0.5) - (LOG_2PI + math.log(scale)) / 2


@kernel
def _log_noise_marginal(shape: float, scale: float, count: float, residual: float) -> float:
    """log ∫ σ^(−count) exp(−residual / σ²) under the inverse-gamma prior of σ²."""
    total = log_rising(shape, count / 2) - shape * math.log1p(residual / scale)
    return total - count / 2 * math.log(scale + residual)


def log_marginal(record: Vector, prior: Matrix) -> float:
    """√(|Λ| / |A|) · (2π)^(−n/2) · σ⁻ⁿ exp(−residual / σ²), averaged over σ unless it is known."""
    cache, count, known = record[cache_start(prior.shape[1]) :], record[COUNT], prior[KNOWN, 0]
    total = cache[LOG_ROOT] - count * LOG_2PI / 2
    for strength in prior[STRENGTH]:
        total += math.log(strength) / 2
    if known > 0:
        return total - count / 2 * math.log(known) - cache[RESIDUAL] / known
    return total + _log_noise_marginal(prior[SHAPE, 0], _scale(prior), count, cache[RESIDUAL])


@kernel
def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """v ~ InverseGamma(a = a₀ + n/2, b = b₀ + residual), β ~ N(m, vA⁻¹), σ² = v + rounding."""
    n, variance = prior.shape[1], prior[KNOWN, 0]
    cache = record[cache_start(n) :]
    if variance <= 0:
        gamma = rng.standard_gamma(prior[SHAPE, 0] + record[COUNT] / 2)
        variance = (_scale(prior) + cache[RESIDUAL]) / max(gamma, 1e-100)
        atom[n] = math.sqrt(variance + prior[ROUNDING, 0])
    for i in range(n):
        atom[i] = math.sqrt(variance) * rng.standard_normal()
    apply_transposed(cache[CENTER + n :], atom[:n])
    for i in range(n):
        atom[i] += cache[CENTER + i]


@kernel
def _variance(atom: Vector, prior: Matrix) -> float:
    """An atom's noise variance, before rounding."""
    if prior[KNOWN, 0] > 0:
        return prior[KNOWN, 0]
    return latent_variance(atom[prior.shape[1]], prior[ROUNDING, 0])


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """N(y; β·z, σ²), or 1 if y is missing."""
    errors = np.empty(columns.shape[1])
    for k in range(atoms.shape[0]):
        for i in range(errors.size):
            errors[i] = columns[RESPONSE, i]
        for j in range(prior.shape[1]):
            coefficient, term = atoms[k, j], columns[TERMS + j]
            for i in range(errors.size):
                errors[i] -= coefficient * term[i]
        precision = 1 / (_variance(atoms[k], prior) + prior[ROUNDING, 0])
        constant = (math.log(precision) - LOG_2PI) / 2
        for i in range(errors.size):
            error = errors[i]
            out[k, i] += constant - precision * error * error / 2 if error == error else 0.0


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each response as it was before rounding, or from N(β·z, σ²) if it is missing."""
    rounding = prior[ROUNDING, 0]
    for i in range(labels.size):
        atom, mean = atoms[labels[i]], 0.0
        for j in range(prior.shape[1]):
            mean += atom[j] * values[i, TERMS + j]
        value, variance = values[i, RESPONSE], _variance(atom, prior)
        if value == value:
            rows[i, RESPONSE] = draw_latent(value, mean, variance, rounding, rng)
        else:
            rows[i, RESPONSE] = mean + math.sqrt(variance) * rng.standard_normal()


@kernel
def _strength_density(log_value: float, given: tuple[np.ndarray, np.ndarray, float]) -> float:
    """The log posterior of log λ: its prior, and Σ (signal / (λ + I) − log(1 + I / λ)) / 2."""
    information, signals, log_median = given
    value = math.exp(log_value)
    total = -(((log_value - log_median) / SCALE_PRIOR_SIGMA) ** 2)
    for k in range(signals.size):
        total += signals[k] / (value + information[k]) - math.log(1 + information[k] / value)
    return total / 2


@compiled
def _update_strengths(
    centers: Matrix, spreads: np.ndarray, weights: Vector, prior: Matrix, rng: Generator
) -> None:
    """Slice-sample (Neal 2003) each λ_j given the σ_k, with all coefficients integrated out.

    Cluster k's are N(centers[k], spreads[k] / weights[k]), which is kept true as λ changes.
    """
    n_clusters, n = centers.shape
    information, signals, column = np.empty(n_clusters), np.empty(n_clusters), np.empty(n)
    for j in range(n):
        old = prior[STRENGTH, j]
        for k in range(n_clusters):
            information[k] = max(1 / spreads[k, j, j] - old, 0.0)
            signals[k] = weights[k] * ((centers[k, j] - prior[MEAN, j]) / spreads[k, j, j]) ** 2
        given = (information, signals, math.log(prior[STRENGTH_MEDIAN, j]))
        new = math.exp(slice_sample(_strength_density, given, math.log(old), rng))
        prior[STRENGTH, j] = new
        for k in range(n_clusters):
            gain = (new - old) * (information[k] + old) / (information[k] + new)
            pull = prior[MEAN, j] - centers[k, j]
            for a in range(n):
                column[a] = spreads[k, j, a]
            for a in range(n):
                centers[k, a] += gain * column[a] * pull
                for b in range(n):
                    spreads[k, a, b] -= gain * column[a] * column[b]


@compiled
def _update_mean(
    centers: Matrix, spreads: np.ndarray, weights: Vector, prior: Matrix, rng: Generator
) -> None:
    """Draw the common mean given λ and the σ_k, with all coefficients integrated out."""
    n, strengths = centers.shape[1], prior[STRENGTH]
    precision, step = np.zeros(at(n, 0)), np.empty(n)
    for i in range(n):
        precision[at(i, i)] = prior[MEAN_PRECISION, i]
        step[i] = -prior[MEAN_PRECISION, i] * prior[MEAN, i]
        for k in range(weights.size):
            step[i] += weights[k] * strengths[i] * (centers[k, i] - prior[MEAN, i])
            for j in range(i + 1):
                kept = (i == j) - spreads[k, i, j] * strengths[j]
                precision[at(i, j)] += weights[k] * strengths[i] * kept
    whiten(precision, n)
    apply(precision, step)
    for i in range(n):
        step[i] += rng.standard_normal()
    apply_transposed(precision, step)
    for i in range(n):
        prior[MEAN, i] += step[i]


@kernel
def _noise_density(log_value: float, given: tuple[np.ndarray, np.ndarray, int]) -> float:
    """Set the noise's SHAPE or TYPICAL, and give its log posterior without the atoms."""
    records, prior, which = given
    prior[which, 0] = math.exp(log_value)
    total = -(((math.log(prior[SHAPE, 0] / SHAPE_MEDIAN)) / SHAPE_SIGMA) ** 2) / 2
    total -= (math.log(prior[TYPICAL, 0] / prior[TYPICAL_MEDIAN, 0]) / SCALE_PRIOR_SIGMA) ** 2 / 2
    for k in range(records.shape[0]):
        residual = records[k, cache_start(prior.shape[1]) + RESIDUAL]
        total += _log_noise_marginal(prior[SHAPE, 0], _scale(prior), records[k, COUNT], residual)
    return total


def update_atoms(
    records: Matrix, atoms: Matrix, labels: Vector, rows: Matrix, prior: Matrix, rng: Generator
) -> None:
    """Learn the base measure with the coefficients integrated out, then draw the atoms again.

    This is partially collapsed Gibbs (van Dyk and Park 2008). Given the coefficients it would
    hardly move where the clusters' lines are nearly the same.
    """
    n_clusters, n = atoms.shape[0], prior.shape[1]
    centers, spreads = np.empty((n_clusters, n)), np.zeros((n_clusters, n, n))
    weights = np.empty(n_clusters)
    for k in range(n_clusters):
        cache = records[k, cache_start(n) :]
        weights[k] = 1 / _variance(atoms[k], prior)
        for i in range(n):
            centers[k, i], row = cache[CENTER + i], cache[CENTER + n + at(i, 0) :]
            for a in range(i + 1):
                for b in range(i + 1):
                    spreads[k, a, b] += row[a] * row[b]
    _update_strengths(centers, spreads, weights, prior, rng)
    _update_mean(centers, spreads, weights, prior, rng)
    for k in range(n_clusters):
        refresh(records[k], prior)
    for which in range(SHAPE, TYPICAL + 1):
        start = math.log(prior[which, 0])
        new = slice_sample(_noise_density, (records, prior, which), start, rng)
        prior[which, 0] = math.exp(new)
    for k in range(n_clusters):
        draw(records[k], prior, atoms[k], rng)
