"""What a sampled topic model says, from the `DataTree` alone.

Topics differ from state to state, so the tables all describe one: the last that the first chain
kept.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdpzoo.data.arguments import Seed, whole_number
from hdpzoo.models.topics.states import TopicFit, TopicStates
from hdpzoo.stats.answers import CLUSTERS, DENSITY, reports

EXTRA_LENGTH = 10


@reports(CLUSTERS)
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
    index = state.largest(n)
    return pd.DataFrame(state.topics(len(index)), index, fit.vocabulary, copy=False)


@reports(CLUSTERS)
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


@reports(CLUSTERS)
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
        no other gets the prior proportions, and a warning.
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
    state = fit.state()
    return fit.proportions(state, documents, state.largest(n), np.random.default_rng(random_seed))


@reports(CLUSTERS)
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
    found = []
    for rows, counts in state.expected_counts(None, np.random.default_rng(random_seed)):
        # Less than half a token is only the sampler passing through.
        row, topic = np.nonzero(counts[:, :-1] >= 0.5)
        found.append((rows.start + row, topic, counts[row, topic]))
    document, topic, tokens = map(np.concatenate, zip(*found, strict=True))
    table = pd.DataFrame(
        {"topic": topic, "document": document, "share": tokens / lengths[document]}
    )
    score = tokens / (lengths[document] + EXTRA_LENGTH)
    table = table.iloc[np.lexsort((-score, topic))].groupby("topic").head(n)
    table["rank"] = table.groupby("topic").cumcount()
    table["document"] = fit.index.to_flat_index()[table["document"].to_numpy()]
    return table.set_index(["topic", "rank"])


@reports(DENSITY)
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
