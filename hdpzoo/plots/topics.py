"""The likeliest words of the largest topics."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection

from hdpzoo.data.arguments import whole_number
from hdpzoo.models.topics.quality import recurrences
from hdpzoo.models.topics.states import TopicFit
from hdpzoo.plots.canvas import Canvas, Options, color, plain
from hdpzoo.stats.answers import CLUSTERS, reports

SHOWN_SHARE = 0.99


@reports(CLUSTERS)
def plot_topics(
    idata: xr.DataTree,
    *,
    topics: int | Sequence[int] | None = None,
    n: int = 10,
    name: str | None = None,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot each topic's top words, under its share of the tokens and how reliably it recurs.

    Parameters
    ----------
    idata : DataTree
    topics : int or list of int, optional
        That many of the largest topics, or those rows of `hz.topics`. By default, enough to hold
        99% of the tokens, and at most 12.
    n : int
        Words per topic.
    name : str, optional
        The model, if `idata` holds several.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visual is "bars".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> figure = hz.plot_topics(idata, n=4)
    """
    fit = TopicFit(idata, name, "plot_topics")
    state = fit.state()
    chosen = choose_topics(topics, state.sizes[:-1], 12)
    ranked = state.top_words(whole_number("n", n))
    recurrence = recurrences(fit, state.counts[chosen])["recurrence"]
    size = (0.42, 0.14 + 0.034 * ranked.shape[1])
    canvas = Canvas(chosen, options, columns=4, size=size)
    for i, (axes, topic) in enumerate(zip(canvas.axes, chosen, strict=True)):
        counts = state.counts[[topic]].toarray()[0, ranked[topic]]
        words, rows = ranked[topic][counts > 0], np.flatnonzero(counts)
        probabilities = (counts[rows] + state.smoothing) / state.totals[topic]
        canvas.draw("bars", axes.barh, rows, probabilities, color=color(i), alpha=0.8)
        axes.set_yticks(rows, [plain(word) for word in fit.vocabulary[words]])
        axes.set_ylim(ranked.shape[1] - 0.4, -0.6)
        axes.tick_params(axis="y", length=0)
        axes.tick_params(axis="x", labelsize="small")
        axes.locator_params(axis="x", nbins=3)
        share = state.sizes[topic] / state.labels.size
        recurs = "" if np.isnan(recurrence[i]) else f", recurs {recurrence[i]:.0%}"
        title = f"Topic {topic}{recurs}\n{100 * share:.3g}% of tokens"
        axes.set_title(title, loc="left", fontsize="small")
    canvas.axes[0].figure.supxlabel("Probability of the word", fontsize="medium")
    return canvas.collection


def choose_topics(topics: int | Sequence[int] | None, sizes: np.ndarray, most: int) -> list[int]:
    """The topics that a plot's `topics` argument asks for."""
    if topics is None:
        topics = min(int(np.searchsorted(np.cumsum(sizes), SHOWN_SHARE * sizes.sum())) + 1, most)
    if np.ndim(topics) == 0:
        return list(range(min(whole_number("topics", topics), sizes.size)))
    chosen = [whole_number("topics", topic, 0) for topic in np.asarray(topics).tolist()]
    if not chosen or max(chosen) >= sizes.size or len(set(chosen)) < len(chosen):
        raise ValueError(f"`topics` must list distinct numbers below {sizes.size}; got {chosen}.")
    return chosen
