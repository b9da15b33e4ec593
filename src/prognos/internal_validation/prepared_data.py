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
from prognos.missing.completed_data import Completions, complete
from prognos.missing.filling import Indicators, joint_inputs, joint_rule
from prognos.missing.in_resamples import ImputedCohort
from prognos.missing.pooling import pool_results
from prognos.missing.required_values import Needs
from prognos.missing.rules import Impute, Imputed, Missing, check_missing
from prognos.models.fill_in import FillIn
from prognos.models.inputs import Input, describe_inputs
from prognos.numerics.arrays import Floats
from prognos.parallel.workers import Progress, run_tasks
from prognos.performance.evaluate import evaluate
from prognos.performance.options import Options
from prognos.performance.predictions import predictions_of
from prognos.recipes.procedure import Final, Procedure, Recipe, Refits, Workers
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
class Bound:
    """A recipe's procedure under a rule. Its final model carries what it needs to meet gaps."""

    inner: Procedure
    cohort: Cohort
    fill_in: FillIn | None = None
    indicators: Indicators | None = None
    flags: Mapping[str, Input] = field(default_factory=dict)  # 0/1 inputs, as they were unfilled

    @property
    def workers(self) -> Workers:
        return self.inner.workers

    def final(self) -> Final:
        final = self.inner.final()
        model = final.account.model
        if self.indicators:
            model = self.indicators.built_into(model).recording(
                self.cohort, model.provenance.method
            )
        if self.flags:
            model = replace(model, inputs=tuple(self.flags.get(i.name, i) for i in model.inputs))
        final.account.model = replace(model, fill_in=self.fill_in) if self.fill_in else model
        return final

    def refit(self, counts: Floats, numbers: range) -> Refits:
        return self.inner.refit(counts, numbers)


@dataclass(frozen=True)
class Fitting:
    """`cohort` has the patients to fit and score; under imputation, as first imputed."""

    cohort: Cohort
    sets: Completions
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

    def bind(self, recipe: Recipe, formula: Formula) -> Bound:
        """The recipe, ready to be fitted and resampled."""
        cohort, needs = self.cohort, Needs([], [formula])
        if self.sets.cells:
            cells = self.sets.cells.take(cohort.rows)
            data = ImputedCohort(
                cohort, cells, self.sets.imputer, needs, self.as_used, self.holds_out, self.seed
            )
            return Bound(bind_imputed(recipe, formula, data), cohort, data.fill_in)
        rule, flags = self.sets.fill_in, {}
        if self.sets.unfilled and rule:
            described = describe_inputs(self.sets.unfilled, cohort.labels, formula)
            flags = {one.name: one for one in described if one.kind == "flag"}
        if self.missing == "indicator" and rule:
            indicators = Indicators.of(cohort.columns, list(needs.gaps(cohort.columns)), rule)
            formula = indicators.extended(formula)
            # A learner's model is no Equation, so it cannot be rewritten afterwards.
            if recipe.is_flexible and not isinstance(recipe, Regression):
                return Bound(
                    recipe.bind(indicators.written_into(formula), cohort, self.seed), cohort
                )
            filled = replace(cohort, columns=indicators.columns(cohort.columns))
            return Bound(recipe.bind(formula, filled, self.seed), cohort, None, indicators, flags)
        if isinstance(self.missing, Impute | Imputed):  # no gaps here, but there may be in use
            inputs = joint_inputs(cohort.columns, needs.predictors, needs.usage)
            rule = joint_rule(inputs, [cohort.columns])
        return Bound(recipe.bind(formula, cohort, self.seed), cohort, rule, None, flags)

    def apparent(self, bound: Bound, final: Final, options: Options) -> Result:
        """The final model's performance in these patients, pooled if it was over imputations."""
        inner = bound.inner
        if not self.sets.cells or self.as_used or isinstance(inner, OneImputation):
            return evaluate(self.cohort.observed, final.predictions, options)
        shared = (self.sets, final.account.model, options.for_each_of(len(self.sets)))
        workers: dict[str, Any] = {"jobs": options.jobs, "progress": options.progress}
        numbers = range(len(self.sets))
        return pool_results(list(run_tasks(_evaluate, shared, numbers, label="Scoring", **workers)))

    def annotate(self, result: Result, *, validated: bool) -> Result:
        """The result, with the account of the missing data and of what its figures mean."""
        result = self.sets.annotate(result)
        if self.sets.cells:
            result.facts["missing"]["performance"] = "as_used" if self.as_used else "measured"
            result.notes.append(_PERFORMANCE[self.as_used])
            result.methods.append(_PERFORMANCE[self.as_used])
            if validated and self.sets.imputer:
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


def prepare_fitting(
    data: Any,
    outcome: Outcome,
    formulas: Sequence[Formula],
    missing: Missing,
    scheme: Scheme | None,
    *,
    seed: int,
    jobs: int | None,
    progress: Progress | bool | None,
) -> Fitting:
    """Apply the rule once for all the formulas, which are to be validated by `scheme`."""
    check_missing(missing)
    for name in check_outcome(outcome).columns:
        if any(name in formula.predictors for formula in formulas):
            raise PrognosError(f"'{name}' is the outcome, so it cannot be a predictor too.")
    rule = "mean" if missing == "indicator" else missing
    sets = complete(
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
        sets = _unfilled(sets)
    if sets.cells:
        sets = _with_known_outcomes(sets)
    return Fitting(sets[0], sets, missing, not isinstance(scheme, Bootstrap | None), seed)


def _unfilled(sets: Completions) -> Completions:
    """The gaps stay, as a model with indicators fills them itself."""
    account = sets.account
    account.facts["missing"]["rule"] = "indicator"
    if account.methods:
        added = "Each incomplete predictor also got a term that indicates its gaps."
        account.methods.append(added)
        account.notes.append(f"{added} The model suits only settings where gaps arise as here.")
    return replace(sets, columns=sets.unfilled or sets.columns)


def _with_known_outcomes(sets: Completions) -> Completions:
    """An imputed outcome adds noise to a fit and flatters a score (von Hippel 2007)."""
    unknown = np.any([is_missing(sets.columns[name]) for name in sets.outcome.columns], axis=0)
    if not unknown.any():
        return sets
    told = (
        f"{unknown.sum():,} patients without a known outcome were imputed with the others, and "
        "then left out of the fit and its validation (von Hippel 2007)."
    )
    sets.account.notes.append(told)
    sets.account.methods.append(told)
    return replace(sets, keep=~unknown)


def _evaluate(shared: tuple[Completions, Any, Options], number: int) -> Result:
    sets, model, options = shared
    cohort = sets[number]
    return evaluate(cohort.observed, predictions_of(model, cohort), options)
