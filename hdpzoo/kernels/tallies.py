"""What compiled moves count, so that warm-up can tell what each gains for its cost."""

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.jit import kernel

# The columns of a tally. An attempt of a move that goes row by row is a pass over all the rows.
ATTEMPTS, ACCEPTED, CHANGED, VISITED = range(4)


@kernel
def draw_attempts(rate: float, rng: Generator) -> int:
    """A whole number whose mean is `rate`."""
    return int(rate + rng.random())


@kernel
def count_pass(tally: np.ndarray, visited: int, changed: int, n_rows: int) -> None:
    """Count Gibbs updates of `visited` out of `n_rows` labels. One is accepted if it changes."""
    tally[ATTEMPTS] += visited / n_rows
    tally[ACCEPTED] += changed / n_rows
    tally[CHANGED] += changed
    tally[VISITED] += visited


@kernel
def count_proposal(tally: np.ndarray, visited: int, changed: int) -> None:
    """Count one proposal, which changed no label if it was rejected."""
    tally[ATTEMPTS] += 1
    tally[ACCEPTED] += changed > 0
    tally[CHANGED] += changed
    tally[VISITED] += visited
