"""The compiled part of the responses that have no conjugate prior."""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.families.base import COUNT, Matrix, Vector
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
from hdpzoo.kernels import glm, laplace
from hdpzoo.kernels.exponentials import LOG_2PI
from hdpzoo.kernels.factorials import log_factorial
from hdpzoo.kernels.hyperparameters import SCALE_PRIOR_SIGMA, update_scale
from hdpzoo.kernels.jit import compiled
from hdpzoo.kernels.pointers import view

IS_COUNT, PREDICTORS, DENSITY = range(OWN, OWN + 3)  # the last two rows of the prior are scratch
ATOM = 1  # where a record has its coefficients


def add(record: Vector, row: Vector, prior: Matrix, sign: float) -> None:
    """Count the row."""
    record[COUNT] += sign


def draw(record: Vector, prior: Matrix, atom: Vector, rng: Generator) -> None:
    """The record's own β, or if it has no rows β ~ N(mean, 1 / strength)."""
    for j in range(atom.size):
        if record[COUNT] > 0:
            atom[j] = record[ATOM + j]
        else:
            atom[j] = prior[MEAN, j] + rng.standard_normal() / math.sqrt(prior[STRENGTH, j])


def log_predictive(records: Matrix, row: Vector, prior: Matrix, own: int, out: Vector) -> None:
    """f(y | offset + β·z), under each record's own β."""
    terms, is_count = row[TERMS:], prior[IS_COUNT, 0] > 0
    fitted = view(prior[PREDICTORS].ctypes.data, (prior.shape[1] // terms.size, 1))
    response, density = view(row[RESPONSE:].ctypes.data, (1,)), prior[DENSITY]
    constant = log_factorial(row[RESPONSE]) if is_count else 0.0
    for k in range(out.size):
        for c in range(fitted.shape[0]):
            predictor, coefficients = row[OFFSET], records[k, ATOM + c * terms.size :]
            for j in range(terms.size):
                predictor += coefficients[j] * terms[j]
            fitted[c, 0] = predictor
        glm.score(is_count, response, fitted, density)
        out[k] += density[0] - constant


def log_likelihood(atoms: Matrix, columns: Matrix, prior: Matrix, out: Matrix) -> None:
    """f(y | offset + β·z), or 1 if y is missing."""
    response, n_known = columns[RESPONSE], 0
    for value in response:
        n_known += value == value
    if not n_known:
        return
    problem, constants = _problem(columns, prior), np.zeros(response.size)
    for i in range(response.size if problem.is_count else 0):
        constants[i] = log_factorial(response[i])
    for k in range(atoms.shape[0]):
        glm.log_likelihood(problem, atoms[k])
        for i in range(response.size):
            out[k, i] += problem.densities[i] - constants[i] if response[i] == response[i] else 0.0


@compiled
def _problem(columns: Matrix, prior: Matrix) -> glm.Problem:
    """The regression of (column, row) values."""
    response, terms = columns[RESPONSE], columns[TERMS:]
    offsets = np.empty((prior.shape[1] // terms.shape[0], response.size))
    for c in range(offsets.shape[0]):
        for i in range(response.size):
            offsets[c, i] = columns[OFFSET, i]
    scratch, is_count = (np.empty(offsets.shape), np.empty(response.size)), prior[IS_COUNT, 0] > 0
    return glm.Problem(is_count, response, terms, offsets, prior[MEAN], prior[STRENGTH], *scratch)


@compiled
def gather(rows: Matrix, members: Vector, prior: Matrix) -> glm.Problem:
    """The regression of one cluster's rows."""
    columns = np.empty((rows.shape[1], members.size))
    for i in range(members.size):
        for j in range(rows.shape[1]):
            columns[j, i] = rows[members[i], j]
    return _problem(columns, prior)


def log_importance(
    record: Vector, rows: Matrix, members: Vector, prior: Matrix, is_new: int, rng: Generator
) -> float:
    """log p(β) f(y | β) / q(β), but for −log y!, where q is the Laplace approximation."""
    problem, coefficients = gather(rows, members, prior), record[ATOM:]
    proposal = glm.fit(problem)
    if is_new:
        laplace.propose(proposal, coefficients, rng)
    total = glm.log_posterior(problem, coefficients) - laplace.log_proposal(proposal, coefficients)
    for strength in prior[STRENGTH]:
        total += (math.log(strength) - LOG_2PI) / 2
    return total


@compiled
def _learn_given_atoms(atoms: Matrix, prior: Matrix, rng: Generator) -> None:
    """Draw the common mean, and slice-sample (Neal 2003) the strengths, given the atoms."""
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
    atoms: Matrix, labels: Vector, rows: Matrix, prior: Matrix, rng: Generator
) -> None:
    """The same, given each cluster's deviations from the mean, in prior standard deviations.

    The coefficients move along. This is free where the other is stuck: together they are the
    interweaving of Yu and Meng (2011).
    """
    n, n_terms = prior.shape[1], rows.shape[1] - TERMS
    whole, zeros = gather(rows, np.arange(labels.size), prior), np.zeros(n)
    is_count, response, terms, offsets, mean, _, fitted, densities = whole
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
    records: Matrix, atoms: Matrix, labels: Vector, rows: Matrix, prior: Matrix, rng: Generator
) -> None:
    """Move each cluster's coefficients by elliptical slice sampling, then the base measure."""
    n_atoms = atoms.shape[0]
    members, starts = laplace.group_rows(labels, n_atoms)
    for k in range(n_atoms):
        glm.update(gather(rows, members[starts[k] : starts[k + 1]], prior), atoms[k], rng)
    if prior[STRENGTH_MEDIAN, 0] > 0:
        _learn_given_atoms(atoms, prior, rng)
        _learn_given_deviations(atoms, labels, rows, prior, rng)
    for k in range(n_atoms):
        for j in range(prior.shape[1]):
            records[k, ATOM + j] = atoms[k, j]
