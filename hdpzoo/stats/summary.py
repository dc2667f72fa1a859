"""Convergence diagnostics of the quantities that do not depend on the clusters' labels."""

from typing import Any

import arviz_stats
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.summary import SummaryDataFrame

from hdpzoo.progress import shows_progress
from hdpzoo.stats import answers
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.truncation import check_truncation


def _readable(table: pd.DataFrame) -> dict[str, dict[Any, str]]:
    """Each cell as text: in full, down to the second digit of its row's standard deviation."""
    scales = table["sd"].where(table["sd"] > 0, 10.0)
    decimals = (1 - np.floor(np.log10(scales))).clip(lower=0).astype(int)

    def text(column: str, row: Any, value: float) -> str:
        places = {"r_hat": 3, "ess": 0, "mcse": decimals[row] + 1}
        n = places.get(column, places.get(column.split("_")[0], decimals[row]))
        return f"{value:.{n}f}"

    return {c: {row: text(c, row, value) for row, value in table[c].items()} for c in table}


@shows_progress
def summary(idata: xr.DataTree, *, name: str | None = None, **options: Any) -> pd.DataFrame:
    """Summarise the answers, then the sampler's inner counts, and say which can be trusted.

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
        ArviZ's mean, interval, effective sample size and R-hat, in two tiers. First the answers:
        densities or predictions at a few rows, the mean log density, and the large clusters'
        shares. `attrs["answers"]` lists them. Then come the number of clusters, the collapsed log
        probability of the partition and the data, and the learned hyperparameters.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.dp_mixture([1.1, 0.9, 1.3, 7.2, 6.8]):
    ...     idata = pm.sample(quiet=True)
    >>> "n_clusters" in hz.summary(idata).index
    True
    """
    fit = Fit(idata, name)
    groups = answers.label_free(fit)
    check_truncation(fit)
    merged = xr.merge(groups.values())
    if options.get("var_names") is not None:
        options["var_names"] = answers.select(list(map(str, merged)), options["var_names"])
    with np.errstate(divide="ignore", invalid="ignore"):
        table = arviz_stats.summary(merged, **options)
    if isinstance(table, SummaryDataFrame) and "sd" in table:
        table = SummaryDataFrame(table, fmt_map=_readable(table))
    first_tier = (rows for group, rows in groups.items() if group != answers.COUNTS)
    table.attrs["answers"] = [row for rows in first_tier for row in rows]
    warn_of_failures({group: answers.failures(rows) for group, rows in groups.items()})
    return table


def warn_of_failures(failed: dict[str, pd.DataFrame], remedy: str = answers.REMEDY) -> None:
    """If any group of rows has failed, say which, and which can be trusted."""
    sound = [g for g, rows in failed.items() if rows.empty and g != answers.COUNTS]
    doubts = [
        f"Do not report {'the ' * (group != answers.COUNTS)}{group}, which have not converged: "
        f"{answers.describe(rows)}."
        for group, rows in failed.items()
        if len(rows)
    ]
    if doubts:
        trust = f"The {sound[0]} can be trusted." if sound else "No answer can be trusted yet."
        trust += "".join(f" So can the {group}." for group in sound[1:])
        rule = f"at most {answers.MAX_RHAT}, and ESS at least {answers.MIN_ESS_PER_CHAIN} a chain"
        answers.warn(f"{trust} {' '.join(doubts)} R-hat should be {rule}. {remedy}")
