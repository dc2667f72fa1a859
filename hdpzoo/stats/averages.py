"""Average densities over draws, and tell where a few draws decide the average."""

import numpy as np

# An average is noisy if its effective draws are a smaller share of the draws than this.
LEAST_EFFECTIVE_SHARE = 0.15


def effective_share(log_densities: np.ndarray) -> np.ndarray:
    """The share of the draws that count in the mean of each row of (row, draw) log densities."""
    scaled = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
    return scaled.mean(axis=1) ** 2 / (scaled**2).mean(axis=1)


class LogMean:
    """The running mean of each row's densities, in logs."""

    def __init__(self, n_rows: int, n_draws: int) -> None:
        self._n_draws, self._peaks = n_draws, np.full(n_rows, -np.finfo(float).max)
        self._sums = np.zeros((3, n_rows))  # of the densities, of their drawn parts, and of squares

    def add(
        self, rows: slice, log_scale: np.ndarray, drawn: np.ndarray, exact: np.ndarray | float = 0.0
    ) -> None:
        """Take in one draw's densities, (`drawn` + `exact`) · exp(`log_scale`).

        The `exact` part is kept out of `is_noisy`, or it would hide what the other has missed.
        """
        sums, peaks = self._sums[:, rows], self._peaks[rows]
        if (higher := np.flatnonzero(log_scale > peaks)).size:
            sums[:, higher] *= np.exp(peaks[higher] - log_scale[higher]) ** [[1], [1], [2]]
            peaks[higher] = log_scale[higher]
        scale = np.exp(log_scale - peaks)
        drawn = drawn * scale
        sums[0] += drawn + exact * scale
        sums[1] += drawn
        sums[2] += drawn**2

    @property
    def value(self) -> np.ndarray:
        return np.log(self._sums[0] / self._n_draws) + self._peaks

    @property
    def is_noisy(self) -> np.ndarray:
        total, drawn, squares = self._sums
        is_even = drawn**2 > LEAST_EFFECTIVE_SHARE * self._n_draws * squares
        return ~is_even | (drawn < LEAST_EFFECTIVE_SHARE * total)
