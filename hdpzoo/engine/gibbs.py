"""Collapsed Gibbs updates of one row at a time (Neal 2000, algorithm 3; 8 if not conjugate)."""

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.seating import Seating, can_open, close_cluster, open_cluster, relabel
from hdpzoo.kernels import components
from hdpzoo.kernels.draws import draw_below, draw_index, draw_log_gamma
from hdpzoo.kernels.exponentials import exp_of_negative
from hdpzoo.kernels.jit import fused, kernel


@fused
def _conditional(seating: Seating, blocks: np.ndarray, row: int, out: np.ndarray) -> float:
    """Fill `out` with a row's weight in each cluster and in a new one, and return their sum.

    p(z_i = k | rest) ∝ (n_jk + offset_k) · p(x_i | the other rows of cluster k).
    """
    old, group, offsets = seating.labels[row], seating.groups[row], seating.offsets
    is_alone, empty = seating.sizes[old] == 1, out.size - 1
    components.log_predictive(blocks, 0, row, -1 if is_alone else old, out)
    if is_alone:
        out[old] = -np.inf
    peak = -np.inf
    for k in range(empty + 1):
        peak = max(peak, out[k])
    total = 0.0
    for k in range(empty + 1):
        prior = seating.counts[k, group] - (k == old) + offsets[k]
        if is_alone:
            # The row's own cluster is then part of the unoccupied mass.
            prior = 0.0 if k == old else prior + (k == empty) * offsets[old]
        out[k] = prior * exp_of_negative(out[k] - peak)
        total += out[k]
    return total


@kernel
def collapsed_gibbs(
    seating: Seating,
    blocks: np.ndarray,
    uncollapsed: np.ndarray | None,
    n_visits: int,
    scratch: np.ndarray,
    rng: Generator,
) -> int:
    """Redraw the labels of a run of rows, each given all others, and return how many changed."""
    state, labels, n_changed = seating.header[0], seating.labels, 0
    row = draw_below(labels.size, rng)
    for _ in range(n_visits):
        row = row + 1 if row + 1 < labels.size else 0
        old, empty = labels[row], state.n_clusters
        is_alone, weights = seating.sizes[old] == 1, scratch[: empty + 1]
        if uncollapsed is not None:
            components.draw_auxiliary(uncollapsed, empty, old if is_alone else -1, rng)
        new = draw_index(weights, _conditional(seating, blocks, row, weights), rng)
        if new == old or (new == empty and (is_alone or not can_open(seating))):
            continue
        if new == empty:
            # A new dish takes a Beta(1, γ) share of the unoccupied top-level weight.
            log_odds = draw_log_gamma(1.0, rng) - draw_log_gamma(state.concentration, rng)
            open_cluster(seating, blocks, empty, log_odds)
        n_changed += 1
        relabel(seating, row, new)
        components.add(blocks, new, row, 1.0)
        components.refresh(blocks, new)
        if is_alone:
            close_cluster(seating, blocks, old, empty)
        else:
            components.add(blocks, old, row, -1.0)
            components.refresh(blocks, old)
    return n_changed
