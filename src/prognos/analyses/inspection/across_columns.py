"""What looks wrong between rows or columns: copies, repeated patients and dates out of order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from prognos.analyses.inspection.finding import Finding
from prognos.analyses.inspection.in_columns import are_impossible
from prognos.analyses.inspection.survey import ColumnSurvey
from prognos.expressions.tree import Name, Text, call, to_text
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.preparation.identifiers import id_keys

_MOST_DATES = 20  # every pair of them is compared
_MOST_OUT_OF_ORDER = 0.05  # a greater share suggests that the two have no fixed order
_VISIT_WORDS = {"visit", "event", "admission", "episode", "wave", "instance", "encounter"}


def table_findings(columns: Sequence[ColumnSurvey]) -> Iterator[Finding]:
    """Those about whole rows come first."""
    copies, id = _copies(columns), _patient_id(columns)
    if id is not None:
        yield from _repeats(id, copies, columns)
    elif copies.any() and _expected_copies(columns) < 0.01:
        advice = "If they are the same patients, delete them in the file. No column of IDs tells."
        problem = "Some rows are exact copies of an earlier one."
        yield Finding("duplicate_rows", "", problem, advice, np.flatnonzero(copies))
    for name, count in Counter(column.name for column in columns).items():
        if count > 1:
            yield Finding("repeated_name", name, "Several columns have this name.", "Rename them.")
    dates = [column for column in columns if column.type == "dates"]
    yield from _out_of_order(dates[:_MOST_DATES])


def _patient_id(columns: Sequence[ColumnSurvey]) -> ColumnSurvey | None:
    named = [column for column in columns if column.names_patients]
    numbering = [
        column
        for column in columns
        if column.type == "identifier" and len(column.values) > len(column.codes) / 2
    ]
    return next(iter([*named, *numbering]), None)


def _copies(columns: Sequence[ColumnSurvey]) -> Flags:
    """The rows that equal an earlier one. A row drops out as soon as it has no like."""
    rows = np.arange(len(columns[0].codes))
    copies, alike = np.zeros(len(rows), dtype=bool), np.zeros(len(rows), dtype=np.int64)
    for column in columns:
        alike = pd.factorize(alike * (len(column.values) + 1) + column.codes[rows] + 1)[0]
        shared = np.bincount(alike)[alike] > 1
        rows, alike = rows[shared], alike[shared]
        if not len(rows):
            break
    copies[rows[pd.Index(alike).duplicated()]] = True
    return copies


def _expected_copies(columns: Sequence[ColumnSurvey]) -> float:
    """How many pairs of different patients would agree in every column by chance."""
    size = len(columns[0].codes)
    agreeing = [
        np.sum((np.append(column.counts, column.missing) / size) ** 2) for column in columns
    ]
    return float(size**2 / 2 * np.prod(agreeing))


def _repeats(id: ColumnSurvey, copies: Flags, columns: Sequence[ColumnSurvey]) -> Iterator[Finding]:
    patient = np.append(pd.factorize(id_keys(pd.Series(id.values)))[0], -1)[id.codes]
    if (empty := patient < 0).any():
        problem = "Some rows have no ID."
        advice = "Fill them in, or delete those rows, before naming it as id."
        yield Finding("empty_id", id.name, problem, advice, np.flatnonzero(empty))
    if copies.any():
        yield Finding(
            "duplicate_rows",
            id.name,
            "Some rows are exact copies of an earlier one.",
            "Name the column of IDs, and copies are dropped.",
            np.flatnonzero(copies),
            mend={} if empty.any() else {"id": id.name},
        )
    rows = np.flatnonzero(~copies & ~empty)
    rows = rows[np.bincount(patient[rows])[patient[rows]] > 1]
    if len(rows):
        order, rarest = _order_of_visits(patient[rows], rows, columns)
        advice = "An analysis takes each row as another patient. Keep one row for each"
        unordered = ", with id and first_by. No column was found that puts them in order."
        yield Finding(
            "repeated_id",
            id.name,
            "Some IDs are repeated in rows that differ.",
            advice + (", such as the first." if order else unordered),
            rows,
            mend={"id": id.name, "first_by": order} if order and not empty.any() else {},
            is_guess=True,
            rarest=rarest,
        )


def _order_of_visits(
    patient: Ints, rows: Ints, columns: Sequence[ColumnSurvey]
) -> tuple[str, int | None]:
    """A date, or else a visit, by which each patient has one first row; and `Finding.rarest`."""

    def has_one_first(values: Floats) -> bool:
        first = pd.Series(values).groupby(patient).transform("min").to_numpy()
        return not np.isnan(values).any() and pd.Index(patient[values == first]).is_unique

    dates = [column for column in columns if column.type == "dates"]
    visits = [column for column in columns if _VISIT_WORDS & set(column.words)]
    for column in (*dates[:_MOST_DATES], *visits):
        if has_one_first(column.by_row()[rows]):
            return to_text(Name(column.name)), None
        first = column.codes[rows[0]]
        codes = column.codes[rows]
        if (
            column.type == "categories"
            and codes.min() >= 0
            and has_one_first(1.0 * (codes != first))
        ):
            later = call("!=", Name(column.name), Text(column.texts[first]))
            return to_text(later), int(column.counts[first])
    return "", None


def _out_of_order(dates: Sequence[ColumnSurvey]) -> Iterator[Finding]:
    """Against a date that everyone has, unless it is the last contact: events may follow that."""
    days = {
        column.name: np.where(
            np.append(are_impossible(column), True)[column.codes], np.nan, np.floor(column.by_row())
        )
        for column in dates
    }
    reported = np.zeros(len(dates[0].codes) if dates else 0, dtype=bool)
    for earlier, later in permutations(dates, 2):
        if earlier.missing or "last" in earlier.words:
            continue
        gaps = days[later.name] - days[earlier.name]
        wrong = (gaps < 0) & ~reported
        if wrong.any() and (gaps < 0).sum() <= _MOST_OUT_OF_ORDER * (gaps > 0).sum():
            reported |= wrong
            condition = call("coalesce", call("<", Name(later.name), Name(earlier.name)), 0)
            yield Finding(
                "dates_out_of_order",
                later.name,
                f"It nearly always follows {earlier.name}, but in some rows comes before it.",
                "Correct the dates in the file if you can. Otherwise leave those patients out.",
                np.flatnonzero(wrong),
                mend={"exclude": {f"{later.name} before {earlier.name}": to_text(condition)}},
                is_guess=True,
            )
