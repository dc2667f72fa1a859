"""How many clusters a prior expects, and which prior expects a given number."""

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from hdpzoo.data.arguments import positive_number, whole_number
from hdpzoo.kernels.cluster_counts import cluster_count_distribution
from hdpzoo.processes.parameters import check_discount

MAX_OBSERVATIONS = 10_000_000
MAX_RECURSION_STEPS = 2_000_000_000
NEGLIGIBLE = 1e-16
LOG_CONCENTRATION_RANGE = (-30.0, 60.0)


def expected_clusters(n: int, concentration: float, *, discount: float = 0.0) -> float:
    """The prior mean number of clusters among `n` observations.

    Without a discount it is Σ c / (c + i) over i = 0, ..., n − 1, which grows as c·log n. With one,
    it is (c / d)·(∏ (1 + d / (c + i)) − 1), which grows as n^d.

    Parameters
    ----------
    n : int
        At most ten million.
    concentration, discount : float
        c and d.

    Examples
    --------
    >>> from hdpzoo import processes
    >>> round(processes.expected_clusters(50, concentration=1), 2)
    4.5
    """
    if whole_number("n", n) > MAX_OBSERVATIONS:
        raise ValueError(f"`n` may be at most {MAX_OBSERVATIONS:,}; got {n:,}.")
    c, d = positive_number("concentration", concentration), check_discount(discount)
    inverses = 1 / (c + np.arange(n))
    if d < NEGLIGIBLE:
        return float(c * inverses.sum())
    return float(c / d * np.expm1(np.log1p(d * inverses).sum()))


def cluster_distribution(n: int, concentration: float, *, discount: float = 0.0) -> pd.Series:
    """The exact prior probability of each number of clusters among `n` observations.

    The arguments are those of `expected_clusters`.

    Returns
    -------
    Series
        Indexed by the number of clusters, from 1 up to `n` or to where the probabilities have
        fallen below 1e-16. That last number times `n` may be at most two billion.

    Examples
    --------
    >>> from hdpzoo import processes
    >>> processes.cluster_distribution(3, concentration=1).round(3).to_dict()
    {1: 0.333, 2: 0.5, 3: 0.167}
    """
    most = int(expected_clusters(n, concentration, discount=discount)) + 30
    while True:
        most = min(2 * most, int(n))
        if n * most > MAX_RECURSION_STEPS:
            raise ValueError(f"Too many clusters among n={n:,} to tabulate; see expected_clusters.")
        exact = cluster_count_distribution(int(n), float(concentration), float(discount), most)
        if most == n or exact[-1] < NEGLIGIBLE:
            index = pd.RangeIndex(1, most + 1, name="n_clusters")
            return pd.Series(exact[1:], index, name="probability")


def concentration_for(n: int, clusters: float, *, discount: float = 0.0) -> float:
    """The concentration at which `n` observations fill `clusters` clusters on average.

    It inverts `expected_clusters`, and takes the same `n` and `discount`.

    Examples
    --------
    >>> from hdpzoo import processes
    >>> round(processes.concentration_for(1000, clusters=10), 2)
    1.44
    """

    def expected(log_concentration: float) -> float:
        return expected_clusters(n, np.exp(log_concentration), discount=discount)

    fewest = expected(LOG_CONCENTRATION_RANGE[0])
    most = min(expected(LOG_CONCENTRATION_RANGE[1]), n)
    if not fewest < positive_number("clusters", clusters) < most:
        raise ValueError(
            f"With n={n} and discount={discount}, `clusters` must lie strictly between "
            f"{fewest:.4g} and {n}; got {clusters!r}."
        )
    return float(np.exp(brentq(lambda x: expected(x) - clusters, *LOG_CONCENTRATION_RANGE)))
