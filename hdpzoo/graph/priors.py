"""Hyperparameters' priors: shared defaults, and any prior as a table for compiled code."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.kernels.hyperparameters import Prior

# The error allowed in the interpolated log density, per unit that it lies below its peak.
TOLERANCE = 1e-6
MAX_BISECTIONS = 30
LOG_SMALLEST, LOG_LARGEST = -200.0, 25.0


def top_concentration_prior() -> TensorVariable:
    """The default for the top level of a hierarchy."""
    return pm.Gamma.dist(1.0, 1.0)


def group_concentration_prior() -> TensorVariable:
    """The default for the level below."""
    return pm.Gamma.dist(1.0, 0.1)


def tabulate(name: str, distribution: TensorVariable, upper: float) -> Prior:
    """Tabulate the density of the log of `distribution`, which must live between 0 and `upper`."""
    points = pt.dvector()
    logp = pytensor.function([points], pm.logp(distribution, points), mode="FAST_COMPILE")

    def log_density(knots: np.ndarray) -> np.ndarray:
        values = logp(np.exp(knots)) + knots
        return np.where(np.isfinite(values), values, -np.inf)

    with np.errstate(all="ignore"):
        outside = np.array([-1.0, -1e-9] + ([upper + 1e-9] if np.isfinite(upper) else []))
        if distribution.dtype.startswith("int") or np.isfinite(logp(outside)).any():
            raise ValueError(
                f"The prior of `{name}` must be a continuous distribution between 0 and {upper}."
            )
        top = min(np.log(upper), LOG_LARGEST)
        knots = np.r_[np.arange(LOG_SMALLEST, -15.0), np.linspace(-15.0, top, 4000)]
        values = log_density(knots)
        if not np.isfinite(values).any():
            raise ValueError(f"The prior of `{name}` has no spread. Give a number instead.")
        rough = np.ones(len(knots) - 1, dtype=bool)
        for _ in range(MAX_BISECTIONS):
            left = np.flatnonzero(rough)
            if not left.size:
                break
            middles = (knots[left] + knots[left + 1]) / 2
            exact, ends = log_density(middles), values[[left, left + 1]]
            error = np.abs(exact - ends.mean(axis=0))
            at_edge = np.isfinite(ends).sum(axis=0) == 1
            rough[left] = at_edge | (error > TOLERANCE * (1 + np.abs(values.max() - exact)))
            knots, values = np.insert(knots, left + 1, middles), np.insert(values, left + 1, exact)
            rough = np.insert(rough, left + 1, rough[left])
    return Prior(knots, values)


def quantiles(prior: Prior, count: int) -> np.ndarray:
    """`count` values that each stand for an equal share of the prior."""
    density = np.exp(prior.log_density - prior.log_density.max())
    mass = np.cumsum(density * np.gradient(prior.knots))
    return np.exp(prior.knots[np.searchsorted(mass, mass[-1] * (np.arange(count) + 0.5) / count)])


def median(prior: Prior) -> float:
    """The prior's median, which is where a chain starts."""
    return float(quantiles(prior, 1)[0])
