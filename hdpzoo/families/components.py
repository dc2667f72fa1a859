"""The arrays and compiled kernels of a product of families, ready for `kernels.components`."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import types

from hdpzoo.families.product import Block, Product
from hdpzoo.kernels.components import ARRAYS, BLOCK, TILE
from hdpzoo.kernels.jit import by_address

_VECTOR, _MATRIX, _LABELS = types.float64[::1], types.float64[:, ::1], types.int64[::1]
_RNG = types.NumPyRandomGeneratorType("NumPyRandomGeneratorType")
SIGNATURES = {
    "add": types.void(_VECTOR, _VECTOR, _MATRIX, types.float64),
    "refresh": types.void(_VECTOR, _MATRIX),
    "log_predictive": types.void(_MATRIX, _VECTOR, _MATRIX, types.int64, _VECTOR),
    "log_marginal": types.float64(_VECTOR, _MATRIX),
    "draw": types.void(_VECTOR, _MATRIX, _VECTOR, _RNG),
    "log_likelihood": types.void(_MATRIX, _MATRIX, _MATRIX, _MATRIX),
    "complete": types.void(_MATRIX, _LABELS, _MATRIX, _MATRIX, _MATRIX, _RNG),
    "learn": types.void(_MATRIX, _MATRIX, _RNG),
    "update_atoms": types.void(_MATRIX, _MATRIX, _LABELS, _MATRIX, _MATRIX, _RNG),
    "log_importance": types.float64(_VECTOR, _MATRIX, _LABELS, _MATRIX, types.int64, _RNG),
}
MAY_ALLOCATE = ("log_likelihood", "complete", "learn", "update_atoms", "log_importance")


@cache
def _compile(name: str, function: Callable[..., Any]) -> tuple[int, Any]:
    return by_address(function, SIGNATURES[name], allocates=name in MAY_ALLOCATE)


class Arrays(NamedTuple):
    """One block's memory."""

    values: np.ndarray  # (row, column), with NaN for a missing cell
    rows: np.ndarray  # the same, completed with missing cells and latent variables
    records: np.ndarray  # (slot, statistic)
    atoms: np.ndarray  # (slot, parameter)
    prior: np.ndarray
    tile: np.ndarray  # scratch: some rows' values, transposed
    spare: np.ndarray  # scratch: one record


class Share(NamedTuple):
    """Some rows, numbered from zero, with the common atoms and prior, and records of their own."""

    blocks: np.ndarray
    arrays: list[Arrays]  # keeps alive what `blocks` points to


class Components:
    """Room for `n_slots` clusters of the checked (row, column) `values`.

    `blocks` holds addresses, so an instance must outlive its use, and cannot leave its process.
    """

    def __init__(self, product: Product, values: np.ndarray, n_slots: int) -> None:
        self.product = product
        self.arrays: list[Arrays] = []
        self.blocks = np.zeros(len(product.blocks), dtype=BLOCK)
        for block, entry in zip(product.blocks, self.blocks, strict=True):
            self.arrays.append(
                _allocate(block, values.take(block.positions, axis=1), n_slots, entry)
            )
        if np.any(np.diff(np.sign(self.blocks["log_importance"])) < 0):
            raise ValueError("A family that holds its atoms must come after all that do not.")

    def __reduce__(self) -> Any:
        raise TypeError("Components hold addresses, and cannot be pickled.")

    def variables(self, n_atoms: int) -> dict[str, np.ndarray]:
        """Views of the first atoms' parameters and of the learned hyperparameters, by name."""
        views = {}
        for block, arrays in zip(self.product.blocks, self.arrays, strict=True):
            start = 0
            for parameter in block.layout.parameters:
                shape = block.shape(parameter)
                flat = arrays.atoms[:n_atoms, start : start + math.prod(shape)]
                views[block.names[parameter]] = flat.reshape(n_atoms, *shape, copy=False)
                start += math.prod(shape)
            for name, (index, _) in block.layout.learned.items():
                views[block.names[name]] = arrays.prior[*np.index_exp[index], ...]
        return views

    def load(self, values: Mapping[str, np.ndarray], n_atoms: int) -> None:
        """Set the first atoms and the learned hyperparameters, named as by `variables`."""
        for name, view in self.variables(n_atoms).items():
            view[...] = values[name]
        for entry, arrays in zip(self.blocks, self.arrays, strict=True):
            if entry["log_importance"]:
                arrays.records[:n_atoms, entry["n_statistics"] :] = arrays.atoms[:n_atoms]

    def share(self, rows: slice) -> "Share":
        """What one thread needs to work on these rows."""
        blocks, memory = self.blocks.copy(), []
        for entry, arrays in zip(blocks, self.arrays, strict=True):
            own = arrays._replace(
                values=arrays.values[rows],
                rows=arrays.rows[rows],
                records=np.zeros(arrays.records.shape),
                tile=np.empty_like(arrays.tile),
                spare=np.empty_like(arrays.spare),
            )
            _point(entry, own)
            memory.append(own)
        return Share(blocks, memory)

    def observations(self, rng: np.random.Generator) -> np.ndarray:
        """A (row, column) table whose missing cells are draws, once `complete` has been called."""
        table = np.empty((len(self.arrays[0].rows), len(self.product.schema.columns)))
        for block, arrays in zip(self.product.blocks, self.arrays, strict=True):
            drawn = block.family.observe(arrays.rows[:, : len(block.positions)], rng)
            table[:, block.positions] = np.where(np.isnan(arrays.values), drawn, arrays.values)
        return table


def _point(entry: np.void, arrays: Arrays) -> None:
    for name in ARRAYS:
        entry[name] = getattr(arrays, name).ctypes.data


def _allocate(block: Block, values: np.ndarray, n_slots: int, entry: np.void) -> Arrays:
    layout = block.layout
    values = np.ascontiguousarray(values)
    missing = np.isnan(values)
    is_drawn = layout.latent or bool(missing.any())
    rows = values
    if is_drawn:
        # Until they are first drawn, missing cells hold a value that the column is known to take.
        first_known = np.nan_to_num(values[missing.argmin(axis=0), np.arange(values.shape[1])])
        rows = np.pad(np.where(missing, first_known, values), ((0, 0), (0, layout.n_extra)))
    record_width = layout.n_statistics + layout.n_cached
    arrays = Arrays(
        values=values,
        rows=np.ascontiguousarray(rows),
        records=np.zeros((n_slots, record_width)),
        atoms=np.zeros((n_slots, block.atom_width)),
        prior=np.array(layout.prior, dtype=float, ndmin=2, order="C"),
        tile=np.empty(values.shape[1] * TILE),
        spare=np.empty(record_width),
    )
    unused = {"complete": not is_drawn, "learn": not layout.learned}
    for name, function in block.family.kernels._asdict().items():
        if function and not unused.get(name):
            entry[name] = _compile(name, function)[0]
    _point(entry, arrays)
    entry["n_columns"], entry["row_width"] = values.shape[1], rows.shape[1]
    entry["n_statistics"], entry["record_width"] = layout.n_statistics, record_width
    entry["atom_width"] = block.atom_width
    entry["prior_height"], entry["prior_width"] = arrays.prior.shape
    return arrays
