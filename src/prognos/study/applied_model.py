"""The keys that name a model and point its inputs at a table's columns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationInfo, field_validator, model_validator

import prognos as pg
from prognos.errors import PrognosError
from prognos.study.keys import Column, InputColumns, ModelName, Percent
from prognos.study.section import DataSection
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd


class ModelSection(DataSection):
    """An analysis that applies one model to its table."""

    columns: InputColumns = None
    model: ModelName | None = None
    """A model file, or the name of a model in the catalogue."""

    @field_validator("model")
    @classmethod
    def _table_has_its_inputs(cls, name: str, info: ValidationInfo) -> str:
        workspace: Any = info.context
        table = workspace and workspace.tables.get(workspace.current_data)
        if table is None or name in workspace.earlier or "columns" not in info.data:
            return name
        model = mapped(workspace.model(name), info.data["columns"], table)
        try:
            workspace.check_columns(*model.predictors)
        except PrognosError as error:
            raise PrognosError(
                f"The model lacks an input. {error} Say where an input is with the option "
                "columns, as INPUT=COLUMN."
            ) from None
        return name

    def applied_model(self, workspace: Workspace) -> Any:
        """The model, reading this table's columns."""
        assert self.model is not None
        return mapped(workspace.model(self.model), self.columns, workspace.table(self.data))


class ModelOrRiskSection(ModelSection):
    """An analysis for which a column of predictions does as well as a model."""

    risk: Column | None = None
    """A column of predicted risks, instead of a model."""
    percent: Percent = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if len(self.given("model", "risk")) != 1:
            raise PrognosError("Give either model (a file or a name) or risk (a column).")
        if self.columns and self.model is None:
            raise PrognosError("columns is for a model's inputs.", remedy="Leave it out with risk.")
        return self

    def source(self, workspace: Workspace) -> Any:
        """The model, or the name of the column."""
        return self.risk if self.model is None else self.applied_model(workspace)


def mapped(model: Any, columns: dict[str, Any] | None, table: pd.DataFrame) -> Any:
    """The model, with these inputs read from the table's columns."""
    if not columns:
        return model
    if not isinstance(model, pg.Equation):
        raise PrognosError(
            "A learner reads the columns it was developed on.", remedy="Leave out columns."
        )
    return model.with_columns(columns, known=list(table.columns))
