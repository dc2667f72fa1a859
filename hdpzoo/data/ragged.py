"""A statistic whose length varies, which PyMC stores as if every draw had the longest.

PyMC keeps the object of each draw, and hands them to NumPy once all chains have ended.
"""

import uuid
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

_RUNS: WeakValueDictionary[str, "Longest"] = WeakValueDictionary()


class Longest:
    """The longest vector of one run that this process has seen."""

    def __init__(self, key: str | None = None) -> None:
        self.key, self.length = key or uuid.uuid4().hex, 1
        _RUNS[self.key] = self

    def __reduce__(self) -> Any:
        return _of_run, (self.key,)


def _of_run(key: str) -> Longest:
    return _RUNS.get(key) or Longest(key)


class Ragged:
    """One draw's vector. As an array it is padded with zeros."""

    def __init__(self, values: np.ndarray, longest: Longest) -> None:
        self._values, self._longest = values, longest
        longest.length = max(longest.length, values.size)

    def __reduce__(self) -> Any:
        return Ragged, (self._values, self._longest)

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        padded = np.zeros(self._longest.length, dtype)
        padded[: self._values.size] = self._values
        return padded
