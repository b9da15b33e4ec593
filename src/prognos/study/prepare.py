"""`kind = "prepare"`: the prepared table, saved."""

from functools import partial

from prognos.files import write_text
from prognos.study.keys import DataName
from prognos.study.predict import as_csv
from prognos.study.section import Products, Section
from prognos.study.workspace import Workspace


class PrepareSection(Section):
    """Save a table as it is once joined, recoded and cleared of excluded patients."""

    data: DataName
    """The table."""

    def file_names(self) -> list[str]:
        return ["prepared.csv"]

    def run(self, workspace: Workspace) -> Products:
        return Products(files={"prepared.csv": partial(write_text, text=self.text(workspace))})

    def text(self, workspace: Workspace) -> str:
        """The table as CSV."""
        return as_csv(workspace.table(self.data))
