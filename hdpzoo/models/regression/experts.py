"""A regression's draws, reduced to what a prediction needs."""

import copy
from collections.abc import Iterator

import numpy as np

from hdpzoo.models.mixture.posterior import Posterior, Terms
from hdpzoo.stats.fit import Fit


class Experts(Posterior):
    """The occupied atoms of each draw, then one that stands for all the others.

    Unoccupied atoms are draws from the prior, so the prior predictive can replace them exactly.
    Left in, whichever of them happened to be widest would decide a prediction far from the data.
    """

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        self._kept = np.ones((self.n_draws, self.n_atoms), dtype=bool)
        self.has_prior_atom = fit.has("occupied", "sample_stats")
        if self.has_prior_atom:
            occupied = fit["occupied"].reshape(self.n_draws, -1)[:, : self.n_atoms - 1]
            # Atoms overflow only when all are occupied.
            self._kept[:, :-1] = np.arange(self.n_atoms - 1) < fit["n_clusters"][:, None]
            self._kept[:, : occupied.shape[1]] = occupied
        self.sizes = self._kept.sum(axis=1)  # each draw's number of atoms

    def weights(self, draw: int) -> np.ndarray:
        every, kept = super().weights(draw), self._kept[draw]
        weights = every[:, kept]
        weights[:, -1] += every @ ~kept
        return weights

    def parameters(self, draw: int) -> dict[str, np.ndarray]:
        return {name: value[self._kept[draw]] for name, value in super().parameters(draw).items()}

    def terms(self, values: np.ndarray, groups: np.ndarray, draws: np.ndarray) -> Iterator[Terms]:
        """Draws with as many atoms are taken together, so that none is padded to the largest."""
        alike = copy.copy(self)
        for alike.n_atoms in np.unique(self.sizes[draws]).tolist():
            positions = np.flatnonzero(self.sizes[draws] == alike.n_atoms)
            for terms in Posterior.terms(alike, values, groups, draws[positions]):
                yield terms._replace(draw=positions[terms.draw])
