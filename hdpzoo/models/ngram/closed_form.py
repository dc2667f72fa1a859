"""The models that need no sampling: each context is a Dirichlet process on one fixed base."""

from collections.abc import Iterable
from numbers import Real

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from hdpzoo.data.arguments import positive_number
from hdpzoo.data.sentences import UNKNOWN, Sentences, Vocabulary, read_corpus
from hdpzoo.models.ngram.corpus import checked_order, index_corpus
from hdpzoo.models.ngram.franchise import build_franchise
from hdpzoo.models.ngram.hyperparameters import LOG_CONCENTRATION_PRIOR
from hdpzoo.models.ngram.predictor import Predictor, build_predictor
from hdpzoo.models.ngram.states import State, share_concentrations
from hdpzoo.models.ngram.trie import BOUNDARY, Trie

BASES = ("uniform", "empirical")
CONCENTRATION_RANGE = (1e-4, 1e7)


def fit_counts(
    sentences: Sentences,
    order: int,
    concentration: float | None,
    base: str,
    vocabulary: Iterable[str] | None,
    unit: str,
) -> tuple[Predictor, Vocabulary]:
    """The parts of `LanguageModel.from_counts`, from its unchecked arguments."""
    order = checked_order(order)
    if not isinstance(base, str) or base not in BASES:
        raise ValueError(f"`base` must be one of {BASES}; got {base!r}.")
    if concentration is not None and not (isinstance(concentration, Real) and concentration == 0):
        concentration = positive_number("concentration", concentration)
    tokens, known = read_corpus(sentences, vocabulary, unit)
    trie = index_corpus(tokens, len(known.words), order)
    unknown = known.words.index(UNKNOWN) if UNKNOWN in known.words else None
    measure = _base_measure(trie, base, unknown)
    if concentration is None:
        concentration = _likeliest_concentration(trie, measure)
    return _flat_predictor(trie, measure, float(concentration)), known


def _base_measure(trie: Trie, base: str, unknown: int | None) -> np.ndarray:
    """Each word's probability under the base. The unknown word counts as seen at least once."""
    weights = trie.occurrences[trie.level(1)].astype(float)
    if base == "uniform":
        weights[:] = 1.0
    elif unknown is not None:
        weights[unknown] = max(weights[unknown], 1.0)
    return weights / weights.sum()


def _flat_predictor(trie: Trie, base: np.ndarray, concentration: float) -> Predictor:
    """P(w | u) = (n_uw + c·base_w) / (n_u + c)."""
    fixed = np.full(trie.order, concentration), np.zeros(trie.order)
    state = State(build_franchise(trie), *fixed, np.empty(0), np.empty(0, np.uint8))
    share_concentrations(state)
    return build_predictor(trie, [state], 1, base, backs_off=False)


def _likeliest_concentration(trie: Trie, base: np.ndarray) -> float:
    """The mode of the posterior of log c. The prior matters only in a corpus of few repeats."""
    newest, parents = trie.word.copy(), trie.parents()
    for length in range(2, trie.order + 1):
        newest[trie.level(length)] = newest[parents[trie.level(length)]]
    lengths = trie.lengths()
    whole = (lengths == trie.order) | ((lengths > 1) & (trie.word == BOUNDARY))
    whole &= trie.occurrences > 0
    counts, masses = trie.occurrences[whole], base[newest[whole]]
    n_contexts = np.bincount(np.bincount(trie.context[whole], counts).astype(np.int64))
    totals = np.flatnonzero(n_contexts)
    # Each n-gram's first occurrence gives a factor c·base, so only repeats need a gamma function.
    repeats, repeat_masses = counts[counts > 1], masses[counts > 1]
    mean, deviation = LOG_CONCENTRATION_PRIOR

    def loss(log_value: float) -> float:
        value = np.exp(log_value)
        prior = value * repeat_masses
        cells = counts.size * log_value + (gammaln(prior + repeats) - gammaln(prior + 1)).sum()
        contexts = n_contexts[totals] @ (gammaln(value + totals) - gammaln(value))
        return contexts - cells + ((log_value - mean) / deviation) ** 2 / 2

    return float(np.exp(minimize_scalar(loss, bounds=np.log(CONCENTRATION_RANGE)).x))
