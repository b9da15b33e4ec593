"""The tables of a validation across cohorts."""

from dataclasses import replace
from functools import partial

import pandas as pd

from prognos.presentation import wording
from prognos.presentation.blocks import Table
from prognos.presentation.figures.cohorts import counts_text
from prognos.presentation.tables import frame_table
from prognos.results.result import Result

MOST_COLUMNS = 6  # cohorts side by side
MOST_MEASURES = 5
_USUAL = ("auc", "harrell_c", "r2", "calibration_slope", "calibration_in_the_large", "oe_ratio")
_SCALES = "τ² is on the scale of pooling: logit for an AUC or C, and log for observed / expected."


def main_measures(result: Result) -> list[str]:
    """The measures that a report shows cohort by cohort: all of a few, or else the usual ones."""
    pooled = list(result.tables["pooled"]["measure"].unique())
    usual = [name for name in pooled if name in _USUAL]
    return pooled if len(pooled) <= MOST_MEASURES else (usual or pooled)[:MOST_MEASURES]


def pooled_table(result: Result) -> Table:
    """Each model's pooled measures, with their heterogeneity."""
    table = result.tables["pooled"].query("cohorts > 0")
    limits = zip(table["prediction_lower"], table["prediction_upper"], strict=True)
    shown = table.drop(columns=["lower", "upper", "prediction_lower", "prediction_upper"]).assign(
        value=_with_intervals(table),
        prediction=[
            " to ".join(wording.number(end, 2) for end in ends if pd.notna(end)) for ends in limits
        ],
    )
    return frame_table(
        "pooled",
        "Performance pooled over cohorts.",
        _without_sole_model(result, shown),
        headings={"value": "Estimate (95% CI)", "prediction": "95% prediction interval"},
        percent=["i2"],
        decimals={"i2": 0, "tau2": 3},
        footnotes=[_SCALES, "A prediction interval, for a new cohort, needs five cohorts."],
    )


def by_cohort_table(result: Result) -> Table:
    """A row for each model and cohort, and a column for each measure."""
    table = result.tables["by_cohort"]
    table = table[table["measure"].isin(main_measures(result))]
    table = table.assign(text=_with_intervals(table))
    rows = []
    for _, own in table.groupby(["model", "cohort"], sort=False):
        row = own.iloc[0][["model", "cohort", "patients", "events"]].to_dict()
        notes = " ".join(dict.fromkeys(filter(None, own["note"])))
        rows.append(row | dict(zip(own["measure"], own["text"], strict=True)) | {"note": notes})
    shown = _without_sole_model(result, pd.DataFrame(rows))
    headings = {name: wording.measure_label(name) for name in table["measure"]}
    caption = "Performance in each cohort, with 95% confidence intervals."
    return frame_table("by_cohort", caption, shown, headings=headings)


def eligibility_tables(result: Result) -> list[Table]:
    """Models down the side and cohorts across, a few at a time; or one model's list of cohorts."""
    table, caption = result.tables["eligibility"], "What could be validated"
    if len(result.facts["models"]) == 1:
        return [frame_table("eligibility", f"{caption}.", table.drop(columns="model"))]
    tables, cohorts = list[Table](), result.facts["cohorts"]
    for start in range(0, len(cohorts), MOST_COLUMNS):
        some = table[table["cohort"].isin(cohorts[start : start + MOST_COLUMNS])]
        marks = {note: n for n, note in enumerate(dict.fromkeys(filter(None, some["note"])), 1)}
        texts = [
            ((counts_text(row) or "Yes") if row["validated"] else "No")
            + (f" [{marks[row['note']]}]" if row["note"] else "")
            for row in some.to_dict("records")
        ]
        grid = some.assign(text=texts).pivot(index="model", columns="cohort", values="text")
        grid = grid.reindex(some["model"].unique(), columns=cohorts[start : start + MOST_COLUMNS])
        grid.insert(0, "Model", grid.index, allow_duplicates=True)
        cells = grid.fillna(wording.BLANK).reset_index(drop=True).rename_axis(columns=None)
        name = f"eligibility_{len(tables) + 1}" if tables else "eligibility"
        reasons = tuple(f"[{mark}] {note}" for note, mark in marks.items())
        title = f"{caption}{', continued' * bool(tables)}: events / patients."
        tables.append(Table(name, title, cells, reasons))
    return tables


def comparison_table(result: Result) -> Table:
    """The first measure of each pair; the result's table has them all."""
    table = result.tables["comparisons"].drop_duplicates(["first", "second"])
    headings = {
        "first": "First model",
        "second": "Second model",
        "cohorts": "Shared cohorts",
        "first_value": "First",
        "second_value": "Second",
        "difference": "Second − first",
    }
    note = "Differences are pooled on their own, so they need not equal that of the pooled figures."
    shown = frame_table(
        "comparisons",
        "Models compared in the cohorts that they share.",
        table,
        headings=headings,
        decimals={"difference": 3},
        footnotes=[note] * ("difference" in table),
    )
    return replace(shown, tables=("cohort_differences",))


def participant_tables(result: Result) -> list[Table]:
    """The cohorts, their harmonisation and their gaps."""
    tables, made = result.tables, []
    if "cohorts" in tables:
        headings = {
            "supplied": "Rows supplied",
            "incomplete": "With a missing value",
            "models": "Models validated",
        }
        made.append(frame_table("cohorts", "The cohorts.", tables["cohorts"], headings=headings))
    if "harmonisation" in tables:
        key = "Filled: empty or absent before the rule. Changed: it had another value."
        caption = "What each rule of harmonisation did, in rows."
        made.append(frame_table("harmonisation", caption, tables["harmonisation"], footnotes=[key]))
    if (missing_values := tables.get("cohort_missing_by_variable")) is not None:
        shown = missing_values[missing_values["missing"] > 0].drop(columns="not_applicable")
        shown = shown.replace({"method": wording.IMPUTED_BY})
        shown = shown.assign(variable=shown["variable"].map(partial(wording.column_label, result)))
        caption = "Missing values in each cohort."
        made.append(frame_table("cohort_missing_by_variable", caption, shown, percent=["share"]))
    return made


def spread_table(result: Result) -> Table:
    """The linear predictor in each cohort."""
    table = _without_sole_model(result, result.tables["linear_predictor"])
    places = dict.fromkeys(map(str, table.columns), 2)
    caption = "The linear predictor in each cohort."
    return frame_table("linear_predictor", caption, table, decimals=places)


def _with_intervals(table: pd.DataFrame) -> list[str]:
    return [
        "undefined"
        if pd.isna(value)
        else wording.with_interval(value, lower, upper, decimals=wording.measure_decimals(measure))
        for measure, value, lower, upper in table[["measure", "value", "lower", "upper"]].to_numpy()
    ]


def _without_sole_model(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns="model") if len(result.facts["models"]) == 1 else table
