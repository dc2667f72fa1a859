"""Predict a regression's response from new covariates."""

from typing import Any

import numpy as np
import xarray as xr

from hdpzoo.data.arguments import Seed
from hdpzoo.data.table import read_frame
from hdpzoo.families.product import Product
from hdpzoo.models.regression.reader import Reader, build_table
from hdpzoo.models.regression.results import Results
from hdpzoo.stats.answers import DENSITY, reports
from hdpzoo.stats.fit import Fit, fit_or_model

UNKNOWN_COUNT = -1


def regression_results(
    idata: xr.DataTree, name: str | None, function: str, seed: Seed = 0
) -> Results:
    """The results of the model in `idata`, if it is a regression."""
    fit = Fit(idata, name)
    fit.require(function, "regression")
    return Results(fit, seed)


@reports(DENSITY)
def predict(
    idata: xr.DataTree, new: Any = None, groups: Any = None, *, name: str | None = None
) -> np.ndarray | xr.DataArray:
    """The posterior mean of the response at each new row.

    Parameters
    ----------
    idata : DataTree
    new : data frame, optional
        It goes through the stored formula, and needs no response. By default, the training rows.
    groups : optional
        One label, or one per row. By default they are read from the model's column of groups. A
        group that was never seen takes the top-level weights.
    name : str, optional
        The model, if `idata` holds several.

    Returns
    -------
    ndarray or DataArray
        One value per row, which for a Bernoulli response is the probability of a 1. If that has
        two labels, the result's name and `class` say whose probability it is. For a categorical
        response, the labelled (row, class) probabilities.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> data = {"x": [0.0, 1.0, 2.0, 3.0, 4.0, 5.0], "y": [1.1, 2.9, 5.0, 7.1, 8.9, 11.0]}
    >>> idata = pm.sample(model=hz.bayesian_linear("y ~ x", data), quiet=True)
    >>> hz.predict(idata, {"x": [1.5, 2.5]}).round()
    array([4., 6.])
    """
    results = regression_results(idata, name, "predict")
    mean = results.predictive.mean(*results.read(new, groups, False))
    if results.classes:
        return xr.DataArray(mean, {"class": results.classes}, ("row", "class"), "probability")
    if results.event:
        return xr.DataArray(mean, {"class": results.event}, "row", f"P({results.event})")
    return mean


@reports(DENSITY)
def predict_quantiles(
    idata: xr.DataTree,
    new: Any,
    q: Any,
    of: str = "response",
    *,
    groups: Any = None,
    name: str | None = None,
) -> xr.DataArray:
    """The (row, quantile) quantiles of the predictive distribution, or of the regression function.

    Parameters
    ----------
    idata, new, groups, name
        As in `predict`.
    q : float or list of floats
        Probabilities, strictly between 0 and 1.
    of : {"response", "mean"}
        "response" gives bands for new observations, and "mean" for what `predict` estimates. A
        categorical response has only the latter, as (row, class, quantile).

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> data = {"x": [0.0, 1.0, 2.0, 3.0, 4.0, 5.0], "y": [1.1, 2.9, 5.0, 7.1, 8.9, 11.0]}
    >>> idata = pm.sample(model=hz.bayesian_linear("y ~ x", data), quiet=True)
    >>> hz.predict_quantiles(idata, {"x": [1.5, 2.5, 9.0]}, [0.05, 0.95]).shape
    (3, 2)
    """
    if of not in ("response", "mean"):
        raise ValueError(f"`of` must be 'response' or 'mean'; got {of!r}.")
    levels = np.atleast_1d(q)
    is_numbers = levels.dtype.kind == "f" and levels.ndim == 1 and levels.size
    if not (is_numbers and np.all((levels > 0) & (levels < 1))):
        raise ValueError(f"`q` must hold probabilities strictly between 0 and 1; got {q!r}.")
    results = regression_results(idata, name, "predict_quantiles")
    found = results.predictive.quantiles(
        *results.read(new, groups, False), levels.astype(float), of
    )
    coords = ({"class": results.classes} if results.classes else {}) | {"quantile": levels}
    event = {"class": results.event} if results.event else {}
    return xr.DataArray(found, coords | event, ("row", *coords), of)


def new_data(
    source: Any, new: Any, groups: Any = None, *, name: str | None = None
) -> dict[str, np.ndarray]:
    """The dict with which `pm.set_data` puts a data frame into a regression model.

    Parameters
    ----------
    source : DataTree or pm.Model
        The model, or its draws.
    new, groups, name
        As in `predict`. If `new` holds the response too, the model can be fitted to it, or can
        score it with `pm.compute_log_likelihood`.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> data = {"x": [0.0, 1.0, 2.0, 3.0, 4.0, 5.0], "y": [1.1, 2.9, 5.0, 7.1, 8.9, 11.0]}
    >>> with hz.bayesian_linear("y ~ x", data):
    ...     idata = pm.sample(quiet=True)
    ...     pm.set_data(hz.new_data(idata, {"x": [1.5, 2.5]}))
    ...     drawn = pm.sample_posterior_predictive(idata, predictions=True, progressbar=False)
    >>> drawn.predictions["y"].shape[-1]
    2
    """
    fit = fit_or_model(source, name)
    fit.require("new_data", "regression")
    reader, frame = Reader.from_spec(fit.spec), read_frame(new, "new")
    arrays = reader.read(frame, "new", reader.has_response(frame))
    arrays = {key: value for key, value in arrays.items() if key in (*fit.spec["table"], "inputs")}
    product = Product.from_json(fit.spec["product"])
    build_table(product, arrays, "new", True)
    # The sampler refuses these stand-ins, so the model cannot be fitted to them by mistake.
    if product.blocks[-1].family.kernels.log_importance:
        response = arrays.get("response", np.full(len(arrays["design"]), UNKNOWN_COUNT))
        arrays["response"] = response.astype(np.int64)
    else:
        arrays.setdefault("response", np.full(len(arrays["design"]), np.inf))
    index = reader.group_index(frame, new, groups)
    if reader.groups:
        arrays["group_index"] = index
    return {fit.full(key): value for key, value in arrays.items()}
