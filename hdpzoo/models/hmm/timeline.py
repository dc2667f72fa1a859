"""The labels of the steps: stored with the draws, restored, and continued into the future."""

from typing import Any

import numpy as np
import pandas as pd

from hdpzoo.data.sequences import first_steps


def store_time(time: pd.Index) -> tuple[np.ndarray, dict[str, Any]]:
    """An index as numbers, and the JSON that makes it an index again."""
    about: dict[str, Any] = {"name": None if time.name is None else str(time.name)}
    if isinstance(time, pd.DatetimeIndex) and str(time.tz).startswith("tz"):
        time = time.tz_convert("UTC")  # dateutil's zones have no name to store
    if isinstance(time, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        return time.asi8.copy(), about | {"dtype": str(time.dtype)}
    if time.dtype.kind in "iuf" and not time.hasnans:
        return time.to_numpy(float if time.dtype.kind == "f" else np.int64, copy=True), about
    codes, labels = pd.factorize(time, use_na_sentinel=False)
    return codes, about | {"labels": list(map(str, labels))}


def restore_time(numbers: np.ndarray, about: dict[str, Any]) -> pd.Index:
    """The inverse of `store_time`."""
    dtype = pd.api.types.pandas_dtype(about.get("dtype", numbers.dtype))
    if "labels" in about:
        time = pd.Index(about["labels"])[numbers]
    elif isinstance(dtype, pd.PeriodDtype):
        time = pd.PeriodIndex.from_ordinals(numbers, freq=dtype.freq)
    elif isinstance(dtype, pd.DatetimeTZDtype):
        time = pd.DatetimeIndex(numbers.astype(dtype.base), tz="UTC").tz_convert(dtype.tz)
    else:
        time = pd.Index(numbers.astype(dtype))
    return time.rename(about["name"])


def step_labels(sequence: np.ndarray, time: pd.Index | None) -> pd.Index:
    """Each step's time, or else its position in its sequence."""
    if time is not None:
        return time
    positions = np.arange(len(sequence))
    return pd.Index(
        positions - np.maximum.accumulate(positions * first_steps(sequence)), name="step"
    )


def full_index(sequence: np.ndarray, time: pd.Index | None) -> pd.Index:
    """`step_labels`, under a level for the sequence if there are several."""
    labels = step_labels(sequence, time)
    if not sequence.any():
        return labels
    return pd.MultiIndex.from_arrays([sequence, labels], names=["sequence", labels.name])


def continue_time(time: pd.Index, steps: int) -> pd.Index | None:
    """The next labels of an evenly spaced index; None for any other."""
    if isinstance(time, pd.DatetimeIndex):
        frequency = pd.DatetimeIndex(time, freq="infer").freq if len(time) > 2 else None
        if frequency is None:
            return None
        return pd.date_range(time[-1], periods=steps + 1, freq=frequency, name=time.name)[1:]
    if not isinstance(time, pd.PeriodIndex) and time.dtype.kind not in "iufm":
        return None
    numbers, about = store_time(time)
    gaps = np.diff(numbers)
    if "labels" in about or not gaps.size or gaps[0] <= 0 or np.ptp(gaps) > 1e-6 * gaps[0]:
        return None
    return restore_time(numbers[-1] + gaps[-1] * np.arange(1, steps + 1), about)
