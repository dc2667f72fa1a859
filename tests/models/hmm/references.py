"""Exact answers and simulated data for the hidden Markov model, from NumPy and SciPy alone."""

from itertools import product

import numpy as np
from numpy.polynomial import Polynomial
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.special import gamma, poch

from hdpzoo.models.hmm.chain import BLOCK, Reach
from tests.proofs import partitions

NORMAL_PRIOR = (0.0, 0.5, 2.0, 1.0)


def log_path_prior(path, first, concentration, alpha, stickiness):
    """The probability of a path, up to renaming its states.

    Given β it is a polynomial in each β_k, whose moments are those of a Chinese restaurant.
    """
    kappa, n_states = alpha * stickiness / (1 - stickiness), max(path) + 1
    polynomials = [Polynomial([1.0])] * n_states
    counts = np.zeros((n_states, n_states))
    for t, k in enumerate(path):
        factor = Polynomial([0.0, 1.0])
        if not first[t]:
            j = path[t - 1]
            factor = (alpha * factor + kappa * (j == k) + counts[j, k]) / (
                alpha + kappa + counts[j].sum()
            )
            counts[j, k] += 1
        polynomials[k] = polynomials[k] * factor
    total = 0.0
    for tables in product(*(range(1, len(p.coef)) for p in polynomials)):
        ways = np.prod([p.coef[m] * gamma(m) for p, m in zip(polynomials, tables, strict=True)])
        total += ways * concentration**n_states / poch(concentration, sum(tables))
    return np.log(total)


def log_normal_marginal(values):
    """Under `NORMAL_PRIOR`, a state's values are jointly Student-t."""
    mean, strength, shape, scale = NORMAL_PRIOR
    values = values[~np.isnan(values)]
    if not len(values):
        return 0.0
    spread = scale / shape * (np.eye(len(values)) + 1 / strength)
    return stats.multivariate_t(np.full(len(values), mean), spread, 2 * shape).logpdf(values)


def log_joints(values, first, *hyperparameters):
    """log p(path, values) for every path."""
    values, marginals = np.asarray(values, float), {}

    def marginal(members):
        if members not in marginals:
            marginals[members] = log_normal_marginal(values[list(members)])
        return marginals[members]

    return {
        path: log_path_prior(path, first, *hyperparameters)
        + sum(marginal(tuple(np.flatnonzero(np.equal(path, k)))) for k in set(path))
        for path in partitions(len(values))
    }


def draw_path(first, concentration, alpha, stickiness, rng):
    """A path from the prior, by seating the franchise's customers one at a time."""
    kappa = alpha * stickiness / (1 - stickiness)
    path, dishes, followers = [], [], {}

    def order():
        position = int(rng.random() * (len(dishes) + concentration))
        dishes.append(dishes[position] if position < len(dishes) else len(set(dishes)))
        return dishes[-1]

    for begins in first:
        if begins:
            path.append(order())
            continue
        seated = followers.setdefault(path[-1], [])
        dart = rng.random() * (len(seated) + kappa + alpha)
        if dart < len(seated):
            seated.append(seated[int(dart)])
        else:
            seated.append(path[-1] if dart < len(seated) + kappa else order())
        path.append(seated[-1])
    return np.array(path)


def sticky_series(n_states, n_steps, rng, stay=0.97, gap=4.0):
    """States that stay with probability `stay`, and unit normals around gap × state."""
    jumps = (rng.random(n_steps) > stay) * rng.integers(1, n_states, n_steps)
    states = np.cumsum(jumps) % n_states
    return states, rng.normal(gap * states)


def mislabelled(truth, found):
    """The share of steps that are wrong under the best matching of states."""
    table = np.zeros((max(truth) + 1, max(found) + 1))
    np.add.at(table, (truth, np.asarray(found)), 1)
    return 1 - table[linear_sum_assignment(-table)].sum() / len(truth)


def moves_of(width, single_steps, split_merges, block=BLOCK, parts=1, checkpoint=1024):
    """A function that makes sweeps of these moves. A width of zero means no whole paths."""

    def run(chain, n_sweeps):
        chain.reach = Reach(width, block, parts, checkpoint)
        chain.rates[:] = [bool(width), single_steps / chain.problem.n_rows, split_merges][
            : len(chain.moves)
        ]
        chain.run(n_sweeps)

    run.parts = parts
    return run
