"""Blocked Gibbs (Ishwaran and James 2001) among the occupied clusters, which threads can divide.

The target is p(z | θ) ∝ ∏_jk Γ(n_jk + offset_k) · ∏_i f(x_i | θ_{z_i}), over labels that leave no
cluster empty. Three auxiliary variables make its rows independent.

1. Γ(n + a) = ∫ g^(n + a − 1) exp(−g) dg, so draw g_jk ~ Gamma(n_jk + offset_k).
2. *Pin* one row of each cluster, picked uniformly. Given the pins no cluster can empty, and their
   probability adds the factor ∏_k 1/n_k.
3. 1/n_k = ∫ exp(−n_k·u) du, so draw u_k ~ Exponential(n_k).

Every other row then has p(z_i = k | rest) ∝ g_jk · exp(−u_k) · f(x_i | θ_k).
"""

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.seating import Seating
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.draws import draw_below, draw_columns
from hdpzoo.kernels.exponentials import exponentiate_columns
from hdpzoo.kernels.gammas import draw_log_gammas
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.kernels.pointers import view

COMMON = 0.002  # a cluster with this share of the rows finds its pin by trying rows at random


@kernel
def apply_weights(
    tile: np.ndarray, log_weights: np.ndarray, groups: np.ndarray, log_scale: np.ndarray
) -> None:
    """Turn (atom, row) log densities into weight times density, over exp(log_scale)."""
    if log_weights.shape[0] == 1:
        for k in range(tile.shape[0]):
            log_weight = log_weights[0, k]
            for i in range(tile.shape[1]):
                tile[k, i] += log_weight
    else:
        for i in range(tile.shape[1]):
            own = log_weights[groups[i]]
            for k in range(tile.shape[0]):
                tile[k, i] += own[k]
    exponentiate_columns(tile, log_scale)


@compiled
def draw_labels(
    blocks: np.ndarray,
    log_weights: np.ndarray,
    groups: np.ndarray,
    labels: np.ndarray,
    rng: Generator,
) -> int:
    """Draw p(z_i = k) ∝ weight_jk · f(x_i | θ_k) among the first atoms. Return how many changed."""
    n_atoms, n_changed = log_weights.shape[1], 0
    scratch, drawn = np.empty((n_atoms + 1) * TILE), np.empty(TILE, np.int64)
    for start in range(0, labels.size, TILE):
        length = min(TILE, labels.size - start)
        tile = view(scratch[TILE:].ctypes.data, (n_atoms, length))
        components.log_likelihood(blocks, start, tile)
        apply_weights(tile, log_weights, groups[start:], scratch)
        draw_columns(tile, scratch, drawn, rng)
        own = labels[start:]
        for i in range(length):
            n_changed += own[i] != drawn[i]
            own[i] = drawn[i]
    return n_changed


@kernel
def draw_atoms(seating: Seating, blocks: np.ndarray, rng: Generator) -> None:
    """Draw the occupied atoms given their rows, and the base measure given them."""
    n_clusters = seating.header[0].n_clusters
    for slot in range(n_clusters):
        components.draw(blocks, slot, slot, rng)
    components.learn(blocks, n_clusters, rng)
    components.update_atoms(blocks, n_clusters, seating.labels, rng)


@compiled
def draw_auxiliaries(seating: Seating, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's pinned row, and the (group, cluster) values of log g − u."""
    n_clusters, labels = seating.header[0].n_clusters, seating.labels
    n_groups, n_sought = seating.counts.shape[1], 0
    pins, ranks = np.empty(n_clusters, np.int64), np.empty(n_clusters, np.int64)
    shapes = np.empty(n_clusters * n_groups)
    for k in range(n_clusters):
        ranks[k], pins[k] = 0, draw_below(labels.size, rng)
        if seating.sizes[k] < COMMON * labels.size:
            ranks[k], n_sought = 1 + draw_below(seating.sizes[k], rng), n_sought + 1
        while not ranks[k] and labels[pins[k]] != k:
            pins[k] = draw_below(labels.size, rng)
        for group in range(n_groups):
            shapes[k * n_groups + group] = seating.counts[k, group] + seating.offsets[k]
    row = 0
    while n_sought:
        k = labels[row]
        if ranks[k]:
            ranks[k], pins[k] = ranks[k] - 1, row
            n_sought -= ranks[k] == 0
        row += 1
    log_gammas, log_weights = draw_log_gammas(shapes, rng), np.empty((n_groups, n_clusters))
    for k in range(n_clusters):
        u = rng.standard_exponential() / seating.sizes[k]
        for group in range(n_groups):
            log_weights[group, k] = log_gammas[k * n_groups + group] - u
    return pins, log_weights


@compiled
def update_rows(
    seating: Seating,
    auxiliaries: tuple[np.ndarray, np.ndarray],
    relabels: bool,
    blocks: np.ndarray,
    rows: tuple[int, int],
    counts: np.ndarray,
    rng: Generator,
) -> int:
    """Redraw a range of rows' labels, then their missing cells. Return how many labels changed.

    `blocks` numbers its rows from the first of the range. It and `counts` get the range's totals.
    """
    (pins, log_weights), (start, stop), n_changed = auxiliaries, rows, 0
    labels, groups = seating.labels[start:stop], seating.groups[start:stop]
    if relabels:
        n_changed = draw_labels(blocks, log_weights, groups, labels, rng)
    for k in range(pins.size):
        if start <= pins[k] < stop:
            n_changed -= seating.labels[pins[k]] != k
            seating.labels[pins[k]] = k
        for group in range(counts.shape[1]):
            counts[k, group] = 0
    components.complete(blocks, pins.size, labels, rng)
    components.accumulate(blocks, pins.size + 1, labels)
    for row in range(labels.size):
        counts[labels[row], groups[row] if counts.shape[1] > 1 else 0] += 1
    return n_changed


@compiled
def blocked_gibbs(seating: Seating, blocks: np.ndarray, relabels: bool, rng: Generator) -> int:
    """The whole move, on one thread. The atoms and the auxiliaries are then summed out again."""
    draw_atoms(seating, blocks, rng)
    auxiliaries, rows = draw_auxiliaries(seating, rng), (int(np.int64(0)), seating.labels.size)
    n_changed = update_rows(seating, auxiliaries, relabels, blocks, rows, seating.counts, rng)
    for k in range(seating.header[0].n_clusters + 1):
        components.refresh(blocks, k)
        seating.sizes[k] = 0
        for group in range(seating.counts.shape[1]):
            seating.sizes[k] += seating.counts[k, group]
    return n_changed
