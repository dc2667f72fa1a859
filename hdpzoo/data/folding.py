"""A long vector of tokens in the shape that is cheapest to store with the draws."""

import math

import numpy as np

PADDING = -1


def fold(words: np.ndarray) -> np.ndarray:
    """The tokens as a padded square, because each dim is stored with an int64 coordinate."""
    side = math.isqrt(words.size - 1) + 1
    padded = np.pad(words.astype(np.int32), (0, -words.size % side), constant_values=PADDING)
    return padded.reshape(-1, side)
