"""How good a sampled topic model is: its topics' reliability and coherence, and its fit."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.random import Generator
from scipy import sparse

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.data.documents import Corpus
from hdpzoo.models.topics.layout import document_of
from hdpzoo.models.topics.lists import BLANK, counted_lists, document_rows
from hdpzoo.models.topics.states import State, TopicFit
from hdpzoo.progress import shows_progress
from hdpzoo.stats.answers import CLUSTERS, DENSITY, reports

RECURRING = 0.7  # the similarity at which another state is said to hold the same topic
BATCH = 512  # topics that are compared with all of another state's at once
NPMI_EPSILON = 1e-12


@shows_progress
def topic_reliability(idata: xr.DataTree, *, name: str | None = None) -> pd.DataFrame:
    """How closely each topic recurs in the other kept states.

    Two topics with word counts a and b have similarity 2·a·b / (a·a + b·b): 1 if they are the same,
    and less as their words or their sizes differ. Each state's most similar topic is taken.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.

    Returns
    -------
    DataFrame
        For each row of `topics`: its `tokens`, their `share` of the corpus, the number of
        `documents` that they are in, the mean similarity in the `same_chain` and in `other_chains`,
        and `recurrence`: the share of the other chains' states (with one chain, of its own other
        states) in which the similarity is at least 0.7. A solid topic has a recurrence near 1.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> solid = hz.topic_reliability(idata).query("recurrence > 0.8")
    """
    fit = TopicFit(idata, name, "topic_reliability")
    state = fit.state()
    rows = document_rows(fit.tokens.words, fit.tokens.starts)
    listed = counted_lists(rows, state.labels.view(np.uint16), state.n_topics).topics
    sizes = {
        "tokens": state.sizes[:-1],
        "share": state.sizes[:-1] / state.labels.size,
        "documents": np.bincount(listed[listed != BLANK]),
    }
    return pd.DataFrame(sizes, state.largest()).join(recurrences(fit, state.counts[:-1]))


def recurrences(fit: TopicFit, counts: sparse.csr_array) -> pd.DataFrame:
    """How closely topics of the reference state, with these word counts, recur in the others."""
    others = [kept for kept in fit.snapshots if kept is not fit.reference]
    rows = [_best_similarity(counts, fit.state(kept).counts[:-1]) for kept in others]
    similarity = pd.DataFrame(rows, columns=range(counts.shape[0]), dtype=float)
    near = np.array([kept.chain == fit.reference.chain for kept in others], dtype=bool)
    judges = similarity if near.all() else similarity.loc[~near]
    return pd.DataFrame(
        {
            "same_chain": similarity.loc[near].mean(),
            "other_chains": similarity.loc[~near].mean(),
            "recurrence": (judges >= RECURRING).mean(),
        }
    )


def _best_similarity(ours: sparse.csr_array, theirs: sparse.csr_array) -> np.ndarray:
    our_norms, their_norms = (ours * ours).sum(axis=1), (theirs * theirs).sum(axis=1)
    by_word, best = theirs.T.tocsr(), np.empty(our_norms.size)
    for first in range(0, best.size, BATCH):
        rows = slice(first, first + BATCH)
        products = (ours[rows] @ by_word).toarray()
        best[rows] = 2 * (products / (our_norms[rows, None] + their_norms)).max(axis=1)
    return best


@reports(DENSITY)
def perplexity(
    idata: xr.DataTree,
    documents: Any,
    *,
    name: str | None = None,
    random_seed: Seed = 0,
) -> float:
    """Held-out perplexity, by document completion. Lower is better.

    Each document is shuffled and cut in two. Its proportions are inferred from the first half, and
    the probability of each token in the second is averaged over the kept states.

    Parameters
    ----------
    idata : DataTree
    documents : strings, token lists or a matrix of counts
        Documents that the model was not trained on. Unknown words are left out.
    name : str, optional
        The model, if `idata` holds several.
    random_seed : int or Generator
        For the cut and the inference. Compare models under one seed, with one vocabulary.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> hz.perplexity(idata, ["cats nap and purr, cats nap"]) < 7
    True
    """
    fit = TopicFit(idata, name, "perplexity")
    states, corpus = map(fit.state, fit.snapshots), fit.read(documents)
    return completion_perplexity(states, corpus, np.random.default_rng(random_seed))


def completion_perplexity(states: Iterable[State], corpus: Corpus, rng: Generator) -> float:
    """The perplexity of a random half of each document, given the other half."""
    ends, n_hidden = np.cumsum(corpus.lengths), corpus.lengths // 2
    if not n_hidden.any():
        raise ValueError(
            "`documents` needs a document with at least two words that the model knows."
        )
    words = np.concatenate([rng.permutation(part) for part in np.split(corpus.words, ends[:-1])])
    hides = np.arange(words.size) >= np.repeat(ends - n_hidden, corpus.lengths)
    seen = corpus._replace(words=words[~hides], lengths=corpus.lengths - n_hidden)
    hidden = corpus._replace(words=words[hides], lengths=n_hidden)
    total, n_states = np.zeros(hidden.words.size), 0
    for state in states:
        total, n_states = total + state.complete(seen, hidden, rng), n_states + 1
    return float(np.exp(-np.log(total / n_states).mean()))


@reports(CLUSTERS)
def coherence(
    idata: xr.DataTree, documents: Any = None, *, n: int = 10, name: str | None = None
) -> pd.Series:
    """How much each topic's top words go together, from −1 (never) through 0 (chance) to 1.

    It is the mean, over pairs of the words, of the normalised pointwise mutual information of their
    being in a document. A pair that is in every document, or has a word that is in none, scores 0.

    Parameters
    ----------
    idata : DataTree
    documents : strings, token lists or a matrix of counts, optional
        The documents to count in; by default, the training set.
    n : int
        Words per topic.
    name : str, optional
        The model, if `idata` holds several.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> bool(hz.coherence(idata, n=3)[0] > 0)
    True
    """
    fit = TopicFit(idata, name, "coherence")
    words, starts = fit.tokens.words, fit.tokens.starts
    if documents is not None:
        corpus = fit.read(documents)
        words, starts = corpus.words, np.r_[0, np.cumsum(corpus.lengths)]
    shape = (len(fit.vocabulary), starts.size - 1)
    present = sparse.csr_array((np.ones(words.size, bool), (words, document_of(starts))), shape)
    present = present.astype(np.int32)
    scores = []
    for top in fit.state().top_words(whole_number("n", n, 2)):
        rows = present[top]
        both = (rows @ rows.T).toarray() / shape[1]
        i, j = np.triu_indices(top.size, 1)
        joint, chance = both[i, j], both[i, i] * both[j, j]
        defined = (chance > 0) & (joint < 1)
        log_joint = np.log(joint[defined] + NPMI_EPSILON)
        scores.append((np.log(chance[defined]) / log_joint - 1).sum() / max(i.size, 1))
    return pd.Series(scores, name="coherence").rename_axis("topic")
