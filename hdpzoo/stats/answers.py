"""What users report from a fit, draw by draw, and whether its draws can be trusted."""

import functools
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import ContextVar
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats

from hdpzoo.progress import shows_progress
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.truncation import INSIDE

MAX_RHAT, MIN_ESS_PER_CHAIN = 1.01, 100
N_LARGE, LARGE_SHARE = 3, 0.05  # the most clusters whose sizes are answers, and their least share
FIT = "mean_log_density"

# The rows of `summary`, by what they say.
DENSITY, CLUSTERS, COUNTS = "densities and predictions", "clusters", "the sampler's inner counts"
REMEDY = 'hz.resume(idata, model, draws="auto") takes more draws.'

type Series = dict[str, np.ndarray]


class Draws(Protocol):
    """Arrays by name, with the draws along their first axis: a `Fit`, or a dict from warm-up."""

    def __getitem__(self, name: str, /) -> np.ndarray: ...

    def __contains__(self, name: str, /) -> bool: ...


class ConvergenceWarning(UserWarning):
    """The chains disagree, or hold too few effective draws."""


def occupancy(draws: Draws) -> np.ndarray:
    """Each (draw, component)'s share of the data."""
    shares = draws["weights"] + (
        np.nan_to_num(draws["state_exits"]) if "state_exits" in draws else 0
    )
    return shares / shares.sum(axis=1, keepdims=True)


def cluster_shares(draws: Draws) -> Series:
    """The shares of the largest cluster, and of the next few if they are large too."""
    if "weights" not in draws:
        return {}
    largest = np.sort(occupancy(draws), axis=1)[:, : -N_LARGE - 1 : -1].T
    n_large = max(
        np.count_nonzero(largest.mean(axis=1) > LARGE_SHARE), draws["weights"].shape[1] > 1
    )
    return {f"cluster_share[{rank}]": largest[rank] for rank in range(n_large)}


def by_element(name: str, flat: np.ndarray, labels: Any = None) -> Series:
    """A series for each element of a (draw, ...) array, named as ArviZ would."""
    labels = labels or [range(length) for length in flat.shape[1:]]
    named = {}
    for index in np.ndindex(flat.shape[1:]):
        inside = ", ".join(str(axis[i]) for axis, i in zip(labels, index, strict=True))
        named[f"{name}[{inside}]" if index else name] = flat[:, *index].astype(float)
    return named


def select(rows: Collection[str], asked: str | Sequence[str]) -> list[str]:
    """The rows that are asked for, each by its own name or by its variable's."""
    names = [asked] if isinstance(asked, str) else asked
    found = (
        [row for row in rows if name in (row, row.partition("[")[0])] or [name] for name in names
    )
    return [row for matches in found for row in matches]


def inner_counts(fit: Fit) -> Series:
    """The sampler's own label-free quantities, leaving out hyperparameters that were fixed."""
    found: Series = {}
    for name in fit.spec["label_free"]:
        if fit.has(name, "posterior", "sample_stats"):
            draws = fit.draws(name)
            found |= by_element(name, fit[name], [draws[dim].values for dim in draws.dims[2:]])
    return found


def _densities(fit: Fit) -> Series:
    if fit.kind in ("topics", "ngram"):
        return {FIT: fit[FIT]} if FIT in fit else {}
    if fit.kind not in ("mixture", "regression", "hmm") or "y" not in fit:
        return {}
    densities = import_module(f"hdpzoo.models.{fit.kind}.answers").of_fit(fit)
    return dict(densities(fit)) if all(name in fit for name in densities.names) else {}


GROUPS = {DENSITY: _densities, CLUSTERS: cluster_shares, COUNTS: inner_counts}


def label_free(fit: Fit) -> dict[str, xr.Dataset]:
    """The (chain, draw) values of each group of rows of `summary`, answers first."""
    fit.sample_coords  # noqa: B018  (refuses a DataTree without draws)
    groups = {group: _dataset(fit, series(fit)) for group, series in GROUPS.items()}
    if not any(groups.values()):
        raise ValueError(f"This DataTree holds none of {fit.spec['label_free']}.")
    return {group: rows for group, rows in groups.items() if rows}


def _dataset(fit: Fit, series: Mapping[str, np.ndarray]) -> xr.Dataset:
    coords = fit.sample_coords
    shape = tuple(map(len, coords.values()))
    return xr.Dataset({k: (tuple(coords), v.reshape(shape)) for k, v in series.items()}, coords)


def failures(rows: xr.Dataset) -> pd.DataFrame:
    """The R-hat and the bulk ESS of those rows that have not converged."""
    enough, found = MIN_ESS_PER_CHAIN * rows.sizes["chain"], {}
    for name, draws in rows.items():
        # A quantity that never moves has no R-hat; ArviZ reports NaN after dividing by zero.
        with np.errstate(divide="ignore", invalid="ignore"):
            rhat, ess = array_stats.rhat(draws.values), array_stats.ess(draws.values, method="bulk")
        if rhat > MAX_RHAT or not ess >= enough:
            found[name] = float(rhat), float(ess)
    return pd.DataFrame.from_dict(found, "index", columns=["r_hat", "ess"])


def describe(failed: pd.DataFrame) -> str:
    """Rows of `failures`, in words."""
    rhats = ("" if np.isnan(rhat) else f"R-hat {rhat:.3f}, " for rhat in failed["r_hat"])
    rows = zip(failed.index, rhats, failed["ess"], strict=True)
    return ", ".join(f"{name} ({rhat}ESS {ess:.0f})" for name, rhat, ess in rows)


def warn(message: str) -> None:
    """Raise a `ConvergenceWarning` at the user's own line."""
    warnings.warn(message, ConvergenceWarning, skip_file_prefixes=INSIDE)


_IS_NESTED = ContextVar("is_nested", default=False)


def reports[R](group: str) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Make a result function show its progress, and warn if `group` has not converged."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        @functools.wraps(function)
        def checked(idata: Any, *arguments: Any, **options: Any) -> R:
            is_nested, token = _IS_NESTED.get(), _IS_NESTED.set(True)
            try:
                result = function(idata, *arguments, **options)
            finally:
                _IS_NESTED.reset(token)
            if not is_nested and isinstance(idata, xr.DataTree) and "posterior" in idata.children:
                _check(Fit(idata, options.get("name")), group, function.__name__)
            return result

        return shows_progress(checked)

    return decorate


def _check(fit: Fit, group: str, function: str) -> None:
    # Where the answer itself was not recorded, the inner counts have to stand for it.
    is_counted = group == COUNTS and "n_clusters" in fit
    series = {"n_clusters": fit["n_clusters"]} if is_counted else GROUPS[group](fit)
    if len(failed := failures(_dataset(fit, series or inner_counts(fit)))):
        warn(f"The answer of `{function}` has not converged: {describe(failed)}. {REMEDY}")
