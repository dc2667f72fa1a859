from collections import Counter

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import hdpzoo as hz
from hdpzoo.data import memory
from hdpzoo.models.ngram import corpus
from hdpzoo.models.ngram.franchise import build_franchise
from hdpzoo.models.ngram.states import read_state
from hdpzoo.stats.fit import Fit
from hdpzoo.stats.snapshots import read_snapshots
from tests.models.ngram import reference
from tests.proofs import assert_means

FOUR = ["they lost their way", "there they were", "their way is $5$ there", "they were lost"]
RUN = {"cores": 1, "quiet": True, "random_seed": 1, "compute_convergence_checks": False}
QUICK = RUN | {"tune": 5, "draws": 10, "chains": 1}


@pytest.fixture(scope="module")
def idata():
    return pm.sample(model=hz.hdp_ngram(FOUR), **RUN)


def test_a_default_run_converges_and_decodes(idata, recwarn):
    rows = [f"{name}[{k}]" for name in ("concentration", "discount") for k in range(3)]
    assert list(hz.summary(idata).index) == [
        "mean_log_density",
        "n_clusters",
        "partition_logp",
        *rows,
    ]
    assert not recwarn.list
    model = hz.language_model(idata)
    assert model.n_states == 40
    assert model.decode([["they"], ["lost"], ["there", "their"], ["way"]]) == FOUR[0].split()


def test_the_model_is_the_mean_of_its_states():
    idata = pm.sample(model=hz.hdp_ngram(FOUR), **QUICK)
    pieces = [idata.sel(draw=[i]) for i in range(3)]
    each = [hz.language_model(piece).next_words(["they"]).sort_index() for piece in pieces]
    together = hz.language_model(idata.sel(draw=[0, 1, 2]))
    np.testing.assert_allclose(together.next_words(["they"]).sort_index(), np.mean(each, axis=0))
    assert np.ptp(each, axis=0).min() > 0


@pytest.mark.parametrize("owner", ["ours", "another step"])
def test_a_learned_concentration_has_its_exact_posterior(owner):
    grid, tokens = np.linspace(0.02, 16, 400), [1, 1, 1, 1, 0]
    logs, tables = [], []
    for seating, ways in reference.seatings(Counter(reference.events(tokens, 1)), 1):
        each = [reference.log_probability(seating, 2, lambda u, c=c: c, [0.2]) for c in grid]
        logs.append(np.log(ways) + each + stats.gamma.logpdf(grid, 2))
        tables.append(sum(map(len, seating.values())))
    expected = softmax(logsumexp(logs, axis=0)) @ grid, softmax(logsumexp(logs, axis=1)) @ tables
    with pm.Model():
        prior = pm.Gamma.dist(2, 1) if owner == "ours" else pm.Gamma("c", 2, 1)
        hz.hdp_ngram(["a a a a"], order=1, vocabulary=["a"], concentration=prior, discount=0.2)
        idata = pm.sample(4000, tune=50, chains=1, **RUN)
    found = idata.posterior["concentration"][0, :, 0], idata.sample_stats["n_clusters"][0]
    assert_means(np.transpose(found), expected)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (FOUR * 100, {}),
        (FOUR * 100, {"discount": 0}),
        (FOUR, {"unit": "character"}),
        (FOUR, {"order": 12, "concentration": "per_context"}),
        (["a"], {"concentration": [1.0, 2.0, 3.0]}),
    ],
)
def test_awkward_corpora_fit(text, options):
    model = hz.language_model(pm.sample(model=hz.hdp_ngram(text, **options), **QUICK))
    assert 1 < model.perplexity(text) < len(model.vocabulary)
    for context in (["<s>"], ["they", "were"], ["t", "h"]):
        assert model.next_words(context).sum() == pytest.approx(1)


def test_the_trace_holds_only_the_shared_prior_of_the_contexts():
    idata = pm.sample(model=hz.hdp_ngram(FOUR, concentration="per_context"), **QUICK)
    sizes = {name: values[0, 0].size for name, values in idata.posterior.items()}
    assert sizes == {"concentration": 3, "concentration_spread": 3, "discount": 3, "seating": 1}


def test_chains_start_apart_unless_told_where():
    model = hz.hdp_ngram(FOUR * 300, concentration=1.0, discount=0.5)

    def starts(**options):
        step = hz.CRFGibbs(model=model, **options)
        for rng in np.random.default_rng(0).spawn(2):
            step.setup_chain(rng, 1, 1)
            yield step._bindings[0].sampler.chain.state.franchise.dishes["tables"].sum()

    many, few = starts()
    assert many > 5 * few
    assert list(starts(initial_clusters=900)) == pytest.approx([900, 900], abs=5)


def test_what_the_graph_cannot_do_is_refused(idata):
    model = hz.hdp_ngram(FOUR)
    with pytest.raises(ValueError, match=r"language_model\(idata\).generate"):
        pm.sample_posterior_predictive(idata, model=model, progressbar=False)
    with pytest.raises(ValueError, match=r"language_model\(idata\).generate"):
        pm.sample_prior_predictive(2, model=model)
    other = np.roll(idata.observed_data["words"].values, 5)
    with pytest.raises(ValueError, match="cannot be replaced"):
        pm.sample(model=pm.observe(model, {"words": other}), **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sentences": []}, "`sentences` holds no words"),
        ({"sentences": ["", " "]}, "`sentences` holds no words"),
        ({"order": 0}, "`order`"),
        ({"order": 33}, "`order` must be at most 32"),
        ({"concentration": -1}, "`concentration`"),
        ({"concentration": "each"}, "`concentration`"),
        ({"discount": 1}, "`discount`"),
        ({"unit": "letter"}, "`unit`"),
        ({"vocabulary": ["they", "they"]}, "`vocabulary` holds 'they' twice"),
        ({"vocabulary": ["they"]}, "Sentence 0 holds 'lost'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        hz.hdp_ngram(**{"sentences": FOUR} | options)


def test_a_corpus_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(corpus, "MAX_NGRAMS", 30)
    with pytest.raises(ValueError, match="19 tokens, and at order 3 the limit is 10"):
        hz.hdp_ngram(FOUR)


def test_work_that_cannot_fit_in_memory_is_refused(idata, monkeypatch):
    monkeypatch.setattr(memory, "_SMALL", 0)
    monkeypatch.setattr(memory, "free_memory", lambda: 100)
    with pytest.raises(ValueError, match=r"n-grams needs about .* lower `order`"):
        hz.hdp_ngram(FOUR)
    monkeypatch.setattr(memory, "free_memory", lambda: 5000)
    with pytest.raises(ValueError, match=r"40 states needs about .* Lower `n_states`"):
        hz.language_model(idata)
    assert hz.language_model(idata, n_states=1).n_states == 1


def test_a_damaged_result_is_refused(idata):
    damaged = idata.copy(deep=True)
    damaged.observed_data["words"].values[0, 0] = 99
    with pytest.raises(ValueError, match="does not fit the vocabulary"):
        hz.language_model(damaged)
    fit = Fit(idata)
    trie = corpus.index_corpus(fit.constant("words").ravel()[:19], len(fit.spec["vocabulary"]), 3)
    arrays = read_snapshots(fit, 1)[0].arrays()
    for change in ({"rare": arrays["rare"] + 9}, {"discount": np.ones(3)}, {"rare": np.ones(1)}):
        with pytest.raises(ValueError, match="kept state does not fit"):
            read_state(build_franchise(trie), arrays | change)


def test_the_plot_stacks_each_word_s_shares(idata):
    context = ["is", "$5$"]
    axes = hz.plot_backoff(idata, context, n=4).viz["plot"].values.item()
    axes.figure.canvas.draw()
    words = hz.language_model(idata).next_words(context, n=4)
    assert [label.get_text() for label in axes.get_yticklabels()] == list(words.index)
    ends = [bar.get_x() + bar.get_width() for bar in axes.containers[-1]]
    np.testing.assert_allclose(ends, words)
    assert axes.get_title("left") == r'Next word after "is \$5\$"'
    assert len(axes.containers) == 4
