"""Choose, during warm-up, how many sweeps go into one draw."""

from collections.abc import Sequence

import numpy as np

WINDOW = 40
TARGET_CORRELATION = 0.3


class Pace:
    """Doubles the sweeps per draw while successive draws are clearly correlated.

    It counts draws and never reads a clock, so a seed fixes the result.
    """

    def __init__(self, sweeps: int, limit: int, owed: int = 0) -> None:
        self.sweeps = sweeps
        self._limit, self._owed = limit, owed
        self._history: list[Sequence[float]] = []
        self._seen = 0

    def next_sweeps(self) -> int:
        """The sweeps of the next draw. The first also makes those that are `owed`."""
        owed, self._owed = self._owed, 0
        return self.sweeps + owed

    def observe(self, quantities: Sequence[float]) -> None:
        """Take note of one warm-up draw's label-free quantities."""
        self._seen += 1
        # The first draws are correlated only because the chain is leaving its start.
        if self.sweeps >= self._limit or self._seen <= WINDOW:
            return
        self._history.append(quantities)
        if len(self._history) % WINDOW == 0:
            centred = np.array(self._history) - np.mean(self._history, axis=0)
            moving = centred[:, np.ptp(centred, axis=0) > 0]
            correlation = (moving[1:] * moving[:-1]).sum(axis=0) / (moving**2).sum(axis=0)
            if correlation.max(initial=0) > TARGET_CORRELATION + len(centred) ** -0.5:
                self.sweeps = min(2 * self.sweeps, self._limit)
                self._history = []
