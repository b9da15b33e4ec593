"""Performance in words, tables and figures, as developments and validations share it.

A sentence claims a difference only where the interval shows one.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from prognos.measures.catalogue import MEASURES
from prognos.presentation import wording
from prognos.presentation.blocks import Block, Chart
from prognos.presentation.figures.performance import calibration, decision_curve, risks, roc
from prognos.presentation.tables import estimates_table, frame_table, own_table
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

_AGAINST_CHANCE: dict[int | None, str] = {
    -1: " That is worse than chance.",
    0: " That is not clearly above chance.",
}
_SETTINGS = {
    "development": "Development data",
    "temporal": "Temporal validation",
    "geographical": "Geographical validation",
    "independent": "Independent validation",
}
_IDEALS = {
    "auc": "an AUC or C of 0.5 is chance and 1 is perfect",
    "brier": "a lower Brier score is better",
    "calibration_slope": "the ideal slope is 1",
    "oe_ratio": "the ideal observed / expected is 1",
    "calibration_in_the_large": "the ideal calibration in the large is 0",
}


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
            verdict = _AGAINST_CHANCE.get(side(estimate, 0.5), "")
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
    span = f"a threshold of {last:g}%"
    if first < last:
        span = f"thresholds from {first:g}% to {last:g}%"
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


def is_internally_validated(result: Result) -> bool:
    """Whether a development's estimates are other than the apparent ones."""
    return result.analysis == "development" and bool(result.facts.get("validation"))


def split_measures(estimates: Estimates) -> tuple[Estimates, Estimates]:
    """The measures of one model's performance, and the other estimates."""
    measures, others = Estimates(), Estimates()
    for name, estimate in estimates.items():
        (measures if name in MEASURES else others)[name] = estimate
    return measures, others


def performance_columns(result: Result) -> dict[str, Estimates]:
    """The measures of performance in a development or a validation, by their headings."""
    if result.analysis == "validation":
        setting = result.facts.get("setting", "")
        columns = {_SETTINGS.get(setting, "External validation"): result.estimates}
    elif is_internally_validated(result):
        columns = {"Apparent": result.apparent, "Internal validation": result.estimates}
    else:
        columns = {"Apparent": result.estimates}
    if "update" in result.facts and "original" in result.groups:
        columns = {"Original model": result.groups["original"], **columns}
    return {heading: split_measures(estimates)[0] for heading, estimates in columns.items()}


def measure_tables(result: Result) -> list[Block]:
    """Every measure, with a key to reading them; then any estimates that are not measures."""
    ideals = "; ".join(text for measure, text in _IDEALS.items() if measure in result)
    footnotes = [f"{ideals[0].upper()}{ideals[1:]}."] if ideals else []
    if is_internally_validated(result):
        footnotes.append(f"Internal validation: {result.facts['validation']}.")
    threshold = result.facts.get("net_benefit_threshold")
    benefit = (result.apparent or result.estimates).get("net_benefit")
    if threshold is not None and "net_benefit" in result and benefit and not benefit.note:
        footnotes.append(f"Net benefit is at a threshold of {wording.chosen_percent(threshold)}.")
    caption = "Performance, with 95% confidence intervals."
    _, others = split_measures(result.estimates)
    return [
        estimates_table("performance", caption, performance_columns(result), footnotes=footnotes),
        estimates_table("other_estimates", "Other estimates.", {"Estimate": others}),
    ]


def optimism_table(result: Result, decimals: int) -> Block:
    """Apparent and corrected values, if there are any. Those of a measurement follow their size."""
    columns = () if wording.is_continuous(result) else ("apparent", "optimism", "corrected")
    footnote = "Optimism is what a model loses on going from its own sample to other patients."
    caption, places = "Correction for optimism.", dict.fromkeys(columns, decimals)
    return own_table(result, "optimism", caption, decimals=places, footnotes=[footnote])


def curves_and_groups(result: Result) -> list[Block]:
    """The curves of performance, then the tables of groups and strata."""
    tables, continuous = result.tables, wording.is_continuous(result)
    apparent = " (apparent performance)" if result.analysis == "development" else ""
    blocks: list[Block] = []
    if tables.keys() & {"calibration_curve", "calibration_groups"}:
        used = ("calibration_curve", "corrected_calibration")
        draw = partial(calibration, result)
        blocks.append(Chart("calibration", _calibration_caption(result), draw, used))
    uncorrected = "" if "corrected_net_benefit" in tables else apparent
    curve = f"Receiver operating characteristic curve{apparent}."
    benefit = (
        "Decision curve: the net benefit of treating patients whose risk is at or above the "
        f"threshold, with its 95% confidence band{uncorrected}."
    )
    by_event = "Predicted risk in patients with and without the event."
    distribution = "Distribution of the predictions." if continuous else by_event
    for name, caption, figure, table in [
        ("roc", curve, roc, "roc"),
        ("decision_curve", benefit, decision_curve, "net_benefit"),
        ("risks", distribution, risks, "risk_distribution"),
    ]:
        if table in tables:
            shown, is_curve = (table, f"corrected_{table}"), len(tables[table]) > 1
            blocks.append(Chart(name, caption, partial(figure, result), shown, is_curve))
    return [*blocks, *_group_tables(result, apparent), *_chosen_thresholds(result)]


def _calibration_caption(result: Result) -> str:
    curve, parts = result.tables.get("calibration_curve"), ["Calibration."]
    if curve is not None:
        band = " with its 95% confidence band" if curve["lower"].notna().any() else ""
        parts.append(f"The solid line is the smoothed outcome{band}.")
    if "corrected_calibration" in result.tables:
        parts.append("The dashed line is that curve after internal validation.")
    if "calibration_groups" in result.tables:
        parts.append("Points are groups of patients, with 95% confidence intervals.")
    if "risk_distribution" in result.tables:
        parts.append("The strip below shows where the predictions lie.")
    return " ".join(parts)


def _group_tables(result: Result, apparent: str) -> Iterator[Block]:
    shares = [] if wording.is_continuous(result) else ["predicted", "observed", "share"]
    censored = ["Observed risks allow for censoring."] if result.facts.get("horizon") else []
    captions = {
        "calibration_groups": f"Calibration in groups of patients{apparent}.",
        "strata": f"Strata of predicted risk{apparent}.",
    }
    for name, caption in captions.items():
        if (table := result.tables.get(name)) is None:
            continue
        if name == "strata":
            table = table.assign(stratum=list(map(_stratum, table["risk_from"], table["risk_to"])))
        table = table.drop(columns=["se", "risk_from", "risk_to"], errors="ignore")
        headings = {"stratum": "Predicted risk", "predicted": "Mean predicted"}
        options: dict[str, Any] = {"headings": headings, "percent": shares, "footnotes": censored}
        options["decimals"] = {"likelihood_ratio": 2}
        yield frame_table(name, caption, table, **options)


def _chosen_thresholds(result: Result) -> list[Block]:
    """Net benefit as a table, where the thresholds are few enough to have been chosen."""
    table = result.tables.get("net_benefit")
    if table is None or len(table) > 10:
        return []
    shares = ["threshold", "share_treated"]
    shown = table[[*shares, "treat_all", "net_benefit", "lower", "upper", "note"]]
    headings = {"net_benefit": "Apparent" if result.analysis == "development" else "Model"}
    if (corrected := result.tables.get("corrected_net_benefit")) is not None:
        names = {"lower": "corrected_lower", "upper": "corrected_upper"}
        columns = corrected[["threshold", "corrected", *names]].rename(columns=names)
        shown = shown.merge(columns, on="threshold", how="left")
        headings["corrected"] = "Internal validation"
    caption = "Net benefit at the chosen thresholds."
    return [frame_table("net_benefit", caption, shown, headings=headings, percent=shares)]


def _stratum(start: float, end: float) -> str:
    low, high = wording.chosen_percent(start), wording.chosen_percent(end)
    if start <= 0 and end < 1:
        return f"< {high}"
    return f"≥ {low}" if end >= 1 else f"{low.removesuffix('%')} to < {high}"
