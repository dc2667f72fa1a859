"""The language model in a trace."""

import numpy as np
import xarray as xr

from hdpzoo.data.arguments import whole_number
from hdpzoo.data.folding import PADDING
from hdpzoo.data.memory import check_memory
from hdpzoo.data.sentences import Vocabulary
from hdpzoo.models.ngram.corpus import index_corpus
from hdpzoo.models.ngram.franchise import build_franchise
from hdpzoo.models.ngram.language_model import LanguageModel
from hdpzoo.models.ngram.predictor import build_predictor
from hdpzoo.models.ngram.states import KEPT_STATES, read_state
from hdpzoo.stats.answers import DENSITY, reports
from hdpzoo.stats.fit import Fit, spread
from hdpzoo.stats.snapshots import read_snapshots

MAX_STATES = 40
MAX_BYTES = 2**30  # for the states that are used by default
SCRATCH_STATES = 10  # reading one state takes as much memory as holding this many


@reports(DENSITY)
def language_model(
    idata: xr.DataTree, *, name: str | None = None, n_states: int | None = None
) -> LanguageModel:
    """The posterior predictive language model, averaged over the states that the chains kept.

    Parameters
    ----------
    idata : DataTree
        What `pm.sample` returned for an `hdp_ngram` model.
    name : str, optional
        The model, if `idata` holds several.
    n_states : int, optional
        The most states to use, spread evenly over all chains. A chain gives up to 20. By default
        up to 40 in all, and no more than fit in a gigabyte.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_ngram(["they lost their way", "there they were"], order=2):
    ...     idata = pm.sample(quiet=True)
    >>> hz.language_model(idata).decode([["they"], ["lost"], ["their", "there"], ["way"]])
    ['they', 'lost', 'their', 'way']
    """
    fit = Fit(idata, name)
    fit.require("language_model", "ngram")
    snapshots = read_snapshots(fit, KEPT_STATES)
    vocabulary = Vocabulary(fit.spec["vocabulary"], fit.spec["unit"])
    n_words = len(vocabulary.words)
    stored = fit.constant("words")
    trie = index_corpus(stored[stored != PADDING], n_words, fit.spec["order"])
    franchise = build_franchise(trie)
    bytes_per_state = 8 * (franchise.dishes.size + 2 * franchise.restaurants.size)
    if n_states is None:
        n_states = int(np.clip(MAX_BYTES // bytes_per_state, 1, MAX_STATES))
    chosen = spread(len(snapshots), whole_number("n_states", n_states))
    check_memory(
        (chosen.size + SCRATCH_STATES) * bytes_per_state + 5 * trie.word.size,
        f"A language model of {chosen.size} states",
        "Lower `n_states`.",
    )
    states = (read_state(franchise, snapshots[i].arrays()) for i in chosen)
    base = np.full(n_words, 1 / n_words)
    return LanguageModel(
        build_predictor(trie, states, chosen.size, base, backs_off=True), vocabulary
    )
