"""Arithmetic on dates, which are held as days since 1970."""

import numpy as np
import pandas as pd

from prognos.data.columns import Categories, Column, Dates, is_missing
from prognos.errors import PrognosError, Setting, bad_column
from prognos.numerics.arrays import Floats

DAYS_IN = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
MONTHS_IN = {"months": 1, "years": 12}


def dates_in(column: Column, name: str) -> Floats:
    """The column's dates. One that is empty throughout has no type, and passes."""
    if isinstance(column, Dates):
        return np.asarray(column)
    if is_missing(column).all():
        return np.full(len(column), np.nan)
    advice = "Write them as 2020-12-31, or read the file with a format such as "
    example = f" such as '{column.levels[0]}'" if isinstance(column, Categories) else ""
    raise bad_column(
        name,
        f"must hold dates, but its values{example} are not dates, or it is unclear whether "
        "the day or the month comes first.",
        remedy=(advice, Setting("date_format", "%d/%m/%Y"), "."),
    )


def day_of(text: str) -> float:
    """The day that text such as 2020-12-31 names."""
    date = pd.to_datetime(pd.Series([text]), format="%Y-%m-%d", errors="coerce")
    if date.hasnans:
        raise PrognosError(f"'{text}' is not a date.", remedy="Write it as 2020-12-31.")
    return float(date.to_numpy().astype("datetime64[D]").astype(np.int64)[0])


def date_text(day: float) -> str:
    """Such as 2020-12-31."""
    return str(np.datetime64(int(np.floor(day)), "D"))


def month_number(days: Floats) -> Floats:
    """The calendar month of each date, counted from January 1970."""
    months = np.floor(np.nan_to_num(days)).astype("datetime64[D]").astype("datetime64[M]")
    return np.where(np.isnan(days), np.nan, months.astype(np.int64))


def months_after(days: Floats, months: Floats | float) -> Floats:
    """The same day so many months on. If that month lacks the day, the first of the next."""
    month = month_number(days)
    day_of_month = np.floor(days) - _first_day(month)
    later = _first_day(month + months) + day_of_month
    return np.minimum(later, _first_day(month + months + 1))


def periods_between(start: Floats, end: Floats, months: int) -> Floats:
    """Periods of so many calendar months, with a fraction: a whole number on each anniversary."""
    end = np.floor(end)
    whole = np.floor((month_number(end) - month_number(start)) / months)
    whole = np.where(months_after(start, whole * months) > end, whole - 1, whole)
    last, following = (months_after(start, count * months) for count in (whole, whole + 1))
    return np.asarray(whole + (end - last) / (following - last))


def _first_day(months: Floats) -> Floats:
    days = np.nan_to_num(months).astype("datetime64[M]").astype("datetime64[D]")
    return np.where(np.isnan(months), np.nan, days.astype(np.int64))
