"""The mix of moves that suits a problem, and what it costs.

Both count work and never read a clock, so that a seed fixes a run.
"""

import numpy as np

from hdpzoo.engine.chain import Problem
from hdpzoo.engine.sweep import Moves

# Labels are drawn in bulk from this many rows, unless groups are too small to fix their weights.
BULK_ROWS, BULK_ROWS_PER_GROUP = 20_000, 20
BIRTHS, MOST_OUTLIER_VISITS = 40, 8000
# An atom of up to so many statistics is well enough known for its rows to move given it.
NARROW, FEW_ROWS = 40, 150
# The share of a bulk sweep's work that goes to split-merges, and its chance to move tables.
SPLIT_SHARE, TABLE_CHANCE = 0.05, 0.05


def default_moves(problem: Problem, n_clusters: int) -> Moves:
    """A mix of moves for a posterior with about `n_clusters` clusters."""
    n_rows, blocks = len(problem.values), problem.product.blocks
    needs_atoms = np.isnan(problem.values).any() or any(
        block.layout.latent or block.layout.learned for block in blocks
    )
    in_bulk = n_rows >= max(BULK_ROWS, BULK_ROWS_PER_GROUP * problem.n_groups)
    is_narrow = _n_statistics(problem) <= NARROW and not any(
        b.family.kernels.update_atoms for b in blocks
    )
    # Given the atoms, a row costs a fraction as much, and in large clusters it moves as freely.
    collapsed_rows = min(n_rows, 12_000 // (n_clusters + 4) + n_rows // 64)
    split_merges = 1 + min(n_clusters // 3, 30_000 // n_rows)
    if in_bulk:
        collapsed_rows = min(n_rows // 100, MOST_OUTLIER_VISITS)
    elif is_narrow and (needs_atoms or collapsed_rows < n_rows) and n_rows > FEW_ROWS:
        collapsed_rows, split_merges = max(collapsed_rows // 4, FEW_ROWS // 2), 2 * split_merges - 1
    return Moves(
        collapsed_rows=collapsed_rows,
        split_merges=split_merges,
        tables=2 + n_rows // 1000,
        conditional_every=1 if needs_atoms or collapsed_rows < n_rows else 50,
        conditional=True,
        births=BIRTHS if collapsed_rows < n_rows else 0,
        in_bulk=in_bulk,
    )


def settled_moves(problem: Problem, n_clusters: int, shares: np.ndarray) -> Moves:
    """The same, for a chain whose clusters already hold about these shares of the rows.

    Large clusters then hardly ever split, and each attempt takes their rows one by one.
    """
    moves = default_moves(problem, n_clusters)
    if not moves.in_bulk:
        return moves
    per_row = 1.5 + 100 * (shares**3).sum() + 100 * problem.n_groups / len(problem.values)
    attempt = per_row / (6 + len(shares))  # in bulk moves
    rate = min(SPLIT_SHARE / attempt, moves.split_merges)
    chance = min(rate, 1.0 if problem.groups is None else TABLE_CHANCE)
    return moves._replace(split_merges=round(rate / chance), chance=float(chance))


def sweep_cost(problem: Problem, moves: Moves, shares: np.ndarray) -> float:
    """Roughly the nanoseconds of a sweep, when the clusters hold these shares of the rows."""
    size = 1.3 + _n_statistics(problem) / 15
    given_atoms = ((6 if moves.in_bulk else 15) + len(shares)) / moves.conditional_every
    splits = 35 * moves.split_merges * moves.chance * (shares**3).sum()
    collapsed = moves.collapsed_rows * (30 + 5 * len(shares))
    return float(size * (len(problem.values) * (given_atoms + splits) + collapsed))


def _n_statistics(problem: Problem) -> int:
    return sum(block.layout.n_statistics for block in problem.product.blocks)
