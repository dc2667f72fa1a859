"""What the defaults find in corpora whose topics are known, and the results and plots of it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from gensim.corpora import Dictionary
from gensim.models import CoherenceModel

import hdpzoo as hz
from hdpzoo.data import memory
from hdpzoo.models.topics import start
from hdpzoo.models.topics.kept import read_state
from tests.saved import cases

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered:RuntimeWarning")


def sample(documents, draws=300, **options):
    model = hz.hdp_topics(documents, **options)
    return pm.sample(draws, tune=draws, model=model, cores=1, random_seed=1, quiet=True)


def three_sets(filler=0.0, seed=0):
    rng = np.random.default_rng(seed)

    def word(letter):
        return f"f{rng.integers(10)}" if rng.random() < filler else f"{letter}{rng.integers(20)}"

    return [[word("abc"[row % 3]) for _ in range(50)] for row in range(90)]


def bars(seed):
    rng, grid = np.random.default_rng(seed), np.arange(25).reshape(5, 5)
    topics = np.array([np.isin(np.arange(25), bar) / 5 for bar in (*grid, *grid.T)])
    return topics, rng.multinomial(60, rng.dirichlet(np.full(10, 0.5), 200) @ topics)


@pytest.fixture(scope="module")
def sets():
    texts = pd.Series([" ".join(words) for words in three_sets()], range(1990, 1900, -1))
    return sample(texts.rename_axis("year"))


@pytest.fixture(scope="module")
def bars_fit():
    return sample(bars(0)[1], vocabulary=[f"${i}$" for i in range(25)])


def test_three_sets_give_three_solid_topics(sets):
    table = hz.topic_reliability(sets)
    assert table["share"][:3].sum() > 0.95
    assert table["recurrence"][:3].tolist() == [1, 1, 1]
    assert table["documents"][:3].tolist() == [30, 30, 30]
    letters = hz.top_words(sets, 20)[:3].map(lambda word: word[0])
    assert sorted("".join(row) for row in letters.to_numpy()) == ["a" * 20, "b" * 20, "c" * 20]
    assert not sets.sample_stats["truncation_binds"].any()
    assert np.isfinite(sets.posterior["weights"]).all()


def test_shared_filler_words_do_not_hide_the_sets():
    best = hz.document_topics(sample(three_sets(filler=0.3))).idxmax(axis=1).to_numpy()
    assert len(set(best[:3])) == 3
    assert (best.reshape(30, 3) == best[:3]).all()


def test_a_large_corpus_starts_from_the_topics_of_an_excerpt(monkeypatch):
    monkeypatch.setattr(start, "FEWEST_TOKENS", 4500)
    monkeypatch.setattr(start, "FEWEST_DOCUMENTS", 1)
    documents = [[*words, f"rare{i}"] for i, words in enumerate(three_sets() * 5)]
    model = hz.hdp_topics([*documents, []], smoothing=0.1)
    options = {"crf_gibbs": {"sweeps": 1}, "random_seed": 1, "quiet": True}
    shares = hz.document_topics(pm.sample(1, tune=0, chains=1, model=model, **options))
    by_set = shares[:-1].groupby(np.arange(450) % 3).mean()
    assert (by_set.max() / by_set.sum())[:3].min() > 0.9


def test_new_documents(sets):
    half = " ".join(f"A{i}, b{i}." for i in range(20))
    with pytest.warns(hz.UnknownWordWarning, match=r"'y' has no word.*\(2 of 3"):
        shares = hz.document_topics(sets, pd.Series([half, "unheard words", ""], ["x", "y", "z"]))
    assert shares.index.tolist() == ["x", "y", "z"]
    assert shares.columns.equals(hz.topics(sets).index)
    np.testing.assert_allclose(shares.loc["x"].nlargest(2), 0.5, atol=0.15)
    prior = hz.topic_states(sets)[5][1][:-1]
    np.testing.assert_allclose(shares.loc[["y", "z"]], [prior / prior.sum()] * 2)


@pytest.mark.parametrize("result", [hz.document_topics, hz.perplexity, hz.coherence])
def test_a_new_text_with_no_known_word_warns_at_the_users_line(sets, result):
    with pytest.warns(hz.UnknownWordWarning, match="Document 1 has no word") as caught:
        result(sets, ["a1 a2", "unheard words"])
    assert caught[0].filename == __file__


def test_the_saved_tokenizer_reads_new_text(tmp_path):
    documents = [["e-mail", "mail"], ["covid-19", "e-mail"]]
    sample(documents, draws=6, stop_words=["E-mail"]).to_netcdf(tmp_path / "topics.nc")
    idata = xr.load_datatree(tmp_path / "topics.nc")
    with pytest.warns(hz.UnknownWordWarning, match=r"Document 1 has no word.*\(1 of 2"):
        hz.document_topics(idata, ["COVID-19!", "An e-mail."])


def test_training_documents_keep_their_index(sets):
    shares = hz.document_topics(sets)
    assert shares.index.equals(pd.RangeIndex(1990, 1900, -1))
    for (topic, _), row in hz.typical_documents(sets).loc[:2].iterrows():
        assert shares.loc[row["document"], topic] == pytest.approx(row["share"], abs=0.01)
        assert row["share"] > 0.95


def test_the_ten_bars_are_found_and_told_from_noise(bars_fit):
    truth = {frozenset(f"${i}$" for i in np.flatnonzero(bar)) for bar in bars(0)[0]}
    assert {frozenset(row) for row in hz.top_words(bars_fit, 5)[:10].to_numpy()} == truth
    table = hz.topic_reliability(bars_fit)
    assert table["tokens"].is_monotonic_decreasing
    assert table["other_chains"][:10].min() > 0.9
    assert not table["other_chains"][10:].mean() > 0.7


def test_perplexity_is_that_of_the_true_topics(sets):
    assert hz.perplexity(sets, three_sets(seed=1)) == pytest.approx(20, rel=0.02)
    with pytest.raises(ValueError, match="at least two words"):
        hz.perplexity(sets, ["a1 unknown"])


def test_coherence_is_gensims_npmi_over_whole_documents(bars_fit):
    vocabulary = hz.topics(bars_fit).columns.to_numpy()
    texts = [np.repeat(vocabulary, counts).tolist() for counts in bars(0)[1]]
    theirs = CoherenceModel(
        topics=hz.top_words(bars_fit, 6).to_numpy().tolist(),
        texts=texts,
        dictionary=Dictionary(texts),
        coherence="c_npmi",
        window_size=1000,
        processes=1,
    )
    expected = theirs.get_coherence_per_topic()
    np.testing.assert_allclose(hz.coherence(bars_fit, n=6), expected, atol=1e-9)
    np.testing.assert_allclose(hz.coherence(bars_fit, texts, n=6), expected, atol=1e-9)


def test_an_empty_document_keeps_its_row():
    idata = sample([["a"] * 5, [], ["b"] * 5], draws=20, smoothing=0.01, group_concentration=0.1)
    shares, topics = hz.document_topics(idata), hz.topics(idata)
    assert shares.index.tolist() == [0, 1, 2]
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert (shares @ topics).loc[[0, 2]].idxmax(axis=1).tolist() == ["a", "b"]


def test_a_truncation_that_binds_is_reported_and_loses_no_topic():
    idata = sample(three_sets(), draws=50, truncation=2)
    with pytest.warns((hz.TruncationWarning, hz.ConvergenceWarning)) as caught:
        hz.summary(idata)
    assert "Use truncation=" in str(caught[0].message)
    assert len(hz.topics(idata)) >= 3


def test_the_trace_is_small_and_survives_netcdf(tmp_path):
    idata = sample(three_sets(), draws=30, truncation=2000)
    assert idata.posterior["weights"].dtype == np.float32
    assert "sticks" not in idata.posterior
    assert idata.posterior["seating"].shape == (2, 30, 1)
    idata.to_netcdf(tmp_path / "topics.nc")
    loaded = xr.open_datatree(tmp_path / "topics.nc")
    for result in (hz.topics, hz.document_topics, hz.topic_reliability):
        pd.testing.assert_frame_equal(result(loaded), result(idata))


def test_what_needs_every_seating_is_refused():
    with hz.hdp_topics([["a", "b"], ["b"]]):
        idata = pm.sample(5, tune=0, chains=1, quiet=True)
        with pytest.raises(ValueError, match=r"hz\.perplexity"):
            pm.sample_posterior_predictive(idata, progressbar=False)
        with pytest.raises(ValueError, match=r"compute_log_likelihood.*hz\.perplexity"):
            pm.compute_log_likelihood(idata, progressbar=False)


def test_a_continued_chain_starts_as_well_fitted_as_it_ended(bars_fit):
    model = hz.hdp_topics(bars(0)[1], vocabulary=[f"${i}$" for i in range(25)])
    options = {"cores": 1, "quiet": True, "random_seed": 0, "crf_gibbs": {"sweeps": 1}}
    logp = hz.resume(bars_fit, model, draws=2, **options).sample_stats["partition_logp"].values
    assert (np.abs(logp[:, -2] - logp[:, :-2].mean()) < 5 * logp[:, :-2].std()).all()


def test_a_result_of_0_2_0_goes_on_only_if_its_tokens_are_the_same():
    idata = xr.load_datatree(Path(cases.__file__).parent / "0.2.0" / "topics_of_strings.nc")
    options = {"draws": 2, "cores": 1, "quiet": True, "random_seed": 0}
    assert hz.resume(idata, hz.hdp_topics(cases.TEXTS), **options).posterior.sizes["draw"] == 32
    with pytest.raises(ValueError, match="cannot be continued"):
        hz.resume(idata, hz.hdp_topics(cases.TEXTS, stop_words=None), **options)


@pytest.mark.parametrize(
    "damage",
    [
        {"labels": np.int16([0, 1])},
        {"labels": np.int16([0, 2, 1])},
        {"labels": np.int16([0, -1, 1])},
        {"labels": np.int16([1, 1, 1])},
        {"labels": np.int64([0, 0, 1])},
        {"weights": np.array([0.5, np.nan, 0.1])},
        {"weights": np.array([0.9, 0.0, 0.1])},
        {"weights": np.array([[0.5, 0.4, 0.1]])},
        {"hyperparameters": np.array([1.0, np.inf, 1.0])},
        {"hyperparameters": np.array([1.0, 1.0, 0.0])},
        {"hyperparameters": np.array(["a", "b", "c"])},
    ],
)
def test_a_damaged_state_is_refused(damage):
    sound = {
        "labels": np.int16([0, 0, 1]),
        "weights": np.float32([0.5, 0.4, 0.1]),
        "hyperparameters": np.ones(3),
    }
    assert read_state(sound, 3).labels.tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="do not belong"):
        read_state(sound | damage, 3)


def test_a_corpus_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 10**9)
    with pytest.raises(ValueError, match=r"needs about .*B of memory.*drop common words"):
        hz.hdp_topics(np.full((10, 10), 10**6))


def test_plot_topics_shows_each_topics_words_as_text(bars_fit):
    panels = hz.plot_topics(bars_fit, topics=[3, 0], n=5).viz["plot"].values
    for axes, topic in zip(panels, [3, 0], strict=True):
        labels = [label.get_text().replace("\\", "") for label in axes.get_yticklabels()]
        assert labels == hz.top_words(bars_fit, 5).loc[topic].tolist()
        widths = [bar.get_width() for bar in axes.patches]
        np.testing.assert_allclose(widths, hz.topics(bars_fit).loc[topic, labels])
    with pytest.raises(ValueError, match="`topics` must list"):
        hz.plot_topics(bars_fit, topics=[999])


def test_plot_document_topics_shows_the_proportions(sets):
    shares = hz.document_topics(sets)
    [axes] = hz.plot_document_topics(sets).viz["plot"].values
    np.testing.assert_allclose(axes.patches[0].get_data().values, shares[0])
    axes = hz.plot_document_topics(sets, covariate=shares.index).viz["plot"].values[1]
    np.testing.assert_allclose(axes.collections[0].get_offsets(), np.c_[shares.index, shares[1]])
    axes = hz.plot_document_topics(sets, covariate=list("abc") * 30).viz["plot"].values[0]
    means = [segment[0, 1] for segment in axes.collections[1].get_segments()]
    np.testing.assert_allclose(sorted(means), [0, 0, 1], atol=0.02)
    with pytest.raises(ValueError, match="another index"):
        hz.plot_document_topics(sets, covariate=shares[0].sort_index())


def test_a_tiny_corpus_finds_its_topics_within_a_short_warm_up():
    model = hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10)
    options = {"draws": 20, "tune": 100, "chains": 20, "crf_gibbs": {"sweeps": 1}}
    idata = pm.sample(model=model, cores=1, random_seed=0, quiet=True, **options)
    assert idata.sample_stats["n_clusters"].max() < 8
