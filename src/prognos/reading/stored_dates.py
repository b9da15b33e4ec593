"""Stata, SPSS and SAS store a date as a number. Only its display format says that it is one."""

import re
from typing import Any, NamedTuple

import numpy as np

from prognos.numerics.arrays import Floats

_DAY = 86_400.0
_FIRST, _LAST = np.datetime64("0001-01-01", "us"), np.datetime64("9999-12-31", "us")
_LONGEST = 20_000 * 365 * _DAY


class _Clock(NamedTuple):
    formats: str
    seconds: float  # in one unit
    origin: str | None  # None for a duration


# In each program, the first that matches holds.
_STATA = [
    _Clock(r"%-?t[cC]([Hh]{2}|MM|SS|[:._ ]|s+|[aApP]\.?[mM]\.?)+", 0.001, None),
    _Clock(r"%-?t[cC].*", 0.001, "1960-01-01"),
    _Clock(r"%-?t?d.*", _DAY, "1960-01-01"),
]
_SPSS = [
    _Clock(r"[DM]?TIME[\d.]*", 1, None),
    _Clock(r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*", 1, "1582-10-14"),
]
_SAS = [
    _Clock(
        r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM[A-Z]*|[A-Z]{3}DFDT"
        r"|(IS|[BE])8601(D[NTXZ]|LX))[\d.]*",
        1,
        "1960-01-01",
    ),
    _Clock(r"(TIME(AMPM)?|TOD|HHMM|HOUR|MMSS|NLTIM[A-Z]*|(IS|[BE])8601(T[MXZ]|LZ))[\d.]*", 1, None),
    _Clock(
        r"(DATE|DAY|DOWNAME|JULDAY|JULIAN|MON(NAME|TH|YY)|QTRR?|WEEK(DAT[EX]|DAY|[UVW])|WORDDAT[EX]"
        r"|YEAR|YYMON|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|NLDATE[A-Z]*|MINGUO|NENGO"
        r"|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|(IS|[BE])8601DA)[\d.]*",
        _DAY,
        "1960-01-01",
    ),
]
_CLOCKS = {".dta": _STATA, ".xpt": _SAS, ".sas7bdat": _SAS}
_STATA_PERIOD = re.compile(r"%-?t([wmqh]).*")
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}


def stored_times(values: Floats, display_format: str, ending: str) -> Any:
    """The dates or durations that the numbers stand for, or None if they are plain numbers."""
    if ending != ".dta":
        display_format = display_format.upper()
    elif period := _STATA_PERIOD.fullmatch(display_format):
        values, display_format = _first_days(values, period[1]), "%td"
    for clock in _CLOCKS.get(ending, _SPSS):
        if re.fullmatch(clock.formats, display_format):
            seconds = np.clip(values * clock.seconds, -_LONGEST, _LONGEST)
            elapsed = np.round(seconds * 1e3).astype("timedelta64[ms]").astype("timedelta64[us]")
            if clock.origin is None:
                return elapsed
            # A date past the calendar's end stays a far date, which is refused if it is used.
            return np.clip(np.datetime64(clock.origin, "us") + elapsed, _FIRST, _LAST)
    return None


def _first_days(periods: Floats, kind: str) -> Floats:
    """Stata's weeks, months, quarters or half-years since 1960, as days since then."""
    months, days = (
        (periods // 52 * 12, periods % 52 * 7) if kind == "w" else (periods * _MONTHS_IN[kind], 0)
    )
    first = np.datetime64("1960-01") + np.clip(months, -1e6, 1e6).astype("timedelta64[M]")
    elapsed = first.astype("datetime64[D]") - np.datetime64("1960-01-01")
    return np.asarray(elapsed / np.timedelta64(1, "D") + days)
