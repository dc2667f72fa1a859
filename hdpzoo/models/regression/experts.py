"""A regression's draws, reduced to what a prediction needs."""

import numpy as np

from hdpzoo.models.mixture.posterior import Posterior
from hdpzoo.stats.fit import Fit


class Experts(Posterior):
    """The occupied atoms of each draw, then one that stands for all the others.

    Unoccupied atoms are draws from the prior, so the prior predictive can replace them exactly.
    Left in, whichever of them happened to be widest would decide a prediction far from the data.
    """

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        occupied = np.ones((self.n_draws, self.n_atoms - 1), dtype=bool)
        self.has_prior_atom = fit.has("occupied", "sample_stats")
        if self.has_prior_atom:
            occupied = fit.flat("occupied").reshape(self.n_draws, -1)[:, : self.n_atoms - 1] > 0
        kept = np.argsort(~occupied, axis=1, kind="stable")[:, : occupied.sum(axis=1).max()]
        self._kept = np.column_stack([kept, np.full(self.n_draws, self.n_atoms - 1)])
        self._occupied = np.column_stack([occupied, np.zeros(self.n_draws, dtype=bool)])
        self.n_atoms = self._kept.shape[1]

    def weights(self, draw: int) -> np.ndarray:
        every, occupied = super().weights(draw), self._occupied[draw]
        weights = (every * occupied)[:, self._kept[draw]]
        weights[:, -1] = every @ ~occupied
        return weights

    def parameters(self, draw: int) -> dict[str, np.ndarray]:
        return {name: value[self._kept[draw]] for name, value in super().parameters(draw).items()}
