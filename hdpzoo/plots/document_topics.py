"""The documents' topic proportions, on their own or against a covariate."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr
from arviz_plots import PlotCollection
from matplotlib.axes import Axes

from hdpzoo.data.arguments import Seed
from hdpzoo.kernels.seeding import fixed_generator
from hdpzoo.models.topics.states import TopicFit
from hdpzoo.plots.canvas import Canvas, Options, color, plain
from hdpzoo.plots.topics import choose_topics
from hdpzoo.stats.answers import CLUSTERS, reports

MAX_LABELS = 30
MAX_BARS = 1000
MANY_DOCUMENTS = 1000
N_BINS = 40


@reports(CLUSTERS)
def plot_document_topics(
    idata: xr.DataTree,
    documents: Any = None,
    *,
    covariate: Any = None,
    topics: int | Sequence[int] | None = None,
    name: str | None = None,
    random_seed: Seed = 0,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot the documents' topic proportions, stacked, or each topic's against a covariate.

    Parameters
    ----------
    idata : DataTree
    documents : strings, token lists or a matrix of counts, optional
        New documents; by default, the training set.
    covariate : one value per document, optional
        Numbers or dates, such as the year, give points and a line through their means in bins.
        Labels give a mean for each. A pandas Series must have the documents' index.
    topics : int or list of int, optional
        That many of the largest topics, or those rows of `hz.topics`. By default, enough to hold
        99% of the tokens, and at most 9.
    name : str, optional
        The model, if `idata` holds several.
    random_seed : int or Generator
        For the Gibbs sampling of each document's proportions.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "bars" and "legend", or with a covariate "points" and "mean".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(100, tune=100, chains=1, quiet=True)
    >>> figure = hz.plot_document_topics(idata, covariate=range(2000, 2020))
    """
    fit = TopicFit(idata, name, "plot_document_topics")
    state = fit.state()
    chosen = choose_topics(topics, state.sizes[:-1], 9)
    table = fit.proportions(state, documents, pd.Index(chosen), np.random.default_rng(random_seed))
    words = state.top_words(3)
    titles = [plain(f"{k}: {' '.join(map(str, fit.vocabulary[words[k]]))}") for k in chosen]
    if covariate is None:
        canvas = Canvas(["all"], options, size=(1.7, 0.8))
        _stack(canvas, table, titles)
        return canvas.collection
    values = _read_covariate(covariate, table.index)
    canvas = Canvas(chosen, options, size=(0.56, 0.45), sharex=True)
    for i, axes in enumerate(canvas.axes):
        _against(canvas, axes, values, table[chosen[i]].reset_index(drop=True), color(i))
        axes.set_title(titles[i], loc="left", fontsize="medium")
    figure = canvas.axes[0].figure
    figure.supxlabel(plain("" if values.name is None else values.name), fontsize="medium")
    figure.supylabel("Share of the document", fontsize="medium")
    return canvas.collection


def _stack(canvas: Canvas, table: pd.DataFrame, titles: list[str]) -> None:
    """A bar for each document, or for each run of documents if they are too many to see."""
    [axes] = canvas.axes
    edges = np.linspace(0, len(table), min(len(table), MAX_BARS) + 1).astype(int)
    shares = np.add.reduceat(table.to_numpy(), edges[:-1]) / np.diff(edges)[:, None]
    layers = [(shares[:, i], color(i), title) for i, title in enumerate(titles)]
    if (rest := 1 - shares.sum(axis=1)).max() > 1e-3:
        layers.append((rest, "0.9", "other topics"))
    below = np.zeros(len(shares))
    for share, shade, title in layers:
        style = {"baseline": below, "fill": True, "color": shade, "label": title, "linewidth": 0}
        canvas.draw("bars", axes.stairs, below + share, edges - 0.5, **style)
        below = below + share
    ticks = _some_of(len(table))
    labels = [plain(label) for label in table.index[ticks]]
    axes.set_xticks(ticks, labels, rotation=90, fontsize="small")
    axes.set(xlim=(-0.5, len(table) - 0.5), ylim=(0, 1), ylabel="Share of the document")
    axes.set_xlabel(plain(table.index.name or "Document"))
    canvas.legend(axes, loc="center left", bbox_to_anchor=(1, 0.5), reverse=True)


def _against(canvas: Canvas, axes: Axes, values: pd.Series, shares: pd.Series, shade: str) -> None:
    points = {"s": 7, "color": shade, "alpha": 0.4, "linewidth": 0, "rasterized": True}
    if values.dtype.kind in "iufM":
        few = values.nunique() <= N_BINS
        bins = values if few else pd.qcut(values.rank(), N_BINS, labels=False, duplicates="drop")
        canvas.draw("points", axes.scatter, values, shares, **points)
        means = values.groupby(bins).mean(), shares.groupby(bins).mean()
        canvas.draw("mean", axes.plot, *means, color=shade)
        # Among many short documents, the few that are all one topic would flatten the mean.
        if len(shares) > MANY_DOCUMENTS:
            axes.set_ylim(top=min(max(2.5 * means[1].max(), shares.quantile(0.98)), 1.0))
    else:
        codes, labels = pd.factorize(values, sort=True)
        jitter = fixed_generator().uniform(-0.25, 0.25, codes.size)
        canvas.draw("points", axes.scatter, codes + jitter, shares, **points)
        places = np.arange(len(labels))
        ends = places - 0.35, places + 0.35
        canvas.draw("mean", axes.hlines, shares.groupby(codes).mean(), *ends, color="0.2")
        ticks = _some_of(len(labels))
        axes.set_xticks(ticks, [plain(label) for label in labels[ticks]], rotation=45, ha="right")
    axes.set_ylim(bottom=0)


def _some_of(n: int) -> np.ndarray:
    """The positions of as many of `n` labels as fit along an axis."""
    return np.arange(0, n, -(-n // MAX_LABELS))


def _read_covariate(covariate: Any, index: pd.Index) -> pd.Series:
    if np.ndim(covariate) != 1 or len(covariate) != len(index):
        raise ValueError(f"`covariate` must hold one value for each of the {len(index)} documents.")
    if isinstance(covariate, pd.Series):
        unlabelled = any(i.equals(pd.RangeIndex(len(index))) for i in (index, covariate.index))
        if not (unlabelled or covariate.index.equals(index)):
            raise ValueError("`covariate` has another index than the documents. Reindex it.")
    is_pandas = isinstance(covariate, pd.Series | pd.Index)
    values = pd.Series(covariate.array if is_pandas else list(covariate))
    if values.isna().any():
        raise ValueError(f"`covariate` is missing for document {index[values.isna().argmax()]!r}.")
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    elif pd.api.types.infer_dtype(values) == "date":
        values = pd.to_datetime(values)
    return values.infer_objects().rename(getattr(covariate, "name", None))
