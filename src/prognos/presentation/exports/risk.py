"""A link's expression as steps that cannot overflow, in the operators that every export has."""

from collections.abc import Sequence

from prognos.expressions.tree import Call, Node, Number, names
from prognos.models.link_expressions import INCIDENCE, NORMAL, RISK_FROM_HAZARD, computed
from prognos.presentation.exports.steps import Steps

_EXTREME = 300.0  # beyond it no risk changes, and databases refuse to overflow
# The rational approximation to the normal tail of Hart (1968), highest power first.
_NUMERATOR = (
    *(3.52624965998911e-2, 0.700383064443688, 6.37396220353165, 33.912866078383),
    *(112.079291497871, 221.213596169931, 220.206867912376),
)
_DENOMINATOR = (
    *(8.83883476483184e-2, 1.75566716318264, 16.064177579207, 86.7807322029461),
    *(296.564248779674, 637.333633378831, 793.826512519948, 440.413735824752),
)


def risk_steps(do: Steps, node: Node) -> Node:
    """The formula for a link's risk, or for a part of it."""
    if not isinstance(node, Call):
        return node
    if not names(node):
        return Number(float(computed(node, {})))
    match node:
        case Call("exp", (Call("+", (Call("log", (Number() as factor,)), rest)),)):
            return do("*", factor, _exp(do, risk_steps(do, rest)))  # a baseline may be 0
    arguments = [risk_steps(do, argument) for argument in node.arguments]
    if node.operator == INCIDENCE:
        return do.named(Call(INCIDENCE, tuple(map(do.named, arguments))))
    special = {"exp": _exp, RISK_FROM_HAZARD: _from_hazard, NORMAL: _normal_below}
    if node.operator in special:
        return special[node.operator](do, *arguments)
    return do(node.operator, *arguments)


def _exp(do: Steps, node: Node) -> Node:
    return do("exp", do.clamped(node, -_EXTREME, _EXTREME))


def _from_hazard(do: Steps, hazard: Node) -> Node:
    """1 - exp(-H), by its series where the subtraction would lose digits."""
    hazard = do.named(hazard)
    series = do("*", hazard, do("+", 1, do("*", -0.5, hazard)))
    return do("if", do("<", hazard, 1e-5), series, do.minus(1, _exp(do, do("negative", hazard))))


def _normal_below(do: Steps, standard: Node) -> Node:
    """Φ, which JavaScript and SQLite lack."""
    standard = do.named(standard)
    size = do.named(do("min", do("abs", standard), 30))

    def polynomial(coefficients: Sequence[float]) -> Node:
        total = do("+", coefficients[0])
        for coefficient in coefficients[1:]:
            total = do("+", do("*", total, size), coefficient)
        return total

    ratio = do("/", polynomial(_NUMERATOR), polynomial(_DENOMINATOR))
    tail = do.named(do("*", do("exp", do("*", -0.5, size, size)), ratio))
    return do("if", do("<", standard, 0), tail, do.minus(1, tail))
