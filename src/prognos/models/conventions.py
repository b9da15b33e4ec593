"""What a published equation must state besides its coefficients: splines, centring, conditions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from prognos.data.columns import Categories, Columns, constant_column
from prognos.errors import PrognosError, listed, suggestion
from prognos.expressions.evaluate import evaluate_numbers
from prognos.expressions.formula import rising_places
from prognos.expressions.limits import MOST_KNOTS
from prognos.expressions.shapes import DesignColumn, spline_columns
from prognos.expressions.text import label
from prognos.expressions.tree import Call, Name, Node, Number, call, joined, names, walk
from prognos.models.parts import Coefficient, Part
from prognos.models.transcription import SPLINE


def with_splines(part: Part, knots: Mapping[str, Sequence[float]], scaling: str | None) -> Part:
    """`part` with each x' or s(x), x'' or s(x, 2) and so on written out at the given knots."""
    places = {name.replace(" ", ""): given for name, given in knots.items()}
    used = set()

    def spline_at(node: Node) -> DesignColumn | None:
        match node:
            case Name(name) if name.endswith("'"):
                base, order = Name(name.rstrip("'")), len(name) - len(name.rstrip("'"))
                return spline_at(call(SPLINE, base, order))
            case Call("s", (inner,)):
                return spline_at(call(SPLINE, inner, 1))
            case Call("s", (inner, Number(number))):
                used.add(key := label(inner).replace(" ", ""))
                return _spline_term(written_out(inner), number, places.get(key), scaling)
            case Call("s"):
                raise PrognosError(
                    "Write a spline's cubic terms as s(x) and s(x, 2), or x' and x''."
                )
        return None

    def written_out(node: Node) -> Node:
        if column := spline_at(node):
            return column.node
        if isinstance(node, Call):
            return Call(node.operator, tuple(map(written_out, node.arguments)))
        return node

    coefficients = []
    for one in part.coefficients:
        name = column.name if (column := spline_at(one.node)) else one.name
        coefficients.append(replace(one, name=name, node=written_out(one.node)))
    if unused := [name for name in knots if name.replace(" ", "") not in used]:
        raise PrognosError(
            f"Knots are given for {listed(unused)}, but the equation has no such spline term.",
            remedy=f"Write it as {unused[0]}' or s({unused[0]}).",
        )
    return replace(part, coefficients=tuple(coefficients))


def centred(part: Part, centre: float | Mapping[str, float | str]) -> Part:
    """`part` measured from the patient whom the baseline describes.

    `centre` is that patient's linear predictor, or their value of each term or input.
    """
    if not isinstance(centre, Mapping):
        return replace(part, intercept=part.intercept - centre)
    inputs = names(*(one.node for one in part.coefficients))
    known = [*inputs, *(one.name for one in part.coefficients)]
    for name in centre.keys() - set(known):
        raise PrognosError(
            f"The centre names '{name}', which the equation lacks.{suggestion(name, known)}"
        )
    if part.intercept:
        raise PrognosError(
            f"The equation has the constant {part.intercept:g} and a centre as well.",
            remedy="If that constant does the centring, give centre=0; otherwise remove it.",
        )
    patient = {name: constant_column(value, 1) for name, value in centre.items()}
    coefficients = (replace(one, centre=_centre_of(one, patient)) for one in part.coefficients)
    return replace(part, coefficients=tuple(coefficients))


def where_applying(part: Part, conditions: Mapping[str, Node]) -> Part:
    """`part` in which a term counts as 0 wherever a conditional input of it does not apply.

    A use in an `if` that already tests the condition is left as it is.
    """
    coefficients = []
    for one in part.coefficients:
        needed = dict.fromkeys(_unguarded(one.node, conditions, set()))
        for name in needed:
            _check_whole_term(one, name)
        if distinct := dict.fromkeys(conditions[name] for name in needed):
            one = replace(one, node=call("if", joined("and", distinct), one.node, 0))
        coefficients.append(one)
    return replace(part, coefficients=tuple(coefficients))


def _spline_term(
    node: Node, order: float, knots: Sequence[float] | None, scaling: str | None
) -> DesignColumn:
    name = label(node)
    if knots is None or not 3 <= len(knots) <= MOST_KNOTS:
        raise PrognosError(
            f"The spline of '{name}' needs its knots, from 3 to {MOST_KNOTS} of them, as in "
            f"knots={{'{name}': [5, 20, 35]}}."
        )
    if scaling is None:
        raise PrognosError(
            f"The spline scaling of '{name}' is not stated, and papers differ.",
            remedy="Give spline_scaling='squared_range' if its cubic terms are divided by (last "
            "knot - first knot)^2, as in rms and Stata; 'cubed_last_gap' if by (last knot - the "
            "one before)^3; or 'none'.",
        )
    knots = rising_places(list(knots), name)
    if order not in range(1, len(knots) - 1):
        raise PrognosError(
            f"With {len(knots)} knots, the spline of '{name}' has {len(knots) - 2} cubic term(s), "
            f"so there is no term {order:g}.",
            remedy="Check the knots.",
        )
    gap = knots[-1] - knots[-2]
    scale = {"squared_range": None, "cubed_last_gap": gap * gap * gap, "none": 1.0}[scaling]
    return spline_columns(node, knots, scale)[int(order)]


def _centre_of(one: Coefficient, patient: Columns) -> float:
    if not isinstance(own := patient.get(one.name), Categories | None):
        return float(own[0])
    if absent := [name for name in names(one.node) if name not in patient]:
        raise PrognosError(
            f"The centre has no value for {listed(map(repr, absent))}.",
            remedy="Give the value that the baseline survival refers to (0 if uncentred), or the "
            f"mean of the term '{one.name}'.",
        )
    return float(evaluate_numbers(one.node, patient, size=1)[0])


def _unguarded(node: Node, conditions: Mapping[str, Node], tested: set[str]) -> Iterator[str]:
    """The conditional inputs that are used before the columns of their condition are `tested`."""
    if isinstance(node, Name) and node.name in conditions:
        yield from [] if tested.issuperset(names(conditions[node.name])) else [node.name]
    elif isinstance(node, Call):
        seen = set(tested)
        for place, argument in enumerate(node.arguments):
            yield from _unguarded(argument, conditions, seen)
            if node.operator == "and" or (node.operator == "if" and not place):
                seen.update(names(argument))


def _check_whole_term(one: Coefficient, name: str) -> None:
    for part in walk(one.node):
        is_mixture = isinstance(part, Call) and part.operator in ("+", "min", "max", "or")
        if is_mixture and name in (read := names(part)) and len(read) > 1:
            raise PrognosError(
                f"The conditional input '{name}' is mixed with others in {one.name[:100]}.",
                remedy="Say what counts where it does not apply, with if(condition, ..., 0).",
            )
