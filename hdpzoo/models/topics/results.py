"""What a sampled topic model says, from the `DataTree` alone.

Topics differ from state to state, so the tables all describe one: the last that the first chain
kept. `topic_reliability` compares it with the others, and `perplexity` averages over all.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from hdpzoo.data.arguments import whole_number
from hdpzoo.models.topics.layout import document_of
from hdpzoo.models.topics.states import State, TopicFit, TopicStates, completion_perplexity
from hdpzoo.stats.clusters import Seed

RECURRING = 0.7  # the similarity at which another state is said to hold the same topic
MAX_CELLS = 500_000_000  # in a dense table, which is 4 GB
EXTRA_LENGTH = 10
NPMI_EPSILON = 1e-12


def topics(idata: xr.DataTree, *, n: int | None = None, name: str | None = None) -> pd.DataFrame:
    """The probability of each word in each topic.

    Parameters
    ----------
    idata : DataTree
    n : int, optional
        Only the largest `n` topics.
    name : str, optional
        The model, if `idata` holds several.

    Returns
    -------
    DataFrame
        A row for each topic, largest first, and a column for each word. Rows sum to one.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> hz.topics(idata).columns.tolist()
    ['bonds', 'cats', 'fall', 'nap', 'purr', 'rally', 'stocks']
    """
    fit = TopicFit(idata, name, "topics")
    state = fit.state()
    index = _largest(state, n, len(fit.vocabulary))
    return pd.DataFrame(state.topics(len(index)), index, fit.vocabulary, copy=False)


def top_words(idata: xr.DataTree, n: int = 10, *, name: str | None = None) -> pd.DataFrame:
    """The likeliest words of each topic.

    Parameters
    ----------
    idata : DataTree
    n : int
        Words per topic. Equally likely ones come in order of their frequency in the corpus, so a
        topic of fewer than `n` distinct words ends with the corpus's commonest.
    name : str, optional
        The model, if `idata` holds several.

    Returns
    -------
    DataFrame
        A row for each topic, largest first, and a column for each rank.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> hz.top_words(idata, n=3).shape[1]
    3
    """
    fit = TopicFit(idata, name, "top_words")
    ranked = fit.state().top_words(whole_number("n", n))
    table = pd.DataFrame(fit.vocabulary.to_numpy()[ranked])
    return table.rename_axis(index="topic", columns="rank")


def document_topics(
    idata: xr.DataTree,
    documents: Any = None,
    *,
    n: int | None = None,
    name: str | None = None,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """The mean topic proportions of each document.

    Parameters
    ----------
    idata : DataTree
    documents : strings, token lists or a matrix of counts, optional
        New documents; by default, the training set. Unknown words are left out, and a document with
        no other gets the prior proportions.
    n : int, optional
        Only the largest `n` topics.
    name : str, optional
        The model, if `idata` holds several.
    random_seed : int or Generator
        For the Gibbs sampling of each document's proportions.

    Returns
    -------
    DataFrame
        A row for each document, under its own label, and a column for each row of `topics`. Without
        `n`, rows sum to one.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> hz.document_topics(idata, {"pets": "Cats nap."}).index.tolist()
    ['pets']
    """
    fit = TopicFit(idata, name, "document_topics")
    corpus = None if documents is None else fit.read(documents)
    state, index = fit.state(), fit.index if corpus is None else corpus.labels
    columns = _largest(state, n, len(index))
    proportions = np.empty((len(index), len(columns)))
    for rows, counts in state.expected_counts(corpus, np.random.default_rng(random_seed)):
        counts = (counts + state.prior)[:, :-1]
        proportions[rows] = counts[:, : len(columns)] / counts.sum(axis=1, keepdims=True)
    return pd.DataFrame(proportions, index, columns, copy=False)


def typical_documents(
    idata: xr.DataTree,
    n: int = 3,
    *,
    name: str | None = None,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """The training documents that each topic fills most.

    Ranks count each document as ten tokens longer than it is, so that a very short one does not
    win by chance.

    Parameters
    ----------
    idata : DataTree
    n : int
        Documents per topic.
    name : str, optional
        The model, if `idata` holds several.
    random_seed : int or Generator
        For the Gibbs sampling of each document's proportions.

    Returns
    -------
    DataFrame
        Indexed by topic and rank, with the `document`'s label and the `share` of its tokens. A
        topic that is in fewer than `n` documents has fewer rows.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> hz.typical_documents(idata, n=2).loc[0].columns.tolist()
    ['document', 'share']
    """
    n = whole_number("n", n)
    fit = TopicFit(idata, name, "typical_documents")
    state, lengths = fit.state(), np.diff(fit.tokens.starts)
    batches = state.expected_counts(None, np.random.default_rng(random_seed))
    # Less than half a token is only the sampler passing through.
    cells = sparse.vstack([sparse.coo_array(c[:, :-1] * (c[:, :-1] >= 0.5)) for _, c in batches])
    score = cells.data / (lengths[cells.row] + EXTRA_LENGTH)
    table = pd.DataFrame(
        {"topic": cells.col, "document": cells.row, "share": cells.data / lengths[cells.row]}
    )
    table = table.iloc[np.lexsort((-score, cells.col))].groupby("topic").head(n)
    table["rank"] = table.groupby("topic").cumcount()
    table["document"] = fit.index.to_flat_index()[table["document"].to_numpy()]
    return table.set_index(["topic", "rank"])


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
    others = [kept for kept in fit.snapshots if kept is not fit.reference]
    similarity = pd.DataFrame(
        [_best_similarity(state, fit.state(kept)) for kept in others],
        columns=_largest(state),
        dtype=float,
    )
    near = np.array([kept.chain == fit.reference.chain for kept in others], dtype=bool)
    judges = similarity if near.all() else similarity.loc[~near]
    cells = document_of(fit.tokens.starts) * np.int64(state.n_topics) + state.labels
    return pd.DataFrame(
        {
            "tokens": state.sizes[:-1],
            "share": state.sizes[:-1] / state.labels.size,
            "documents": np.bincount(pd.unique(cells) % state.n_topics),
            "same_chain": similarity.loc[near].mean(),
            "other_chains": similarity.loc[~near].mean(),
            "recurrence": (judges >= RECURRING).mean(),
        }
    )


def _best_similarity(state: State, other: State) -> np.ndarray:
    ours, theirs = state.counts[:-1], other.counts[:-1]
    products = (ours @ theirs.T).tocoo()
    our_norms, their_norms = (ours * ours).sum(axis=1), (theirs * theirs).sum(axis=1)
    products.data *= 2 / (our_norms[products.row] + their_norms[products.col])
    return products.max(axis=1).toarray().ravel()


def topic_states(
    idata: xr.DataTree, *, name: str | None = None
) -> Sequence[tuple[np.ndarray, np.ndarray]]:
    """The kept states of all chains, for scoring or simulating with other tools.

    Parameters
    ----------
    idata : DataTree
    name : str, optional
        The model, if `idata` holds several.

    Returns
    -------
    sequence of (topics, prior)
        `topics` is (topic, word), largest first, and its rows sum to one. The last is uniform,
        and stands for the topics not yet used. `prior` is the Dirichlet parameter of a new
        document's proportions. Each pair is built when it is read.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> len(hz.topic_states(idata))
    6
    """
    fit = TopicFit(idata, name, "topic_states")
    return TopicStates(fit, fit.snapshots)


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
    states = map(fit.state, fit.snapshots)
    return completion_perplexity(states, fit.read(documents), np.random.default_rng(random_seed))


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


def _largest(state: State, n: int | None = None, width: int = 1) -> pd.Index:
    """The labels of the `n` largest topics, for a table with `width` cells to each."""
    n = state.n_topics if n is None else min(whole_number("n", n), state.n_topics)
    if n * width > MAX_CELLS:
        raise ValueError(
            f"A table of {n} topics would take {8e-9 * n * width:.0f} GB. Ask for the largest "
            f"topics only, with n={MAX_CELLS // width} or less."
        )
    return pd.RangeIndex(n, name="topic")
