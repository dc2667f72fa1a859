"""Write one state of a model in the ARPA back-off format."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TextIO
from urllib.parse import quote

import numpy as np

from hdpzoo.data.memory import check_memory
from hdpzoo.data.sentences import START, UNKNOWN
from hdpzoo.models.ngram.predictor import Predictor
from hdpzoo.models.ngram.trie import BOUNDARY, LESS_MEMORY

LOG_ZERO = -99.0  # the format's convention
LINES_PER_WRITE = 100_000
BYTES_PER_NGRAM = 56  # while its probability and back-off weight are worked out


def spell(words: Sequence[str]) -> np.ndarray:
    """The words as the format can hold them: white space and NUL are percent-encoded."""
    spelled = [re.sub(r"[\s\0]", lambda match: quote(match[0]), word) for word in words]
    if UNKNOWN in words:
        # KenLM reads the symbol in capitals as the same word.
        spelled = [quote(word) if word == UNKNOWN.upper() else word for word in spelled]
    [(spelling, times)] = Counter(spelled).most_common(1)
    if times > 1:
        raise ValueError(
            f"Two tokens would both be written {spelling!r}, because an ARPA file needs one "
            "of them percent-encoded. Rename one of them."
        )
    return np.array(spelled, dtype=object)


def write_arpa(file: TextIO, predictor: Predictor, words: np.ndarray) -> None:
    """Write a predictor of one state, whose words are spelled `words`."""
    trie = predictor.trie
    check_memory(BYTES_PER_NGRAM * trie.word.size, "Writing the ARPA file", LESS_MEMORY)
    parents = trie.parents()
    probability, backoff = _tabulate(predictor, parents)
    sizes = np.diff(trie.starts)[1:]
    sizes = sizes[sizes > 0]
    sizes[0] += 1
    file.write("\\data\\\n" + "".join(f"ngram {k}={n}\n" for k, n in enumerate(sizes, 1)))

    in_front = np.where(np.arange(words.size) == BOUNDARY, START, words)
    # One node is both symbols: the end has its probability, the start its back-off.
    start = f"{LOG_ZERO:g}\t{START}" + f"\t{backoff[1 + BOUNDARY]:.7g}" * (sizes.size > 1)
    backoff[1 + BOUNDARY] = 0.0
    for length in range(1, sizes.size + 1):
        file.write(f"\n\\{length}-grams:\n" + f"{start}\n" * (length == 1))
        level, backs_off = trie.level(length), length < sizes.size
        line = "%.7g\t" + " ".join(["%s"] * length) + "\t%.7g" * backs_off + "\n"
        for first in range(level.start, level.stop, LINES_PER_WRITE):
            block = nodes = np.arange(first, min(first + LINES_PER_WRITE, level.stop))
            columns = [probability[block]]
            for remaining in range(length, 0, -1):
                columns.append((in_front if remaining > 1 else words)[trie.word[nodes]])
                nodes = parents[nodes]
            columns += [backoff[block]] * backs_off
            rows = zip(*(column.tolist() for column in columns), strict=True)
            file.write("".join(map(line.__mod__, rows)))
    file.write("\n\\end\\\n")


def _tabulate(predictor: Predictor, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's log10 probability, and its log10 back-off weight as a context."""
    trie, row = predictor.trie, predictor.row
    own, escape, total = predictor.own[:, 0], predictor.escape[:, 0], predictor.total[:, 0]
    used = np.zeros(row.size, bool)
    used[trie.context] = True
    if not predictor.backs_off:
        # Within a sentence, a context is either of full length or begins with the start symbol.
        used &= (trie.lengths() == trie.order - 1) | (trie.word == BOUNDARY)
    backoff, probability = np.ones(row.size), np.ones(row.size)
    backoff[used] = escape[row[used]] / total[row[used]]
    for length in range(1, trie.order + 1):
        level = trie.level(length)
        context = trie.context[level]
        below = predictor.base if length == 1 else probability[parents[level]]
        direct = np.where(used[context], own[row[level]] / total[row[context]], 0.0)
        probability[level] = direct + backoff[context] * below
    with np.errstate(divide="ignore"):
        for values in (probability, backoff):
            np.clip(np.log10(values, out=values), LOG_ZERO, 0.0, out=values)
    return probability, backoff
