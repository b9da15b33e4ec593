"""`kind = "export"`: a model as a points score, nomogram, calculator, query, workbook or text."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, PositiveFloat

import prognos as pg
from prognos.errors import PrognosError, Setting
from prognos.files import write_bytes
from prognos.options.declaration import arguments_named
from prognos.options.shared import Repeated
from prognos.presentation.exports.kinds import OPTIONS, usual_name
from prognos.study.applied_model import MODEL_HELP, InputColumns
from prognos.study.keys import DataName, ModelName
from prognos.study.missing import MissingKeys
from prognos.study.outcome import OutcomeKeys
from prognos.study.section import Products, Section, Writer
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    from prognos.results.result import Result

ExportKind = Literal["points", "nomogram", "calculator", "sql", "xlsx", "equation"]


class ExportSection(Section):
    """Turn a model into something to use at the bedside."""

    PARTS = (MissingKeys,)
    ARGUMENTS = arguments_named(Repeated, "seed")

    model: ModelName = Field(description=MODEL_HELP)
    to: list[ExportKind] = Field(min_length=1)
    """What to make: one or several."""
    horizon: PositiveFloat | None = None
    """The time by which risk is predicted, if not the model's own."""
    columns: InputColumns = None
    fill_in: bool | None = None
    """Calculator, sql, xlsx: fill in missing inputs by the model's own rule."""
    dialect: Literal["sqlite", "duckdb", "postgresql"] = "sqlite"
    """Sql: the database."""
    table: str = "patients"
    """Sql: the table of patients."""
    keep: list[str] | None = None
    """Sql: further columns to return, such as the patient's number."""
    rows: int = 200
    """Xlsx: how many patients the table has room for."""
    rule: Literal["smallest", "tenfold"] | None = None
    """Points: divide the effects by the smallest one, or multiply them by 10."""
    maximum: int | None = None
    """Points: the highest total, in place of a rule."""
    bands: dict[str, list[float] | str] | None = None
    """Points: where to cut continuous predictors, such as age=50,70."""
    cuts: list[float] | None = None
    """Points: the totals, or the risks, at which the higher classes start."""
    class_names: list[str] | None = None
    """Points: the names of the risk classes."""
    actions: list[str] | None = None
    """Points: what to do in each risk class."""
    ranges: dict[str, list[float] | str] | None = None
    """Points, nomogram: the values to cover, such as age=20,90."""
    flags: list[str] | None = None
    """Points, nomogram: inputs that are 0 or 1, if the model does not say so."""
    data: DataName | None = None
    """Points: a table of patients in which to measure the loss against the full equation."""
    outcome: OutcomeKeys | None = None

    def check(self) -> None:
        super().check()
        uses = OPTIONS | {"points": (*OPTIONS["points"], "data")}
        used = {key for kind in self.to for key in uses[kind]}
        for key in self.specified(*(key for keys in uses.values() for key in keys)).keys() - used:
            kinds = " and ".join(kind for kind, keys in uses.items() if key in keys)
            raise PrognosError(
                ("The option ", Setting(key), f" is only for {kinds}."),
                remedy="Leave it out.",
                option=key,
            )

    def run(self, workspace: Workspace) -> Products:
        score = self.score(workspace) if "points" in self.to else None
        files = {}
        for kind in dict.fromkeys(self.to):
            name = usual_name(kind)
            files[name] = self.writer(workspace, kind, Path(name).suffix, score)
        return Products(score, files)

    def score(self, workspace: Workspace) -> Result:
        """The points score, measured in the table or else in the model's development data."""
        options = self._options("points")
        if self.data is not None:
            options |= self.specified("seed") | {
                "data": workspace.table(self.data),
                "outcome": self.outcome and self.outcome.build(),
                "missing": self.part(MissingKeys).missing_rule(),
                **workspace.workers,
            }
        return pg.points(self._source(workspace), **options)

    def content(self, workspace: Workspace, kind: str, ending: str = "") -> bytes:
        """The file of any kind but points."""
        from prognos.presentation.exports.export import exported

        return exported(self._source(workspace), kind, ending, **self._options(kind))

    def writer(self, workspace: Workspace, kind: str, ending: str, score: Result | None) -> Writer:
        """What writes a kind's file. Anything that may be refused is done beforehand."""
        from prognos.presentation.exports.export import save_points

        if kind == "points" and score is not None:
            return partial(save_points, score)
        return partial(write_bytes, content=self.content(workspace, kind, ending))

    def _source(self, workspace: Workspace) -> Any:
        model = workspace.model(self.model)
        if self.columns and isinstance(model, pg.Equation):
            return model.with_columns(self.columns)
        return workspace.results.get(self.model, model)

    def _options(self, kind: str) -> dict[str, Any]:
        options = self.specified(*OPTIONS[kind])
        for key in options.keys() & {"bands", "ranges"}:
            options[key] = {
                name: limits.split(",") if isinstance(limits, str) else limits
                for name, limits in options[key].items()
            }
        return options
