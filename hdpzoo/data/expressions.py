"""Parse a formula, and see that it is safe to store and to evaluate.

formulaic evaluates parts of a formula as Python. Each such part is checked first, and may hold only
columns, plain constants, arithmetic and the transforms listed here.
"""

import ast
from collections.abc import Collection, Iterable
from typing import Any

import formulaic
import numpy as np
from formulaic.errors import FormulaicError
from formulaic.parser.algos.sanitize_tokens import sanitize_tokens
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term, Token
from formulaic.utils.code import sanitize_variable_names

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


def expression_of(factor: Factor) -> Expression:
    return Expression(factor.expr, factor.eval_method is Factor.EvalMethod.PYTHON)


def factors_of(terms: Iterable[Term]) -> list[Factor]:
    found = (factor for term in terms for factor in term.factors)
    return list(dict.fromkeys(f for f in found if f.eval_method is not Factor.EvalMethod.LITERAL))


def parse_formula(text: str, available: Collection[str]) -> tuple[Factor, list[Term]]:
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
        len(factors_of(parsed.lhs)) != 1
    ):
        raise ValueError(
            f"`formula` must have one response and some terms, as in 'y ~ x + z'; got {text!r}."
        )
    return factors_of(parsed.lhs)[0], list(parsed.rhs)
