"""The samplers of the regression models, as `CRFGibbs` drives them."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.families.regression_normal import NormalResponse
from hdpzoo.graph.sampler import Chain, Footprint, Inputs, Sampler
from hdpzoo.kernels import components
from hdpzoo.kernels.sticks import UNOCCUPIED
from hdpzoo.models.mixture.moves import sweep_cost
from hdpzoo.models.mixture.sampler import MixtureSampler, Settings
from hdpzoo.models.regression.reader import response_of, stored_table
from hdpzoo.stats.fit import Fit

EVIDENCE = "covariate_term"

# In the units of `sweep_cost`: the most that a draw may cost, which makes a default run last about
# half a minute, and how much more a sweep costs when it must fit each cluster's coefficients.
MOST_COST, HELD_COST = 6_000_000, 2.5


def _rows(product: Product, names: list[str], inputs: Inputs) -> np.ndarray:
    return stored_table(
        product,
        names,
        lambda name: inputs.observed if name == "response" else inputs.constant(name),
    )


class RegressionSampler(MixtureSampler):
    """The mixture sampler, on the covariates and the response together."""

    def __init__(self, settings: Settings, names: list[str], inputs: Inputs) -> None:
        self._names = names
        super().__init__(settings, inputs)
        self.statistics = {**self.statistics, "occupied": object}
        self.moves = self.moves._replace(conditional_every=1)
        cost = sweep_cost(self.problem, self.moves, settings.pilot.shares)
        family = response_of(settings.product)
        cost *= HELD_COST * family.n_predictors if family.kernels.log_importance else 1.0
        self.max_sweeps = int(np.clip(MOST_COST / cost, 1, self.max_sweeps))
        self.sweeps = min(self.sweeps, self.max_sweeps)

    def rows(self, inputs: Inputs) -> np.ndarray:
        return _rows(self.settings.product, self._names, inputs)

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        values, statistics = super().advance(sweeps, given)
        # Listed from the heaviest atom down, this holds however the components are ordered.
        stored = self.settings.truncation - 1 + self.settings.n_overflow
        ranked = self.sticks.atoms[np.argsort(-self.sticks.log_weights[:stored], kind="stable")]
        occupied = np.zeros(stored, dtype=np.uint8)
        occupied[: len(ranked)] = ranked != UNOCCUPIED
        term = self._chain.rng.standard_normal()
        return {**values, EVIDENCE: term}, {**statistics, "occupied": occupied}


class LinearSampler(Sampler):
    """Independent draws from the posterior of one conjugate regression."""

    tune = 0
    watched = ()
    per_chain = ("_components",)

    def __init__(self, product: Product, names: list[str], inputs: Inputs) -> None:
        self.product, self.values = product, _rows(product, names, inputs)
        self.statistics = {"n_clusters": np.int64}
        if len(self.values) <= (n_flat := cast(NormalResponse, response_of(product)).n_flat):
            raise ValueError(
                f"{len(self.values)} rows cannot determine {n_flat} coefficients and the noise "
                "under this model's flat prior. Call bayesian_linear again on these rows."
            )

    def footprint(self, draws: int, threads: int) -> Footprint:
        return Footprint(2 * self.values.nbytes)

    def last_state(self, fit: Fit) -> None:
        """Independent draws need none."""

    def start(self, chain: Chain) -> None:
        self._rng, self._components = chain.rng, Components(self.product, self.values, 1)
        components.tally(self._components.blocks, 1, np.zeros(len(self.values), np.int64))

    def advance(
        self, sweeps: int, given: Mapping[str, Any]
    ) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        components.draw(self._components.blocks, 0, 0, self._rng)
        drawn = self._components.variables(1)
        return {name: value.copy() for name, value in drawn.items()}, {"n_clusters": 1}
