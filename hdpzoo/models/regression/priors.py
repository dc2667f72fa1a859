"""Choose the families of the covariates and of the response, and set their priors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hdpzoo.data.arguments import positive_number
from hdpzoo.data.columns import Column
from hdpzoo.data.rounding import measure
from hdpzoo.data.table import Schema
from hdpzoo.families.base import Family
from hdpzoo.families.categorical import Categorical
from hdpzoo.families.normal import Normal
from hdpzoo.families.product import Product, binary_families
from hdpzoo.families.regression_base import INTERCEPT, RESPONSE
from hdpzoo.families.regression_centers import Centers
from hdpzoo.families.regression_glm import (
    BernoulliResponse,
    CategoricalResponse,
    GlmResponse,
    PoissonResponse,
)
from hdpzoo.families.regression_normal import NormalResponse

GLMS: dict[str, type[GlmResponse]] = {
    "bernoulli": BernoulliResponse,
    "poisson": PoissonResponse,
    "categorical": CategoricalResponse,
}
RESPONSES = ("normal", *GLMS)
PRECISIONS = ("noise", "coefficient", "center", "covariate")
MAX_GLM_COEFFICIENTS = 300
FLOOR_SHARE = 0.5


def choose_response(response: str | None, column: Column, values: np.ndarray) -> str:
    """The response that was asked for, if the column allows it, or the one its type suggests."""
    if response is None:
        if column.kind == "category":
            response = "categorical"
        else:
            response = "bernoulli" if np.isin(values, (0, 1)).all() else "normal"
    n_levels = len(column.levels)
    if response == "categorical" and n_levels < 2:
        raise ValueError(f"The response {column.name!r} must be a column of two or more classes.")
    if response != "categorical" and n_levels not in (0, 2 * (response == "bernoulli")):
        raise ValueError(
            f"The response {column.name!r} holds {n_levels} classes, which a {response} response "
            "cannot model. Use dp_glm with response='categorical'."
        )
    return response


def read_precisions(precisions: Any, needed: Sequence[str]) -> dict[str, float] | None:
    """The `needed` precisions, checked."""
    if precisions is None:
        return None
    if not isinstance(precisions, Mapping) or not {*needed} <= {*precisions} <= {*PRECISIONS}:
        raise ValueError(f"`precisions` must be a dict of {list(needed)}; got {precisions!r}.")
    if "noise" in precisions and "noise" not in needed:
        raise ValueError("`precisions` can hold 'noise' only for a normal response.")
    return {key: positive_number(f"precisions[{key!r}]", precisions[key]) for key in needed}


def response_family(
    response: str,
    columns: Sequence[Column],
    values: np.ndarray,
    precisions: Mapping[str, float] | None,
    is_local: bool,
    orthogonal: bool,
) -> Family:
    """The family of the response's (row, column) values: the response, the offset and the terms."""
    n_terms, has_intercept = len(columns) - 2, columns[2].name == INTERCEPT
    n_predictors = max(len(columns[RESPONSE].levels) - 1, 1)
    if n_predictors * n_terms > MAX_GLM_COEFFICIENTS:
        raise ValueError(
            f"Each cluster would have {n_terms} coefficients for each of {n_predictors} classes, "
            f"and the limit is {MAX_GLM_COEFFICIENTS} in all. Pool classes, or drop terms."
        )
    if precisions is None:
        if response != "normal":
            return GLMS[response].for_clusters(values, has_intercept, orthogonal, n_predictors)
        if is_local:
            return NormalResponse.for_clusters(values, has_intercept, orthogonal)
        return NormalResponse.for_one_line(values, has_intercept)
    unscaled: dict[str, Any] = {"center": np.zeros(len(columns)), "spread": np.ones(len(columns))}
    strength = precisions["coefficient"]
    if response != "normal":
        return GLMS[response](n_predictors=n_predictors, strength=strength, **unscaled)
    variance = 1 / precisions["noise"]
    return NormalResponse(strength=strength * variance, variance=variance, **unscaled)


def covariate_families(
    columns: Sequence[Column], values: np.ndarray, precisions: Mapping[str, float] | None
) -> list[tuple[Family, list[int]]]:
    """The families of the covariates' density, with the positions of their columns."""
    labels = [j for j, column in enumerate(columns) if column.kind == "category"]
    others = [j for j in range(len(columns)) if j not in labels]
    binary = [
        j
        for j in (() if precisions else others)
        if columns[j].kind == "boolean" or np.array_equal(np.unique(values[:, j]), (0, 1))
    ]
    numbers = [j for j in others if j not in binary]
    parts: list[tuple[Family, list[int]]] = []
    if numbers and precisions:
        parts.append((Centers(precisions["center"], precisions["covariate"]), numbers))
    elif numbers:
        parts.append((_normal(values[:, numbers], [columns[j] for j in numbers]), numbers))
    # A prediction may ask about any mix of 0s and 1s, whatever the training rows had.
    for family, positions in (*binary_families(values, binary, False), (Categorical(), labels)):
        if positions:
            own = [columns[j] for j in positions]
            parts.append((family.adapt(values[:, positions], own), positions))
    return parts


def _normal(values: np.ndarray, columns: Sequence[Column]) -> Normal:
    """Independent normals, which are kept from collapsing onto tied or repeated values.

    Such spikes would decide the partition, and leave the response no say. The floor shrinks like
    the squared distance between neighbouring rows, and the shape keeps the widths alike.
    """
    n_rows, width = values.shape
    shape = 4.0 + width
    family = Normal(shape=shape).adapt(values, columns)
    spreads = np.array([measure(column).overall for column in values.T])
    floor = FLOOR_SHARE * n_rows ** (-2 / width) * spreads**2
    return replace(family, scale=np.maximum(np.asarray(family.scale), shape * floor))


def join(
    covariates: Sequence[Column],
    parts: Sequence[tuple[Family, list[int]]],
    columns: Sequence[Column],
    response: Family,
) -> Product:
    """The covariates' families, then the response's, whose `columns` follow theirs."""
    positions = list(range(len(covariates), len(covariates) + len(columns)))
    return Product(Schema((*covariates, *columns), True), [*parts, (response, positions)])
