"""A validation: performance overall and in subgroups, and the case mix."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from prognos.errors import check_choice, listed
from prognos.plan.achieved_size import needed_to_validate
from prognos.presentation import wording
from prognos.presentation.blocks import Block, Chart, Heading, Table
from prognos.presentation.figures.development import MOST_LINES, cut_short
from prognos.presentation.figures.forest import ForestRow, measure_forest, standardised_differences
from prognos.presentation.figures.style import Figure
from prognos.presentation.sections import performance
from prognos.presentation.tables import frame_table, labelled
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

_MAIN_MEASURES = (("auc", "harrell_c", "uno_c", "r2"), ("oe_ratio", "calibration_in_the_large"),
                  ("calibration_slope",))  # fmt: skip


def findings(result: Result) -> list[str]:
    """Who was studied, then discrimination, calibration and usefulness."""
    opening = performance.opening(result, "The model was tested")
    if result.facts.get("setting") == "development":
        opening += " It was developed in these patients, so the figures flatter it."
    said = [opening, performance.discrimination(result), *performance.calibration_findings(result)]
    said += [_subgroup_finding(result), performance.usefulness(result)]
    purpose = "to validate such a model precisely"
    said.append(performance.shortfall(result, needed_to_validate(result), purpose))
    return list(filter(None, [*said, performance.cautions(result)]))


def _subgroup_finding(result: Result) -> str:
    """The range of calibration over the subgroups, and those in which it is clearly off."""
    measure = performance.level_measure(result)
    known = {
        name: group[measure]
        for name, group in result.groups.items()
        if measure in group and group[measure].lower is not None
    }
    if len(known) < 2:
        return ""
    by = wording.column_label(result, result.facts.get("by") or "subgroup")
    values = sorted(map(float, known.values()))
    low, high = (wording.number(values[end], wording.measure_decimals(measure)) for end in (0, -1))
    said = f"By {by}, {wording.measure_label(measure).lower()} ran from {low} to {high}."
    ideal, faults = wording.IDEALS[measure], []
    for side, fault in ((-1, "too high"), (1, "too low")):
        names = [
            name
            for name, estimate in known.items()
            if _subgroup_side(estimate, measure, len(known)) == side
        ]
        faults += [f"{fault} in {listed(names)}"] if names else []
    allowing = f"Allowing for the {len(known)} subgroups examined"
    if faults:
        return f"{said} {allowing}, the predictions were {', and '.join(faults)}."
    doubt = "though a small subgroup can hide a fault"
    return f"{said} {allowing}, none departed clearly from {ideal:g}, {doubt}."


def _subgroup_side(estimate: Estimate, measure: str, among: int) -> int | None:
    """With few events the log of O/E overstates an excess, so its square root must agree."""
    side = performance.side(estimate, wording.IDEALS[measure], among=among)
    if measure != "oe_ratio" or side != 1:
        return side
    assert estimate.lower
    excess, margin = 1 - float(estimate) ** -0.5, math.log(float(estimate) / estimate.lower) / 2
    on_root = Estimate(excess, lower=excess - margin, upper=excess + margin)
    return performance.side(on_root, 0, among=among)


def blocks(result: Result) -> list[Block]:
    """The measures, their figures, subgroups and case mix."""
    return [
        *performance.measure_tables(result),
        *performance.curves_and_groups(result),
        *_subgroups(result),
        *_case_mix(result),
    ]


def _subgroups(result: Result) -> Iterator[Block]:
    if not result.groups or not result.estimates:
        return
    by = wording.column_label(result, result.facts.get("by") or "subgroup")
    firsts = (next((name for name in kind if name in result), None) for kind in _MAIN_MEASURES)
    measures = list(filter(None, firsts)) or list(result.estimates)[:1]
    yield from (Heading("Subgroups"), _subgroup_table(result, by, measures))
    for measure in measures:
        name = "subgroups" if measure == measures[0] else f"subgroups_{measure}"
        caption = f"{wording.measure_label(measure)} by subgroup of {by}, with 95% confidence "
        caption += f"intervals.{cut_short(len(result.groups))}"
        yield Chart(name, caption, partial(subgroups, result, measure=measure))


def _subgroup_table(result: Result, by: str, measures: list[str]) -> Table:
    """A row for each subgroup, since there may be many."""
    known = result.tables.get("subgroups", pd.DataFrame({"group": list(result.groups)}))
    table = known.assign(group=known["group"].astype(str))
    groups = [result.groups.get(name, Estimates()) for name in table["group"]]
    for measure in measures:
        write = partial(wording.estimate_text, decimals=wording.measure_decimals(measure))
        table[measure] = [
            write(group[measure]) if measure in group else wording.BLANK for group in groups
        ]
    cautions = table.pop("note") if "note" in table else [""] * len(table)
    table["note"] = [
        " ".join(dict.fromkeys([caution, *(group[m].note for m in measures if m in group)])).strip()
        for caution, group in zip(cautions, groups, strict=True)
    ]
    caption = f"Performance by subgroup of {by}, with 95% confidence intervals."
    headings = {measure: wording.measure_label(measure) for measure in measures}
    return frame_table("subgroups", caption, table, headings=headings)


def _mean_and_sd(mean: float, sd: float) -> str:
    decimals = wording.decimals_for(sd or mean)
    return f"{wording.number(mean, decimals)} ({wording.number(sd, decimals)})"


def _case_mix(result: Result) -> Iterator[Block]:
    if "case_mix" not in result.tables:
        return
    mix = labelled(result, result.tables["case_mix"], "variable")
    summary = mix[["variable"]].replace("linear predictor", "Linear predictor")
    for data in ("development", "validation"):
        pairs = zip(mix[f"{data}_mean"], mix[f"{data}_sd"], strict=True)
        summary[data] = [_mean_and_sd(mean, sd) for mean, sd in pairs]
    summary["standardised_difference"] = mix["standardised_difference"]
    caption = "Case mix: mean (SD) in the development and validation data."
    footnote = "For a level of a category, the mean is a proportion."
    places = dict.fromkeys(("standardised_difference", "development", "validation"), 2)
    yield Heading("Case mix")
    yield frame_table("case_mix", caption, summary, decimals=places, footnotes=[footnote])
    caption = f"Validation minus development mean, in standard deviations.{cut_short(len(mix))}"
    yield Chart("case_mix", caption, partial(case_mix, result))
    if len(pairs_table := result.tables.get("case_mix_correlations", pd.DataFrame())):
        change = (pairs_table["validation"] - pairs_table["development"]).abs()
        largest = labelled(result, pairs_table.loc[change.nlargest(8).index], "first", "second")
        caption = "The correlations between predictors that differ most."
        headings = {"first": "Predictor", "second": "With"}
        yield frame_table(
            "case_mix_correlations", caption, largest, headings=headings, decimals=places
        )


def subgroups(result: Result, *, measure: str) -> Figure:
    """A forest plot of one measure in each subgroup and in everyone."""
    check_choice("measure", measure, list(result.estimates))
    table = result.tables.get("subgroups")
    counts = {} if table is None else {str(r["group"]): r for r in table.to_dict("records")}
    keys = ["patients"] if wording.is_continuous(result) else ["patients", "events"]
    facts: dict[str, Any] = dict(result.facts)
    absent = Estimate.undefined("not computed")
    rows = [
        ForestRow(
            name,
            estimates.get(measure, absent),
            " / ".join(wording.number(counts[name][key], 0) for key in keys if name in counts),
        )
        for name, estimates in list(result.groups.items())[:MOST_LINES]
    ]
    total = " / ".join(wording.number(count, 0) for count in map(facts.get, keys))
    rows.append(ForestRow("All patients", result[measure], total, pooled=True))
    reference = wording.IDEALS.get(measure, result[measure].value)
    return measure_forest(rows, measure, " / ".join(keys).capitalize(), reference)


def case_mix(result: Result) -> Figure:
    """Each variable's standardised difference between validation and development data."""
    table = result.tables["case_mix"]
    table = table.iloc[[*range(min(len(table), MOST_LINES) - 1), -1]]
    names = [wording.column_label(result, name) for name in table["variable"]]
    differences = table["standardised_difference"]
    return standardised_differences(names, differences, "Standardised difference")
