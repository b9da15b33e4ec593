"""The text of cells becomes numbers, dates and missing values. One step serves all formats."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from prognos.data.columns import NUMBER, level_name
from prognos.errors import PrognosError, Setting

DEFAULT_MARKERS = ("NA", ".")
# These could be levels of a category, so they mean missing only among numbers.
_MARKERS_AMONG_NUMBERS = frozenset(["nan", "na", "n/a", "#n/a", "null", "#null!", "\\n"])
IDENTIFIER = re.compile(r"0[0-9]+|[0-9]{16,}")  # as a number it would lose digits
_DATE_LIKE = re.compile(r"\d{1,4}[-/. ]?(\d\d?[-/.]|[A-Za-z]{3,9}[- ]?)\d{1,4}([ T][\d:.]+)?")
_DATE_FORMATS = (
    *("%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%d %B %Y"),
)


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"([0-9]+|[1-9][0-9]{{0,2}}([{thousands} '’][0-9]{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}][0-9]*)?|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?")


_NUMBER_WITH = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


@dataclass(frozen=True)
class Spelling:
    """How a file writes its cells, as far as that is known."""

    decimal: str | None
    date_format: str | None
    markers: frozenset[str]
    own_markers: bool
    missing_codes: dict[str, list[Any]] = field(default_factory=dict)
    categories: frozenset[str] = frozenset()
    point_is_usual: bool = False  # whether 1.234 is a fraction, if nothing speaks against it


def is_number(text: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return any(pattern.fullmatch(_plain(text)) for pattern in _NUMBER_WITH.values())


def decimal_marks(columns: Iterable[Sequence[str]]) -> set[str]:
    """The decimal marks that some column of numbers proves: 1,5 does, but 1,500 does not."""
    fitting = (_fitting_marks([*map(_plain, filter(is_number, cells))]) for cells in columns)
    return {marks[0] for marks in fitting if len(marks) == 1}


def tidy_columns(frame: pd.DataFrame, spelling: Spelling) -> pd.DataFrame:
    """Convert each column of text that holds nothing but numbers, truth values or dates."""
    for name in frame.columns:
        if frame[name].dtype.kind != "O" or isinstance(frame[name].dtype, pd.CategoricalDtype):
            continue
        try:
            codes, distinct = pd.factorize(frame[name])
        except TypeError:
            continue  # lists and the like are refused if an analysis asks for them
        texts = [level_name(value) for value in distinct.tolist()]
        values = _converted(texts, name, spelling, frame.attrs)
        frame[name] = pd.api.extensions.take(values.array, codes, allow_fill=True)
    return frame


def _converted(
    texts: list[str], name: str, spelling: Spelling, remarks: dict[Any, Any]
) -> "pd.Series[Any]":
    """The value of each distinct text. `remarks` takes what later messages need to say."""
    declared = {"", *map(level_name, spelling.missing_codes.get(name, ()))}
    markers = spelling.markers.intersection(texts)
    known = [text for text in texts if text not in markers and text not in declared]
    if not spelling.own_markers and any(map(is_number, known[:10])):
        wider = {text for text in known if text.lower() in _MARKERS_AMONG_NUMBERS}
        if wider and all(is_number(text) for text in known if text not in wider):
            markers, known = markers | wider, [text for text in known if text not in wider]
    if markers:
        remarks.setdefault("markers_read", {})[name] = sorted(markers)
    values: Any = None
    if name not in spelling.categories:
        values = _dates(known, spelling.date_format)
        if values is None:
            values = _numbers(known, name, spelling, remarks)
        if values is None and all(text.lower() in ("true", "false") for text in known):
            values = pd.array([text.lower() == "true" for text in known], dtype="boolean")
    if values is None:
        values = pd.array(known, dtype="str")
    empty = markers | declared
    present = np.array([text not in empty for text in texts], dtype=bool)
    positions = np.where(present, present.cumsum() - 1, -1)
    return pd.Series(pd.api.extensions.take(values, positions, allow_fill=True))


def _plain(text: str) -> str:
    return text.strip() if text.isascii() else normalize("NFKC", text).replace("−", "-").strip()


def _fitting_marks(texts: Sequence[str]) -> list[str]:
    return [mark for mark, pattern in _NUMBER_WITH.items() if all(map(pattern.fullmatch, texts))]


def _numbers(texts: list[str], name: str, spelling: Spelling, remarks: dict[Any, Any]) -> Any:
    if not all(map(is_number, texts[:10])) or any(map(IDENTIFIER.fullmatch, texts)):
        return None
    texts = list(map(_plain, texts))
    marks = _fitting_marks(texts)
    if not marks:
        return None
    doubtful = next((text for text in texts if "," in text or "." in text), None)
    if len(marks) == 1 or doubtful is None:
        mark = marks[0]
    elif spelling.decimal:
        mark = spelling.decimal
    elif spelling.point_is_usual and all(map(NUMBER.fullmatch, texts)):
        mark = "."
    else:
        remarks.setdefault("doubts", {})[name] = doubtful  # refused only if the column is used
        return None
    table = str.maketrans({**dict.fromkeys(",. '’"), mark: "."})
    numbers = np.array([float(text.translate(table)) for text in texts])
    whole = len(numbers) and (np.abs(numbers) < 1e15).all() and (numbers % 1 == 0).all()
    return numbers.astype(np.int64) if whole else numbers


def _dates(texts: list[str], date_format: str | None) -> Any:
    """The dates, if every text is one and the order of day and month is beyond doubt."""
    if not texts or is_number(texts[0]):
        return None
    if date_format is not None and (dates := _parsed(texts, date_format)) is not None:
        return dates
    if not _DATE_LIKE.fullmatch(texts[0]):
        return None
    if re.match(r"\d{4}-\d\d-\d\d", texts[0]):
        return _parsed(texts, "ISO8601")
    clock = ("", " %H:%M", " %H:%M:%S")[min(texts[0].count(":"), 2)]
    readings = [_parsed(texts, form + clock) for form in _DATE_FORMATS]
    first, *others = [dates for dates in readings if dates is not None] or [None]
    return first if all((dates == first).all() for dates in others) else None


def _parsed(texts: list[str], form: str) -> Any:
    for tried in (texts[:1], texts):
        try:
            dates = pd.to_datetime(tried, format=form, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            problem = (Setting("date_format"), f" must be like '%d/%m/%Y': {error}.")
            raise PrognosError(problem, option="date_format") from None
        if dates.hasnans:
            return None
    return dates.tz_localize(None).array
