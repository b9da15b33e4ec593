"""The recipe of an update, and its procedure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.columns import Columns
from prognos.errors import PrognosError, check_between, check_choice, listed
from prognos.expressions.basis import Term, design_matrix, learn_basis
from prognos.expressions.evaluate import missing_values
from prognos.expressions.formula import Formula, parse_formula
from prognos.expressions.shapes import DesignColumn
from prognos.expressions.tree import Node
from prognos.measures.predictions import Predictions
from prognos.missing.in_resamples import ImputedCohort
from prognos.models.equation import Equation
from prognos.models.inputs import conformed
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.solver import Solution
from prognos.recipes.procedure import FinalModel, Procedure, Refits, Workers, check_formula
from prognos.recipes.regression.families import HazardFamily
from prognos.recipes.regression.fitted import Coefficients
from prognos.recipes.regression.imputed import ImputedRegressionData
from prognos.recipes.regression.pooled_summary import pooled_fit
from prognos.recipes.regression.problem import RegressionData
from prognos.recipes.regression.procedure import (
    fit_problems_of,
    limiting_predictions,
    refuse_separation,
)
from prognos.recipes.regression.steps import SelectedTerms
from prognos.recipes.under_imputation import PooledRegression
from prognos.recipes.updating.methods import (
    REVISIONS,
    ClosedTest,
    Parent,
    UpdatingMethods,
    has_coefficients,
    original_coefficients,
)
from prognos.recipes.updating.summary import summarise_update
from prognos.results.result import Result

RUNGS = ("original", "intercept", "recalibrate", "refit", "extend")
METHODS = (*RUNGS[1:], "closed_test")


@dataclass(frozen=True)
class ParentFormula(Formula):
    """The added terms. It also needs whatever the parent reads."""

    parent: Equation

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (*self.parent.nodes, *super().nodes)

    def missing_values(self, columns: Columns) -> dict[str, Flags]:
        return missing_values(self.nodes, conformed(self.parent.inputs, columns))


@dataclass(frozen=True)
class Updating:
    """Bring `model` up to date by `method`: see `update`."""

    model: Equation
    method: str
    add: str | None = None
    shrink: bool = False
    alpha: float = 0.05

    is_flexible: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("shrink", self.shrink, (False, True))
        check_between("alpha", self.alpha)
        if self.add is not None:
            check_formula(self.add)
        if self.method == "extend" and self.add is None:
            raise PrognosError("method='extend' needs the new terms, such as add='log(crp)'.")
        if self.method in RUNGS[:3] and self.add is not None:
            raise PrognosError(
                f"method='{self.method}' adds no terms.", remedy="Use method='extend'."
            )
        if self.method == "refit" and not has_coefficients(self.model):
            raise PrognosError(
                "A column of risks, a tree or a points chart has no coefficients to re-estimate.",
                remedy="Give the equation behind it, or use method='recalibrate' or 'extend'.",
            )
        if self.shrink and self.rungs[-1] not in REVISIONS:
            raise PrognosError(
                "shrink pulls re-estimated or added coefficients towards the recalibrated model, "
                "and this update has none.",
                remedy="Leave it out.",
            )

    @property
    def rungs(self) -> list[str]:
        """The updates from none to the fullest that the method may make."""
        if self.method in RUNGS[:3]:
            return list(RUNGS[: RUNGS.index(self.method) + 1])
        refits = self.method != "extend" and has_coefficients(self.model)
        return [*RUNGS[:3], *["refit"] * refits, *["extend"] * (self.add is not None)]

    def parse(self, columns: Collection[object]) -> Formula:
        added = parse_formula("1" if self.add is None else self.add, columns)
        if self.add is not None and not added.terms:
            raise PrognosError("add must name at least one predictor.")
        for factor in added.factors:
            if factor.kind in ("fp", "shape"):
                raise PrognosError(
                    f"An update does not search for the shape of {factor.name}.",
                    remedy="Use rcs() for it.",
                )
        return ParentFormula(added.text, added.terms, self.model)

    def bind(self, formula: Formula, cohort: Cohort, seed: int) -> Procedure:
        return UpdatingProcedure(self, Formula(formula.text, formula.terms), cohort)

    def over_imputations(self, first: Any, data: ImputedCohort) -> Procedure:
        """The same update, decided on pooled tests, with its coefficients pooled."""
        return PooledUpdating(first, data)


class UpdatingProcedure:
    """An update bound to a cohort."""

    workers: Workers = "threads"

    def __init__(self, recipe: Updating, added: Formula, cohort: Cohort) -> None:
        self.recipe, self.added, self.cohort = recipe, added, cohort
        self.parent = Parent.of(recipe.model, cohort)
        recipe.model.linear_predictors(cohort.columns, cohort.rows)  # refuses an unknown level
        read = replace(cohort, columns=conformed(recipe.model.inputs, cohort.columns))
        self.basis = learn_basis(added, cohort.columns, cohort.rows)
        terms = [*self._parent_terms(read), *self.basis.terms]
        problem = RegressionData(self.parent.family, terms, read)
        self.problems = [problem]
        self.ladder = UpdatingMethods(
            problem,
            cohort.observed,
            recipe.rungs,
            problem.owners >= len(terms) - len(self.basis.terms),
            original_coefficients(problem, getattr(recipe.model.link, "shape", np.nan)),
            recipe.alpha if recipe.method == "closed_test" else None,
            recipe.shrink,
        )

    def _parent_terms(self, cohort: Cohort) -> Iterator[Term]:
        """Its linear predictor and, to be re-estimated, those of its columns that vary."""
        part = self.parent.part
        columns = [DesignColumn("the original linear predictor", part.node)]
        if "refit" in self.recipe.rungs:
            columns += [DesignColumn(one.name, one.node) for one in part.coefficients]
        for column in columns:
            if np.ptp(design_matrix([column], cohort.columns, cohort.rows, cohort.size)):
                yield Term(column.name, frozenset(), (column,), "linear")
            elif column is columns[0]:
                raise PrognosError(
                    "The model gives all these patients the same prediction, so there is nothing "
                    "to update.",
                    remedy="Develop a model instead.",
                )

    def final(self) -> FinalModel:
        problem = self.ladder.problem
        climb = self.ladder.climb(lambda: [problem.design], problem.everyone, final=True)
        self.refuse_unsound(climb)
        fit = Coefficients.of(problem, SelectedTerms(climb.solution, climb.usable, climb.in_model))
        return FinalModel.of(self.summary(climb, fit), self.cohort)

    def refuse_unsound(self, climb: ClosedTest) -> None:
        """Refuse added columns that bring nothing new, and coefficients without an estimate."""
        problem = self.ladder.problem
        if (known := self.ladder.added & ~climb.usable[0]).any():
            others = problem.determining(int(known.argmax()))
            raise PrognosError(
                f"These added terms can be computed from the others ({listed(others)}): "
                f"{listed(problem.names(known))}.",
                remedy="Remove them from add.",
            )
        for fit in climb.each:
            try:
                refuse_separation(problem, fit)
            except PrognosError as error:
                fault = str(error).partition(" Merge ")[0]
                raise PrognosError(f"{fault} Use a simpler method, or add fewer terms.") from None

    def summary(self, climb: ClosedTest, fit: Coefficients) -> Result:
        """The updated model, and what was done to it."""
        return summarise_update(self.parent, self.ladder, climb, fit, self.added, self.cohort)

    def refit(self, counts: Floats, numbers: range) -> Refits:
        problem = self.ladder.problem
        climb = self.ladder.climb(lambda: [problem.design], counts, final=False)
        predictions = self.predictions(climb, counts, problem.design, problem.design)
        return self.tallied(Refits(predictions), problem, climb, counts)

    def predictions(
        self, climb: ClosedTest, counts: Floats, design: Shared, new: Shared
    ) -> Predictions:
        """For the rows of `new`, from the updates fitted to `design`."""
        linear = limiting_predictions(self.problems, [climb.solution], counts, [design], [new])
        if isinstance(self.parent.family, HazardFamily):  # its own baseline, not a fitted one
            linear[climb.chose("original")] = self.ladder.parent_linear(new)
        return Predictions(kind=self.cohort.observed.kind, linear=linear, limiting=True)

    def tallied(
        self, refits: Refits, problem: RegressionData, climb: ClosedTest, counts: Floats
    ) -> Refits:
        """The refits, with the update that each closed test chose and what was odd."""
        if self.ladder.alpha is not None:
            refits.included = {name: climb.chose(name) for name in climb.rungs}
        present = climb.usable | ~self.ladder.added  # the parent has a coefficient for the others
        refits.fit_problems = fit_problems_of(
            problem, SelectedTerms(climb.solution, present, climb.in_model), counts
        )
        return refits


@dataclass(frozen=True)
class PooledUpdating(PooledRegression):
    """An update over all imputations of a sample."""

    first: Any  # an UpdatingProcedure

    def final(self) -> FinalModel:
        data, first, problem = self.data, self.first, self.first.ladder.problem
        imputed = ImputedRegressionData(
            problem, data.imputations, problem.everyone[0], data.cohort.rows
        )
        climb = first.ladder.climb(imputed.each, problem.everyone, final=True)
        first.refuse_unsound(climb)
        each = Solution.joined(climb.each)
        chosen = SelectedTerms(climb.solution, climb.usable, climb.in_model)
        fit = pooled_fit(imputed, chosen, each, imputed.covariances(each, climb.in_model[0]))
        summary = first.summary(climb, fit)
        summary.methods.append(
            "The update's coefficients were pooled over the imputations by Rubin's rules (Rubin "
            "1987), and its likelihood ratios by the D2 statistic (Li 1991)."
        )
        return FinalModel.of(summary, data.first_scored())

    def _refit(self, counts: Floats, number: int) -> Refits:
        data, first, problem = self.data, self.first, self.first.ladder.problem
        imputations = data.within(counts, data.imputations.m, number)
        imputed = ImputedRegressionData(problem, imputations, counts, data.cohort.rows)
        climb = first.ladder.climb(imputed.each, counts[None], final=False)

        def predictions(new: Sequence[Shared]) -> Predictions:
            return first.predictions(climb, counts[None], imputed.first.design, new[0])

        refits = self._scored(predictions, imputations, counts, number, [imputed.first.design])
        return first.tallied(refits, imputed.first, climb, counts[None])
