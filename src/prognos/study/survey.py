"""What a table's columns look like, and which of them are likely to be the outcome."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.columns import Categories, Dates, as_categories, is_missing, read_columns
from prognos.data.outcomes import code_events
from prognos.errors import PrognosError, listed

MOST_LEVELS = 20
_IDENTIFIER = {"id", "pid", "patid", "mrn", "patient", "subject", "record", "name"}
_FOLLOW_UP = {"time", "futime", "rfstime", "followup", "follow", "fu", "survival", "t"}
_UNITS = {"years", "months", "weeks", "days"}
_OUTCOMES = ["outcome", "status", "event", "y", "died", "death", "dead", "relapse", "recurrence"]


@dataclass(frozen=True)
class ColumnSurvey:
    """One column. `unusable` is the reason why it cannot be a predictor, if there is one."""

    name: str
    description: str = ""
    unusable: str = ""
    missing_values: int = 0
    levels: tuple[str, ...] = ()  # where there are few
    evident_event: bool = False
    median: float | None = None  # of a measurement that could be a length of time

    @property
    def words(self) -> list[str]:
        """The words of its name."""
        return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())


def survey(table: pd.DataFrame) -> list[ColumnSurvey]:
    """Each column, in order."""
    return [_look_at(table, name) for name in table.columns]


def guess_outcome(columns: list[ColumnSurvey]) -> dict[str, Any]:
    """The keys of `[outcome]` that the names suggest; none if they suggest nothing."""
    few = [column for column in columns if 2 <= len(column.levels) <= 3]
    named = [column for word in _OUTCOMES for column in few if word in column.words]
    if not named:
        return {}
    for column in columns:
        words = set(column.words)
        if column.median and (words & _FOLLOW_UP or (words and words <= _UNITS)):
            horizon = float(f"{column.median:.1g}")
            return {"time": column.name, "status": named[0].name, "horizon": horizon}
    return {"column": named[0].name}


def _look_at(table: pd.DataFrame, name: str) -> ColumnSurvey:
    try:
        column = read_columns(table, [name])[name]
    except PrognosError as error:
        return ColumnSurvey(name, unusable=str(error))
    missing_values = int(is_missing(column).sum())
    if isinstance(column, Dates):
        return ColumnSurvey(name, unusable="dates")
    distinct = table[name].nunique()
    if distinct < 2:
        return ColumnSurvey(name, unusable="it does not vary")
    is_text = isinstance(column, Categories)
    identifies = set(ColumnSurvey(name).words) & _IDENTIFIER and distinct > max(len(table) // 2, 3)
    if identifies or (is_text and distinct > MOST_LEVELS):
        return ColumnSurvey(name, unusable=f"{distinct:,} different values, like an identifier")
    unusable = "over half of it is missing" if missing_values > len(table) / 2 else ""
    if isinstance(column, Categories) or distinct <= 3:
        levels = as_categories(column).levels
        kind = "categories" if is_text else "numbers"
        evident = _is_evident(column, name)
        return ColumnSurvey(
            name, f"{kind}: {listed(levels, 8)}", unusable, missing_values, levels, evident
        )
    lowest, highest = np.nanmin(column), np.nanmax(column)
    median = float(np.nanmedian(column)) if lowest >= 0 else None
    return ColumnSurvey(
        name, f"numbers from {lowest:.4g} to {highest:.4g}", unusable, missing_values, median=median
    )


def _is_evident(column: Any, name: str) -> bool:
    try:
        code_events(column, name)
    except PrognosError:
        return False
    return True
