"""`kind = "export"`: a model as a points score, nomogram, calculator, query, workbook or text."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

import prognos as pg
from prognos.errors import PrognosError, Setting
from prognos.files import write_bytes
from prognos.options.declaration import Argument, arguments_named
from prognos.options.models import USUAL_DIALECT, USUAL_ROWS, USUAL_TABLE, Points
from prognos.presentation.exports.kinds import OPTIONS, WORDS_AND_LIMITS, usual_name
from prognos.study.applied_model import MODEL_HELP, InputColumns, InputUnits
from prognos.study.keys import DataName, ModelName
from prognos.study.missing import MissingKeys
from prognos.study.outcome import OutcomeKeys
from prognos.study.section import Products, Section, Writer
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    from prognos.results.result import Result

ExportKind = Literal["points", "nomogram", "calculator", "sql", "xlsx", "equation"]


def _with_its_kinds(name: str) -> Argument:
    """An option of `points`, whose help begins with the kinds of export that take it."""
    (argument,) = arguments_named(Points, name)
    kinds = ", ".join(kind for kind, names in OPTIONS.items() if name in names)
    text = f"{kinds.capitalize()}: {argument.option.help[0].lower()}{argument.option.help[1:]}"
    return replace(argument, option=replace(argument.option, help=text))


class ExportSection(Section):
    """Turn a model into something to use at the bedside."""

    PARTS = (MissingKeys,)
    ARGUMENTS = (
        *map(_with_its_kinds, OPTIONS["points"]),
        *arguments_named(Points, "weights cluster seed min_cell"),
    )

    model: ModelName = Field(description=MODEL_HELP)
    to: list[ExportKind] = Field(min_length=1)
    """What to make: one or several."""
    columns: InputColumns = None
    units: InputUnits = None
    title: str | None = None
    """The model's name, as a calculator or chart shows it."""
    disease: str | None = None
    """The disease that the model is for."""
    population: str | None = None
    """The patients that the model is for."""
    predicts: str | None = None
    """The outcome, in words."""
    possible: dict[str, list[float] | str] | None = None
    """For a number, the lowest and the highest value that get a prediction."""
    kinds: dict[str, str] | None = None
    """For a number, whether it is a measurement, count, yes_no or date."""
    fill_in: bool | None = None
    """Calculator, sql, xlsx: fill in missing inputs by the model's own rule."""
    dialect: Literal[
        "sqlite", "duckdb", "postgresql", "sqlserver", "oracle", "bigquery", "snowflake", "spark"
    ] = USUAL_DIALECT
    """Sql: the database."""
    table: str = USUAL_TABLE
    """Sql: the table of patients."""
    keep: list[str] | None = None
    """Sql: further columns to return, such as the patient's number."""
    exact_names: bool | None = None
    """Sql: the table and its columns were named in quotes, so their letter case counts."""
    rows: int = USUAL_ROWS
    """Xlsx: how many patients the table has room for."""
    data: DataName | None = None
    """Points: a table of patients in which to measure the loss against the full equation."""
    outcome: OutcomeKeys | None = None

    def check(self) -> None:
        super().check()
        uses = OPTIONS | {"points": (*OPTIONS["points"], "data", "weights", "cluster")}
        used = {key for kind in self.to for key in uses[kind]}
        for key in self.specified(*(key for keys in uses.values() for key in keys)).keys() - used:
            kinds = " and ".join(kind for kind, keys in uses.items() if key in keys)
            raise PrognosError(
                ("The option ", Setting(key), f" is only for {kinds}."), remedy="Leave it out."
            )

    def file_names(self) -> list[str]:
        return [
            *map(usual_name, dict.fromkeys(self.to)),
            *(["model.json"] if "points" in self.to else []),
        ]

    def run(self, workspace: Workspace) -> Products:
        score = self.score(workspace) if "points" in self.to else None
        files = {}
        for kind in dict.fromkeys(self.to):
            name = usual_name(kind)
            files[name] = self.writer(workspace, kind, Path(name).suffix, score)
        return Products(score, files)

    def score(self, workspace: Workspace) -> Result:
        """The points score, measured in the table or else in the model's development data."""
        return pg.points(self._source(workspace), **self.points_options(workspace))

    def points_options(self, workspace: Workspace) -> dict[str, Any]:
        """The arguments of `points`, apart from the model."""
        options = self._options("points") | self.specified("min_cell", "weights", "cluster")
        if self.data is not None:
            options |= self.specified("seed") | {
                "data": workspace.table(self.data),
                "outcome": self.outcome and self.outcome.build(),
                "missing": self.part(MissingKeys).missing_rule(),
                **workspace.workers,
            }
        return options

    def content(self, workspace: Workspace, kind: str, ending: str = "") -> bytes:
        """The file of any kind but points."""
        from prognos.presentation.exports.export import exported

        options = self._options(kind) | self.specified("min_cell")
        return exported(self._source(workspace), kind, ending, **options)

    def writer(self, workspace: Workspace, kind: str, ending: str, score: Result | None) -> Writer:
        """What writes a kind's file. Anything that may be refused is done beforehand."""
        from prognos.presentation.exports.export import save_points

        if kind == "points" and score is not None:
            return partial(save_points, score, **self.specified("min_cell"))
        return partial(write_bytes, content=self.content(workspace, kind, ending))

    def _source(self, workspace: Workspace) -> Any:
        from prognos.presentation.exports.export import described

        model = workspace.model(self.model)
        if (self.columns or self.units) and isinstance(model, pg.Equation):
            model = model.with_columns(self.columns or {}).with_units(self.units or {})
        else:
            model = workspace.results.get(self.model, model)
        return described(model, **self.with_lists(WORDS_AND_LIMITS))

    def _options(self, kind: str) -> dict[str, Any]:
        return self.with_lists(OPTIONS[kind])

    def with_lists(self, keys: tuple[str, ...]) -> dict[str, Any]:
        """Those of the keys that are given, as Python takes them."""
        options = self.specified(*keys)
        for key in options.keys() & {"bands", "ranges", "possible"}:
            options[key] = {
                name: limits.split(",") if isinstance(limits, str) else limits
                for name, limits in options[key].items()
            }
        return options
