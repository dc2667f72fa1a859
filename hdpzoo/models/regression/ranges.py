"""From the latent normals of a bounded response to its own means and quantiles."""

from collections.abc import Mapping

import numpy as np

from hdpzoo.families.product import Product
from hdpzoo.families.regression_base import COEFFICIENTS, RESPONSE
from hdpzoo.families.regression_normal import NOISE
from hdpzoo.families.warps import Bounded
from hdpzoo.models.regression import quantiles
from hdpzoo.models.regression.reader import response_of

NEGLIGIBLE = 1e-7  # an atom with less of a row's weight gets a rough mean, for far less work


class Ranges:
    """A response with a `warp`. Its atoms' `parameters` have the atoms along their first axis."""

    def __init__(self, product: Product, warp: Bounded) -> None:
        self.warp, self._spread = warp, response_of(product).spread[RESPONSE]
        self._known = getattr(response_of(product), "variance", None)
        self._heap = product.blocks[-2].names["heap"] if warp.heaps else None

    def sigmas(self, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """Each atom's latent noise."""
        if self._known:
            return np.full(len(parameters[COEFFICIENTS]), np.sqrt(self._known))
        return parameters[NOISE] * self._spread

    def chances(self, parameters: Mapping[str, np.ndarray]) -> np.ndarray:
        """Each atom's probability of a value inside the range, and then of each heap."""
        if self._heap is None:
            return np.ones((len(parameters[COEFFICIENTS]), 1))
        return parameters[self._heap]

    def means(
        self, centers: np.ndarray, sigmas: np.ndarray, chances: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """The (atom, row) expected responses. `shares` are the atoms' weights at each row."""
        inside = centers.clip(self.warp.lower, self.warp.upper)
        atoms, rows = np.nonzero(shares > NEGLIGIBLE)
        inside[atoms, rows] = self.warp.mean(centers[atoms, rows], sigmas[atoms])
        return chances[:, :1] * inside + (chances[:, 1:] @ self.warp.heaps)[:, None]

    def quantiles(
        self,
        weights: np.ndarray,
        centers: np.ndarray,
        sigmas: np.ndarray,
        chances: np.ndarray,
        q: np.ndarray,
    ) -> np.ndarray:
        """The (row, quantile) quantiles of mixtures with (atom, row) weights and centres."""
        masses = (weights / weights.sum(axis=0)).T @ chances
        below = masses[:, 1:2] if self.warp.lower_heap else 0.0
        levels = (q - below) / masses[:, :1]
        inside = weights * chances[:, :1]
        found = self.warp.backward(
            quantiles.of_normals(inside, centers, sigmas, levels.clip(1e-12, 1 - 1e-12))
        )
        return np.select([levels <= 0, levels > 1], [self.warp.lower, self.warp.upper], found)


def ranges_of(product: Product) -> Ranges | None:
    warp = response_of(product).warp
    return Ranges(product, warp) if warp else None
