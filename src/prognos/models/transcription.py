"""A linear predictor as a paper prints it, in text or in a table, becomes coefficients."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pandas as pd

from prognos.data.columns import NUMBER, as_frame
from prognos.errors import PrognosError, listed
from prognos.expressions.operators import OPERATORS
from prognos.expressions.parse import PLAIN_NAME, parse_expression
from prognos.expressions.text import label
from prognos.expressions.tree import Call, Name, Node, Number, Text, call, walk
from prognos.models.parts import Coefficient, Part

SPLINE = "s"
_LEFT_SIDE = re.compile(
    r"\s*(lp|pi|[xyzη]|mu|μ|mean|score|linear predictor|prognostic index|log[ -]odds"
    r"|logit ?(\([^=]{0,60}\)|p)?|(ln|log) ?[(\[](odds|p ?/)[^=]{0,60})\s*=(?!=)",
    re.IGNORECASE,
)
_INTERCEPTS = ("intercept", "(intercept)", "constant", "_cons", "const")
_COEFFICIENT_COLUMNS = ("coefficient", "coef", "beta", "estimate")


def transcribe(printed: Any, known: Collection[str], needs_intercept: bool) -> Part:
    """The part that text or a table spells. Spline terms are left as `s(x, n)` or the name x'."""
    if isinstance(printed, str):
        return _from_text(printed, known)
    rows = _table_rows(printed)
    intercepts = [value for term, value in rows.items() if term.lower() in _INTERCEPTS]
    if len(intercepts) > 1 or (needs_intercept and not intercepts):
        raise PrognosError(
            "The table of coefficients needs one row named 'Intercept'. Without its intercept, a "
            "model gives no absolute risk."
        )
    terms = {term: value for term, value in rows.items() if term.lower() not in _INTERCEPTS}
    levels = [_level_in(piece, known) for term in terms for piece in term.split(":")]
    worded = {name for name, level in filter(None, levels) if not NUMBER.fullmatch(level)}
    coefficients = (
        Coefficient(term, _term_node(term, known, worded), value, term=term)
        for term, value in terms.items()
    )
    return Part(sum(intercepts, 0.0), tuple(coefficients))


def refuse_whole_formula(part: Part) -> None:
    """A pasted risk, such as 1 / (1 + exp(-LP)), would go through its link a second time."""
    if len(part.coefficients) != 1 or part.intercept not in (0, 1, 100):
        return
    [only] = part.coefficients
    has_exp = any(isinstance(node, Call) and node.operator == "exp" for node in walk(only.node))
    if has_exp and abs(only.value) in (1, 100):
        raise PrognosError(
            "The equation reads as the formula of the risk itself.",
            remedy="Give only its linear predictor: the LP of 1 / (1 + exp(-LP)), or of 1 - "
            "S0^exp(LP).",
        )


def _from_text(text: str, known: Collection[str]) -> Part:
    left = _LEFT_SIDE.match(text)
    node = parse_expression(text[left.end() :] if left else text, known, [SPLINE])
    if isinstance(node, Call) and node.operator != SPLINE and OPERATORS[node.operator].is_condition:
        raise PrognosError(
            "The whole equation reads as a comparison.",
            remedy="Give only the linear predictor, without '... =' before it, and put each "
            "condition in brackets, as in 0.57*(age < 80).",
        )
    intercept, coefficients = 0.0, []
    for value, factor in _summands(node, 1.0):
        if factor is None:
            intercept += value
        else:
            coefficients.append(Coefficient(label(factor), factor, value, term=label(factor)))
    return Part(intercept, tuple(coefficients))


def _summands(node: Node, sign: float) -> Iterator[tuple[float, Node | None]]:
    match node:
        case Call("+", summands):
            for summand in summands:
                yield from _summands(summand, sign)
        case Call("negative", (inner,)):
            yield from _summands(inner, -sign)
        case _:
            value, factor = _leading_number(node)
            yield sign * value, factor


def _leading_number(node: Node) -> tuple[float, Node | None]:
    """A product as its coefficient and the rest."""
    match node:
        case Number(value):
            return value, None
        case Call("*", (factor, Number(value))) if not isinstance(factor, Number | Call):
            return value, factor
        case Call("*" | "/" as operator, (left, right)):
            value, rest = _leading_number(left)
            if rest is None and operator == "*":
                return value, right
            return value, call(operator, rest or 1, right)
    return 1.0, node


def _table_rows(table: Any) -> dict[str, float]:
    if isinstance(table, pd.Series | Mapping):
        pairs = list(table.items())
    elif hasattr(table, "columns"):
        pairs = _frame_rows(as_frame(table))
    else:
        raise PrognosError(
            "Give the linear predictor as text, such as '-6.25 + 0.084*bmi', or as a table of "
            f"terms and coefficients, not {type(table).__name__}."
        )
    rows: dict[str, float] = {}
    for term, value in ((str(term).strip(), value) for term, value in pairs):
        number = re.sub("[−–]", "-", str(value)).replace("·", ".").strip()
        if term in rows:
            raise PrognosError(f"The table of coefficients has the term '{term}' twice.")
        if not NUMBER.fullmatch(number):
            raise PrognosError(
                f"The coefficient of '{term}' is {value!r}.",
                remedy="Give a number; a reference level has 0.",
            )
        rows[term] = float(number)
    return rows


def _frame_rows(frame: pd.DataFrame) -> list[tuple[Any, Any]]:
    by_heading = {name.strip().lower(): name for name in frame.columns}
    found = [by_heading[heading] for heading in _COEFFICIENT_COLUMNS if heading in by_heading]
    if "term" not in by_heading or len(found) != 1:
        raise PrognosError(
            "A table of coefficients needs a column 'term' and one column 'coefficient' (not odds "
            f"or hazard ratios, but their logarithms). Its columns are: {listed(frame.columns)}."
        )
    return list(zip(frame[by_heading["term"]], frame[found[0]], strict=True))


def _level_in(piece: str, known: Collection[str]) -> tuple[str, str] | None:
    """('stage', 'II') for the term stage=II."""
    name, sign, level = (text.strip() for text in piece.partition("="))
    is_name = name in known or PLAIN_NAME.fullmatch(name)
    return (name, level) if sign and is_name and level[:1] not in "=\"'" else None


def _term_node(term: str, known: Collection[str], worded: Collection[str]) -> Node:
    """A row's name as an expression. A colon is a product."""
    pieces = [term] if term in known or re.search('["`]', term) else term.split(":")
    node, *others = (_factor_node(piece.strip(), known, worded) for piece in pieces)
    for other in others:
        node = call("*", node, other)
    return node


def _factor_node(piece: str, known: Collection[str], worded: Collection[str]) -> Node:
    if piece in known:
        return Name(piece)
    if found := _level_in(piece, known):
        name, level = found
        return call("==", Name(name), Text(level) if name in worded else parse_expression(level))
    primes = len(piece) - len(piece.rstrip("'"))
    if primes and piece.endswith(")", 0, -primes):
        return call(SPLINE, parse_expression(piece[:-primes], known), primes)
    return parse_expression(piece, known, [SPLINE])
