"""Recipes under multiple imputation: the final model, and its refits with imputation inside."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from prognos.errors import PrognosError
from prognos.expressions.formula import Formula
from prognos.measures.class_predictions import from_linear, placeholder
from prognos.measures.predictions import Predictions
from prognos.missing.imputations import ImputedValues
from prognos.missing.in_resamples import ImputedCohort
from prognos.numerics.arrays import Flags, Floats
from prognos.progress import stage
from prognos.recipes.flexible.weighted_fits import WeightedProcedure
from prognos.recipes.procedure import FinalModel, Recipe, Refits, Workers
from prognos.recipes.regression.recipe import PoolableProcedure
from prognos.recipes.regression.samples import ImputedSample

Key = TypeVar("Key")


@dataclass(frozen=True)
class ImputedProcedure(ABC):
    """A recipe bound to a cohort and its imputations. Each resample is imputed anew."""

    data: ImputedCohort

    workers: ClassVar[Workers] = "processes"

    @abstractmethod
    def final(self) -> FinalModel: ...

    @abstractmethod
    def _refit(self, counts: Floats, number: int) -> Refits: ...

    def refit(self, counts: Floats, numbers: range) -> Refits:
        parts = []
        with stage(total=len(numbers)) as step:
            for row, number in zip(counts, numbers, strict=True):
                try:
                    parts.append(self._refit(row, number))
                except PrognosError as error:
                    parts.append(Refits(placeholder(self.data.cohort.observed)))
                    parts[-1].flag(("failed", str(error)), 0)
                step.advance()
        refits = Refits(
            _together([part.predictions for part in parts]),
            included=_flags([part.included for part in parts]),
            fit_problems=_flags([part.fit_problems for part in parts]),
            forms=_flags([part.forms for part in parts]),
        )
        if any(part.shrinkage is not None for part in parts):
            factors = [[np.nan] if part.shrinkage is None else part.shrinkage for part in parts]
            refits.shrinkage = np.concatenate(factors)
        if any(part.in_resample for part in parts):
            refits.in_resample = _together([part.in_resample or part.predictions for part in parts])
        if any(part.like_final for part in parts):
            refits.like_final = _together([part.like_final or part.predictions for part in parts])
        return refits


def bind_imputed(recipe: Recipe, formula: Formula, data: ImputedCohort) -> ImputedProcedure:
    """Coefficients are pooled over the imputations. A model without any learns from them all."""
    first = recipe.bind(formula, data.cohort, data.seed)
    if isinstance(first, PoolableProcedure):
        return PooledRegression(data, first)
    assert isinstance(first, WeightedProcedure)
    return FlexibleOnImputations(data, first)


@dataclass(frozen=True)
class PooledRegression(ImputedProcedure):
    """`first` is bound to the first imputation. Its knots and levels serve them all."""

    first: PoolableProcedure

    def final(self) -> FinalModel:
        data, causes = self.data, self.first.causes
        samples = [
            ImputedSample(cause, cause.everyone, None, data, data.imputations) for cause in causes
        ]
        return FinalModel.of(self.first.summarise(samples), data.first_scored())

    def _refit(self, counts: Floats, number: int) -> Refits:
        """Imputations are exchangeable, so testing on one of them in each resample is unbiased."""
        data, causes, numbers = self.data, self.first.causes, range(number, number + 1)
        imputed = data.within(counts, data.imputations.m, number)
        samples = [ImputedSample(cause, counts[None], numbers, data, imputed) for cause in causes]
        columns = data.to_test(imputed, counts, number, number % data.imputations.m)
        tested = [cause.design_of(columns, data.cohort.rows) for cause in causes]
        refits, predict = self.first.refit_samples(samples, tested)
        if not (data.as_used or data.holds_out):
            refits.in_resample = predict([sample.first.design for sample in samples])
            refits.like_final = predict([cause.design for cause in causes])
        return refits


@dataclass(frozen=True)
class FlexibleOnImputations(ImputedProcedure):
    """A tree or a learner. `first` is bound to the first imputation, whose levels serve all."""

    first: WeightedProcedure

    def final(self) -> FinalModel:
        summary = self._bound_to(self.data.imputations).summarise()
        return FinalModel.of(summary, self.data.first_scored())

    def _refit(self, counts: Floats, number: int) -> Refits:
        data = self.data
        imputed = data.within(counts, data.imputations.m, number)
        procedure = self._bound_to(imputed)
        predictor = procedure.learn(counts, number + 1)

        def predict(matrix: Floats) -> Predictions:
            return Predictions(kind=data.cohort.observed.kind, risk=predictor(matrix)[None])

        columns = data.to_test(imputed, counts, number, number % data.imputations.m)
        refits = Refits(predict(procedure.matrix_of(columns)))
        if not (data.as_used or data.holds_out):
            refits.in_resample = predict(procedure.matrices[0])
            refits.like_final = predict(self.first.matrices[0])
        return refits

    def _bound_to(self, imputations: ImputedValues) -> WeightedProcedure:
        return self.first.with_imputations(map(imputations.completed, range(imputations.m)))


def _together(rows: Sequence[Predictions]) -> Predictions:
    linear = np.concatenate([row.every_linear for row in rows], axis=-2)

    has_curves = any(row.curve for row in rows)

    def curve(time: float) -> Floats:
        """A resample that failed has only its placeholder."""
        return np.concatenate([row.curve(time) if row.curve else row.linear for row in rows])

    return from_linear(rows[0].kind, linear, limiting=True, curve=curve if has_curves else None)


def _flags(tables: Sequence[dict[Key, Flags]]) -> dict[Key, Flags]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return {key: np.array([key in table and table[key][0] for table in tables]) for key in keys}
