"""A regression's data and likelihood, as PyMC variables."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.rewriting import early_measurable_ir_rewrites_db
from pytensor.graph import Apply, Constant, FunctionGraph, node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable

from hdpzoo.distributions.custom import Custom, custom
from hdpzoo.families.heaps import HeapCodes, Heaps
from hdpzoo.families.regression_base import RESPONSE
from hdpzoo.families.regression_glm import CategoricalResponse
from hdpzoo.families.regression_normal import NormalResponse
from hdpzoo.graph.builder import Builder
from hdpzoo.graph.product import ProductGraph
from hdpzoo.models.regression.reader import Arrays, response_of
from hdpzoo.models.regression.sampler import EVIDENCE

AXES = {"inputs": "input", "covariates": "covariate", "design": "term"}


def add_data(
    builder: Builder, arrays: Arrays, labels: dict[str, list[str]]
) -> dict[str, TensorVariable]:
    """Add the data variables. `labels` has the columns' names of those that are matrices."""
    data = {}
    for name, values in arrays.items():
        columns = [builder.dim(AXES[name], labels[name])] if name in AXES else []
        data[name] = builder.constant(name, values.copy(), [builder.dim("row"), *columns])
    return data


def add_likelihood(
    builder: Builder,
    components: ProductGraph,
    data: dict[str, TensorVariable],
    weights: TensorVariable | None,
) -> TensorVariable:
    """Add the coefficients in the data's units, and `y`: the response given the covariates.

    `weights` is (1, component) or (group, component). Without it there is one global model.
    """
    family, design = response_of(components.product), data["design"]
    zeros = pt.zeros((design.shape[0], 1), dtype="float64")
    offset = pt.log(data["exposure"])[:, None] if "exposure" in data else zeros
    rows = family.standardise(pt.concatenate([zeros, offset, design], axis=1))
    covariates, warp = data.get("covariates", design), family.warp
    *others, (_, scope, _, atoms) = components.parts(covariates, components.parameters)
    heaps = others.pop()[3] if warp and warp.heaps else []
    _add_readable(builder, components, atoms, weights is not None)

    gates, unused = zeros, []
    if weights is not None:
        # The (row, component) log of each weight times its density at the covariates.
        gates += pt.log(weights[data["group_index"]] if "group_index" in data else weights)
        is_complete = not any(isinstance(block.family, Heaps) for block, *_ in others)
        for block, own_scope, values, own in others:
            gates += block.family.logp(own_scope._replace(is_complete=is_complete), values, *own)
        unused = [_add_covariate_term()]
    spread = family.spread[RESPONSE]

    def logp(value: TensorVariable, rows: TensorVariable, gates: TensorVariable, *rest: Any) -> Any:
        latent, log_slope = value, -np.log(spread)
        if warp:
            latent = warp.forward(value, pt)
            log_slope = warp.log_slope(value, pt) + log_slope * warp.is_inside(value)
        joint = gates + family.logp(
            scope, rows[:, RESPONSE].inc(latent / spread), *rest[: len(atoms)]
        )
        if warp and heaps:
            codes = HeapCodes(warp).forward(value, pt)
            joint += pt.log(rest[len(atoms)]).T[pt.where(codes > 0, codes, 0).astype("int64")]
        return pt.logsumexp(joint, axis=1) - pt.logsumexp(gates, axis=1) + log_slope

    def draw(rows: TensorVariable, gates: TensorVariable, *rest: Any) -> TensorVariable:
        labels = pm.Categorical.dist(logit_p=gates)
        drawn = family.random(scope, rows, *(atom[labels] for atom in rest[: len(atoms)]))
        values = spread * (drawn - rows)[:, RESPONSE]
        if warp:
            values = warp.backward(values, xp=pt)
        if warp and heaps:
            codes = pm.Categorical.dist(rest[len(atoms)][labels])
            values = HeapCodes(warp).backward(codes, values, pt)
        return values.astype(data["response"].dtype)

    return custom(
        "y",
        rows,
        gates,
        *atoms,
        *heaps,
        *unused,
        label="Regression",
        draw=draw,
        logp=logp,
        observed=data["response"],
        dims=builder.dim("row"),
    )


def _add_covariate_term() -> TensorVariable:
    """Put the covariates' log density into the model's, through an idle standard normal.

    As an observed variable it would enter `log_likelihood` and spoil LOO. As a potential, or with
    the data among its parameters, it would make PyMC warn wrongly about every prediction. So its
    parameter is zero, until `_fill_covariate_term` sets it in the graph of a log density.
    """
    return custom(
        EVIDENCE,
        pt.constant(np.float64(0)),
        label="CovariateTerm",
        draw=lambda _: pm.Normal.dist(),
        logp=lambda value, evidence: evidence - (value**2 + np.log(2 * np.pi)) / 2,
        start=lambda _: pt.zeros((), dtype="float64"),
    )


@node_rewriter([Custom])
def _fill_covariate_term(_: FunctionGraph, node: Apply) -> dict[Any, Any] | None:
    """Take the covariates' density from the gates of `y`, which hold this very model's data."""
    if type(node.op).__name__ != "Regression":
        return None
    _size, _rows, gates, *rest = node.inputs[: 1 + node.op.n_parameters]
    for term in (variable.owner for variable in ancestors(rest[-1:]) if variable.owner):
        if type(term.op).__name__ == "CovariateTerm" and isinstance(term.inputs[1], Constant):
            evidence = pt.logsumexp(gates, axis=1).sum()
            filled = term.clone_with_new_inputs([term.inputs[0], evidence, *term.inputs[2:]])
            return dict(zip(term.outputs, filled.outputs, strict=True))
    return None


early_measurable_ir_rewrites_db.register("hdpzoo_covariate_term", _fill_covariate_term, "basic")


def _add_readable(
    builder: Builder, components: ProductGraph, atoms: list[TensorVariable], is_local: bool
) -> None:
    """Add `coefficients` and `noise`, in the data's units."""
    family, columns = response_of(components.product), components.product.blocks[-1].columns
    leading = [builder.dim("component")] if is_local else []
    scaled = [atom if is_local else atom[0] for atom in atoms]
    coefficients = family.in_data_units(scaled[0])
    if type(family) is CategoricalResponse:
        dims = [*leading, builder.dim("class", columns[RESPONSE].levels[1:]), builder.dim("term")]
    else:
        coefficients, dims = coefficients[..., 0, :], [*leading, builder.dim("term")]
    pm.Deterministic("coefficients", coefficients, dims=dims)
    if isinstance(family, NormalResponse) and not family.variance:
        pm.Deterministic("noise", scaled[1] * family.spread[RESPONSE], dims=leading or None)
