"""The most probable sentence through a list of candidates for each position."""

from collections.abc import Sequence

import numpy as np

from hdpzoo.kernels.jit import compiled
from hdpzoo.models.ngram.predictor import Predictor, predict_words
from hdpzoo.models.ngram.trie import BOUNDARY


def viterbi(
    predictor: Predictor, words: Sequence[np.ndarray], scores: Sequence[np.ndarray]
) -> tuple[list[int], float]:
    """The best candidate at each position, and the sentence's log probability plus its scores.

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
    probabilities, extended = predict_words(predictor, paths, length, words)
    winners: dict[int, tuple[int, float]] = {}
    for i in range(len(paths)):
        for j in range(words.size):
            score = best[i] + np.log(probabilities[i, j]) + acoustic[j]
            # Longer n-grams have higher numbers.
            longest = extended[i, j, :-1].max()
            if longest not in winners or score > winners[longest][1]:
                winners[longest] = (i * words.size + j, score)
    pairs, new_best = np.empty(len(winners), np.int64), np.empty(len(winners))
    new_paths = np.empty((len(winners), paths.shape[1]), np.int32)
    for slot, (pair, score) in enumerate(winners.values()):
        pairs[slot], new_best[slot] = pair, score
        for k in range(paths.shape[1]):
            new_paths[slot, k] = extended[pair // words.size, pair % words.size, k]
    return pairs, new_paths, new_best
