"""A quick fit of a few normals to a column, for choices that precede the model."""

import numpy as np

N_ITERATIONS = 25


def fit_normals(
    samples: np.ndarray, floors: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Fit mixtures of up to `most` normals, by EM, to each row of (version, value) `samples`.

    No variance falls below the version's floor. Gives each version's best log likelihood less
    Schwarz's penalty, and the mean variance within that mixture's components.
    """
    n, found = samples.shape[1], []
    values, ranks = samples[:, None], samples.argsort(axis=1).argsort(axis=1)[:, None]
    for k in range(1, most + 1):
        members = 1.0 * (ranks * k // n == np.arange(k)[:, None])
        for _ in range(N_ITERATIONS if k > 1 else 1):
            sizes = members.sum(axis=2, keepdims=True) + 1e-9
            squares = (values - (members * values).sum(axis=2, keepdims=True) / sizes) ** 2
            variances = (members * squares).sum(axis=2, keepdims=True) / sizes
            variances = np.maximum(variances, floors[:, None, None])
            members = sizes / n * np.exp(-squares / (2 * variances)) / np.sqrt(variances) + 1e-300
            densities = members.sum(axis=1, keepdims=True)
            members /= densities
        score = np.log(densities).sum(axis=(1, 2)) - 1.5 * k * np.log(n)
        found.append([score, (sizes * variances).sum(axis=(1, 2)) / n])
    scores, within = np.swapaxes(found, 0, 1)
    return scores.max(axis=0), within[scores.argmax(axis=0), np.arange(len(samples))]
