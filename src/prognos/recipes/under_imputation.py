"""Recipes under multiple imputation: the final model, and its refits with imputation inside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol, TypeVar

import numpy as np

from prognos.data.columns import Columns
from prognos.errors import PrognosError
from prognos.expressions.basis import design_matrix
from prognos.expressions.formula import Formula
from prognos.measures.predictions import Predictions
from prognos.missing.imputations import ImputedValues, values_of, with_values
from prognos.missing.in_resamples import ImputedCohort
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Shared
from prognos.recipes.procedure import FinalModel, Procedure, Recipe, Refits, Workers
from prognos.recipes.regression.imputed import ImputedRegressionData
from prognos.recipes.regression.pooled_steps import PooledSteps
from prognos.recipes.regression.pooled_summary import summarise_pooled_fit
from prognos.recipes.regression.procedure import (
    RegressionProcedure,
    limiting_predictions,
    with_choices,
)

Key = TypeVar("Key")


class ImputedProcedure(Procedure, Protocol):
    """A recipe bound to a cohort and its imputations."""

    @property
    def pools_imputations(self) -> bool:
        """Whether the final model rests on all imputations, and not on the first alone."""


def bind_imputed(recipe: Recipe, formula: Formula, data: ImputedCohort) -> ImputedProcedure:
    """A regression is pooled over the imputations. Any other recipe is fitted to the first,
    unless it has a way of its own: `over_imputations(first, data)`."""
    first = recipe.bind(formula, data.cohort, data.seed)
    if (pooled := getattr(recipe, "over_imputations", None)) is not None:
        return pooled(first, data)
    if isinstance(first, RegressionProcedure):
        return PooledRegression(first, data)
    return OneImputation(first, data, recipe, formula)


@dataclass(frozen=True)
class PooledRegression:
    """`first` is the regression in the first imputation. Its knots and levels serve them all."""

    first: RegressionProcedure
    data: ImputedCohort
    workers: Workers = "processes"
    pools_imputations: ClassVar[bool] = True

    def final(self) -> FinalModel:
        data, steps = self.data, PooledSteps(self.first.steps, self.data)
        everyone, pooled = np.ones(data.cohort.size), []
        for problem in self.first.problems:
            imputed = ImputedRegressionData(problem, data.imputations, everyone, data.cohort.rows)
            self.first.refuse_collinear(problem)
            if self.first.is_plain and not imputed.usable.all():
                for one in imputed.problems():
                    one.refuse_collinear()
            pooled.append((imputed, *steps.run(imputed, None)))
        return FinalModel.of(summarise_pooled_fit(self.first, pooled), data.first_scored())

    def refit(self, counts: Floats, numbers: range) -> Refits:
        return _one_by_one(self._refit, counts, numbers, self.data)

    def _refit(self, counts: Floats, number: int) -> Refits:
        """Imputations are exchangeable, so scoring one of them in each resample is unbiased."""
        data, problems = self.data, self.first.problems
        imputations = data.within(counts, data.imputations.m, number)
        imputed = [
            ImputedRegressionData(one, imputations, counts, data.cohort.rows) for one in problems
        ]
        chosen = [PooledSteps(self.first.steps, data).run(one, number)[0] for one in imputed]
        firsts, solutions = [one.first for one in imputed], [one.solution for one in chosen]
        designs = [one.design for one in firsts]

        def predictions(new: Sequence[Shared]) -> Predictions:
            linear = limiting_predictions(problems, solutions, counts[None], designs, new)
            return Predictions(kind=data.cohort.observed.kind, linear=linear, limiting=True)

        refits = self._scored(predictions, imputations, counts, number, designs)
        return with_choices(refits, firsts, chosen, counts[None])

    def _scored(
        self,
        predict: Callable[[Sequence[Shared]], Predictions],
        imputations: ImputedValues,
        counts: Floats,
        number: int,
        fitted_to: Sequence[Shared],
    ) -> Refits:
        """A resample's model on the values that test it, on its own, and on the final model's."""
        data = self.data
        tested = data.to_test(imputations, counts, number, number % data.imputations.m)
        refits = Refits(predict(self._designs(tested)))
        if not (data.as_used or data.holds_out):
            refits.in_resample = predict(fitted_to)
            refits.like_final = predict([problem.design for problem in self.first.problems])
        return refits

    def _designs(self, columns: Columns) -> list[Shared]:
        problems, cohort = self.first.problems, self.data.cohort
        raw = design_matrix(problems[0].columns, columns, cohort.rows, cohort.size)
        return [Shared(problem.standardised(raw)) for problem in problems]


@dataclass(frozen=True)
class OneImputation:
    """For models that have no coefficients to pool.

    Stacking the imputations instead would put a patient's copies on both sides of inner folds.
    """

    first: Procedure
    data: ImputedCohort
    recipe: Recipe
    formula: Formula
    workers: Workers = "processes"
    pools_imputations: ClassVar[bool] = False

    def final(self) -> FinalModel:
        summary = self.first.final().summary
        summary.notes.append(
            "This kind of model has no coefficients to pool, so it was fitted to the first "
            "imputation alone, and likewise to one in each resample."
        )
        return FinalModel.of(summary, self.data.first_scored())

    def refit(self, counts: Floats, numbers: range) -> Refits:
        return _one_by_one(self._refit, counts, numbers, self.data)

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


def _one_by_one(
    refit: Callable[[Floats, int], Refits], counts: Floats, numbers: range, data: ImputedCohort
) -> Refits:
    kind, parts = data.cohort.observed.kind, []
    for row, number in zip(counts, numbers, strict=True):
        try:
            parts.append(refit(row, number))
        except PrognosError as error:
            nothing = Predictions(kind=kind, linear=np.zeros(len(row)), limiting=True)
            parts.append(Refits(nothing, fit_problems={("failed", str(error)): np.ones(1, bool)}))

    tested = _together([part.predictions for part in parts])
    refits = Refits(
        tested,
        included=_flags([part.included for part in parts]),
        fit_problems=_flags([part.fit_problems for part in parts]),
        forms=_flags([part.forms for part in parts]),
    )
    if any(part.in_resample for part in parts):
        refits.in_resample = _together([part.in_resample or part.predictions for part in parts])
    if any(part.like_final for part in parts):
        refits.like_final = _together([part.like_final or part.predictions for part in parts])
    return refits


def _together(rows: Sequence[Predictions]) -> Predictions:
    linear = np.concatenate([one.linear for one in rows])
    return Predictions(kind=rows[0].kind, linear=linear, limiting=True)


def _flags(tables: Sequence[dict[Key, Flags]]) -> dict[Key, Flags]:
    keys = dict.fromkeys(key for table in tables for key in table)
    return {key: np.array([key in one and one[key][0] for one in tables]) for key in keys}
