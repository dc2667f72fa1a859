"""Which family models which column: as the user asks, or by the column's type and range."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields, replace
from typing import Any, NamedTuple

import numpy as np

from hdpzoo.data.bounds import UNBOUNDED, BoundsLike, Range, guess_range, read_bounds
from hdpzoo.data.columns import Column, ordered_levels
from hdpzoo.data.dummies import find_dummies
from hdpzoo.data.shapes import fit_normals
from hdpzoo.data.table import Frame, Schema
from hdpzoo.families.base import Family
from hdpzoo.families.bernoulli import Bernoulli
from hdpzoo.families.categorical import Categorical
from hdpzoo.families.dummies import Dummies
from hdpzoo.families.heaps import heap_families
from hdpzoo.families.multinomial import Multinomial
from hdpzoo.families.mvnormal import MvNormal
from hdpzoo.families.normal import Normal
from hdpzoo.families.ordinal import Ordinal
from hdpzoo.families.poisson import Poisson
from hdpzoo.families.product import Parts, Product, check_support
from hdpzoo.families.registry import choose_family
from hdpzoo.families.warps import Bounded, check_within
from hdpzoo.stats.fit import spread
from hdpzoo.stats.truncation import INSIDE

type FamilyLike = Family | str | Mapping[Any, Family | str] | None

# Numeric columns get a full covariance only up to this many, and given this many rows for each.
MAX_JOINT_COLUMNS = 16
MIN_ROWS_PER_JOINT_COLUMN = 3
MOST_LINES = 10  # that a factory logs
# The multiple of a Poisson's variance that brings a hint, and the columns that are looked at.
OVERDISPERSION, MOST_JUDGED = 2.0, 10

BY_TYPE = {
    Normal: "numbers",
    MvNormal: "numbers",
    Bernoulli: "yes or no",
    Dummies: "one of a label's dummies",
    Categorical: "labels",
    Ordinal: "ordered labels",
}


class Choice(NamedTuple):
    """A table's model, its values, and the reason for each column's family."""

    product: Product
    values: np.ndarray
    reasons: dict[str, str]


def choose_product(
    frame: Frame, family: FamilyLike, bounds: BoundsLike = None, argument: str = "data"
) -> Choice:
    """The product that `family` and `bounds` ask for, with its priors set."""
    names = list(frame.cells)
    asked = read_requests(names, family)
    labels = [names[j] for chosen, own in asked if "number" not in chosen.kinds for j in own]
    try:
        schema = Schema.of(frame, labels)
    except ValueError as error:
        raise ValueError(f"In `{argument}`: {error}") from None
    orders = {
        j: order for j, cells in enumerate(frame.cells.values()) if (order := ordered_levels(cells))
    }
    unranked = {j for chosen, own in asked if not isinstance(chosen, Ordinal) for j in own}
    columns = [
        column._replace(levels=orders[j])
        if is_ranked(j, orders, asked) and j not in unranked
        else column
        for j, column in enumerate(schema.columns)
    ]
    schema = schema._replace(columns=tuple(columns))
    values = schema.encode(frame, argument)
    stated = read_bounds(bounds, [column.name for column in columns if column.kind == "number"])

    numbers, others = by_type(columns, values, asked, orders)
    is_joint = 1 < len(numbers) <= min(MAX_JOINT_COLUMNS, len(values) / MIN_ROWS_PER_JOINT_COLUMN)
    defaults = [(MvNormal() if is_joint else Normal(), numbers), *others]
    guessed = {names[j]: guess_range(values[:, j]) for j in numbers}
    parts, reasons = adapt_families(columns, values, asked, defaults, stated, guessed, argument)
    return Choice(Product(schema, parts), values, reasons)


def read_requests(names: Sequence[str], family: FamilyLike) -> Parts:
    """The families that the user asked for, for some of the columns `names`."""
    if family is None:
        return []
    if not isinstance(family, Mapping):
        given = choose_family(family).given
        family = {tuple(name for name in names if name not in given): family}
    requests: dict[Any, tuple[Family, list[int]]] = {}
    free = {name: j for j, name in enumerate(names)}
    for key, choice in family.items():
        chosen, own = choose_family(choice), key if isinstance(key, tuple) else [key]
        # Independent columns asked for by name get one variable, which keeps the graph small.
        joins = isinstance(choice, str) and not (
            chosen.module or type(chosen) in (MvNormal, Multinomial)
        )
        positions = requests.setdefault((chosen.name,) if joins else id(key), (chosen, []))[1]
        for name in [*map(str, own), *chosen.given] if own else []:
            if name not in free:
                problem = "twice" if name in names else f"but there are {list(names)}"
                raise ValueError(f"`family` names the column {name!r}, {problem}.")
            positions.append(free.pop(name))
    return [request for request in requests.values() if request[1]]


def is_ranked(j: int, orders: Mapping[int, Sequence[str]], asked: Parts) -> bool:
    """Whether column j has an order that matters: with two levels it does only on request."""
    return j in orders and (len(orders[j]) > 2 or any(j in own for _, own in asked))


def by_type(
    columns: Sequence[Column],
    values: np.ndarray,
    asked: Parts,
    orders: Mapping[int, Sequence[str]],
    is_strict: bool = True,
) -> tuple[list[int], Parts]:
    """Of the columns that are not `asked` for: the numbers, and families for the others.

    Unless `is_strict`, new rows may have any mix of 0s and 1s in a label's dummies.
    """
    for j in (j for chosen, own in asked if isinstance(chosen, Ordinal) for j in own):
        if columns[j].kind == "category" and j not in orders:
            raise ValueError(
                f"Ordinal needs the order of column {columns[j].name!r}. Convert it with "
                "pandas.Categorical(..., categories=[...], ordered=True)."
            )
    rest = sorted({*range(len(columns))} - {j for _, own in asked for j in own})
    ranks = [j for j in rest if is_ranked(j, orders, [])]
    labels = [j for j in rest if columns[j].kind == "category" and j not in ranks]
    seen = {j: np.unique(values[~np.isnan(values[:, j]), j]) for j in rest if not columns[j].levels}
    binary = [j for j in seen if np.isin(seen[j], (0, 1)).all()]
    # A constant 0 or 1 is a yes/no answer only in the company of others.
    varying = [j for j in binary if columns[j].kind == "boolean" or len(seen[j]) > 1]
    binary = binary if varying and is_strict else varying
    groups = [[binary[j] for j in found] for found in find_dummies(values[:, binary])]
    dummies = [j for group in groups for j in group]
    parts: Parts = [(Bernoulli(), sorted({*binary} - {*dummies}))]
    if groups:
        parts.append((Dummies.of([values[:, group] for group in groups], is_strict), dummies))
    return sorted({*seen} - {*binary}), [*parts, (Categorical(), labels), (Ordinal(), ranks)]


def adapt_families(
    columns: Sequence[Column],
    values: np.ndarray,
    asked: Parts,
    defaults: Parts,
    stated: Mapping[str, Range],
    guessed: Mapping[str, tuple[Range, str]],
    argument: str,
) -> tuple[Parts, dict[str, str]]:
    """The families with their bounds and priors set, then one for any heaps; and the reasons."""
    parts, reasons, warps = [], {}, {}
    for number, (family, positions) in enumerate([*asked, *defaults]):
        own, cells = [columns[j] for j in positions], values[:, positions]
        if not own:
            continue
        check_support(family, own, cells, argument)
        for j, column in zip(positions, own, strict=True):
            reason = "as asked" if number < len(asked) else BY_TYPE.get(type(family), "numbers")
            ends, why = guessed.get(column.name, (UNBOUNDED, ""))
            if column.name in stated:
                ends, why = stated[column.name], "stated bounds"
            reasons[column.name] = "taken as given" if column.name in family.given else reason
            if ends != UNBOUNDED:
                warps[j] = fit_bounds(
                    family, column, values[:, j], ends, column.name in stated, argument
                )
                reasons[column.name] = with_heaps(why, warps[j], values[:, j])
        if warps.keys() & positions:
            blank = [np.nan] * len(fields(Bounded))
            rows = [astuple(warps[j]) if j in warps else blank for j in positions]
            family = replace(family, bounds=np.array(rows))  # type: ignore[type-var]
        if isinstance(family, Poisson):
            _hint_at_overdispersion(own, cells)
        parts.append((family.adapt(cells, own), positions))
    return parts + heap_families(warps), reasons


def fit_bounds(
    family: Family,
    column: Column,
    cells: np.ndarray,
    ends: Range,
    is_stated: bool,
    argument: str,
    design: np.ndarray | None = None,
) -> Bounded:
    """The warp that keeps a normal column within its `ends`."""
    where = f"In `{argument}`: column {column.name!r}"
    if family.name not in ("normal", "mvnormal"):
        raise ValueError(
            f"{where} has `bounds`, which are for normals, and the family {family.name!r}."
        )
    check_within(cells, ends, where)
    if not ((cells > ends[0]) & (cells < ends[1])).any():
        raise ValueError(f"{where} has no value between its `bounds`. Make it a category.")
    return Bounded.fit(cells, ends, is_stated, design)


def with_heaps(reason: str, warp: Bounded, cells: np.ndarray) -> str:
    """A reason for a range, with the rows on its ends."""
    heaps = (f"{np.count_nonzero(cells == end):,} at {end:g}" for end in warp.heaps)
    return "; ".join([reason, *heaps])


def announce(product: Product, reasons: Mapping[str, str]) -> None:
    """Log the choices that a column's type alone would not lead one to expect, beside PyMC's."""
    lines = [
        f"{column.name!r} is ordinal: ordered labels. `family` changes that."
        for column in product.schema.columns
        if reasons.get(column.name) == BY_TYPE[Ordinal]
    ]
    lines += [
        f"{name!r} is kept in {warp}: {reasons[name]}. `bounds` changes that."
        for name, warp in product.bounded.items()
        if not warp.is_stated
    ]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"hz.column_families(model) lists {len(lines) - MOST_LINES} more."]
    for line in lines:
        logging.getLogger("pymc.hdpzoo").info(line)


def _hint_at_overdispersion(columns: Sequence[Column], values: np.ndarray) -> None:
    """2√(x + 3/8) has a variance of one under any Poisson (Anscombe 1948)."""
    for column, cells in zip(columns[:MOST_JUDGED], values.T, strict=False):
        roots = np.sort(2 * np.sqrt(cells[~np.isnan(cells)] + 3 / 8))
        [ratio] = fit_normals(roots[None, spread(len(roots), 1000)], np.ones(1), 6)[1]
        if ratio > OVERDISPERSION and len(roots) >= 30:
            warnings.warn(
                f"Within its modes, column {column.name!r} has about {ratio:.0f} times a Poisson's "
                "variance, so each will take several Poissons. Try family='negativebinomial'.",
                skip_file_prefixes=INSIDE,
            )
            return
