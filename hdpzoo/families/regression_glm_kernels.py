"""The compiled part of the responses that have no conjugate prior.

A record has the count, and holds the coefficients.
"""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.families.regression_base import (
    MEAN,
    MEAN_PRECISION,
    OFFSET,
    OWN,
    RESPONSE,
    STRENGTH,
    STRENGTH_MEDIAN,
    TERMS,
)
from hdpzoo.kernels import glm
from hdpzoo.kernels.hyperparameters import SCALE_PRIOR_SIGMA, update_scale
from hdpzoo.kernels.jit import compiled

IS_COUNT = OWN


def add(record: np.ndarray, row: np.ndarray, prior: np.ndarray, sign: float) -> None:
    record[0] += sign


def log_marginal(record: np.ndarray, prior: np.ndarray) -> float:
    return 0.0


def draw(record: np.ndarray, prior: np.ndarray, atom: np.ndarray, rng: Generator) -> None:
    for j in range(atom.size):
        if record[0] > 0:
            atom[j] = record[1 + j]
        else:
            atom[j] = prior[MEAN, j] + rng.standard_normal() / math.sqrt(prior[STRENGTH, j])


def log_predictive(
    records: np.ndarray, row: np.ndarray, prior: np.ndarray, own: int, out: np.ndarray
) -> None:
    terms, response = row[TERMS:], row[RESPONSE]
    constant = math.lgamma(response + 1) if prior[IS_COUNT, 0] else 0.0
    for k in range(out.size):
        peak, total = 0.0, 1.0
        for c in range(prior.shape[1] // terms.size):
            predictor = row[OFFSET]
            for j in range(terms.size):
                predictor += records[k, 1 + c * terms.size + j] * terms[j]
            if prior[IS_COUNT, 0]:
                predictor = min(predictor, glm.MAX_LOG_RATE)
                out[k] += response * predictor - math.exp(predictor) - constant
            else:
                out[k] += predictor if response == c + 1 else 0.0
                ratio = math.exp(-abs(predictor - peak))
                total = total * ratio + 1 if predictor > peak else total + ratio
                peak = max(peak, predictor)
        out[k] -= peak + math.log(total)


def log_likelihood(
    atoms: np.ndarray, columns: np.ndarray, prior: np.ndarray, out: np.ndarray
) -> None:
    terms, response, is_count = columns[TERMS:], columns[RESPONSE], prior[IS_COUNT, 0] > 0
    n_known = 0
    for value in response:
        n_known += value == value
    if not n_known:
        return
    fitted = np.empty((prior.shape[1] // terms.shape[0], response.size))
    densities, constants = np.empty(response.size), np.zeros(response.size)
    for i in range(response.size if is_count else 0):
        constants[i] = math.lgamma(response[i] + 1)
    for k in range(atoms.shape[0]):
        for c in range(fitted.shape[0]):
            for i in range(response.size):
                fitted[c, i] = columns[OFFSET, i]
        glm.add_predictors(atoms[k], terms, fitted)
        glm.score(is_count, response, fitted, densities)
        for i in range(response.size):
            out[k, i] += densities[i] - constants[i] if response[i] == response[i] else 0.0


@compiled
def gather(rows: np.ndarray, members: np.ndarray, prior: np.ndarray) -> glm.Problem:
    """The regression of one cluster's rows."""
    n_rows, n_terms = members.size, rows.shape[1] - TERMS
    response, terms = np.empty(n_rows), np.empty((n_terms, n_rows))
    offsets = np.empty((prior.shape[1] // n_terms, n_rows))
    for i in range(n_rows):
        row = rows[members[i]]
        response[i] = row[RESPONSE]
        for j in range(n_terms):
            terms[j, i] = row[TERMS + j]
        for c in range(offsets.shape[0]):
            offsets[c, i] = row[OFFSET]
    scratch, is_count = (np.empty(offsets.shape), np.empty(n_rows)), prior[IS_COUNT, 0] > 0
    return glm.Problem(is_count, response, terms, offsets, prior[MEAN], prior[STRENGTH], *scratch)


def log_importance(
    record: np.ndarray,
    rows: np.ndarray,
    members: np.ndarray,
    prior: np.ndarray,
    is_new: int,
    rng: Generator,
) -> float:
    return glm.log_weight(gather(rows, members, prior), record[1:], is_new > 0, rng)


@compiled
def _learn_given_atoms(atoms: np.ndarray, prior: np.ndarray, rng: Generator) -> None:
    """Update the shared mean and the strengths, given the coefficients."""
    n_atoms = atoms.shape[0]
    for j in range(prior.shape[1]):
        strength, total, squares = prior[STRENGTH, j], 0.0, 0.0
        for k in range(n_atoms):
            total += atoms[k, j]
        precision = prior[MEAN_PRECISION, j] + n_atoms * strength
        prior[MEAN, j] = strength * total / precision + rng.standard_normal() / math.sqrt(precision)
        for k in range(n_atoms):
            squares += (atoms[k, j] - prior[MEAN, j]) ** 2
        median = prior[STRENGTH_MEDIAN, j]
        prior[STRENGTH, j] = update_scale(strength, median, n_atoms / 2, squares / 2, 0.0, rng)


@compiled
def _learn_given_deviations(
    atoms: np.ndarray, labels: np.ndarray, rows: np.ndarray, prior: np.ndarray, rng: Generator
) -> None:
    """The same, given each cluster's deviations from the mean, in prior standard deviations.

    The coefficients move along. This update is free where the other is stuck (Yu and Meng 2011).
    """
    n, n_terms = prior.shape[1], rows.shape[1] - TERMS
    _, response, terms, offsets, _, _, fitted, densities = gather(
        rows, np.arange(labels.size), prior
    )
    is_count, zeros, mean = prior[IS_COUNT, 0] > 0, np.zeros(n), prior[MEAN]
    for a in range(n):
        c, j = divmod(a, n_terms)
        for k in range(atoms.shape[0]):
            atoms[k, a] -= mean[a]
        for i in range(labels.size):
            offsets[c, i] += atoms[labels[i], a] * terms[j, i]
    precision = prior[MEAN_PRECISION]
    problem = glm.Problem(is_count, response, terms, offsets, zeros, precision, fitted, densities)
    glm.update(problem, mean, rng)

    # With the mean in the offsets, each trial below costs nothing per term.
    glm.add_predictors(mean, terms, offsets)
    problem = glm.Problem(is_count, response, terms[:0], offsets, zeros, zeros, fitted, densities)
    height, saved = glm.log_likelihood(problem, zeros), np.empty(labels.size)
    for a in range(n):
        c, j = divmod(a, n_terms)
        old, step = math.log(prior[STRENGTH, a] / prior[STRENGTH_MEDIAN, a]), rng.standard_normal()
        factor = math.exp(-step / 2)
        for i in range(labels.size):
            saved[i] = offsets[c, i]
            offsets[c, i] += (factor - 1) * atoms[labels[i], a] * terms[j, i]
        trial = glm.log_likelihood(problem, zeros)
        penalty = ((old + step) ** 2 - old**2) / (2 * SCALE_PRIOR_SIGMA**2)
        if trial - height - penalty > -rng.standard_exponential():
            height = trial
            prior[STRENGTH, a] *= math.exp(step)
        else:
            factor = 1.0
            for i in range(labels.size):
                offsets[c, i] = saved[i]
        for k in range(atoms.shape[0]):
            atoms[k, a] = mean[a] + factor * atoms[k, a]


def update_atoms(
    records: np.ndarray,
    atoms: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    prior: np.ndarray,
    rng: Generator,
) -> None:
    """Update each cluster's coefficients given its rows, then the base measure."""
    n_atoms = atoms.shape[0]
    ends, members = np.zeros(n_atoms, np.int64), np.empty(labels.size, np.int64)
    for k in range(1, n_atoms):
        ends[k] = ends[k - 1] + int(records[k - 1, 0])
    for row in range(labels.size):
        members[ends[labels[row]]] = row
        ends[labels[row]] += 1
    for k in range(n_atoms):
        own = members[ends[k] - int(records[k, 0]) : ends[k]]
        glm.update(gather(rows, own, prior), atoms[k], rng)
    if prior[STRENGTH_MEDIAN, 0] > 0:
        _learn_given_atoms(atoms, prior, rng)
        _learn_given_deviations(atoms, labels, rows, prior, rng)
    for k in range(n_atoms):
        for j in range(prior.shape[1]):
            records[k, 1 + j] = atoms[k, j]
