"""From a user's table to a regression's data variables, and from those to the families' table."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hdpzoo.data.columns import Column
from hdpzoo.data.formula import Formula, read_complete
from hdpzoo.data.groups import match_groups
from hdpzoo.data.table import Frame, Schema
from hdpzoo.families.product import Product
from hdpzoo.families.regression_base import RESPONSE, Response
from hdpzoo.stats.fit import Fit

type Arrays = dict[str, np.ndarray]


class Reader(NamedTuple):
    """How a fitted regression reads a table."""

    formula: Formula
    exposure: str | None
    group_column: str | None
    groups: list[str]

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> "Reader":
        formula = Formula.from_json(spec["formula"])
        return cls(formula, spec["exposure"], spec["group_column"], spec["groups"] or [])

    def from_inputs(self, inputs: np.ndarray, argument: str) -> Arrays:
        """The data variables that follow from the (row, input) values of the formula's columns."""
        arrays = {"design": self.formula.design(inputs, argument)[0]}
        if inputs.size:
            arrays |= {"inputs": inputs, "covariates": self.formula.covariates(inputs, argument)[0]}
        return arrays

    def has_response(self, frame: Frame) -> bool:
        """Whether a table holds the columns of the formula's left side."""
        return frame.named and {*self.formula.outcome.names} <= {*frame.cells}

    def read(self, frame: Frame, argument: str, with_response: bool) -> Arrays:
        """The data variables, by name, but for the groups."""
        arrays = self.from_inputs(self.formula.read(frame, argument), argument)
        if with_response:
            arrays["response"] = self.formula.response(frame, argument)
        if self.exposure is not None:
            if self.exposure not in frame.cells:
                raise ValueError(f"`{argument}` lacks the column {self.exposure!r}.")
            schema = Schema((Column(self.exposure, "number"),), True)
            exposure = read_complete(schema, frame, argument)[:, 0]
            for row in np.flatnonzero(exposure <= 0)[:1]:
                raise ValueError(
                    f"In `{argument}`: the exposure {self.exposure!r} must be positive, and is "
                    f"{exposure[row]:g} in row {row}."
                )
            arrays["exposure"] = exposure
        return arrays

    def group_index(self, frame: Frame, new: Any, groups: Any) -> np.ndarray:
        """The position of each new row's group. One past the last stands for a new group."""
        if groups is not None and not self.groups:
            raise ValueError("`groups` is for hierarchical models, and this one has no groups.")
        if self.groups and groups is None:
            if self.group_column not in frame.cells:
                raise ValueError(
                    f"`new` lacks the column {self.group_column!r}. For a group that was not in "
                    "the data, give it any new label."
                )
            groups = frame.cells[self.group_column]
        return match_groups(groups, new, frame.n_rows, self.groups)


def response_of(product: Product) -> Response:
    """The family of the response, which is the last."""
    family = product.blocks[-1].family
    if not isinstance(family, Response):
        raise ValueError("The stored model has no response.")
    return family


def response_columns(arrays: Arrays) -> np.ndarray:
    """The response, which is NaN if it is not given, the offset and the design."""
    n_rows = len(arrays["design"])
    response = arrays.get("response", np.full(n_rows, np.nan))
    with np.errstate(divide="ignore", invalid="ignore"):
        offset = np.log(arrays.get("exposure", np.ones(n_rows)))
    return np.column_stack([response, offset, arrays["design"]])


def response_positions(product: Product) -> list[int]:
    """Where the table has the response: standardised, and before that as seen if it is bounded."""
    position = product.blocks[-1].positions[RESPONSE]
    return [position - 1, position] if response_of(product).warp else [position]


def response_log_slope(product: Product, table: np.ndarray) -> np.ndarray:
    """What turns each row's log density into that of its response in the data's units."""
    family, cells = response_of(product), table[:, response_positions(product)]
    log_slope = family.warp.log_slope(cells[:, 0]) if family.warp else 0.0
    return log_slope - np.log(family.spread[RESPONSE]) * ~np.isnan(cells[:, -1])


def build_table(
    product: Product, arrays: Arrays, argument: str, is_new: bool = False
) -> np.ndarray:
    """The checked (row, column) table: the covariates, then the response's columns, scaled."""
    if len({len(array) for array in arrays.values()}) > 1:
        lengths = {name: len(array) for name, array in arrays.items()}
        raise ValueError(f"The data differ in length: {lengths}. Set them all with hz.new_data.")
    family, own, positions = (
        response_of(product),
        response_columns(arrays),
        response_positions(product),
    )
    seen = own[:, : len(positions) - 1].copy()
    if family.warp:
        own[:, RESPONSE] = family.warp.forward(own[:, RESPONSE])
    table = np.hstack([arrays.get("covariates", own[:, :0]), seen, family.standardise(own)])
    # These may be missing, which the families of other responses would refuse.
    unchecked = positions if "response" not in arrays else positions[1:]
    cells, table[:, unchecked] = table[:, unchecked], 0.0
    for row, j in np.argwhere(~(np.abs(table) < 1e101))[:1]:
        name = product.schema.names[j]
        raise ValueError(f"In `{argument}`: {name!r} is missing or too large in row {row}.")
    product.check(table, argument, is_new)
    table[:, unchecked] = cells
    if family.warp:
        where = f"In `{argument}`: column {product.schema.names[positions[0]]!r}"
        family.warp.check(seen[:, 0], where, is_new)
    return table


def stored_table(product: Product, names: list[str], get: Callable[[str], Any]) -> np.ndarray:
    """The table of the data variables `names`, of a model or of a trace."""
    return build_table(product, {name: np.asarray(get(name), float) for name in names}, "data")


def fitted_table(product: Product, fit: Fit) -> np.ndarray:
    """The table that a result was fitted to."""
    stored = {"response": "y"}
    return stored_table(
        product, fit.spec["table"], lambda name: fit.constant(stored.get(name, name))
    )
