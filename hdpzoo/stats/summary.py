"""Convergence diagnostics of the quantities that do not depend on the clusters' labels."""

import warnings
from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.summary import SummaryDataFrame

from hdpzoo.stats.fit import Fit
from hdpzoo.stats.truncation import check_truncation

MAX_RHAT = 1.01
MIN_ESS_PER_CHAIN = 100


class ConvergenceWarning(UserWarning):
    """The chains disagree, or hold too few effective draws."""


def label_free(fit: Fit) -> xr.Dataset:
    """The draws of the label-free quantities, leaving out hyperparameters that were fixed."""
    fit.sample_coords  # noqa: B018  (refuses a DataTree without draws)
    names = [name for name in fit.spec["label_free"] if fit.has(name, "posterior", "sample_stats")]
    if not names:
        raise ValueError(f"This DataTree holds none of {fit.spec['label_free']}.")
    return xr.Dataset({name: fit.draws(name).astype(float) for name in names})


def _readable(table: pd.DataFrame) -> dict[str, dict[Any, str]]:
    """Each cell as text: in full, down to the second digit of its row's standard deviation."""
    scales = table["sd"].where(table["sd"] > 0, 10.0)
    decimals = (1 - np.floor(np.log10(scales))).clip(lower=0).astype(int)

    def text(column: str, row: Any, value: float) -> str:
        places = {"r_hat": 3, "ess": 0, "mcse": decimals[row] + 1}
        n = places.get(column, places.get(column.split("_")[0], decimals[row]))
        return f"{value:.{n}f}"

    return {c: {row: text(c, row, value) for row, value in table[c].items()} for c in table}


def summary(idata: xr.DataTree, *, name: str | None = None, **options: Any) -> pd.DataFrame:
    """Summarise the label-free quantities, and warn if they have not converged.

    Judge a run by this table. PyMC's own checks see components whose order is redrawn each time,
    which makes even a stuck chain look well mixed.

    Parameters
    ----------
    idata : DataTree
        What `pm.sample` returned.
    name : str, optional
        The model, if `idata` holds several.
    **options
        Passed to `arviz.summary`, such as `ci_prob`, `ci_kind` and `round_to`.

    Returns
    -------
    DataFrame
        ArviZ's mean, interval, effective sample size and R-hat for the number of clusters, the
        collapsed log probability of the partition and the data, and the learned hyperparameters.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]):
    ...     idata = pm.sample(quiet=True)
    >>> "n_clusters" in hz.summary(idata).index
    True
    """
    fit = Fit(idata, name)
    quantities = label_free(fit)
    check_truncation(fit)
    # A quantity that never moves has no R-hat; ArviZ reports NaN after dividing by zero.
    with np.errstate(divide="ignore", invalid="ignore"):
        table = arviz_stats.summary(quantities, **options)
        checks = arviz_stats.summary(quantities, kind="diagnostics", round_to="none")
    if isinstance(table, SummaryDataFrame) and "sd" in table:
        table = SummaryDataFrame(table, fmt_map=_readable(table))
    enough = MIN_ESS_PER_CHAIN * quantities.sizes["chain"]
    problems = [
        f"{row} (R-hat {rhat:.3f}, ESS {ess:.0f})"
        for row, rhat, ess in zip(checks.index, checks["r_hat"], checks["ess_bulk"], strict=True)
        if rhat > MAX_RHAT or ess < enough
    ]
    if problems:
        warnings.warn(
            f"These have not converged: {', '.join(problems)}. R-hat should be at most {MAX_RHAT} "
            f"and ESS at least {enough}. Take more draws with hz.resume, or more sweeps per draw "
            "with pm.sample(step=hz.CRFGibbs(sweeps=...)).",
            ConvergenceWarning,
            stacklevel=2,
        )
    return table
