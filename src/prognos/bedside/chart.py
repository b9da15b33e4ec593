"""The points of one item: as rows of a chart, and as an expression."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from prognos.bedside.predictors import Predictor, State, band_label
from prognos.expressions.tree import Call, Node, Number, call, joined
from prognos.models.fields import caption
from prognos.numerics.arrays import Floats

Row = tuple[tuple[tuple[str, str], ...], int]  # each predictor with its value; the points


def states_of(one: Predictor) -> tuple[State, ...]:
    """Its levels or bands, and then any state of being missing."""
    return (*one.states, *one.gap)


def rows_of(predictors: Sequence[Predictor], points: Floats) -> Iterator[Row]:
    """The cases that the chart lists. A predictor that changes nothing is not asked."""
    if not predictors:
        yield (), int(points)
        return
    first, *rest = predictors
    cases = _cases(first, points)
    for state, own in cases:
        asked = ((caption(first.field), state.label),) if len(cases) > 1 else ()
        for answers, value in rows_of(rest, own):
            yield (*asked, *answers), value


def node_of(predictors: Sequence[Predictor], points: Floats) -> Node:
    """The points as an expression. It needs a predictor only where the chart asks for it."""
    if not predictors:
        return Number(float(points))
    first, *rest = predictors
    cases = [(state.condition, node_of(rest, own)) for state, own in _cases(first, points)]
    if len(cases) == 1:
        return cases[0][1]
    gap = cases.pop() if first.may_be_missing else None
    scoring = [_where(test, node) for test, node in cases if node != Number(0)]
    known = joined("+", scoring or [Number(0)])
    return call("if", *gap, known) if gap else known


def _where(condition: Node, points: Node) -> Node:
    if condition == Number(1):
        return points
    if isinstance(points, Number):
        return condition if points.value == 1 else call("*", points, condition)
    return call("if", condition, points, 0)


def _cases(one: Predictor, points: Floats) -> list[tuple[State, Floats]]:
    """Each state with its points. Neighbouring bands with the same points become one."""
    states = states_of(one)
    if (points == points[0]).all():
        return [(states[0], points[0])]
    cases: list[tuple[State, Floats]] = []
    for state, own in zip(states, points, strict=True):
        if cases and state.is_band and np.array_equal(cases[-1][1], own):
            state = _merged(cases.pop()[0], state)
        cases.append((state, own))
    return cases


def _merged(lower: State, upper: State) -> State:
    tests = [*_tests(lower, ">"), *_tests(upper, "<")]
    if not tests:
        return replace(lower, label="known", condition=Number(1))
    return replace(lower, label=band_label(tests), condition=joined("and", tests))


def _tests(band: State, side: str) -> list[Call]:
    assert isinstance(band.condition, Call)
    tests = band.condition.arguments if band.condition.operator == "and" else [band.condition]
    return [test for test in tests if isinstance(test, Call) and test.operator[0] == side]
