"""A table in a file, and how to read it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import prognos as pg
from prognos.study.keys import File, Keys, Value
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


class DataSet(Keys):
    """`[data.NAME]`: the file, and the options of `read_table`."""

    file: File
    """The table: CSV, Excel, Stata, SPSS, SAS or Parquet."""
    sheet: str | int | None = None
    """Which sheet of a workbook to read, by name or number."""
    encoding: str | None = None
    """The encoding of a text file, if it is not UTF-8, UTF-16 or Windows-1252."""
    separator: str | None = None
    """What separates the values of a text file, if that is not found correctly."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a text file."""
    header_row: int | None = None
    """The row, counted from 1, that holds the names of the columns."""
    date_format: str | None = None
    """How dates are written, such as %d/%m/%Y."""
    missing_markers: list[str] | None = None
    """The texts that mark a missing value in any column, instead of NA and a full stop."""
    missing_codes: dict[str, list[Value]] | None = None
    """Values that stand for missing in a column, such as age=999,998."""
    real_codes: dict[str, list[Value]] | None = None
    """Values that look like a code for missing, but are real measurements."""
    categories: list[str] | None = None
    """Columns whose numbers are labels of categories."""
    labels: dict[str, str] | None = None
    """What to call columns in figures and tables."""

    def read(self, workspace: Workspace) -> pd.DataFrame:
        """The table."""
        from prognos.data.declarations import declare

        options = self.specified_except("file", "labels")
        table = pg.read_table(workspace.path(self.file), **options)
        return declare(table, labels=self.labels) if self.labels else table

    def read_as_written(self, workspace: Workspace) -> pd.DataFrame:
        """The same rows and columns, with each value as the text that the file has."""
        from prognos.reading.tables import read_as_written

        layout = self.specified("sheet", "encoding", "separator", "header_row")
        return read_as_written(workspace.path(self.file), **layout)
