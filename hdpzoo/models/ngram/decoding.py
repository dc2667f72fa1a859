"""The most probable sentence through a list of candidates for each position."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from hdpzoo.data.sentences import END, Vocabulary
from hdpzoo.kernels.jit import compiled
from hdpzoo.models.ngram.predictor import Predictor, predict_words
from hdpzoo.models.ngram.trie import BOUNDARY

# The unknown word's probability is that of all words outside the vocabulary. One candidate gets a
# share so small that it takes strong acoustic evidence to prefer it to a known word.
N_UNKNOWN_WORDS = 10**7


def decode(
    predictor: Predictor, vocabulary: Vocabulary, candidates: Iterable[object]
) -> tuple[list[str], float]:
    """The best sentence through a user's candidates, and its log probability plus its scores."""
    options, numbers, scores = [], [], []
    for position, given in enumerate(candidates):
        where = f"Position {position} of `candidates`"
        words, acoustic = _read_candidates(given, where)
        options.append(words)
        numbers.append(np.array([vocabulary.number(word, where) for word in words], np.int32))
        unknown = np.array([word not in vocabulary for word in words])
        scores.append(acoustic - np.log(N_UNKNOWN_WORDS) * unknown)
    chosen, best = _viterbi(predictor, numbers, scores)
    return [words[choice] for words, choice in zip(options, chosen, strict=True)], best


def _read_candidates(given: object, where: str) -> tuple[list[str], np.ndarray]:
    """The words of one position, and their acoustic scores."""
    if isinstance(given, pd.Series) and given.dtype.kind in "fi":
        given = given.to_dict()
    words = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else []
    if not words:
        raise ValueError(
            f"{where} must be a list of words, or a dict of words and scores; got {given!r}."
        )
    if END in words:
        raise ValueError(f"{where} holds {END!r}. Leave it out: the model adds that symbol itself.")
    if not isinstance(given, Mapping):
        return words, np.zeros(len(words))
    for word, score in given.items():
        if not isinstance(score, Real) or not float(score) < np.inf:
            raise ValueError(
                f"{where} gives {word!r} the score {score!r}; it must be a log-likelihood."
            )
    return words, np.array(list(given.values()), float)


def _viterbi(
    predictor: Predictor, words: Sequence[np.ndarray], scores: Sequence[np.ndarray]
) -> tuple[list[int], float]:
    """The Viterbi path through the candidates, and its log probability plus its scores.

    Two beginnings have the same future if the longest context that the corpus has seen is the same
    for both, so only the better is kept. That is exact, and far fewer than all combinations.
    """
    order = predictor.trie.order
    paths, best = predictor.locate([BOUNDARY])[0][None], np.zeros(1)
    survivors = []
    end = np.array([BOUNDARY], np.int32)
    steps = zip([*words, end], [*scores, np.zeros(1)], strict=True)
    for position, (options, acoustic) in enumerate(steps):
        length = min(position + 1, order - 1)
        kept, paths, best = _advance(predictor, paths, best, length, options, acoustic)
        survivors.append(kept)
    state, chosen = int(best.argmax()), []
    for kept, options in zip(survivors[::-1], [end, *words[::-1]], strict=True):
        state, choice = divmod(int(kept[state]), options.size)
        chosen.append(choice)
    return chosen[:0:-1], float(best.max())


@compiled
def _advance(
    predictor: Predictor,
    paths: np.ndarray,
    best: np.ndarray,
    length: int,
    words: np.ndarray,
    acoustic: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Extend each beginning by each word. Return the survivors' pairs, paths and log scores."""
    winners: dict[int, tuple[int, float]] = {}
    for i in range(len(paths)):
        probabilities, extended = predict_words(predictor, paths[i], length, words)
        for j in range(words.size):
            score = best[i] + np.log(probabilities[j]) + acoustic[j]
            # Longer n-grams have higher numbers.
            longest = extended[j, :-1].max()
            if longest not in winners or score > winners[longest][1]:
                winners[longest] = (i * words.size + j, score)
    pairs, new_best = np.empty(len(winners), np.int64), np.empty(len(winners))
    new_paths = np.empty((len(winners), paths.shape[1]), np.int32)
    for slot, (pair, score) in enumerate(winners.values()):
        pairs[slot], new_best[slot] = pair, score
        i, j = divmod(pair, words.size)
        _, extended = predict_words(predictor, paths[i], length, words[j : j + 1])
        for k in range(paths.shape[1]):
            new_paths[slot, k] = extended[0, k]
    return pairs, new_paths, new_best
