"""The compiled part of `MvNormal`.

Given a cluster's rows, the posterior has a mean m, a strength κ, ν degrees of freedom and a scale
matrix Ψ. An atom holds the mean μ, then the whole covariance Σ.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator

from hdpzoo.families import gaussian
from hdpzoo.families.base import COUNT, WIDTH, Kernels, Matrix, Vector
from hdpzoo.families.gaussian import DEGREES, FIXED_SCALE, MEAN, NOISE, SCALE, STRENGTH
from hdpzoo.kernels.exponentials import LOG_2PI, log_half_rising, log_of_positive
from hdpzoo.kernels.jit import compiled, fused, kernel
from hdpzoo.kernels.triangles import at, cholesky, invert, whiten

SUMS = 1  # each column's sum about the prior mean follows the count
HASH, DONE = 0x5851F42D4C957F2D, 1  # a row's holes are known by a 64-bit hash, which is even


class Offsets(NamedTuple):
    """Where the other parts of a record start. The cache begins at `constant`."""

    products: int  # the triangle of sums of products about the prior mean
    constant: int  # the log of the predictive's constant factor
    log_root: int  # log |W|
    center: int  # m
    whitener: int  # the triangle W, with WᵀW = Ψ⁻¹
    scratch: int  # a triangle
    end: int


@register_jitable
def offsets(n: int) -> Offsets:
    """The layout of a record of n columns."""
    triangle = n * (n + 1) >> 1
    cache = SUMS + n + triangle
    whitener = cache + 2 + n
    scratch = whitener + triangle
    return Offsets(SUMS + n, cache, cache + 1, cache + 2, whitener, scratch, scratch + triangle)


@fused
def _cov(n: int, i: int, j: int) -> int:
    """The position of Σ_ij in an atom."""
    return n + i * n + j


@fused
def _distance(whitener: Vector, point: Vector, center: Vector, n: int) -> float:
    """‖W (point − center)‖²."""
    total, position = 0.0, 0
    for i in range(n):
        score = 0.0
        for j in range(i + 1):
            score += whitener[position] * (point[j] - center[j])
            position += 1
        total += score * score
    return total


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Add 1, x and xxᵀ, with x measured from the prior mean."""
    n = WIDTH or row.size
    record[COUNT] += sign
    for i in range(n):
        centred = sign * (row[i] - prior[MEAN, i])
        record[SUMS + i] += centred
        for j in range(i + 1):
            record[offsets(n).products + at(i, j)] += centred * (row[j] - prior[MEAN, j])


@fused
def _whiten_scale(n: int, record: Vector, weight: float, prior: Matrix, out: Vector) -> float:
    """Fill `out` with W for Ψ₀ + weight · (Σxxᵀ − Σx Σxᵀ / κ), and return log |W|."""
    strength = prior[STRENGTH, 0] + record[COUNT]
    for i in range(n):
        shift = record[SUMS + i] / strength
        for j in range(i + 1):
            scatter = record[offsets(n).products + at(i, j)] - shift * record[SUMS + j]
            out[at(i, j)] = prior[FIXED_SCALE + i, j] + weight * scatter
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


def refresh(record: Vector, prior: Matrix) -> None:
    """Cache m = m₀ + Σx / κ, W and the predictive's constant. κ and ν grow by one for each row."""
    n = WIDTH or prior.shape[1]
    to = offsets(n)
    strength, df = prior[STRENGTH, 0] + record[COUNT], prior[DEGREES, 0] + record[COUNT]
    for i in range(n):
        record[to.center + i] = prior[MEAN, i] + record[SUMS + i] / strength
    record[to.log_root] = _whiten_scale(n, record, 1.0, prior, record[to.whitener :])
    record[to.constant] = record[to.log_root] + _log_constant(n, df, strength)


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """Student-t: constant · (1 + κ / (κ + 1) · ‖W (x − m)‖²)^(−(ν + 1)/2)."""
    n = WIDTH or row.size
    to = offsets(n)
    for k in range(out.size):
        record = records[k]
        strength, df = prior[STRENGTH, 0] + record[COUNT], prior[DEGREES, 0] + record[COUNT]
        distance = strength * _distance(record[to.whitener :], row, record[to.center :], n)
        if k != own:
            growth = 1 + distance / (strength + 1)
            out[k] += record[to.constant] - (df + 1) / 2 * log_of_positive(growth)
        else:
            # Taking the row out multiplies |Ψ| by this.
            shrink = max(1 - distance / (strength - 1), 1e-16)
            constant = record[to.log_root] + _log_constant(n, df - 1, strength - 1)
            out[k] += constant + (df - 1) / 2 * log_of_positive(shrink)


def log_marginal(record: Vector, prior: Matrix) -> float:
    """Γₙ(ν/2) / Γₙ(ν₀/2) · |Ψ₀|^(ν₀/2) / |Ψ|^(ν/2) · (κ₀ / κ)^(n/2) · π^(−count · n/2)."""
    n, count, prior_df = prior.shape[1], record[COUNT], prior[DEGREES, 0]
    total = (prior_df + count) * record[offsets(n).log_root] - count * n / 2 * math.log(math.pi)
    total -= prior_df * _whiten_scale(n, record, 0.0, prior, record[offsets(n).scratch :])
    for i in range(n):
        total += math.lgamma((prior_df + count - i) / 2) - math.lgamma((prior_df - i) / 2)
    return total + n / 2 * math.log(prior[STRENGTH, 0] / (prior[STRENGTH, 0] + count))


def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """V⁻¹ = (BW)ᵀ(BW) for Bartlett's random triangle B, μ ~ N(m, V / κ) and Σ = V + noise."""
    n = prior.shape[1]
    to = offsets(n)
    whitener, root = record[to.whitener :], record[to.scratch :]
    strength, df = prior[STRENGTH, 0] + record[COUNT], prior[DEGREES, 0] + record[COUNT]
    for i in range(n):
        atom[i] = record[to.center + i]
        chi = math.sqrt(2 * max(rng.standard_gamma((df - n + 1 + i) / 2), 1e-30))
        for j in range(i + 1):
            root[at(i, j)] = chi * whitener[at(i, j)]
        for k in range(i):
            normal = rng.standard_normal()
            for j in range(k + 1):
                root[at(i, j)] += normal * whitener[at(k, j)]
    invert(root, n)
    for j in range(n):
        normal = rng.standard_normal() / math.sqrt(strength)
        for i in range(j, n):
            atom[i] += root[at(i, j)] * normal
            value = prior[NOISE, i] if i == j else 0.0
            for k in range(j + 1):
                value += root[at(i, k)] * root[at(j, k)]
            atom[_cov(n, i, j)] = atom[_cov(n, j, i)] = value


@fused
def _term(w: Vector, atom: Vector, kept: Vector, i: int, j: int) -> tuple[float, float, float, int]:
    """W_ij, W_(i+1)j, and the mean and column that they multiply. W is 0 outside its triangle."""
    below = w[at(i + 1, j)] if j <= i + 1 < kept.size else 0.0
    column = kept[min(j, kept.size - 1)]
    return w[at(i, j)] if j <= i else 0.0, below, atom[column], column


@kernel
def _add_log_density(
    atom: Vector, kept: Vector, cells: Matrix, w: Vector, scores: Matrix, out: Vector
) -> None:
    """Add log |W| − (n log 2π + ‖W (x − μ)‖²) / 2, where W whitens the n columns `kept`.

    Each pass over the rows applies a block of W, two by four, that fits in registers.
    """
    for i in range(kept.size):
        for j in range(i + 1):
            w[at(i, j)] = atom[_cov(len(cells), kept[i], kept[j])]
    constant = whiten(w, kept.size) - kept.size * LOG_2PI / 2
    for i in range(0, kept.size, 2):
        for j in range(0, i + 1, 4):
            ua, va, ma, a = _term(w, atom, kept, i, j)
            ub, vb, mb, b = _term(w, atom, kept, i, j + 1)
            uc, vc, mc, c = _term(w, atom, kept, i, j + 2)
            ud, vd, md, d = _term(w, atom, kept, i, j + 3)
            for row in range(out.size):
                xa, xb = cells[a, row] - ma, cells[b, row] - mb
                xc, xd = cells[c, row] - mc, cells[d, row] - md
                u = ua * xa + ub * xb + uc * xc + ud * xd + (scores[0, row] if j else 0.0)
                v = va * xa + vb * xb + vc * xc + vd * xd + (scores[1, row] if j else 0.0)
                if j + 4 > i:
                    out[row] += constant - (u * u + v * v) / 2
                else:
                    scores[0, row], scores[1, row] = u, v
        constant = 0.0


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """N(x; μ, Σ), over the cells that are present.

    Σ is factorised for each pattern of holes, so the rows of one pattern are taken together.
    """
    width, n_rows, has_holes = len(columns), columns.shape[1], False
    kept, whitener = np.empty(width, np.int64), np.empty(at(width, 0))
    scores = np.empty((2, n_rows))
    for j in range(width):
        kept[j] = j
        for row in range(n_rows):
            has_holes |= math.isnan(columns[j, row])
    if not has_holes:
        for k in range(len(atoms)):
            _add_log_density(atoms[k], kept, columns, whitener, scores, out[k])
        return
    patterns, members = np.empty(n_rows, np.int64), np.empty(n_rows, np.int64)
    cells, densities = np.empty((width, n_rows)), np.empty(n_rows)
    for row in range(n_rows):
        patterns[row], densities[row] = 0, 0.0
        for j in range(width):
            patterns[row] = patterns[row] * HASH + 2 * math.isnan(columns[j, row])
    for first in range(n_rows):
        pattern, count, n = patterns[first], 0, 0
        if pattern == DONE:
            continue
        for j in range(width):
            kept[n] = j
            n += not math.isnan(columns[j, first])
        for row in range(first, n_rows):
            if patterns[row] == pattern:
                for j in range(width):
                    cells[j, count] = columns[j, row]
                patterns[row], members[count], count = DONE, row, count + 1
        for k in range(len(atoms)):
            _add_log_density(atoms[k], kept[:n], cells, whitener, scores, densities[:count])
            for i in range(count):
                out[k, members[i]] += densities[i]
                densities[i] = 0.0


@kernel
def _latent_covariance(atom: Vector, prior: Matrix, out: Vector) -> None:
    """The triangle of V = Σ − noise."""
    n = prior.shape[1]
    for i in range(n):
        for j in range(i + 1):
            out[at(i, j)] = atom[_cov(n, i, j)]
        out[at(i, i)] -= prior[NOISE, i]


@kernel
def _condition(atom: Vector, values: Vector, prior: Matrix, gain: Matrix, root: Vector) -> None:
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
        variance = max(covariances[seen] + prior[NOISE, seen], 1e-15 * atom[_cov(n, seen, seen)])
        for j in range(seen + 1):
            surprise = ((j == seen) - gain[seen, j]) / variance
            for i in range(n):
                gain[i, j] += covariances[i] * surprise
        for i in range(n):
            for j in range(i + 1):
                root[at(i, j)] -= covariances[i] * covariances[j] / variance
    # A cell seen without noise has only rounding error left, which must not become a pivot.
    for i in range(n):
        root[at(i, i)] = max(root[at(i, i)], 0.0) + 1e-14 * atom[_cov(n, i, i)]
    cholesky(root, n)


def complete(
    atoms: Matrix, labels: Vector, values: Matrix, prior: Matrix, rows: Matrix, rng: Generator
) -> None:
    """Draw each latent row from N(μ, V), given the cells that are present, which add the noise."""
    # Each atom's conditional for a full row, and a spare for a row with missing cells.
    n, spare = WIDTH or prior.shape[1], atoms.shape[0]
    gains, roots = np.empty((spare + 1, n + 1, n)), np.empty((spare + 1, at(n, 0)))
    normals, noisy = np.empty(n), False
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


def learn(atoms: Matrix, prior: Matrix, rng: Generator) -> None:
    """Slice-sample (Neal 2003) Ψ₀'s diagonal given Σ V⁻¹, and κ₀ given the means' distances."""
    n, n_atoms = prior.shape[1], atoms.shape[0]
    whitener, precisions, distances = np.empty(at(n, 0)), np.zeros(n), 0.0
    for k in range(n_atoms):
        _latent_covariance(atoms[k], prior, whitener)
        whiten(whitener, n)
        distances += _distance(whitener, atoms[k], prior[MEAN], n)
        for i in range(n):
            for j in range(i + 1):
                precisions[j] += whitener[at(i, j)] ** 2
    power = n_atoms * prior[DEGREES, 0] / 2
    for j in range(n):
        gaussian.learn_scale(prior, j, power, precisions[j] / 2, prior[FIXED_SCALE + j, j], rng)
    gaussian.learn_strength(prior, 0, n_atoms * n, distances, rng)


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
