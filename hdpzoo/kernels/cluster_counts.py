"""The prior distribution of the number of clusters."""

import numpy as np

from hdpzoo.kernels.jit import compiled


@compiled
def cluster_count_distribution(
    n: int, concentration: float, discount: float, most: int
) -> np.ndarray:
    """The exact probabilities that n customers fill 0, 1, ..., `most` tables.

    With i customers at k tables, the next opens one with probability (c + d·k) / (c + i).
    """
    probabilities = np.zeros(most + 1)
    probabilities[min(n, 1)] = 1.0
    for seated in range(1, n):
        inverse = 1 / (concentration + seated)
        for k in range(min(seated + 1, most), 0, -1):
            joined = probabilities[k] * (seated - discount * k)
            opened = probabilities[k - 1] * (concentration + discount * (k - 1))
            value = (joined + opened) * inverse
            probabilities[k] = value if value > 1e-300 else 0.0
    return probabilities
