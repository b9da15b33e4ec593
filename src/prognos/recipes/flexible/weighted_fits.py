"""What trees and learners share: they fit a value and a weight per patient, one resample at a time.

For time to event the value is the event by the horizon and the weight is the inverse chance of
being uncensored, so any classifier estimates the risk, with or without competing events.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from copy import copy
from typing import Self

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.columns import Columns
from prognos.data.observed import Observed
from prognos.errors import PrognosError
from prognos.expressions.basis import design_matrix, learn_basis
from prognos.expressions.formula import Formula, parse_formula
from prognos.expressions.shapes import DesignColumn
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats
from prognos.progress import stage
from prognos.recipes.procedure import FinalModel, Refits, Workers
from prognos.results.result import Result

Predictor = Callable[[Floats], Floats]  # from a design matrix to each patient's risk or mean


class FlexibleFormula(Formula):
    """Predictors whose forms are left to a tree or a learner, so imputing must not flatten them."""

    is_flexible = True

    @classmethod
    def parse(cls, text: str, columns: Collection[object]) -> Self:
        """As `parse_formula`."""
        return cls(text, parse_formula(text, columns).terms)


class WeightedProcedure(ABC):
    """A recipe of the `name`, bound to the `matrices` of its `columns`: one for each imputation."""

    workers: Workers = "processes"

    def __init__(self, name: str, formula: Formula, cohort: Cohort, seed: int) -> None:
        self.formula, self.cohort, self.seed = formula, cohort, seed
        self.basis = learn_basis(formula, cohort.columns, cohort.rows)
        if not self.basis.terms:
            raise PrognosError(
                f"{name} needs at least one predictor in its formula.", remedy="Add one."
            )
        for term in self.basis.terms:
            if term.kind in ("fp", "shape"):
                raise PrognosError(
                    f"{term.kind}({term.name}) is for regressions.",
                    remedy=f"For {name}, write {term.name}.",
                )
        self.columns = self._design_columns()
        self._bind([cohort.columns])
        # There is no predicted risk yet, and a flexible fit would echo who was censored.
        self.observed = cohort.observed.with_censoring_on(self.matrices[0], "predictors")

    def _design_columns(self) -> tuple[DesignColumn, ...]:
        return self.basis.columns

    def _bind(self, imputations: Iterable[Columns]) -> None:
        self.matrices = [self.matrix_of(columns) for columns in imputations]

    def matrix_of(self, columns: Columns) -> Floats:
        """The design matrix of the cohort's patients, had they these values."""
        return design_matrix(self.columns, columns, self.cohort.rows)

    def with_imputations(self, imputations: Iterable[Columns]) -> Self:
        """The same procedure, learning from all of these completed sets of its patients."""
        other = copy(self)
        other._bind(imputations)
        return other

    @abstractmethod
    def summarise(self) -> Result:
        """The model of all patients, with its tables, notes and methods."""

    @abstractmethod
    def learn(self, counts: Floats, number: int) -> Predictor:
        """A fit to one row of counts. The final fit has the number 0."""

    def final(self) -> FinalModel:
        return FinalModel.of(self.summarise(), self.cohort)

    def refit(self, counts: Floats, numbers: range) -> Refits:
        risks = np.full(counts.shape, 0.5)
        failures = {}
        with stage(total=len(numbers)) as step:
            for place, number in enumerate(numbers):
                try:
                    risks[place] = self.learn(counts[place], number + 1)(self.matrices[0])
                except PrognosError as error:
                    failures[place] = str(error)
                step.advance()
        refits = Refits(Predictions(kind=self.cohort.observed.kind, risk=risks))
        for place, reason in failures.items():
            refits.flag(("failed", reason), place)
        return refits

    def weights(self, counts: Floats) -> Floats:
        """One row of counts times censoring weights, in a row for each imputation."""
        if len(self.matrices) == 1 or not self.observed.models_censoring:
            return np.tile(self._weights(self.observed, counts), (len(self.matrices), 1))
        refitted = map(self.observed.with_censoring_refitted, self.matrices)
        return np.array([self._weights(observed, counts) for observed in refitted])

    @staticmethod
    def _weights(observed: Observed, counts: Floats) -> Floats:
        scored = Scored(observed, Predictions(kind=observed.kind, linear=counts), counts)
        if reason := scored.censoring_obstacle():
            raise PrognosError(reason)
        weights = scored.weights[0]
        if not np.isfinite(weights).all():
            raise PrognosError(f"No patient is followed to the horizon, {observed.horizon:g}")
        if np.ptp(observed.value[weights > 0]) == 0:
            raise PrognosError("All patients have the same outcome")
        return weights

    def summary(self, model: object, method: str, sentence: str) -> Result:
        """The start of a development's result."""
        result = Result("development", f"Development: {method}", model=model, methods=[sentence])
        result.notes += self.basis.notes
        if self.cohort.observed.is_time_to_event:
            result.methods.append(
                "The outcome was the event by the horizon, weighted by the inverse probability "
                f"of remaining uncensored (censoring: {self.observed.describe_censoring()})."
            )
        result.facts = {"recipe": method, "candidate_df": len(self.basis.columns)}
        return result
