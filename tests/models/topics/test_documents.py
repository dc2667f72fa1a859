"""Reading documents in the forms in which users hold them."""

import datetime
import json
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import hdpzoo as hz
from hdpzoo.data.documents import read_documents
from hdpzoo.data.folding import fold
from hdpzoo.models.topics.layout import decode_index, encode_index, unfold

WORDS = ["cat", "dog", "eel"]
TOKENS = [["dog", "cat", "dog"], [], ["eel"]]
TEXTS = ["The dog, a CAT; 12 dog.", "", "eel\n"]
COUNTS = np.array([[1, 2, 0], [0, 0, 0], [0, 0, 1]])


def bags(corpus):
    parts = np.split(corpus.words, np.cumsum(corpus.lengths)[:-1])
    return [Counter(corpus.vocabulary[word] for word in part) for part in parts]


@pytest.mark.parametrize(
    ("documents", "vocabulary"),
    [
        (TEXTS, None),
        (TEXTS, WORDS),
        (np.array(TEXTS), None),
        (pd.Series(TEXTS, [7, 7, 1], dtype="string"), None),
        (pd.Series(TEXTS, dtype="category"), None),
        (pd.DataFrame({"text": TEXTS}), None),
        (pl.Series(TEXTS), None),
        (pl.DataFrame({"text": TEXTS}), None),
        (dict(zip("xyz", TEXTS, strict=True)), None),
        (TOKENS, None),
        (iter(TOKENS), None),
        (pl.Series(TOKENS), None),
        (pd.Series([np.array(tokens) for tokens in TOKENS]), set(WORDS)),
        ([[*tokens, "yak"] for tokens in TOKENS], WORDS),
        ([[1, 0, 1], [], [2]], WORDS),
        (COUNTS.astype(np.float32), np.array(WORDS)),
        (COUNTS.tolist(), WORDS),
        (sparse.csc_matrix(COUNTS), {"eel": 2, "cat": 0, "dog": 1}),
        (sparse.coo_array(COUNTS), dict(enumerate(WORDS))),
        (sparse.csr_matrix(COUNTS).todense(), WORDS),
        (pd.DataFrame(COUNTS, columns=WORDS, dtype="Int64"), None),
        (pd.DataFrame(COUNTS, columns=WORDS)[WORDS[::-1]], WORDS),
        (pd.DataFrame.sparse.from_spmatrix(sparse.csr_matrix(COUNTS), columns=WORDS), None),
        (pl.DataFrame(COUNTS, schema=WORDS), None),
    ],
)
def test_every_form_gives_the_same_corpus(documents, vocabulary):
    corpus = read_documents(documents, vocabulary)
    assert corpus.vocabulary == WORDS
    assert bags(corpus) == [Counter(tokens) for tokens in TOKENS]


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        ("one long string", {}, "list of strings.*got one string"),
        (sparse.csr_array(COUNTS / 3), {}, "row 0, column 0.*TF-IDF"),
        (np.array([[1, np.inf]]), {}, "has inf in row 0, column 1"),
        (-COUNTS, {}, "non-negative"),
        (np.array([[1e12]]), {}, "the limit is"),
        ([], {}, "`documents` is empty"),
        ([[], []], {}, "`documents` holds no words"),
        (["the of", "a 1"], {}, "no words left"),
        (pd.Series(["cat", None], ["x", "y"]), {}, "document 'y' is"),
        ([None, "cat"], {}, "document 0 is None"),
        (["cat", ["dog"]], {}, "all strings or all token lists"),
        ([["cat"], [(0, 2), (1, 1)]], {}, r"document 1 holds \(0, 2\)"),
        (COUNTS.tolist(), {}, "tokens or counts"),
        ([[0], [1, 3]], {"vocabulary": WORDS}, "word number 3"),
        (pd.DataFrame({"text": TEXTS, "year": 1}), {}, "column 'text'"),
        (pd.DataFrame(COUNTS[:, :2], columns=WORDS[:2]), {"vocabulary": WORDS}, "word 'eel'"),
        (COUNTS, {"vocabulary": WORDS[:2]}, "3 columns.*2 words"),
        (TOKENS, {"vocabulary": ["cat", "cat"]}, "'cat' twice"),
        (TOKENS, {"concentration": -1}, "`concentration` must be positive"),
        (TOKENS, {"smoothing": 0}, "`smoothing` must be positive"),
        (TOKENS, {"truncation": 1}, "`truncation`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(documents, options, message):
    with pytest.raises(ValueError, match=message):
        hz.hdp_topics(documents, **options)


def test_an_accent_is_the_same_however_it_is_encoded():
    assert read_documents(["caf\u00e9 CAFE\u0301"]).vocabulary == ["caf\u00e9"]


def test_a_large_corpus_loses_its_rare_words():
    texts = [f"{'farming tariffs ' * 400} rare{i} pair{i // 2}" for i in range(100)]
    assert read_documents(texts).vocabulary == ["farming", "tariffs"]
    assert "rare0" in read_documents(texts[:5]).vocabulary


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(2),
        pd.Index([1, 1], name="year"),
        pd.Index(["a $b$", None]),
        pd.Index([1, "1"]),
        pd.Index([0.1, np.nan]),
        pd.DatetimeIndex(["2020-01-01", "2020-07-01"], tz="Europe/Paris", name="day"),
        pd.period_range("2020", periods=2, freq="M"),
        pd.Index([datetime.date(1790, 1, 8), datetime.date(2020, 2, 4)]),
        pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["book", None]),
    ],
)
def test_an_index_survives_json(index):
    restored = decode_index(json.loads(json.dumps(encode_index(index))), 2)
    pd.testing.assert_index_equal(restored, index)


@given(st.lists(st.lists(st.text(max_size=2), max_size=8), min_size=1).filter(any))
def test_token_lists_are_stored_without_loss(documents):
    corpus = read_documents(documents)
    tokens = unfold(fold(corpus.words), corpus.lengths, len(corpus.vocabulary))
    assert bags(corpus._replace(words=tokens.words)) == [Counter(each) for each in documents]


@pytest.mark.parametrize(("words", "lengths"), [([0, 3], [2]), ([0, 1], [3]), ([0, 1], [3, -1])])
def test_a_stored_corpus_is_checked(words, lengths):
    with pytest.raises(ValueError, match="stored `words`"):
        unfold(np.array(words), np.array(lengths), 3)
