"""Moves of one row at a time."""

import numpy as np
from numpy.random import Generator

from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.draws import draw_below, draw_index, draw_log_gamma
from hdpzoo.kernels.exponentials import exp_of_negative, exponentiate_columns
from hdpzoo.kernels.jit import kernel
from hdpzoo.kernels.pointers import view
from hdpzoo.models.mixture.seating import (
    Seating,
    close_cluster,
    has_room,
    open_cluster,
    relabel,
)


@kernel
def draw_new_share(concentration: float, rng: Generator) -> float:
    """The log odds of a new dish's Beta(1, γ) share of the unoccupied top-level weight."""
    return draw_log_gamma(1.0, rng) - draw_log_gamma(concentration, rng)


@kernel
def collapsed_gibbs(
    seating: Seating, blocks: np.ndarray, n_visits: int, scratch: np.ndarray, rng: Generator
) -> None:
    """Redraw the labels of a run of rows, each given all others, with the atoms integrated out.

    p(z_i = k | rest) ∝ (n_jk + offset_k) · p(x_i | the other rows of cluster k).
    """
    state, labels, counts, offsets = (
        seating.header[0],
        seating.labels,
        seating.counts,
        seating.offsets,
    )
    held = blocks[components.first_held(blocks) :]
    row = draw_below(labels.size, rng)
    for _ in range(n_visits):
        row = row + 1 if row + 1 < labels.size else 0
        old, group = labels[row], seating.groups[row]
        is_alone, empty = seating.sizes[old] == 1, state.n_clusters
        weights = scratch[: empty + 1]
        if held.size:
            components.offer(held, empty, old if is_alone else -1, rng)
        components.log_predictive(blocks, 0, row, -1 if is_alone else old, weights)
        if is_alone:
            weights[old] = -np.inf
        peak = -np.inf
        for k in range(empty + 1):
            peak = max(peak, weights[k])
        total = 0.0
        for k in range(empty + 1):
            prior = counts[k, group] - (k == old) + offsets[k]
            if is_alone:
                # The row's own cluster is then part of the unoccupied mass.
                prior = 0.0 if k == old else prior + (k == empty) * offsets[old]
            weights[k] = prior * exp_of_negative(weights[k] - peak)
            total += weights[k]
        new = draw_index(weights, total, rng)
        if new == old or (new == empty and (is_alone or not has_room(seating))):
            continue
        if new == empty:
            open_cluster(seating, blocks, empty, draw_new_share(state.concentration, rng))
        relabel(seating, row, new)
        components.add(blocks, new, row, 1.0)
        components.refresh(blocks, new)
        if is_alone:
            close_cluster(seating, blocks, old, empty)
        else:
            components.add(blocks, old, row, -1.0)
            components.refresh(blocks, old)


@kernel
def conditional_gibbs(
    seating: Seating, blocks: np.ndarray, scratch: np.ndarray, rng: Generator
) -> None:
    """Redraw every label given the atoms, among the partitions that leave no cluster empty.

    p(z_i = k | rest, θ) ∝ (n_jk + offset_k) · f(x_i | θ_k), with missing cells and latent variables
    summed out. The densities do not depend on the labels, so they are computed many rows at a time.
    """
    labels, counts, offsets = seating.labels, seating.counts, seating.offsets
    n_clusters = seating.header[0].n_clusters
    priors, peaks = scratch[:n_clusters], scratch[n_clusters : n_clusters + TILE]
    group = -1
    for start in range(0, labels.size, TILE):
        n_rows = min(TILE, labels.size - start)
        densities = view(scratch[n_clusters + TILE :].ctypes.data, (n_clusters, n_rows))
        components.log_likelihood(blocks, start, densities)
        exponentiate_columns(densities, peaks)
        for i in range(n_rows):
            row = start + i
            if group != seating.groups[row]:
                group = seating.groups[row]
                for k in range(n_clusters):
                    priors[k] = counts[k, group] + offsets[k]
            old = new = labels[row]
            if seating.sizes[old] == 1:
                continue
            own = (counts[old, group] - 1 + offsets[old]) * densities[old, i]
            priors[old], others = 0.0, 0.0
            for k in range(n_clusters):
                others += priors[k] * densities[k, i]
            # Most rows stay, so their own cluster is tried first.
            dart = rng.random() * (own + others) - own
            if dart >= 0.0:
                for k in range(n_clusters):
                    weight = priors[k] * densities[k, i]
                    new, dart = k if weight > 0.0 else new, dart - weight
                    if dart < 0.0:
                        break
                relabel(seating, row, new)
                priors[new] = counts[new, group] + offsets[new]
            priors[old] = counts[old, group] + offsets[old]
