"""The values that a chart shows for one predictor: levels, bands or a range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from prognos.errors import PrognosError
from prognos.expressions.evaluate import evaluate_numbers, level_number
from prognos.expressions.operators import COMPARISONS
from prognos.expressions.text import number_text
from prognos.expressions.tree import Call, Name, Node, Number, Text, call, joined, names, walk
from prognos.models.fields import choices
from prognos.models.inputs import Input
from prognos.numerics.arrays import Floats

Cut = tuple[float, bool]  # a value, and whether it belongs to the band below
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_GRID, _HALVINGS = 2001, 50


@dataclass(frozen=True)
class State:
    """A level or a band of one predictor: its name, a value in it, and the test for it."""

    label: str
    value: float | str
    condition: Node
    is_band: bool = False
    ends: tuple[float, float] | None = None  # of a band within which the model's effect varies


@dataclass(frozen=True)
class Predictor:
    """`states` are its levels, or the bands that the model itself makes; a smooth one has none.

    `may_be_missing` says that the model has a term for that. A smooth one may have `cut_points`.
    """

    field: Input
    states: tuple[State, ...] = ()
    may_be_missing: bool = False
    cut_points: tuple[Cut, ...] = ()

    @property
    def gap(self) -> tuple[State, ...]:
        """The state of being missing, if the model has one."""
        state = State("missing", math.nan, call("missing", self.field.node))
        return (state,) if self.may_be_missing else ()

    @property
    def is_whole(self) -> bool:
        """Whether it seems to be a count, or to be measured in whole units."""
        low, high, typical = self.field.low, self.field.high, self.field.typical
        return all(isinstance(x, float) and x.is_integer() for x in (low, high, typical))

    def span(self) -> tuple[float, float]:
        """The range of a measurement."""
        name, low, high = self.field.name, self.field.low, self.field.high
        if low is None or high is None:
            raise PrognosError(
                f"The model does not say which values '{name}' takes.",
                remedy=f"Give ranges={{'{name}': [low, high]}} or, if it is 0 or 1, "
                f"flags=['{name}'].",
            )
        return low, high


def predictor_in(field: Input, nodes: Sequence[Node]) -> Predictor:
    """The predictor as these expressions use it."""
    column, parts = Name(field.name), [part for node in nodes for part in walk(node)]
    uses = [part for part in parts if isinstance(part, Call) and column in part.arguments]
    missing_values = [use for use in uses if use.operator in ("missing", "coalesce")]
    if choices(field):
        return Predictor(field, _levels(field), bool(missing_values))
    cuts, is_smooth = cut_points_of(field, nodes)
    if is_smooth:
        return Predictor(field, (), bool(missing_values), tuple(cuts))
    if not cuts:
        return Predictor(field, (State("known", 0.0, Number(1)),), True)
    return Predictor(field, bands_at(field, cuts), bool(missing_values))


def _levels(field: Input) -> tuple[State, ...]:
    are_numbers = field.kind == "flag" or (field.has_numeric_levels and not field.open_levels)
    states = []
    for level in choices(field):
        value = level_number(level) if are_numbers else level
        literal = Text(value) if isinstance(value, str) else Number(value)
        states.append(State(level, value, call("==", field.node, literal)))
    if field.open_levels:
        others = joined("and", (call("not", state.condition) for state in states[:-1]))
        states[-1] = replace(states[-1], condition=others)
    return tuple(states)


def bands_at(field: Input, cuts: Sequence[Cut]) -> tuple[State, ...]:
    """The bands that rising cuts make, each with a value somewhere in it."""
    states = []
    for low, high in pairwise([None, *cuts, None]):
        tests = [call(">" if low[1] else ">=", field.node, low[0])] if low else []
        tests += [call("<=" if high[1] else "<", field.node, high[0])] if high else []
        if low and high:
            inside = (low[0] + high[0]) / 2
        else:  # just beyond the cut, where whatever the model compares is sure to be defined
            cut = cuts[-1 if low else 0][0]
            inside = cut + 1e-9 * (abs(cut) or 1) * (1 if low else -1)
        states.append(State(band_label(tests), inside, joined("and", tests), True))
    return tuple(states)


def band_label(tests: Sequence[Node]) -> str:
    """'< 40', '40 to < 60' or '≥ 60', from the one or two comparisons that make a band."""
    words = []
    for test in tests:
        assert isinstance(test, Call) and isinstance(test.arguments[1], Number)
        words.append((with_signs(test.operator), number_text(test.arguments[1].value)))
    if len(words) == 2 and words[0][1] == words[1][1]:
        return words[0][1]
    texts = [" ".join(pair) for pair in words]
    if len(texts) == 2:
        return f"{texts[0].removeprefix('≥ ')} to {texts[1].removeprefix('≤ ')}"
    return texts[0]


def with_signs(text: str) -> str:
    """Comparisons as they are printed."""
    return text.replace("<=", "≤").replace(">=", "≥").replace("==", "=").replace("!=", "≠")


def cut_points_of(field: Input, nodes: Sequence[Node]) -> tuple[list[Cut], bool]:
    """The rising cuts, and whether the expressions vary between them too."""
    cuts: set[Cut] = set()
    is_smooth, waiting = False, list(nodes)
    while waiting:
        node = waiting.pop()
        is_smooth |= node == Name(field.name)
        if isinstance(node, Call) and node.operator != "missing":
            own = _cuts_made_by(node, field)
            cuts.update(own)
            waiting.extend(() if own else node.arguments)
    return sorted(cuts), is_smooth


def _cuts_made_by(node: Call, field: Input) -> list[Cut]:
    if node.operator not in COMPARISONS or names(node) != (field.name,):
        return []
    is_equality = node.operator in ("==", "!=")
    match node.arguments:
        case (Name(), Number(value)) | (Number(value), Name()):
            is_mirrored = isinstance(node.arguments[0], Number)
            operator = _MIRRORED[node.operator] if is_mirrored else node.operator
            sides = [False, True] if is_equality else [operator in ("<=", ">")]
            return [(value, side) for side in sides]
    has_steps = any(isinstance(part, Call) and part.operator == "floor" for part in walk(node))
    if field.low is None or field.high is None or (is_equality and not has_steps):
        return []
    try:
        return _searched(node, field.name, np.linspace(field.low, field.high, _GRID))
    except PrognosError:  # it is undefined somewhere, as in a branch that is not always taken
        return []


def _searched(condition: Call, name: str, grid: Floats) -> list[Cut]:
    """By bisection, for a comparison such as `months / 12 < 5`."""

    def holds(values: Floats) -> Floats:
        return evaluate_numbers(condition, {name: values})

    changes = np.flatnonzero(np.diff(holds(grid)))
    low, high = grid[changes], grid[changes + 1]
    before = holds(low)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_before = holds(middle) == before
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    noise = 1e-12 * np.ptp(grid)
    values = np.array([float(f"{value:.12g}") if abs(value) > noise else 0.0 for value in high])
    return list(zip(values.tolist(), (holds(values) == before).tolist(), strict=True))
