"""Find the yes/no columns that together spell out one label, as `pandas.get_dummies` makes them."""

import numpy as np
from scipy.special import gammaln

ODDS = 100  # against a table of independent columns having such a set by chance


def find_dummies(values: np.ndarray) -> list[list[int]]:
    """The sets of (row, column) 0/1 `values` that never have two 1s in a row, and not by chance.

    The columns of a set are missing in the same rows.
    """
    width, counts, totals = values.shape[1], (values == 1).sum(axis=0), (values >= 0).sum(axis=0)
    ones, holes = (np.packbits(cells.T, axis=1) for cells in (values == 1, np.isnan(values)))
    patterns = np.array([hash(column.tobytes()) for column in holes])
    is_free, found = np.ones(width, dtype=bool), []
    for first in (j for j in range(width) if is_free[j] and counts[j]):
        members, surprise = [first], 0.0
        others = np.flatnonzero(is_free & (patterns == patterns[first]))
        while others.size:
            others = others[others > members[-1]]
            others = others[~(ones[others] & ones[members[-1]]).any(axis=1)]
            # Minus the log chance that each one's 1s would all miss those of the members.
            own = _log_choose(totals[first], counts[others])
            own -= _log_choose(totals[first] - counts[members].sum(), counts[others])
            # Any column but the next was picked from many, and has to make up for that.
            joins = np.flatnonzero((others == members[-1] + 1) | (own > 2 * np.log(width)))
            if not joins.size:
                break
            members.append(int(others[joins[0]]))
            surprise += own[joins[0]]
        if surprise > np.log(ODDS * width):
            found.append(members)
            is_free[members] = False
    return found


def _log_choose(n: int, k: np.ndarray) -> np.ndarray:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
