"""The tables and figures of performance that developments and validations share."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from prognos.measures.catalogue import MEASURES
from prognos.presentation import wording
from prognos.presentation.blocks import Block, Chart
from prognos.presentation.figures.performance import calibration, decision_curve, risks, roc
from prognos.presentation.tables import estimates_table, frame_table, own_table
from prognos.results.result import Estimates, Result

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


def performance_tables(result: Result) -> list[Block]:
    """Every measure, with a key to reading them; then any estimates that are not measures."""
    ideals = "; ".join(text for measure, text in _IDEALS.items() if measure in result)
    footnotes = [f"{ideals[0].upper()}{ideals[1:]}."] if ideals else []
    if is_internally_validated(result):
        footnotes.append(f"Internal validation: {result.facts['validation']}.")
    threshold = result.facts.get("net_benefit_threshold")
    if (
        threshold is not None
        and "net_benefit" in result
        and not (result.apparent or result.estimates)["net_benefit"].note
    ):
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


def performance_blocks(result: Result) -> list[Block]:
    """The curves of performance, then the tables of groups and strata."""
    tables, continuous = result.tables, wording.is_continuous(result)
    apparent = " (apparent performance)" if result.analysis == "development" else ""
    blocks: list[Block] = []
    if tables.keys() & {"calibration_curve", "calibration_groups"}:
        used = ("calibration_curve", "corrected_calibration")
        draw = partial(calibration, result)
        blocks.append(Chart("calibration", _calibration_caption(result), draw, used))
    uncorrected = "" if "corrected_net_benefit" in tables else apparent
    captions = {
        "roc": f"Receiver operating characteristic curve{apparent}.",
        "net_benefit": "Decision curve: the net benefit of treating patients whose "
        f"risk is at or above the threshold, with its 95% confidence band{uncorrected}.",
        "risk_distribution": "Distribution of the predictions."
        if continuous
        else "Predicted risk in patients with and without the event.",
    }
    for name, figure, table in [
        ("roc", roc, "roc"),
        ("decision_curve", decision_curve, "net_benefit"),
        ("risks", risks, "risk_distribution"),
    ]:
        if table in tables:
            shown, is_curve = (table, f"corrected_{table}"), len(tables[table]) > 1
            blocks.append(Chart(name, captions[table], partial(figure, result), shown, is_curve))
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
    shown = table[
        ["threshold", "share_treated", "treat_all", "net_benefit", "lower", "upper", "note"]
    ]
    headings = {"net_benefit": "Apparent" if result.analysis == "development" else "Model"}
    if (corrected := result.tables.get("corrected_net_benefit")) is not None:
        names = {"lower": "corrected_lower", "upper": "corrected_upper"}
        columns = corrected[["threshold", "corrected", *names]].rename(columns=names)
        shown = shown.merge(columns, on="threshold", how="left")
        headings["corrected"] = "Internal validation"
    caption, shares = "Net benefit at the chosen thresholds.", ["threshold", "share_treated"]
    return [frame_table("net_benefit", caption, shown, headings=headings, percent=shares)]


def _stratum(start: float, end: float) -> str:
    low, high = wording.chosen_percent(start), wording.chosen_percent(end)
    if start <= 0 and end < 1:
        return f"< {high}"
    return f"≥ {low}" if end >= 1 else f"{low.removesuffix('%')} to < {high}"
