"""What rounding to points costs, measured in patients."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.columns import Columns, as_frame, read_columns
from prognos.errors import PrognosError, Setting
from prognos.measures.catalogue import MEASURES
from prognos.measures.paired import PAIRED, Pair
from prognos.measures.scored import Scored
from prognos.missing.completed_data import CompletedData
from prognos.missing.completion import complete
from prognos.missing.rules import Missing
from prognos.models.equation import Equation
from prognos.models.inputs import conformed
from prognos.numerics.arrays import Floats
from prognos.options.bedside import Points
from prognos.performance.predictions import fixed_models, predictions_of
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

FULL, SCORE = "Full equation", "Points score"
_MEASURES = ("auc", "brier", "r2", "rmse", "oe_ratio", "calibration_slope")
_GROUPS = 20


@dataclass(frozen=True)
class Patients:
    """Their predictors and, if they are known, their outcomes."""

    columns: Columns
    notes: tuple[str, ...] = ()
    cohort: Cohort | None = None  # those of a development
    completed: CompletedData | None = None  # or those that the user gave


def patients_of(call: Points, model: Equation) -> Patients | None:
    """Those of the call's data or, failing that, of the development that its model may be."""
    source, data, outcome = call.model, call.data, call.outcome
    if data is None:
        if outcome is not None:
            raise PrognosError(
                "An outcome needs the data that hold it.", remedy="Give both, or neither."
            )
        return _developed_in(source.cohort, model) if isinstance(source, Result) else None
    if outcome is None:
        return _without_outcome(data, model, call.missing)
    frame = fixed_models(data, [model], outcome)[0]
    completed = complete(frame, outcome, [model], call.missing, **call.workers)
    first = completed.first
    return Patients(conformed(model.inputs, first.columns), first.notes, completed=completed)


def with_loss(result: Result, full: Equation, patients: Patients | None) -> Result:
    """Both models' performance, and how far apart their predictions are."""
    if patients is None:
        result.notes.append(
            "Give data and an outcome to measure the score against the full equation in patients."
        )
        return result
    exact, rounded = (model.score(patients.columns)[0] for model in (full, result.model))
    apart = np.abs(rounded - exact)
    result.estimates = Estimates(
        mean_absolute_difference=Estimate(float(apart.mean())),
        largest_difference=Estimate(float(apart.max())),
    )
    result.tables["agreement"] = _agreement(exact, rounded)
    result.facts["measured_in"] = len(exact)
    result.notes += patients.notes
    compare = partial(_compared, full, result.model)
    if patients.completed:
        performance = patients.completed.pooled(compare)
    elif patients.cohort:
        performance = compare(patients.cohort)
    else:
        return result
    result.estimates.update(performance.estimates)
    result.groups = performance.groups
    return patients.completed.annotate(result) if patients.completed else result


def _developed_in(cohort: Cohort | None, model: Equation) -> Patients | None:
    if cohort is None or not set(model.predictors) <= cohort.columns.keys():
        return None
    notes = ["The loss was measured in the development data, which flatter both models."]
    incomplete = np.any(list(model.missing_values(cohort.columns).values()), axis=0)
    if incomplete.all():
        return None
    if count := incomplete.sum():
        notes.append(f"{count:,} patients with a missing predictor were not used for that.")
        cohort = cohort.take(np.flatnonzero(~incomplete))
    is_same_time = not cohort.observed.is_time_to_event or cohort.observed.horizon == model.horizon
    columns = conformed(model.inputs, cohort.columns)
    return Patients(columns, tuple(notes), cohort if is_same_time else None)


def _without_outcome(data: Any, model: Equation, missing: Missing) -> Patients:
    if missing not in ("refuse", "complete_cases"):
        raise PrognosError(
            "Without an outcome, missing is 'refuse' or 'complete_cases'.",
            remedy=("Give the outcome, or use ", Setting("missing", "complete_cases"), "."),
            option="missing",
        )
    frame = as_frame(data)
    is_scored = model.predict(frame, missing=str(missing)).notna().to_numpy()
    if not is_scored.any():
        raise PrognosError(
            "No row of the data has all of the model's predictors.", remedy="Check the data."
        )
    columns = conformed(model.inputs, read_columns(frame, model.predictors))
    left_out = f"{(~is_scored).sum():,} rows with a missing predictor were left out."
    notes = () if is_scored.all() else (left_out,)
    return Patients({name: column[is_scored] for name, column in columns.items()}, notes)


def _compared(full: Equation, score: Equation, cohort: Cohort) -> Result:
    """Each model's measures, and the score's minus the full equation's."""
    observed = cohort.observed
    own = [MEASURES[name] for name in _MEASURES if observed.kind in MEASURES[name].kinds]
    old, new = (Scored(observed, predictions_of(model, cohort)) for model in (full, score))
    pair = Pair(old, new)
    result = Result("points", "")
    for name, scored in ((FULL, pair.old), (SCORE, pair.new)):
        result.groups[name] = Estimates({measure.name: measure.estimate(scored) for measure in own})
    paired = [PAIRED[name] for measure in own if (name := f"delta_{measure.name}") in PAIRED]
    result.estimates = Estimates({measure.name: measure.estimate(pair) for measure in paired})
    return result


def _agreement(exact: Floats, rounded: Floats) -> pd.DataFrame:
    """In groups of rising score: the mean of both predictions, and 95% of the full equation's."""
    edges = np.unique(np.quantile(rounded, np.linspace(0, 1, _GROUPS + 1)[1:-1]))
    frame = pd.DataFrame({"score": rounded, "full": exact})
    groups = frame.groupby(np.searchsorted(edges, rounded))
    table = groups.mean().assign(patients=groups.size())
    table["full_from"], table["full_to"] = (groups["full"].quantile(q) for q in (0.025, 0.975))
    return table.reset_index(drop=True)
