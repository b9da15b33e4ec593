"""What `inspect` finds in a table, arranged by column."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from prognos.analyses.inspection.run import inspection_of
from prognos.analyses.inspection.survey import survey_columns
from prognos.presentation.sections.inspection import bins_by_column
from prognos.study.starter_outcome import guess_outcome

Record = dict[Any, Any]


@dataclass(frozen=True, eq=False)
class Survey:
    """`outcome` has the keys that the names of the columns suggest, if any."""

    rows: int
    columns: dict[str, Record]
    bins: dict[str, list[Any]]
    findings: dict[str, list[Record]]  # under "" if they concern no one column
    notes: list[str]
    outcome: dict[str, Any]

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Survey":
        """Of a table that has rows."""
        columns = list(survey_columns(table))
        found = inspection_of(table, columns)
        findings: dict[str, list[Record]] = {}
        for finding in found.tables["findings"].to_dict("records"):
            findings.setdefault(finding["column"], []).append(finding)
        described = {own["column"]: own for own in found.tables["columns"].to_dict("records")}
        notes = list(table.attrs.get("notes", ()))
        bins = bins_by_column(found)
        return cls(len(table), described, bins, findings, notes, guess_outcome(columns))

    def levels(self, column: object) -> dict[str, int]:
        """The patients with each value, if the column has few."""
        return {own.level: own.patients for own in self.bins.get(str(column), []) if own.level}
