"""Simulated data of any size, none of which any model fits exactly.

Each function draws from one fixed population, so another `seed` gives held-out data.
"""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def points(n_rows, seed=0, skew=0.0):
    """Eight uneven, correlated clusters in four columns, some overlapping, and their labels."""
    fixed, rng = np.random.default_rng(5), np.random.default_rng(seed)
    centers, roots = (
        3 * fixed.normal(size=(8, 4)),
        fixed.normal(0, 0.5, (8, 4, 4)) + 0.6 * np.eye(4),
    )
    labels = rng.choice(8, n_rows, p=fixed.dirichlet(np.full(8, 2.0)))
    noise = np.sinh(np.arcsinh(rng.normal(size=(n_rows, 4))) + skew)
    return centers[labels] + np.einsum("nij,nj->ni", roots[labels], noise), labels


def survey(n_rows, seed=0):
    """Skewed measurements with holes, an answer, and one of 20 sites."""
    values, labels = points(n_rows, seed, skew=0.2)
    rng = np.random.default_rng([seed, 1])
    table = pd.DataFrame(values[:, :3], columns=["a", "b", "c"])
    table.loc[rng.random(n_rows) < 0.05, "c"] = np.nan
    table["answer"] = np.array(["yes", "no", "maybe"])[(labels + (rng.random(n_rows) < 0.2)) % 3]
    table["site"] = [f"site {i}" for i in (2 * labels + rng.integers(8, size=n_rows)) % 20]
    return table


def curve(n_rows, seed=0):
    """A response that bends in `x`, rises in `z`, and has uneven, heavy-tailed noise."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-3, 3, n_rows), rng.normal(size=n_rows)
    noise = (0.2 + 0.15 * np.abs(x)) * rng.standard_t(6, n_rows)
    return pd.DataFrame({"x": x, "z": z, "y": 2 * np.tanh(2 * x) + 0.5 * z + noise})


def _zipf(n_words, size, rng):
    weights = np.cumsum(1 / (np.arange(n_words) + 2.7))
    return np.searchsorted(weights, rng.random(size) * weights[-1])


def _spell(codes, lengths):
    words = np.array([f"w{code}" for code in range(codes.max() + 1)], dtype=object)[codes]
    return [" ".join(piece) for piece in np.split(words, np.cumsum(lengths)[:-1])]


def documents(n_tokens, seed=0, n_words=20_000):
    """Documents of about 150 words. Each draws on common words and on three of 50 topics."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(50, 251, n_tokens // 150)
    own = _zipf(50, (len(lengths), 3), rng)
    owner = np.repeat(np.arange(len(lengths)), lengths)
    topics = own[owner, rng.choice(3, len(owner), p=[0.6, 0.3, 0.1])] + 1
    topics[rng.random(len(owner)) < 0.3] = 0
    return _spell((_zipf(n_words // 4, len(owner), rng) + topics * 389) % n_words, lengths)


def sentences(n_tokens, seed=0, n_words=50_000):
    """Sentences of about 20 words. A word is common, or follows from the last one or two."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(5, 36, n_tokens // 20)
    common, kinds = _zipf(n_words, lengths.sum(), rng), rng.integers(3, size=lengths.sum())
    codes = common.copy()
    for _ in range(4):
        context = np.roll(codes, 1) * 7919 + (kinds == 2) * np.roll(codes, 2) * 104_729
        favourites = n_words ** ((context + _zipf(8, len(codes), rng) * 31) % 10_007 / 10_007)
        codes = np.where(kinds == 0, common, favourites.astype(int))
    return _spell(codes, lengths)


def regimes(n_steps, seed=0):
    """Two columns that switch among six regimes, with slightly autocorrelated noise."""
    fixed, rng = np.random.default_rng(5), np.random.default_rng(seed)
    centers, spreads = 2.5 * fixed.normal(size=(6, 2)), fixed.uniform(0.4, 1.2, (6, 2))
    states = rng.integers(6, size=n_steps)[np.cumsum(rng.random(n_steps) < 0.04) % n_steps]
    noise = lfilter([1], [1, -0.05], rng.normal(size=(n_steps, 2)), axis=0)
    return pd.DataFrame(centers[states] + spreads[states] * noise, columns=["a", "b"])
