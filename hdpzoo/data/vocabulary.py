"""A user's `vocabulary`, or the one that a text has, as distinct words."""

import warnings
from collections.abc import Iterable, Set, Sized
from numbers import Integral
from pathlib import Path
from typing import Any

from hdpzoo.data.memory import check_memory

BYTES_PER_WORD = 300  # in the lists, tables and JSON that a factory makes of a vocabulary

type Word = str | int


class UnknownWordWarning(UserWarning):
    """Some words were not in the vocabulary, and were left out or scored as the unknown word."""


class Numbering(dict[Any, int]):
    """Numbers each word when it is first looked up, for as long as the words fit in memory."""

    def __missing__(self, word: Any) -> int:
        self[word] = number = len(self)
        if not number % 2**16:
            check_vocabulary_size(number)
        return number


def check_vocabulary_size(n_words: int) -> None:
    """Refuse a vocabulary that cannot fit in memory."""
    check_memory(
        BYTES_PER_WORD * n_words,
        f"A vocabulary of {n_words:,} words or more",
        "Drop the rarest words, and any columns that are empty.",
    )


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line."""
    warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parents[1]),))


def read_vocabulary(vocabulary: Any) -> list[Word]:
    """The words as plain strings or ints, in an order that is the same in every process."""
    is_table = hasattr(vocabulary, "columns")
    if is_table or isinstance(vocabulary, str | bytes) or not isinstance(vocabulary, Iterable):
        raise ValueError(f"`vocabulary` must be a list of words; got {type(vocabulary).__name__}.")
    check_vocabulary_size(len(vocabulary) if isinstance(vocabulary, Sized) else 0)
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
