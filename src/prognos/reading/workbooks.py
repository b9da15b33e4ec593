"""Spreadsheets. A sheet becomes tab-separated text, so that it is tidied as any text file is."""

import csv
import io
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

from prognos.data.columns import level_name
from prognos.errors import PrognosError, Setting, listed, suggestion
from prognos.reading.unpacking import check_zip

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_CELLS = 100_000_000  # the reader's own limit, too


def sheet_as_text(file: Path, sheet: str | int | None, mark_decimals: bool) -> str:
    """The chosen sheet, or the only one that holds a table.

    With `mark_decimals` the number 1.234 is written 1.2340, which cannot be taken for 1,234.
    """
    from python_calamine import CalamineError, CalamineWorkbook

    check_zip(file)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(file.read_bytes())) as book:
            chosen = _only_table(book, file) if sheet is None else _named(book, sheet, file)
            rows = _rows(chosen, file)
            _fill_merged(rows, chosen.merged_cell_ranges)
    except CalamineError as error:
        raise PrognosError(
            f"Cannot read {file.name} as a workbook: {error}.",
            remedy="Save the table again, without a password or stray cells far outside it.",
        ) from None
    text = io.StringIO()
    cells = ([_cell_text(cell, mark_decimals) for cell in row] for row in rows)
    csv.writer(text, delimiter="\t", quoting=csv.QUOTE_ALL).writerows(cells)
    return text.getvalue()


def _rows(sheet: Any, file: Path, most: int | None = None) -> list[list[Any]]:
    if (sheet.total_height + 1) * (sheet.total_width + 1) > MOST_CELLS:
        raise PrognosError(f"Sheet '{sheet.name}' of {file.name} has over {MOST_CELLS:,} cells.")
    return sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)


def _fill_merged(rows: list[list[Any]], ranges: Any) -> None:
    """A cell that is merged down over several rows holds its value for each."""
    for (top, left), (bottom, _) in ranges or ():
        if top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]


def _named(book: Any, sheet: str | int, file: Path) -> Any:
    names = book.sheet_names
    by_name = {str(number): name for number, name in enumerate(names, 1)} | {n: n for n in names}
    if str(sheet) not in by_name:
        raise PrognosError(
            f"{file.name} has no sheet {sheet!r}.{suggestion(sheet, names)}",
            remedy=f"Give one of these names, or its number from 1: {listed(names, 30)}.",
            option="sheet",
        )
    return book.get_sheet_by_name(by_name[str(sheet)], load_merged_cells=True)


def _only_table(book: Any, file: Path) -> Any:
    """Sheets of notes hold no table: they have one column, one row or no numbers."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [
        book.get_sheet_by_name(sheet.name, load_merged_cells=True)
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    used = [sheet for sheet in sheets if sheet.height]
    if not used:
        raise PrognosError(f"{file.name} is empty: no visible sheet holds data.")
    tables = [sheet for sheet in used if _holds_table(_rows(sheet, file, 200))] or used
    if len(tables) > 1:
        raise PrognosError(
            f"Several sheets of {file.name} hold data: {listed(repr(t.name) for t in tables)}.",
            remedy=("Say which to read, as in ", Setting("sheet", tables[0].name), "."),
            option="sheet",
        )
    return tables[0]


def _holds_table(rows: list[list[Any]]) -> bool:
    wide = [row for row in rows if sum(cell != "" for cell in row) > 1]
    numbers = any(str(cell)[:1].isdigit() for row in wide for cell in row)
    return len(wide) > 1 and (numbers or len(wide) > 100)


def _cell_text(cell: Any, mark_decimals: bool) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, float):
        text = level_name(cell)
        return text + "0" if mark_decimals and text[-4:-3] == "." else text
    if isinstance(cell, timedelta) and cell >= timedelta():
        minutes, seconds = divmod(round(cell.total_seconds(), 3), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has its text in `value`
