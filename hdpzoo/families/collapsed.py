"""The density of new rows in each cluster, with the cluster's parameters integrated out.

A draw of the parameters has thin tails, so far from the data an average over draws is noisy, and
nearly always too low. The predictive density given a draw's labels has the tails of the average.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.random import Generator

from hdpzoo.families.components import Components
from hdpzoo.families.product import Product
from hdpzoo.kernels import components
from hdpzoo.kernels.components import TILE
from hdpzoo.kernels.jit import compiled
from hdpzoo.stats.fit import spread

# Each draw costs a pass over the fitted cells. So many are visited, in at least so many draws.
CELL_BUDGET, FEWEST_DRAWS = 2_000_000, 40
MAX_TABLE_CELLS = 2**21


def affordable(n_draws: int, fitted: np.ndarray) -> np.ndarray:
    """The positions of the draws to use, for a model of the (row, column) values `fitted`."""
    return spread(n_draws, max(CELL_BUDGET // fitted.size, FEWEST_DRAWS))


def _log_likelihoods(block: np.ndarray, n_atoms: int, n_rows: int) -> np.ndarray:
    """The (row, atom) log densities."""
    table = np.empty((n_rows, n_atoms))
    for start in range(0, n_rows, TILE):
        tile = np.empty((n_atoms, min(TILE, n_rows - start)))
        components.log_likelihood(block, start, tile)
        table[start : start + TILE] = tile.T
    return table


@compiled
def _overwrite_with_predictives(block: np.ndarray, rows: np.ndarray, table: np.ndarray) -> None:
    """Set table[row, k] to the row's log predictive density in slot k."""
    for row in rows:
        components.log_predictive(block, 0, row, -1, table[row])


class Collapsed:
    """Scores checked `new` rows under the `n_atoms` atoms of one draw after another."""

    def __init__(self, product: Product, fitted: np.ndarray, new: np.ndarray, n_atoms: int) -> None:
        self._n_atoms, self._fitted = n_atoms, Components(product, fitted, n_atoms + 1)
        step = max(MAX_TABLE_CELLS // (n_atoms * new.shape[1]), 1)
        parts = [slice(start, start + step) for start in range(0, len(new), step)]
        self._new = [(rows, Components(product, new[rows], n_atoms)) for rows in parts]

    def tables(
        self, values: Mapping[str, np.ndarray], labels: np.ndarray, rng: Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Some new rows at a time, and their (atom, row) log densities.

        `values` are a draw's, as for `Components.load`. `labels` are the fitted rows' atoms, or
        negative for a row that is in none.
        """
        fitted, n_atoms = self._fitted, self._n_atoms
        labels = np.where(labels < 0, n_atoms, labels).astype(np.int64)
        fitted.load(values, n_atoms)
        for arrays in fitted.arrays:
            arrays.atoms[-1] = arrays.atoms[-2]
        components.complete(fitted.blocks, n_atoms + 1, labels, rng)
        components.tally(fitted.blocks, n_atoms + 1, labels)
        # Atoms without rows all have the prior's predictive, so the first stands for them all.
        is_occupied = np.bincount(labels, minlength=n_atoms + 1)[:-1] > 0
        stand_ins = np.where(is_occupied, np.arange(n_atoms), is_occupied.argmin())
        distinct, which = np.unique(stand_ins, return_inverse=True)
        for rows, new in self._new:
            new.load(values, n_atoms)
            tables = [self._table(new, b, distinct, which) for b in range(len(new.blocks))]
            yield rows, np.sum(tables, axis=0)

    def _table(
        self, new: Components, b: int, distinct: np.ndarray, which: np.ndarray
    ) -> np.ndarray:
        """Block b's part. Where it has no closed form, the atoms give an unbiased estimate."""
        own, block, about = new.arrays[b], new.blocks[new.places[[b]]], new.product.blocks[b]
        own.records[:] = self._fitted.arrays[b].records[:-1]
        table = _log_likelihoods(block, self._n_atoms, len(own.values))
        exact = about.family.log_predictive(own.records[distinct], own.prior, own.values)
        if exact is not None:
            return np.where(np.isnan(exact[which]), table.T, exact[which])
        if not (about.layout.latent or about.family.kernels.log_importance):
            is_whole = ~np.isnan(own.values).any(axis=1)
            _overwrite_with_predictives(block, np.flatnonzero(is_whole), table)
        return table.T
