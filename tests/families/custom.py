"""Non-conjugate families as a user would write them."""

import math
from dataclasses import dataclass

import numpy as np
import pymc as pm

import hdpzoo as hz


@dataclass(frozen=True)
class Gamma(hz.NonConjugate):
    """Two positive parameters."""

    distribution = pm.Gamma.dist

    def priors(self):
        return {"alpha": pm.LogNormal.dist(1, 0.8), "beta": pm.Gamma.dist(2, 1.5)}

    @staticmethod
    def log_density(x, alpha, beta):
        return alpha * math.log(beta) - math.lgamma(alpha) + (alpha - 1) * math.log(x) - beta * x

    @staticmethod
    def draw(rng, alpha, beta):
        return rng.standard_gamma(alpha) / beta

    def supports(self, values):
        return values > 0, "positive numbers"


@dataclass(frozen=True)
class Laplace(hz.NonConjugate):
    """A real parameter with a heavy-tailed prior, a setting, a density with a kink, and no draw."""

    b: float = 0.7

    def distribution(self, mu):
        return pm.Laplace.dist(mu, self.b)

    def priors(self):
        return {"mu": pm.StudentT.dist(3, mu=1, sigma=2)}

    @staticmethod
    def log_density(x, mu, b):
        return -abs(x - mu) / b - math.log(2 * b)


@dataclass(frozen=True)
class Geometric(hz.NonConjugate):
    """Counts, and a parameter in the unit interval."""

    distribution = pm.Geometric.dist

    def priors(self):
        return {"p": pm.Beta.dist(0.8, 1.5)}

    @staticmethod
    def log_density(x, p):
        return math.log(p) + (x - 1) * math.log1p(-p)

    @staticmethod
    def draw(rng, p):
        return rng.geometric(p)

    def supports(self, values):
        return (values >= 1) & (values == np.round(values)), "whole numbers from one"
