"""The text of a first study file for a table, from a survey of its columns."""

import re
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.columns import Categories, Dates, as_categories, is_missing, read_columns
from prognos.data.event_coding import code_events
from prognos.errors import PrognosError, listed
from prognos.expressions.tree import Name, to_text
from prognos.presentation.wording import printable
from prognos.results.disclosure.threshold import Threshold, inner_range, inner_ranges
from prognos.study.file import as_toml

MOST_LEVELS = 20
_IDENTIFIER = {"id", "pid", "patid", "mrn", "patient", "subject", "record", "name"}
_FOLLOW_UP = {"time", "futime", "rfstime", "followup", "follow", "fu", "survival", "t"}
_UNITS = {"years", "months", "weeks", "days"}
_OUTCOMES = ["outcome", "status", "event", "y", "died", "death", "dead", "relapse", "recurrence"]

_TEMPLATE = """\
# A prognos study. Check the parts marked CHECK, then run it with: prognos run {name}
# A line that starts with # is a comment. Remove the # from an example to use it.
version = 1

{missing}

[data.patients]
{data}
# missing_codes = {{ age = [999] }}  # values that stand for missing
# categories = ["stage"]           # numbers that are labels, not measurements

# The table has {rows:,} rows, and these columns:
{columns}

[outcome]
{outcome}

[[analysis]]
kind = "develop"
name = "model"
data = "patients"
# CHECK: keep only predictors that are known at the moment when the prediction is made.
# Write rcs(age, 3) for a curved effect, log(crp) for a transform, age * sex for an interaction.
formula = {formula}
# selection = "backward"  # drop predictors that add little
# shrink = "heuristic"    # pull the coefficients in, against overfitting

# To validate the model in other patients, name their table and add an analysis:
# [data.others]
# file = "others.csv"
#
# [[analysis]]
# kind = "validate"
# data = "others"
# model = "model"

[report]
# title = "Predicting ..."
# word = true  # also write report.docx

# What only you can say. It goes into the report, and answers items of the checklists.
[report.author]
authors = ""
objectives = ""
design = ""
setting = ""
eligibility = ""
outcome = ""
limitations = ""
funding = ""
"""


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


def starter_study(
    name: str, table: pd.DataFrame, data: dict[str, Any], outcome: dict[str, Any]
) -> str:
    """`data` and `outcome` are the keys of those tables. An outcome not given is guessed."""
    columns = [_look_at(table, column) for column in table.columns]
    guessed = not outcome
    outcome = outcome or _guess_outcome(columns)
    time = outcome.get("time", [])
    taken = [outcome.get("column"), outcome.get("status"), *([time] if guessed else time)]
    taken = [str(name).casefold() for name in taken]
    roles = [column for column in columns if column.name.casefold() in taken]
    predictors = [column for column in columns if not column.unusable and column not in roles]
    formula = " + ".join(to_text(Name(column.name)) for column in predictors)
    return _TEMPLATE.format(
        name=" ".join(printable(name).split()),
        missing=_missing([column for column in (*predictors, *roles) if column.missing_values]),
        data=_keys(data),
        rows=len(table),
        columns="\n".join(map(_column, columns)),
        outcome=_outcome(outcome, guessed, columns),
        formula=as_toml(formula),
    )


def _guess_outcome(columns: list[ColumnSurvey]) -> dict[str, Any]:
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
        codes = as_categories(column).codes
        counts = np.bincount(codes[codes >= 0], minlength=len(levels))
        rare = Threshold().is_small_group(counts)
        common = [level for level, is_rare in zip(levels, rare, strict=True) if not is_rare]
        named = listed([*common, *(["rare ones"] if rare.any() else [])], 8)
        return ColumnSurvey(name, f"{kind}: {named}", unusable, missing_values, levels, evident)
    ordered = np.sort(column[~np.isnan(column)])
    median = float(np.median(ordered)) if ordered[0] >= 0 else None
    ends = inner_range(inner_ranges(ordered), Threshold())  # the file is meant to be shared
    spread = f", nearly all from {ends[0]:.4g} to {ends[1]:.4g}" if ends else ""
    return ColumnSurvey(name, f"numbers{spread}", unusable, missing_values, median=median)


def _is_evident(column: Any, name: str) -> bool:
    try:
        code_events(column, name)
    except PrognosError:
        return False
    return True


def _missing(incomplete: list[ColumnSurvey]) -> str:
    choices = '"impute" (multiple imputation), "complete_cases" (leave those rows out) or "refuse".'
    if not incomplete:
        return _comment(f"For missing values: {choices}") + '\nmissing = "refuse"'
    names = listed(column.name for column in incomplete)
    return _comment(f"CHECK: values are missing in {names}. Choose {choices}") + (
        '\nmissing = "impute"'
    )


def _column(column: ColumnSurvey) -> str:
    missing_values = f"{column.missing_values:,} missing" if column.missing_values else ""
    unusable = f"left out: {column.unusable}" if column.unusable else ""
    about = "; ".join(filter(None, [column.description, missing_values, unusable]))
    return _comment(f"{column.name}: {about}", "#   ", "#     ")


def _outcome(keys: dict[str, Any], guessed: bool, columns: list[ColumnSurvey]) -> str:
    if not keys:
        candidates = listed(column.name for column in columns if len(column.levels) == 2)
        hint = f" These have two values: {candidates}." if candidates else ""
        lines = [_comment(f"CHECK: name the outcome, and take it out of the formula below.{hint}")]
        lines.append('column = ""\n# continuous = true  # if it is a measurement')
    else:
        lines = ["# CHECK: this is a guess from the names of the columns."] if guessed else []
        lines.append(_keys(keys))
    if "time" not in keys:
        lines.append("# For time to event, replace column by these three:")
        lines.append('# time = "years"\n# status = "status"\n# horizon = 5')
    elif guessed:
        lines.append("# The horizon is the time by which risk is predicted, in the unit of time.")
    named = (keys.get("column"), keys.get("status"))
    coded = next((column for column in columns if column.name in named), None)
    if coded and coded.levels and not coded.evident_event and "event_value" not in keys:
        lines.append(_comment(f"CHECK: say which of {listed(coded.levels)} is the event."))
        lines.append('# event_value = ""')
        if "time" in keys and len(coded.levels) > 2:
            lines.append('# competing_values = [""]  # events that rule it out')
    return "\n".join(lines)


def _keys(keys: dict[str, Any]) -> str:
    lines = []
    for key, value in keys.items():
        is_single = isinstance(value, list) and len(value) == 1
        lines.append(f"{key} = {as_toml(value[0] if is_single else value)}")
    return "\n".join(lines)


def _comment(text: str, first: str = "# ", rest: str = "# ") -> str:
    text = printable(text).replace("\x7f", " ")
    return textwrap.fill(text, 100, initial_indent=first, subsequent_indent=rest)
