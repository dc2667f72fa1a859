"""A product of families: which family models which columns of a table."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdpzoo.data.columns import Column
from hdpzoo.data.dummies import find_dummies
from hdpzoo.data.table import Frame, Schema
from hdpzoo.families.base import Family, Layout, is_count
from hdpzoo.families.bernoulli import Bernoulli
from hdpzoo.families.categorical import Categorical
from hdpzoo.families.dummies import Dummies
from hdpzoo.families.mvnormal import MvNormal
from hdpzoo.families.normal import Normal
from hdpzoo.families.poisson import Poisson
from hdpzoo.families.registry import choose_family, family_from_json, family_to_json

type FamilyLike = Family | str | Mapping[Any, Family | str] | None

# Numeric columns get a full covariance only up to this many, and given this many rows for each.
MAX_JOINT_COLUMNS = 16
MIN_ROWS_PER_JOINT_COLUMN = 3

MAX_SUMMARISED = 17
INDEPENDENT = (Normal, Poisson, Bernoulli, Categorical)


@dataclass(frozen=True, eq=False)
class Block:
    """One family, the columns that it models, and the names of its variables and dims."""

    family: Family
    positions: list[int]
    columns: list[Column]
    layout: Layout
    names: Mapping[str, str]  # of its parameters and learned hyperparameters
    dims: Mapping[str, str]  # of its axes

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

    @classmethod
    def choose(
        cls, frame: Frame, family: FamilyLike, argument: str = "data"
    ) -> tuple["Product", np.ndarray]:
        """The product that `family` asks for, with its priors set, and the table's values."""
        asked = _requests(frame, family)
        categories = [
            name for chosen, names in asked if "number" not in chosen.kinds for name in names
        ]
        try:
            schema = Schema.of(frame, categories)
        except ValueError as error:
            raise ValueError(f"In `{argument}`: {error}") from None
        values = schema.encode(frame, argument)
        parts = [(chosen, [schema.names.index(name) for name in names]) for chosen, names in asked]
        parts += _defaults(schema, values, {j for _, positions in parts for j in positions})
        adapted = []
        for chosen, positions in parts:
            columns = [schema.columns[j] for j in positions]
            _check(chosen, columns, values[:, positions], argument)
            adapted.append((chosen.adapt(values[:, positions], columns), positions))
        return cls(schema, adapted), values

    def check(self, values: np.ndarray, argument: str) -> np.ndarray:
        """(row, column) floats that every family can produce, or a refusal that names the cell."""
        values = np.asarray(values, dtype=float)
        values = values[:, None] if values.ndim == 1 else values
        if values.ndim != 2 or values.shape[1] != len(self.schema.columns) or not values.size:
            raise ValueError(
                f"`{argument}` has shape {values.shape}; the model has the columns "
                f"{self.schema.names[:20]}."
            )
        for block in self.blocks:
            _check(block.family, block.columns, values[:, block.positions], argument)
        return values

    def read(self, data: Any, argument: str) -> np.ndarray:
        """A user's new rows, as checked (row, column) floats."""
        return self.check(self.schema.read(data, argument), argument)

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
        """The hyperparameters that `summary` lists: none, if a wide table's would swamp it."""
        return list(self.learned) if sum(self.learned.values()) <= MAX_SUMMARISED else []

    def to_json(self) -> dict[str, Any]:
        """What `from_json` needs, as data alone."""
        blocks = [family_to_json(b.family) | {"positions": b.positions} for b in self.blocks]
        return {"schema": self.schema, "blocks": blocks}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Product":
        """Rebuild a product. Its families are looked up by name among those already defined."""
        parts = [(family_from_json(block), block["positions"]) for block in stored["blocks"]]
        return cls(Schema.from_json(stored["schema"]), parts)


def _requests(frame: Frame, family: FamilyLike) -> list[tuple[Family, list[str]]]:
    """The families that the user asked for, with their columns' names."""
    if family is None:
        return []
    if not isinstance(family, Mapping):
        return [(choose_family(family), list(frame.cells))]
    requests: dict[Any, tuple[Family, list[str]]] = {}
    free = set(frame.cells)
    for key, choice in family.items():
        names = [str(name) for name in (key if isinstance(key, tuple) else [key])]
        for name in names:
            if name not in free:
                problem = "twice" if name in frame.cells else f"but there are {list(frame.cells)}"
                raise ValueError(f"`family` names the column {name!r}, {problem}.")
            free.remove(name)
        chosen = choose_family(choice)
        # Independent columns asked for by name get one variable, which keeps the graph small.
        joins = isinstance(choice, str) and type(chosen) in INDEPENDENT
        requests.setdefault((chosen.name,) if joins else id(key), (chosen, []))[1].extend(names)
    return [request for request in requests.values() if request[1]]


def _defaults(
    schema: Schema, values: np.ndarray, taken: set[int]
) -> list[tuple[Family, list[int]]]:
    """Families for the other columns, by their types."""
    rest = [j for j in range(len(schema.columns)) if j not in taken]
    labels = [j for j in rest if schema.columns[j].kind == "category"]
    binary = [j for j in rest if j not in labels and np.isin(_present(values[:, j]), (0, 1)).all()]
    # A constant 0 or 1 is a yes/no answer only in the company of others.
    if not any(
        schema.columns[j].kind == "boolean" or np.ptp(_present(values[:, j])) for j in binary
    ):
        binary = []
    numbers = sorted(set(rest) - {*labels, *binary})
    is_joint = 1 < len(numbers) <= min(MAX_JOINT_COLUMNS, len(values) / MIN_ROWS_PER_JOINT_COLUMN)
    parts: list[tuple[Family, list[int]]] = [
        (MvNormal() if is_joint else Normal(), numbers),
        *binary_families(values, binary),
        (Categorical(), labels),
    ]
    return [part for part in parts if part[1]]


def binary_families(
    values: np.ndarray, positions: list[int], is_strict: bool = True
) -> list[tuple[Family, list[int]]]:
    """Families for the yes/no columns at `positions`: on their own, or as a label's dummies."""
    labels = [[positions[j] for j in found] for found in find_dummies(values[:, positions])]
    dummies = [j for label in labels for j in label]
    parts: list[tuple[Family, list[int]]] = [(Bernoulli(), sorted({*positions} - {*dummies}))]
    if labels:
        parts.append((Dummies.of([values[:, label] for label in labels], is_strict), dummies))
    return parts


def _present(column: np.ndarray) -> np.ndarray:
    return column[~np.isnan(column)]


def _check(family: Family, columns: Sequence[Column], values: np.ndarray, argument: str) -> None:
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
    for row, j in np.argwhere(~allowed)[:1]:
        raise ValueError(
            f"In `{argument}`: column {columns[j].name!r} has {values[row, j]:g} in row {row}, and "
            f"{title} takes {'the positions of its levels' if n_levels[j] else rule}."
        )
