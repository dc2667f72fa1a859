"""The size of corpus that a language model accepts."""

import numpy as np

from hdpzoo.data.arguments import whole_number
from hdpzoo.models.ngram.trie import Trie, build_trie

MAX_ORDER = 32
MAX_NGRAMS = 150_000_000  # tokens times order


def checked_order(order: object) -> int:
    """`order` as an int, if a model can have it."""
    checked = whole_number("order", order)
    if checked > MAX_ORDER:
        raise ValueError(f"`order` must be at most {MAX_ORDER}; got {order}.")
    return checked


def index_corpus(tokens: np.ndarray, n_words: int, order: int) -> Trie:
    """The trie of a corpus, which may have come from any file."""
    if tokens.size * checked_order(order) > MAX_NGRAMS:
        raise ValueError(
            f"`sentences` has {tokens.size:,} tokens, and at order {order} the limit is "
            f"{MAX_NGRAMS // order:,}. Use less text, or a lower `order`."
        )
    whole = tokens.size > 1 and tokens.dtype.kind in "iu"
    if not (whole and tokens[-1] == 0 and tokens.min() >= 0 and tokens.max() < n_words):
        raise ValueError("The stored text does not fit the vocabulary stored with it.")
    return build_trie(np.require(tokens, np.int32, ["C", "W"]), n_words, order)
