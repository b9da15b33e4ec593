"""A fitted scikit-learn estimator as a model. It predicts and validates, but has no file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.columns import Columns
from prognos.data.observed import Kind
from prognos.errors import PrognosError
from prognos.expressions.basis import design_matrix
from prognos.expressions.evaluate import missing_values
from prognos.expressions.formula import Formula
from prognos.expressions.shapes import DesignColumn
from prognos.expressions.tree import Node, names
from prognos.files import FilePath
from prognos.models import prediction
from prognos.models.classes import RiskClasses
from prognos.models.fill_in import FillIn
from prognos.models.inputs import (
    Input,
    check_levels,
    conformed,
    count_outside_range,
    describe_inputs,
)
from prognos.models.links import direct_link, on_scale_of
from prognos.models.provenance import Provenance, summarise_case_mix
from prognos.numerics.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class AveragedEstimators:
    """One fitted estimator for each imputation. It predicts the mean of their predictions."""

    estimators: tuple[Any, ...]

    def predict(self, matrix: Floats) -> Floats:
        """For a continuous outcome."""
        return np.mean([estimator.predict(matrix) for estimator in self.estimators], axis=0)

    def predict_proba(self, matrix: Floats) -> Floats:
        """For an event."""
        return np.mean([estimator.predict_proba(matrix) for estimator in self.estimators], axis=0)


@dataclass(frozen=True, eq=False)
class LearnedModel:
    """`estimator` is fitted to the values of `columns`. See `Model` for the rest."""

    estimator: Any
    columns: tuple[DesignColumn, ...] = field(repr=False)
    kind: Kind
    horizon: float | None
    inputs: tuple[Input, ...] = field(repr=False)
    provenance: Provenance = field(repr=False)
    name: str = ""
    fill_in: FillIn | None = field(default=None, repr=False)
    classes: RiskClasses | None = None
    event_free_at: float = 0.0

    is_flexible: ClassVar[bool] = True

    @classmethod
    def developed(
        cls,
        estimator: Any,
        method: str,
        columns: Sequence[DesignColumn],
        formula: Formula,
        cohort: Cohort,
    ) -> "LearnedModel":
        """With the inputs, checksum and case mix of `cohort`."""
        observed, inputs = cohort.observed, describe_inputs(cohort.columns, cohort.labels, formula)
        case_mix = summarise_case_mix(inputs, cohort.columns, None, cohort.observed.weights)
        provenance = Provenance.of(cohort, method, case_mix)
        horizon = observed.horizon if observed.is_time_to_event else None
        known = estimator, tuple(columns), observed.kind, horizon, inputs, provenance
        return cls(*known, event_free_at=observed.event_free_at)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(column.node for column in self.columns)

    @property
    def predictors(self) -> tuple[str, ...]:
        return names(*self.nodes)

    def missing_values(self, columns: Columns) -> dict[str, Flags]:
        return missing_values(self.nodes, conformed(self.inputs, columns))

    def score(
        self,
        columns: Columns,
        horizon: float | None = None,
        rows: Ints | None = None,
        kind: Kind | None = None,
    ) -> tuple[Floats, Floats]:
        if horizon is not None and horizon != self.horizon:
            own = "no horizon" if self.horizon is None else f"the horizon {self.horizon:g} only"
            raise PrognosError(
                f"This learner was fitted for {own}, not {horizon}.",
                remedy="Develop it again for that horizon.",
                option="horizon",
            )
        columns = conformed(self.inputs, columns)
        check_levels(self.inputs, columns, rows)
        matrix = design_matrix(self.columns, columns, rows)
        values = predictions_of(self.estimator, matrix, self.kind)
        with np.errstate(all="ignore"):
            risk, linear = direct_link(self.kind).score([values], np.nan)
            return risk, on_scale_of(kind or self.kind, self.kind, linear)

    def outside_range(self, columns: Columns) -> dict[str, int]:
        return count_outside_range(self.inputs, columns)

    def predict(
        self, data: Any, horizon: float | None = None, *, missing: str = "refuse"
    ) -> "pd.Series[float]":
        return prediction.predict(self, data, horizon, missing)

    def save(self, path: FilePath) -> None:
        raise PrognosError(
            "A learner has no model file: storing it would take code, and can hold patient rows.",
            remedy="For a model that travels, use a regression or Tree.",
        )


def predictions_of(estimator: Any, matrix: Floats, kind: Kind) -> Floats:
    """A fitted estimator's risks, or means, for the rows of a design matrix."""
    if not len(matrix):
        return np.empty(0)
    found = (
        estimator.predict(matrix) if kind == "continuous" else estimator.predict_proba(matrix)[:, 1]
    )
    values = np.asarray(found, dtype=float).ravel()
    if not np.isfinite(values).all():
        raise PrognosError(
            f"{type(estimator).__name__} gave predictions that are not numbers.",
            remedy="Check its settings.",
        )
    return values if kind == "continuous" else np.clip(values, 0, 1)  # sums of votes can pass 1
