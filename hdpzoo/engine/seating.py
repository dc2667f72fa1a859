"""The state of the mixture sampler: who sits in which cluster.

The K clusters fill slots 0 to K − 1. Slot K is always empty, and gives the prior predictive. The
slots after it are scratch. A row of group j joins slot k with weight counts[k, j] + offsets[k].
In a plain mixture the offsets are −d, and c + d·K for the empty slot. In a hierarchical one they
are α·β_k, and the empty slot holds the unoccupied part of the top-level weights β.
"""

import math
from typing import NamedTuple

import numpy as np

from hdpzoo.kernels import components
from hdpzoo.kernels.draws import log_add
from hdpzoo.kernels.jit import fused, kernel

SCRATCH_SLOTS = 4

HEADER = np.dtype(
    [
        ("n_clusters", np.int64),
        ("concentration", np.float64),
        ("discount", np.float64),
        ("group_concentration", np.float64),
        ("is_hierarchical", np.bool_),
        ("is_full", np.bool_),  # whether a cluster was wanted beyond the last slot
    ],
    align=True,
)


class Seating(NamedTuple):
    header: np.ndarray  # one HEADER
    labels: np.ndarray  # (row)
    groups: np.ndarray  # (row)
    counts: np.ndarray  # (slot, group)
    sizes: np.ndarray  # (slot)
    offsets: np.ndarray  # (slot)
    log_masses: np.ndarray  # (slot): log β


@kernel
def set_offsets(seating: Seating) -> None:
    """Bring the offsets up to date with the clusters and the hyperparameters."""
    state = seating.header[0]
    for k in range(state.n_clusters + 1):
        if state.is_hierarchical:
            seating.offsets[k] = max(
                state.group_concentration * math.exp(seating.log_masses[k]), 1e-300
            )
        elif k < state.n_clusters:
            seating.offsets[k] = -state.discount
        else:
            seating.offsets[k] = state.concentration + state.discount * k


@kernel
def can_open(seating: Seating) -> bool:
    """Whether another cluster can open. If not, the run is marked as having hit its limit."""
    state = seating.header[0]
    state.is_full |= state.n_clusters + 1 + SCRATCH_SLOTS >= seating.sizes.size
    return not state.is_full


@kernel
def open_cluster(seating: Seating, blocks: np.ndarray, source: int, log_odds: float) -> None:
    """Make the empty slot a cluster, with a share of the top-level weight of slot `source`."""
    state = seating.header[0]
    new = state.n_clusters
    state.n_clusters += 1
    components.copy(blocks, new, new + 1)
    log_masses = seating.log_masses
    log_masses[new + 1] = log_masses[new]
    source += source == new
    log_masses[source] -= log_add(0.0, log_odds)
    log_masses[new] = log_masses[source] + log_odds
    set_offsets(seating)


@kernel
def close_cluster(seating: Seating, blocks: np.ndarray, slot: int, heir: int) -> None:
    """Remove a cluster that has no rows left, and give its top-level weight to slot `heir`."""
    state = seating.header[0]
    state.n_clusters -= 1
    last = state.n_clusters
    log_masses, labels = seating.log_masses, seating.labels
    log_masses[heir] = log_add(log_masses[heir], log_masses[slot])
    if slot != last:
        for row in range(labels.size):
            labels[row] = slot if labels[row] == last else labels[row]
        for group in range(seating.counts.shape[1]):
            seating.counts[slot, group], seating.counts[last, group] = (
                seating.counts[last, group],
                0,
            )
        seating.sizes[slot], seating.sizes[last] = seating.sizes[last], 0
        log_masses[slot] = log_masses[last]
        components.copy(blocks, last, slot)
    log_masses[last] = log_masses[last + 1]
    components.copy(blocks, last + 1, last)
    set_offsets(seating)


@fused
def relabel(seating: Seating, row: int, slot: int) -> None:
    """Move a row's label and counts to another slot. The records are the caller's to update."""
    old, group = seating.labels[row], seating.groups[row]
    seating.counts[old, group] -= 1
    seating.sizes[old] -= 1
    seating.counts[slot, group] += 1
    seating.sizes[slot] += 1
    seating.labels[row] = slot
