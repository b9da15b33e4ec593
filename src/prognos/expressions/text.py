"""An expression tree as text, which parses back to the same tree."""

from prognos.expressions.operators import COMPARISONS, PRECEDENCE
from prognos.expressions.parse import CONSTANTS, PLAIN_NAME
from prognos.expressions.tree import Call, Name, Node, Number, Text

_RESERVED = {"and", "or", "not", "in", *CONSTANTS}
_TIGHTEST = max(PRECEDENCE.values()) + 1


def to_text(node: Node, digits: int | None = None) -> str:
    """`node` as text: exact, or with numbers rounded to `digits` significant digits."""
    return operand_text(node, 0, digits)


def label(node: Node) -> str:
    """`node` as a name in a table: a plain column has no backticks."""
    return node.name if isinstance(node, Name) else to_text(node)


def number_text(value: float, digits: int | None = None) -> str:
    """The shortest text that gives `value` back, with no '.0'."""
    rounded = float(value if digits is None else f"{value:.{digits}g}")
    return repr(rounded + 0.0).removesuffix(".0")


def operand_text(node: Node, weakest: int, digits: int | None = None) -> str:
    """`node` as text, in brackets unless it binds at least as tightly as `weakest`."""
    power = _TIGHTEST
    if isinstance(node, Number):
        text = number_text(node.value, digits)
        power = PRECEDENCE["negative"] if node.value < 0 else power
    elif isinstance(node, Text):
        text = _quoted(node.value, '"')
    elif isinstance(node, Name):
        is_plain = PLAIN_NAME.fullmatch(node.name) and node.name not in _RESERVED
        text = node.name if is_plain else _quoted(node.name, "`")
    elif node.operator in PRECEDENCE:
        power = PRECEDENCE[node.operator]
        text = _operation(node, power, digits)
    else:
        inside = ", ".join([operand_text(argument, 0, digits) for argument in node.arguments])
        text = f"[{inside}]" if node.operator == "list" else f"{node.operator}({inside})"
    return text if power >= weakest else f"({text})"


def _quoted(text: str, quote: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote


def _operation(node: Call, power: int, digits: int | None) -> str:
    operator, (first, *rest) = node.operator, node.arguments
    if not rest:
        return ("not " if operator == "not" else "-") + operand_text(first, power, digits)
    if operator == "^":
        exponent = operand_text(rest[0], PRECEDENCE["negative"], digits)
        return f"{operand_text(first, _TIGHTEST, digits)}^{exponent}"
    groups_leftwards = operator not in ("+", "and", "or", *COMPARISONS)
    pieces = [operand_text(first, power if groups_leftwards else power + 1, digits)]
    for argument in rest:
        sign, operand = _signed(argument) if operator == "+" else (operator, argument)
        pieces += [sign, operand_text(operand, power + 1, digits)]
    return " ".join(pieces)


def _signed(node: Node) -> tuple[str, Node]:
    match node:
        case Number(value) if value < 0:
            return "-", Number(-value)
        case Call("negative", (inner,)):
            return "-", inner
    return "+", node
