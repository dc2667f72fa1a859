"""Redraw all labels at once, given the weights as well as the atoms. Threads can share this.

Given the clusters, g_jk ~ Gamma(n_jk + offset_k) makes the rows independent, but for the rule that
no cluster may empty. So one row of each, picked uniformly, stays as its anchor. The 1/n_k of that
choice is ∫ exp(−n_k·u) du, and drawing u_k makes the rows independent again:
p(z_i = k | rest) ∝ g_jk · exp(−u_k) · f(x_i | θ_k).
"""

from functools import partial

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.seating import Seating
from hdpzoo.engine.sweep import draw_atoms
from hdpzoo.families.components import Components
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.draws import draw_below, draw_columns
from hdpzoo.kernels.exponentials import exponentiate_columns
from hdpzoo.kernels.gammas import draw_log_gammas
from hdpzoo.kernels.jit import compiled, kernel
from hdpzoo.kernels.pointers import view
from hdpzoo.kernels.team import Team, cut

# A cluster with at least this share of the rows finds its anchor by trying rows at random.
COMMON = 0.002


@kernel
def weigh_tile(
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
) -> None:
    """Draw each row's label, given the first atoms and their (group, atom) weights."""
    n_atoms = log_weights.shape[1]
    scratch = np.empty((n_atoms + 1) * TILE)
    for start in range(0, labels.size, TILE):
        stop = min(start + TILE, labels.size)
        tile = view(scratch[TILE:].ctypes.data, (n_atoms, stop - start))
        components.log_likelihood(blocks, start, tile)
        weigh_tile(tile, log_weights, groups[start:stop], scratch)
        draw_columns(tile, scratch, labels[start:stop], rng)


@compiled
def log_densities(blocks: np.ndarray, log_weights: np.ndarray, n_rows: int) -> np.ndarray:
    """Each row's log density, given the first atoms and their (1, atom) weights."""
    result, no_groups = np.empty(n_rows), np.empty(0, np.int64)
    for start in range(0, n_rows, TILE):
        tile = np.empty((log_weights.shape[1], min(TILE, n_rows - start)))
        components.log_likelihood(blocks, start, tile)
        weigh_tile(tile, log_weights, no_groups, result[start:])
        for i in range(tile.shape[1]):
            total = 0.0
            for k in range(tile.shape[0]):
                total += tile[k, i]
            result[start + i] += np.log(total)
    return result


@compiled
def _anchor(seating: Seating, rng: Generator) -> np.ndarray:
    """Draw each cluster's anchor, and return the (group, cluster) log weights that go with it."""
    n_clusters, labels, anchors = seating.header[0].n_clusters, seating.labels, seating.anchors
    n_groups = seating.counts.shape[1]
    log_weights, shapes = np.empty((n_groups, n_clusters)), np.empty(n_groups)
    ranks, n_sought = np.zeros(n_clusters, np.int64), 0
    for k in range(n_clusters):
        size = seating.sizes[k]
        if size >= max(COMMON * labels.size, 3):
            anchors[k] = draw_below(labels.size, rng)
            while labels[anchors[k]] != k:
                anchors[k] = draw_below(labels.size, rng)
        elif size > 1 or labels[anchors[k]] != k:
            ranks[k], n_sought = 1 + draw_below(size, rng), n_sought + 1
        u = rng.standard_exponential() / size
        for group in range(n_groups):
            shapes[group] = seating.counts[k, group] + seating.offsets[k]
        for group, log_gamma in enumerate(draw_log_gammas(shapes, rng)):
            log_weights[group, k] = log_gamma - u
    row = 0
    while n_sought:
        k = labels[row]
        if ranks[k]:
            ranks[k], anchors[k] = ranks[k] - 1, row
            n_sought -= ranks[k] == 0
        row += 1
    return log_weights


@compiled
def _relabel(
    seating: Seating,
    log_weights: np.ndarray,
    blocks: np.ndarray,
    start: int,
    stop: int,
    rng: Generator,
) -> np.ndarray:
    """Redraw one share's labels and missing cells, tally them, and return their counts."""
    n_groups, n_clusters = log_weights.shape
    labels, groups = seating.labels[start:stop], seating.groups[start:stop]
    draw_labels(blocks, log_weights, groups, labels, rng)
    for k in range(n_clusters):
        if start <= seating.anchors[k] < stop:
            seating.labels[seating.anchors[k]] = k
    components.complete(blocks, n_clusters, labels, rng)
    components.accumulate(blocks, n_clusters + 1, labels)
    counts = np.zeros((n_clusters, n_groups), np.int32)
    for row in range(labels.size):
        counts[labels[row], groups[row] if n_groups > 1 else 0] += 1
    return counts


class Bulk:
    """The move, for one chain's rows and threads."""

    def __init__(self, held: Components, n_rows: int, team: Team) -> None:
        parts = cut(n_rows, team.size)
        self._held, self._team = held, team
        self._shares = [held.share(rows) for rows in parts]
        self._blocks = np.stack([share.blocks for share in self._shares])
        self._bounds = [rows.start for rows in parts], [rows.stop for rows in parts]

    def run(self, seating: Seating, rng: Generator) -> None:
        """Draw the atoms and weights, then the labels, and integrate the first two out again."""
        draw_atoms(seating, self._held.blocks, rng)
        relabel = partial(_relabel, seating, _anchor(seating, rng))
        first, *others = self._team.map(relabel, self._blocks, *self._bounds, self._team.rngs)
        counts = sum(others, first)
        seating.counts[: len(counts)], seating.sizes[: len(counts)] = counts, counts.sum(axis=1)
        components.pool(self._held.blocks, len(counts) + 1, self._blocks)
