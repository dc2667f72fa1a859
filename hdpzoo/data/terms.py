"""Parse a formula. formulaic expands its algebra, and sees only a plain name for each factor."""

from collections.abc import Collection
from typing import Any, NamedTuple

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Factor, Term, Token

from hdpzoo.data.expressions import Expression, Masks

MAX_CHARACTERS = 20_000


class Parsed(NamedTuple):
    response: Expression
    terms: list[Term]  # whose factors are looked up by their labels
    factors: dict[str, Expression]  # of the terms, by label, in the order in which they are written


def parse_formula(text: str, available: Collection[str]) -> Parsed:
    """The response and the terms. A dot stands for the other columns that are `available`."""
    if not isinstance(text, str) or len(text) > MAX_CHARACTERS:
        raise ValueError(
            f"`formula` must be a string of at most {MAX_CHARACTERS:,} characters, such as "
            f"'y ~ x + z'; got {text!r:.80}."
        )
    try:
        algebra, expressions = _abstract(text, available)
        parsed: Any = formulaic.Formula(algebra)
    except (FormulaicError, SyntaxError, RecursionError) as error:
        cause = getattr(error, "msg", str(error)).splitlines()[0]
        raise ValueError(
            f"`formula` cannot be read: {cause} in {text!r:.200}. Put backticks around a name "
            "that has spaces or signs, or is a word of Python's."
        ) from None
    sides = [getattr(parsed, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, formulaic.SimpleFormula) and len(side) for side in sides) or (
        len(parsed.lhs.required_variables) != 1
    ):
        raise ValueError(
            f"`formula` must have one response and some terms, as in 'y ~ x + z'; got {text!r}."
        )

    def labelled(factor: Factor) -> Factor:
        own = expressions.get(factor.expr)
        return Factor(own.label, eval_method="lookup") if own else factor

    [response], used = parsed.lhs.required_variables, parsed.rhs.required_variables
    return Parsed(
        expressions[response],
        [Term(map(labelled, term.factors)) for term in parsed.rhs],
        {own.label: own for name, own in expressions.items() if name in used},
    )


def _abstract(text: str, available: Collection[str]) -> tuple[str, dict[str, Expression]]:
    """The formula with a plain name for each factor, and the factor of each name."""
    masks, found = Masks(), dict[str, tuple[str, Expression]]()

    def name(expression: Expression) -> str:
        known, first = found.setdefault(expression.label, (f"factor{len(found)}", expression))
        if first.columns != expression.columns:
            raise ValueError(f"In `formula`, {first.label!r} is both a column and a transform.")
        return known

    words, outcome = [], set[str]()
    for token in tokenize(masks.hide(text)):
        word, kind = token.token, token.kind
        if word == ".":
            others = [column for column in available if column not in outcome]
            masks += [f"`{column}`" for column in others]
            numbers = range(len(masks) - len(others), len(masks))
            word = f"({'+'.join(name(Expression(f'_mask{i}_', masks)) for i in numbers) or 1})"
        elif kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            word = name(Expression(word, masks, is_name=kind is Token.Kind.NAME))
        elif kind is Token.Kind.VALUE and word not in list("01234"):
            raise ValueError(
                f"`formula` may not contain {word}. Write arithmetic inside I(), raise sums of "
                "terms to the fourth power at most, and put a column's number in backticks."
            )
        elif "|" in word:
            raise ValueError("`formula` has no `|`. For effects by group, use `groups=`.")
        elif "~" in word:
            outcome = {column for _, factor in found.values() for column in factor.columns}
        words.append("%in%" if word == "in" else word)
    return " ".join(words), dict(found.values())
