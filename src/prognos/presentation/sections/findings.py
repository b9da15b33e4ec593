"""Performance in plain words. A sentence claims a difference only where the interval shows one."""

import numpy as np

from prognos.presentation import wording
from prognos.results.estimate import Estimate
from prognos.results.result import Result


def quoted(name: str, estimate: Estimate, decimals: int | None = 2) -> str:
    """'AUC 0.70, 95% CI 0.65 to 0.75'."""
    limits = estimate.lower, estimate.upper
    text = wording.with_interval(estimate.value, *limits, decimals=decimals)
    return f"{name} {text.replace(' (', ', 95% CI ').removesuffix(')')}"


def opening(result: Result, done: str) -> str:
    """What was `done`, as in 'The model was tested', in whom, and with what missing."""
    return f"{done} in {_patients_and_events(result)}. {_missing_values(result)}".strip()


def _patients_and_events(result: Result) -> str:
    """'686 patients, of whom 285 had the event (status = 1 by 5 years)'."""
    facts = result.facts
    text = f"{facts['patients']:,} patients" if "patients" in facts else "these patients"
    events, outcome = facts.get("events"), wording.outcome_label(result)
    if events is None:
        return f"{text}, to predict {outcome}" if "outcome" in facts else text
    if facts.get("sampling") == "case_control":
        return f"{events:,} cases ({outcome}) and {facts['patients'] - events:,} controls"
    return f"{text}, of whom {events:,} had the event ({outcome})"


def _missing_values(result: Result) -> str:
    """How many patients had a missing value, and what became of them."""
    missing = result.facts.get("missing", {})
    if not (count := missing.get("incomplete")):
        return ""
    if missing["rule"] == "complete_cases":
        return f"Another {count:,} had a missing value and were left out."
    done = {"impute": "imputed", "indicator": "marked by an indicator"}.get(missing["rule"])
    return f"Of all these, {count:,} had missing values, which were {done or 'filled in'}."


def discrimination(result: Result) -> str:
    """How well the predictions tell patients apart."""
    if (r2 := _defined(result, "r2")) is not None:
        rmse = _defined(result, "rmse")
        error = f" A typical error was {wording.number(rmse.value)} (RMSE)." if rmse else ""
        if (r2.value or 0) <= 0:
            return f"The predictions did no better than the mean ({quoted('R²', r2)}).{error}"
        share = wording.percent(r2.value, 0)
        return f"The predictions explained {share} of the variation ({quoted('R²', r2)}).{error}"
    pairs = {
        "auc": "Of two patients, one with the event and one without, the first",
        "harrell_c": "Of two patients, the one whose event came first",
        "uno_c": "Of two patients, the one whose event came first",
    }
    for measure, pair in pairs.items():
        if (estimate := _defined(result, measure)) is not None:
            verdict = {
                -1: " That is worse than chance.",
                0: " That is not clearly above chance.",
                1: "",
                None: "",
            }[side(estimate, 0.5)]
            return (
                f"{pair} had the higher predicted risk {estimate.value:.0%} of the time "
                f"({quoted(wording.measure_label(measure), estimate)})." + verdict
            )
    return ""


def level(result: Result) -> str:
    """Whether the predictions are too high or too low on average."""
    continuous = wording.is_continuous(result)
    measure, ideal = ("calibration_in_the_large", 0) if continuous else ("oe_ratio", 1)
    means = result.facts.get("mean_risk"), result.facts.get("observed_risk")
    if (estimate := _defined(result, measure)) is None or None in means:
        return ""
    predicted, observed = map(wording.number if continuous else wording.percent, means)
    verdict = {
        1: ", so the predictions were too low on average",
        -1: ", so the predictions were too high on average",
        0: ", with no clear difference between them",
        None: "",
    }[side(estimate, ideal)]
    name, decimals = ("difference", None) if continuous else ("observed / expected", 2)
    return (
        f"The mean {'prediction' if continuous else 'predicted risk'} was {predicted} and the "
        f"observed {'mean' if continuous else 'risk'} {observed}{verdict} "
        f"({quoted(name, estimate, decimals)})."
    )


def spread(result: Result) -> str:
    """Whether the predictions are too extreme or too timid."""
    if (slope := _defined(result, "calibration_slope")) is None:
        return ""
    verdict = {
        -1: "The predictions were too extreme: they differed more than the outcomes did",
        1: "The predictions were too close together: outcomes differed more than predicted",
        0: "There was no clear sign that the predictions were too extreme or too close together",
        None: "A slope below 1 would mean that the predictions are too extreme",
    }[side(slope, 1)]
    if slope.lower is None and (slope.value or 0) < 1:
        verdict = "Predictions are too extreme by as much as the slope falls short of 1"
    if (slope.value or 0) <= 0:
        verdict = "Higher predictions did not go with higher outcomes"
    return f"{verdict} ({quoted('calibration slope', slope)})."


def usefulness(result: Result) -> str:
    """The longest run of thresholds at which the model beats treating all and treating none."""
    if (curve := result.tables.get("net_benefit")) is None or curve["net_benefit"].isna().all():
        return ""
    better = (curve["net_benefit"] > np.maximum(curve["treat_all"], 0) + 1e-9).to_numpy()
    if len(curve) > 20:  # among the last few patients the curve is noise
        better = better & (curve["share_treated"] > 0.01).to_numpy()
    rivals = "treating everyone and treating no one"
    if not better.any():
        return f"Using the model showed no net benefit over the better of {rivals}."
    starts, stops = np.flatnonzero(np.diff(better, prepend=False, append=False)).reshape(-1, 2).T
    longest = np.argmax(stops - starts)
    first, last = 100 * curve["threshold"].to_numpy()[[starts[longest], stops[longest] - 1]]
    span = (
        f"thresholds from {first:g}% to {last:g}%" if first < last else f"a threshold of {last:g}%"
    )
    return f"At {span}, the estimated net benefit of using the model was above that of {rivals}."


def cautions(result: Result) -> str:
    """A pointer to the notes."""
    count = len(set(result.notes))
    notes = "the note" if count == 1 else f"the {count} notes"
    return f"See also {notes} on this analysis." if count else ""


def _defined(result: Result, measure: str) -> Estimate | None:
    estimate = result.estimates.get(measure)
    return None if estimate is None or estimate.value is None else estimate


def side(estimate: Estimate, ideal: float) -> int | None:
    """1 or -1 if the whole interval is above or below the ideal, else 0; None without one."""
    if estimate.lower is None or estimate.upper is None:
        return None
    return (estimate.lower > ideal) - (estimate.upper < ideal)
