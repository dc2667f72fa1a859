"""The compiled part of `MvNormal`.

A record holds the count, the sums, and the triangle of sums of products, all about the prior mean.
It caches the predictive Student-t's log constant, log |W|, the posterior mean, and the triangle W
that whitens the posterior scale matrix. An atom holds the mean, then the whole covariance.
"""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.families.gaussian import (
    DEGREES,
    FIXED_SCALE,
    MEAN,
    NOISE,
    SCALE,
    SCALE_MEDIAN,
    STRENGTH,
    STRENGTH_MEDIAN,
)
from hdpzoo.kernels.hyperparameters import update_scale
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.kernels.triangles import at, cholesky, invert, whiten

LOG_PI = math.log(math.pi)
LOG_2PI = math.log(2 * math.pi)


@kernel
def _distance(whitener: np.ndarray, point: np.ndarray, center: np.ndarray, n: int) -> float:
    """‖W (point − center)‖²."""
    total, position = 0.0, 0
    for i in range(n):
        score = 0.0
        for j in range(i + 1):
            score += whitener[position] * (point[j] - center[j])
            position += 1
        total += score * score
    return total


def add(record: np.ndarray, row: np.ndarray, prior: np.ndarray, sign: float) -> None:
    record[0] += sign
    position = 1 + row.size
    for i in range(row.size):
        centred = sign * (row[i] - prior[MEAN, i])
        record[1 + i] += centred
        for j in range(i + 1):
            record[position] += centred * (row[j] - prior[MEAN, j])
            position += 1


@kernel
def _whiten_posterior(
    statistics: np.ndarray, share: float, prior: np.ndarray, out: np.ndarray
) -> float:
    """Fill `out` with W for the prior's scale plus `share` of the scatter, and return log |W|."""
    n = prior.shape[1]
    strength = prior[STRENGTH, 0] + statistics[0]
    position = 0
    for i in range(n):
        shift = statistics[1 + i] / strength
        for j in range(i + 1):
            scatter = statistics[1 + n + position] - shift * statistics[1 + j]
            out[position] = prior[FIXED_SCALE + i, j] + share * scatter
            position += 1
        out[position - 1] += prior[SCALE, i]
    return whiten(out, n)


def refresh(record: np.ndarray, prior: np.ndarray) -> None:
    n = prior.shape[1]
    cache = record[1 + n + at(n, 0) :]
    strength, df = prior[STRENGTH, 0] + record[0], prior[DEGREES, 0] + record[0]
    for i in range(n):
        cache[2 + i] = prior[MEAN, i] + record[1 + i] / strength
    cache[1] = _whiten_posterior(record, 1.0, prior, cache[2 + n :])
    cache[0] = cache[1] + _log_constant(df, strength, n)


@kernel
def _log_constant(df: float, strength: float, n: int) -> float:
    """log Γ((ν + 1)/2) / Γ((ν + 1 − n)/2) · (κ / (π (κ + 1)))^(n/2)."""
    shrink = strength / (math.pi * (strength + 1))
    low = (df + 1 - n) / 2
    if n % 2 or n > 16:
        return math.lgamma(low + n / 2) - math.lgamma(low) + n / 2 * math.log(shrink)
    product = 1.0
    for i in range(n // 2):
        product *= (low + i) * shrink
    return math.log(product)


def log_predictive(
    records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    n = row.size
    start = 1 + n + at(n, 0)
    for k in range(out.size):
        cache = records[k, start:]
        strength, df = prior[STRENGTH, 0] + records[k, 0], prior[DEGREES, 0] + records[k, 0]
        distance = _distance(cache[2 + n :], row, cache[2:], n)
        if k != own:
            out[k] += cache[0] - (df + 1) / 2 * math.log(1 + distance * strength / (strength + 1))
        else:
            # Taking the row out multiplies the scale matrix's determinant by this.
            shrink = max(1 - distance * strength / (strength - 1), 1e-16)
            constant = cache[1] + _log_constant(df - 1, strength - 1, n)
            out[k] += constant + (df - 1) / 2 * math.log(shrink)


def log_marginal(record: np.ndarray, prior: np.ndarray) -> float:
    n, count = prior.shape[1], record[0]
    cache = record[1 + n + at(n, 0) :]
    prior_df = prior[DEGREES, 0]
    prior_log_root = -_whiten_posterior(record, 0.0, prior, cache[2 + n + at(n, 0) :])
    total = prior_df * prior_log_root + (prior_df + count) * cache[1] - count * n / 2 * LOG_PI
    for i in range(n):
        total += math.lgamma((prior_df + count - i) / 2) - math.lgamma((prior_df - i) / 2)
    return total + n / 2 * math.log(prior[STRENGTH, 0] / (prior[STRENGTH, 0] + count))


def draw(record: np.ndarray, prior: np.ndarray, atom: np.ndarray, rng: Generator) -> None:
    """Bartlett's construction: Σ⁻¹ = (BW)ᵀ(BW), with B a random lower triangle."""
    n = prior.shape[1]
    cache = record[1 + n + at(n, 0) :]
    whitener, root = cache[2 + n :], cache[2 + n + at(n, 0) :]
    strength, df = prior[STRENGTH, 0] + record[0], prior[DEGREES, 0] + record[0]
    for i in range(n):
        chi = math.sqrt(2 * max(rng.standard_gamma((df - n + 1 + i) / 2), 1e-30))
        for j in range(i + 1):
            root[at(i, j)] = chi * whitener[at(i, j)]
        for k in range(i):
            normal = rng.standard_normal()
            for j in range(k + 1):
                root[at(i, j)] += normal * whitener[at(k, j)]
    invert(root, n)
    for i in range(n):
        atom[i] = cache[2 + i]
    for j in range(n):
        normal = rng.standard_normal() / math.sqrt(strength)
        for i in range(j, n):
            atom[i] += root[at(i, j)] * normal
    for i in range(n):
        for j in range(i + 1):
            value = prior[NOISE, i] if i == j else 0.0
            for k in range(j + 1):
                value += root[at(i, k)] * root[at(j, k)]
            atom[n + i * n + j] = atom[n + j * n + i] = value


@kernel
def _whiten_part(atom: np.ndarray, n: int, kept: np.ndarray, out: np.ndarray) -> float:
    """Fill `out` with W for the columns `kept`, and return their density's log constant."""
    for i in range(kept.size):
        for j in range(i + 1):
            out[at(i, j)] = atom[n + kept[i] * n + kept[j]]
    return whiten(out, kept.size) - kept.size * LOG_2PI / 2


@compiled
def _add_run(
    atoms: np.ndarray, columns: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    """Add the log densities of a run of rows that all miss the same cells."""
    n, length = columns.shape[0], stop - start
    kept, n_kept = np.empty(n, np.int64), 0
    for j in range(n):
        if columns[j, start] == columns[j, start]:
            kept[n_kept] = j
            n_kept += 1
    whitener, scores = np.empty(at(n, 0)), np.empty(length)
    for k in range(atoms.shape[0]):
        constant = _whiten_part(atoms[k], n, kept[:n_kept], whitener)
        totals = out[k, start:stop]
        for i in range(n_kept):
            for row in range(length):
                scores[row] = 0.0
            for j in range(i + 1):
                column = columns[kept[j], start:stop]
                weight, mean = whitener[at(i, j)], atoms[k, kept[j]]
                for row in range(length):
                    scores[row] += weight * (column[row] - mean)
            for row in range(length):
                totals[row] += constant / n_kept - scores[row] * scores[row] / 2


def log_likelihood(
    atoms: np.ndarray, columns: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
    start = 0
    for stop in range(1, columns.shape[1] + 1):
        same = stop < columns.shape[1]
        for j in range(columns.shape[0] if same else 0):
            same &= math.isnan(columns[j, stop]) == math.isnan(columns[j, start])
        if not same:
            _add_run(atoms, columns, start, stop, out)
            start = stop


@kernel
def _latent_covariance(atom: np.ndarray, prior: np.ndarray, out: np.ndarray) -> None:
    n = prior.shape[1]
    for i in range(n):
        for j in range(i + 1):
            out[at(i, j)] = atom[n + i * n + j]
        out[at(i, i)] -= prior[NOISE, i]


@kernel
def _condition(
    atom: np.ndarray, values: np.ndarray, prior: np.ndarray, gain: np.ndarray, root: np.ndarray
) -> None:
    """The latent row is μ + gain·(values − μ) + root·N(0, I), given the cells that are present.

    They are taken in one at a time, as by a Kalman filter. The last row of `gain` is scratch.
    """
    n = prior.shape[1]
    _latent_covariance(atom, prior, root)
    for i in range(n):
        for j in range(n):
            gain[i, j] = 0.0
    covariances = gain[n]
    for seen in range(n):
        if values[seen] != values[seen]:
            continue
        for i in range(n):
            covariances[i] = root[at(max(i, seen), min(i, seen))]
        variance = max(covariances[seen] + prior[NOISE, seen], 1e-15 * atom[n + seen * n + seen])
        for j in range(seen + 1):
            surprise = ((j == seen) - gain[seen, j]) / variance
            for i in range(n):
                gain[i, j] += covariances[i] * surprise
        for i in range(n):
            for j in range(i + 1):
                root[at(i, j)] -= covariances[i] * covariances[j] / variance
    # A cell seen without noise has only rounding error left, which must not become a pivot.
    for i in range(n):
        root[at(i, i)] = max(root[at(i, i)], 0.0) + 1e-14 * atom[n + i * n + i]
    cholesky(root, n)


def complete(
    atoms: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    prior: np.ndarray,
    rows: np.ndarray,
    rng: Generator,
) -> None:
    n, n_atoms = prior.shape[1], atoms.shape[0]
    gains, roots = np.empty((n_atoms + 1, n + 1, n)), np.empty((n_atoms + 1, at(n, 0)))
    residuals, normals = np.empty(n), np.empty(n)
    noisy = False
    for j in range(n):
        noisy |= prior[NOISE, j] > 0
    for k in range(n_atoms if noisy else 0):
        _condition(atoms[k], prior[MEAN], prior, gains[k], roots[k])
    for row in range(labels.size):
        k = which = labels[row]
        for j in range(n):
            residuals[j] = values[row, j] - atoms[k, j]
            if residuals[j] != residuals[j]:
                residuals[j], which = 0.0, n_atoms
        if which == n_atoms:
            _condition(atoms[k], values[row], prior, gains[which], roots[which])
        elif not noisy:
            continue
        position = 0
        for i in range(n):
            normals[i] = rng.standard_normal()
            latent = 0.0
            for j in range(n):
                latent += gains[which, i, j] * residuals[j]
            for j in range(i + 1):
                latent += roots[which, position] * normals[j]
                position += 1
            exact = prior[NOISE, i] == 0 and values[row, i] == values[row, i]
            rows[row, i] = values[row, i] if exact else atoms[k, i] + latent


def learn(atoms: np.ndarray, prior: np.ndarray, rng: Generator) -> None:
    n, n_atoms = prior.shape[1], atoms.shape[0]
    whitener, precisions, distances = np.empty(at(n, 0)), np.zeros(n), 0.0
    for k in range(n_atoms):
        _latent_covariance(atoms[k], prior, whitener)
        whiten(whitener, n)
        distances += _distance(whitener, atoms[k], prior[MEAN], n)
        for i in range(n):
            for j in range(i + 1):
                precisions[j] += whitener[at(i, j)] ** 2
    for j in range(n if prior[SCALE_MEDIAN, 0] > 0 else 0):
        power, floor = n_atoms * prior[DEGREES, 0] / 2, prior[FIXED_SCALE + j, j]
        prior[SCALE, j] = update_scale(
            prior[SCALE, j], prior[SCALE_MEDIAN, j], power, precisions[j] / 2, floor, rng
        )
    if prior[STRENGTH_MEDIAN, 0] > 0:
        prior[STRENGTH, 0] = update_scale(
            prior[STRENGTH, 0], prior[STRENGTH_MEDIAN, 0], n_atoms * n / 2, distances / 2, 0.0, rng
        )


@compiled
def pack_log_cholesky(covariances: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The Cholesky triangle of each covariance less the noise, with the logs of its diagonal."""
    n = noise.size
    packed = np.empty((covariances.shape[0], at(n, 0)))
    for k in range(covariances.shape[0]):
        for i in range(n):
            for j in range(i + 1):
                packed[k, at(i, j)] = covariances[k, i, j]
            packed[k, at(i, i)] -= noise[i]
        cholesky(packed[k], n)
        for i in range(n):
            packed[k, at(i, i)] = math.log(packed[k, at(i, i)])
    return packed
