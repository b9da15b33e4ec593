"""What a file leaves open about a column. It is asked only if an analysis uses the column."""

from dataclasses import dataclass
from typing import Literal

from prognos.errors import PrognosError, Setting, bad_column


@dataclass(frozen=True)
class Doubt:
    """The kind of question, and a cell that raises it."""

    kind: Literal["decimal", "century", "swapped"]
    cell: str

    def refusal(self, name: str, row: int | None) -> PrognosError:
        """The question, with the options that answer it."""
        found = f"has '{self.cell}'" + (f" in row {row}" if row else "")
        remedy: tuple[str | Setting, ...]
        if self.kind == "decimal":
            problem = "and the file does not show whether that is a fraction or thousands."
            remedy = ("Read it with ", Setting("decimal", ","), " or ", Setting("decimal", "."))
        elif self.kind == "century":
            problem = "and its years of two digits do not show their century."
            example = Setting("latest_year", {name: 2005})
            remedy = ("Give the latest year that the column can hold, as in ", example)
        else:
            problem = (
                "typed as text, as are all its dates past the 12th of a month. The spreadsheet "
                "has probably swapped day and month in the others."
            )
            remedy = ("Import the dates from their source again, as text",)
        return bad_column(name, f"{found}, {problem}", remedy=(*remedy, "."), row=row)


def wrong_century(name: str) -> tuple[str | Setting, ...]:
    """The remedy for a column of dates that all come after those that they should precede."""
    example = Setting("latest_year", {name: 1999})
    return ("If its years were written with two digits, read the file with ", example, ".")
