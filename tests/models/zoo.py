"""Every model on a small data set. A new model is tested by adding it to `MODELS`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import hdpzoo as hz
from tests.fits import blobs

RNG = np.random.default_rng(0)
POINTS, TRUTH = blobs([[0, 0], [8, 3]], [25, 15])
TABLE = pd.DataFrame(POINTS, columns=["a", "b"])
SITES = np.array(["north", "south"])[np.arange(40) % 2]
TEXTS = [list(RNG.choice(list(letters), 20)) for letters in ["abcde", "vwxyz"] * 6]


class Entry(NamedTuple):
    factory: Callable  # of the data, and keyword options
    data: object
    results: Callable  # of a DataTree and `name=`; returns arrays of numbers
    score: Callable | None = None  # of a DataTree and new rows like `data`


def clustering_results(idata, **name):
    functions = (hz.partition, hz.coclustering, hz.clusters)
    return [
        *(function(idata, **name) for function in functions),
        hz.log_density(idata, TABLE, **name),
        hz.membership(idata, TABLE, **name),
        hz.credible_ball(idata, **name).radius,
        hz.relabel(idata, **name).posterior["weights"],
    ]


def mixture_results(idata, **name):
    return [*clustering_results(idata, **name), hz.density(idata, TABLE, **name)]


def grouped_results(idata, **name):
    own = hz.group_weights(idata, **name), hz.log_density(idata, TABLE, SITES, **name)
    return [*mixture_results(idata, **name), *own]


def regression_results(idata, **name):
    own = hz.predict(idata, TABLE, **name), hz.predict_quantiles(idata, TABLE, [0.1, 0.9], **name)
    return [*clustering_results(idata, **name), *own]


def hmm_results(idata, **name):
    own = hz.transition_matrix(idata, **name), hz.change_points(idata, **name)
    return [*clustering_results(idata, **name), *own, hz.forecast(idata, 3, random_seed=0, **name)]


def topic_results(idata, **name):
    functions = (hz.topics, hz.document_topics, hz.coherence)
    return [
        *(function(idata, **name) for function in functions),
        hz.document_topics(idata, TEXTS[:2], **name),
        hz.perplexity(idata, TEXTS, **name),
        *hz.topic_states(idata, **name)[0],
    ]


def ngram_results(idata, **name):
    model = hz.language_model(idata, **name)
    return [model.perplexity(TEXTS), model.probability("a", ["b"])]


MODELS = {
    "dp_mixture": Entry(hz.dp_mixture, TABLE, mixture_results, hz.log_density),
    "hdp_mixture": Entry(
        lambda data, **options: hz.hdp_mixture(data, SITES[: len(data)], **options),
        TABLE,
        grouped_results,
        hz.log_density,
    ),
    "hdp_topics": Entry(hz.hdp_topics, TEXTS, topic_results),
    "dp_glm": Entry(partial(hz.dp_glm, "b ~ a"), TABLE, regression_results, hz.log_density),
    "hdp_ngram": Entry(hz.hdp_ngram, TEXTS, ngram_results),
    "hdp_hmm": Entry(hz.hdp_hmm, TABLE, hmm_results, hz.log_density),
}


def numbers(model, idata, **name):
    """All that the result functions say about a fit, end to end."""
    found = [
        hz.summary(idata, round_to="none", **name)["mean"],
        *MODELS[model].results(idata, **name),
    ]
    return np.concatenate([np.asarray(result, dtype=float).ravel() for result in found])
