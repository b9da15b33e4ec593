"""`missing=` for the verbs that fit: the patients, and each recipe bound to them under the rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.columns import is_missing
from prognos.data.outcomes import Outcome, check_outcome
from prognos.errors import PrognosError
from prognos.expressions.formula import Formula
from prognos.internal_validation.schemes import Bootstrap, Scheme, columns_of
from prognos.missing.completed_data import CompletedData, complete
from prognos.missing.filling import Indicators, joint_inputs, joint_rule
from prognos.missing.in_resamples import ImputedCohort
from prognos.missing.pooling import pool_results
from prognos.missing.required_values import RequiredValues
from prognos.missing.rules import Impute, Imputed, Missing, check_missing
from prognos.models.fill_in import FillIn
from prognos.models.inputs import Input, describe_inputs
from prognos.numerics.arrays import Floats
from prognos.parallel.workers import Progress, run_tasks
from prognos.performance.evaluate import evaluate
from prognos.performance.options import Options
from prognos.performance.predictions import predictions_of
from prognos.recipes.procedure import FinalModel, Procedure, Recipe, Refits, Workers
from prognos.recipes.regression.recipes import Regression
from prognos.recipes.under_imputation import OneImputation, bind_imputed
from prognos.results.result import Result

_PERFORMANCE = {
    False: "Performance is that with all predictors measured: apparent and test performance were "
    "both scored on imputed values.",
    True: "Performance is that of the model as used with gaps: apparent and test performance were "
    "both scored with gaps filled by the model's own rule (Nijman 2021), which uses no outcome.",
}


@dataclass(frozen=True)
class ProcedureWithRule:
    """A recipe's procedure under a rule. Its final model carries what it needs to meet gaps."""

    inner: Procedure
    cohort: Cohort
    fill_in: FillIn | None = None
    indicators: Indicators | None = None
    flags: Mapping[str, Input] = field(default_factory=dict)  # 0/1 inputs, as they were unfilled

    @property
    def workers(self) -> Workers:
        return self.inner.workers

    def final(self) -> FinalModel:
        final = self.inner.final()
        model = final.summary.model
        if self.indicators:
            model = self.indicators.built_into(model).recording(
                self.cohort, model.provenance.method
            )
        if self.flags:
            model = replace(model, inputs=tuple(self.flags.get(i.name, i) for i in model.inputs))
        final.summary.model = replace(model, fill_in=self.fill_in) if self.fill_in else model
        return final

    def refit(self, counts: Floats, numbers: range) -> Refits:
        return self.inner.refit(counts, numbers)


@dataclass(frozen=True)
class PreparedData:
    """`cohort` has the patients to fit and score; under imputation, as first imputed."""

    cohort: Cohort
    completed: CompletedData
    missing: Missing
    holds_out: bool
    seed: int

    @property
    def as_used(self) -> bool:
        """Under imputation: whether gaps are filled by the model's rule when it is scored.

        That is the default where patients are held out, as a few cannot be imputed on their own.
        """
        asked = self.missing.performance if isinstance(self.missing, Impute) else None
        return self.holds_out if asked is None else asked == "as_used"

    def bind(self, recipe: Recipe, formula: Formula) -> ProcedureWithRule:
        """The recipe, ready to be fitted and resampled."""
        cohort, needs = self.cohort, RequiredValues([], [formula])
        if self.completed.imputations:
            imputations = self.completed.imputations.take(cohort.rows)
            data = ImputedCohort(
                cohort,
                imputations,
                self.completed.imputer,
                needs,
                self.as_used,
                self.holds_out,
                self.seed,
            )
            return ProcedureWithRule(bind_imputed(recipe, formula, data), cohort, data.fill_in)
        rule, flags = self.completed.fill_in, {}
        if self.completed.unfilled and rule:
            described = describe_inputs(self.completed.unfilled, cohort.labels, formula)
            flags = {one.name: one for one in described if one.kind == "flag"}
        if self.missing == "indicator" and rule:
            indicators = Indicators.of(
                cohort.columns, list(needs.missing_values(cohort.columns)), rule
            )
            formula = indicators.extended(formula)
            # A learner's model is no Equation, so it cannot be rewritten afterwards.
            if recipe.is_flexible and not isinstance(recipe, Regression):
                return ProcedureWithRule(
                    recipe.bind(indicators.written_into(formula), cohort, self.seed), cohort
                )
            filled = replace(cohort, columns=indicators.columns(cohort.columns))
            return ProcedureWithRule(
                recipe.bind(formula, filled, self.seed), cohort, None, indicators, flags
            )
        if isinstance(self.missing, Impute | Imputed):  # no gaps here, but there may be in use
            inputs = joint_inputs(cohort.columns, needs.predictors, needs.usage)
            rule = joint_rule(inputs, [cohort.columns])
        return ProcedureWithRule(recipe.bind(formula, cohort, self.seed), cohort, rule, None, flags)

    def apparent(self, bound: ProcedureWithRule, final: FinalModel, options: Options) -> Result:
        """The final model's performance in these patients, pooled if it was over imputations."""
        inner = bound.inner
        if not self.completed.imputations or self.as_used or isinstance(inner, OneImputation):
            return evaluate(self.cohort.observed, final.predictions, options)
        shared = (self.completed, final.summary.model, options.for_each_of(len(self.completed)))
        workers: dict[str, Any] = {"jobs": options.jobs, "progress": options.progress}
        numbers = range(len(self.completed))
        return pool_results(list(run_tasks(_evaluate, shared, numbers, label="Scoring", **workers)))

    def annotate(self, result: Result, *, validated: bool) -> Result:
        """The result, with the account of the missing data and of what its figures mean."""
        result = self.completed.annotate(result)
        if self.completed.imputations:
            result.facts["missing"]["performance"] = "as_used" if self.as_used else "measured"
            result.notes.append(_PERFORMANCE[self.as_used])
            result.methods.append(_PERFORMANCE[self.as_used])
            if validated and self.completed.imputer:
                alone = self.holds_out and not self.as_used
                result.methods.append(
                    "The imputation was repeated inside each resample"
                    + (", and held-out patients were imputed apart (Wahl 2016)." if alone else ".")
                )
            elif validated:
                result.notes.append(
                    "These imputations were made beforehand and could not be repeated inside each "
                    "resample, so the figures remain somewhat optimistic. To avoid that, start "
                    "from the data with their gaps, and impute as part of the development."
                )
        return result


def prepare_data(
    data: Any,
    outcome: Outcome,
    formulas: Sequence[Formula],
    missing: Missing,
    scheme: Scheme | None,
    *,
    seed: int,
    jobs: int | None,
    progress: Progress | bool | None,
) -> PreparedData:
    """Apply the rule once for all the formulas, which are to be validated by `scheme`."""
    check_missing(missing)
    for name in check_outcome(outcome).columns:
        if any(name in formula.predictors for formula in formulas):
            raise PrognosError(f"'{name}' is the outcome, so it cannot be a predictor too.")
    rule = "mean" if missing == "indicator" else missing
    completed = complete(
        data,
        outcome,
        formulas,
        rule,
        also=columns_of(scheme),
        seed=seed,
        jobs=jobs,
        progress=progress,
    )
    if missing == "indicator":
        completed = _unfilled(completed)
    if completed.imputations:
        completed = _with_known_outcomes(completed)
    return PreparedData(
        completed[0], completed, missing, not isinstance(scheme, Bootstrap | None), seed
    )


def _unfilled(completed: CompletedData) -> CompletedData:
    """The gaps stay, as a model with indicators fills them itself."""
    report = completed.report
    report.facts["missing"]["rule"] = "indicator"
    if report.methods:
        added = "Each incomplete predictor also got a term that indicates its gaps."
        report.methods.append(added)
        report.notes.append(f"{added} The model suits only settings where gaps arise as here.")
    return replace(completed, columns=completed.unfilled or completed.columns)


def _with_known_outcomes(completed: CompletedData) -> CompletedData:
    """An imputed outcome adds noise to a fit and flatters a score (von Hippel 2007)."""
    unknown = np.any(
        [is_missing(completed.columns[name]) for name in completed.outcome.columns], axis=0
    )
    if not unknown.any():
        return completed
    told = (
        f"{unknown.sum():,} patients without a known outcome were imputed with the others, and "
        "then left out of the fit and its validation (von Hippel 2007)."
    )
    completed.report.notes.append(told)
    completed.report.methods.append(told)
    return replace(completed, keep=~unknown)


def _evaluate(shared: tuple[CompletedData, Any, Options], number: int) -> Result:
    completed, model, options = shared
    cohort = completed[number]
    return evaluate(cohort.observed, predictions_of(model, cohort), options)
