"""Recipes under multiple imputation: the final model, and its refits with imputation inside."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeVar

import numpy as np

from prognos.errors import PrognosError
from prognos.expressions.formula import Formula
from prognos.measures.predictions import Predictions
from prognos.missing.imputations import values_of, with_values
from prognos.missing.in_resamples import ImputedCohort
from prognos.numerics.arrays import Flags, Floats
from prognos.recipes.procedure import FinalModel, Procedure, Recipe, Refits, Workers
from prognos.recipes.regression.recipe import PoolableProcedure
from prognos.recipes.regression.samples import ImputedSample

Key = TypeVar("Key")


@dataclass(frozen=True)
class ImputedProcedure(ABC):
    """A recipe bound to a cohort and its imputations. Each resample is imputed anew."""

    data: ImputedCohort

    workers: ClassVar[Workers] = "processes"
    pools_imputations: ClassVar[bool]  # otherwise the final model rests on the first alone

    @abstractmethod
    def final(self) -> FinalModel: ...

    @abstractmethod
    def _refit(self, counts: Floats, number: int) -> Refits: ...

    def refit(self, counts: Floats, numbers: range) -> Refits:
        kind, parts = self.data.cohort.observed.kind, []
        for row, number in zip(counts, numbers, strict=True):
            try:
                parts.append(self._refit(row, number))
            except PrognosError as error:
                nothing = Predictions(kind=kind, linear=np.zeros(len(row)), limiting=True)
                parts.append(Refits(nothing))
                parts[-1].flag(("failed", str(error)), 0)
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
    """Coefficients are pooled over the imputations. A model without any is fitted to the first."""
    first = recipe.bind(formula, data.cohort, data.seed)
    if isinstance(first, PoolableProcedure):
        return PooledRegression(data, first)
    return OneImputation(data, first, recipe, formula)


@dataclass(frozen=True)
class PooledRegression(ImputedProcedure):
    """`first` is bound to the first imputation. Its knots and levels serve them all."""

    first: PoolableProcedure
    pools_imputations = True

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
class OneImputation(ImputedProcedure):
    """For models that have no coefficients to pool.

    Stacking the imputations instead would put a patient's copies on both sides of inner folds.
    """

    first: Procedure
    recipe: Recipe
    formula: Formula
    pools_imputations = False

    def final(self) -> FinalModel:
        summary = self.first.final().summary
        summary.notes.append(
            "This kind of model has no coefficients to pool, so it was fitted to the first "
            "imputation alone, and likewise to one in each resample."
        )
        return FinalModel.of(summary, self.data.first_scored())

    def _refit(self, counts: Floats, number: int) -> Refits:
        """Each patient appears twice: imputed, to be fitted, and uncounted, to be tested."""
        data = self.data
        imputations = data.within(counts, 1, number)
        learned, tested = imputations.completed(0), data.to_test(imputations, counts, number, 0)
        twice = np.arange(2 * len(counts)) // 2
        fitted, uncounted = np.arange(len(twice)).reshape(-1, 2).T
        columns = {
            name: with_values(column[twice], uncounted, values_of(tested[name]))
            for name, column in learned.items()
        }
        cohort = replace(data.cohort.take(twice), columns=columns)
        counted = np.zeros((1, len(twice)))
        counted[0, fitted] = counts
        procedure = self.recipe.bind(self.formula, cohort, data.seed)
        refits = procedure.refit(counted, range(number, number + 1))
        own = None if data.as_used else refits.predictions.take(fitted)
        return replace(refits, predictions=refits.predictions.take(uncounted), in_resample=own)


def _together(rows: Sequence[Predictions]) -> Predictions:
    linear = np.concatenate([row.linear for row in rows])
    return Predictions(kind=rows[0].kind, linear=linear, limiting=True)


def _flags(tables: Sequence[dict[Key, Flags]]) -> dict[Key, Flags]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return {key: np.array([key in table and table[key][0] for table in tables]) for key in keys}
