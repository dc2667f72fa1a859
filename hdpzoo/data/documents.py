"""Strings, token lists or a document-term matrix, turned into word numbers."""

import unicodedata
from collections.abc import Iterable, Mapping, Set
from itertools import chain
from numbers import Integral
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from hdpzoo.data.memory import check_memory
from hdpzoo.data.vocabulary import Word, plain_word, read_vocabulary

MAX_TOKENS = 200_000_000
BYTES_PER_TOKEN, BYTES_PER_CHARACTER = 64, 6  # while documents are read and sorted
ADVICE = "Memory follows the number of tokens: drop common words, or some documents."
MAX_WORDS = 50_000  # kept from raw strings
WORD_PATTERN = r"\b[^\W\d_]\w+\b"  # a letter, and at least one more letter or digit
# What the pattern leaves of contractions such as "didn't" and "we've".
FRAGMENTS = "aren couldn didn doesn don hadn hasn haven isn ll shouldn ve wasn weren wouldn"
EXPECTED = "a list of strings, a list of token lists, or a document-term matrix of counts"

# "text" means strings that were tokenised and pruned by the default rules.
type Source = Literal["text", "tokens", "counts"]


class Corpus(NamedTuple):
    words: np.ndarray  # each token's position in the vocabulary, document after document
    lengths: np.ndarray  # of the documents
    vocabulary: list[Word]
    labels: pd.Index  # of the documents
    source: Source


def read_documents(documents: Any, vocabulary: Any = None, known: Source | None = None) -> Corpus:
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

    if sparse.issparse(documents) or (
        isinstance(documents, np.ndarray) and documents.dtype.kind in "biuf"
    ):
        corpus = _from_counts(documents, vocabulary)
    else:
        corpus = _from_items(_list_items(documents), vocabulary, known, labels)
    return corpus if labels is None else corpus._replace(labels=labels)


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


def _from_items(
    items: list[Any], vocabulary: list[Word] | None, known: Source | None, labels: pd.Index | None
) -> Corpus:
    if not items:
        raise ValueError(f"`documents` is empty. It must be {EXPECTED}.")
    strings = isinstance(items[0], str)
    for row, item in enumerate(items):
        is_list = isinstance(item, list | tuple | np.ndarray | pd.Series | range)
        if not (isinstance(item, str) if strings else is_list):
            raise ValueError(
                f"`documents` must be all strings or all token lists, and document "
                f"{row if labels is None else labels[row]!r} is {item!r:.40}. Write a missing one "
                'as "" or [].'
            )
    if strings:
        return _from_strings(items, vocabulary, known)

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
            f"{row if labels is None else labels[row]!r} holds {tokens[position]!r:.40}."
        )
    codes, found = pd.factorize(tokens)
    distinct = [plain_word(token) for token in found]
    if vocabulary is None:
        vocabulary = sorted(distinct, key=lambda word: (isinstance(word, str), word))
    words = _positions(distinct, vocabulary)[codes]
    kept = np.r_[0, np.cumsum(words >= 0)][np.r_[0, np.cumsum(lengths)]]
    return Corpus(words[words >= 0], np.diff(kept), vocabulary, pd.RangeIndex(len(items)), "tokens")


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
    position = {word: i for i, word in enumerate(vocabulary)}
    return np.array([position.get(token, -1) for token in tokens], np.int32)


def _from_strings(texts: list[str], vocabulary: list[Word] | None, known: Source | None) -> Corpus:
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

    characters = sum(map(len, texts))
    check_memory(BYTES_PER_CHARACTER * characters, "Reading `documents`", ADVICE)
    texts = [unicodedata.normalize("NFC", text) for text in texts]
    if vocabulary is not None:
        names = [str(word) for word in vocabulary]
        counter = CountVectorizer(
            token_pattern=WORD_PATTERN if known == "text" else r"\w+",
            lowercase=all(name == name.lower() for name in names),
            vocabulary=names,
        )
        return _from_counts(counter.transform(texts), vocabulary)._replace(source="tokens")
    # A word links documents only if it is in several, but a small corpus has none to spare.
    fewest = int(np.clip(min(len(texts) // 10, np.sqrt(characters) // 150), 1, 5))
    counter = CountVectorizer(
        token_pattern=WORD_PATTERN,
        stop_words=[*ENGLISH_STOP_WORDS, *FRAGMENTS.split()],
        min_df=fewest,
        max_features=MAX_WORDS,
    )
    try:
        counts = counter.fit_transform(texts)
    except ValueError as error:
        raise ValueError(
            "`documents` has no words left after dropping English stop words, numbers, single "
            f"letters and words that are in fewer than {fewest} documents. To choose the words "
            "yourself, pass token lists or a `vocabulary`."
        ) from error
    return _from_counts(counts, counter.get_feature_names_out().tolist())._replace(source="text")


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
