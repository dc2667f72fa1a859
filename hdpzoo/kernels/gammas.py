"""Many log-gamma draws at once."""

import math

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels.draws import draw_log_gamma
from hdpzoo.kernels.exponentials import log_of_positive
from hdpzoo.kernels.jit import compiled


@compiled
def draw_log_gammas(shapes: np.ndarray, rng: Generator) -> np.ndarray:
    """The logs of Gamma(shapes, 1) draws.

    The first round of Marsaglia and Tsang's (2000) rejection sampler is made for all in one loop,
    which vectorises. The few that it rejects start again, one at a time.
    """
    normals, logs = np.empty(shapes.size), np.empty(shapes.size)
    for i in range(shapes.size):
        normals[i], logs[i] = rng.standard_normal(), 1.0 - rng.random()
    for i in range(shapes.size):
        d = shapes[i] + (2 / 3 if shapes[i] < 1.0 else -1 / 3)
        root = max(1.0 + normals[i] / math.sqrt(9 * d), 1e-90)
        cube = root * root * root
        log_cube = log_of_positive(cube)
        accepts = log_of_positive(logs[i]) < normals[i] ** 2 / 2 + d * (1.0 - cube + log_cube)
        logs[i] = log_of_positive(d) + log_cube if accepts and root > 1e-90 else np.inf
    for i in range(shapes.size):
        if logs[i] == np.inf:
            logs[i] = draw_log_gamma(shapes[i], rng)
        elif shapes[i] < 1.0:
            logs[i] -= rng.standard_exponential() / shapes[i]
    return logs
