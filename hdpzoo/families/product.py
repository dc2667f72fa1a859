"""A product of families: which family models which columns of a table."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, zip_longest
from typing import Any

import numpy as np

from hdpzoo.data.columns import Column
from hdpzoo.data.table import Schema
from hdpzoo.families.base import Family, Layout, is_count
from hdpzoo.families.registry import family_from_json, family_to_json
from hdpzoo.families.warps import Bounded, Warp, bounded_of

type Parts = list[tuple[Family, list[int]]]  # families, with the positions of their columns

MAX_SUMMARISED = 17


@dataclass(frozen=True, eq=False)
class Block:
    """One family, the columns that it models, and the names of its variables and dims."""

    family: Family
    positions: list[int]
    columns: list[Column]
    layout: Layout
    names: Mapping[str, str]  # of its parameters and learned hyperparameters
    dims: Mapping[str, str]  # of its axes

    @cached_property
    def warps(self) -> dict[int, Warp]:
        """Those of its columns that have one, by their positions in the table."""
        return {j: warp for j, warp in zip_longest(self.positions, self.family.warps()) if warp}

    def read(self, values: Any, xp: Any = np) -> Any:
        """Its columns of a (row, column) table, as its family sees them."""
        if not self.warps:
            return values[:, self.positions]
        cells = {j: warp.forward(values[:, j], xp) for j, warp in self.warps.items()}
        return xp.stack([cells[j] if j in cells else values[:, j] for j in self.positions], axis=1)

    def labels(self, axis: str) -> Sequence[str]:
        """The coordinates along one of its axes."""
        return [c.name for c in self.columns] if axis == "column" else self.layout.axes[axis]

    def shape(self, parameter: str) -> tuple[int, ...]:
        """The shape of a parameter of one component."""
        return tuple(len(self.labels(axis)) for axis in self.layout.parameters[parameter])

    @property
    def atom_width(self) -> int:
        return sum(math.prod(self.shape(parameter)) for parameter in self.layout.parameters)


class Product:
    """Independent blocks of columns, which together model a table's rows."""

    def __init__(self, schema: Schema, parts: Sequence[tuple[Family, list[int]]]) -> None:
        self.schema = schema
        columns = [[schema.columns[j] for j in positions] for _, positions in parts]
        layouts = [family.layout(c) for (family, _), c in zip(parts, columns, strict=True)]
        uses = Counter(name for lay in layouts for name in (*lay.parameters, *lay.learned))
        kinds = Counter(family.name for family, _ in parts)
        seen: Counter[str] = Counter()
        self.blocks: list[Block] = []
        for (family, positions), own, layout in zip(parts, columns, layouts, strict=True):
            seen[family.name] += 1
            tag = family.name + (str(seen[family.name]) if kinds[family.name] > 1 else "")
            names = {
                name: name if uses[name] == 1 else f"{tag}_{name}"
                for name in (*layout.parameters, *layout.learned)
            }
            is_whole = positions == list(range(len(schema.columns)))
            dims = {
                axis: axis if is_whole else f"{tag}_{axis}" for axis in ("column", *layout.axes)
            }
            self.blocks.append(Block(family, positions, own, layout, names, dims))

    def log_slope(self, values: Any, xp: Any = np) -> Any:
        """What each row adds to its families' log densities, to put them in the data's units."""
        warps = (pair for block in self.blocks for pair in block.warps.items())
        return sum(warp.log_slope(values[:, j], xp) for j, warp in warps)

    def join(self, parts: Sequence[Any], xp: Any = np) -> Any:
        """The (row, column) table, from each block's latent values."""
        if not any(block.warps for block in self.blocks):
            order = np.argsort([j for block in self.blocks for j in block.positions])
            return xp.concatenate(parts, axis=1)[:, order]
        columns: dict[int, Any] = {}
        for block, part in zip(self.blocks, parts, strict=True):
            for i, j in enumerate(block.positions):
                warp = block.warps.get(j)
                columns[j] = warp.backward(part[:, i], columns.get(j), xp) if warp else part[:, i]
        return xp.stack([columns[j] for j in sorted(columns)], axis=1)

    def readable(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Some arrays by name, with the parameters as a table of clusters should show them."""
        shown = dict(arrays)
        for block in self.blocks:
            names = [block.names[name] for name in block.layout.parameters]
            shown |= zip(names, block.family.readable(*map(arrays.__getitem__, names)), strict=True)
        return shown

    def check(self, values: np.ndarray, argument: str, is_new: bool = False) -> np.ndarray:
        """(row, column) floats that every family can produce, or a refusal that names the cell.

        If they are new, those outside a range that was only guessed get a warning instead.
        """
        values = np.asarray(values, dtype=float)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or values.shape[1] != len(self.schema.columns) or not values.size:
            raise ValueError(
                f"`{argument}` has shape {values.shape}; the model has the columns "
                f"{self.schema.names[:20]}."
            )
        for block in self.blocks:
            check_support(block.family, block.columns, values[:, block.positions], argument)
            for j, warp in block.warps.items():
                where = f"In `{argument}`: column {self.schema.columns[j].name!r}"
                warp.check(values[:, j], where, is_new)
        return values

    def read(self, data: Any, argument: str) -> np.ndarray:
        """A user's new rows, as checked (row, column) floats."""
        return self.check(self.schema.read(data, argument), argument, True)

    @property
    def bounded(self) -> dict[str, Bounded]:
        """The warp of each column that has bounds, by name."""
        return {
            column.name: warp
            for block in self.blocks
            if not block.family.module
            for column, warp in zip(
                block.columns, bounded_of(getattr(block.family, "bounds", None)), strict=False
            )
            if warp
        }

    @property
    def parameters(self) -> list[str]:
        """The name of each parameter of a component, in the order of the atoms."""
        return [block.names[name] for block in self.blocks for name in block.layout.parameters]

    @property
    def learned(self) -> dict[str, int]:
        """The name and the size of each learned hyperparameter."""
        return {
            block.names[name]: block.layout.prior[index].size
            for block in self.blocks
            for name, (index, _) in block.layout.learned.items()
        }

    @property
    def summarised(self) -> list[str]:
        """The hyperparameters that `summary` lists: not the long ones, which would swamp it."""
        sizes = self.learned
        shortest = sorted(sizes, key=sizes.__getitem__)
        totals = dict(zip(shortest, accumulate(map(sizes.__getitem__, shortest)), strict=True))
        return [name for name in sizes if totals[name] <= MAX_SUMMARISED]

    def to_json(self) -> dict[str, Any]:
        """What `from_json` needs, as data alone."""
        blocks = [family_to_json(b.family) | {"positions": b.positions} for b in self.blocks]
        return {"schema": self.schema, "blocks": blocks}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Product":
        """Rebuild a product. Its families are looked up by name among those already defined."""
        parts = [(family_from_json(block), block["positions"]) for block in stored["blocks"]]
        return cls(Schema.from_json(stored["schema"]), parts)


def check_support(
    family: Family, columns: Sequence[Column], values: np.ndarray, argument: str
) -> None:
    """Refuse a column or a cell that the family cannot model."""
    title = type(family).__name__
    for column in columns:
        if column.kind not in family.kinds:
            raise ValueError(
                f"{title} cannot model column {column.name!r}, which holds a {column.kind}. Choose "
                "by column with a dict as `family`, or convert the column."
            )
    allowed, rule = family.supports(values)
    n_levels = np.array([len(column.levels) for column in columns])
    allowed = allowed & np.isfinite(values)
    if n_levels.any():
        allowed &= (n_levels == 0) | is_count(values) & (values < n_levels)
    if family.kernels.complete:
        allowed |= np.isnan(values)
    for j in range(len(columns) - len(family.given), len(columns)):
        for row in np.flatnonzero(np.isnan(values[:, j]) & ~np.isnan(values).all(axis=1))[:1]:
            raise ValueError(
                f"In `{argument}`: column {columns[j].name!r} is missing in row {row}, and {title} "
                "takes it as given."
            )
    for row, j in np.argwhere(~allowed)[:1]:
        raise ValueError(
            f"In `{argument}`: column {columns[j].name!r} has {values[row, j]:g} in row {row}, and "
            f"{title} takes {'the positions of its levels' if n_levels[j] else rule}."
        )
