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
from hdpzoo.models.mixture.sampler import MixtureSampler
from hdpzoo.models.regression.answers import Predictions
from hdpzoo.models.regression.reader import response_of, stored_table
from hdpzoo.stats.fit import Fit

EVIDENCE = "covariate_term"


def _rows(product: Product, names: list[str], inputs: Inputs) -> np.ndarray:
    return stored_table(
        product,
        names,
        lambda name: inputs.observed if name == "response" else inputs.constant(name),
    )


class RegressionSampler(MixtureSampler):
    """The mixture sampler, on the covariates and the response together."""

    statistics = MixtureSampler.statistics | {"occupied": object}
    densities = Predictions

    def __init__(self, product: Product, n_groups: int, names: list[str], inputs: Inputs) -> None:
        self._names = names
        super().__init__(product, n_groups, inputs)

    def rows(self, product: Product, inputs: Inputs) -> np.ndarray:
        return _rows(product, self._names, inputs)

    def draw(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        values, statistics = super().draw()
        # Listed from the heaviest atom down, this holds however the components are ordered. Atoms
        # overflow only when all are occupied.
        ranked = self.sticks.atoms[np.argsort(-self.sticks.log_weights, kind="stable")]
        occupied = (ranked[: self.truncation - 1] != UNOCCUPIED).view(np.uint8)
        term = self.chain.rng.standard_normal()
        return {**values, EVIDENCE: term}, {**statistics, "occupied": occupied}


class LinearSampler(Sampler):
    """Independent draws from the posterior of one conjugate regression."""

    tune = 0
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

    def draw(self) -> tuple[Mapping[str, Any], Mapping[str, Any]]:
        components.draw(self._components.blocks, 0, 0, self._rng)
        drawn = self._components.variables(1)
        return {name: value.copy() for name, value in drawn.items()}, {"n_clusters": 1}
