"""Formulas that are safe to store, and the matrices that they make of a table.

formulaic evaluates parts of a formula as Python. Each such part is checked first, and may hold only
columns, plain constants, arithmetic and the transforms listed here.
"""

import ast
import math
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.algos.sanitize_tokens import sanitize_tokens
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term, Token
from formulaic.utils.code import sanitize_variable_names

from hdpzoo.data.columns import LARGEST_NUMBER, Column, describe, encode, label_of
from hdpzoo.data.table import Frame, Schema

NUMPY = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square"),
        *("abs", "sign", "floor", "ceil", "sin", "cos", "tan", "tanh", "arcsinh", "arctan"),
        *("minimum", "maximum", "power", "where", "clip"),
    )
}
BASES = ("poly", "bs", "cr", "cs", "cc")
CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly", "SAS")
FUNCTIONS = frozenset(
    [*NUMPY, *BASES, "I", "C", "center", "scale", "standardize", "Treatment", "Sum"]
    + [f"np.{name}" for name in NUMPY]
    + [f"contr.{name}" for name in CONTRASTS]
)
CONSTANTS = frozenset(["np.pi", "np.e", "Treatment", "Sum", *(f"contr.{c}" for c in CONTRASTS)])

MAX_TERMS = 200
MAX_CHARACTERS = 20_000


class Expression:
    """One checked factor of a formula."""

    def __init__(self, code: str, is_python: bool = True) -> None:
        self.code = code
        self.columns: dict[str, None] = {} if is_python else {code: None}
        self.category: str | None = None  # the column inside C()
        self.width = 1.0  # at least as many as the columns of its basis
        self.is_basis = False
        self._aliases: dict[str, str] = {}
        if is_python:
            self._visit(
                ast.parse(sanitize_variable_names(code, {}, self._aliases), mode="eval").body
            )

    def _visit(self, node: ast.expr) -> bool:
        """Check a node, and tell whether it depends on a column."""
        match node:
            case ast.Name() | ast.Attribute() if ast.unparse(node) in CONSTANTS:
                return False
            case ast.Name(id=name):
                self.columns[self._aliases.get(name, name)] = None
                return True
            case ast.Constant(value=int() | float()):
                return False
            case ast.UnaryOp(operand=operand):
                return self._visit(operand)
            case ast.BinOp(left=left, right=right, op=operator):
                varies = self._visit(left) | self._visit(right)
                # Python's integers are unbounded, so 9 ** 9 ** 9 would never finish.
                if varies or not isinstance(operator, ast.Pow | ast.LShift):
                    return varies
            case ast.Compare(left=left, comparators=[right]):
                return self._argument(left) | self._argument(right)
            case ast.Call(func=function) if ast.unparse(function) in FUNCTIONS:
                return self._call(ast.unparse(function), node)
        raise ValueError(
            f"`formula` may not contain {ast.unparse(node)!r}. It is stored with the draws, so it "
            "takes only columns, numbers, arithmetic and known transforms, such as log, sqrt, "
            "center, scale, poly, bs, cr, C and I. Put anything else in a column of the data."
        )

    def _argument(self, node: ast.expr) -> bool:
        """The same as `_visit`, where text and lists of constants are allowed too."""
        if isinstance(node, ast.List | ast.Tuple):
            return any([self._argument(item) for item in node.elts])  # noqa: C419
        return not isinstance(node, ast.Constant) and self._visit(node)

    def _call(self, name: str, node: ast.Call) -> bool:
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        if any(keyword.arg is None or keyword.arg[0] == "_" for keyword in node.keywords):
            raise ValueError(f"`formula` may not pass private arguments, as in {self.code!r}.")
        varies = [self._argument(argument) for argument in arguments]
        is_of_numbers = all(isinstance(getattr(a, "value", None), int | float) for a in arguments)
        if name == "C":
            if not (node.args and isinstance(node.args[0], ast.Name)):
                raise ValueError(f"In `formula`, C() takes a column as it is; got {self.code!r}.")
            self.category = self._aliases.get(node.args[0].id, node.args[0].id)
        elif name in BASES:
            self.is_basis = True
            sizes = [k.value for k in node.keywords if k.arg in ("df", "degree")] + node.args[1:4]
            numbers = [ast.literal_eval(size) for size in sizes]
            self.width *= 3 + sum(abs(n) for n in numbers if isinstance(n, int | float))
        elif not (any(varies) or is_of_numbers or name in CONSTANTS):
            raise ValueError(f"In `formula`, {name}() needs a column; got {self.code!r}.")
        return any(varies)


def _expression(factor: Factor) -> Expression:
    return Expression(factor.expr, factor.eval_method is Factor.EvalMethod.PYTHON)


def _factors(terms: Iterable[Term]) -> list[Factor]:
    found = (factor for term in terms for factor in term.factors)
    return list(dict.fromkeys(f for f in found if f.eval_method is not Factor.EvalMethod.LITERAL))


def _parse(text: str, available: Collection[str]) -> tuple[Factor, list[Term]]:
    """The response and the terms. A dot stands for the other columns that are `available`."""
    if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"`formula` must be a string of at most {MAX_CHARACTERS:,} characters, such as "
            f"'y ~ x + z'; got {text!r:.80}."
        )
    try:
        # The parser itself evaluates some of the code, so the check cannot wait for its result.
        for token in sanitize_tokens(tokenize(text)):
            if token.kind is Token.Kind.PYTHON:
                Expression(token.token)
            elif token.kind is Token.Kind.OPERATOR and "|" in token.token:
                raise ValueError("`formula` has no `|`. For effects by group, use `groups=`.")
            elif token.kind is Token.Kind.VALUE and token.token not in list("01234"):
                raise ValueError(
                    f"`formula` may not contain {token.token}. Write arithmetic inside I(), and "
                    "raise sums of terms to the fourth power at most."
                )
        context = {"__formulaic_variables_available__": list(available)}
        parsed: Any = formulaic.Formula(text, _context=context)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        raise ValueError(f"`formula` cannot be read: {str(error).splitlines()[0]}") from None
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, formulaic.SimpleFormula) and len(side) for side in sides) or (
        len(_factors(parsed.lhs)) != 1
    ):
        raise ValueError(
            f"`formula` must have one response and some terms, as in 'y ~ x + z'; got {text!r}."
        )
    return _factors(parsed.lhs)[0], list(parsed.rhs)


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
        self._response, self._terms = _parse(text, inputs.names)
        self._used = {factor: _expression(factor) for factor in _factors(self._terms)}
        needs = [(e, inputs) for e in self._used.values()] + [
            (_expression(self._response), outcome)
        ]
        for expression, schema in needs:
            if not expression.columns or not expression.columns.keys() <= set(schema.names):
                raise ValueError(f"In `formula`, {expression.code!r} is not made of known columns.")
        levels = {column.name: len(column.levels) or 1 for column in inputs.columns}
        widths = {f: e.width * levels.get(e.category or e.code, 1) for f, e in self._used.items()}
        bound = sum(math.prod(widths.get(f, 1) for f in term.factors) for term in self._terms)
        if bound > 10 * MAX_TERMS:
            raise _too_many_terms(bound)

    @classmethod
    def fit(cls, text: str, frame: Frame, reserved: Collection[str], classes: bool) -> "Formula":
        """Describe the columns of `frame` that `text` uses. A dot leaves out those `reserved`.

        With `classes`, the response is read as labels even if it holds numbers.
        """
        response, terms = _parse(text, [name for name in frame.cells if name not in reserved])
        schemas = []
        for factors in (_factors(terms), [response]):
            expressions = [_expression(factor) for factor in factors]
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
        expression = _expression(self._response)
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
