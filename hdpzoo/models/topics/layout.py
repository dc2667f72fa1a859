"""How a corpus is stored with the draws, and the checks on it when it is read back."""

import datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hdpzoo.data.folding import PADDING


class Tokens(NamedTuple):
    """A checked corpus, each document in order of its words."""

    words: np.ndarray
    starts: np.ndarray  # each document's first token, then the number of tokens
    n_words: int
    order: np.ndarray | None  # where each token is stored, unless it is in place


def unfold(stored: np.ndarray, lengths: np.ndarray, n_words: int) -> Tokens:
    """The inverse of `fold`, for arrays that may have been replaced, or read from a file."""
    starts = np.r_[0, np.cumsum(lengths, dtype=np.int64)]
    words = np.ravel(stored)[: starts[-1]]
    if (np.diff(starts) < 0).any() or not 0 < starts[-1] == (np.ravel(stored) != PADDING).sum():
        raise ValueError("The stored `words` do not add up to the `document_lengths`.")
    if not (words.min() >= 0 and words.max() < n_words):
        raise ValueError(f"The stored `words` must be numbers from 0 to {n_words - 1}.")
    words = words.astype(np.uint32)
    if np.isin(np.flatnonzero(words[1:] < words[:-1]) + 1, starts).all():
        return Tokens(words, starts, n_words, None)
    order = np.argsort(document_of(starts) * np.int64(n_words) + words, kind="stable")
    return Tokens(words[order], starts, n_words, order)


def document_of(starts: np.ndarray) -> np.ndarray:
    """The document of each token."""
    return np.repeat(np.arange(starts.size - 1, dtype=np.uint32), np.diff(starts))


def encode_index(index: pd.Index) -> list[dict[str, Any]]:
    """Each level of the documents' index, as JSON can hold it. The default index has none."""
    if index.name is None and index.dtype == np.int64 and index.equals(pd.RangeIndex(len(index))):
        return []
    levels = []
    for level in map(index.get_level_values, range(index.nlevels)):
        if isinstance(level, pd.CategoricalIndex):
            level = pd.Index(np.asarray(level), name=level.name)
        plain = level.dtype == object or isinstance(level, pd.IntervalIndex)
        dtype = "date" if level.inferred_type == "date" else "object" if plain else str(level.dtype)
        values = [_scalar(value) for value in level.tolist()]
        levels.append({"name": _scalar(level.name), "dtype": dtype, "values": values})
    return levels


def decode_index(levels: list[dict[str, Any]], length: int) -> pd.Index:
    """The inverse of `encode_index`."""
    indexes = [
        pd.Index([v and datetime.date.fromisoformat(v[:10]) for v in level["values"]])
        if level["dtype"] == "date"
        else pd.Index(level["values"], dtype=level["dtype"])
        for level in levels
    ]
    if not levels:
        return pd.RangeIndex(length)
    index = pd.MultiIndex.from_arrays(indexes, names=[level["name"] for level in levels])
    return index if len(levels) > 1 else indexes[0].rename(levels[0]["name"])


def _scalar(value: Any) -> Any:
    if isinstance(value, str | int | float | np.number):
        return value
    return None if pd.isna(value) is True else str(value)
