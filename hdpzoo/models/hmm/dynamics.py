"""The result functions that only a hidden Markov model has."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.data.sequences import decode
from hdpzoo.models.hmm.results import Results
from hdpzoo.models.hmm.simulation import simulate_futures
from hdpzoo.models.hmm.timeline import continue_time, full_index
from hdpzoo.stats.answers import CLUSTERS, DENSITY, reports
from hdpzoo.stats.fit import SAMPLE_DIMS, Fit


def hmm_results(idata: xr.DataTree, name: str | None, function: str, seed: Seed = 0) -> Results:
    """The results of the model in `idata`, which `function` needs to be a hidden Markov one."""
    fit = Fit(idata, name)
    fit.require(function, "hmm")
    return Results(fit, seed)


@reports(CLUSTERS)
def transition_matrix(
    idata: xr.DataTree, *, name: str | None = None, random_seed: Seed = 0
) -> pd.DataFrame:
    """The posterior mean probabilities of moving between the states of `partition`.

    Rows sum to one: they leave out the small chance of a state not yet seen. `relabel` has the
    draws, with that chance. The arguments are those of `partition`.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(200, model=hz.hdp_hmm(["on", "off"] * 100), quiet=True)
    >>> hz.transition_matrix(idata).round(1).values
    array([[0., 1.],
           [1., 0.]])
    """
    results = hmm_results(idata, name, "transition_matrix", random_seed)
    mean = results.relabel()["transitions"].mean(SAMPLE_DIMS).values + 1e-300
    return pd.DataFrame(mean / mean.sum(axis=1, keepdims=True)).rename_axis(
        index="from", columns="to"
    )


@reports(CLUSTERS)
def change_points(idata: xr.DataTree, new: Any = None, *, name: str | None = None) -> pd.Series:
    """Each step's probability of being in another state than the step before it.

    It is zero at the first step of a sequence. It counts every change of the sampled path, also
    between two overlapping states that `partition` merges.

    Parameters
    ----------
    idata : DataTree
    new : sequence or list of them, optional
        By default, the training sequences.
    name : str, optional
        The model, if `idata` holds several.

    Returns
    -------
    Series
        Indexed by time or position, and first by sequence if there are several.

    Examples
    --------
    >>> import numpy as np, pymc as pm, hdpzoo as hz
    >>> series = np.random.default_rng(0).normal(np.repeat([0, 8], 30))
    >>> idata = pm.sample(200, model=hz.hdp_hmm(series), quiet=True)
    >>> int(hz.change_points(idata).idxmax())
    30
    """
    results = hmm_results(idata, name, "change_points")
    steps = results.read(new)
    index = full_index(steps.sequence, steps.time)
    return pd.Series(results.change_points(steps), index, name="change")


@reports(DENSITY)
def forecast(
    idata: xr.DataTree,
    steps: int,
    history: Any = None,
    *,
    name: str | None = None,
    random_seed: Seed = 0,
) -> xr.DataArray:
    """Simulate the next steps, once for each draw.

    Parameters
    ----------
    idata : DataTree
    steps : int
        How many.
    history : sequence, optional
        The sequence to continue. It sets the present state, and does not change the parameters. By
        default, the last training sequence.
    name : str, optional
        The model, if `idata` holds several.
    random_seed : int or Generator

    Returns
    -------
    DataArray
        (chain, draw, step), and then column if there are several. `step` continues an evenly spaced
        time index, or else counts on from the history's length. Categories are labels.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> idata = pm.sample(200, model=hz.hdp_hmm(["on", "off"] * 100), quiet=True)
    >>> (hz.forecast(idata, 3) == "on").mean(("chain", "draw")).round().values
    array([1., 0., 1.])
    """
    results = hmm_results(idata, name, "forecast", random_seed)
    posterior, n_steps = results.posterior, whole_number("steps", steps)
    columns = posterior.product.schema.columns
    past = results.history(history)
    futures = simulate_futures(posterior, past, n_steps, results.rng)
    decoded = [decode(column, futures[..., j]) for j, column in enumerate(columns)]
    if len(columns) == 1:
        draws = results.fit.by_chain(decoded[0], "step")
    else:
        draws = results.fit.by_chain(np.stack(decoded, axis=-1), "step", "column")
        draws["column"] = posterior.product.schema.names
    time = None if past.time is None else continue_time(past.time, n_steps)
    labels = len(past.values) + np.arange(n_steps) if time is None else time.rename("step")
    return draws.assign_coords(step=labels).rename("forecast")
