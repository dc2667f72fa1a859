"""The factories of the mixture models."""

from functools import partial
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from hdpzoo.data.bounds import BoundsLike
from hdpzoo.data.groups import Groups, read_groups
from hdpzoo.data.table import read_frame
from hdpzoo.distributions.custom import custom
from hdpzoo.families.choice import Choice, FamilyLike, announce, choose_product
from hdpzoo.graph.builder import Builder, HyperparameterLike
from hdpzoo.graph.product import observed_table
from hdpzoo.models.mixture.graph import add_measure
from hdpzoo.models.mixture.sampler import MixtureSampler
from hdpzoo.progress import shows_progress


@shows_progress
def dp_mixture(
    data: Any,
    *,
    family: FamilyLike = None,
    bounds: BoundsLike = None,
    concentration: HyperparameterLike = None,
    discount: HyperparameterLike = 0.0,
    truncation: int | None = None,
    name: str = "",
) -> pm.Model:
    """A Dirichlet-process mixture, or with a `discount` a Pitman-Yor one.

    Parameters
    ----------
    data : vector, matrix or data frame
        One row per observation. Missing cells are summed out.
    family : family, name, or dict of either by column, optional
        By default, booleans and 0/1 columns are Bernoulli, text is categorical, and an ordered
        categorical is ordinal. Other numbers share one `MvNormal`, or are independent `Normal`s if
        the table is wide. `column_families` shows the choice.
    bounds : dict or False, optional
        Ranges of normal columns by name, as `{"rain": (0, None)}`. No draw goes beyond one, and
        rows on a bound have their own probability. By default they are guessed for the columns
        that have no `family`. `None` for a column removes its guess, and False all of them.
    concentration : number, distribution or variable, optional
        By default, learned under a Gamma prior with shape 2 and mean 0.5.
    discount : number, distribution or variable
        From 0, the Dirichlet process, up to but not including 1.
    truncation : int, optional
        How many components a draw stores. The sampler itself is not truncated. By default a short
        pilot run chooses it.
    name : str
        A prefix for the model's variables, dims and statistics.

    Returns
    -------
    pm.Model
        With `weights`, the families' parameters, and the observed variable `y`.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.dp_mixture([1.1, 0.9, 1.3, 1.0, 7.2, 6.8, 7.1]):
    ...     idata = pm.sample(quiet=True)
    >>> hz.partition(idata)
    array([0, 0, 0, 0, 1, 1, 1])
    """
    choice = choose_product(read_frame(data), family, bounds)
    return _mixture(choice, None, concentration, discount, truncation, name)


@shows_progress
def hdp_mixture(
    data: Any,
    groups: Any,
    *,
    family: FamilyLike = None,
    bounds: BoundsLike = None,
    concentration: HyperparameterLike = None,
    group_concentration: HyperparameterLike = None,
    truncation: int | None = None,
    name: str = "",
) -> pm.Model:
    """A hierarchical Dirichlet-process mixture: shared clusters, with weights for each group.

    Parameters
    ----------
    data, family, bounds, truncation, name
        As in `dp_mixture`.
    groups : vector or str
        One label of any type per row, or the name of the column of `data` that holds them.
    concentration : number, distribution or variable, optional
        The top level's, which governs the number of clusters. By default, learned under a
        Gamma(1, 1) prior.
    group_concentration : number, distribution or variable, optional
        The larger it is, the more alike the groups' weights. By default, learned under a Gamma
        prior with shape 1 and mean 10.

    Returns
    -------
    pm.Model
        The same as `dp_mixture`'s, with `group_weights` as well.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_mixture([1.1, 0.9, 1.3, 1.0, 7.2, 6.8, 7.1], list("aaabbbb")):
    ...     idata = pm.sample(quiet=True)
    >>> hz.group_weights(idata).index.tolist()
    ['a', 'b']
    """
    frame = read_frame(data)
    n_rows = frame.n_rows
    if isinstance(groups, str | int) and str(groups) in frame.cells and len(frame.cells) > 1:
        groups = frame.cells.pop(str(groups))
    checked = read_groups(groups, data, n_rows)
    choice = choose_product(frame, family, bounds)
    return _mixture(choice, checked, concentration, group_concentration, truncation, name)


def _mixture(
    choice: Choice,
    groups: Groups | None,
    concentration: HyperparameterLike,
    second: HyperparameterLike,
    truncation: int | None,
    name: str,
) -> pm.Model:
    product, values, reasons = choice
    announce(product, reasons)
    with Builder(name) as builder:
        data, dims = observed_table(builder, product, values, "row")
        measure = add_measure(builder, product, values, groups, concentration, second, truncation)
        components = measure.components

        def logp(value: TensorVariable, _data: Any, weights: TensorVariable, *atoms: Any) -> Any:
            return pt.logsumexp(pt.log(weights) + components.logp(value, atoms), axis=-1)

        def draw(data: TensorVariable, weights: TensorVariable, *atoms: Any) -> TensorVariable:
            labels = pm.Categorical.dist(p=weights, shape=(data.shape[0],))
            return components.random(data, labels, atoms)

        observed = custom(
            "y",
            data,
            measure.weights,
            *components.parameters,
            label="Mixture",
            draw=draw,
            logp=logp,
            support_ndim=data.ndim - 1,
            observed=data,
            dims=dims,
        )
    spec = {"kind": "mixture", "reasons": reasons, **measure.spec}
    sampler = partial(MixtureSampler, product, len(spec["groups"] or ()))
    return builder.finish(spec, observed, sampler, measure.pilot)
