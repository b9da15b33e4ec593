"""`kind = "export"`: a model as a points score, nomogram, calculator, query, workbook or text."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

import prognos as pg
from prognos.errors import PrognosError
from prognos.files import write_bytes
from prognos.presentation.exports.kinds import OPTIONS, usual_name
from prognos.study.keys import DataName, InputColumns, ModelName, Seed
from prognos.study.missing import MissingKeys
from prognos.study.outcome import OutcomeKeys
from prognos.study.section import Section
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    from prognos.results.result import Result

Kind = Literal["points", "nomogram", "calculator", "sql", "xlsx", "equation"]


class Export(MissingKeys, Section):
    """Turn a model into something to use at the bedside."""

    model: ModelName
    """A model file, or the name of a model in the catalogue."""
    to: list[Kind] = Field(min_length=1)
    """What to make: points, nomogram, calculator, sql, xlsx or equation; or several."""
    horizon: PositiveFloat | None = None
    """The time by which risk is predicted, if not the model's own."""
    columns: InputColumns = None
    fill_in: bool | None = None
    """Calculator, sql, xlsx: fill in missing inputs by the model's own rule."""
    dialect: Literal["sqlite", "duckdb", "postgresql"] | None = None
    """Sql: the database. The default is sqlite."""
    table: str | None = None
    """Sql: the table of patients. The default is patients."""
    keep: list[str] | None = None
    """Sql: further columns to return, such as the patient's number."""
    rows: int | None = None
    """Xlsx: how many patients the table has room for. The default is 200."""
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
    seed: Seed = None

    @model_validator(mode="after")
    def _every_key_is_used(self) -> Self:
        uses = OPTIONS | {"points": (*OPTIONS["points"], "data")}
        used = {key for kind in self.to for key in uses[kind]}
        for key in self.given(*(key for keys in uses.values() for key in keys)).keys() - used:
            kinds = " and ".join(kind for kind, keys in uses.items() if key in keys)
            raise PrognosError(f"The option {key} is only for {kinds}.", remedy="Leave it out.")
        return self

    def run(self, workspace: Workspace) -> Result | None:
        score = self.score(workspace) if "points" in self.to else None
        for kind in dict.fromkeys(self.to):
            name = usual_name(kind)
            workspace.attach(name, self.writer(workspace, kind, Path(name).suffix, score))
        return score

    def score(self, workspace: Workspace) -> Result:
        """The points score, measured in the table or else in the model's development data."""
        options = self._options("points")
        if self.data is not None:
            options |= self.given("seed") | {
                "data": workspace.table(self.data),
                "outcome": self.outcome and self.outcome.build(),
                "missing": self.missing_rule(),
                **workspace.workers,
            }
        return pg.points(self._source(workspace), **options)

    def content(self, workspace: Workspace, kind: str, ending: str = "") -> bytes:
        """The file of any kind but points."""
        from prognos.presentation.exports.export import exported

        return exported(self._source(workspace), kind, ending, **self._options(kind))

    def writer(
        self, workspace: Workspace, kind: str, ending: str, score: Result | None
    ) -> Callable[[Path], None]:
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
        options = self.given(*OPTIONS[kind])
        for key in options.keys() & {"bands", "ranges"}:
            pairs = options[key].items()
            options[key] = {name: v.split(",") if isinstance(v, str) else v for name, v in pairs}
        return options
