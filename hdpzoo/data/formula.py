"""A formula that can be stored, and the matrices that it makes of a table."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from hdpzoo.data.columns import LARGEST_NUMBER, Column, describe, encode, label_of
from hdpzoo.data.expressions import NUMPY, expression_of, factors_of, parse_formula
from hdpzoo.data.memory import check_memory
from hdpzoo.data.table import Frame, Schema

MAX_TERMS = 200
DESIGN_COPIES = 8  # that are made of the design, from formulaic's to the sampler's


def _describe(name: str, cells: pd.Series, as_category: bool) -> Column:
    """A column whose levels are those that occur, in their own order if they have one."""
    column = describe(name, cells, as_category)
    if column.kind != "category":
        return column
    known = cells[~np.isnan(encode(column, cells))].drop_duplicates()
    is_ordered = isinstance(cells.dtype, pd.CategoricalDtype) or pd.api.types.is_numeric_dtype(
        cells
    )
    labels = [label_of(value) for value in (known.sort_values() if is_ordered else known)]
    return column._replace(levels=tuple(dict.fromkeys(labels if is_ordered else sorted(labels))))


def read_complete(schema: Schema, frame: Frame, argument: str) -> np.ndarray:
    """The (row, column) floats of a table, which is refused if one of those cells is missing."""
    if not schema.columns:
        return np.empty((len(next(iter(frame.cells.values()))), 0))
    values = schema.encode(frame, argument)
    for row, j in np.argwhere(np.isnan(values))[:1]:
        raise ValueError(
            f"In `{argument}`: column {schema.names[j]!r} is missing in row {row}. A regression "
            "needs every cell that it uses: fill them in, or drop those rows."
        )
    return values


class Formula:
    """A formula, with the columns that it reads and what its transforms learned from them."""

    def __init__(self, text: str, inputs: Schema, outcome: Schema, state: dict[str, Any]) -> None:
        self.text, self.inputs, self.outcome, self._state = text, inputs, outcome, state
        self._response, self._terms = parse_formula(text, inputs.names)
        self._used = {factor: expression_of(factor) for factor in factors_of(self._terms)}
        needs = [(e, inputs) for e in self._used.values()] + [
            (expression_of(self._response), outcome)
        ]
        for expression, schema in needs:
            if not expression.columns or not expression.columns.keys() <= set(schema.names):
                raise ValueError(f"In `formula`, {expression.code!r} is not made of known columns.")
        levels = {column.name: len(column.levels) or 1 for column in inputs.columns}
        widths = {f: e.width * levels.get(e.category or e.code, 1) for f, e in self._used.items()}
        bound = sum(math.prod(widths.get(f, 1) for f in term.factors) for term in self._terms)
        if bound > 10 * MAX_TERMS:
            raise _too_many_terms(bound)
        self._most_terms = min(bound, MAX_TERMS)

    @classmethod
    def fit(cls, text: str, frame: Frame, reserved: Collection[str], classes: bool) -> "Formula":
        """Describe the columns of `frame` that `text` uses. A dot leaves out those `reserved`.

        With `classes`, the response is read as labels even if it holds numbers.
        """
        response, terms = parse_formula(
            text, [name for name in frame.cells if name not in reserved]
        )
        schemas = []
        for factors in (factors_of(terms), [response]):
            expressions = [expression_of(factor) for factor in factors]
            names = {name: None for expression in expressions for name in expression.columns}
            for name in [name for name in names if name not in frame.cells][:1]:
                raise ValueError(
                    f"`formula` uses {name!r}, which is not among the columns of `data`: "
                    f"{list(frame.cells)[:20]}. Put backticks around a name with spaces or signs."
                )
            categories = {expression.category for expression in expressions}
            if classes and factors == [response]:
                categories.add(response.expr)
            try:
                columns = [
                    _describe(name, cells, name in categories)
                    for name, cells in frame.cells.items()
                    if name in names
                ]
            except ValueError as error:
                raise ValueError(f"In `data`: {error}") from None
            schemas.append(Schema(tuple(columns), True))
        return cls(text, schemas[0], schemas[1], {})

    def to_json(self) -> dict[str, Any]:
        """What `from_json` needs, as data alone. Call it once the training rows have been read."""
        return {
            "text": self.text,
            "inputs": self.inputs,
            "outcome": self.outcome,
            "state": self._state,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Formula":
        """Rebuild a formula, which is checked like a new one."""
        inputs, outcome = (Schema.from_json(stored[side]) for side in ("inputs", "outcome"))
        return cls(stored["text"], inputs, outcome, _restore(stored["state"]))

    def design(self, inputs: np.ndarray, argument: str) -> tuple[np.ndarray, list[str]]:
        """The (row, term) design matrix of (row, input) values, and the terms' names."""
        check_memory(
            DESIGN_COPIES * 8 * len(inputs) * self._most_terms,
            f"A regression on the {len(inputs):,} rows of `{argument}`",
            "Use fewer rows, or fewer terms.",
        )
        return self._evaluate(self._terms, self.inputs, inputs, argument)

    def covariates(self, inputs: np.ndarray, argument: str) -> tuple[np.ndarray, list[Column]]:
        """Each input once: as it is, or transformed where the formula uses it in no other way."""
        values, columns = inputs.copy(), list(self.inputs.columns)
        for j, column in enumerate(self.inputs.columns):
            uses = [(f, e) for f, e in self._used.items() if column.name in e.columns]
            factor, expression = uses[0]
            is_simple = len(uses) == len(expression.columns) == 1 and not expression.is_basis
            if is_simple and column.kind != "category" and factor.expr != column.name:
                values[:, j] = self._column(factor, self.inputs, inputs, argument)
                columns[j] = Column(factor.expr, "number")
        return values, columns

    @property
    def response_column(self) -> Column:
        """The left side: a column of the data, or a number computed from some."""
        expression = expression_of(self._response)
        if (expression.category or expression.code) in self.outcome.names:
            return self.outcome.columns[0]
        return Column(expression.code, "number")

    def response(self, frame: Frame, argument: str) -> np.ndarray:
        """The left side's value in each row."""
        if not frame.named:
            raise ValueError(f"`{argument}` must be a data frame that holds {self.outcome.names}.")
        values = read_complete(self.outcome, frame, argument)
        if self.response_column in self.outcome.columns:
            return values[:, 0]
        return self._column(self._response, self.outcome, values, argument)

    def _column(
        self, factor: Factor, schema: Schema, values: np.ndarray, argument: str
    ) -> np.ndarray:
        matrix, _ = self._evaluate([Term([factor])], schema, values, argument)
        if matrix.shape[1] != 1:
            raise ValueError(f"In `formula`, {factor.expr!r} must give one number for each row.")
        return matrix[:, 0]

    def _evaluate(
        self, terms: list[Term], schema: Schema, values: np.ndarray, argument: str
    ) -> tuple[np.ndarray, list[str]]:
        cells = {c.name: _cells(c, values[:, j]) for j, c in enumerate(schema.columns)}
        spec = formulaic.ModelSpec(
            formulaic.SimpleFormula(terms), na_action="ignore", transform_state=self._state
        )
        try:
            with np.errstate(all="ignore"):
                made = spec.get_model_matrix(pd.DataFrame(cells, range(len(values))), context=NUMPY)
            matrix, names = np.array(made, dtype=float), [str(name) for name in made.columns]
        except (FormulaicError, ValueError, TypeError) as error:
            raise ValueError(f"`formula` cannot be applied to `{argument}`: {error}") from None
        self._state.update(made.model_spec.transform_state)
        if len(names) > MAX_TERMS:
            raise _too_many_terms(len(names))
        for row, j in np.argwhere(~(np.abs(matrix) <= LARGEST_NUMBER))[:1]:
            raise ValueError(f"In `{argument}`: {names[j]} is {matrix[row, j]} in row {row}.")
        return matrix, names


def _cells(column: Column, values: np.ndarray) -> Any:
    """A column as formulaic should see it, with all of its levels whichever rows are present."""
    if column.kind != "category":
        return values
    levels: list[Any] = list(column.levels)
    if all(level.isdecimal() and str(int(level)) == level for level in levels):
        levels = [int(level) for level in levels]
    return pd.Categorical.from_codes(values.astype(int), pd.Index(levels, dtype=object))


def _restore(state: Any) -> Any:
    """Undo what JSON did to the transforms' arrays and whole-number keys."""
    if isinstance(state, dict):
        return {int(k) if k.isdecimal() else k: _restore(value) for k, value in state.items()}
    return np.array(state, dtype=float) if isinstance(state, list) else state


def _too_many_terms(count: float) -> ValueError:
    return ValueError(
        f"`formula` makes up to {count:,.0f} columns, and the limit is {MAX_TERMS}. Drop some "
        "terms, or pass a category with many levels as `groups=`."
    )
