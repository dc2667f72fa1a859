"""The hierarchical Pitman-Yor language model, as a PyMC model."""

import zlib
from collections.abc import Iterable
from functools import partial
from typing import Literal, NoReturn

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable

from hdpzoo.data.folding import fold
from hdpzoo.data.sentences import Sentences, read_corpus
from hdpzoo.distributions.large_state import given_seating, numpy_call, seating
from hdpzoo.graph.builder import Builder, HyperparameterLike
from hdpzoo.graph.sampler import UNIT, Inputs
from hdpzoo.models.ngram.corpus import checked_order, index_corpus
from hdpzoo.models.ngram.franchise import build_franchise
from hdpzoo.models.ngram.hyperparameters import LOG_CONCENTRATION_PRIOR
from hdpzoo.models.ngram.joint import SeatingVector
from hdpzoo.models.ngram.sampler import NgramSampler
from hdpzoo.models.ngram.states import SPREAD
from hdpzoo.progress import shows_progress

INSTEAD = "Use hz.language_model(idata).generate() to draw sentences."


@shows_progress
def hdp_ngram(
    sentences: Sentences,
    *,
    order: int = 3,
    vocabulary: Iterable[str] | None = None,
    concentration: HyperparameterLike | Literal["per_context"] = None,
    discount: HyperparameterLike = None,
    unit: str = "word",
    name: str = "",
) -> pm.Model:
    """An n-gram language model that backs off through a hierarchy of Pitman-Yor processes.

    The words after a context u follow G_u ~ PY(d, c, G_u′), where u′ drops u's oldest word. The
    empty context's base is uniform. Sample it with `pm.sample`, then call `language_model`.

    Parameters
    ----------
    sentences : list of str, or list of lists of str
        Strings are split at white space, and keep their case and punctuation. A script without
        spaces between words needs token lists, or ``unit="character"``. Each sentence gets one
        start symbol, ``"<s>"``, and an end symbol, ``"</s>"``, which is predicted.
    order : int
        3 is a trigram, which conditions on two words. At most 32, and `order` times the number of
        tokens at most 150 million.
    vocabulary : list of str, optional
        The only words that there are, besides the end symbol. Others are refused, unless it holds
        ``"<unk>"``, which then stands for them. By default, the text's words and ``"<unk>"``.
    concentration : float, distribution, variable or "per_context", optional
        c, for each context length. By default each is learned, under LogNormal(1, 2). With
        "per_context", each context has its own, under a log-normal prior for its length, whose
        median `concentration` and `concentration_spread` are learned.
    discount : float, distribution or variable, optional
        d, for each context length. By default each is learned, under a uniform prior. 0 gives the
        hierarchical Dirichlet process.
    unit : {"word", "character"}
        What a string is split into. Lists of tokens are taken as they are.
    name : str
        A prefix for the variables, so that several models can sit in one parent.

    Examples
    --------
    >>> import pymc as pm, hdpzoo as hz
    >>> with hz.hdp_ngram(["they lost their way", "there they were"], order=2):
    ...     idata = pm.sample(quiet=True)
    >>> hz.language_model(idata).next_words(["their"]).idxmax()
    'way'
    """
    order = checked_order(order)
    per_context = isinstance(concentration, str)
    if per_context and concentration != "per_context":
        raise ValueError(f"`concentration` can be 'per_context', but not {concentration!r}.")
    tokens, known = read_corpus(sentences, vocabulary, unit)
    layout = SeatingVector(build_franchise(index_corpus(tokens, len(known.words), order)))
    tokens = fold(tokens)
    checksum = _checksum(tokens)

    with Builder(name) as builder:
        add = partial(builder.hyperparameter, dim=builder.dim("context_length", range(order)))
        shared = None if isinstance(concentration, str) else concentration
        parameters = [
            add("concentration", shared, _concentration_prior),
            add("discount", discount, _discount_prior, domain=UNIT),
        ]
        if per_context:
            parameters.append(add(SPREAD, None, _spread_prior))
        seats = seating(
            "seating",
            *parameters,
            logp=partial(numpy_call, layout.logp),
            draw=_refuse_draw,
            start=lambda *_: numpy_call(layout.start, dtype="int32", ndim=1),
            dtype="int32",
        )
        words = given_seating(
            "words",
            seats,
            logp=partial(numpy_call, partial(_words_logp, layout, checksum)),
            draw=_refuse_draw,
            size=layout.size,
            instead=INSTEAD,
            observed=tokens,
        )
    spec = {
        "kind": "ngram",
        "label_free": ["n_clusters", "partition_logp", "concentration", SPREAD, "discount"],
        "order": order,
        "vocabulary": known.words,
        "unit": unit,
    }
    return builder.finish(spec, words, partial(_make_sampler, layout, checksum))


def _concentration_prior() -> TensorVariable:
    return pm.LogNormal.dist(*LOG_CONCENTRATION_PRIOR)


def _discount_prior() -> TensorVariable:
    return pm.Beta.dist(1.0, 1.0)


def _spread_prior() -> TensorVariable:
    return pm.Gamma.dist(4.0, 4.0)


def _checksum(tokens: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(tokens, np.int32))


def _words_logp(
    layout: SeatingVector, checksum: int, tokens: np.ndarray, seats: np.ndarray
) -> float:
    # The seating is laid out by this text's n-grams, so it can have produced no other.
    return layout.words_logp(seats) if _checksum(tokens) == checksum else -np.inf


def _make_sampler(layout: SeatingVector, checksum: int, inputs: Inputs) -> NgramSampler:
    if _checksum(inputs.observed) != checksum:
        raise ValueError("The text of an n-gram model cannot be replaced. Call hdp_ngram again.")
    return NgramSampler(layout, inputs.hyperparameters)


def _refuse_draw(*_: object) -> NoReturn:
    raise ValueError(
        "An n-gram model's seating is laid out by the contexts of its text, so the graph cannot "
        f"draw another text. {INSTEAD} For the hyperparameters' prior, pass `var_names`."
    )
