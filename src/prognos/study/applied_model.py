"""The keys that name a model and point its inputs at a table's columns."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo

import prognos as pg
from prognos.errors import PrognosError, Setting, listed
from prognos.study.keys import ColumnName, Keys, ModelName, Value
from prognos.study.workspace import Workspace


def _table_has_its_inputs(name: str, info: ValidationInfo) -> str:
    workspace: Any = info.context
    table = workspace and workspace.tables.get(workspace.current_data)
    if table is None or name in workspace.earlier or "columns" not in info.data:
        return name
    model = mapped(workspace.model(name), info.data["columns"], None, table.columns)
    try:
        workspace.check_columns(*model.predictors)
    except PrognosError as error:
        advice = ("Say where an input is with ", Setting("columns", {"INPUT": "COLUMN"}), ".")
        remedy = (f"{error.remedy} " if error.remedy else "", *advice)
        raise error.within("The model lacks an input", remedy=remedy) from None
    return name


AppliedModel = Annotated[ModelName, AfterValidator(_table_has_its_inputs)]
InputColumns = Annotated[
    dict[str, Value] | None,
    Field(
        description='Model inputs as expressions of your columns, such as height="metres * 100".'
    ),
]
InputUnits = Annotated[
    dict[str, str] | None,
    Field(description='Your units, where they are not the model\'s, such as creatinine="umol/L".'),
]
MODEL_HELP = "A model file, or the name of a model in the catalogue."


class ModelKeys(Keys):
    """One model, applied to a table. `columns` comes first, since the model's check reads it."""

    columns: InputColumns = None
    units: InputUnits = None
    model: AppliedModel = Field(description=MODEL_HELP)

    def applied(self, workspace: Workspace, data: str) -> Any:
        """The model, reading the columns of that data set."""
        return mapped(
            workspace.model(self.model), self.columns, self.units, workspace.table(data).columns
        )


class ModelOrRiskKeys(ModelKeys):
    """Where a column of predictions does as well as a model."""

    model: AppliedModel | None = Field(None, description=MODEL_HELP)  # type: ignore[assignment]
    risk: ColumnName | None = None
    """A column of predicted risks, instead of a model."""
    score: ColumnName | None = None
    """A column of points, a marker or an index, which ranks patients and is no risk."""

    def check(self) -> None:
        self.require_one(model="a file or a name", risk="a column", score="a column of points")
        if self.model is None:
            self.refuse_idle("Without a model", "columns", "units")

    def applied(self, workspace: Workspace, data: str) -> Any:
        """The model, the score, or the name of the column."""
        if self.score:
            return pg.Score(self.score)
        return self.risk or super().applied(workspace, data)


def mapped(
    model: Any,
    columns: dict[str, Any] | None,
    units: dict[str, str] | None,
    headings: Collection[str],
) -> Any:
    """The model, with these inputs read from the table's columns, in these units."""
    if not columns and not units:
        return model
    if not isinstance(model, pg.Equation):
        raise PrognosError(
            "A learner reads the columns it was developed on.",
            remedy=("Leave out ", Setting("columns" if columns else "units"), "."),
            option="columns",
        )
    return model.with_columns(columns or {}, known=list(headings)).with_units(units or {})


def each_mapped(
    models: list[Any],
    columns: dict[str, Any] | None,
    units: dict[str, str] | None,
    headings: Collection[str],
) -> list[Any]:
    """Each model takes those of `columns` and `units` that are its inputs."""
    own = _shared_out("columns", columns or {}, [set(model.predictors) for model in models])
    models = [mapped(model, each, None, headings) for model, each in zip(models, own, strict=True)]
    known = [{*model.predictors, *(field.name for field in model.inputs)} for model in models]
    own = _shared_out("units", units or {}, known)
    return [mapped(model, None, each, headings) for model, each in zip(models, own, strict=True)]


def _shared_out(key: str, given: dict[str, Any], inputs: list[set[str]]) -> list[dict[str, Any]]:
    known = set().union(*inputs)
    if unused := [name for name in given if name not in known]:
        raise PrognosError(
            f"No model has the input {listed(unused)}, which {key} names.",
            remedy=f"Their inputs are: {listed(sorted(known), 40) or 'none'}.",
            option=key,
        )
    return [{name: given[name] for name in given if name in own} for own in inputs]
