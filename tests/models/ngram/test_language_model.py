from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

import hdpzoo as hz
from hdpzoo.models.ngram.language_model import UnknownWordWarning
from tests.proofs import assert_frequencies

TEXT = ["a b c a b", "b c a", "a b a b c c", "c", "", "a b c a b", "d a b c"]
RUNGS = ["likelihood", "uniform", "empirical", "hdp", "pitman-yor", "per-context"]
from_counts = hz.LanguageModel.from_counts
sentences = st.lists(st.sampled_from("abcd"), max_size=6)
corpora = st.lists(sentences, min_size=1, max_size=6).filter(any)


@cache
def rung(name, order):
    if name in ("uniform", "empirical"):
        return from_counts(TEXT, order, 1.5, name)
    if name == "likelihood":
        return from_counts(TEXT, order, 0)
    options = {"hdp": {"discount": 0}, "per-context": {"concentration": "per_context"}}
    with hz.hdp_ngram(TEXT, order=order, **options.get(name, {})):
        run = {"tune": 5, "draws": 6, "chains": 1, "random_seed": 1}
        return hz.language_model(pm.sample(**run, quiet=True, compute_convergence_checks=False))


every_model = pytest.mark.parametrize(
    ("name", "order"), [*product(RUNGS, [3]), *product(["empirical", "pitman-yor"], [1, 2, 5, 9])]
)


@every_model
@given(st.lists(st.sampled_from(["a", "b", "c", "d", "new", "<s>"]), max_size=5))
def test_every_context_s_probabilities_sum_to_one(name, order, context):
    for model in (rung(name, order), rung(name, order).merged()):
        words = model.next_words(context)
        assert words.sum() == pytest.approx(1, abs=1e-12)
        assert words.is_monotonic_decreasing
        assert words.to_dict() == {w: model.probability(w, context) for w in model.vocabulary}
        np.testing.assert_allclose(model.backoff(context).sum(axis=1), words, atol=1e-14)


@every_model
@given(corpora)
def test_a_sentence_s_score_is_the_product_of_its_words(name, order, corpus):
    model = rung(name, order)
    products = [
        np.prod([model.probability(w, ["<s>", *s[:i]]) for i, w in enumerate([*s, "</s>"])])
        for s in corpus
    ]
    np.testing.assert_allclose(np.exp(model.log_prob(corpus)), products, rtol=1e-10)
    with np.errstate(divide="ignore"):
        expected = np.prod(products) ** (-1 / sum(len(s) + 1 for s in corpus))
    assert model.perplexity(corpus) == pytest.approx(expected)


def count_events(corpus, order):
    padded = [["<s>", *sentence, "</s>"] for sentence in corpus]
    return Counter(tuple(s[max(i - order, 0) : i]) for s in padded for i in range(2, len(s) + 1))


@given(corpora, st.integers(1, 4), st.sampled_from([0, 0.3, 5]), st.booleans())
def test_the_closed_forms(corpus, order, concentration, empirical):
    base = "empirical" if empirical else "uniform"
    model = from_counts(corpus, order, concentration, base, vocabulary=list("abcd"))
    assert model.vocabulary == ("</s>", *"abcd")
    counts, words = count_events(corpus, order), count_events(corpus, 1)
    for context in {gram[:-1] for gram in counts}:
        total = sum(n for gram, n in counts.items() if gram[:-1] == context)
        for word in model.vocabulary:
            prior = concentration * (words[word,] / words.total() if empirical else 1 / 5)
            expected = (counts[*context, word] + prior) / (total + concentration)
            assert model.probability(word, context) == pytest.approx(expected)


@pytest.mark.parametrize("base", ["uniform", "empirical"])
def test_the_default_concentration_is_the_posterior_mode(base):
    corpus = [sentence.split() for sentence in TEXT]
    counts, totals = count_events(corpus, 3), Counter()
    for gram, n in counts.items():
        totals[gram[:-1]] += n
    model = from_counts(corpus, 3, base=base)
    share, grid = model.next_words(["d", "d"]), np.geomspace(0.01, 100, 5000)
    evidence = sum(gammaln(grid) - gammaln(grid + n) for n in totals.values()) + sum(
        gammaln(grid * share[g[-1]] + n) - gammaln(grid * share[g[-1]]) for g, n in counts.items()
    )
    evidence -= (np.log(grid) - 1) ** 2 / 8
    best = from_counts(corpus, 3, grid[evidence.argmax()], base)
    np.testing.assert_allclose(model.log_prob(corpus), best.log_prob(corpus), rtol=1e-3)


@pytest.mark.filterwarnings("ignore:Every sentence has probability zero")
@every_model
@given(
    st.lists(
        st.dictionaries(
            st.sampled_from("abcdz"), st.floats(-3, 0) | st.floats(-30, 0), min_size=1, max_size=3
        ),
        max_size=6,
    ),
    st.booleans(),
)
def test_decode_matches_brute_force(name, order, candidates, acoustic):
    model = rung(name, order)
    everything = list(product(*candidates))
    scores = model.score(everything)
    totals = (scores["log_prob"] - scores["n_unknown"] * np.log(1e7)).to_numpy() + [
        acoustic * sum(map(dict.get, candidates, sentence)) for sentence in everything
    ]
    best = model.decode(candidates if acoustic else [list(words) for words in candidates])
    assert totals[everything.index(tuple(best))] == pytest.approx(totals.max())


@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("sampled", [True, False])
def test_decode_prefers_a_known_word_to_one_of_the_many_unknown(listed, sampled):
    text = ["the honest man", "a rare man", *(f"the w{i}" for i in range(50))]
    options = {"vocabulary": ["the", "a", "honest", "rare", "man", "<unk>"]} if listed else {}
    text = text if listed else [*text[:2], *["the <unk>"] * 50]
    model = from_counts(text, **options)
    if sampled:
        run = {"tune": 5, "draws": 6, "chains": 1, "random_seed": 1, "quiet": True}
        model = hz.language_model(pm.sample(model=hz.hdp_ngram(text, **options), **run))
    for word in ("honest", "rare"):
        assert model.decode([["the"], ["hnoest", word]]) == ["the", word]
        assert model.decode([["the"], ["<unk>", word]]) == ["the", "<unk>"]
    assert model.decode([["the"], {"honest": -30, "Zed": -1, "Z": -2}]) == ["the", "Zed"]


def test_decode_says_when_nothing_is_possible():
    with pytest.warns(RuntimeWarning, match="probability zero"):
        rung("likelihood", 3).decode([["d"], ["d", "c"]])


@pytest.mark.parametrize("name", ["empirical", "pitman-yor", "per-context"])
def test_generated_words_follow_the_model(name):
    model, rng = rung(name, 3), np.random.default_rng(0)
    exact = {}
    for first, p in model.next_words(["<s>", "a"]).items():
        after = {"</s>": 1} if first == "</s>" else model.next_words(["a", first])
        for second, q in after.items():
            exact[tuple(word for word in (first, second) if word != "</s>")] = np.log(p * q)
    draws = [tuple(model.generate(["a"], max_words=2, random_seed=rng)) for _ in range(20_000)]
    assert_frequencies(draws, exact)
    assert model.generate(random_seed=3) == model.generate(["<s>"], random_seed=3)


class Arpa:
    """A reader written from the format's definition."""

    def __init__(self, path):
        head, *sections, end = path.read_text("utf-8").strip().split("\n\n")
        assert (head.split()[0], end) == ("\\data\\", "\\end\\")
        self.order, self.entries = len(sections), {}
        for k, (size, section) in enumerate(zip(head.split("\n")[1:], sections, strict=True), 1):
            title, *lines = section.split("\n")
            assert (size, title) == (f"ngram {k}={len(lines)}", f"\\{k}-grams:")
            for fields in map(str.split, lines):
                backoff = float(fields[k + 1]) if fields[k + 1 :] else 0.0
                self.entries[tuple(fields[1 : k + 1])] = float(fields[0]), backoff

    def log10(self, gram):
        if gram in self.entries:
            return self.entries[gram][0]
        return self.entries.get(gram[:-1], (0, 0))[1] + self.log10(gram[1:])

    def score(self, sentence):
        words = [word if (word,) in self.entries else "<unk>" for word in sentence.split()]
        return sum(n * self.log10(gram) for gram, n in count_events([words], self.order).items())


@pytest.mark.parametrize("reader", ["ours", "kenlm"])
@every_model
def test_an_arpa_reader_scores_as_we_do(name, order, reader, tmp_path):
    model, path = rung(name, order), tmp_path / "model.arpa"
    model.to_arpa(path)
    if reader == "kenlm" and not 2 <= order <= 6:
        pytest.skip("KenLM reads orders 2 to 6")
    loaded = Arpa(path) if reader == "ours" else pytest.importorskip("kenlm").Model(str(path))
    text = [*TEXT, *(" ".join(words) for n in (1, 4) for words in product("abcz", repeat=n))]
    expected = model.merged().score(text)["log_prob"] / np.log(10)
    found = np.array([loaded.score(sentence) for sentence in text])
    np.testing.assert_allclose(np.where(found < -90, -np.inf, found), expected, atol=1e-5)


def test_white_space_in_a_token_survives_export(tmp_path):
    model = from_counts(["é b\t%"], 2, 1.0, unit="character")
    assert model.vocabulary == ("</s>", "é", " ", "b", "\t", "%", "<unk>")
    model.to_arpa(tmp_path / "model.arpa")
    found = Arpa(tmp_path / "model.arpa").score("é %20 b %09 %") * np.log(10)
    assert found == pytest.approx(model.log_prob(["é b\t%"])[0], abs=1e-5)
    with pytest.raises(ValueError, match="both be written 'a%20b'"):
        from_counts([["a b", "a%20b"]]).to_arpa(tmp_path / "other.arpa")


def test_the_unknown_word_in_capitals_stays_another_word_in_an_export(tmp_path):
    model = from_counts(["<UNK> <UNK> <unk>"], 2, 1.0)
    model.to_arpa(tmp_path / "model.arpa")
    loaded = Arpa(tmp_path / "model.arpa")
    assert ("<UNK>",) not in loaded.entries
    found = loaded.score("%3CUNK%3E <unk>") * np.log(10)
    assert found == pytest.approx(model.log_prob(["<UNK> <unk>"])[0], abs=1e-5)


@pytest.mark.parametrize("name", RUNGS[1:])
def test_unknown_words_are_scored_and_counted(name):
    model = rung(name, 3)
    with pytest.warns(UnknownWordWarning, match="2 of 6 tokens"):
        assert np.isfinite(model.perplexity(["z q a", "b"]))
    table = model.score(pd.Series(["z q a", "b"], index=["x", "y"]))
    assert table["n_unknown"].to_dict() == {"x": 2, "y": 0}
    assert table["log_prob"]["x"] == model.log_prob(["<unk> <unk> a"])[0]


def test_a_closed_vocabulary_refuses_other_words_unless_it_has_a_symbol_for_them():
    closed = from_counts(["a b"], 2, 1.0, vocabulary={"b", "a", "</s>"})
    assert closed.vocabulary == ("</s>", "a", "b")
    assert closed.next_words(["z"]).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="Sentence 1 holds 'z', which is not in `vocabulary`"):
        closed.log_prob(["a", "b z"])
    with pytest.warns(UnknownWordWarning, match="'q' is unknown"):
        assert from_counts(["a z"], 2, 0, vocabulary=["a", "<unk>"]).probability("q", ["a"]) == 1


SPLIT = [sentence.split() for sentence in TEXT]


@pytest.mark.parametrize(
    "make",
    [
        lambda: SPLIT,
        lambda: (iter(sentence) for sentence in SPLIT),
        lambda: [np.array(sentence, str) for sentence in SPLIT],
        lambda: [f" {sentence.replace(' ', '  ')}\r\n" for sentence in TEXT],
        lambda: np.array(TEXT),
        lambda: pd.Series(TEXT, index=range(7, 0, -1), dtype="string"),
        lambda: pd.Series(TEXT, dtype="category"),
        lambda: pl.Series(SPLIT),
        lambda: pl.Series(TEXT).to_arrow(),
    ],
)
def test_text_is_read_alike_however_it_is_held(make):
    expected = rung("uniform", 3).log_prob(TEXT)
    np.testing.assert_array_equal(from_counts(make(), 3, 1.5).log_prob(make()), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b", "Put a single sentence in a list"),
        (pd.DataFrame({"text": TEXT}), "one of its columns"),
        (pd.Series(["a", None]), "Sentence 1 must be a string or a list"),
        (["a", b"b"], "Sentence 1 must be a string or a list"),
        (["a", "b </s>"], "Sentence 1 holds '</s>'"),
        (["<s> a"], "Sentence 0 holds '<s>'"),
        ([["a"], ["b", 3]], "Sentence 1 holds 3"),
        ([["a", ""]], "Sentence 0 holds ''"),
        ([[["a"]]], "must be strings"),
    ],
)
def test_bad_text_is_refused_in_training_and_in_scoring(text, message):
    for function in (from_counts, rung("uniform", 3).log_prob):
        with pytest.raises(ValueError, match=message):
            function(text)


@pytest.mark.parametrize(
    ("candidates", "message"),
    [
        (["a", "b"], "Position 0 of `candidates` must be a list"),
        ([["a"], []], "Position 1 of `candidates` must be a list"),
        ([{"a": np.nan}], "gives 'a' the score nan"),
        ([["</s>"]], "Leave it out"),
    ],
)
def test_bad_candidates_are_refused(candidates, message):
    with pytest.raises(ValueError, match=message):
        rung("uniform", 3).decode(candidates)
