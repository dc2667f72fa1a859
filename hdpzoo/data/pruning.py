"""Which words a topic model leaves out: stop words, and the commonest and rarest."""

from collections.abc import Iterable, Sequence
from itertools import compress
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hdpzoo.data.spellings import ABSENT, ANY_CASE, Lexicon, lower
from hdpzoo.data.tokenizer import single_spaced
from hdpzoo.data.vocabulary import Word, as_list, warn

MAX_WORDS = 50_000  # kept from raw strings
# What is left of contractions such as "didn't" and "we've".
FRAGMENTS = "aren couldn didn doesn don hadn hasn haven isn ll shouldn ve wasn weren wouldn"
# English stop words that are common in other languages too, as are all those of two letters.
SHARED = (
    "all also are bill but can con don due etc even fire for front had has have her last may mill "
    "mine most name none nor off once one over part per put same see side six still system ten top "
    "under via was will"
)
# The least share of the other stop words among all that a text has, if they are there as English.
ENGLISH_SHARE = 0.25


class Pruning(NamedTuple):
    """The checked `stop_words` and `max_df` of a factory."""

    stop_words: Sequence[str] | None = None  # None leaves the choice to the text
    max_df: float = 1.0

    @property
    def is_asked(self) -> bool:
        return bool(self.stop_words) or isinstance(self.max_df, int) or self.max_df < 1

    def apply(
        self, words: Sequence[Word], counts: sparse.csr_array
    ) -> tuple[np.ndarray, list[Word]]:
        """Which of the words of a matrix of counts stay, and the list of words to drop."""
        most = self.max_df * (1 if isinstance(self.max_df, int) else counts.shape[0])
        common = counts.count_nonzero(axis=0) > most
        stop_words = self.stop_words or []
        if all(isinstance(word, int) for word in words) and not all(map(str.isdigit, stop_words)):
            raise ValueError("`stop_words` lists words, and `documents` holds none but numbers.")
        lexicon = Lexicon(stop_words, ANY_CASE)
        listed = np.array([lexicon[str(word)] != ABSENT for word in words], bool)
        return ~(common | listed), [*stop_words, *compress(words, common & ~listed)]


def read_pruning(stop_words: Any, max_df: Any) -> Pruning:
    """Check the values, which are those of scikit-learn's CountVectorizer, and "auto"."""
    most = int(max_df) if isinstance(max_df, Integral) else max_df
    valid = most >= 1 if isinstance(most, int) else isinstance(most, Real) and 0 <= float(most) <= 1
    if isinstance(max_df, bool) or not valid:
        raise ValueError(
            "`max_df` must be a share of the documents, from 0.0 to 1.0, or a whole number of "
            f"them, from 1 up; got {max_df!r:.40}."
        )
    return Pruning(_read_stop_words(stop_words), most)


def _read_stop_words(given: Any) -> list[str] | None:
    if isinstance(given, str) and given in ("auto", "english"):
        return english_stop_words() if given == "english" else None
    if given is None:
        return []
    if isinstance(given, str) or hasattr(given, "columns") or not isinstance(given, Iterable):
        raise ValueError(
            f'`stop_words` must be "auto", "english", None or a list of words; got {given!r:.40}. '
            "For another language, pass its list."
        )
    words = as_list(given)
    if odd := [word for word in words if not isinstance(word, str | Integral)]:
        raise ValueError(f"`stop_words` holds {odd[0]!r:.40}, which is not a word.")
    return sorted({lower(single_spaced(str(word))) for word in words})


def english_stop_words() -> list[str]:
    """scikit-learn's list, and the pieces of contractions."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return sorted({*ENGLISH_STOP_WORDS, *FRAGMENTS.split()})


def guess_stop_words(words: Sequence[str], totals: np.ndarray) -> list[str]:
    """The English stop words, unless a text with these counts has them in other senses."""
    english, shared = set(english_stop_words()), SHARED.split()
    found = {word: n for word, n in zip(words, totals.tolist(), strict=True) if word in english}
    telling = sum(n for word, n in found.items() if len(word) > 2 and word not in shared)
    if telling >= ENGLISH_SHARE * sum(found.values()):
        return sorted(english)
    warn(
        "`documents` does not read as English, so no stop words were dropped, not even "
        f"{max(found, key=found.__getitem__)!r}. Pass `stop_words`: a list for its language, "
        '"english", or None, perhaps with `max_df`.'
    )
    return []


def frequent(counts: sparse.csr_array, allowed: np.ndarray, characters: int) -> np.ndarray:
    """The columns, of those allowed, whose words are not too rare for a corpus of this size."""
    # A word links documents only if it is in several, but a small corpus has none to spare.
    fewest = int(np.clip(min(counts.shape[0] // 10, np.sqrt(characters) // 150), 1, 5))
    kept = np.flatnonzero(allowed & (counts.count_nonzero(axis=0) >= fewest))
    if not kept.size:
        raise ValueError(
            "`documents` has no words left after dropping stop words, numbers, single letters, "
            f"words above `max_df` and words that are in fewer than {fewest} documents. To choose "
            "the words yourself, pass token lists or a `vocabulary`."
        )
    return np.sort(kept[np.argsort(-counts.sum(axis=0)[kept])[:MAX_WORDS]])
