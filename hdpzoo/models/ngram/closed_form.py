"""The models that need no sampling: each context is a Dirichlet process on one fixed base."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from hdpzoo.models.ngram.franchise import build_franchise
from hdpzoo.models.ngram.hyperparameters import LOG_CONCENTRATION_PRIOR
from hdpzoo.models.ngram.predictor import Predictor, build_predictor
from hdpzoo.models.ngram.states import State, share_concentrations
from hdpzoo.models.ngram.trie import BOUNDARY, Trie

BASES = ("uniform", "empirical")
CONCENTRATION_RANGE = (1e-4, 1e7)


def base_measure(trie: Trie, base: str, unknown: int | None) -> np.ndarray:
    """Each word's probability under the base. The unknown word counts as seen at least once."""
    weights = trie.occurrences[trie.level(1)].astype(float)
    if base == "uniform":
        weights[:] = 1.0
    elif unknown is not None:
        weights[unknown] = max(weights[unknown], 1.0)
    return weights / weights.sum()


def flat_predictor(trie: Trie, base: np.ndarray, concentration: float) -> Predictor:
    """P(w | u) = (n_uw + c·base_w) / (n_u + c)."""
    fixed = np.full(trie.order, concentration), np.zeros(trie.order)
    state = State(build_franchise(trie), *fixed, np.empty(0), np.empty(0, np.uint8))
    share_concentrations(state)
    return build_predictor(trie, [state], 1, base, backs_off=False)


def likeliest_concentration(trie: Trie, base: np.ndarray) -> float:
    """The mode of the posterior of log c. The prior matters only in a corpus of few repeats."""
    newest, parents = trie.word.copy(), trie.parents()
    for length in range(2, trie.order + 1):
        newest[trie.level(length)] = newest[parents[trie.level(length)]]
    lengths = trie.lengths()
    whole = (lengths == trie.order) | ((lengths > 1) & (trie.word == BOUNDARY))
    whole &= trie.occurrences > 0
    counts, shares = trie.occurrences[whole], base[newest[whole]]
    n_contexts = np.bincount(np.bincount(trie.context[whole], counts).astype(np.int64))
    totals = np.flatnonzero(n_contexts)
    # Each n-gram's first occurrence gives a factor c·base, so only repeats need a gamma function.
    repeats, repeat_shares = counts[counts > 1], shares[counts > 1]
    mean, deviation = LOG_CONCENTRATION_PRIOR

    def loss(log_value: float) -> float:
        value = np.exp(log_value)
        prior = value * repeat_shares
        cells = counts.size * log_value + (gammaln(prior + repeats) - gammaln(prior + 1)).sum()
        contexts = n_contexts[totals] @ (gammaln(value + totals) - gammaln(value))
        return contexts - cells + ((log_value - mean) / deviation) ** 2 / 2

    return float(np.exp(minimize_scalar(loss, bounds=np.log(CONCENTRATION_RANGE)).x))
