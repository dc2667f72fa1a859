"""Find the yes/no columns that together spell out one label, as `pandas.get_dummies` makes them."""

import math

import numpy as np

ODDS = 100  # against a table of independent columns having such a set by chance


def find_dummies(values: np.ndarray) -> list[list[int]]:
    """The sets of (row, column) 0/1 `values` that never have two 1s in a row, and not by chance.

    The columns of a set are missing in the same rows.
    """
    width, is_missing = values.shape[1], np.isnan(values)
    ones = (values == 1).astype(np.float32)
    counts, is_free, found = (values == 1).sum(axis=0), np.ones(width, dtype=bool), []
    for first in range(width):
        if not is_free[first] or not counts[first]:
            continue
        members, surprise = [first], 0.0
        is_covered, n_rows = ones[:, first] > 0, len(values) - is_missing[:, first].sum()
        for j in first + 1 + np.flatnonzero(ones[:, first] @ ones[:, first + 1 :] == 0):
            if not is_free[j] or ones[is_covered, j].any():
                continue
            if np.array_equal(is_missing[:, j], is_missing[:, first]):
                own = _log_choose(n_rows, counts[j])
                own -= _log_choose(n_rows - is_covered.sum(), counts[j])
                # Any column but the next was picked from many, and has to make up for that.
                if j == members[-1] + 1 or own > 2 * math.log(width):
                    members.append(int(j))
                    surprise, is_covered = surprise + own, is_covered | (ones[:, j] > 0)
        if surprise > math.log(ODDS * width):
            found.append(members)
            is_free[members] = False
    return found


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
