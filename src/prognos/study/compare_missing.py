"""`kind = "compare_missing"`: the rules for missing values, side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

import prognos as pg
from prognos.errors import PrognosError, listed
from prognos.study.applied_model import ModelSection
from prognos.study.keys import (
    Column,
    FormulaText,
    Measures,
    Seed,
    Value,
)
from prognos.study.missing import ImputationKeys
from prognos.study.outcome import OutcomeKeys
from prognos.study.recipe import RecipeKeys
from prognos.study.scheme import ValidationKeys
from prognos.study.section import RiskKeys, SamplingKeys
from prognos.study.workspace import Workspace

if TYPE_CHECKING:
    from prognos.results.result import Result

Strategy = Literal["complete_cases", "mean", "indicator", "fill_in", "assume_normal", "impute"]


class CompareMissing(
    SamplingKeys, RiskKeys, ImputationKeys, ValidationKeys, RecipeKeys, ModelSection
):
    """Develop a model, or validate one, under each rule for missing values."""

    outcome: OutcomeKeys
    formula: FormulaText | None = None
    """The predictors of a model to develop, such as "age + sex + log(crp)"."""
    strategies: list[Strategy] | None = None
    """The rules to compare. The default is all that apply."""
    normal_values: dict[Column, Value] | None = None
    """For assume_normal: the value that each empty column is taken to have."""
    auxiliary: list[Column] | None = None
    """For impute: further columns that help to predict the missing values."""
    performance: Literal["measured", "as_used"] | None = None
    """For impute, with a formula: score the model with all predictors measured, or with gaps."""
    measures: Measures = None
    seed: Seed = None

    @model_validator(mode="after")
    def _has_one_subject(self) -> Self:
        if len(self.given("formula", "model")) != 1:
            raise PrognosError("Give either formula (to develop) or model (to validate).")
        idle = self.given(*RecipeKeys.model_fields, *ValidationKeys.model_fields)
        if self.model is not None and idle.keys() - {"resamples"}:
            raise PrognosError(f"A given model is not fitted, so {listed(idle)} would do nothing.")
        if self.columns and self.model is None:
            raise PrognosError(
                "columns is for a model's inputs.", remedy="Leave it out with formula."
            )
        if "assume_normal" in (self.strategies or ()) and self.normal_values is None:
            raise PrognosError("assume_normal needs normal_values: a value for each column.")
        return self

    def run(self, workspace: Workspace) -> Result:
        from prognos.analyses.compare_missing import usual_strategies

        if self.formula is not None:
            outcome = self.outcome.build(continuous=self.family == "linear")
            subject, options = self.recipe(self.formula, outcome), self.validation_option()
        else:
            subject, options = self.applied_model(workspace), self.given("resamples")
            outcome = self.outcome.build(subject)
        names = self.strategies or usual_strategies(subject, self.normal_values is not None)
        return pg.compare_missing(
            workspace.table(self.data),
            outcome,
            subject,
            [self._rule(name) for name in names],
            **options,
            **self.given("measures", "seed", *RiskKeys.model_fields, *SamplingKeys.model_fields),
            **workspace.workers,
        )

    def _rule(self, name: str) -> Any:
        if name == "impute":
            return pg.Impute(**self.imputation_options(), **self.given("auxiliary", "performance"))
        return pg.AssumeNormal(self.normal_values or {}) if name == "assume_normal" else name
