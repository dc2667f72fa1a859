"""Where the probabilities of a context's next words come from."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np
import xarray as xr
from arviz_plots import PlotCollection

from hdpzoo.data.arguments import whole_number
from hdpzoo.models.ngram.language_model import LanguageModel
from hdpzoo.models.ngram.results import language_model
from hdpzoo.plots.canvas import BESIDE, Canvas, Options, color, plain
from hdpzoo.stats.answers import DENSITY, reports


@reports(DENSITY)
def plot_backoff(
    idata: xr.DataTree | LanguageModel,
    context: str | Sequence[str] = (),
    *,
    name: str | None = None,
    n: int = 15,
    **options: Unpack[Options],
) -> PlotCollection:
    """Plot the likeliest next words, each split by the length of context that it comes from.

    Parameters
    ----------
    idata : DataTree or LanguageModel
    context : list of str
        The words before, oldest first.
    name : str, optional
        The model, if `idata` holds several.
    n : int
        How many words to show.
    plot_collection, backend, visuals, **options
        As in ArviZ. The visuals are "bars" and "legend".

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_ngram(["they lost their way", "there they were"]):
    ...     idata = pm.sample(quiet=True)
    >>> figure = hz.plot_backoff(idata, ["<s>", "they"])
    """
    model = idata if isinstance(idata, LanguageModel) else language_model(idata, name=name)
    everything = model.backoff(context)
    terms = everything.iloc[: whole_number("n", n)]
    size = (1.0, 0.25 + 0.045 * max(len(terms), terms.shape[1] + 2))
    canvas = Canvas(["backoff"], options, size=size)
    [axes] = canvas.axes
    rows, left = np.arange(len(terms)), np.zeros(len(terms))
    for i, (level, term) in enumerate(terms.items()):
        label = f"{plain(level)} ({everything[level].sum():.0%})"
        shade = "0.7" if level == "base" else color(i)
        canvas.draw("bars", axes.barh, rows, term, left=left, color=shade, label=label)
        left = left + term.to_numpy()
    # A token made of white space would leave its bar without a visible label.
    labels = [plain(word if word == word.strip() else repr(word)) for word in terms.index]
    axes.set_yticks(rows, labels)
    axes.set(xlabel="Probability", xlim=(0, 1.03 * left.max()), ylim=(len(terms) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    where = terms.columns[0] if terms.shape[1] > 2 else "with no context"
    axes.set_title(f"Next word {plain(where)}", loc="left")
    style = {"title_fontsize": "small", "alignment": "left", **BESIDE}
    canvas.legend(axes, title="Source (share of all words)", **style)
    return canvas.collection
