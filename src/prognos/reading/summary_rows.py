"""Sums, means and the like below a table, known by their arithmetic and not by their label."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from prognos.data.columns import NUMBER
from prognos.numerics.arrays import Floats
from prognos.reading.cell_text import is_number
from prognos.reading.layout import TextRow, filled

_MOST_ROWS, _MOST_COLUMNS = 12, 40
# No patient's values equal the first few by chance. They often equal the others.
_TELLING: list[Callable[[Floats], float]] = [np.sum, np.mean, np.std, lambda x: x.std(ddof=1)]
_OTHERS: list[Callable[[Floats], float]] = [np.median, np.min, np.max, len]


class ColumnHabits:
    """What the cells of one column are like, among rows that are surely patients."""

    def __init__(self, cells: list[str]) -> None:
        self.known = set(cells) - {""}
        self.always_filled = "" not in cells
        numbers = np.array([_number(cell) for cell in self.known])
        numbers = numbers[~np.isnan(numbers)]
        self.numeric = len(numbers) > len(self.known) / 2
        self.whole = bool((numbers % 1 == 0).all())
        self.largest = float(np.abs(numbers).max(initial=0))
        self.has_digits = bool(self.known) and all(map(_has_digit, self.known))
        self.has_levels = 0 < len(self.known) <= len(cells) / 2

    def is_label(self, cell: str) -> bool:
        """Whether a cell is a word that has no place in the column."""
        is_word = bool(cell) and cell not in self.known and not _has_digit(cell)
        return is_word and (self.has_digits or (self.has_levels and not self.numeric))

    def is_odd(self, cell: str) -> bool:
        """Whether a cell breaks a habit."""
        if not cell:
            return self.always_filled
        if self.numeric and not np.isnan(number := _number(cell)):
            return (self.whole and number % 1 != 0) or abs(number) > 2 * self.largest
        return self.is_label(cell)


class LastRows:
    """The rows at the foot of a table that are unlike its first rows."""

    def __init__(self, first_rows: Sequence[TextRow], last_rows: Sequence[TextRow], width: int):
        width = min(width, _MOST_COLUMNS)
        self._first_rows = [_cells(row, width) for row in first_rows[:200] if filled(row)]
        self._rows = [_cells(row, width) for row in last_rows]
        self._used = [index for index, row in enumerate(last_rows) if filled(row)]

    def set_apart(self, size: int) -> bool:
        """Whether the last `size` rows stand below an empty row, as the rows above them do not."""
        above = self._used[:-size][-3:]
        return bool(above) and above[-1] - above[0] < 3 and self._used[-size] > above[-1] + 1

    def shown(self, size: int) -> list[TextRow]:
        """The last `size` rows."""
        return [self._rows[index] for index in self._used[len(self._used) - size :]]

    def count_summaries(self, patients: int, read: Callable[[list[int]], pd.DataFrame]) -> int:
        """How many of the rows summarise those above. `read` gives whole columns, as text."""
        numbers: dict[int, Floats] = {}
        for size, habits in self._odd_blocks(patients):
            numeric = [place for place, habit in enumerate(habits) if habit.numeric]
            if unread := [place for place in numeric if place not in numbers]:
                table = read(unread)
                numbers |= {place: _numbers(table[place]) for place in unread}
            above = {place: numbers[place][:-size] for place in numeric}
            rows = self.shown(size)
            telling = [_equals(row, above, _TELLING, precisely=True) for row in rows]
            if (any(telling) or self.set_apart(size)) and all(
                sure or (_is_labelled(row, habits) and _equals(row, above, _TELLING + _OTHERS))
                for row, sure in zip(rows, telling, strict=True)
            ):
                return size
        return 0

    def count_strangers(self, patients: int) -> int:
        """How many rows stand below an empty row, and look like summaries that are out of date."""
        for size, habits in self._odd_blocks(patients):
            if self.set_apart(size) and all(_is_stranger(row, habits) for row in self.shown(size)):
                return size
        return 0

    def _odd_blocks(self, patients: int) -> list[tuple[int, list[ColumnHabits]]]:
        """Each number of last rows that are all odd or set apart, the largest first."""
        blocks, known = [], {}
        for size in range(min(_MOST_ROWS, len(self._used), patients - 3), 0, -1):
            sure = min(patients - size, len(self._first_rows))
            if sure not in known:
                # In a sorted file the first rows show only the smallest values.
                late = self._used[:-_MOST_ROWS] if patients > sure + len(self._used) else []
                rows = [*self._first_rows[:sure], *(self._rows[index] for index in late)]
                columns = zip(*rows, strict=True)
                known[sure] = [ColumnHabits(list(cells)) for cells in columns]
            habits = known[sure]
            odd = (_is_odd(row, habits) for row in self.shown(size))
            if habits and (self.set_apart(size) or all(odd)):
                blocks.append((size, habits))
        return blocks


def _cells(row: TextRow, width: int) -> TextRow:
    return [cell.strip() for cell in row[:width]] + [""] * (width - len(row))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _digits(cell: str) -> str:
    """A number without marks of thousands, where it is plain which those are."""
    if NUMBER.fullmatch(cell) or not is_number(cell):
        return cell
    mark = max(",.", key=cell.rfind)
    mark = mark if cell.count(mark) == 1 else ""
    return "".join("." if sign == mark else sign * (sign in "-0123456789") for sign in cell)


def _number(cell: str) -> float:
    digits = _digits(cell)
    return float(digits) if NUMBER.fullmatch(digits) else np.nan


def _numbers(cells: "pd.Series[str]") -> Floats:
    codes, distinct = pd.factorize(cells)
    numbers = np.array(pd.to_numeric(pd.Series(distinct), errors="coerce"), dtype=float)
    unread = np.isnan(numbers)
    numbers[unread] = [_number(cell.strip()) for cell in distinct[unread].tolist()]
    return np.append(numbers, np.nan)[codes]


def _is_labelled(row: TextRow, habits: list[ColumnHabits]) -> bool:
    return any(map(ColumnHabits.is_label, habits, row))


def _is_stranger(row: TextRow, habits: list[ColumnHabits]) -> bool:
    """Whether a word stands under IDs or numbers, or most numbers dwarf those of the patients."""
    dwarfs = [
        abs(_number(cell)) > 3 * habit.largest
        for cell, habit in zip(row, habits, strict=True)
        if habit.numeric and cell
    ]
    return (habits[0].has_digits and habits[0].is_label(row[0])) or sum(dwarfs) > len(dwarfs) / 2


def _is_odd(row: TextRow, habits: list[ColumnHabits]) -> bool:
    """One strange number or empty cell is a patient's right. It is no cause to add up a file."""
    odd = list(map(ColumnHabits.is_odd, habits, row))
    words = [flag for flag, habit in zip(odd, habits, strict=True) if not habit.numeric]
    lacks_words = bool(words) and all(words)
    lacks_id = odd[0] and not row[0]
    return lacks_id or lacks_words or sum(odd) >= len(odd) / 3 or _is_labelled(row, habits)


def _equals(
    row: TextRow,
    above: dict[int, Floats],
    statistics: list[Callable[[Floats], float]],
    precisely: bool = False,
) -> bool:
    """Whether most of a row's numbers are statistics of their columns, to the digits shown.

    `precisely` asks also for one that a patient would not hit by chance.
    """
    agree, is_precise = [], False
    for place, column in above.items():
        number, values = _number(row[place]), column[~np.isnan(column)]
        if not abs(number) < 1e30 or len(values) < 2 or np.abs(values).max() > 1e30:
            continue
        fraction = _digits(row[place]).partition(".")[2]
        rounding = max(0.5001 * 10.0 ** -len(fraction), 1e-9 * abs(number))
        agree.append(any(abs(statistic(values) - number) <= rounding for statistic in statistics))
        is_finer = number % 1 != 0 and bool((np.round(values, len(fraction) - 1) == values).all())
        is_beyond = abs(number) > 1.5 * np.abs(values).max()
        is_precise |= agree[-1] and (is_finer or is_beyond)
    # Several columns that all agree are no chance either, unless they hold small whole numbers.
    is_precise |= all(agree) and sum(_number(row[place]) % 1 > 0 for place in above) >= 3
    return sum(agree) > len(agree) / 2 and (is_precise or not precisely)
