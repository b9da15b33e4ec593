"""The sample size for developing or validating a model, and the learning curve."""

from functools import partial

import pandas as pd

from prognos.presentation import wording
from prognos.presentation.blocks import Block, Chart, Heading, Paragraph
from prognos.presentation.figures import style
from prognos.presentation.figures.style import Figure, legend_below, small_panels
from prognos.presentation.offer import SAMPLE_SIZE, Offer
from prognos.presentation.tables import frame_table, own_table
from prognos.results.estimate import Estimate
from prognos.results.result import Result

_BAND = "The band includes the noise of scoring, which grows as fewer patients are left out."
_ASSUMED = {
    "parameters": "{:,.0f} candidate parameters",
    "event_rate": "that {percent} of patients have the event",
    "risk": "a risk of {percent} by the horizon",
    "horizon": "a horizon of {:g} units of time",
    "mean_follow_up": "a mean follow-up of {:g} such units",
    "auc": "an AUC (C statistic) of {:.3g}",
    "cox_snell_r2": "a Cox-Snell R² of {:.3g}",
    "nagelkerke_r2": "a Nagelkerke R² of {:.3g}",
    "r2": "an adjusted R² of {:.3g}",
    "mean": "a mean outcome of {:g}",
    "sd": "a standard deviation of {:g}",
    "threshold": "a risk threshold of {percent} for net benefit",
    "censored": "that follow-up ends before the horizon in {percent}",
    "sensitivity": "a sensitivity of {percent} at that threshold",
    "specificity": "a specificity of {percent}",
    "linear_predictor_mean": "a linear predictor with a mean of {:.3g}",
    "linear_predictor_sd": "a linear predictor with a standard deviation of {:.3g}",
    "risks": "predicted risks like the {:,.0f} supplied",
}


def findings(result: Result) -> list[str]:
    """The size, what decides it, what it assumes, and the rule of thumb."""
    rule, by_riley, size = result[result.facts["rule"]], result["n"], recommended_size(result)
    aim = size.method if _is_raised(result) else result.facts["aim"]
    said = [f"{_needed(result)} The deciding criterion is “{aim}”."]
    if "risk" in result:
        said.append(
            f"This assumes a risk of {wording.percent(result['risk'].value)} by time "
            f"{result.facts['assumed']['horizon']:g}."
        )
    if _is_raised(result):
        said.append(
            f"Riley's criteria alone ask for {by_riley.value:,.0f}, at which the expected slope is "
            f"{wording.number(result['slope_at_riley_size'].value, 2)}."
        )
    return [*said, f"The rule of {rule.method} would ask for {rule.value:,.0f}."]


def recommended_size(result: Result) -> Estimate:
    """The patients that a plan asks for. Only a development's can exceed Riley's number."""
    return result.estimates.get("n_recommended") or result["n"]


def _is_raised(result: Result) -> bool:
    return recommended_size(result).value != result["n"].value


def _all_criteria(result: Result) -> pd.DataFrame:
    """Riley's criteria, then the expected slope if that asks for more."""
    table, size = result.table("criteria"), recommended_size(result)
    if not _is_raised(result):
        return table
    row = {"criterion": "expected_slope", "aim": size.method, "n": round(float(size))}
    row["events"] = float(result["events_recommended"])
    return pd.concat([table, pd.DataFrame([row])], ignore_index=True)


def blocks(result: Result) -> list[Block]:
    """What was assumed, and what each criterion asks for."""
    derived = [name for name in ("risk", "cox_snell_r2", "nagelkerke_r2") if name in result]
    assumed = result.facts["assumed"] | {name: result[name].value for name in derived}
    names = [wording.measure_label(name) for name in assumed]
    values = [f"{value:.4g}" for value in assumed.values()]
    inputs = pd.DataFrame({"input": names, "value": values})
    table = _all_criteria(result).drop(columns="criterion")
    caption, headings = "Patients needed for each criterion.", {"aim": "Criterion", "n": "Patients"}
    return [
        Heading("For a grant or a protocol"),
        Paragraph(grant_paragraph(result)),
        Heading("Assumptions and criteria"),
        frame_table("assumed", "What was anticipated", inputs),
        frame_table("criteria", caption, table, headings=headings, decimals={"events": 0}),
        Chart("criteria", caption, partial(criteria, result)),
    ]


def offer(result: Result) -> Offer:
    """A paper says in its Methods what the plan assumed."""
    return Offer(methods={SAMPLE_SIZE: [_assumptions(result), _needed(result)]})


def grant_paragraph(result: Result) -> str:
    """The size, with every assumption and criterion behind it, as a protocol would put it."""
    rule = result[result.facts["rule"]]
    thumb = f"For comparison, the rule of {rule.method} would ask for {rule.value:,.0f} patients."
    allowance = "No allowance is made for missing values, or for patients who prove ineligible."
    return " ".join([_assumptions(result), *result.methods, _needed(result), thumb, allowance])


def _assumptions(result: Result) -> str:
    facts = result.facts
    words = _ASSUMED.copy()
    if facts["outcome_kind"] == "time_to_event":
        is_rate = facts["rule"] == "n_events_per_parameter"
        words["event_rate"] = "{:.3g} events per unit of person-time" if is_rate else words["risk"]
    said = [
        words[name].format(value, percent=f"{100 * value:.3g}%")
        for name, value in facts["assumed"].items()
    ]
    if "cox_snell_r2" in result and "cox_snell_r2" not in facts["assumed"]:
        said.append(f"hence a Cox-Snell R² of {result['cox_snell_r2'].value:.3g}")
    if facts["rule"] == "n_events_rule" and "risks" not in facts["assumed"]:
        said.append("that the linear predictor is normally distributed")
    aim = "develop" if facts["rule"] == "n_events_per_parameter" else "validate"
    kind = str(facts["outcome_kind"]).replace("_", "-")
    return f"To {aim} a model for a {kind} outcome, we assumed {wording.joined(said)}."


def _needed(result: Result) -> str:
    events = result.estimates.get("events_recommended") or result.estimates.get("events")
    with_events = f", with about {events.value:,.0f} events" if events else ""
    return f"At least {recommended_size(result).value:,.0f} patients are needed{with_events}."


def learning_curve_findings(result: Result) -> list[str]:
    """The first two measures at the smallest and the largest size."""
    known = result.tables["learning_curve"].dropna(subset="value")
    return [
        f"{wording.measure_label(str(name))} in new patients is "
        f"{wording.number(rows['value'].iloc[0])} for a model developed in "
        f"{rows['patients'].iloc[0]:,} patients, and {wording.number(rows['value'].iloc[-1])} in "
        f"{rows['patients'].iloc[-1]:,}."
        for name, rows in list(known.groupby("measure", sort=False))[:2]
    ]


def learning_curve_blocks(result: Result) -> list[Block]:
    """The curves and their numbers."""
    caption = "Performance against the number of patients that the model was developed in"
    headings = {
        "value": "In new patients",
        "se": "Monte Carlo error",
        "low": "2.5th centile",
        "high": "97.5th centile",
    }
    return [
        Chart("learning_curve", f"{caption}. {_BAND}", partial(learning_curve, result)),
        own_table(result, "learning_curve", caption, drop="sd", headings=headings),
    ]


def criteria(result: Result) -> Figure:
    """A bar for each criterion, the deciding one in colour, and the rule of thumb last."""
    table, rule = _all_criteria(result), result[result.facts["rule"]]
    labels = [style.shortened(aim, 32, 2) for aim in [*table["aim"], f"Rule of {rule.method}"]]
    sizes = [*table["n"], rule.value or 0]
    deciding = table.index == table["n"].idxmax()
    colours = [*(style.BLUE if decides else style.SKY for decides in deciding), style.LIGHT]
    size = (style.FULL_WIDTH, 0.45 * len(sizes) + 0.7)
    figure, (axes,) = style.canvas(size=size, left=style.text_width(labels) + 0.25)
    bars = axes.barh(range(len(sizes)), sizes, height=0.6, color=colours)
    axes.bar_label(bars, [wording.number(n, 0) for n in sizes], padding=3, fontsize=style.SMALL)
    axes.set_yticks(range(len(sizes)), labels)
    axes.set(xlabel="Patients", xlim=(0, 1.15 * max(sizes)), ylim=(len(sizes) - 0.5, -0.5))
    return figure


def learning_curve(result: Result) -> Figure:
    """A panel for each measure: in new patients with its spread, and apparent."""
    measures = list(result.tables["learning_curve"].groupby("measure", sort=False))
    figure, panels = small_panels(len(measures))
    for axes, (measure, rows) in zip(panels, measures, strict=True):
        sizes = rows["patients"]
        axes.plot(sizes, rows["value"], marker="o", markersize=3, label="In new patients")
        style.band(axes, sizes, rows["low"], rows["high"], label="95% of repeats")
        axes.plot(sizes, rows["apparent"], label="Apparent", **style.series(1))
        if (ideal := wording.IDEALS.get(str(measure))) is not None:
            axes.axhline(ideal, color=style.GREY, linewidth=0.8, linestyle=":")
        style.title(axes, style.shortened(wording.measure_label(str(measure)), 26))
        style.log_axis(axes, "x", sizes.min() / 1.15, sizes.max() * 1.15)
        ticks = axes.get_xticks()
        axes.set_xticks(ticks[:: 1 + (len(ticks) - 1) // 4])  # a panel has room for four
        axes.set_xlabel("Patients developed in")
    legend_below(panels[0])
    return figure
