"""The ways in which one word is written, and how a spelling finds its word."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import regex

ABSENT = -1
# Soft hyphens, marks of direction and the like, and the stroke that only stretches an Arabic word.
# The two joiners are part of Persian and Indic spelling.
DECORATION = r"[[\p{Default_Ignorable_Code_Point}\u0640]--[\u200b\u200c\u200d]]"

_DECORATION = regex.compile(DECORATION, regex.V1)
_LOOKALIKES = str.maketrans("’׳״\u2010\u2011", "''\"--")


def composed(word: Any) -> Any:
    """A string with its accents encoded in one way. Anything else is left as it is."""
    return unicodedata.normalize("NFC", word) if isinstance(word, str) else word


def plain(word: str) -> str:
    """A word as a plain keyboard gives it."""
    return word if word.isascii() else composed(_DECORATION.sub("", word)).translate(_LOOKALIKES)


def lower(word: str) -> str:
    """A plain word in lower case. Python would give the i of a Turkish İ a second dot."""
    return composed(plain(word).lower().replace("i\u0307", "i"))


def _turkish_lower(word: str) -> str:
    return lower(plain(word).replace("I", "ı"))


def _folded(word: str) -> str:
    return lower(word).casefold()


# Ever looser readings of a spelling.
type Readings = Sequence[Callable[[str], str]]
SAME_CASE: Readings = (composed, plain)
ANY_CASE: Readings = (*SAME_CASE, lower, _turkish_lower, _folded)


class Lexicon(dict[Any, int]):
    """Each word's position. Another spelling gets that of the nearest word, or `ABSENT`."""

    def __init__(self, words: Iterable[Any], readings: Readings = SAME_CASE) -> None:
        super().__init__()
        for position, word in enumerate(words):
            self.setdefault(word, position)
        self._readings = readings

    def __missing__(self, spelling: Any) -> int:
        if isinstance(spelling, str):
            for read in self._readings:
                reading = read(spelling)
                if (found := self.get(reading, self._variants.get(reading))) is not None:
                    return found
        return ABSENT

    @cached_property
    def _variants(self) -> dict[str, int]:
        variants: dict[str, int] = {}
        for read in self._readings:
            for word, position in self.items():
                if isinstance(word, str) and (reading := read(word)) != word:
                    variants.setdefault(reading, position)
        return variants


class Phrases:
    """Joins neighbouring pieces of a text wherever they spell a word of a lexicon."""

    def __init__(self, lexicon: Lexicon, phrases: Iterable[Sequence[str]], glue: str) -> None:
        self._lexicon, self._glue = lexicon, glue
        self._openings = {
            _loosest(opening)
            for pieces in phrases
            for opening in accumulate(pieces[:-1], lambda left, right: left + glue + right)
        }

    def joiner(self) -> Callable[[list[str]], Iterable[str]]:
        """A function of a text's pieces, which takes the longest word that starts at each."""
        opens = cache(lambda text: _loosest(text) in self._openings)

        def join(pieces: list[str]) -> Iterator[str]:
            position = 0
            while position < len(pieces):
                word = text = pieces[position]
                position = reach = position + 1
                while reach < len(pieces) and opens(text):
                    text, reach = text + self._glue + pieces[reach], reach + 1
                    if self._lexicon[text] != ABSENT:
                        word, position = text, reach
                yield word

        return join if self._openings else iter


def _loosest(word: str) -> str:
    return _folded(word).replace("ı", "i")


def merge_encodings(spellings: Iterable[Any]) -> tuple[list[Any], np.ndarray]:
    """The first of each word's encodings, and each spelling's position among those."""
    first: dict[Any, tuple[int, Any]] = {}
    places = [first.setdefault(composed(word), (len(first), word))[0] for word in spellings]
    return [word for _, word in first.values()], np.array(places, np.int32)


def lower_all(spellings: Sequence[str]) -> list[str]:
    """The spellings in lower case. The others show whether an I is an ı, and an SS a ß."""
    words = list(map(lower, spellings))
    hides = [spelling.isupper() or "I" in spelling for spelling in spellings]
    sure = {word for word, hidden in zip(words, hides, strict=True) if not hidden}
    rivals = sorted(word for word in sure if not word.isascii())
    lexicon = Lexicon(rivals, ANY_CASE)
    return [
        word if word in sure or (found := lexicon[spelling]) == ABSENT else rivals[found]
        for spelling, word in zip(spellings, words, strict=True)
    ]
