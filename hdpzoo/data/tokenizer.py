"""How the strings of a topic model are cut into words."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import regex

from hdpzoo.data.spellings import DECORATION, Lexicon, Phrases, composed

# Saved with a result, whose new strings are cut by the same rules.
RULES = 2

_RUN = r"[\p{L}\p{N}_][\p{L}\p{N}\p{M}_\u200d]*+"
# What a word may have inside it. In the Latin script an apostrophe parts words: l'eau, cat's.
_INNER = (
    rf"[{DECORATION}\u200c՛՜՞]+|(?<=[lL])·(?=[lL])"
    r"""|(?<=\p{Cyrillic})['’](?=\p{Cyrillic})|(?<=\p{Hebrew})['’׳"״](?=\p{Hebrew})"""
)
_WORD = regex.compile(rf"{_RUN}(?:(?=[^ ,.])(?:{_INNER}){_RUN})*+", regex.V1)
_PIECE = regex.compile(rf"{_WORD.pattern}|.\p{{M}}*", regex.V1)
_FIRST_RULES = re.compile(r"\b[^\W\d_]\w+\b")

type Splitter = Callable[[str], Iterable[str]]


def splitter(lexicon: Lexicon) -> Splitter:
    """Cuts a text into words. Those of `lexicon` stay whole, whatever signs or spaces they hold."""
    unusual = [word for word in lexicon if not _WORD.fullmatch(word)]
    if not unusual:
        return _WORD.findall
    join = Phrases(lexicon, map(_PIECE.findall, unusual), "").joiner()
    return lambda text: filter(str.strip, join(_PIECE.findall(single_spaced(text))))


def split_by_first_rules(text: str) -> Sequence[str]:
    """The words of a text, as results without saved rules had theirs cut."""
    return _FIRST_RULES.findall(composed(text).lower())


def single_spaced(text: str) -> str:
    """A text with one space for each run of white space."""
    return " ".join(text.split())


def is_wordlike(word: str) -> bool:
    """Whether it starts with a letter and has more, or is an ideograph or a Korean syllable."""
    return word[:1].isalpha() and (len(word) > 1 or unicodedata.east_asian_width(word) == "W")
