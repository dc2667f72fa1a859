"""Text in many scripts and spellings, as the topic and language models read it."""

import json
import unicodedata
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

import hdpzoo as hz
from hdpzoo.data import memory
from hdpzoo.data.documents import read_documents, read_new_documents
from hdpzoo.data.pruning import read_pruning
from hdpzoo.data.sentences import read_corpus

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

nfd = partial(unicodedata.normalize, "NFD")


def read(documents, vocabulary=None, stop_words="auto", max_df=1.0):
    return read_documents(documents, vocabulary, pruning=read_pruning(stop_words, max_df))


def again(corpus, documents):
    return read_new_documents(documents, json.loads(json.dumps(corpus.spec())))


def bags(corpus):
    parts = np.split(corpus.words, np.cumsum(corpus.lengths)[:-1])
    return [Counter(corpus.vocabulary[word] for word in part) for part in parts]


def tokens_of(vocabulary, sentences):
    return [vocabulary.words[number] for number in vocabulary.encode(sentences)[0][:-1]]


@pytest.mark.parametrize("encode", [str, nfd])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("भारत एक देश है। हिन्दी", "भारत एक देश है हिन्दी"),
        ("தமிழ் மொழி, இந்தியா.", "தமிழ் மொழி இந்தியா"),
        ("ශ්\u200dරී ලංකා", "ශ්\u200dරී ලංකා"),
        ("물 그리고 한국어", "물 그리고 한국어"),
        ("\u200fكَتَبَ، العـــربية؟", "كَتَبَ العربية"),
        ("שָׁלוֹם צה״ל צה\"ל ג'ירפה", 'שָׁלוֹם צה"ל צה"ל ג\'ירפה'),
        ("می\u200cخواهم کتاب\u200cها\u200c", "می\u200cخواهم کتاب\u200cها"),
        ("ΚΟΣΜΟΣ.Οδός οδός", "κοσμος οδός οδός"),
        ("Straße STRASSE Maße Masse", "straße straße maße masse"),
        ("İstanbul İSTANBUL istanbul", "istanbul istanbul istanbul"),
        ("Işık IŞIK ışık sınır sinir Iran", "ışık ışık ışık sınır sinir iran"),
        ("М’ясо м'ясо", "м'ясо м'ясо"),
        ("L’été, l'été; col·legi", "été été col·legi"),
        ("\ufeffTiếng Việt", "tiếng việt"),
        ("Sil\u00adben ❤\ufe0flove cat’s 3d x mp3", "silben love cat mp3"),
        ("我 喜欢 猫 股票 市场", "我 喜欢 猫 股票 市场"),
        ("ฉัน ชอบ แมว เศรษฐกิจ", "ฉัน ชอบ แมว เศรษฐกิจ"),
        ("ខ្ញុំ\u200bស្រឡាញ់\u200bភាសា\u200bខ្មែរ", "ខ្ញុំ ស្រឡាញ់ ភាសា ខ្មែរ"),
        ("Flights to 北京 and 中华人民共和国 resume", "flights 北京 中华人民共和国 resume"),
    ],
)
def test_words_are_whole_in_training_and_in_new_text(text, words, encode):
    corpus = read([encode(text)])
    assert bags(corpus) == bags(again(corpus, [text])) == [Counter(words.split())]


UNSPLIT = [
    "我喜欢猫。",
    "今天的股票市场下跌了，投资者很担心。",
    "猫が好きです。",
    "ฉันชอบกินข้าวผัด วันนี้อากาศดีมาก",
    "ខ្ញុំស្រឡាញ់ភាសាខ្មែរ",
    "ຂ້ອຍມັກກິນເຂົ້າໜຽວ",
    "ကျွန်တော်မြန်မာစကားပြောတတ်ပါတယ်",
]


@pytest.mark.parametrize("text", UNSPLIT)
def test_a_script_without_spaces_needs_tokens(text):
    model = hz.LanguageModel.from_counts(["a b"])
    readers = [
        hz.hdp_topics,
        partial(hz.hdp_topics, vocabulary=["猫"]),
        partial(again, read([["猫"]])),
        hz.hdp_ngram,
        hz.LanguageModel.from_counts,
        model.score,
        lambda texts: model.next_words(texts[1]),
    ]
    for reader in readers:
        with pytest.raises(ValueError, match=f"{text[:3]}.*no spaces.*token lists"):
            reader(["cats", text])
    assert len(read_corpus([text], None, "character")[0]) == len(text) + 1
    assert bags(again(read([text.split()]), [text])) == [Counter(text.split())]


def test_a_stray_unsplit_document_is_named():
    with pytest.warns(UserWarning, match=r"Document 'e'.*\(1 of 5"):
        read(pd.Series(["cats purr"] * 4 + UNSPLIT[:1], list("abcde")))


@pytest.mark.parametrize(
    ("vocabulary", "text", "found"),
    [
        (["cats", "NASA", "new york"], "Cats, nasa; New\n York", ["cats", "NASA", "new york"]),
        (["e-mail", "mail", "covid-19"], "(E\u2011mail) COVID-19.", ["e-mail", "covid-19"]),
        (["e-mail", "mail"], "e - mail e-mails", ["mail"]),
        (["Apple", "apple"], "Apple apple APPLE", ["Apple", "apple", "apple"]),
        (["C", "C++", "C#", ".NET"], "c++, C#, C and .net. Net", ["C++", "C#", "C", ".NET"]),
        (["new york city", "new", "york"], "new york town", ["new", "york"]),
        (["the", "a", 2020, "3.5", "$", "🙂"], "The a 2020 $3.5🙂", None),
        (["don't", "l’eau"], "Don’t l'eau", None),
        (["don't", "don’t"], "don’t don't", None),
        (["US", "IT", "U.S."], "It gave us IT in the U.S.", ["IT", "U.S."]),
        ([nfd("Café crème"), "İzmir", "ırmak", "straße"], "CAFÉ CRÈME izmir IRMAK STRASSE", None),
    ],
)
def test_every_listed_word_can_match(vocabulary, text, found):
    expected = [Counter(found or vocabulary)]
    assert bags(read([text], vocabulary)) == expected
    assert bags(again(read([vocabulary]), [text])) == expected
    assert bags(again(read(np.ones((1, len(vocabulary))), vocabulary), [text])) == expected


def test_a_language_model_finds_its_phrases_and_other_spellings():
    _, known = read_corpus([["new york", "new", "don't", "café", "Cat"]], None, "word")
    found = tokens_of(known, [nfd("\ufeffnew  york new don’t café cat")])
    assert found == ["new york", "new", "don't", "café", "<unk>"]
    assert known.context("new york don’t") == known.context(["new york", "don't"]) == [1, 3]
    assert known.number(nfd("café"), "") == 4
    _, known = read_corpus(["é"], ["e", "\u0301"], "character")
    assert tokens_of(known, ["é"]) == ["e", "\u0301"]


@pytest.mark.parametrize(
    "text",
    [
        "was will er also in der stadt am abend",
        "on ne sait pas si ce but de son équipe me plaît",
        "once perros con un gato de ten años no me ven",
        "we hebben het over de brand die in het bos was",
    ],
)
def test_english_stop_words_stay_in_other_languages(text):
    with pytest.warns(UserWarning, match="does not read as English.*`stop_words`"):
        assert bags(read([text])) == [Counter(text.split())]
    assert bags(read([text], stop_words=None)) == [Counter(text.split())]


ENGLISH = ["The cat was also here", "the dog didn't see the cat", "The eel and the dog", "the cat"]


def test_english_loses_its_stop_words_unless_it_comes_as_tokens():
    assert read(ENGLISH).vocabulary == ["cat", "dog", "eel"]
    assert read([["the", "cat"]]).vocabulary == ["cat", "the"]


@pytest.mark.parametrize("max_df", [1.0, 0.75, 0.5, 1, np.int64(3)])
@pytest.mark.parametrize("stop_words", [None, "english", ["eel", "also"]])
def test_pruning_is_scikit_learns(stop_words, max_df):
    texts = [text.replace("didn't ", "") for text in ENGLISH]
    counter = CountVectorizer(stop_words=stop_words, max_df=max_df)
    counts = counter.fit_transform(texts)
    expected = read(counts, counter.get_feature_names_out())
    for documents in (texts, [text.lower().split() for text in texts]):
        corpus = read(documents, None, stop_words, max_df)
        assert (corpus.vocabulary, bags(corpus)) == (expected.vocabulary, bags(expected))


def test_a_stop_word_goes_in_any_case_and_with_its_signs():
    corpus = read(["Aujourd’hui, ÜBER hui"], stop_words={"aujourd'hui", nfd("Über")})
    assert bags(corpus) == bags(again(corpus, ["hui aujourd'hui"])) == [{"hui": 1}]
    assert read([["The", "Cat", 7, 8]], stop_words=["the", 7]).vocabulary == [8, "Cat"]


@pytest.mark.parametrize(
    ("documents", "options", "message"),
    [
        (ENGLISH, {"stop_words": "german"}, "pass its list"),
        (ENGLISH, {"stop_words": False}, "`stop_words` must be"),
        (ENGLISH, {"stop_words": [None]}, "holds None"),
        *((ENGLISH, {"max_df": bad}, "`max_df` must") for bad in (0, 1.5, np.nan, True, None)),
        (ENGLISH, {"max_df": 0.1}, "no words left.*`max_df`"),
        ([["a"], ["a"]], {"max_df": 1}, "but those that `stop_words` and `max_df` drop"),
        ([[1, 2], [1]], {"stop_words": "english"}, "none but numbers"),
        (ENGLISH, {"stop_words": "english", "vocabulary": ["cat"]}, "chosen them already"),
        (np.eye(2), {"max_df": 0.5}, "chosen them already"),
        (pd.DataFrame({"the": [1], "cat": [1]}), {"stop_words": ["the"]}, "chosen them already"),
    ],
)
def test_pruning_that_cannot_apply_is_refused(documents, options, message):
    with pytest.raises(ValueError, match=message):
        hz.hdp_topics(documents, **options)


def test_a_result_without_saved_rules_reads_strings_as_it_was_trained():
    spec = {"vocabulary": ["रत", "stanbul"], "source": "text"}
    assert bags(read_new_documents(["भारत İstanbul"], spec)) == [{"रत": 1, "stanbul": 1}]


@pytest.mark.parametrize(
    ("factory", "make"),
    [
        (hz.hdp_topics, lambda: sparse.eye_array(2000, 2**22)),
        (hz.hdp_topics, lambda: sparse.coo_array(([1], ([0], [0])), (2**27, 10))),
        (hz.hdp_topics, lambda: np.broadcast_to(np.int8(1), (10**4, 10**4))),
        (hz.hdp_topics, lambda: ["cat " * 10**4] * 10**4),
        (hz.hdp_topics, lambda: [["cat"] * 10**4] * 10**4),
        (hz.hdp_ngram, lambda: ["cat " * 10**4] * 10**4),
        (hz.hdp_ngram, lambda: [["cat"] * 10**4] * 10**4),
        (partial(hz.hdp_topics, vocabulary=range(2**30)), lambda: [[0]]),
    ],
)
def test_what_cannot_fit_in_memory_is_refused(factory, make, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 500 * 10**6)
    with pytest.raises(ValueError, match=r"needs about .* 500 MB is free"):
        factory(make())


@pytest.mark.parametrize("factory", [hz.hdp_topics, hz.hdp_ngram])
@pytest.mark.parametrize("shape", [list, " ".join])
def test_too_many_distinct_words_are_refused_as_they_are_read(factory, shape, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**8)
    with pytest.raises(ValueError, match=r"A vocabulary of .* needs about"):
        factory([shape(f"w{i}" for i in range(600_000))])


WORDS = ["cat", "été", "tiếng", "भारत", "한국어", "οδός", "ёлка", "می\u200cروم"]
token_lists = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=6), min_size=1)
containers = st.sampled_from([list, tuple, pd.Series, pl.Series])
encodings = st.sampled_from([str, nfd])


def written(documents, container, encode, separator):
    encoded = [list(map(encode, tokens)) for tokens in documents]
    return container([separator.join(tokens) for tokens in encoded] if separator else encoded)


@given(token_lists, containers, encodings, st.sampled_from([None, " ", ", ", "\r\n", "—"]))
def test_documents_read_alike_however_they_are_written(documents, container, encode, separator):
    other, corpus = written(documents, container, encode, separator), read(documents)
    assert bags(again(corpus, other)) == list(map(Counter, documents))
    assert bags(again(read(other), documents)) == bags(read(other))
    assert [Counter(map(nfd, bag.elements())) for bag in bags(read(other))] == [
        Counter(map(nfd, tokens)) for tokens in documents
    ]


@given(token_lists, containers, encodings, st.sampled_from([None, " ", "\t\u00a0"]))
def test_sentences_read_alike_however_they_are_written(sentences, container, encode, separator):
    other = written(sentences, container, encode, separator)
    tokens, known = read_corpus(sentences, None, "word")
    other_tokens, other_known = read_corpus(other, None, "word")
    for found in (other_tokens, known.encode(other)[0], other_known.encode(sentences)[0]):
        np.testing.assert_array_equal(found, tokens)


@given(st.text(st.characters(max_codepoint=0x7FF) | st.sampled_from("한ế "), min_size=1))
def test_characters_read_alike_in_either_encoding(text):
    tokens, known = read_corpus([text], None, "character")
    np.testing.assert_array_equal(read_corpus([nfd(text)], None, "character")[0], tokens)
    np.testing.assert_array_equal(known.encode([nfd(text)])[0], tokens)


def test_both_encodings_in_one_corpus_are_one_word():
    assert bags(read([["é", nfd("é")]])) == [{"é": 2}]
    assert read_corpus([["é", nfd("é"), "b"]], None, "word")[0].tolist() == [1, 1, 2, 0]


@given(
    st.lists(st.text("aB1+-. '#é", min_size=1).filter(str.strip), min_size=1, unique_by=str.strip)
)
def test_any_listed_word_is_found_alone(vocabulary):
    found = bags(read(vocabulary, vocabulary))
    assert [[word.split() for word in bag] for bag in found] == [[w.split()] for w in vocabulary]
