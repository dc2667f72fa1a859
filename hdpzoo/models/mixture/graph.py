"""The random measure of a mixture, as PyMC variables. Regression builds on it too."""

from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.data.arguments import whole_number
from hdpzoo.data.groups import Groups
from hdpzoo.distributions.group_weights import dirichlet_rows
from hdpzoo.distributions.sticks import stick_breaking
from hdpzoo.engine.chain import MAX_CLUSTERS, Problem
from hdpzoo.engine.schedule import Pilot
from hdpzoo.families.product import Product
from hdpzoo.graph.builder import Builder, HyperparameterLike
from hdpzoo.graph.priors import group_concentration_prior, top_concentration_prior
from hdpzoo.graph.product import ProductGraph
from hdpzoo.graph.sampler import UNIT
from hdpzoo.models.mixture.posterior import numbers_per_atom
from hdpzoo.models.mixture.sampler import run_pilot
from hdpzoo.stats.truncation import check_chosen_truncation

# PyMC keeps every draw of every number, so this many take about 8 GB in a default run.
MAX_NUMBERS_PER_DRAW = 200_000


def concentration_prior() -> TensorVariable:
    """Escobar and West's. A longer tail lets many narrow clusters tile one broad one."""
    return pm.Gamma.dist(2.0, 4.0)


def discount_prior() -> TensorVariable:
    """Only a pilot run uses this, in place of a discount that the enclosing model owns."""
    return pm.Beta.dist(1.0, 1.0)


class Measure(NamedTuple):
    """A mixture's prior, added to a model."""

    weights: TensorVariable  # (1, component), or (row, component) if there are groups
    components: ProductGraph
    pilot: Pilot
    spec: dict[str, Any]


def add_measure(
    builder: Builder,
    product: Product,
    values: np.ndarray,
    groups: Groups | None,
    concentration: HyperparameterLike,
    second: HyperparameterLike,
    truncation: int | None,
) -> Measure:
    """Add the hyperparameters, weights and atoms, with a pilot run to choose how many.

    `second` is the discount, or the groups' concentration if there are `groups`.
    """
    chosen = None if truncation is None else whole_number("truncation", truncation, minimum=2)
    default = top_concentration_prior if groups else concentration_prior
    top = builder.hyperparameter("concentration", concentration, default)
    if groups is None:
        discount = builder.hyperparameter(
            "discount", 0.0 if second is None else second, discount_prior, domain=UNIT
        )
    else:
        discount = 0.0
        lower = builder.hyperparameter("group_concentration", second, group_concentration_prior)

    n_groups = len(groups.keys) if groups else 0
    _check_size(product, n_groups, chosen or 2)
    codes = groups.codes if groups else None
    pilot = run_pilot(Problem(product, values, codes, max(n_groups, 1), builder.hyperparameters))
    suggested = pilot.truncation
    truncation = chosen or suggested
    _check_size(product, n_groups, max(truncation, suggested))
    check_chosen_truncation(chosen, pilot.typical_clusters, suggested)

    weights, log_weights = stick_breaking(builder.dim, top, discount, truncation)
    weights = weights[None, :]
    if groups:
        dims = [builder.dim("group", groups.coords), builder.dim("component")]
        shape = [builder.model.dim_lengths[dim] for dim in dims]
        log_shapes = pt.broadcast_to(pt.log(lower) + log_weights, shape)
        by_group = dirichlet_rows(("group_scores", "group_weights"), log_shapes, dims)
        weights = by_group[builder.constant("group_index", groups.codes, [builder.dim("row")])]

    spec = {
        "product": product.to_json(),
        "groups": groups.keys if groups else None,
        "truncation": truncation,
        "suggested_truncation": suggested if chosen else 0,
        "label_free": [
            "n_clusters",
            "effective_clusters",
            "partition_logp",
            *builder.hyperparameters,
            *product.summarised,
        ],
    }
    return Measure(weights, ProductGraph(builder, product), pilot, spec)


def _check_size(product: Product, n_groups: int, truncation: int) -> None:
    per_component = numbers_per_atom(product, n_groups)
    if truncation > 2 * MAX_CLUSTERS or truncation * per_component > MAX_NUMBERS_PER_DRAW:
        raise ValueError(
            f"A draw would hold {truncation:,} components of {per_component:,} numbers each. The "
            f"limits are {2 * MAX_CLUSTERS:,} components and {MAX_NUMBERS_PER_DRAW:,} numbers in "
            "all. Use a smaller `truncation`, fewer columns or groups, or family='normal' in "
            "place of a full covariance."
        )
