"""Rules that bring a cohort's columns to shared names, levels and units, and what each changed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from prognos.data.columns import (
    NUMBER,
    Categories,
    Column,
    Columns,
    as_categories,
    is_missing,
    level_name,
)
from prognos.errors import PrognosError, listed
from prognos.expressions.evaluate import evaluate, evaluate_condition
from prognos.expressions.parse import parse_expression
from prognos.expressions.tree import Name, Node, Number, names, to_text
from prognos.numerics.arrays import Flags, Ints


@dataclass(frozen=True)
class Harmonise:
    """How to bring a cohort to the names, levels and units that the models expect.

    Args:
        columns: Makes each column from an expression, in order, as in {"age": "mat_age",
            "height": "height_m * 100", "parous": 0, "bmi": "coalesce(bmi, bmi_t2)"}.
        recode: Renames a column's values as soon as the column exists, as in
            {"ethnicity": {"Indian": "south_asian"}}. A new value of "" is missing.
        eligible: The condition that a patient must then meet.

    Example:
        >>> cohorts = {"Rotterdam": pg.datasets.rotterdam(), "Germany": pg.datasets.gbsg()}
        >>> outcome = pg.TimeToEvent("years", "status", horizon=5)
        >>> model = pg.Equation.cox("0.5 * log(count)", baseline_survival={5: 0.7}, centre=0)
        >>> rules = pg.Harmonise(columns={"count": "nodes"}, eligible="nodes > 0")
        >>> result = pg.validate_cohorts(cohorts, outcome, model, harmonise=rules, measures="auc")
        >>> result.table("cohorts")["eligible"].tolist()
        [1546, 686]
    """

    columns: Mapping[str, str | float] = field(default_factory=dict)
    recode: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)
    eligible: str | None = None

    def __post_init__(self) -> None:
        if not _maps_to(self.columns, (str, Real)):
            raise PrognosError("Give columns as {name: expression}, as in {'age': 'months / 12'}.")
        if not _maps_to(self.recode, (Mapping,)):
            raise PrognosError("Give recode as {column: {old: new}}, as in {'sex': {'M': 'male'}}.")
        if not isinstance(self.eligible, str | None):
            raise PrognosError("eligible must be a condition as text, such as 'fetuses == 1'.")

    def steps(self, known: Collection[str]) -> list["Step"]:
        """The rules in the order of their use. Names among `known` need no backticks."""
        known = [*known, *self.columns]
        steps = [Step("recode", name, Name(name), values) for name, values in self.recode.items()]
        recodes, steps = steps, [step for step in steps if step.column not in self.columns]
        for name, given in self.columns.items():
            steps.append(Step("column", name, _expression(given, known)))
            steps += [step for step in recodes if step.column == name]
        if self.eligible is not None:
            steps.append(Step("eligible", "", _expression(self.eligible, known)))
        return steps


class Step(NamedTuple):
    """One rule: a "column", a "recode", or a filter ("eligible" or "subgroup")."""

    kind: str
    column: str
    node: Node
    values: Mapping[Any, Any] | None = None

    @property
    def is_filter(self) -> bool:
        return not self.column

    def describe(self) -> str:
        """The rule as the report shows it."""
        if self.values is not None:
            renamed = self.values.items()
            pairs = (f"{old} → {new if new != '' else 'missing'}" for old, new in renamed)
            return f"{self.column}: {listed(pairs, 30)}"
        return f"{self.column or self.kind}{':' if self.is_filter else ' ='} {to_text(self.node)}"


class Change(NamedTuple):
    """What one rule did to the rows that it met."""

    rule: str
    rows: int
    filled: int = 0  # empty or absent before, and now has a value
    changed: int = 0
    emptied: int = 0
    left_out: int = 0
    note: str = ""


def subgroup_step(condition: object, known: Collection[str]) -> Step:
    """The filter that keeps a subgroup."""
    if not isinstance(condition, str):
        raise PrognosError("subgroup must be a condition as text, such as 'not parous'.")
    return Step("subgroup", "", _expression(condition, known))


def apply_step(step: Step, columns: Columns, rows: Ints) -> tuple[Columns, Ints, Change]:
    """The columns and rows after one rule. A column that is absent counts as empty."""
    empty = np.full(len(rows), np.nan)
    read = {name: columns.get(name, empty) for name in names(step.node)}
    if step.is_filter:
        keep, note = _kept(step, read, rows)
        change = Change(step.describe(), len(rows), left_out=int((~keep).sum()), note=note)
        return {name: column[keep] for name, column in columns.items()}, rows[keep], change
    after, note = evaluate(step.node, read, rows), ""
    if step.values is not None:
        after, note = _recoded(after, step.values)
    before = columns.get(step.column, empty)
    had, has = ~is_missing(before), ~is_missing(after)
    counts = (has & ~had, has & had & _differ(before, after), had & ~has)
    filled, changed, emptied = (int(flags.sum()) for flags in counts)
    change = Change(step.describe(), len(rows), filled, changed, emptied, note=note)
    return columns | {step.column: after}, rows, change


def _maps_to(given: object, kinds: tuple[type, ...]) -> bool:
    return isinstance(given, Mapping) and all(
        isinstance(name, str) and name and isinstance(expression, kinds)
        for name, expression in given.items()
    )


def _expression(given: str | float, known: Collection[str]) -> Node:
    if not isinstance(given, str):
        return Number(float(given))
    return Name(given) if given in known else parse_expression(given, known)


def _kept(step: Step, columns: Columns, rows: Ints) -> tuple[Flags, str]:
    met = evaluate_condition(step.node, columns, rows)
    unknown = np.isnan(met)
    if unknown.any() and step.kind == "eligible":
        text = to_text(step.node)
        raise PrognosError(
            f"It cannot be told for {unknown.sum():,} rows (first in row "
            f"{rows[unknown.argmax()] + 1}), as a value is missing.",
            remedy=f"Write coalesce({text}, 0) to leave them out, or coalesce({text}, 1) to keep "
            "them.",
            row=rows[unknown.argmax()] + 1,
        )
    note = f"{unknown.sum():,} of those left out are not known to be in the subgroup or outside it."
    return met == 1, note if unknown.any() else ""


def _recoded(column: Column, values: Mapping[Any, Any]) -> tuple[Column, str]:
    """Values that are not named stay as they are. If all are then numbers, so is the column."""
    old = as_categories(column)
    new = {level_name(key): _level(value) for key, value in values.items()}
    stored = list(map(level_name, old.stored or old.levels))
    levels = [
        new.get(old_level, new.get(code, old_level))
        for old_level, code in zip(old.levels, stored, strict=True)
    ]
    unseen = [key for key in new if key not in {*old.levels, *stored}]
    note = f"Not found: {listed(unseen)}." if unseen and old.levels else ""
    used = np.bincount(old.codes + 1, minlength=len(levels) + 1)[1:] > 0
    levels = [level if is_used else "" for level, is_used in zip(levels, used, strict=True)]
    places = {level: place for place, level in enumerate(dict.fromkeys(filter(None, levels)))}
    if all(map(NUMBER.fullmatch, places)):
        return np.array([*(float(level or "nan") for level in levels), np.nan])[old.codes], note
    codes = np.array([*(places.get(level, -1) for level in levels), -1], dtype=np.int32)
    return Categories(codes[old.codes], tuple(places)), note


def _level(value: object) -> str:
    if value is None or (isinstance(value, float) and np.isnan(value)):
        return ""
    return level_name(int(value) if isinstance(value, bool) else value)


def _differ(before: Column, after: Column) -> Flags:
    if not isinstance(before, Categories) and not isinstance(after, Categories):
        return np.asarray(before != after)
    first, second = as_categories(before), as_categories(after)
    place = {level: code for code, level in enumerate(second.levels)}
    same = np.array([*(place.get(level, -1) for level in first.levels), -1])
    return same[first.codes] != second.codes
