"""The result functions that several models share. Each model's `results.py` does the work.

They take the `DataTree` alone, use all its chains, and do not depend on how its components are
ordered. Labels are not stored: they are redrawn from the draws, by default with a fixed seed, so
that every function here speaks of the same partition.
"""

from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import rcParams

from hdpzoo.data.arguments import Seed, probability
from hdpzoo.stats import partitions
from hdpzoo.stats.answers import CLUSTERS, DENSITY, reports
from hdpzoo.stats.clusters import MOST_LABEL_DRAWS
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.partitions import CredibleBall

CLUSTERING_KINDS = ("mixture", "regression", "hmm")


def results_of(
    idata: xr.DataTree, name: str | None, function: str, needs: str, seed: Seed = 0
) -> Any:
    """The `Results` of the model in `idata`, if it has the attribute that `function` needs."""
    fit = Fit(idata, name)
    if fit.kind in CLUSTERING_KINDS:
        results = import_module(f"hdpzoo.models.{fit.kind}.results").Results
        if getattr(results, needs, None) is not None:
            return results(fit, seed)
    raise ValueError(f"`{function}` does not apply to a {fit.kind} model.")


@reports(DENSITY)
def log_density(
    idata: xr.DataTree, new: Any, groups: Any = None, *, name: str | None = None
) -> np.ndarray:
    """The posterior predictive log density of each new row.

    For a regression it is that of the response given the covariates, and for a hidden Markov model
    that of each step given those before it.

    It is in the data's own units. A heap at a bound, a rank or a count has a probability instead,
    so compare two fits only if they treat the same values as such: see `column_families`.

    Parameters
    ----------
    idata : DataTree
    new : vector, matrix or data frame
        Columns are matched by name. Missing cells are summed out, which gives a marginal density.
    groups : optional
        For a hierarchical model: one label, one per row, or the name of a column of `new`. Rows
        without a group, or of a group that was never seen, take the top-level weights.
    name : str, optional
        The model, if `idata` holds several.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> hz.log_density(idata, [1.0, 4.0]).shape
    (2,)
    """
    return results_of(idata, name, "log_density", "log_density").log_density(new, groups)


@reports(DENSITY)
def density(
    idata: xr.DataTree, points: Any, groups: Any = None, *, name: str | None = None
) -> xr.DataArray:
    """Each draw's density at each point, as (chain, draw, point), for credible bands.

    The arguments are those of `log_density`.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> band = hz.density(idata, [1.0, 4.0]).quantile([0.05, 0.95], ["chain", "draw"])
    """
    return results_of(idata, name, "density", "density").density(points, groups)


@reports(CLUSTERS)
def partition(
    idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = 0
) -> np.ndarray | pd.Series:
    """One integer per row: the partition of least expected variation of information.

    Cluster 0 is the largest. For a hidden Markov model, there is one state per step, as a
    Series if the steps had a time index.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.
    random_seed : int or Generator
        For redrawing the labels.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 1.0, 7.2, 6.8, 7.1]), quiet=True)
    >>> hz.partition(idata)
    array([0, 0, 0, 0, 1, 1, 1])
    """
    return results_of(idata, name, "partition", "partition", random_seed).partition


@reports(CLUSTERS)
def coclustering(
    idata: xr.DataTree, *, rows: Any = None, name: str | None = None, random_seed: Seed = 0
) -> np.ndarray:
    """The (row, row) matrix of posterior probabilities of sharing a cluster.

    Parameters
    ----------
    idata, name, random_seed
        As in `partition`.
    rows : positions, mask or slice, optional
        The rows to compare, at most 20,000. By default, all.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> hz.coclustering(idata).shape
    (5, 5)
    """
    results = results_of(idata, name, "coclustering", "partition", random_seed)
    chosen = np.atleast_1d(np.arange(results.n_rows)[slice(None) if rows is None else rows])
    partitions.check_coclustering_size(len(chosen))
    return partitions.coclustering(results.draw_labels(2 * MOST_LABEL_DRAWS, chosen))


@reports(CLUSTERS)
def credible_ball(
    idata: xr.DataTree,
    *,
    ci_prob: float | None = None,
    name: str | None = None,
    random_seed: Seed = 0,
) -> CredibleBall:
    """How far the sampled partitions lie from `partition`, and the extremes among them.

    Parameters
    ----------
    idata, name, random_seed
        As in `partition`.
    ci_prob : float, optional
        The share of the draws that the ball holds. By default, ArviZ's `stats.ci_prob`.

    Returns
    -------
    CredibleBall
        `center`, `radius` in bits of variation of information, `probability`, and the `coarsest`,
        `finest` and `farthest` partitions inside.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> hz.credible_ball(idata, ci_prob=0.95).probability >= 0.95
    True
    """
    share = probability("ci_prob", rcParams["stats.ci_prob"] if ci_prob is None else ci_prob)
    results = results_of(idata, name, "credible_ball", "partition", random_seed)
    return partitions.credible_ball(results.labels, share)


@reports(CLUSTERS)
def clusters(idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = 0) -> pd.DataFrame:
    """A row for each cluster of `partition`: its size, and its mean weight and parameters.

    The arguments are those of `partition`. `relabel` has the draws behind the means.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> hz.clusters(idata).columns.tolist()
    ['size', 'weight', 'mu[x]', 'sigma[x]']
    """
    return results_of(idata, name, "clusters", "clusters", random_seed).clusters()


@reports(CLUSTERS)
def relabel(idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = 0) -> xr.DataTree:
    """The weights and parameters along a `cluster` dim that means the same in every draw.

    In each draw, a cluster of `partition` takes the parameters of the component that holds most of
    its rows, and a share of each component's weight by the rows that they have in common. The
    arguments are those of `partition`.

    Examples
    --------
    >>> import arviz as az, pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]), quiet=True)
    >>> table = az.summary(hz.relabel(idata), var_names="mu")
    """
    aligned = results_of(idata, name, "relabel", "relabel", random_seed).relabel()
    return xr.DataTree.from_dict({"posterior": aligned})


@reports(CLUSTERS)
def membership(
    idata: xr.DataTree,
    new: Any = None,
    groups: Any = None,
    *,
    name: str | None = None,
    random_seed: Seed = 0,
) -> xr.DataArray:
    """The (row, cluster) probabilities of belonging to each cluster of `partition`.

    They sum to one, so they do not say whether a row fits any cluster at all: `log_density` does.
    The arguments are those of `log_density` and `partition`. Without `new`, the training rows.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, 1.3, 1.0, 7.2, 6.8, 7.1]), quiet=True)
    >>> hz.membership(idata, [1.0, 7.0]).argmax("cluster").values
    array([0, 1])
    """
    return results_of(idata, name, "membership", "membership", random_seed).membership(new, groups)


@reports(CLUSTERS)
def group_weights(
    idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = 0
) -> pd.DataFrame:
    """Each group's posterior mean weight on each cluster of `partition`.

    What a row lacks of one is the weight on clusters not yet seen. The arguments are those of
    `partition`, and `relabel` has the draws.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> model = hz.hdp_mixture([1.1, 0.9, 1.3, 1.0, 7.2, 6.8, 7.1], list("aaabbbb"))
    >>> hz.group_weights(pm.sample(model=model, quiet=True)).index.tolist()
    ['a', 'b']
    """
    return results_of(idata, name, "group_weights", "group_weights", random_seed).group_weights()


@reports(DENSITY)
def impute(idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = 0) -> xr.Dataset:
    """Posterior draws of the missing cells.

    The arguments are those of `partition`.

    Returns
    -------
    Dataset
        A variable for each column with missing cells, as (chain, draw, "<column>_row"). The last
        coordinate holds the rows' positions. A categorical column's draws are its labels.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(model=hz.dp_mixture([1.1, 0.9, None, 7.2, 6.8]), quiet=True)
    >>> hz.impute(idata)["x_row"].values
    array([2])
    """
    return results_of(idata, name, "impute", "impute", random_seed).impute()
