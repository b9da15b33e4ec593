"""`update`: suit an existing model to new patients, and validate the whole procedure."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from prognos.analyses.develop import develop
from prognos.data.cohort import Cohort
from prognos.data.columns import read_columns
from prognos.data.outcomes import Outcome, check_outcome
from prognos.errors import PrognosError
from prognos.expressions.tree import Name, call
from prognos.internal_validation.prepared_data import prepare_data
from prognos.internal_validation.run import Validation, choose_scheme
from prognos.missing.completed_data import complete
from prognos.missing.pooling import pool_results
from prognos.missing.rules import Impute, Imputed, Missing, check_missing
from prognos.models.equation import Equation
from prognos.models.inputs import check_codes
from prognos.models.links import DirectRisk, GaussianTime, Identity
from prognos.models.parts import Part
from prognos.numerics.fitting.proportional_hazards import TimeTransform
from prognos.parallel.workers import Progress
from prognos.performance.evaluate import evaluate
from prognos.performance.options import Options
from prognos.performance.predictions import (
    Source,
    as_source,
    check_percent,
    is_development_data,
    predictions_of,
)
from prognos.recipes.updating.recipe import Updating
from prognos.results.result import Result


def update(
    data: Any,
    outcome: Outcome,
    model: Any,
    *,
    method: str | None = None,
    add: str | None = None,
    shrink: bool = False,
    alpha: float = 0.05,
    validation: Validation = "default",
    interactions: Any = None,
    time_transform: TimeTransform | None = None,
    percent: bool = False,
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
    """Update an equation, or a column of risks. The result is as that of `develop`.

    `method` is "intercept" (or baseline), "recalibrate" (the default: also one factor on all
    coefficients), "refit" (each coefficient), "extend" (recalibrate, and `add` a formula's terms)
    or "closed_test" (the simplest of them that the fullest does not beat at `alpha`). "refit" and
    "closed_test" take `add` too. `shrink` pulls new coefficients towards the recalibrated model.

    `result.model` records its parent, and `result[measure, "original"]` is the parent's
    performance in the same patients. The other options are those of `develop`.
    """
    frame, source = as_source(data, model, check_outcome(outcome))
    method = ("recalibrate" if add is None else "extend") if method is None else method
    parent = _as_equation(source, outcome, percent)
    recipe = Updating(parent, method, add, shrink, alpha)
    check_missing(missing)
    if missing == "indicator" and add is None:
        complete(frame, outcome, [source], missing)  # refuses gaps that the model has no term for
        missing = "refuse"
    if missing == "fill_in":
        raise PrognosError(
            "An update learns from the predictors, so impute them: missing=Impute()."
        )
    check_codes(source, read_columns(frame, parent.predictors), frame)
    if isinstance(parent.link, DirectRisk):
        _check_risks(source, complete(frame, outcome, [source], "complete_cases")[0], percent)
    workers: dict[str, Any] = {"seed": seed, "jobs": jobs, "progress": progress}
    shared: dict[str, Any] = {"risk_groups": risk_groups, "cuts": cuts, "thresholds": thresholds}
    shared |= {"measures": measures, "resamples": resamples} | workers
    checks: dict[str, Any] = {"interactions": interactions, "time_transform": time_transform}
    result = develop(
        frame, outcome, recipe, validation=validation, missing=missing, **checks, **shared
    )

    cohorts: Any = [result.cohort]
    options = Options(**shared, threshold=result.facts.get("net_benefit_threshold"))
    if isinstance(missing, Impute | Imputed):
        scheme, formulas = choose_scheme(validation, False), [recipe.parse(frame.columns)]
        cohorts = prepare_data(frame, outcome, formulas, missing, scheme, **workers).completed
        options = options.for_each_of(len(cohorts))
    if missing != "indicator" or not any(
        map(np.any, parent.missing_values(result.cohort.columns).values())
    ):
        scored = [evaluate(one.observed, predictions_of(parent, one), options) for one in cohorts]
        _add_original(result, pool_results(scored))
    else:
        result.notes.append("The original model cannot score patients with gaps, so is not shown.")
    origin = replace(result.model.provenance, parent=result.facts["parent"])
    result.model = replace(result.model, provenance=origin)
    _add_choices(result)
    _add_notes(result, parent, frame)
    return result


def _as_equation(source: Source, outcome: Any, percent: bool) -> Equation:
    check_percent(percent, outcome.kind, [source])
    if isinstance(source, str):
        part = Part.direct(source, call("/", Name(source), 100) if percent else Name(source))
        link = Identity() if outcome.kind == "continuous" else DirectRisk(outcome.kind)
        return Equation((part,), link, horizon=getattr(outcome, "horizon", None), name=source)
    if not isinstance(source, Equation) or len(source.parts) > 1:
        what = "cause-specific model" if isinstance(source, Equation) else "learner"
        raise PrognosError(
            f"A {what} has no single linear predictor to update.",
            remedy="Add its predictions to the data, from model.predict(data), and update that "
            "column.",
        )
    if source.link.name == "likelihood_ratio":
        raise PrognosError(
            "This model gives no risks yet.", remedy="Use model.with_event_rate(rate) first."
        )
    return source


def _check_risks(source: Source, cohort: Cohort, percent: bool) -> None:
    linear = predictions_of(source, cohort, percent=percent).linear[0]
    if len(certain := cohort.rows[~np.isfinite(linear)]):
        raise PrognosError(
            f"The risk is exactly 0 or 1 in row {certain.min() + 1} ({len(certain):,} in all), "
            "which no update can move.",
            remedy="Give the risks unrounded, or the model's equation.",
            row=certain.min() + 1,
        )


def _add_original(result: Result, original: Result) -> None:
    result.groups["original"] = original.estimates
    for name in ("calibration_curve", "calibration_groups", "net_benefit"):
        if name in original.tables:
            result.tables[f"original_{name}"] = original.tables[name]
    result.methods.append("The original model was scored, unchanged, in the same patients.")


def _add_choices(result: Result) -> None:
    """What was selected in the resamples is an update, not a term."""
    result.facts.pop("selected", None)
    if (chosen := result.tables.pop("inclusion", None)) is not None:
        result.tables["update_choices"] = chosen.rename(columns={"term": "update"})


def _add_notes(result: Result, parent: Equation, frame: pd.DataFrame) -> None:
    if is_development_data(parent, result.cohort, frame):
        result.notes.insert(
            0,
            "These are the data that the original model was developed on. It is taken as given, "
            "so all the figures are apparent in that respect, and flatter it.",
        )
    if "update_slope" in result and result["update_slope"].value <= 0:  # type: ignore[operator]
        result.notes.append(
            "The slope is not above 0, so the update reverses the original model's order of "
            "patients. Check the coding of the outcome and of the inputs."
        )
    if isinstance(parent.link, GaussianTime):
        result.notes.append(
            f"The update learned only from events by time {parent.time_for(None):g}. Risks by "
            "other times rest on the original standard deviation."
        )
    result.notes.append("An updated model is a new one, and needs validating in other patients.")
