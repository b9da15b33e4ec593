"""What one column holds, read without refusing anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from prognos.data.columns import LIMIT, NUMBER, STAGE, as_text, as_typed, level_name
from prognos.data.missing_values import check_missing_codes
from prognos.errors import PrognosError
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.preparation.identifiers import named_as_identifier, names_a_patient, words_of
from prognos.reading.cell_dates import DATE_LIKE
from prognos.reading.cell_text import is_number

ColumnType = Literal["numbers", "dates", "categories", "text", "identifier", "empty"]

MOST_LEVELS = 20
_MOST_CODES = 12
_TEXTS_TRIED = 200  # before a pattern is tried on every text of a column


@dataclass(frozen=True, eq=False)
class ColumnSurvey:
    """A column as its distinct values, so that a million rows cost little more than a few.

    `numbers` has what each value measures, or NaN. A date is in days since 1970.
    """

    name: str
    type: ColumnType
    codes: Ints  # each row's position among the values; -1 is missing
    values: Any
    numbers: Floats
    missing_codes: tuple[float, ...] = ()  # numbers that seem to stand for missing

    @cached_property
    def counts(self) -> Ints:
        """The rows that have each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    @cached_property
    def texts(self) -> list[str]:
        """Each value as it is spelled."""
        return [level_name(value) for value in self.values.tolist()]

    @cached_property
    def measured(self) -> tuple[Floats, Ints]:
        """The distinct numbers in rising order, without missing codes, and the rows with each."""
        known = np.flatnonzero(np.isfinite(self.numbers))
        known = known[~np.isin(self.numbers[known], self.missing_codes)]
        known = known[np.argsort(self.numbers[known])]
        return self.numbers[known], self.counts[known]

    @property
    def missing(self) -> int:
        """The rows without a value."""
        return len(self.codes) - int(self.counts.sum())

    @property
    def words(self) -> list[str]:
        """The words of its name."""
        return words_of(self.name)

    @property
    def names_patients(self) -> bool:
        """Whether it identifies patients by its name, and not their hospital or their visit."""
        return self.type == "identifier" and names_a_patient(self.words)

    def by_row(self) -> Floats:
        """Each row's number."""
        return np.append(self.numbers, np.nan)[self.codes]

    def rows_with(self, values: Flags) -> Ints:
        """The positions of the rows that have any of the flagged values."""
        return np.flatnonzero(np.append(values, False)[self.codes])


def survey_columns(frame: pd.DataFrame) -> Iterator[ColumnSurvey]:
    """Each column in turn."""
    declared, bare = frame.attrs, frame.copy(deep=False)
    bare.attrs = {}  # pandas would copy them for every column
    for name, series in bare.items():
        yield _survey(str(name), series, declared)


def _survey(name: str, series: "pd.Series[Any]", declared: Mapping[Any, Any]) -> ColumnSurvey:
    try:
        codes, values = pd.factorize(series)
    except TypeError:  # lists and the like
        codes, values = pd.factorize(as_text(series))
    kind = series.dtype.kind
    if kind == "O" and (blank := np.asarray(values.astype("str").str.strip() == "")).any():
        codes, values = (
            np.append(np.where(blank, -1, (~blank).cumsum() - 1), -1)[codes],
            values[~blank],
        )
    column = ColumnSurvey(name, "categories", codes, values, np.full(len(values), np.nan))
    if not len(values):
        return replace(column, type="empty")
    if kind == "M":
        column = replace(column, type="dates", numbers=_days(values))
    elif kind == "m":
        column = replace(column, type="numbers", numbers=values.to_numpy() / np.timedelta64(1, "D"))
    elif kind in "iuf":
        numbers = values.to_numpy(dtype=float)
        numbers = as_typed(numbers) if series.dtype == "f4" else numbers
        column = replace(column, type="numbers", numbers=numbers)
    elif kind == "O" and not isinstance(series.dtype, pd.CategoricalDtype):
        column = _read_text(column)
    if _is_identifier(column):
        return replace(column, type="identifier")
    if column.type == "numbers":
        real = declared.get("real_codes", {}).get(name, ())
        labelled = {code for code, _ in declared.get("labelled_codes", {}).get(name, ())}
        labelled = labelled.intersection(column.numbers).difference(real) if labelled else labelled
        found = sorted({*labelled, *_missing_codes(column, real)})
        return replace(column, missing_codes=tuple(map(float, found)))
    if column.type == "categories" and len(values) > max(MOST_LEVELS, column.counts.sum() / 5):
        return replace(column, type="text")
    return column


def _days(dates: Any) -> Floats:
    seconds = pd.DatetimeIndex(dates).tz_localize(None).to_numpy().astype("datetime64[s]")
    return np.asarray(seconds.astype(np.int64) / 86_400)


def _read_text(column: ColumnSurvey) -> ColumnSurvey:
    """Text is numbers or dates if most of its rows are, or most of its values."""
    tried = [level_name(value) for value in column.values[:_TEXTS_TRIED].tolist()]

    def is_mostly(fits: list[bool]) -> bool:
        return bool(max(np.mean(fits), np.average(fits, weights=column.counts[: len(fits)])) >= 0.5)

    if is_mostly([bool(DATE_LIKE.fullmatch(text)) and not is_number(text) for text in tried]):
        dates = pd.to_datetime(column.texts, format="ISO8601", errors="coerce", utc=True)
        return replace(column, type="dates", numbers=np.where(dates.isna(), np.nan, _days(dates)))
    are_numbers = all(map(NUMBER.fullmatch, tried))
    if not are_numbers and all(map(STAGE.fullmatch, tried)):
        return column  # stages or bands, such as 1, 2, 3a or 0, 1-3, 4+
    if is_mostly([is_number(text) or bool(LIMIT.fullmatch(text)) for text in tried]):
        numbers = [float(text) if NUMBER.fullmatch(text) else np.nan for text in column.texts]
        return replace(column, type="numbers", numbers=np.array(numbers))
    return column


def _is_identifier(column: ColumnSurvey) -> bool:
    """By its name, or as whole numbers that count the rows or are all of one great length."""
    words, distinct, filled = column.words, len(column.values), int(column.counts.sum())
    if column.type == "dates":
        return False
    numbers = column.numbers[np.isfinite(column.numbers)]
    if (numbers % 1).any():
        return False
    if (is_named := named_as_identifier(words, distinct, filled)) is not None:
        return is_named
    if len(numbers) < max(MOST_LEVELS, 0.95 * filled):
        return False
    lowest, highest = numbers.min(), numbers.max()
    counts_rows = highest - lowest < 1.2 * len(numbers)
    return bool(counts_rows or (lowest >= 1e5 and highest < 10 * lowest and (numbers % 10).any()))


def _missing_codes(column: ColumnSurvey, real: Any) -> list[float]:
    """Those that an analysis would refuse, one after the other."""
    values, found = column.by_row(), list[float]()
    values[np.isinf(values)] = np.nan
    while len(found) < _MOST_CODES and not np.isnan(values).all():
        try:
            lowest, highest = float(np.nanmin(values)), float(np.nanmax(values))
            check_missing_codes(values, column.name, lowest, highest, real)
        except PrognosError as error:
            assert error.row is not None
            found.append(float(values[error.row - 1]))
            values[values == found[-1]] = np.nan
        else:
            break
    return found
