"""A hidden Markov model's answers, for `summary` and for warm-up."""

import numpy as np
from scipy.special import logsumexp, softmax

from hdpzoo.engine.answers import Densities
from hdpzoo.families.product import Product
from hdpzoo.stats.answers import FIT, Draws, Series, occupancy
from hdpzoo.stats.fit import Fit


class Forecasts(Densities):
    """Each probe's log density, given the step before it alone."""

    def __init__(self, product: Product, values: np.ndarray) -> None:
        super().__init__(product, values)
        self.names.append("transitions")
        self._pairs = np.concatenate([values[self.rows - 1], self.probes])

    def __call__(self, draws: Draws) -> Series:
        shares, transitions, found = occupancy(draws)[..., None], draws["transitions"], []
        for part, table in self.log_likelihoods(draws, self._pairs):
            before, now = np.split(table, 2, axis=2)
            with np.errstate(divide="ignore"):
                chances = transitions[part].mT @ softmax(before + np.log(shares[part]), axis=1)
                found.append(logsumexp(now + np.log(chances), axis=1))
        logs = np.concatenate(found)
        return self.shown("log_density", logs) | {FIT: logs.mean(axis=1)}


def of_fit(fit: Fit) -> Forecasts:
    product = Product.from_json(fit.spec["product"])
    return Forecasts(product, product.check(fit.constant("y"), "observed_data"))
