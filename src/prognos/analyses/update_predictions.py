"""Updating a model that has no equation: a learner, or one fitted elsewhere.

Its predictions become a column, which is updated as any column of risks is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from prognos.data.columns import Columns
from prognos.data.observed import Kind
from prognos.errors import PrognosError
from prognos.expressions.formula import parse_formula
from prognos.expressions.tree import Name, Node
from prognos.files import FilePath
from prognos.missing.completion import complete
from prognos.missing.imputations import ImputedValues
from prognos.missing.required_values import RequiredValues
from prognos.models import prediction
from prognos.models.equation import Equation
from prognos.models.inputs import Input
from prognos.models.outside import OutsideModel
from prognos.models.prediction import Model
from prognos.models.provenance import Provenance
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.options.models import Update
from prognos.preparation.sample import Sample
from prognos.results.result import Result

_MARGIN_SHARE = 0.5  # a risk of 0 counts as this share of the lowest other risk, and 1 likewise


@dataclass(frozen=True, eq=False)
class UpdatedPredictions:
    """The `equation` of a `column` that holds the `parent`'s predictions, kept within `limits`."""

    parent: Model
    column: str
    limits: tuple[float, float]
    equation: Equation

    fill_in: ClassVar[None] = None
    classes: ClassVar[None] = None
    is_flexible: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return f"{self.column}, updated"

    @property
    def accepts_missing(self) -> bool:
        return isinstance(self.parent, OutsideModel)

    @property
    def kind(self) -> Kind:
        return self.equation.kind

    @property
    def horizon(self) -> float | None:
        return self.equation.horizon

    @property
    def provenance(self) -> Provenance:
        return self.equation.provenance

    @property
    def predictors(self) -> tuple[str, ...]:
        added = (name for name in self.equation.predictors if name != self.column)
        return tuple(dict.fromkeys([*self.parent.predictors, *added]))

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(map(Name, self.predictors))

    @property
    def inputs(self) -> tuple[Input, ...]:
        both = {used.name: used for used in (*self.equation.inputs, *self.parent.inputs)}
        return tuple(used for used in both.values() if used.name != self.column)

    def missing_values(self, columns: Columns) -> dict[str, Flags]:
        known = columns | {self.column: np.full(len(columns[self.predictors[0]]), 0.5)}
        added = self.equation.missing_values(known)
        found = self.parent.missing_values(columns)
        return found | {name: flags for name, flags in added.items() if flags.any()}

    def score(
        self,
        columns: Columns,
        horizon: float | None = None,
        rows: Ints | None = None,
        kind: Kind | None = None,
    ) -> tuple[Floats, Floats]:
        original = self.parent.score(columns, self.horizon, rows)[0].clip(*self.limits)
        return self.equation.score(columns | {self.column: original}, horizon, rows, kind)

    def outside_range(self, columns: Columns) -> dict[str, int]:
        return self.parent.outside_range(columns)

    def predict(
        self, data: Any, horizon: float | None = None, *, missing: str = "refuse"
    ) -> "pd.Series[float]":
        parent = self.parent
        if isinstance(parent, OutsideModel):
            parent, missing = parent.for_predicting(data, missing)
        return prediction.predict(replace(self, parent=parent), data, horizon, missing)

    def save(self, path: FilePath) -> None:
        raise PrognosError(
            "The original model has no model file, so its update has none.",
            remedy=f"Save model.equation, which reads its predictions as '{self.column}'.",
        )


@dataclass(frozen=True)
class _Imputed:
    imputations: ImputedValues


def update_predictions(
    call: Update, frame: pd.DataFrame, model: Model, update: Callable[[Update], Result]
) -> Result:
    """The missing values are dealt with once, as the model's predictions depend on them."""
    if getattr(call.outcome, "earlier_horizons", ()):
        raise PrognosError(
            "A model without an equation is updated at one horizon.",
            remedy="Update it for each in turn.",
            option="horizon",
        )
    added = [] if call.add is None else [parse_formula(call.add, frame.columns)]
    completed = complete(
        frame, call.outcome, [model, *added], call.missing, sample=Sample.of(call), **call.workers
    )
    horizon, imputed = getattr(call.outcome, "horizon", None), completed.imputations
    risks = np.full((len(completed), len(frame)), np.nan)
    for number, row in enumerate(risks):
        cohort = completed.cohort(number)
        row[cohort.rows] = model.score(cohort.columns, horizon, cohort.rows)[0]
    limits, notes = (-np.inf, np.inf), []
    if model.kind != "continuous" and np.isin(risks, (0, 1)).any():
        inner = risks[(risks > 0) & (risks < 1)]
        nearest = inner.min(initial=0.5), (1 - inner).min(initial=0.5)
        limits = _MARGIN_SHARE * nearest[0], 1 - _MARGIN_SHARE * nearest[1]
        notes.append(
            f"Risks of exactly 0 or 1 have no log odds, so all were kept from {limits[0]:.3g} to "
            f"{limits[1]:.3g}."
        )
    column, risks = model.name or "risk", risks.clip(*limits)
    while column in frame.columns:
        column += " (given)"
    missing, frame = call.missing, frame.copy(deep=False)
    frame[column] = risks[0]
    if imputed:
        incomplete = RequiredValues([], [model]).missing_values(imputed.columns).values()
        rows = np.flatnonzero(np.any([np.zeros(len(frame)), *incomplete], axis=0))
        frame[column] = np.where(np.isin(np.arange(len(frame)), rows), np.nan, risks[0])
        imputed = replace(imputed, columns=imputed.columns | {column: frame[column].to_numpy()})
        if len(rows):
            values = {**imputed.values, column: risks[:, rows]}
            imputed = replace(imputed, rows={**imputed.rows, column: rows}, values=values)
        missing = _Imputed(imputed)
    elif not (added or completed.report.facts["missing"]["rule"] == "complete_cases"):
        missing = "refuse"
    result = update(replace(call, data=frame, model=column, missing=missing))
    # What was said of the column's missing values gives way to what was done to the predictors.
    said = completed.report.methods
    result = completed.report.added_to(
        replace(
            result,
            notes=[*notes, *(note for note in result.notes if "imput" not in note)],
            methods=[own for own in result.methods if "imput" not in own and own not in said],
        )
    )
    if imputed:
        result.methods.append(
            "The original model was applied in each imputation. The imputation was not repeated "
            "inside the resamples."
        )
    return replace(result, model=UpdatedPredictions(model, column, limits, result.model))
