"""Users' sentences, as one array of word numbers in which 0 ends each sentence."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, count, repeat
from typing import Any

import numpy as np

from hdpzoo.data.vocabulary import as_list, read_vocabulary

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
UNITS = ("word", "character")

# Strings, or lists of tokens.
type Sentences = Iterable[str] | Iterable[Sequence[str]]

# Stands for the end of a sentence, so that an end symbol in the text itself can be noticed.
_END_MARK = object()
_MISSING = -1


class Vocabulary:
    """The words that a model can predict, the end symbol first, and how text is split into them."""

    def __init__(self, words: Iterable[str], unit: str) -> None:
        self.words = (END, *_checked_words(words))
        self.unit = _checked_unit(unit)
        self._numbers: dict[object, int] = {word: i for i, word in enumerate(self.words) if i}
        self._numbers[_END_MARK] = 0
        self._unknown = self._numbers.get(UNKNOWN, _MISSING)

    def encode(self, sentences: Sentences) -> tuple[np.ndarray, np.ndarray]:
        """The sentences' word numbers, and the positions of the words that are unknown."""
        rows = _rows(sentences)
        tokens = _collect(map(self._numbers.get, _tokens(rows, self.unit), repeat(_MISSING)))
        unknown = np.flatnonzero(tokens == _MISSING)
        in_rows = np.searchsorted(np.flatnonzero(tokens == 0), unknown)
        for row in np.unique(in_rows):
            for token in _split(rows[row], row, self.unit):
                if token not in self._numbers:
                    self._number_unknown(token, f"Sentence {row}")
        tokens[unknown] = self._unknown
        return tokens, unknown

    def number(self, word: str, where: str) -> int:
        """The number of a word to predict, which may be the end symbol."""
        if isinstance(word, str) and (word == END or word in self._numbers):
            return self._numbers.get(word, 0)
        return self._number_unknown(word, where)

    def context(self, context: str | Sequence[str]) -> list[int]:
        """The numbers of the words that can bear on the next one; a start symbol is 0."""
        numbers: list[int] = []
        for word in _split(context, "`context`", self.unit):
            if word in (START, END):
                numbers = [0]
            else:
                _check_token(word, "`context`")
                numbers.append(self._numbers.get(word, self._unknown))
        return numbers

    def _number_unknown(self, word: object, where: str) -> int:
        _check_token(word, where)
        if self._unknown == _MISSING:
            raise ValueError(
                f"{where} holds {word!r}, which is not in `vocabulary`. Add it, or add "
                f"{UNKNOWN!r} to stand for all other words."
            )
        return self._unknown


def read_corpus(
    sentences: Sentences, vocabulary: Iterable[str] | None, unit: str
) -> tuple[np.ndarray, Vocabulary]:
    """The word numbers of a training text. With no `vocabulary`, it is the text's, plus `<unk>`."""
    rows = _rows(sentences)
    if vocabulary is None:
        numbers: dict[Any, int] = defaultdict(count(1).__next__, {_END_MARK: 0})
        tokens = _collect(map(numbers.__getitem__, _tokens(rows, _checked_unit(unit))))
        numbers[UNKNOWN]
        words = list(numbers)[1:]
        for number, word in enumerate(words, 1):
            if not _is_token(word):
                first = np.argmax(tokens == number)
                _check_token(word, f"Sentence {np.count_nonzero(tokens[:first] == 0)}")
        known = Vocabulary(words, unit)
    else:
        known = Vocabulary(vocabulary, unit)
        tokens, _ = known.encode(rows)
    if not tokens.any():
        raise ValueError("`sentences` holds no words.")
    return tokens, known


def _rows(sentences: Sentences) -> list[Any]:
    is_table = hasattr(sentences, "columns")
    if is_table or isinstance(sentences, str | bytes | Mapping) or not np.iterable(sentences):
        hint = " Pass one of its columns." if is_table else " Put a single sentence in a list."
        raise ValueError(
            "`sentences` must be a list of strings or of token lists; "
            f"got {type(sentences).__name__}.{hint}"
        )
    return as_list(sentences)


def _split(sentence: Any, where: int | np.integer | str, unit: str) -> Sequence[Any]:
    if isinstance(sentence, list):
        return sentence
    if isinstance(sentence, str):
        return sentence.split() if unit == "word" else sentence
    if isinstance(sentence, bytes | Mapping | Set) or not np.iterable(sentence):
        place = where if isinstance(where, str) else f"Sentence {where}"
        raise ValueError(f"{place} must be a string or a list of tokens; got {sentence!r}.")
    return as_list(sentence)


def _tokens(rows: list[Any], unit: str) -> Iterator[Any]:
    # Rows that can be read only once are kept, so that a fault in one can be found again.
    for number, row in enumerate(rows):
        if isinstance(row, Iterator):
            rows[number] = list(row)
    split = map(_split, rows, count(), repeat(unit))
    return chain.from_iterable(chain.from_iterable(zip(split, repeat((_END_MARK,)))))


def _collect(numbers: Iterator[int]) -> np.ndarray:
    try:
        return np.fromiter(numbers, np.int32)
    except TypeError as error:
        raise ValueError(f"The tokens in `sentences` must be strings: {error}.") from None


def _is_token(token: object) -> bool:
    return isinstance(token, str) and token not in ("", START, END)


def _check_token(token: object, where: str) -> None:
    if not isinstance(token, str) or not token:
        raise ValueError(f"{where} holds {token!r}; a token must be a string that is not empty.")
    if not _is_token(token):
        raise ValueError(
            f"{where} holds {token!r}. Leave it out: the model adds that symbol itself."
        )


def _checked_unit(unit: str) -> str:
    if unit not in UNITS:
        raise ValueError(f"`unit` must be one of {UNITS}; got {unit!r}.")
    return unit


def _checked_words(vocabulary: Iterable[str]) -> list[str]:
    words = [word for word in read_vocabulary(vocabulary) if word != END]
    for word in words:
        _check_token(word, "`vocabulary`")
    return list(map(str, words))
