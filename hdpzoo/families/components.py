"""The arrays and compiled kernels of a product of families, ready for `kernels.components`."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hdpzoo.families.product import Block, Product
from hdpzoo.kernels.components import ARRAYS, BLOCK, SIGNATURES, TILE, address_of, keep_atoms

MAY_ALLOCATE = ("log_likelihood", "complete", "learn", "update_atoms", "log_importance")
MAX_FIXED_WIDTH = 4  # the most columns for which a kernel's `WIDTH` is set


class Arrays(NamedTuple):
    """One block's memory."""

    values: np.ndarray  # (row, column), warped, with NaN for a missing cell
    rows: np.ndarray  # the same, completed with missing cells and latent variables
    seen: np.ndarray  # what the moves read: `rows`, or `values` if they sum missing cells out
    records: np.ndarray  # (slot, statistic)
    atoms: np.ndarray  # (slot, parameter)
    prior: np.ndarray
    tile: np.ndarray  # scratch: some rows' values, transposed
    spare: np.ndarray  # scratch: one record


class Part(NamedTuple):
    """Some rows, numbered from zero, with the common atoms and prior, and records of their own."""

    blocks: np.ndarray
    arrays: list[Arrays]  # keeps alive what `blocks` points to


class Components:
    """The memory for `n_slots` clusters of the checked (row, column) `values`.

    `arrays` follows the product's order, and `blocks` puts the non-conjugate families last.
    `blocks` holds addresses, so an instance must outlive its use, and cannot leave its process.
    """

    def __init__(self, product: Product, values: np.ndarray, n_slots: int) -> None:
        self.product, self._values = product, values
        self.blocks = np.zeros(len(product.blocks), dtype=BLOCK)
        is_uncollapsed = [bool(block.family.kernels.log_importance) for block in product.blocks]
        # Where each of the product's blocks lies in `blocks`.
        self.places = np.argsort(is_uncollapsed, kind="stable").argsort()
        self.arrays = [
            _allocate(block, block.read(values), n_slots, self.blocks[place])
            for block, place in zip(product.blocks, self.places, strict=True)
        ]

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
        keep_atoms(self.blocks, n_atoms)

    def share(self, rows: slice) -> Part:
        """What one thread needs to work on these rows."""
        blocks, memory = self.blocks.copy(), []
        for place, arrays in zip(self.places, self.arrays, strict=True):
            own = arrays._replace(
                values=arrays.values[rows],
                rows=arrays.rows[rows],
                seen=arrays.seen[rows],
                records=np.zeros(arrays.records.shape),
                tile=np.empty_like(arrays.tile),
                spare=np.empty_like(arrays.spare),
            )
            _point(blocks[place], own)
            memory.append(own)
        return Part(blocks, memory)

    def observations(self, rng: np.random.Generator) -> np.ndarray:
        """A (row, column) table whose missing cells are draws, once `complete` has been called."""
        pairs = zip(self.product.blocks, self.arrays, strict=True)
        drawn = self.product.join([block.family.observe(own.rows, rng) for block, own in pairs])
        return np.where(np.isnan(self._values), drawn, self._values)


def _point(entry: np.void, arrays: Arrays) -> None:
    for name in ARRAYS:
        entry[name] = getattr(arrays, name).ctypes.data


def _allocate(block: Block, values: np.ndarray, n_slots: int, entry: np.void) -> Arrays:
    layout, kernels, n_columns = block.layout, block.family.kernels, values.shape[1]
    rows = values = np.ascontiguousarray(values)
    missing = np.isnan(values)
    is_drawn = layout.latent or bool(missing.any())
    if is_drawn:
        # Until they are first drawn, missing cells hold a value that the column is known to take.
        first_known = np.nan_to_num(values[missing.argmin(axis=0), np.arange(n_columns)])
        rows = np.where(missing, first_known, values)
    record_width = layout.n_statistics + layout.n_cached
    arrays = Arrays(
        values=values,
        rows=rows,
        seen=values if kernels.log_importance and not layout.latent else rows,
        records=np.zeros((n_slots, record_width)),
        atoms=np.zeros((n_slots, block.atom_width)),
        prior=np.array(layout.prior, dtype=float, ndmin=2, order="C"),
        tile=np.empty(n_columns * TILE),
        spare=np.empty(record_width),
    )
    block.family.prepare(arrays.records, arrays.prior)
    unused = {"complete": not is_drawn, "learn": not layout.learned}
    unused["update_atoms"] = not (layout.learned or kernels.log_importance)
    for name, function in kernels._asdict().items():
        if function and not unused.get(name):
            plain: Any = getattr(function, "py_func", function)
            is_fixed = "WIDTH" in plain.__code__.co_names and n_columns <= MAX_FIXED_WIDTH
            width = n_columns if is_fixed else 0
            entry[name], _ = address_of(function, SIGNATURES[name], name in MAY_ALLOCATE, width)
    _point(entry, arrays)
    entry["n_columns"], entry["atom_width"] = n_columns, block.atom_width
    entry["n_statistics"], entry["record_width"] = layout.n_statistics, record_width
    entry["is_censored"] = layout.is_censored
    entry["prior_height"], entry["prior_width"] = arrays.prior.shape
    return arrays
