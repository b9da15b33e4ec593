"""`[report]`: what is written to the output folder."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from prognos.study.keys import Keys


def _topic(name: str) -> str:
    from prognos.presentation.manuscript.author import author_statements

    author_statements({name: ""})
    return name


class ReportKeys(Keys):
    """The report's title, its formats and what only the author can say."""

    title: str | None = None
    """The report's title."""
    word: bool | None = None
    """Also write the report as report.docx."""
    figures: list[Literal["svg", "png", "pdf"]] = ["svg", "png"]  # noqa: RUF012
    """The formats of the files in figures/. A png has 300 dpi."""
    checklists: bool = True
    """Whether the report ends with the reporting checklists."""
    author: dict[Annotated[str, AfterValidator(_topic)], str] | None = None
    """The author's own text by topic, which also answers items of the checklists."""

    def options(self) -> dict[str, Any]:
        """The keyword arguments of `report`."""
        return self.specified("title", "author", "checklists")
