"""The refusal of text whose script puts no spaces between words."""

from collections.abc import Container, Iterable
from typing import Any

import regex

from hdpzoo.data.vocabulary import warn

# Words that were split beforehand average about four letters, and a clause has dozens.
CLAUSE_LETTERS = 8
REFUSED_SHARE = 0.25  # of the texts; fewer may be strays in a corpus of another language

# The line-breaking class is that of Thai, Lao, Khmer, Burmese and their kin.
_UNSPACED = regex.compile(
    r"[[\p{L}\p{Mc}]&&[\p{Line_Break=Complex_Context}\p{Han}\p{Hiragana}\p{Katakana}\p{Yi}\p{Tibetan}"
    r"\p{Javanese}\p{Balinese}]]",
    regex.V1,
)
_IDEOGRAPH = regex.compile(r"\p{Han}")


def check_spaced(
    texts: Iterable[tuple[Any, str]], known: Container[str], noun: str, advice: str
) -> None:
    """Refuse labelled texts if many have clauses where words should be; warn if a few do."""
    n_texts, unsplit = 0, []
    for label, text in texts:
        n_texts += bool(text)
        if not text.isascii() and _UNSPACED.search(text) and _is_unsplit(text.split(), known):
            unsplit.append((label, text))
    if not unsplit:
        return
    label, text = unsplit[0]
    message = (
        f"{noun} {label!r}, {text[:20]!r}, is in a script that puts no spaces between words, so "
        f"whole clauses would count as words ({len(unsplit):,} of {n_texts:,} are like it). Split "
        f"the text with a word segmenter for its language, and pass {advice}."
    )
    if len(unsplit) >= REFUSED_SHARE * n_texts:
        raise ValueError(message)
    warn(message)


def _is_unsplit(chunks: list[str], known: Container[str]) -> bool:
    text = "".join(chunk for chunk in chunks if chunk not in known)
    # An ideograph says as much as two letters, at the least.
    letters = len(_UNSPACED.findall(text)) + len(_IDEOGRAPH.findall(text))
    return letters >= CLAUSE_LETTERS * len(chunks)
