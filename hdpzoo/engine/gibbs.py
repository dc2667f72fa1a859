"""Moves of one row at a time."""

import numpy as np
from numpy.random import Generator

from hdpzoo.engine.seating import (
    Seating,
    close_cluster,
    has_room,
    open_cluster,
    relabel,
)
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.draws import draw_below, draw_index, draw_log_gamma
from hdpzoo.kernels.exponentials import exp_of_negative, exponentiate_columns
from hdpzoo.kernels.jit import fused, kernel
from hdpzoo.kernels.pointers import view


@kernel
def draw_new_share(concentration: float, rng: Generator) -> float:
    """The log odds of a new dish's Beta(1, γ) share of the unoccupied top-level weight."""
    return draw_log_gamma(1.0, rng) - draw_log_gamma(concentration, rng)


@fused
def _weigh_row(
    seating: Seating,
    blocks: np.ndarray,
    held: np.ndarray,
    row: int,
    out: np.ndarray,
    rng: Generator,
) -> float:
    """Fill `out` with a row's weight in each cluster and in a new one, and return their sum.

    p(z_i = k | rest) ∝ (n_jk + offset_k) · p(x_i | the other rows of cluster k).
    """
    old, group, offsets = seating.labels[row], seating.groups[row], seating.offsets
    is_alone, empty = seating.sizes[old] == 1, out.size - 1
    if held.size:
        components.draw_auxiliary(held, empty, old if is_alone else -1, rng)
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


@fused
def _move_row(seating: Seating, blocks: np.ndarray, row: int, new: int, rng: Generator) -> None:
    """Move a row to another slot, opening or closing a cluster if that takes it."""
    state, old = seating.header[0], seating.labels[row]
    is_alone, empty = seating.sizes[old] == 1, state.n_clusters
    if new == empty:
        if is_alone or not has_room(seating):
            return
        open_cluster(seating, blocks, empty, draw_new_share(state.concentration, rng))
        seating.anchors[new] = row
    relabel(seating, row, new)
    components.add(blocks, new, row, 1.0)
    components.refresh(blocks, new)
    if is_alone:
        close_cluster(seating, blocks, old, empty)
    else:
        components.add(blocks, old, row, -1.0)
        components.refresh(blocks, old)


@kernel
def collapsed_gibbs(
    seating: Seating,
    blocks: np.ndarray,
    among: np.ndarray,
    n_visits: int,
    scratch: np.ndarray,
    rng: Generator,
) -> None:
    """Redraw the labels of a run of rows, each given all others, with the atoms integrated out.

    The run goes round the rows `among`, or round all if that is empty.
    """
    labels, held = seating.labels, blocks[components.n_collapsed(blocks) :]
    length = among.size if among.size else labels.size
    place = draw_below(length, rng)
    for _ in range(n_visits):
        place = place + 1 if place + 1 < length else 0
        row = among[place] if among.size else place
        weights = scratch[: seating.header[0].n_clusters + 1]
        new = draw_index(weights, _weigh_row(seating, blocks, held, row, weights, rng), rng)
        if new != labels[row]:
            _move_row(seating, blocks, row, new, rng)


@kernel
def _lone_row(seating: Seating, rank: int) -> int:
    """The row of the `rank`-th cluster that has only one."""
    slot = -1
    while rank >= 0:
        slot += 1
        rank -= seating.sizes[slot] == 1
    if seating.labels[seating.anchors[slot]] != slot:
        row = 0
        while seating.labels[row] != slot:
            row += 1
        seating.anchors[slot] = row
    return seating.anchors[slot]


@kernel
def births_and_deaths(
    seating: Seating, blocks: np.ndarray, n_attempts: int, scratch: np.ndarray, rng: Generator
) -> None:
    """Propose that any row leaves to sit alone, or that a lone row joins a cluster.

    A Gibbs visit opens a cluster with a chance of about 1/N, so all N rows must be visited for one
    birth. Here the odds of a birth are N/S times as high, where S rows then sit alone.
    """
    labels, sizes = seating.labels, seating.sizes
    held = blocks[components.n_collapsed(blocks) :]
    for _ in range(n_attempts):
        empty, n_alone = seating.header[0].n_clusters, 0
        for k in range(empty):
            n_alone += sizes[k] == 1
        is_birth = rng.random() < 0.5
        if not (is_birth or n_alone):
            continue
        row = draw_below(labels.size if is_birth else n_alone, rng)
        row = row if is_birth else _lone_row(seating, row)
        if is_birth and sizes[labels[row]] == 1:
            continue
        weights = scratch[: empty + 1]
        _weigh_row(seating, blocks, held, row, weights, rng)
        together, alone = 0.0, weights[empty] * labels.size
        for k in range(empty):
            together += weights[k]
        if is_birth:
            if rng.random() * together * (n_alone + 1 + (sizes[labels[row]] == 2)) < alone:
                _move_row(seating, blocks, row, empty, rng)
        elif rng.random() * alone < together * n_alone:
            _move_row(seating, blocks, row, draw_index(weights[:empty], together, rng), rng)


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
