"""`develop`: fit a recipe, and find how well its model will do in new patients."""

from dataclasses import replace
from typing import Any

import pandas as pd

from prognos.analyses.case_control import CaseControl, Sampling
from prognos.analyses.checks.run import Checks
from prognos.analyses.description.characteristics import add_characteristics
from prognos.analyses.description.effects import effects_table
from prognos.data.cohort import Cohort
from prognos.data.columns import as_frame
from prognos.data.outcomes import Outcome
from prognos.expressions.formula import Formula
from prognos.internal_validation.leave_cohort_out import cohort_missing_notes
from prognos.internal_validation.prepared_data import PreparedData, prepare_data
from prognos.internal_validation.refits import Repeater
from prognos.internal_validation.run import (
    Validation,
    choose_scheme,
    validate_internally,
)
from prognos.internal_validation.schemes import LeaveCohortOut, Scheme
from prognos.measures.scored import Scored
from prognos.missing.rules import Missing
from prognos.models.inputs import describe_inputs
from prognos.numerics.fitting.proportional_hazards import TimeTransform
from prognos.parallel.workers import Progress
from prognos.performance.options import Options
from prognos.recipes.procedure import Recipe, check_recipe
from prognos.recipes.regression.recipes import CauseSpecificCox
from prognos.results.result import Result


def develop(
    data: Any,
    outcome: Outcome,
    recipe: Recipe,
    *,
    validation: Validation = "default",
    interactions: Any = None,
    time_transform: TimeTransform | None = None,
    sampling: Sampling = "cohort",
    event_rate: float | None = None,
    missing: Missing = "refuse",
    measures: Any = None,
    risk_groups: int | None = None,
    cuts: Any = None,
    thresholds: Any = None,
    resamples: int = 200,
    seed: int = 0,
    jobs: int | None = None,
    progress: Progress | bool | None = None,
) -> Result:
    """Fit `recipe` to all patients, and validate it by repeating all its steps in resamples.

    `result.model` is the model, `result[measure]` its performance corrected for optimism, and
    `result.apparent[measure]` its performance in the patients it was fitted to.

    `validation` is a `Bootstrap` (the default, but for recipes that can memorise patients),
    `CrossValidation`, `Split`, `LeaveCohortOut` or None. With `measures` named, only those are
    computed: no curves, checks or instability. `resamples` is for the intervals of the apparent
    calibration curve.

    `interactions` names pairs to test without adding them, as in ["age:sex"]. `time_transform`
    ("km", "rank" or "identity") is that of the test of proportional hazards. With
    `sampling="case_control"` there is no absolute risk without the population's `event_rate`.
    """
    check_recipe(recipe, "develop")
    options = Options(
        measures=measures,
        setting="development",
        risk_groups=risk_groups,
        cuts=cuts,
        thresholds=thresholds,
        resamples=resamples,
        seed=seed,
        jobs=jobs,
        progress=progress,
    )
    scheme = choose_scheme(validation, recipe.is_flexible)
    frame = as_frame(data)
    formula = recipe.parse(frame.columns)
    checks = Checks.of(recipe, formula, frame.columns, interactions, time_transform, measures)
    sample = CaseControl.declared(sampling, event_rate, outcome, options, recipe)
    options = sample.options if sample else options

    fitting = prepare_data(
        frame, outcome, [formula], missing, scheme, seed=seed, jobs=jobs, progress=progress
    )
    cohort, procedure = fitting.cohort, fitting.bind(recipe, formula)
    final = procedure.final()
    result = _begun(final.summary, fitting.apparent(procedure, final, options), cohort, scheme)

    if options.measures is None:
        result.tables["effects"] = effects_table(result.model, cohort)
    checks.add_to(result, cohort, fitting.completed, seed)
    if measures is None:
        _describe_patients(result, fitting, frame, recipe, formula, case_control=bool(sample))

    settings = options.settings(Scored(cohort.observed, final.predictions))
    repeater = Repeater([procedure], cohort.observed, settings, seed, jobs)
    validate_internally(result, repeater, scheme, final.predictions, options)
    if sample:
        sample.correct_development(result, fitting.completed)
    if isinstance(scheme, LeaveCohortOut):
        result.notes += cohort_missing_notes(result, scheme, frame)
    return fitting.annotate(result, validated=scheme is not None)


def _begun(summary: Result, apparent: Result, cohort: Cohort, scheme: Scheme | None) -> Result:
    """The patients, the recipe's account of its model, and the model's apparent performance."""
    design = {"checksum": cohort.checksum, "validation": scheme and scheme.describe()}
    return replace(
        summary,
        cohort=cohort,
        apparent=apparent.estimates,
        tables=summary.tables | apparent.tables,
        notes=[*cohort.notes, *summary.notes, *apparent.notes],
        methods=summary.methods + apparent.methods,
        facts=summary.facts | apparent.facts | cohort.facts() | design,
    )


def _describe_patients(
    result: Result,
    fitting: PreparedData,
    frame: pd.DataFrame,
    recipe: Recipe,
    formula: Formula,
    *,
    case_control: bool,
) -> None:
    add_characteristics(
        result,
        formula.predictors,
        describe_inputs(fitting.cohort.columns, formula=formula),
        fitting.cohort,
        fitting.completed,
        frame,
        cause_specific=isinstance(recipe, CauseSpecificCox),
        case_control=case_control,
        seed=fitting.seed,
    )
