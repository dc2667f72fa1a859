"""The factors of a formula, which are computed here and never handed to Python to run.

A factor may hold only columns, plain constants, arithmetic and the transforms listed here. While it
is parsed, masks stand for its quoted texts and for names that Python would not take as they are.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from hdpzoo.data.labels import UNSEEN, find_labels

_NUMPY = {
    name: getattr(np, name)
    for name in (
        *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square"),
        *("abs", "sign", "floor", "ceil", "sin", "cos", "tan", "tanh", "arcsinh", "arctan"),
        *("minimum", "maximum", "power", "where", "clip"),
    )
}
BASES = ("poly", "bs", "cr", "cs", "cc")
LEARNING = (*BASES, "center", "scale", "standardize")  # each keeps a state from the training rows
CONTRASTS = {name: TRANSFORMS[name] for name in ("Treatment", "Sum")} | {
    f"contr.{name}": getattr(TRANSFORMS["contr"], name)
    for name in ("treatment", "sum", "helmert", "diff", "poly", "SAS")
}
ELEMENTWISE = _NUMPY | {f"np.{name}": function for name, function in _NUMPY.items()}
FUNCTIONS = ELEMENTWISE | CONTRASTS | {name: TRANSFORMS[name] for name in (*LEARNING, "I", "C")}
FUNCTIONS["bs"] = partial(TRANSFORMS["bs"], extrapolation="extend")
CONSTANTS = CONTRASTS | {"np.pi": np.pi, "np.e": np.e}

type Operators = dict[type[ast.AST], Callable[..., Any]]
ARITHMETIC: Operators = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.FloorDiv: np.floor_divide, ast.Mod: np.mod, ast.Pow: np.power},
}
SIGNS: Operators = {ast.USub: operator.neg, ast.UAdd: operator.pos}
LOGIC: Operators = {
    **{ast.BitAnd: np.logical_and, ast.BitOr: np.logical_or, ast.BitXor: np.logical_xor},
    **{ast.Invert: np.logical_not, ast.Not: np.logical_not},
}
COMPARISONS: Operators = {
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.Lt: np.less, ast.LtE: np.less_equal},
    **{ast.Gt: np.greater, ast.GtE: np.greater_equal},
}

_MASK = re.compile(r"\b_mask(\d+)_\b")
_LETTER = r"(?:\w|[^\x00-\x7f\s])"
_MASKED = re.compile(
    rf"""`[^`]*`|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\b_mask\d+_\b|(?<!\w)\w*[^\x00-\x7f\s]{_LETTER}*"""
)


class Masks(list[str]):
    """The parts of a formula that have been masked, as they were written."""

    def hide(self, text: str) -> str:
        """`text`, with a plain name in place of each such part."""

        def mask(match: re.Match[str]) -> str:
            self.append(match[0])
            return f" _mask{len(self) - 1}_ "

        return _MASKED.sub(mask, text)

    def text(self, name: str) -> str | None:
        """The constant that a name masks, if it does."""
        written = self.show(name)
        return ast.literal_eval(written) if written[0] in "'\"" else None

    def column(self, name: str) -> str:
        """The column that a name stands for."""
        return self.show(name).strip("`")

    def show(self, code: str, spell: Callable[[str], str] = str) -> str:
        """The inverse of `hide`, with texts in Python's usual quotes."""

        def unmask(match: re.Match[str]) -> str:
            written = self[int(match[1])]
            return repr(ast.literal_eval(written)) if written[0] in "'\"" else spell(written)

        return _MASK.sub(unmask, code)


def quote(name: str) -> str:
    """A column's name, in backticks unless it needs none."""
    return name if name.isidentifier() else f"`{name}`"


class Scope(NamedTuple):
    """What a factor is computed from."""

    columns: Mapping[str, np.ndarray | pd.Categorical]  # a category's levels are its labels
    state_of: Callable[[str], dict[str, Any]]  # of a call, given its text


class Expression:
    """One checked factor of a formula: masked `code`, or with `is_name` a column as it is."""

    def __init__(self, code: str, masks: Masks, is_name: bool = False) -> None:
        self._masks = masks
        self._tree = ast.Name(code) if is_name else ast.parse(code.strip(), mode="eval").body
        self.columns: dict[str, None] = {}
        self.category: str | None = None  # the column inside C()
        self.compared_with_text: set[str] = set()
        self.width = 1.0  # at least as many as the columns of its basis
        self.is_basis = False
        self.label = self._column_of(self._tree) or self._show(self._tree)
        self._check(self._tree)

    def _show(self, node: ast.AST) -> str:
        return self._masks.show(ast.unparse(node))

    def _is_text(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and self._masks.text(node.id) is not None

    def _column_of(self, node: ast.expr) -> str | None:
        is_column = isinstance(node, ast.Name) and not self._is_text(node)
        return self._masks.column(ast.unparse(node)) if is_column else None

    def _check(self, node: ast.expr) -> bool:
        """Check a node, and tell whether it depends on a column."""
        match node:
            case ast.Name() if (name := self._column_of(node)) is not None:
                self.columns[name] = None
                return True
            case ast.Attribute() if ast.unparse(node) in CONSTANTS:
                return False
            case ast.Constant(value=int() | float() | None):
                return False
            case ast.UnaryOp(operand=operand):
                return self._check(operand)
            case ast.BinOp(left=left, right=right, op=op) if type(op) in ARITHMETIC | LOGIC:
                varies = self._check(left) | self._check(right)
                if varies or not isinstance(op, ast.Pow):
                    return varies
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in COMPARISONS:
                sides = [side for side in (left, right) if not self._is_text(side)]
                if len(sides) == 1 and (name := self._column_of(sides[0])):
                    self.compared_with_text.add(name)
                return any([self._check(side) for side in sides])  # noqa: C419
            case ast.Call(func=function) if ast.unparse(function) in FUNCTIONS:
                return self._check_call(ast.unparse(function), node)
            case ast.Call(func=ast.Name(id="offset")):
                raise ValueError(
                    f"`formula` may not contain {self._show(node)!r}. For counts, name the column "
                    "in `exposure=`, with response='poisson': its log is then the offset."
                )
        raise ValueError(
            f"`formula` may not contain {self._show(node)!r}. It is stored with the draws, so it "
            "takes only columns, numbers, arithmetic and known transforms, such as log, sqrt, "
            "center, scale, poly, bs, cr, C and I. Put anything else in a column of the data."
        )

    def _check_option(self, node: ast.expr) -> bool:
        """The same as `_check`, where texts, contrasts and lists of constants are allowed too."""
        if isinstance(node, ast.List | ast.Tuple):
            return any([self._check_option(item) for item in node.elts])  # noqa: C419
        is_constant = isinstance(node, ast.Constant) or ast.unparse(node) in CONTRASTS
        return not (is_constant or self._is_text(node)) and self._check(node)

    def _check_call(self, name: str, node: ast.Call) -> bool:
        function, label = FUNCTIONS[name], self.label
        if any(
            keyword.arg in (None, "out") or str(keyword.arg)[0] == "_" for keyword in node.keywords
        ):
            raise ValueError(f"`formula` may not pass private arguments, as in {label!r}.")
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        n_data = len(arguments) if name in ELEMENTWISE else name not in CONTRASTS
        varies = [self._check(node) for node in arguments[:n_data]]
        varies += [self._check_option(node) for node in arguments[n_data:]]
        # NumPy would take one more argument as the place for its result.
        if name in ELEMENTWISE and len(arguments) > getattr(function, "nin", 3):
            raise ValueError(f"In `formula`, {name}() has too many arguments: {label!r}.")
        if name == "C":
            self.category = self._column_of(node.args[0]) if node.args else None
            if self.category is None:
                raise ValueError(f"In `formula`, C() takes a column as it is; got {label!r}.")
        elif name in BASES:
            self.is_basis = True
            sizes = [k.value for k in node.keywords if k.arg in ("df", "degree")] + node.args[1:4]
            for size in sizes:
                if not isinstance(size, ast.Constant | ast.List | ast.Tuple):
                    raise ValueError(f"In `formula`, a basis's size must be a number: {label!r}.")
            numbers = [size.value for size in sizes if isinstance(size, ast.Constant)]
            self.width *= 3 + sum(abs(n) for n in numbers if isinstance(n, int | float))
        return any(varies)

    def evaluate(self, scope: Scope) -> Any:
        """The factor's values, as formulaic takes them."""
        return self._value(self._tree, scope)

    def _value(self, node: ast.expr, scope: Scope) -> Any:
        match node:
            case ast.Name(id=name):
                column = self._column_of(node)
                return self._masks.text(name) if column is None else scope.columns[column]
            case ast.Constant(value=value):
                return value
            case ast.UnaryOp(op=op, operand=operand) if type(op) in SIGNS:
                return SIGNS[type(op)](_numbers(self._value(operand, scope)))
            case ast.UnaryOp(op=op, operand=operand):
                return LOGIC[type(op)](_truths(self._value(operand, scope))) * 1.0
            case ast.BinOp(left=left, op=op, right=right):
                read = _truths if type(op) in LOGIC else _floats
                sides = [read(self._value(side, scope)) for side in (left, right)]
                return (ARITHMETIC | LOGIC)[type(op)](*sides) * 1.0
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                sides = [self._value(side, scope) for side in (left, right)]
                return COMPARISONS[type(op)](*_comparable(op, *sides)) * 1.0
            case ast.Call():
                return self._call(ast.unparse(node.func), node, scope)
        return CONSTANTS[ast.unparse(node)]

    def _option(self, node: ast.expr, scope: Scope) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return [self._option(item, scope) for item in node.elts]
        return CONTRASTS.get(ast.unparse(node)) or self._value(node, scope)

    def _call(self, name: str, node: ast.Call, scope: Scope) -> Any:
        n_data = len(node.args) if name in ELEMENTWISE else name not in CONTRASTS
        data = [self._value(argument, scope) for argument in node.args[:n_data]]
        options = [self._option(argument, scope) for argument in node.args[n_data:]]
        named = {str(keyword.arg): self._option(keyword.value, scope) for keyword in node.keywords}
        if name == "C":
            return _contrasted(*data, *options, **named)
        if name in LEARNING:
            call = self._masks.show(ast.unparse(node), lambda name: quote(name.strip("`")))
            named["_state"] = scope.state_of(call)
        return FUNCTIONS[name](*(data if name == "I" else map(_floats, data)), *options, **named)


def _floats(value: Any) -> Any:
    """Values as floats. A category has them if its levels are numbers or booleans."""
    if isinstance(value, Mapping | None):  # the columns of a spline, or an open end of `clip`
        return value
    if not isinstance(value, pd.Categorical):
        return np.asarray(value, dtype=float)
    labels = value.categories.map(lambda label: {"False": "0", "True": "1"}.get(label, label))
    return labels.to_numpy(float)[value.codes]


def _numbers(value: Any) -> Any:
    """The same, but a constant keeps its type, since it may be a level or a size."""
    return value if isinstance(value, int) else _floats(value)[()]


def _truths(value: Any) -> np.ndarray:
    if not np.isin(numbers := _floats(value), (0, 1)).all():
        raise ValueError("&, |, ^ and ~ take booleans; put each comparison in brackets")
    return numbers


def _level(category: pd.Categorical, value: Any) -> int:
    [position] = find_labels([value], levels := list(category.categories), "it")
    if position == UNSEEN:
        raise ValueError(f"{value!r} is not among the levels {levels[:20]}")
    return position


def _comparable(op: ast.cmpop, *sides: Any) -> list[Any]:
    """Two sides as arrays to compare. Levels that are not numbers compare by their order."""
    categories = [side for side in sides if isinstance(side, pd.Categorical)]
    is_equality = isinstance(op, ast.Eq | ast.NotEq)
    if len(categories) == 2 and is_equality:
        return [np.asarray(side) for side in sides]
    if len(categories) == 1 and any(map(np.isscalar, sides)):
        [category] = categories
        if is_equality or pd.to_numeric(category.categories, errors="coerce").hasnans:
            return [side.codes if side is category else _level(category, side) for side in sides]
    # A float32's 0.1 is the formula's 0.1.
    left, right = map(_floats, sides)
    is_same = (left == np.float32(right)) | (np.float32(left) == right)
    return [np.where(is_same, right, left), right]


def _contrasted(category: Any, contrasts: Any = None, *, levels: Any = None, **options: Any) -> Any:
    """formulaic's `C`, with the levels that it names found by value."""
    labels = category.categories
    if levels is not None:
        found = find_labels(levels, list(labels), "`levels`")
        if lacking := list(labels.delete(found[found != UNSEEN])):
            raise ValueError(f"`levels` lacks {lacking[0]!r}")
        levels = [
            level if i == UNSEEN else labels[i] for level, i in zip(levels, found, strict=True)
        ]
    contrasts = contrasts() if callable(contrasts) else contrasts
    if isinstance(getattr(contrasts, "base", None), str | int | float):
        contrasts = replace(contrasts, base=labels[_level(category, contrasts.base)])
    return FUNCTIONS["C"](category, contrasts, levels=levels, **options)
