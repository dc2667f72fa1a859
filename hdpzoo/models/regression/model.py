"""The factories of the regression models."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from hdpzoo.data.bounds import UNBOUNDED, BoundsLike, read_bounds
from hdpzoo.data.columns import Column, ordered_levels
from hdpzoo.data.formula import Formula
from hdpzoo.data.groups import Groups, read_groups
from hdpzoo.data.table import read_frame
from hdpzoo.families.choice import FamilyLike, announce
from hdpzoo.families.product import Product
from hdpzoo.graph.builder import Builder, HyperparameterLike
from hdpzoo.graph.product import ProductGraph
from hdpzoo.models.mixture.graph import add_measure
from hdpzoo.models.regression import priors
from hdpzoo.models.regression.graph import add_data, add_likelihood
from hdpzoo.models.regression.reader import Arrays, Reader, build_table, response_columns
from hdpzoo.models.regression.sampler import LinearSampler, RegressionSampler
from hdpzoo.progress import shows_progress


@shows_progress
def dp_glm(
    formula: str,
    data: Any,
    *,
    response: str | None = None,
    family: FamilyLike = None,
    bounds: BoundsLike = None,
    groups: str | None = None,
    exposure: str | None = None,
    concentration: HyperparameterLike = None,
    group_concentration: HyperparameterLike = None,
    truncation: int | None = None,
    precisions: Mapping[str, float] | None = None,
    orthogonal: bool = True,
    name: str = "",
) -> pm.Model:
    """A Dirichlet-process mixture of generalised linear models, each local in the covariates.

    Parameters
    ----------
    formula : str
        In formulaic's syntax, such as "y ~ log(x) * group". It says what is linear in a cluster.
    data : data frame
        A missing cell in a column that the model uses is refused.
    response : {"normal", "bernoulli", "poisson", "categorical"}, optional
        By default, Bernoulli for booleans and 0/1 columns, categorical for text, and otherwise
        normal.
    family : family, name, or dict of either by column, optional
        The covariates' families, which decide where each cluster's line applies. By default they
        are chosen as in `dp_mixture`, but numbers are independent and unbounded.
    bounds : dict or False, optional
        As in `dp_mixture`. Only a normal response's are guessed, unless `precisions` is given.
    groups : str, optional
        A column of labels. The groups share the local models, and each has its own weights on them.
    exposure : str, optional
        A column by which a Poisson response's rate is multiplied.
    concentration, group_concentration : number, distribution or variable, optional
        As in `hdp_mixture`. By default they are learned, the first under a LogNormal(0, 1.5) prior.
    truncation : int, optional
        How many components a draw stores. By default a short pilot run chooses it.
    precisions : dict, optional
        Fixes the prior, in the data's own units: the precision of the "noise" of a normal response,
        of each "coefficient" and of each cluster's "center" about zero, and of each "covariate"
        about that centre. By default the prior is learned from the data.
    orthogonal : bool
        Whether the learned prior is put on the terms made orthogonal. If not, it is put on each
        term as it is, which shrinks correlated terms hard, such as a year and its square.
    name : str
        A prefix for the model's variables, dims and statistics.

    Returns
    -------
    pm.Model
        With `weights`, each component's `coefficients` and `noise`, the covariates' `mu` and
        `sigma`, and the observed variable `y`.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> data = {"x": [0.1, 0.9, 2.2, 2.8, 4.1, 5.0], "y": [0.2, 1.1, 2.0, 2.1, 0.8, 0.1]}
    >>> with hz.dp_glm("y ~ x", data):
    ...     idata = pm.sample(quiet=True)
    >>> hz.predict(idata, {"x": [1.0, 4.0]}).shape
    (2,)
    """
    if response is not None and response not in priors.RESPONSES:
        raise ValueError(f"`response` must be one of {priors.RESPONSES}; got {response!r}.")
    if exposure is not None and response != "poisson":
        raise ValueError("`exposure` needs response='poisson'.")
    if group_concentration is not None and groups is None:
        raise ValueError("`group_concentration` needs `groups`.")
    options = _Options(response, family, bounds, groups, exposure, precisions, orthogonal)
    task = _prepare(formula, data, options, is_local=True)
    announce(task.product, task.spec["reasons"])
    with Builder(name) as builder:
        variables = add_data(builder, task.arrays, task.labels)
        measure = add_measure(
            builder,
            task.product,
            task.values,
            task.groups,
            pm.LogNormal.dist(0.0, 1.5) if concentration is None else concentration,
            group_concentration,
            truncation,
        )
        weights = measure.weights
        if task.groups:
            # The row after the groups' is for any that `pm.set_data` brings in later.
            model = builder.model
            weights = pt.concatenate([model["group_weights"], model["weights"][None]])
            variables["group_index"] = model["group_index"]
        observed = add_likelihood(builder, measure.components, variables, weights)
    sampler = partial(
        RegressionSampler, task.product, len(measure.spec["groups"] or ()), task.spec["table"]
    )
    return builder.finish(measure.spec | task.spec, observed, sampler, measure.pilot)


@shows_progress
def bayesian_linear(
    formula: str, data: Any, *, precisions: Mapping[str, float] | None = None, name: str = ""
) -> pm.Model:
    """One conjugate linear regression: the baseline for `dp_glm`, with the same results.

    Parameters
    ----------
    formula, data, name
        As in `dp_glm`.
    precisions : dict, optional
        The precision of the "noise", and of each "coefficient" about zero, in the data's own units.
        By default the noise is learned, and the prior is so weak that the posterior has least
        squares' estimates and intervals.

    Returns
    -------
    pm.Model
        With `coefficients`, `noise` unless it is fixed, and the observed variable `y`. Its draws
        are independent.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> data = {"x": [0.0, 1.0, 2.0, 3.0, 4.0, 5.0], "y": [1.1, 2.9, 5.0, 7.1, 8.9, 11.0]}
    >>> with hz.bayesian_linear("y ~ x", data):
    ...     idata = pm.sample(quiet=True)
    >>> idata.posterior["coefficients"].mean(["chain", "draw"]).round().values
    array([1., 2.])
    """
    task = _prepare(formula, data, _Options("normal", precisions=precisions), is_local=False)
    with Builder(name) as builder:
        variables = add_data(builder, task.arrays, task.labels)
        builder.constant("weights", np.ones(1), [builder.dim("component", [0])])
        observed = add_likelihood(builder, ProductGraph(builder, task.product), variables, None)
    spec = {
        "product": task.product.to_json(),
        "groups": None,
        "label_free": ["n_clusters", "coefficients", "noise"],
    }
    sampler = partial(LinearSampler, task.product, task.spec["table"])
    return builder.finish(spec | task.spec, observed, sampler)


class _Options(NamedTuple):
    """The arguments of `dp_glm` that shape the table and its families."""

    response: str | None
    family: FamilyLike = None
    bounds: BoundsLike = None
    groups: str | None = None
    exposure: str | None = None
    precisions: Any = None
    orthogonal: bool = True


class _Task(NamedTuple):
    """Checked data, and the families for them."""

    arrays: Arrays
    labels: dict[str, list[str]]  # of the columns of the arrays
    product: Product
    values: np.ndarray
    groups: Groups | None
    spec: dict[str, Any]


def _prepare(text: str, data: Any, options: _Options, is_local: bool) -> _Task:
    response, family, bounds, groups, exposure, precisions, orthogonal = options
    frame = read_frame(data)._replace(named=True)
    groups, exposure = (str(c) if isinstance(c, int) else c for c in (groups, exposure))
    for argument, column in (("groups", groups), ("exposure", exposure)):
        if column is not None and not (isinstance(column, str) and column in frame.cells):
            raise ValueError(
                f"`{argument}` must name one of the columns {list(frame.cells)[:20]}; "
                f"got {column!r:.80}."
            )
    reserved = [column for column in (groups, exposure) if column]
    formula = Formula.fit(text, frame, reserved, classes=response == "categorical")
    arrays = Reader(formula, exposure, groups, []).read(frame, "data", with_response=True)
    n_rows = len(arrays["design"])
    response = priors.choose_response(response, formula.response_column, arrays["response"])
    needed = priors.PRECISIONS[response != "normal" : 4 if is_local else 2]
    fixed = priors.read_precisions(precisions, needed)

    inputs = arrays.get("inputs", np.empty((n_rows, 0)))
    terms = formula.design(inputs[:1], "data")[1]
    covariates = formula.covariates(inputs[:1], "data")[1]
    labels = {
        "inputs": formula.inputs.names,
        "covariates": [column.name for column in covariates],
        "design": terms,
    }
    if not is_local:
        covariates = []
        arrays.pop("covariates", None)
    columns = [formula.response_column, *(Column(t, "number") for t in ("(offset)", *terms))]
    outcome, own = columns[0], response_columns(arrays)
    numeric = [c.name for c in (*covariates, outcome) if c.kind == "number"]
    stated = read_bounds({outcome.name: bounds} if isinstance(bounds, tuple) else bounds, numeric)
    is_stated = stated.get(outcome.name, UNBOUNDED) != UNBOUNDED
    if is_stated and response != "normal":
        raise ValueError(f"`bounds` are for a normal response, and this one is {response}.")
    warp, reason = None, "as asked" if options.response else "by its type"
    if is_stated or (response == "normal" and is_local and not fixed):
        warp, reason = priors.response_warp(outcome, own, stated)
    orders = {
        j: c.levels
        for j, c in enumerate(covariates)
        if c.levels and ordered_levels(frame.cells[c.name])
    }
    cells = arrays.get("covariates", inputs[:, :0])
    parts, reasons = priors.covariate_families(covariates, cells, orders, family, stated, fixed)
    lines = priors.response_family(response, columns, own, fixed, is_local, orthogonal, warp)
    product = priors.join(covariates, parts, columns, lines)
    values = build_table(product, arrays, "data")
    if response != "normal":
        arrays["response"] = arrays["response"].astype(np.int64)
    spec = {
        "kind": "regression",
        "is_local": is_local,
        "reasons": reasons | {outcome.name: reason},
        "formula": formula.to_json(),
        "exposure": exposure,
        "group_column": groups,
        "table": [name for name in arrays if name != "inputs"],
    }
    checked = read_groups(frame.cells[groups], None, n_rows) if groups else None
    return _Task(arrays, labels, product, values, checked, spec)
