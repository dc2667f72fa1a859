"""Compare and improve partitions by variation of information, through contingency tables.

`labels` is (row, draw). A label of `ALONE` puts the row in a cluster of its own. With
f(m) = m·log m, n times the variation of information between two partitions is
Σ f(one's sizes) + Σ f(the other's sizes) − 2 Σ f(the cells of their contingency table).
"""

import numpy as np

from hdpzoo.kernels.jit import compiled, kernel

ALONE = -1
MAX_PASSES = 20


@compiled
def contingency(labels: np.ndarray, n_labels: int, partition: np.ndarray, width: int) -> np.ndarray:
    """The (draw, label, cluster) counts of rows."""
    tables = np.zeros((labels.shape[1], n_labels, width), np.int32)
    for row in range(labels.shape[0]):
        _count(tables, labels[row], partition[row], 1)
    return tables


@kernel
def _count(tables: np.ndarray, labels: np.ndarray, cluster: int, change: int) -> None:
    """Add `change` to one row's cell in each draw's table."""
    for draw in range(labels.size):
        if labels[draw] != ALONE:
            tables[draw, labels[draw], cluster] += change


@kernel
def improve(
    labels: np.ndarray,
    partition: np.ndarray,
    sizes: np.ndarray,
    tables: np.ndarray,
    steps: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Move rows, one at a time, to the cluster of least expected variation of information.

    `steps[m]` is f(m + 1) − f(m), and `costs` is scratch with an entry per cluster.
    """
    n_rows, n_draws = labels.shape
    for _ in range(MAX_PASSES):
        n_moved = 0
        for row in range(n_rows):
            old = partition[row]
            sizes[old] -= 1
            _count(tables, labels[row], old, -1)
            for k in range(sizes.size):
                costs[k] = steps[sizes[k]] * n_draws / 2
            for draw in range(n_draws):
                if labels[row, draw] != ALONE:
                    cells = tables[draw, labels[row, draw]]
                    for k in range(sizes.size):
                        costs[k] -= steps[np.uint32(cells[k])]
            new = old
            for k in range(sizes.size):
                if costs[k] < costs[new] - 1e-9:
                    new = k
            partition[row] = new
            sizes[new] += 1
            _count(tables, labels[row], new, 1)
            n_moved += new != old
        if n_moved <= n_rows // 2000:
            break


@kernel
def merge_costs(sizes: np.ndarray, tables: np.ndarray, f: np.ndarray, out: np.ndarray) -> None:
    """Fill out[a, b], for b < a, with the change in loss from merging the two clusters."""
    for a in range(sizes.size):
        for b in range(a):
            out[a, b] = f[sizes[a] + sizes[b]] - f[sizes[a]] - f[sizes[b]]
    for draw in range(tables.shape[0]):
        for label in range(tables.shape[1]):
            cells = tables[draw, label]
            for a in range(sizes.size):
                for b in range(a if cells[a] else 0):
                    joined = f[cells[a] + cells[b]] - f[cells[a]] - f[cells[b]]
                    out[a, b] -= 2 * joined / tables.shape[0]


@kernel
def count_together(labels: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the share of draws in which each two rows have the same label."""
    for i in range(labels.shape[0]):
        out[i, i] = 1.0
        for j in range(i):
            together = 0
            for draw in range(labels.shape[1]):
                together += (labels[i, draw] == labels[j, draw]) & (labels[i, draw] != ALONE)
            out[i, j] = out[j, i] = together / labels.shape[1]
