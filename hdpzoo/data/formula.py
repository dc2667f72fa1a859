"""A formula that can be stored, and the matrices that it makes of a table."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from hdpzoo.data.columns import LARGEST_NUMBER, Column, describe, encode
from hdpzoo.data.expressions import Expression, Scope
from hdpzoo.data.labels import label_of
from hdpzoo.data.memory import check_memory
from hdpzoo.data.table import Frame, Schema
from hdpzoo.data.terms import parse_formula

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
        return np.empty((frame.n_rows, 0))
    values = schema.encode(frame, argument)
    for row, j in np.argwhere(np.isnan(values))[:1]:
        raise ValueError(
            f"In `{argument}`: column {schema.names[j]!r} is missing in row {row}. A regression "
            "needs every cell that it uses: fill them in, or drop those rows."
        )
    return values


class Formula:
    """A formula, with the columns that it reads and what its transforms learned from them.

    Without a `state`, they learn it from the first rows that they are given.
    """

    def __init__(
        self, text: str, inputs: Schema, outcome: Schema, state: dict[str, Any] | None = None
    ) -> None:
        self.text, self.inputs, self.outcome = text, inputs, outcome
        self._state, self._is_learning = state or {}, state is None
        self._response, self._terms, self._factors = parse_formula(text, inputs.names)
        needs = [*((e, inputs) for e in self._factors.values()), (self._response, outcome)]
        for expression, schema in needs:
            if not expression.columns or not expression.columns.keys() <= set(schema.names):
                raise ValueError(
                    f"In `formula`, {expression.label!r} is not made of known columns."
                )
        levels = {column.name: len(column.levels) or 1 for column in inputs.columns}
        widths = {k: e.width * levels.get(e.category or k, 1) for k, e in self._factors.items()}
        bound = sum(math.prod(widths.get(f.expr, 1) for f in term.factors) for term in self._terms)
        if bound > 10 * MAX_TERMS:
            raise _too_many_terms(bound)
        self._most_terms = min(bound, MAX_TERMS)

    @classmethod
    def fit(cls, text: str, frame: Frame, reserved: Collection[str], classes: bool) -> "Formula":
        """Describe the columns of `frame` that `text` uses. A dot leaves out those `reserved`.

        With `classes`, the response is read as labels even if it holds numbers.
        """
        response, _, factors = parse_formula(
            text, [name for name in frame.cells if name not in reserved]
        )
        schemas = []
        for expressions in (list(factors.values()), [response]):
            names = {name: None for expression in expressions for name in expression.columns}
            for name in [name for name in names if name not in frame.cells][:1]:
                raise ValueError(
                    f"`formula` uses {name!r}, which is not among the columns of `data`: "
                    f"{list(frame.cells)[:20]}. Put backticks around a name with spaces or signs."
                )
            categories = {expression.category for expression in expressions}
            categories |= {
                name
                for expression in expressions
                for name in expression.compared_with_text
                if pd.api.types.infer_dtype(frame.cells[name]) == "string"
            }
            if classes and expressions == [response]:
                categories.add(response.label)
            try:
                columns = [
                    _describe(name, cells, name in categories)
                    for name, cells in frame.cells.items()
                    if name in names
                ]
            except ValueError as error:
                raise ValueError(f"In `data`: {error}") from None
            schemas.append(Schema(tuple(columns), True))
        return cls(text, schemas[0], schemas[1])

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

    def read(self, frame: Frame, argument: str) -> np.ndarray:
        """The (row, input) values of a table."""
        written = list(dict.fromkeys(c for e in self._factors.values() for c in e.columns))
        if written != self.inputs.names and self.inputs.match(frame, argument) != self.inputs.names:
            raise ValueError(
                f"`{argument}` has no column names, and they could be in the formula's order, "
                f"{written}, or in the data's, {self.inputs.names}. Pass a data frame or a dict."
            )
        return read_complete(self.inputs, frame, argument)

    def design(self, inputs: np.ndarray, argument: str) -> tuple[np.ndarray, list[str]]:
        """The (row, term) design matrix of (row, input) values, and the terms' names."""
        check_memory(
            DESIGN_COPIES * 8 * len(inputs) * (self._most_terms + 1),
            f"A regression on the {len(inputs):,} rows of `{argument}`",
            "Use fewer rows, or fewer terms.",
        )
        return self._evaluate(self._terms, self._factors, self.inputs, inputs, argument)

    def covariates(self, inputs: np.ndarray, argument: str) -> tuple[np.ndarray, list[Column]]:
        """Each input once: as it is, or transformed where the formula uses it in no other way."""
        values, columns = inputs.copy(), list(self.inputs.columns)
        for j, column in enumerate(self.inputs.columns):
            uses = [e for e in self._factors.values() if column.name in e.columns]
            expression = uses[0]
            is_simple = len(uses) == len(expression.columns) == 1 and not expression.is_basis
            if is_simple and column.kind != "category" and expression.label != column.name:
                values[:, j] = self._column(expression, self.inputs, inputs, argument)
                columns[j] = Column(expression.label, "number")
        return values, columns

    @property
    def response_column(self) -> Column:
        """The left side: a column of the data, or a number computed from some."""
        if (self._response.category or self._response.label) in self.outcome.names:
            return self.outcome.columns[0]
        return Column(self._response.label, "number")

    def response(self, frame: Frame, argument: str) -> np.ndarray:
        """The left side's value in each row."""
        if frame.is_numbered and not (frame.named and {*self.outcome.names} <= {*frame.cells}):
            raise ValueError(f"`{argument}` must be a data frame that holds {self.outcome.names}.")
        values = read_complete(self.outcome, frame, argument)
        if self.response_column in self.outcome.columns:
            return values[:, 0]
        return self._column(self._response, self.outcome, values, argument)

    def _column(
        self, expression: Expression, schema: Schema, values: np.ndarray, argument: str
    ) -> np.ndarray:
        label = expression.label
        terms = [Term([Factor(label, eval_method="lookup")])]
        matrix, _ = self._evaluate(terms, {label: expression}, schema, values, argument)
        if matrix.shape[1] != 1:
            raise ValueError(f"In `formula`, {label!r} must give one number for each row.")
        return matrix[:, 0]

    def _state_of(self, call: str) -> dict[str, Any]:
        if call not in self._state and not self._is_learning:
            raise ValueError(f"the result does not hold what {call} learned")
        return self._state.setdefault(call, {})

    def _evaluate(
        self,
        terms: list[Term],
        factors: Mapping[str, Expression],
        schema: Schema,
        values: np.ndarray,
        argument: str,
    ) -> tuple[np.ndarray, list[str]]:
        columns = {c.name: _cells(c, values[:, j]) for j, c in enumerate(schema.columns)}
        scope, computed, where = Scope(columns, self._state_of), {}, "`formula`"
        spec = formulaic.ModelSpec(formulaic.SimpleFormula(terms), na_action="ignore")
        try:
            with np.errstate(all="ignore"):
                for label, expression in factors.items():
                    where = f"In `formula`, {label!r}"
                    computed[label] = expression.evaluate(scope)
                where = "`formula`"
                made = spec.get_model_matrix(pd.DataFrame(index=range(len(values))), computed)
            matrix, names = np.array(made, dtype=float), [str(name) for name in made.columns]
        except (FormulaicError, ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"{where} cannot be applied to `{argument}`: {error}.") from None
        if len(names) > MAX_TERMS:
            raise _too_many_terms(len(names))
        for row, j in np.argwhere(~(np.abs(matrix) <= LARGEST_NUMBER))[:1]:
            raise ValueError(f"In `{argument}`: {names[j]} is {matrix[row, j]} in row {row}.")
        return matrix, names


def _cells(column: Column, values: np.ndarray) -> Any:
    """A column as the factors see it, with all of its levels whichever rows are present."""
    if column.kind != "category":
        return values
    return pd.Categorical.from_codes(values.astype(int), pd.Index(column.levels, dtype=object))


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
