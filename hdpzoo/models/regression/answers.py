"""A regression's answers, for `summary` and for warm-up."""

import numpy as np
from scipy.special import logsumexp, softmax

from hdpzoo.engine.answers import Densities
from hdpzoo.families.product import Product
from hdpzoo.families.regression_base import COEFFICIENTS
from hdpzoo.models.regression.ranges import ranges_of
from hdpzoo.models.regression.reader import (
    fitted_table,
    response_log_slope,
    response_of,
    response_positions,
)
from hdpzoo.stats.answers import FIT, Draws, Series
from hdpzoo.stats.fit import Fit


class Predictions(Densities):
    """E[y | x] at a few probes, or the last class's probability, and the mean log p(y | x)."""

    def __call__(self, draws: Draws) -> Series:
        family, positions = response_of(self.product), self.product.blocks[-1].positions
        weights, coefficients, n_probes = draws["weights"], draws[COEFFICIENTS], len(self.rows)
        if "occupied" in draws:
            # An unoccupied atom is a draw from the prior, whose mean can be wild.
            ranks = np.argsort(np.argsort(-weights, axis=1, kind="stable"), axis=1)
            flags = draws["occupied"].reshape(len(ranks), -1)
            kept = np.take_along_axis(flags, ranks.clip(max=flags.shape[1] - 1), axis=1)
            weights = weights * np.maximum(kept, ranks == 0)
        both = np.concatenate([self.probes, self.probes])
        both[n_probes:, response_positions(self.product)] = np.nan
        found, ranges = [], ranges_of(self.product)
        for part, table in self.log_likelihoods(draws, both):
            with np.errstate(divide="ignore"):
                joint, gates = np.split(table + np.log(weights[part, :, None]), 2, axis=2)
            atoms = coefficients[part].reshape(-1, coefficients.shape[-1])
            means = family.means(self.probes[:, positions], atoms)
            shares = softmax(gates, axis=1)
            if ranges:
                named = {
                    name: np.concatenate(draws[name][part]) for name in self.product.parameters
                }
                means = ranges.means(
                    means, ranges.sigmas(named), ranges.chances(named), np.concatenate(shares)
                )
            means = means.reshape(*gates.shape[:2], -1, n_probes)[:, :, -1]
            conditional = logsumexp(joint, axis=1) - logsumexp(gates, axis=1)
            found.append([(shares * means).sum(axis=1), conditional])
        predictions, logs = np.concatenate(found, axis=1)
        fit = (logs + response_log_slope(self.product, self.probes)).mean(axis=1)
        return self.shown("prediction", predictions) | {FIT: fit}


def of_fit(fit: Fit) -> Predictions:
    product = Product.from_json(fit.spec["product"])
    return Predictions(product, fitted_table(product, fit))
