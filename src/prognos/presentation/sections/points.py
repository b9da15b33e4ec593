"""The report's section on a points score."""

from functools import partial

import pandas as pd

from prognos.bedside.loss import FULL, SCORE
from prognos.presentation import wording
from prognos.presentation.blocks import Block, Chart, Table
from prognos.presentation.figures.points import (
    points_card,
    predicted_text,
    score_against_equation,
    span_text,
)
from prognos.presentation.tables import estimates_table, frame_table
from prognos.results.result import Estimates, Result

_DISTANCES = ("mean_absolute_difference", "largest_difference")


def findings(result: Result) -> list[str]:
    """The span of the score and its classes, and what it loses."""
    totals, facts = result.tables["totals"], result.facts
    word = str(totals.columns[1])
    low, high = (predicted_text(result, value) for value in totals[word].iloc[[0, -1]])
    classes = "; ".join(f"{row[0]}, {row[1]} points" for row in _classes(result).to_numpy())
    said = [
        f"The score runs from 0 points (a {word} of {low}) to {facts['maximum']} ({high}).",
        f"Its classes are: {classes}.",
        f"A point is given for {wording.number(float(facts['unit']))} on the linear predictor. "
        "Within the predictors' ranges, the score departs from the full linear predictor by at "
        f"most {wording.number(facts['largest_error'])}.",
    ]
    if "mean_absolute_difference" in result:
        mean, most = (_difference(result, result[name].value) for name in _DISTANCES)
        unit = "" if wording.is_continuous(result) else " percentage points"
        said.append(
            f"In {facts['measured_in']:,} patients, its {word} differs from the full equation's by "
            f"{mean}{unit} on average, and by at most {most}."
        )
    for measure, full in list(result.groups.get(FULL, {}).items())[:2]:
        said.append(
            f"{wording.measure_label(measure)}: {wording.number(result[measure, SCORE].value)} for "
            f"the score, and {wording.number(full.value)} for the full equation."
        )
    return said


def blocks(result: Result) -> list[Block]:
    """The chart, the risk of each total, the classes, and the loss."""
    chart, totals = result.tables["points"], result.tables["totals"]
    once = chart.assign(predictor=chart["predictor"].mask(chart["predictor"].duplicated(), ""))
    word = str(totals.columns[1])
    shown: list[Block] = [
        Chart("points", "The points chart.", partial(points_card, result), in_report=False),
        frame_table("points", "Points for each predictor", once),
        frame_table("totals", f"The {word} for each total", totals, percent=["risk"]),
        Table("classes", "Risk classes.", _classes(result)),
    ]
    if result.groups:
        paired = (name for name in result.estimates if name not in _DISTANCES)
        differences = Estimates({name.removeprefix("delta_"): result[name] for name in paired})
        columns = result.groups | {"Difference": differences}
        shown.append(estimates_table("loss", "The score against the full equation", columns))
    if "agreement" in result.tables:
        caption = (
            "The full equation's predictions in patients grouped by their score: the mean, and "
            "the central 95%. On the dashed line the two agree."
        )
        draw = partial(score_against_equation, result)
        shown.append(Chart("agreement", caption, draw, ("agreement",)))
    return shown


def _difference(result: Result, value: float | None) -> str:
    is_mean = wording.is_continuous(result)
    return wording.number(value) if is_mean else wording.percent(value).removesuffix("%")


def _classes(result: Result) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Class": row["risk_class"],
            "Points": span_text(str(row["points_from"]), str(row["points_to"])),
            "Predicted": span_text(
                *(predicted_text(result, row[f"predicted_{end}"]) for end in ("from", "to"))
            ),
            **({"Action": row["action"]} if "action" in row else {}),
        }
        for row in result.tables["classes"].to_dict("records")
    )
