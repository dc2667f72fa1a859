"""A user's `vocabulary`, as a list of distinct words."""

from collections.abc import Iterable, Set
from numbers import Integral
from typing import Any

type Word = str | int


def read_vocabulary(vocabulary: Any) -> list[Word]:
    """The words as plain strings or ints, in an order that is the same in every process."""
    is_table = hasattr(vocabulary, "columns")
    if is_table or isinstance(vocabulary, str | bytes) or not isinstance(vocabulary, Iterable):
        raise ValueError(f"`vocabulary` must be a list of words; got {type(vocabulary).__name__}.")
    words = sorted(vocabulary, key=str) if isinstance(vocabulary, Set) else as_list(vocabulary)
    if not words:
        raise ValueError("`vocabulary` is empty.")
    seen = set()
    for word in words:
        if not isinstance(word, str | Integral):
            raise ValueError(f"`vocabulary` holds {word!r:.40}, which is not a word.")
        if word in seen:
            raise ValueError(f"`vocabulary` holds {word!r:.40} twice.")
        seen.add(word)
    return [plain_word(word) for word in words]


def plain_word(word: Any) -> Word:
    """A string or whole number of any type as Python's own, which JSON can hold."""
    return str(word) if isinstance(word, str) else int(word)


def as_list(values: Any) -> list[Any]:
    """Plain Python values, also from the columns of NumPy, pandas, polars and Arrow."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)
