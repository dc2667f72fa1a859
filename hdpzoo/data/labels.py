"""Levels and groups: the text that stands for each, and how new values find them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

UNSEEN = -1
DATE_TEXT = re.compile(
    r"(\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]|[A-Za-z]{3,9}\.? \d{1,2},? )\d{2,4}([ T]\d.*)?"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T].*)?)?")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


def label_of(value: object) -> str:
    """The text that identifies a level or a group: the same for 1, 1.0 and a nullable 1."""
    if isinstance(value, float | np.floating):
        value = float(value)
        if value.is_integer():
            return str(int(value))
        # Widening a float32 turns its 0.1 into 0.10000000149011612.
        if len(str(value)) > 15 and float(np.float32(value)) == value:
            return str(np.float32(value))
    if isinstance(value, tuple):
        return f"({', '.join(map(label_of, value))})"
    return unicodedata.normalize("NFC", str(value).strip())


def find_labels(values: Iterable[object], known: Sequence[str], where: str) -> np.ndarray:
    """The position of each value among the `known` labels, or `UNSEEN`.

    A number, a boolean or a date finds its equal, whatever its type. A value that may be a known
    label in another spelling is refused.
    """
    values = list(values)
    positions = pd.Index(known, dtype=object).get_indexer(list(map(label_of, values)))
    if (positions != UNSEEN).all():
        return positions
    by_meaning = defaultdict(list)
    for position, label in enumerate(known):
        by_meaning[_meaning(label)].append(position)
    kinds = {kind for kind, _ in by_meaning}
    for i in np.flatnonzero(positions == UNSEEN):
        label = label_of(values[i])
        kind, _ = meaning = _meaning(label)
        equals = by_meaning.get(meaning, [])
        # As texts, "007" and "7" may be two things, and so may "May" and "may".
        if len(equals) == 1 and ("date" in kind or not isinstance(values[i], str)):
            positions[i] = equals[0]
        elif equals or (_is_other_date(kind, kinds) and re.search(r"\d", label)):
            raise ValueError(
                f"{where} has {label!r}, and the model has {known[(equals or [0])[0]]!r}. It "
                "cannot tell whether such labels are the same: write them as in the fitted data."
            )
    return positions


def _meaning(label: str) -> tuple[str, object]:
    """The kind of thing that a label names, and a value that all of its spellings share."""
    text = label.casefold()
    text = {"false": "0", "true": "1"}.get(text, text)
    if _NUMBER.fullmatch(text):
        is_whole = text.lstrip("+-").isdecimal()
        return "number", int(text) if is_whole else float(np.float32(min(float(text), 1e38)))
    if _ISO_DATE.fullmatch(label):
        time = pd.to_datetime(label, format="ISO8601", errors="coerce")
        if time is not pd.NaT:
            return "zoned date" if time.tz else "date", time
    return "spelled date" if DATE_TEXT.fullmatch(label) else "text", text


def _is_other_date(kind: str, kinds: set[str]) -> bool:
    return kind not in kinds and any("date" in one for one in (kind, *kinds))
