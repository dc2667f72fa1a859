"""Marginal likelihoods of the families, from SciPy's densities alone."""

import math

import numpy as np
from scipy import stats
from scipy.special import expit, logit, logsumexp


def normal_predictive(row, seen, mean, strength, shape, scale):
    seen = np.reshape(seen, (-1, len(row)))
    n = len(seen)
    average = seen.sum(axis=0) / max(n, 1)
    scatter = ((seen - average) ** 2).sum(axis=0) + strength * n / (strength + n) * (
        average - mean
    ) ** 2
    center = (strength * np.asarray(mean) + seen.sum(axis=0)) / (strength + n)
    width = (scale + scatter / 2) / (shape + n / 2) * (1 + 1 / (strength + n))
    return stats.t.logpdf(row, 2 * shape + n, center, np.sqrt(width)).sum()


def mvnormal_predictive(row, seen, mean, strength, df, scale):
    seen = np.reshape(seen, (-1, len(row)))
    n, d = seen.shape
    average = seen.sum(axis=0) / max(n, 1)
    offset = np.outer(average - mean, average - mean) * strength * n / (strength + n)
    scatter = scale + (seen - average).T @ (seen - average) + offset
    center = (strength * np.asarray(mean) + seen.sum(axis=0)) / (strength + n)
    freedom = df + n - d + 1
    shape = scatter / freedom * (1 + 1 / (strength + n))
    return stats.multivariate_t.logpdf(row, center, shape, df=freedom)


def poisson_predictive(row, seen, shape, rate):
    seen = np.reshape(seen, (-1, len(row)))
    exposure = rate + len(seen)
    return stats.nbinom.logpmf(row, shape + seen.sum(axis=0), exposure / (exposure + 1)).sum()


def binomial_predictive(row, seen, trials, a, b):
    seen = np.reshape(seen, (-1, len(row)))
    failures = (trials - seen).sum(axis=0)
    return stats.betabinom.logpmf(row, trials, a + seen.sum(axis=0), b + failures).sum()


def categorical_predictive(row, seen, n_levels, smoothing):
    seen = np.reshape(seen, (-1, len(row)))
    matches = (seen == row).sum(axis=0)
    return np.log((matches + smoothing) / (len(seen) + smoothing * np.asarray(n_levels))).sum()


def multinomial_predictive(row, seen, smoothing):
    seen = np.reshape(seen, (-1, len(row)))
    counts = np.asarray(row, int)
    return stats.dirichlet_multinomial.logpmf(counts, smoothing + seen.sum(axis=0), counts.sum())


def log_marginal(predictive, rows):
    """The product of each row's predictive density given those before it."""
    return sum(predictive(row, rows[:i]) for i, row in enumerate(rows))


def log_marginal_by_quadrature(cells, log_density, priors, n_nodes=300):
    """log ∫ Π f(cell | θ) p(θ) dθ, by Gauss-Legendre on the quantiles of each independent prior."""
    nodes, weights = np.polynomial.legendre.leggauss(n_nodes)
    grid = np.meshgrid(*(prior.ppf((nodes + 1) / 2) for prior in priors), sparse=True)
    masses = math.prod(np.meshgrid(*[weights / 2] * len(priors), sparse=True))
    logs = sum(log_density(cell, *grid) for cell in cells if not np.isnan(cell))
    return logsumexp(logs + np.log(masses))


class Cut:
    """A log-normal of log standard deviation 1.5, between two limits."""

    def __init__(self, median, lower=0.0, upper=np.inf):
        self.whole = stats.lognorm(1.5, scale=median)
        self.below = self.whole.cdf(lower)
        self.mass = self.whole.cdf(upper) - self.below

    def logpdf(self, x):
        return self.whole.logpdf(x) - np.log(self.mass)

    def ppf(self, q):
        return self.whole.ppf(self.below + q * self.mass)


class LogitNormal:
    def __init__(self, median):
        self.normal = stats.norm(logit(median), 2)

    def logpdf(self, x):
        return self.normal.logpdf(logit(x)) - np.log(x * (1 - x))

    def ppf(self, q):
        return expit(self.normal.ppf(q))


# The log density and the priors that each family's docstring states, given the adapted family.
DENSITIES = {
    "studentt": lambda f: (
        lambda x, mu, sigma: stats.t.logpdf(x, f.nu, mu, sigma),
        [stats.t(4, f.center, f.spread), Cut(f.spread / 2, f.floor)],
    ),
    "beta": lambda f: (
        lambda x, mu, nu: stats.beta.logpdf(x, mu * nu, (1 - mu) * nu),
        [LogitNormal(f.center), Cut(f.precision, upper=f.ceiling)],
    ),
    "negativebinomial": lambda f: (
        lambda x, mu, alpha: stats.nbinom.logpmf(x, alpha, alpha / (alpha + mu)),
        [Cut(f.mean), Cut(f.size)],
    ),
    "vonmises": lambda f: (
        lambda x, mu, kappa: stats.vonmises.logpdf(x, kappa, mu),
        [stats.uniform(f.gap, 2 * np.pi), Cut(f.concentration, upper=f.ceiling)],
    ),
}
