"""The compiled part of `MvNormal`.

A record holds the count, the sums, and the triangle of sums of products, all about the prior mean.
It caches the predictive Student-t's log constant, log |W|, the posterior mean, and the triangle W
that whitens the posterior scale matrix. An atom holds the mean, then the whole covariance.
"""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.families.base import Kernels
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
from hdpzoo.kernels.exponentials import log_half_rising, log_of_positive
from hdpzoo.kernels.hyperparameters import update_scale
from hdpzoo.kernels.jit import compiled, fused, kernel, unrolled
from hdpzoo.kernels.triangles import at, cholesky, invert, whiten

LOG_PI = math.log(math.pi)
LOG_2PI = math.log(2 * math.pi)


@fused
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


@fused
def _add(n: int, record: np.ndarray, row: np.ndarray, mean: np.ndarray, sign: float) -> None:
    record[0] += sign
    for i in range(n):
        centred = sign * (row[i] - mean[i])
        record[1 + i] += centred
        for j in range(i + 1):
            record[1 + n + at(i, j)] += centred * (row[j] - mean[j])


def add(record: np.ndarray, row: np.ndarray, prior: np.ndarray, sign: float) -> None:
    unrolled(_add, row.size, (record, row, prior[MEAN], sign))


@fused
def _whiten_posterior(
    n: int, record: np.ndarray, share: float, prior: np.ndarray, out: np.ndarray
) -> float:
    """Fill `out` with W for the prior's scale plus `share` of the scatter, and return log |W|."""
    strength = prior[STRENGTH, 0] + record[0]
    for i in range(n):
        shift = record[1 + i] / strength
        for j in range(i + 1):
            scatter = record[1 + n + at(i, j)] - shift * record[1 + j]
            out[at(i, j)] = prior[FIXED_SCALE + i, j] + share * scatter
        out[at(i, i)] += prior[SCALE, i]
    return whiten(out, n)


@fused
def _log_constant(n: int, df: float, strength: float) -> float:
    """log Γ((ν + 1)/2) / Γ((ν + 1 − n)/2) · (κ / (π (κ + 1)))^(n/2)."""
    shrink = strength / (math.pi * (strength + 1))
    low = (df + 1 - n) / 2
    if n > 16:
        return math.lgamma(low + n / 2) - math.lgamma(low) + n / 2 * math.log(shrink)
    product = math.sqrt(shrink) if n % 2 else 1.0
    for i in range(n // 2):
        product *= (low + i) * shrink
    return log_of_positive(product) + (log_half_rising(low + n // 2) if n % 2 else 0.0)


@fused
def _refresh(n: int, record: np.ndarray, prior: np.ndarray) -> None:
    cache = record[1 + n + at(n, 0) :]
    strength, df = prior[STRENGTH, 0] + record[0], prior[DEGREES, 0] + record[0]
    for i in range(n):
        cache[2 + i] = prior[MEAN, i] + record[1 + i] / strength
    cache[1] = _whiten_posterior(n, record, 1.0, prior, cache[2 + n :])
    cache[0] = cache[1] + _log_constant(n, df, strength)


def refresh(record: np.ndarray, prior: np.ndarray) -> None:
    unrolled(_refresh, prior.shape[1], (record, prior))


@fused
def _log_predictive(
    n: int, records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    start = 1 + n + at(n, 0)
    for k in range(out.size):
        cache = records[k, start:]
        strength, df = prior[STRENGTH, 0] + records[k, 0], prior[DEGREES, 0] + records[k, 0]
        distance = strength * _distance(cache[2 + n :], row, cache[2:], n)
        if k != own:
            out[k] += cache[0] - (df + 1) / 2 * log_of_positive(1 + distance / (strength + 1))
        else:
            # Taking the row out multiplies the scale matrix's determinant by this.
            shrink = max(1 - distance / (strength - 1), 1e-16)
            constant = cache[1] + _log_constant(n, df - 1, strength - 1)
            out[k] += constant + (df - 1) / 2 * log_of_positive(shrink)


def log_predictive(
    records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    unrolled(_log_predictive, row.size, (records, row, prior, own, out))


def log_marginal(record: np.ndarray, prior: np.ndarray) -> float:
    n, count = prior.shape[1], record[0]
    cache = record[1 + n + at(n, 0) :]
    prior_df = prior[DEGREES, 0]
    prior_log_root = -_whiten_posterior(n, record, 0.0, prior, cache[2 + n + at(n, 0) :])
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


@fused
def _add_run(
    n: int,
    atoms: np.ndarray,
    kept: np.ndarray,
    columns: np.ndarray,
    run: tuple[int, int],
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the log densities of a run of rows that have only the n columns `kept`."""
    width, (start, stop) = columns.shape[0], run
    whitener, scores = scratch[: at(n, 0)], scratch[at(n, 0) :]
    for k in range(atoms.shape[0]):
        atom, totals = atoms[k], out[k, start:stop]
        for i in range(n):
            for j in range(i + 1):
                whitener[at(i, j)] = atom[width + kept[i] * width + kept[j]]
        constant = whiten(whitener, n) - n * LOG_2PI / 2
        # Up to four columns fit in registers. Further ones take a pass over the rows each.
        near = min(n, 4)
        a, b, c, d = kept[0], kept[min(1, n - 1)], kept[min(2, n - 1)], kept[near - 1]
        xa, xb, xc, xd = (
            columns[a, start:],
            columns[b, start:],
            columns[c, start:],
            columns[d, start:],
        )
        ma, mb, mc, md = atom[a], atom[b], atom[c], atom[d]
        w0, w1, w2, w3, w4, w5, w6, w7, w8, w9 = _first_ten(whitener)
        for row in range(stop - start):
            ra, rb, rc, rd = xa[row] - ma, xb[row] - mb, xc[row] - mc, xd[row] - md
            distance = (w0 * ra) ** 2
            if n > 1:
                distance += (w1 * ra + w2 * rb) ** 2
            if n > 2:
                distance += (w3 * ra + w4 * rb + w5 * rc) ** 2
            if n > 3:
                distance += (w6 * ra + w7 * rb + w8 * rc + w9 * rd) ** 2
            totals[row] += constant - distance / 2
        for i in range(near, n):
            wa, wb, wc, wd = _first_ten(whitener[at(i, 0) :])[:4]
            for row in range(stop - start):
                scores[row] = (
                    wa * (xa[row] - ma)
                    + wb * (xb[row] - mb)
                    + wc * (xc[row] - mc)
                    + wd * (xd[row] - md)
                )
            for j in range(near, i + 1):
                column, weight, mean = columns[kept[j], start:], whitener[at(i, j)], atom[kept[j]]
                for row in range(stop - start):
                    scores[row] += weight * (column[row] - mean)
            for row in range(stop - start):
                totals[row] -= scores[row] ** 2 / 2


@fused
def _first_ten(w: np.ndarray) -> tuple[float, ...]:
    """Numbers to keep in registers. Those past the triangle are scratch, and are never used."""
    return w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9]


@compiled
def _add_runs(atoms: np.ndarray, columns: np.ndarray, out: np.ndarray, is_one_run: bool) -> None:
    """Add the log densities of each run of rows that lack the same cells."""
    width, n_rows = columns.shape
    kept, scratch = np.empty(width, np.int64), np.empty(at(width, 0) + n_rows + 10)
    start = 0
    for stop in range(n_rows if is_one_run else 1, n_rows + 1):
        same = stop < n_rows
        for j in range(width if same else 0):
            same &= math.isnan(columns[j, stop]) == math.isnan(columns[j, start])
        if same:
            continue
        n = 0
        for j in range(width):
            kept[n] = j
            n += columns[j, start] == columns[j, start]
        if n:
            unrolled(_add_run, n, (atoms, kept, columns, (start, stop), scratch, out))
        start = stop


def log_likelihood(
    atoms: np.ndarray, columns: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
    width, n_rows = columns.shape
    patterns, differences = np.zeros(n_rows, np.int64), 0
    for j in range(width):
        for row in range(n_rows):
            patterns[row] += np.int64(columns[j, row] != columns[j, row]) << (j % 62)
    for row in range(n_rows):
        differences |= patterns[row] ^ patterns[0]
    if not differences:
        _add_runs(atoms, columns, out, width <= 62)
        return
    # Each run factorises every covariance, so rows with the same holes are put together.
    order, together = np.empty(n_rows, np.int64), np.empty(columns.shape)
    for row in range(n_rows):
        place = row
        while place > 0 and patterns[order[place - 1]] > patterns[row]:
            order[place], place = order[place - 1], place - 1
        order[place] = row
    for j in range(width):
        for place in range(n_rows):
            together[j, place] = columns[j, order[place]]
    densities = np.zeros(out.shape)
    _add_runs(atoms, together, densities, False)
    for k in range(out.shape[0]):
        for place in range(n_rows):
            out[k, np.uint64(order[place])] += densities[k, place]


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


@fused
def _complete(
    n: int,
    atoms: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    prior: np.ndarray,
    rows: np.ndarray,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
    rng: Generator,
) -> None:
    (gains, roots, normals), spare = scratch, atoms.shape[0]
    noisy = False
    for j in range(n):
        noisy |= prior[NOISE, j] > 0
    for k in range(spare if noisy else 0):
        _condition(atoms[k], prior[MEAN], prior, gains[k], roots[k])
    for row in range(labels.size):
        atom, value, which = atoms[labels[row]], values[row], labels[row]
        for j in range(n):
            which = which if value[j] == value[j] else spare
        if which == spare:
            _condition(atom, value, prior, gains[which], roots[which])
        elif not noisy:
            continue
        for i in range(n):
            normals[i] = rng.standard_normal()
        gain, root = gains[which], roots[which]
        for i in range(n):
            latent = 0.0
            for j in range(n):
                latent += gain[i, j] * (value[j] - atom[j] if value[j] == value[j] else 0.0)
            for j in range(i + 1):
                latent += root[at(i, j)] * normals[j]
            is_exact = prior[NOISE, i] == 0 and value[i] == value[i]
            rows[row, i] = value[i] if is_exact else atom[i] + latent


def complete(
    atoms: np.ndarray,
    labels: np.ndarray,
    values: np.ndarray,
    prior: np.ndarray,
    rows: np.ndarray,
    rng: Generator,
) -> None:
    # Each atom's conditional for a full row, and a spare for a row with missing cells.
    n, count = prior.shape[1], atoms.shape[0] + 1
    scratch = np.empty((count, n + 1, n)), np.empty((count, at(n, 0))), np.empty(n)
    unrolled(_complete, n, (atoms, labels, values, prior, rows, scratch, rng))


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


KERNELS = Kernels(add, log_marginal, draw, log_likelihood, complete, refresh, log_predictive, learn)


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
