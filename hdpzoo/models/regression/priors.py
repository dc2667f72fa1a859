"""Choose the families of the covariates and of the response, and set their priors."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from hdpzoo.data.arguments import positive_number
from hdpzoo.data.bounds import UNBOUNDED, Range, guess_range
from hdpzoo.data.columns import Column
from hdpzoo.data.rounding import measure
from hdpzoo.data.table import Schema
from hdpzoo.families.base import Family
from hdpzoo.families.choice import (
    FamilyLike,
    adapt_families,
    by_type,
    fit_bounds,
    read_requests,
    with_heaps,
)
from hdpzoo.families.heaps import heap_families
from hdpzoo.families.normal import Normal
from hdpzoo.families.product import Parts, Product
from hdpzoo.families.regression_base import INTERCEPT, RESPONSE, TERMS, Response
from hdpzoo.families.regression_centers import Centers
from hdpzoo.families.regression_glm import (
    BernoulliResponse,
    CategoricalResponse,
    GlmResponse,
    PoissonResponse,
)
from hdpzoo.families.regression_normal import NormalResponse
from hdpzoo.families.warps import Bounded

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
    warp: Bounded | None,
) -> Response:
    """The family of the response's (row, column) values: the response, the offset and the terms."""
    n_terms, has_intercept = len(columns) - 2, columns[2].name == INTERCEPT
    n_predictors = max(len(columns[RESPONSE].levels) - 1, 1)
    if n_predictors * n_terms > MAX_GLM_COEFFICIENTS:
        raise ValueError(
            f"Each cluster would have {n_terms} coefficients for each of {n_predictors} classes, "
            f"and the limit is {MAX_GLM_COEFFICIENTS} in all. Pool classes, or drop terms."
        )
    bounds = None
    if warp:
        values = np.column_stack([warp.forward(values[:, RESPONSE]), values[:, RESPONSE + 1 :]])
        bounds = np.array([astuple(warp)])
    if precisions is None:
        if response != "normal":
            return GLMS[response].for_clusters(values, has_intercept, orthogonal, n_predictors)
        if is_local:
            return replace(
                NormalResponse.for_clusters(values, has_intercept, orthogonal), bounds=bounds
            )
        return NormalResponse.for_one_line(values, has_intercept)
    unscaled: dict[str, Any] = {"center": np.zeros(len(columns)), "spread": np.ones(len(columns))}
    strength = precisions["coefficient"]
    if response != "normal":
        return GLMS[response](n_predictors=n_predictors, strength=strength, **unscaled)
    variance = 1 / precisions["noise"]
    return NormalResponse(
        strength=strength * variance, variance=variance, bounds=bounds, **unscaled
    )


def covariate_families(
    columns: Sequence[Column],
    values: np.ndarray,
    orders: Mapping[int, Sequence[str]],
    family: FamilyLike,
    stated: Mapping[str, Range],
    precisions: Mapping[str, float] | None,
) -> tuple[Parts, dict[str, str]]:
    """The families of the covariates' density, and the reason for each column's.

    No bound is guessed, since a prediction may be asked for anywhere.
    """
    asked = read_requests([column.name for column in columns], family)
    # A prediction may ask about any mix of 0s and 1s, whatever the training rows had.
    numbers, others = by_type(columns, values, asked, orders, is_strict=False)
    default: Family = Normal(shape=4.0 + len(numbers))
    if precisions and columns:
        default = Centers(precisions["center"], precisions["covariate"])
        numbers += [j for _, own in others for j in own if not columns[j].levels]
        others = [(chosen, own) for chosen, own in others if not {*own} <= {*numbers}]
    defaults = [(default, sorted(numbers)), *others]
    parts, reasons = adapt_families(columns, values, asked, defaults, stated, {}, "data")
    if numbers and isinstance(adapted := parts[len(asked)][0], Normal):
        parts[len(asked)] = _with_floor(adapted, values[:, numbers]), numbers
    return parts, reasons


def response_warp(
    column: Column, values: np.ndarray, stated: Mapping[str, Range]
) -> tuple[Bounded | None, str]:
    """A normal response's warp if it has bounds, and the reason, from its (row, column) values."""
    cells, is_stated = values[:, RESPONSE], column.name in stated
    ends, why = (stated[column.name], "stated bounds") if is_stated else guess_range(cells)
    if ends == UNBOUNDED:
        return None, "numbers"
    design = values[:, TERMS:] / np.abs(values[:, TERMS:]).max(axis=0).clip(1e-300)
    warp = fit_bounds(Normal(), column, cells, ends, is_stated, "data", design)
    return warp, with_heaps(why, warp, cells)


def _with_floor(family: Normal, values: np.ndarray) -> Normal:
    """Independent normals, which are kept from collapsing onto tied or repeated values.

    Such spikes would decide the partition, and leave the response no say. The floor shrinks like
    the squared distance between neighbouring rows, and the shape keeps the widths alike.
    """
    n_rows, width = values.shape
    spreads = np.array([measure(column).overall for column in values.T])
    floor = FLOOR_SHARE * n_rows ** (-2 / width) * spreads**2
    return replace(family, scale=np.maximum(np.asarray(family.scale), family.shape * floor))


def join(
    covariates: Sequence[Column], parts: Parts, columns: Sequence[Column], response: Response
) -> Product:
    """The covariates' families, then the response's, whose `columns` follow theirs.

    Between them a bounded response stands as it was seen, with the family of its heaps.
    """
    if response.warp:
        parts = [*parts, *heap_families({len(covariates): response.warp})]
        covariates = [*covariates, columns[RESPONSE]]
    positions = list(range(len(covariates), len(covariates) + len(columns)))
    return Product(Schema((*covariates, *columns), True), [*parts, (response, positions)])
