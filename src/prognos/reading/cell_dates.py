"""The text of cells becomes dates and durations."""

import re
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.columns import ISO, parsed_dates
from prognos.data.doubts import Doubt
from prognos.errors import PrognosError, Setting

DATE_LIKE = re.compile(r"\d{1,4}[-/. ]?(\d\d?[-/.]|[A-Za-z]{3,9}[- ]?)\d{1,4}([ T][\d:.]+)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d")
_DURATION = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_FORMATS = (
    *("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%d %B %Y"),
)
_FEWEST_SWAPPED = 8  # so many true dates all fall by the 12th once in 1,700 columns
_YEARS_AHEAD = 30  # as far as a planned visit, or the end of a long study, may lie


def as_durations(texts: list[str]) -> Any:
    """The durations, if every text is hours, minutes and seconds, as 29:30:00 is."""
    if not texts or not all(map(_DURATION.fullmatch, texts)):
        return None
    parts = np.array([text.split(":") for text in texts], dtype=float)
    return pd.to_timedelta(parts @ [3600, 60, 1], unit="s").array


def as_dates(texts: list[str], date_format: str | None, latest_year: int | None) -> Any:
    """The dates, if every text is one; a `Doubt`, if they can be read in two ways; or None.

    A sheet's true dates come as 2020-12-31, and may stand among dates that were typed as text.
    """
    if date_format is not None and (dates := _parsed(texts, date_format)) is not None:
        return _in_their_century(dates, texts, latest_year) if "%y" in date_format else dates
    if not DATE_LIKE.fullmatch(texts[0]) and not _ISO.match(texts[0]):
        return None
    if _ISO.match(texts[0]) and (dates := _parsed(texts, ISO)) is not None:
        return dates
    is_iso = np.array([bool(_ISO.match(text)) for text in texts])
    if not is_iso.any():
        return _in_evident_format(texts)
    cells = np.array(texts, dtype=object)
    true = _parsed(list(cells[is_iso]), ISO)
    typed = None if true is None else as_dates(list(cells[~is_iso]), date_format, latest_year)
    if typed is None or isinstance(typed, Doubt):
        return typed
    if len(true) >= _FEWEST_SWAPPED and true.day.max() <= 12 < typed.day.min():
        return Doubt("swapped", cells[~is_iso][0])
    merged = np.empty(len(texts), dtype="datetime64[us]")
    merged[is_iso], merged[~is_iso] = true, typed
    return pd.array(merged)


def _in_evident_format(texts: list[str]) -> Any:
    clock = ("", " %H:%M", " %H:%M:%S")[min(texts[0].count(":"), 2)]
    readings = [_parsed(texts, form + clock) for form in _FORMATS]
    first, *others = [dates for dates in readings if dates is not None] or [None]
    return first if all((dates == first).all() for dates in others) else None


def _in_their_century(dates: Any, texts: list[str], latest_year: int | None) -> Any:
    """Years of two digits are the last such years, unless another century is as likely.

    Births from 1920 to 1960 would be torn in two, and so would visits that reach into next year.
    A column that lies wholly in the coming years looks just like one of early births.
    """
    latest = latest_year or pd.Timestamp.now().year
    years = latest - (latest - dates.year) % 100
    distinct = np.unique(years)
    gaps = np.diff(distinct, append=distinct[0] + 100)
    may_lie_ahead = distinct[-1] + 100 <= latest + _YEARS_AHEAD
    if latest_year is None and (gaps.max() > gaps[-1] or may_lie_ahead):
        return Doubt("century", texts[years.argmax()])
    moved, shifts = pd.Series(dates), years - dates.year
    for shift in np.unique(shifts):
        moved[shifts == shift] += pd.DateOffset(years=int(shift))
    return moved.array


def _parsed(texts: list[str], form: str) -> Any:
    try:
        return None if parsed_dates(texts[:1], form) is None else parsed_dates(texts, form)
    except (ValueError, re.error) as error:
        problem = (Setting("date_format"), f" must be like '%d/%m/%Y': {error}.")
        raise PrognosError(problem, option="date_format") from None
