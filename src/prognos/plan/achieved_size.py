"""The patients that the planner would have asked for, given what a finished study found."""

import math
from typing import Any

from prognos.errors import PrognosError
from prognos.measures.catalogue import RANK_MEASURES
from prognos.plan.development_size import development_size
from prognos.plan.validation_size import validation_size
from prognos.results.result import Result

# A plan needs some strength. A model that shows less would need more patients still.
LEAST_AUC, LEAST_R2 = 0.6, 0.05
USUAL_AUC = 0.75  # for a study that did not measure its own


def needed_to_develop(result: Result) -> float | None:
    """For its candidate parameters, event rate and strength. None if no plan fits them."""
    facts, r2 = result.facts, result.estimates.get("r2")
    events, risk = facts.get("events"), facts.get("observed_risk")
    if _is_weighted(result):
        return None
    study: dict[str, Any]
    if facts.get("outcome_kind") == "continuous" and r2 and r2.value is not None:
        study = {"outcome": "continuous", "r2": max(r2.value, LEAST_R2), "mean": 0, "sd": 1}
    elif not events:
        return None
    elif facts.get("horizon") and risk and risk < 1:
        follow_up = events / facts["patients"] / -math.log1p(-risk)  # in horizons
        study = {"outcome": "time_to_event", "risk": risk, "horizon": 1}
        study |= {"mean_follow_up": follow_up, "auc": _auc(result)}
    else:
        study = {"event_rate": events / facts["patients"], "auc": _auc(result)}
    try:
        size = development_size(parameters=facts.get("candidate_df", 0), **study)
    except PrognosError:  # no parameters, or a model that is all but perfect
        return None
    return size["n_recommended"].value


def needed_to_validate(result: Result) -> float | None:
    """At the planner's usual precision, taking the events seen as a binary outcome."""
    if _is_weighted(result) or not (events := result.facts.get("events")):
        return None
    try:
        size = validation_size(event_rate=events / result.facts["patients"], auc=_auc(result))
    except PrognosError:  # every patient had the event, or the model is all but perfect
        return None
    return size["n"].value


def _is_weighted(result: Result) -> bool:
    """The planner's formulas are for a sample with its population's event rate."""
    return "effective_patients" in result.facts


def _auc(result: Result) -> float:
    values = (result[name].value for name in RANK_MEASURES if name in result)
    return max(next((value for value in values if value is not None), USUAL_AUC), LEAST_AUC)
