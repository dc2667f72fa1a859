"""Users' sentences, as one array of word numbers in which 0 ends each sentence."""

import unicodedata
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain, count, repeat
from operator import length_hint
from typing import Any

import numpy as np

from hdpzoo.data.memory import check_memory
from hdpzoo.data.scripts import check_spaced
from hdpzoo.data.spellings import ABSENT, Lexicon, Phrases, composed, merge_encodings
from hdpzoo.data.vocabulary import Numbering, as_list, read_vocabulary

START, END, UNKNOWN = "<s>", "</s>", "<unk>"
UNITS = ("word", "character")
BYTES_PER_TOKEN = 12  # while sentences are read
ADVICE = "Use less text. The later steps of a fit also take less with a lower `order`."

# Strings, or lists of tokens.
type Sentences = Iterable[str] | Iterable[Sequence[str]]
type Cutter = Callable[[str], Iterable[str]]

# Stands for the end of a sentence, so that an end symbol in the text itself can be noticed.
_END_MARK = object()


class Vocabulary:
    """The words that a model can predict, the end symbol first, and how text is split into them."""

    def __init__(self, words: Iterable[str], unit: str) -> None:
        self.words = (END, *_checked_words(words))
        self.unit = _checked_unit(unit)
        self._numbers = Lexicon((_END_MARK, *self.words[1:]))
        self._unknown = self._numbers.get(UNKNOWN, ABSENT)
        phrases = (word.split() for word in self.words if " " in word)
        self._phrases = Phrases(self._numbers, phrases, " ")

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and (word == END or self._numbers[word] != ABSENT)

    def encode(self, sentences: Sentences) -> tuple[np.ndarray, np.ndarray]:
        """The sentences' word numbers, and the positions of the words that are unknown."""
        rows, cut = _rows(sentences, self.unit, self), self._cutter()
        tokens = _collect(map(self._numbers.__getitem__, _tokens(rows, cut)))
        unknown = np.flatnonzero(tokens == ABSENT)
        in_rows = np.searchsorted(np.flatnonzero(tokens == 0), unknown)
        for row in np.unique(in_rows):
            for token in _split(rows[row], row, cut):
                if self._numbers[token] == ABSENT:
                    self._number_unknown(token, f"Sentence {row}")
        tokens[unknown] = self._unknown
        return tokens, unknown

    def number(self, word: str, where: str) -> int:
        """The number of a word to predict, which may be the end symbol."""
        if word not in self:
            return self._number_unknown(word, where)
        return 0 if word == END else self._numbers[word]

    def context(self, context: str | Sequence[str]) -> list[int]:
        """The numbers of the words that can bear on the next one; a start symbol is 0."""
        if isinstance(context, str):
            _check_spaced([context], self.unit, self)
        numbers: list[int] = []
        for word in _split(context, "`context`", self._cutter()):
            if word in (START, END):
                numbers = [0]
            else:
                _check_token(word, "`context`")
                numbers.append(self._numbers[word] if word in self else self._unknown)
        return numbers

    def _cutter(self) -> Cutter:
        if self.unit == "character":
            return self._characters
        join = self._phrases.joiner()
        return lambda text: join(text.split())

    def _characters(self, text: str) -> str:
        """The text with its letters composed, but for those of which only the parts are known."""
        text = composed(text)
        for character in set(text):
            parts = unicodedata.normalize("NFD", character)
            if character not in self._numbers and all(part in self._numbers for part in parts):
                text = text.replace(character, parts)
        return text

    def _number_unknown(self, word: object, where: str) -> int:
        _check_token(word, where)
        if self._unknown == ABSENT:
            raise ValueError(
                f"{where} holds {word!r}, which is not in `vocabulary`. Add it, or add "
                f"{UNKNOWN!r} to stand for all other words."
            )
        return self._unknown


def read_corpus(
    sentences: Sentences, vocabulary: Iterable[str] | None, unit: str
) -> tuple[np.ndarray, Vocabulary]:
    """The word numbers of a training text. With no `vocabulary`, it is the text's, plus `<unk>`."""
    if vocabulary is None:
        rows, numbers = _rows(sentences, _checked_unit(unit), ()), Numbering({_END_MARK: 0})
        cut = str.split if unit == "word" else composed
        tokens = _collect(map(numbers.__getitem__, _tokens(rows, cut)))
        numbers[UNKNOWN]
        spellings, places = merge_encodings(numbers)
        words, tokens = spellings[1:], places[tokens]
        for number, word in enumerate(words, 1):
            if not _is_token(word):
                first = np.argmax(tokens == number)
                _check_token(word, f"Sentence {np.count_nonzero(tokens[:first] == 0)}")
        known = Vocabulary(words, unit)
    else:
        known = Vocabulary(vocabulary, unit)
        tokens, _ = known.encode(sentences)
    if not tokens.any():
        raise ValueError("`sentences` holds no words.")
    return tokens, known


def _rows(sentences: Sentences, unit: str, known: Container[str]) -> list[Any]:
    is_table = hasattr(sentences, "columns")
    if is_table or isinstance(sentences, str | bytes | Mapping) or not np.iterable(sentences):
        hint = " Pass one of its columns." if is_table else " Put a single sentence in a list."
        raise ValueError(
            "`sentences` must be a list of strings or of token lists; "
            f"got {type(sentences).__name__}.{hint}"
        )
    rows = as_list(sentences)
    n_tokens = len(rows) + sum(
        row.count(" ") + 1 if isinstance(row, str) and unit == "word" else length_hint(row)
        for row in rows
    )
    check_memory(BYTES_PER_TOKEN * n_tokens, "Reading `sentences` for their n-grams", ADVICE)
    _check_spaced(rows, unit, known)
    return rows


def _check_spaced(rows: list[Any], unit: str, known: Container[str]) -> None:
    if unit == "word":
        texts = ((number, row) for number, row in enumerate(rows) if isinstance(row, str))
        check_spaced(texts, known, "Sentence", 'token lists; or fit with unit="character"')


def _split(sentence: Any, where: int | np.integer | str, cut: Cutter) -> Iterable[Any]:
    if isinstance(sentence, list):
        return sentence
    if isinstance(sentence, str):
        return cut(sentence)
    if isinstance(sentence, bytes | Mapping | Set) or not np.iterable(sentence):
        place = where if isinstance(where, str) else f"Sentence {where}"
        raise ValueError(f"{place} must be a string or a list of tokens; got {sentence!r}.")
    return as_list(sentence)


def _tokens(rows: list[Any], cut: Cutter) -> Iterator[Any]:
    # Rows that can be read only once are kept, so that a fault in one can be found again.
    for number, row in enumerate(rows):
        if isinstance(row, Iterator):
            rows[number] = list(row)
    split = map(_split, rows, count(), repeat(cut))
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
