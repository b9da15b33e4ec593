"""`kind = "compare"`: what each rival gains over a reference."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

import prognos as pg
from prognos.errors import PrognosError, listed
from prognos.study.applied_model import mapped
from prognos.study.keys import (
    Column,
    FormulaText,
    InputColumns,
    ModelName,
    Percent,
)
from prognos.study.recipe import RecipeKeys
from prognos.study.scheme import ValidationKeys
from prognos.study.section import RiskKeys, VerbSection
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    from prognos.results.result import Result

_FOR_MODELS = ("recalibrate", "percent", "interval")


class Compare(RiskKeys, ValidationKeys, RecipeKeys, VerbSection):
    """Compare models, columns of risks or formulas in the same patients, each with the first."""

    risk: list[Column] | None = None
    """Columns of predicted risks, the reference first. They come before any models."""
    model: list[ModelName] | None = None
    """Model files, or names in the catalogue."""
    formula: list[FormulaText] | None = None
    """Formulas to fit here instead, for differences corrected for optimism."""
    columns: InputColumns = None
    names: list[str] | None = None
    """What to call them, in the same order."""
    recalibrate: bool | None = None
    """First fit each model's intercept and slope to these patients."""
    percent: Percent = None
    interval: Literal["normal", "percentile"] | None = None
    """For models: the estimate ± 1.96 standard errors (the default), or bootstrap percentiles."""
    resamples: int | None = None
    """Bootstrap resamples: for the intervals of models, or the optimism of formulas."""

    @model_validator(mode="after")
    def _has_two_of_a_kind(self) -> Self:
        fixed = [*(self.risk or ()), *(self.model or ())]
        if (fixed and self.formula) or len(fixed or self.formula or ()) < 2:
            raise PrognosError(
                "Give two or more to compare: with risk (columns) and model (files or names), or "
                "else with formula."
            )
        for_formulas = {*RecipeKeys.model_fields, *ValidationKeys.model_fields} - {"resamples"}
        if idle := self.given(*(_FOR_MODELS if self.formula else sorted(for_formulas))):
            given = "formula" if self.formula else "risk or model"
            raise PrognosError(f"With {given}, {listed(idle)} would do nothing.")
        if self.columns and not self.model:
            raise PrognosError("columns is for the inputs of models.", remedy="Leave it out.")
        return self

    def validation_option(self) -> dict[str, Any]:
        """Only formulas are validated."""
        return super().validation_option() if self.formula else {}

    def run(self, workspace: Workspace) -> Result:
        table, models = workspace.table(self.data), self._models(workspace)
        outcome = self.outcome.build(*models, continuous=self.family == "linear")
        options = self.given("names", *RiskKeys.model_fields) | self.shared_options(workspace)
        if self.formula:
            recipes = [self.recipe(formula, outcome) for formula in self.formula]
            options |= self.validation_option()
            return pg.compare(table, outcome, recipes[0], *recipes[1:], **options)
        risks = self.risk or []
        names = [
            one.name or Path(given).stem
            for one, given in zip(models, self.model or (), strict=True)
        ]
        if len({*risks, *names}) == len(risks) + len(names):
            options.setdefault("names", [*risks, *names])
        options |= self.given("resamples", *_FOR_MODELS)
        return pg.compare(table, outcome, *risks, *models, **options)

    def _models(self, workspace: Workspace) -> list[Any]:
        """Each model takes those of `columns` that are its inputs."""
        models, columns = [workspace.model(name) for name in self.model or ()], self.columns or {}
        if unused := [
            name for name in columns if all(name not in one.predictors for one in models)
        ]:
            raise PrognosError(f"No model has the input {listed(unused)}, which columns names.")
        table = workspace.table(self.data)
        return [
            mapped(one, {name: columns[name] for name in columns if name in one.predictors}, table)
            for one in models
        ]
