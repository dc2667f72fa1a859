"""Strings, token lists or a document-term matrix, turned into word numbers."""

from array import array
from collections.abc import Iterable, Mapping, Sequence, Set
from itertools import chain, compress
from numbers import Integral
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from hdpzoo.data.memory import check_memory
from hdpzoo.data.pruning import Pruning, english_stop_words, frequent, guess_stop_words
from hdpzoo.data.scripts import check_spaced
from hdpzoo.data.spellings import ABSENT, ANY_CASE, Lexicon, lower_all, merge_encodings
from hdpzoo.data.tokenizer import (
    RULES,
    Splitter,
    is_wordlike,
    single_spaced,
    split_by_first_rules,
    splitter,
)
from hdpzoo.data.vocabulary import (
    Numbering,
    UnknownWordWarning,
    Word,
    check_vocabulary_size,
    plain_word,
    read_vocabulary,
    warn,
)

MAX_TOKENS = 200_000_000
BYTES_PER_TOKEN, BYTES_PER_CHARACTER = 64, 6  # while documents are read and sorted
ADVICE = "Memory follows the number of tokens: drop common words, or some documents."
EXPECTED = "a list of strings, a list of token lists, or a document-term matrix of counts"

# "text" means strings that were tokenised and pruned by the default rules.
type Source = Literal["text", "tokens", "counts"]


class Corpus(NamedTuple):
    words: np.ndarray  # each token's position in the vocabulary, document after document
    lengths: np.ndarray  # of the documents
    vocabulary: list[Word]
    labels: pd.Index  # of the documents
    source: Source
    dropped: Sequence[Word] = ()  # as stop words, or as too common

    def spec(self) -> dict[str, Any]:
        """What `read_new_documents` needs, as plain data."""
        tokenizer = {"rules": RULES, "dropped": self.dropped}
        return {"vocabulary": self.vocabulary, "source": self.source, "tokenizer": tokenizer}


def read_new_documents(documents: Any, spec: Mapping[str, Any]) -> Corpus:
    """Read documents as those of the model with this `spec` were read."""
    settings = spec.get("tokenizer", {"rules": 1, "dropped": []})
    corpus = read_documents(documents, spec["vocabulary"], spec["source"], **settings)
    if (empty := np.flatnonzero(corpus.lengths == 0)).size:
        warn(
            f"Document {corpus.labels[empty].tolist()[0]!r} has no word that the model knows "
            f"({empty.size:,} of {corpus.lengths.size:,} have none). Such a document gets the "
            "prior's proportions, and adds nothing to a perplexity.",
            UnknownWordWarning,
        )
    return corpus


def read_documents(
    documents: Any,
    vocabulary: Any = None,
    known: Source | None = None,
    *,
    pruning: Pruning = Pruning(),  # noqa: B008
    rules: int = RULES,
    dropped: Sequence[Word] = (),
) -> Corpus:
    """Read training documents, or new ones for a model whose own came from a `known` source.

    Tokens that are not in a given vocabulary are left out. Every document is kept.
    """
    vocabulary = None if vocabulary is None else _read_vocabulary(vocabulary)
    labels = documents.index if isinstance(documents, pd.Series | pd.DataFrame) else None
    if nw.dependencies.is_into_dataframe(documents):
        table = _read_table(documents)
        if table.shape[1] == 1 and not pd.api.types.is_numeric_dtype(table.dtypes.iloc[0]):
            documents = table.iloc[:, 0]
        else:
            documents, vocabulary = _align_columns(table, vocabulary)
    elif isinstance(documents, Mapping):
        labels, documents = pd.Index(list(documents)), list(documents.values())

    is_matrix = sparse.issparse(documents) or (
        isinstance(documents, np.ndarray) and documents.dtype.kind in "biuf"
    )
    if pruning.is_asked and (is_matrix or vocabulary is not None):
        raise ValueError(
            "`stop_words` and `max_df` choose the words of strings and token lists. A `vocabulary` "
            "or the columns of counts have chosen them already: leave the words out there."
        )
    if is_matrix:
        corpus = _from_counts(documents, vocabulary)
        return corpus if labels is None else corpus._replace(labels=labels)

    items = _list_items(documents)
    labels = pd.RangeIndex(len(items)) if labels is None else labels
    if not _are_strings(items, labels):
        return _from_tokens(items, vocabulary, known, labels, pruning)._replace(labels=labels)
    check_memory(BYTES_PER_CHARACTER * sum(map(len, items)), "Reading `documents`", ADVICE)
    # A zero-width space parts words too, and is how Khmer is often typed.
    spaced = (text.replace("\u200b", " ") for text in items)
    check_spaced(zip(labels, spaced, strict=True), set(vocabulary or ()), "Document", "token lists")
    if vocabulary is None:
        corpus = _choose_words(items, pruning)
    elif known == "text" and rules == 1:
        corpus = _find_words(items, vocabulary, Lexicon(vocabulary), split_by_first_rules)
    else:
        lexicon = _lexicon(vocabulary, dropped)
        corpus = _find_words(items, vocabulary, lexicon, splitter(lexicon))
    return corpus._replace(labels=labels)


def _list_items(documents: Any) -> list[Any]:
    if isinstance(documents, str):
        raise ValueError(
            f"`documents` must be {EXPECTED}; got one string. Split it into documents, or write "
            "[text] for a single one."
        )
    if nw.dependencies.is_into_series(documents):
        return nw.from_native(documents, series_only=True).to_list()
    if isinstance(documents, bytes | Set) or not isinstance(documents, Iterable):
        raise ValueError(f"`documents` must be {EXPECTED}; got {type(documents).__name__}.")
    return list(documents)


def _are_strings(items: list[Any], labels: pd.Index) -> bool:
    if not items:
        raise ValueError(f"`documents` is empty. It must be {EXPECTED}.")
    strings = isinstance(items[0], str)
    for label, item in zip(labels, items, strict=True):
        is_list = isinstance(item, list | tuple | np.ndarray | pd.Series | range)
        if not (isinstance(item, str) if strings else is_list):
            raise ValueError(
                f"`documents` must be all strings or all token lists, and document {label!r} is "
                f'{item!r:.40}. Write a missing one as "" or [].'
            )
    return strings


def _from_tokens(
    items: list[Any],
    vocabulary: list[Word] | None,
    known: Source | None,
    labels: pd.Index,
    pruning: Pruning,
) -> Corpus:
    lengths = np.array([len(item) for item in items])
    _check_size(lengths.sum())
    tokens = np.fromiter(chain.from_iterable(items), dtype=object, count=lengths.sum())
    types = set(map(type, tokens))
    if not any(issubclass(kind, str) for kind in types) and lengths.min() == lengths.max() > 0:
        if vocabulary is None and len(items) > 1:
            raise ValueError(
                "`documents` holds lists of numbers that all have one length, so they could be "
                "tokens or counts. Pass the `vocabulary`, or pass counts as a NumPy array."
            )
        if vocabulary is not None and len(vocabulary) == lengths[0] and known != "tokens":
            return _from_counts(tokens.astype(float).reshape(len(items), -1), vocabulary)
    if odd := {kind for kind in types if not issubclass(kind, str | Integral)}:
        position = next(i for i, token in enumerate(tokens) if type(token) in odd)
        row = int(np.searchsorted(np.cumsum(lengths), position, side="right"))
        raise ValueError(
            f"Tokens in `documents` must be strings or whole numbers, and document "
            f"{labels[row]!r} holds {tokens[position]!r:.40}."
        )
    numbering = Numbering()
    codes = np.fromiter(map(numbering.__getitem__, tokens), np.int32, tokens.size)
    distinct = [plain_word(token) for token in numbering]
    dropped: list[Word] = []
    if vocabulary is not None:
        places = _positions(distinct, vocabulary)
    else:
        distinct, merged = merge_encodings(distinct)
        codes = merged[codes]
        vocabulary = sorted(distinct, key=lambda word: (isinstance(word, str), word))
        if pruning.is_asked:
            counts = _count(_look_up(distinct, vocabulary)[codes], lengths, len(vocabulary))
            allowed, dropped = pruning.apply(vocabulary, counts)
            vocabulary = list(compress(vocabulary, allowed))
        places = _look_up(distinct, vocabulary)
    words, lengths = _without_absent(places[codes], lengths)
    return Corpus(words, lengths, vocabulary, labels, "tokens", dropped)


def _positions(tokens: list[Word], vocabulary: list[Word]) -> np.ndarray:
    """Each token's position, or −1. Among words that are all strings, a number is a position."""
    if all(isinstance(token, int) for token in tokens) and all(
        isinstance(word, str) for word in vocabulary
    ):
        if outside := [token for token in tokens if token not in range(len(vocabulary))]:
            raise ValueError(
                f"`documents` holds word number {outside[0]}, and the vocabulary has "
                f"{len(vocabulary)} words."
            )
        return np.array(tokens, np.int32)
    return np.fromiter(map(Lexicon(vocabulary).__getitem__, tokens), np.int32)


def _choose_words(texts: list[str], pruning: Pruning) -> Corpus:
    """The corpus of strings, whose vocabulary is their words in lower case, less those pruned."""
    split = splitter(Lexicon(pruning.stop_words or [], ANY_CASE))
    spellings, codes, lengths = _split_all(texts, split)
    lowered = lower_all(spellings)
    words = sorted(filter(is_wordlike, set(lowered)))
    counts = _count(_look_up(lowered, words)[codes], lengths, len(words))
    if pruning.stop_words is None:
        pruning = pruning._replace(stop_words=guess_stop_words(words, counts.sum(axis=0)))
    allowed, dropped = pruning.apply(words, counts)
    kept = frequent(counts, allowed, sum(map(len, texts)))
    corpus = _from_counts(counts[:, kept], [words[i] for i in kept])
    return corpus._replace(source="text", dropped=dropped)


def _lexicon(vocabulary: list[Word], dropped: Sequence[Word]) -> Lexicon:
    """The vocabulary, and after it the words that must not be taken for one of its own."""
    words = [single_spaced(str(word)) for word in (*vocabulary, *dropped)]
    # Or else every "it", "us" and "who" would count as IT, US and WHO.
    short = {word.lower() for word in words if word.isupper()}.intersection(english_stop_words())
    return Lexicon([*words, *sorted(short)], ANY_CASE)


def _find_words(
    texts: list[str], vocabulary: list[Word], lexicon: Lexicon, split: Splitter
) -> Corpus:
    """The corpus of strings, with only the words of a lexicon that starts with `vocabulary`."""
    spellings, codes, lengths = _split_all(texts, split)
    places = np.fromiter(map(lexicon.__getitem__, spellings), np.int32)
    places[places >= len(vocabulary)] = ABSENT
    counts = _count(places[codes], lengths, len(vocabulary))
    return _from_counts(counts, vocabulary)._replace(source="tokens")


def _split_all(texts: list[str], split: Splitter) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The distinct spellings, each token's position among them, and the texts' lengths."""
    numbering, codes, ends = Numbering(), array("i"), [0]
    for text in texts:
        codes.extend(map(numbering.__getitem__, split(text)))
        ends.append(len(codes))
    check_memory(BYTES_PER_TOKEN / 2 * len(codes), "Reading `documents`", ADVICE)
    return list(numbering), np.asarray(codes), np.diff(ends)


def _look_up(tokens: Sequence[Word], words: Sequence[Word]) -> np.ndarray:
    position = {word: i for i, word in enumerate(words)}
    return np.array([position.get(token, ABSENT) for token in tokens], np.int32)


def _without_absent(words: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = np.r_[0, np.cumsum(words != ABSENT)][np.r_[0, np.cumsum(lengths)]]
    return words[words != ABSENT], np.diff(kept)


def _count(words: np.ndarray, lengths: np.ndarray, n_words: int) -> sparse.csr_array:
    words, lengths = _without_absent(words, lengths)
    cells = np.ones(words.size, np.int64), words, np.r_[0, np.cumsum(lengths)]
    counts = sparse.csr_array(cells, shape=(lengths.size, n_words))
    counts.sum_duplicates()
    return counts


def _read_table(table: Any) -> pd.DataFrame:
    if isinstance(table, pd.DataFrame):
        return table
    return pd.DataFrame(nw.from_native(table, eager_only=True).to_dict(as_series=False))


def _align_columns(table: pd.DataFrame, vocabulary: list[Word] | None) -> tuple[Any, list[Word]]:
    """The counts of a table with a column for each word, in the vocabulary's order."""
    for column, dtype in table.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            raise ValueError(
                f"`documents` is a table, so it must hold counts, and column {column!r} does not. "
                "For text, pass the one column that holds it."
            )
    if isinstance(table.columns, pd.RangeIndex) and vocabulary is not None:
        return _as_matrix(table), vocabulary
    columns = _read_vocabulary(table.columns)
    vocabulary = vocabulary or columns
    order = pd.Index(columns, dtype=object).get_indexer(pd.Index(vocabulary, dtype=object))
    if order.min() < 0:
        raise ValueError(f"`documents` has no column for the word {vocabulary[order.argmin()]!r}.")
    return _as_matrix(table.iloc[:, order]), vocabulary


def _as_matrix(table: pd.DataFrame) -> Any:
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in table.dtypes):
        return table.sparse.to_coo()
    check_memory(8 * table.size, "A table of counts", "Pass a sparse matrix and its `vocabulary`.")
    return table.to_numpy(float, na_value=np.nan)


def _from_counts(matrix: Any, vocabulary: list[Word] | None) -> Corpus:
    if matrix.ndim != 2 or not all(matrix.shape):
        raise ValueError(f"`documents` must be {EXPECTED}; got an array of shape {matrix.shape}.")
    if vocabulary is not None and len(vocabulary) != matrix.shape[1]:
        raise ValueError(
            f"`documents` has {matrix.shape[1]} columns, and the `vocabulary` has "
            f"{len(vocabulary)} words. A matrix needs a row per document and a column per word."
        )
    check_vocabulary_size(matrix.shape[1])
    n_cells = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    check_memory(BYTES_PER_TOKEN * (n_cells + matrix.shape[0]), "Reading `documents`", ADVICE)
    counts = sparse.csr_array(matrix, dtype=float)
    counts.check_format()
    values = counts.data
    wrong = np.flatnonzero(~np.isfinite(values) | (values < 0) | (values != np.round(values)))
    if wrong.size:
        row = np.searchsorted(counts.indptr, wrong[0], side="right") - 1
        raise ValueError(
            f"`documents` must hold whole, non-negative counts, and has {values[wrong[0]]:.4g} in "
            f"row {row}, column {counts.indices[wrong[0]]}. Pass raw counts, as CountVectorizer "
            "gives, and not TF-IDF or other weights."
        )
    _check_size(values.sum())
    return Corpus(
        words=np.repeat(counts.indices.astype(np.int32), values.astype(np.int64)),
        lengths=counts.sum(axis=1).astype(np.int64),
        vocabulary=vocabulary or list(range(matrix.shape[1])),
        labels=pd.RangeIndex(matrix.shape[0]),
        source="counts",
    )


def _read_vocabulary(vocabulary: Any) -> list[Word]:
    if isinstance(vocabulary, Mapping):
        numbers = set(range(len(vocabulary)))
        if set(vocabulary.values()) == numbers:
            vocabulary = sorted(vocabulary, key=vocabulary.__getitem__)
        elif set(vocabulary) == numbers:
            vocabulary = [vocabulary[number] for number in sorted(numbers)]
        else:
            raise ValueError("A dict as `vocabulary` must number its words from 0, without gaps.")
    return read_vocabulary(vocabulary)


def _check_size(n_tokens: float) -> None:
    if n_tokens > MAX_TOKENS:
        raise ValueError(f"`documents` has {n_tokens:,.0f} tokens; the limit is {MAX_TOKENS:,}.")
    check_memory(BYTES_PER_TOKEN * n_tokens, "Reading `documents`", ADVICE)
