"""Which of a column's values means which level of a model's input. It is a view of an `if`."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from nicegui import html

from prognos.app import controls
from prognos.app.controls import Binding, unsaved
from prognos.app.page import Page
from prognos.data.columns import Categories, as_categories, read_columns
from prognos.errors import PrognosError
from prognos.expressions.evaluate import Rows, level_number
from prognos.expressions.parse import parse_expression
from prognos.expressions.tree import Call, Name, Node, Text, call, to_text
from prognos.models.inputs import Input

MOST_VALUES = 12
_ANSWERS = {"yes": "Yes", "no": "No"}


class Matching(NamedTuple):
    """Values without a meaning pass unchanged, so that the model still refuses an unknown one."""

    column: str
    meanings: dict[str, str]

    def rule(self) -> str:
        """The expression for the study file."""
        column, branches = Name(self.column), list[Node]()
        for value, level in self.meanings.items():
            branches += [call("==", column, Text(value)), Text(level)]
        return to_text(call("if", *branches, column) if branches else column)


def matching_in(rule: Any) -> Matching | None:
    """None unless the rule is a column, or as `Matching` writes it."""
    with suppress(PrognosError):
        node, meanings, tested = parse_expression(rule), dict[str, str](), set[str]()
        while True:
            match node:
                case Name(column) if tested <= {column}:
                    return Matching(column, meanings)
                case Call("if", (Call("==", (Name(column), Text(value))), Text(level), node)):
                    meanings.setdefault(value, level)
                    tested.add(column)
                case _:
                    break
    return None


def level_fields(page: Page, needed: Input, source: Binding, table: str | None) -> None:
    """A menu for each value of the input's column, if it has any that the model does not know."""
    session = page.session

    def read() -> tuple[str | None, str | None]:
        matching = matching_in(source.get())
        return session.checked.versions.get(table or ""), matching and matching.column

    def compute(state: tuple[str | None, str | None]) -> dict[str, str | None]:
        data, column = session.checked.tables.get(table or ""), state[1]
        return {} if data is None or column is None else as_understood(needed, data, column)

    def draw(understood: dict[str, str | None]) -> None:
        if None in understood.values() or _meanings(source):
            with html.div().classes("meanings"):
                for value in understood:
                    _value(page, needed, source, value, understood)

    if needed.kind == "flag" or (needed.levels and not needed.any_level):
        page.computed(read, compute, draw)


def as_understood(needed: Input, data: pd.DataFrame, column: str) -> dict[str, str | None]:
    """Each of a few values, with the level that the model takes it for."""
    [values] = read_columns(data, [column]).values()
    coded = as_categories(values)
    if len(coded.levels) > MOST_VALUES:
        return {}
    each = Rows.of(
        {needed.name: Categories(np.arange(len(coded.levels)), coded.levels, coded.stored)}
    )
    understood: dict[str, str | None] = dict.fromkeys(coded.levels)
    for level in _levels(needed):
        own = f"{level_number(level):g}" if needed.kind == "flag" else level
        is_other = replace(needed, source=None, levels=(own,)).is_unknown(each)
        understood |= dict.fromkeys(np.array(coded.levels)[~is_other].tolist(), level)
    return understood


def _levels(needed: Input) -> dict[str, str]:
    if needed.kind == "flag":
        return _ANSWERS
    return {level: needed.level_label(level) for level in needed.levels}


def _meanings(source: Binding) -> dict[str, str]:
    return matching.meanings if (matching := matching_in(source.get())) else {}


def _value(
    page: Page, needed: Input, source: Binding, value: str, understood: dict[str, str | None]
) -> None:
    def get() -> str | None:
        level = _meanings(source).get(value, understood[value])
        return level if level in _levels(needed) else None

    def choose(level: str | None) -> None:
        # Every value is named, as an `if` cannot give text for some codes and numbers for others.
        meanings = understood | _meanings(source) | {value: level}
        if matching := matching_in(source.get()):
            named = {own: means or own for own, means in meanings.items()}
            source.set(Matching(matching.column, named).rule())

    name = f"Meaning of {value} for {needed.label or needed.name}"
    with html.div().classes("meaning") as line:
        html.span(f"“{value}” means")
        example = "None of these" if needed.open_levels else "Choose"
        controls.menu(page, unsaved(get, choose), name, partial(_levels, needed), example)
        page.watch(
            lambda: get() is None and not needed.open_levels,
            partial(line.props.set_bool, "data-lacking"),
        )
