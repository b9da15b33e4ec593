"""A column of numbers or dates becomes evenly spaced time points, some of which may be empty."""

import re
from dataclasses import dataclass, replace
from datetime import date
from numbers import Real

import numpy as np
import pandas as pd

from prognos.data.columns import NUMBER, Categories, Column, Dates, level_name
from prognos.errors import PrognosError, Setting, bad_column, listed
from prognos.numerics.arrays import Floats, Ints

MOST_POINTS = 20_000
# Each calendar unit's code in pandas, and how many make a year.
CALENDAR = {
    "day": ("D", 365.25),
    "week": ("W", 365.25 / 7),
    "month": ("M", 12),
    "quarter": ("Q", 4),
    "year": ("Y", 1),
}
_EVERY = Setting("every")
_MONTH = re.compile(r"(1[89]|2[01])\d\d[-/]?(0[1-9]|1[0-2])")
_QUARTER = re.compile(r"(1[89]|2[01])\d\d[- ]?Q[1-4]")


@dataclass(frozen=True)
class TimeAxis:
    """The time points that have data, and the point of each row."""

    point_of_row: Ints
    positions: Ints  # steps from the first point under the intervention, negative before it
    labels: list[str]
    unit: str  # of a trend
    step: float  # between points, in that unit
    per_year: float | None  # points in a year, where the calendar is known


def read_time(column: Column, name: str, start: object, every: str | None) -> TimeAxis:
    """Numbers must be evenly spaced. Dates are grouped by `every`, or else by their spacing."""
    if isinstance(column, Categories):
        codes, rows = np.unique(column.codes, return_inverse=True)
        texts = [column.levels[code] for code in codes]
        return _calendar(_dates_of(texts, name), rows, name, start, every)
    values, rows = np.unique(np.asarray(column), return_inverse=True)
    if isinstance(column, Dates):
        return _calendar(pd.to_datetime(values, unit="D"), rows, name, start, every)
    if len(values) <= MOST_POINTS and all(_MONTH.fullmatch(level_name(time)) for time in values):
        return _calendar(_dates_of([*map(level_name, values)], name), rows, name, start, every)
    if every is not None:
        raise PrognosError(
            (_EVERY, f" groups dates, but column '{name}' holds numbers."),
            remedy="Leave it out.",
            column=name,
        )
    return _numbered(values, rows, name, start)


def _as_date(value: object) -> pd.Timestamp | None:
    """The first day of a day, month or quarter that is written year first."""
    text = level_name(value)
    if _MONTH.fullmatch(text):
        return pd.Timestamp(int(text[:4]), int(text[-2:]), 1)
    if _QUARTER.fullmatch(text):
        return pd.Timestamp(int(text[:4]), 3 * int(text[-1]) - 2, 1)
    try:
        return pd.Timestamp(date.fromisoformat(f"{text}-01-01"[:10]))
    except ValueError:
        return None


def _dates_of(texts: list[str], name: str) -> pd.DatetimeIndex:
    dates = [*map(_as_date, texts)]
    if None in dates:
        raise bad_column(
            name,
            f"has '{texts[dates.index(None)]}', which is no time.",
            remedy="Give numbers (1, 2, 3...), dates (2020-12-31), months (2020-12) or quarters "
            "(2020Q4).",
        )
    return pd.DatetimeIndex(dates)


def _calendar(
    dates: pd.DatetimeIndex, rows: Ints, name: str, start: object, every: str | None
) -> TimeAxis:
    first = _as_date(start)
    if first is None:
        raise PrognosError(
            f"Column '{name}' holds dates, so start must be one, such as 2020-12-31 or 2020-12, "
            f"not {start!r}.",
            option="start",
            column=name,
        )
    if every is None:
        days = ((dates - first) / pd.Timedelta(days=1)).to_numpy()
        intervals = np.diff(np.unique(days))
        nearest = intervals.min(initial=366)
        if nearest not in (1, 7) and nearest.is_integer() and not (intervals % nearest).any():
            return _every_so_many_days(days, rows, name, first, nearest)
        every = _spacing(nearest, name, one_row_each=len(dates) == len(rows))
    code, per_year = CALENDAR[every]
    if every == "week":  # weeks begin on the intervention's weekday
        code = f"W-{(first - pd.Timedelta(days=1)).day_name()[:3].upper()}"
    periods, opening = dates.to_period(code), first.to_period(code)
    ordinals = periods.astype("int64").to_numpy() - opening.ordinal
    if ((ordinals == 0) & (dates < first)).any() and ((ordinals == 0) & (dates >= first)).any():
        raise PrognosError(
            f"start, {first.date()}, falls inside a {every}, which would mix patients from before "
            "and after it.",
            remedy=(f"Give the first day of a {every}, or a finer ", _EVERY, "."),
            option="start",
        )
    positions, point_of_date = np.unique(ordinals, return_inverse=True)
    _check_length(positions, name)
    points = pd.PeriodIndex.from_ordinals(positions + opening.ordinal, freq=code)
    labels = [label[:10] for label in points.astype(str)]
    return TimeAxis(point_of_date[rows], positions, labels, every, 1, per_year)


def _every_so_many_days(
    days: Floats, rows: Ints, name: str, first: pd.Timestamp, step: float
) -> TimeAxis:
    """Such as fortnights, or periods of four weeks."""
    days, point_of_date = np.unique(days, return_inverse=True)
    axis = _numbered(days, point_of_date[rows], name, 0)
    labels = [str((first + pd.Timedelta(days=day)).date()) for day in days]
    return replace(axis, labels=labels, unit=f"{step:g} days", step=1, per_year=365.25 / step)


def _spacing(nearest: float, name: str, one_row_each: bool) -> str:
    """The calendar unit that suits the fewest days between two dates."""
    for unit, (_, per_year) in CALENDAR.items():
        if abs(nearest * per_year / 365.25 - 1) < 0.1 and (unit != "day" or one_row_each):
            return unit
    raise bad_column(
        name,
        "holds the dates of single patients or uneven dates.",
        remedy=("Say how to group them with ", _EVERY, f", as one of: {listed(CALENDAR)}."),
    )


def _numbered(values: Floats, rows: Ints, name: str, start: object) -> TimeAxis:
    if not (isinstance(start, Real | str) and NUMBER.fullmatch(str(start))):
        raise PrognosError(
            f"Column '{name}' holds numbers, so start must be one, not {start!r}.",
            option="start",
            column=name,
        )
    intervals = np.diff(values)
    shortest = intervals[intervals < 1.5 * intervals.min(initial=np.inf)]
    usual = float(np.median(shortest)) if len(shortest) else 1.0
    steps = np.round(intervals / usual)
    if (uneven := np.abs(intervals / usual - steps) > 0.2).any():
        at = int(uneven.argmax())
        raise PrognosError(
            f"The times in '{name}' are not evenly spaced: {values[at]:g} is followed by "
            f"{values[at + 1]:g}, but the usual step is {usual:g}.",
            remedy=("Number the time points, or give dates with ", _EVERY, "."),
            column=name,
        )
    positions = np.append(0, np.cumsum(np.minimum(steps, MOST_POINTS))).astype(int)
    _check_length(positions, name)
    step = float(np.ptp(values) / positions[-1]) if len(intervals) else 1.0
    offset = np.clip((float(str(start)) - values[0]) / step, -1, MOST_POINTS + 1)
    opening = int(np.ceil(offset - 0.2))
    labels = [f"{time:.10g}" for time in values]
    return TimeAxis(rows, positions - opening, labels, name, step, None)


def _check_length(positions: Ints, name: str) -> None:
    if positions[-1] - positions[0] >= MOST_POINTS:
        raise bad_column(
            name,
            f"spans more than {MOST_POINTS:,} time points.",
            remedy="Group the times into weeks or months.",
        )
