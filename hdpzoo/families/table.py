"""Show which family a model gives each column."""

from typing import Any

import pandas as pd

from hdpzoo.families.heaps import Heaps
from hdpzoo.families.product import Product
from hdpzoo.families.regression_base import Response
from hdpzoo.stats.fit import fit_or_model


def column_families(source: Any, *, name: str | None = None) -> pd.DataFrame:
    """What was chosen for each column, and why. It needs no draws.

    Parameters
    ----------
    source : pm.Model or DataTree
        A mixture, regression or hidden Markov model, or its draws.
    name : str, optional
        The model, if `source` holds several.

    Returns
    -------
    DataFrame
        A row for each column, with its `family`, its `range` if it has bounds, and the `reason`. A
        square bracket marks a bound that has its own probability.

    Examples
    --------
    >>> import hdpzoo as hz
    >>> days = {"rain": [0, 0, 2.5, 0.4, 11.0, 0], "change": [3.1, -0.2, 1.4, 0.8, -2.0, 0.5]}
    >>> hz.column_families(hz.dp_mixture(days))
              family     range                                  reason
    column
    rain    mvnormal  [0, inf)  never negative, and close to 0; 3 at 0
    change  mvnormal                                           numbers
    """
    fit = fit_or_model(source, name)
    fit.require("column_families", "mixture", "regression", "hmm")
    product = Product.from_json(fit.spec["product"])
    families: dict[str, str] = {}
    for block in product.blocks:
        # A response's other columns are its offset and its terms.
        own = block.columns[:1] if isinstance(block.family, Response) else block.columns
        if not isinstance(block.family, Heaps):
            families |= {column.name: block.family.name for column in own}
    reasons, ranges = fit.spec.get("reasons", {}), product.bounded
    names = [name for name in dict.fromkeys(product.schema.names) if name in families]
    rows = [(families[name], str(ranges.get(name, "")), reasons.get(name, "")) for name in names]
    return pd.DataFrame(rows, pd.Index(names, name="column"), ["family", "range", "reason"])
