"""The HDP topic model, as a PyMC model."""

import traceback
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.random import Generator
from pytensor.tensor import TensorVariable

from hdpzoo.data.arguments import whole_number
from hdpzoo.data.documents import read_documents
from hdpzoo.data.folding import fold
from hdpzoo.data.pruning import read_pruning
from hdpzoo.distributions.large_state import given_seating, numpy_call, seating
from hdpzoo.distributions.recording import record_only
from hdpzoo.distributions.sticks import stick_breaking
from hdpzoo.graph.builder import Builder, HyperparameterLike
from hdpzoo.models.topics.layout import document_of, encode_index, unfold
from hdpzoo.models.topics.lists import MAX_TOPICS
from hdpzoo.models.topics.sampler import TopicSampler
from hdpzoo.models.topics.start import Problem, run_pilot
from hdpzoo.progress import shows_progress

LEAST_SMOOTHING = 0.01
LABEL_FREE = ["n_clusters", "partition_logp", "concentration", "group_concentration", "smoothing"]


@shows_progress
def hdp_topics(
    documents: Any,
    *,
    vocabulary: Any = None,
    stop_words: str | Iterable[str] | None = "auto",
    max_df: float = 1.0,
    concentration: HyperparameterLike = None,
    group_concentration: HyperparameterLike = None,
    smoothing: HyperparameterLike = None,
    truncation: int | None = None,
    name: str = "",
) -> pm.Model:
    """A topic model that learns its number of topics (Teh, Jordan, Beal and Blei 2006).

    Topics have weights β ~ GEM(γ) and words ~ Dirichlet(η), and each document mixes them in
    proportions ~ DP(α, β). The proportions and the topics' words are summed out.

    Parameters
    ----------
    documents : strings, token lists, or a document-term matrix of counts (dense or sparse)
        Strings are lower-cased and lose stop words, numbers and rare words. A script without spaces
        between words, such as Chinese or Thai, needs token lists. Those and counts are used as they
        are. Results keep the index of a pandas object, or a dict's keys.
    vocabulary : list of words, optional
        The columns of a matrix, or the only words to keep from strings and token lists. Strings are
        searched for each in any case, and it may hold signs and spaces: "C++", "new york".
    stop_words : "auto", "english", list of words, or None
        Words to drop from strings or token lists, in any case. "auto" is "english" for strings that
        read as English, and otherwise None, which drops none.
    max_df : float or int
        Drop the words that are in more than this share (a float) or number (an int) of the
        documents. Neither this nor `stop_words` goes with counts or a `vocabulary`.
    concentration, group_concentration : number, distribution or variable, optional
        γ, which rises with the number of topics, and α, which rises with the number in one
        document. By default each is learned under a Gamma(1, 0.1) prior.
    smoothing : number, distribution or variable, optional
        η. Larger values give fewer, broader topics. By default it is learned under a Pareto(1)
        prior that starts at 0.01.
    truncation : int, optional
        The length of `weights`. By default a short pilot run picks one that does not bind.
    name : str, optional
        A prefix, so that several models can share a parent.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_topics(["cats purr and cats nap", "stocks fall as bonds rally"] * 10):
    ...     idata = pm.sample(200, tune=200, quiet=True)
    >>> words = hz.top_words(idata, n=3)
    """
    if truncation is not None and whole_number("truncation", truncation, 2) > MAX_TOPICS:
        raise ValueError(f"`truncation` must be at most {MAX_TOPICS}; got {truncation}.")
    corpus = read_documents(documents, vocabulary, pruning=read_pruning(stop_words, max_df))
    if not corpus.words.size:
        where = " but those that `stop_words` and `max_df` drop" if corpus.dropped else ""
        where = where if vocabulary is None else " that are in the `vocabulary`"
        raise ValueError(f"`documents` holds no words{where}.")
    n_words = len(corpus.vocabulary)
    tokens = unfold(corpus.words, corpus.lengths, n_words)

    with Builder(name) as builder:
        top = builder.hyperparameter("concentration", concentration, _concentration_prior)
        lower = builder.hyperparameter(
            "group_concentration", group_concentration, _concentration_prior
        )
        smoothing = builder.hyperparameter("smoothing", smoothing, _smoothing_prior)
        pilot = run_pilot(Problem(tokens, builder.hyperparameters))
        length = int(truncation or pilot.truncation)
        weights, log_weights = stick_breaking(builder.dim, top, 0.0, length)
        record_only("nothing", builder.model["sticks"], rounding=weights)
        lengths = builder.constant("document_lengths", corpus.lengths, [builder.dim("document")])
        seats = seating(
            "seating",
            log_weights,
            lower,
            lengths,
            logp=_seating_logp,
            draw=_draw_seating,
            start=lambda _weights, _concentration, lengths: pt.zeros(lengths.sum()),
            dtype="int16",
        )
        words = given_seating(
            "words",
            seats,
            smoothing,
            logp=partial(_words_logp, n_words),
            draw=partial(_draw_words, n_words),
            size=tokens.words.size,
            instead="Use hz.perplexity or hz.document_topics, or simulate from hz.topic_states.",
            observed=fold(tokens.words),
        )
    spec = {
        "kind": "topics",
        "label_free": LABEL_FREE,
        "truncation": length,
        "suggested_truncation": pilot.truncation if truncation else 0,
        **corpus.spec(),
        "index": encode_index(corpus.labels),
    }
    return builder.finish(spec, words, partial(TopicSampler, n_words), pilot)


def _concentration_prior() -> TensorVariable:
    return pm.Gamma.dist(1.0, 0.1)


def _smoothing_prior() -> TensorVariable:
    # Without a floor, prose drives the smoothing down and the number of topics up for ever.
    return pm.Pareto.dist(1.0, LEAST_SMOOTHING)


def _log_rising(base: TensorVariable, count: TensorVariable) -> TensorVariable:
    return (pt.gammaln(base + count.astype("float64")) - pt.gammaln(base)).sum()


def _seating_logp(
    value: TensorVariable,
    log_weights: TensorVariable,
    concentration: TensorVariable,
    lengths: TensorVariable,
) -> TensorVariable:
    """Σ_d [Σ_k log (α·β_k)^(n_dk) − log α^(n_d)], in rising powers."""
    _refuse_logp_of_draws()
    cells = numpy_call(_count_by_document, value, lengths, dtype="int64", ndim=2)
    log_shares = pt.log(concentration) + log_weights[pt.clip(cells[0], 0, log_weights.size - 1)]
    # The first factor of each power is taken in logs, because a weight can underflow.
    logp = log_shares.sum() + _log_rising(pt.exp(log_shares) + 1, cells[1] - 1)
    inside = (value.min() >= 0) & (value.max() < log_weights.size)
    return pt.switch(inside, logp - _log_rising(concentration, lengths), -np.inf)


def _words_logp(
    n_words: int, value: TensorVariable, seats: TensorVariable, smoothing: TensorVariable
) -> TensorVariable:
    """Σ_k [Σ_w log η^(n_wk) − log (V·η)^(n_k)], in rising powers."""
    _refuse_logp_of_draws()
    cells = numpy_call(_count_pairs, seats, value, dtype="int64", ndim=2)
    sizes = numpy_call(_count_pairs, seats, pt.zeros_like(seats), dtype="int64", ndim=2)
    return _log_rising(smoothing, cells[1]) - _log_rising(n_words * smoothing, sizes[1])


def _refuse_logp_of_draws() -> None:
    """Building the graph is our only part in that call before PyMC fails to find `sticks`."""
    if any(
        frame.f_code.co_name == "compute_log_density" for frame, _ in traceback.walk_stack(None)
    ):
        raise ValueError(
            "pm.compute_log_likelihood and compute_log_prior need the seating at every draw, and "
            "the trace keeps only a few, because they are large. Compare models with hz.perplexity."
        )


def _count_pairs(labels: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The label and the count of each distinct pair of a label and a key."""
    pairs = (labels.astype(np.int64) << 32) + keys.ravel()[: labels.size]
    distinct, counts = np.unique(pairs, return_counts=True)
    return np.stack([distinct >> 32, counts])


def _count_by_document(labels: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return _count_pairs(labels, document_of(np.r_[0, np.cumsum(lengths)]))


def _draw_seating(
    rng: Generator, log_weights: np.ndarray, concentration: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    weights = np.exp(log_weights)
    fresh = rng.choice(weights.size, lengths.sum(), p=weights / weights.sum())
    return _draw_urns(rng, fresh, lengths, float(concentration))


def _draw_words(
    n_words: int, rng: Generator, seats: np.ndarray, smoothing: np.ndarray
) -> np.ndarray:
    words = rng.integers(n_words, size=seats.size)
    by_topic = _draw_urns(rng, words, np.bincount(seats), n_words * float(smoothing))
    words[np.argsort(seats, kind="stable")] = by_topic
    return fold(words)


def _draw_urns(rng: Generator, fresh: np.ndarray, sizes: np.ndarray, strength: float) -> np.ndarray:
    """Draws from one Pólya urn after another: each repeats an earlier one, or is `fresh`."""
    positions, first = np.arange(fresh.size), np.repeat(np.cumsum(sizes) - sizes, sizes)
    darts = first + rng.random(fresh.size) * (positions - first + strength)
    copied = np.minimum(darts, positions).astype(np.int64)
    while (copied != (further := copied[copied])).any():
        copied = further
    return fresh[copied]
