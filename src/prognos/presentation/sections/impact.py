"""Impact studies: cluster trials, time series, decision rules, power and allocation."""

import math
from functools import partial

import numpy as np
import pandas as pd

from prognos.numerics.arrays import Floats
from prognos.presentation import wording
from prognos.presentation.blocks import Block, Chart, Table, own_chart
from prognos.presentation.figures import style
from prognos.presentation.figures.style import Axes, Axis, Figure
from prognos.presentation.tables import estimates_table, own_table
from prognos.results.estimate import Estimate
from prognos.results.result import Result

_TRIAL_LABELS = {
    "control_risk": "Risk under control",
    "treated_risk": "Risk under the intervention",
    "control_mean": "Mean under control",
    "treated_mean": "Mean under the intervention",
    "icc": "Intracluster correlation (GEE)",
    "icc_corrected": "Intracluster correlation, corrected for the number of clusters",
    "cluster_level_difference": "Difference between cluster means",
}
_RULE_LABELS = {"missed": "Missed (event, not treated)", "spared": "Spared (no event, not treated)"}
_POWER_LABELS = {
    "power_risk_difference": "Power for the risk difference",
    "power_risk_ratio": "Power for the risk ratio",
    "power_by_formula": "Power by the large-sample formula",
}
_ARM_COLOURS = (style.GREY, style.BLUE)
_WIDE = (style.FULL_WIDTH, 3.5)


def trial_findings(result: Result) -> list[str]:
    facts, binary = result.facts, "risk_difference" in result
    measure = "risk_difference" if binary else "mean_difference"
    effect = wording.in_points(result[measure]) if binary else result[measure]
    unit = ", in percentage points" if binary else ""
    adjusted = ", adjusted for period," if "period" in facts else ""
    sentences = [
        f"In {facts['patients']:,} patients in {facts['clusters']:,} clusters, the "
        f"{wording.plain(measure).lower()} for {facts['outcome']} "
        f"(intervention minus control{unit}){adjusted} was {wording.estimate_text(effect)}."
    ]
    if binary:
        sentences.append(f"The odds ratio was {wording.estimate_text(result['odds_ratio'])}.")
    icc = wording.estimate_text(result["icc_corrected"])
    return [*sentences, f"The intracluster correlation, corrected for few clusters, was {icc}."]


def trial_blocks(result: Result) -> list[Block]:
    percent = ["risk_difference", "control_risk", "treated_risk"]
    percent += ["cluster_level_difference"] if "risk_difference" in result else []
    scale = "the scale of log odds" if result.facts["log_odds"] else "the outcome's own scale"
    effects = {"Estimate (95% CI)": result.estimates}
    caption = f"Coefficients, on {scale}"
    return [
        own_table(result, "arms", "Patients and outcomes by arm", percent=["risk"]),
        estimates_table(
            "effects", "Effect of the intervention", effects, labels=_TRIAL_LABELS, percent=percent
        ),
        *_trial_charts(result),
        own_table(result, "coefficients", caption, drop="robust_se", decimals={"df": 1}),
    ]


def _trial_charts(result: Result) -> list[Block]:
    if "period" not in result.facts:
        caption = (
            "Observed outcome in each cluster (circles, with area by patients), and each arm's "
            "estimate with its 95% interval (squares)."
        )
        return own_chart(result, "clusters", caption, clusters)
    began = "When each cluster began the intervention. Blank cells had no patients."
    observed = "Observed outcome in each period, under control and under the intervention."
    by_period = own_chart(result, "periods", observed, periods)
    return own_chart(result, "roll_out", began, roll_out) + by_period


def time_series_findings(result: Result) -> list[str]:
    facts = result.facts

    def text(measure: str) -> str:
        return wording.estimate_text(_shown(result, measure))

    sentences = [
        f"Over {facts['before']} time points before {facts['start']} and {facts['after']} from "
        f"then on, the level of {facts['outcome']} changed{_unit(result)} by "
        f"{text('level_change')}, and its trend per "
        f"{facts['trend_unit']} by {text('trend_change')}.",
        f"On average it then differed from the continued trend by {text('mean_effect')}.",
    ]
    if "before_after_difference" in result:
        plain = text("before_after_difference")
        sentences.append(f"A plain before-and-after comparison, blind to the trend, gives {plain}.")
    return sentences


def time_series_blocks(result: Result) -> list[Block]:
    unit = result.facts["trend_unit"]
    labels = {
        "level_change": "Change in level at the start",
        "trend_change": f"Change in trend, per {unit}",
        "trend_before": f"Trend before, per {unit}",
        "final_effect": "Effect at the last time point",
        "mean_effect": "Mean effect, adjusted for trend",
        "before_after_difference": "Plain difference, after minus before",
    }
    order = [measure for measure in [*labels, "autocorrelation"] if measure in result]
    caption = (
        "The series, its fitted segments, and its course had the earlier trend continued, with a "
        "95% band. The dotted line marks the start of the intervention."
    )
    changes = f"Changes{_unit(result)} from the start of the intervention"
    columns = {"Estimate (95% CI)": {measure: _shown(result, measure) for measure in order}}
    return [
        estimates_table("changes", changes, columns, labels=labels),
        Chart("time_series", caption, partial(time_series, result), ("series",)),
    ]


def _shown(result: Result, measure: str) -> Estimate:
    of_risk = _unit(result) and measure != "autocorrelation"
    return wording.in_points(result[measure]) if of_risk else result[measure]


def _unit(result: Result) -> str:
    return ", in percentage points," if result.facts["outcome_kind"] == "binary" else ""


def rule_findings(result: Result) -> list[str]:
    def text(measure: str) -> str:
        rule = wording.number(result[measure, "rule"].value)
        clinicians = wording.number(result[measure, "clinicians"].value)
        difference = wording.estimate_text(result[measure])
        return f"{rule} against the clinicians' {clinicians}, a difference of {difference}"

    verbs = {"treated": "treat", "missed": "miss", "spared": "spare", "cost": "cost"}
    return [
        f"Per 1,000 patients, the rule would {verb} {text(measure)}."
        for measure, verb in verbs.items()
        if measure in result
    ]


def rule_blocks(result: Result) -> list[Block]:
    columns = {
        "Clinicians": result.groups["clinicians"],
        "Rule": result.groups["rule"],
        "Rule minus clinicians": result.estimates,
    }
    caption = "Patients treated, missed and spared by the clinicians and the rule, with 95% limits."
    agreement = "Where the rule and the clinicians agree and differ"
    return [
        estimates_table("strategies", "Per 1,000 patients (95% CI)", columns, labels=_RULE_LABELS),
        Chart("strategies", caption, partial(strategies, result)),
        own_table(result, "classes", "The rule's risk classes", percent=["observed_risk"]),
        own_table(result, "agreement", agreement, percent=["observed_risk"]),
    ]


def power_findings(result: Result) -> list[str]:
    unit, design = result.facts["unit"], "The series has"
    if unit != "series":
        each, patients = result[f"clusters_per_{unit}"].value, result["patients"].value
        design = f"With {each:,.0f} clusters per {unit} ({patients:,.0f} patients), the trial has"
    power = wording.percent(result["power"].value, 0)
    test = ", by the test of the odds ratio" if "power_by_formula" in result else ""
    return [f"{design} {power} power to detect {result.facts['effect']}{test}."]


def power_blocks(result: Result) -> list[Block]:
    rows = []
    for name, estimate in result.estimates.items():
        text = wording.estimate_text(estimate, decimals=0, as_percent="power" in name)
        rows.append([_POWER_LABELS.get(name) or wording.plain(name), text])
    varied = "size of the effect" if result.facts["unit"] == "series" else "number of clusters"
    caption = f"Power by the {varied}. The point marks this design."
    cells = pd.DataFrame(rows, columns=["Measure", "Value"])
    footnotes = () if result["power"].lower is None else ("Intervals show Monte Carlo error.",)
    return [
        Table("design", "The design.", cells, footnotes),
        Chart("power", caption, partial(power, result), ("power_curve",)),
    ]


def allocation_findings(result: Result) -> list[str]:
    return result.methods


def allocation_blocks(result: Result) -> list[Block]:
    table = own_table(result, "allocation", "The allocation")
    if result.facts["kind"] == "arm":
        return [table]
    caption = "When each cluster is to begin the intervention."
    return [table, Chart("roll_out", caption, partial(planned_roll_out, result))]


def _outcome_axis(axes: Axes, result: Result, from_zero: bool = False) -> None:
    name = wording.column_label(result, result.facts["outcome_columns"][0])
    binary = result.facts["outcome_kind"] == "binary"
    if denominator := result.facts.get("denominator"):
        name += f" / {wording.column_label(result, denominator)}"
    axes.set_ylabel(style.shortened(f"Risk of {result.facts['outcome']}" if binary else name, 45))
    if binary:
        style.percent_axis(axes.yaxis)
        if from_zero:
            top = axes.get_ylim()[1]
            axes.set_ylim(-0.03 * top, 1.03 * top)


def _some_ticks(axis: Axis, places: Floats, labels: list[str], inches: float) -> None:
    """As many evenly spaced labels as fit."""
    labels = [style.shortened(label, 16) for label in labels]
    each = style.text_width(labels) + 0.15 if axis.axis_name == "x" else 0.14  # type: ignore[attr-defined]
    step = int(np.ceil(len(labels) * each / inches))
    axis.set_ticks(places[::step], labels[::step])


def _legend_above(axes: Axes) -> None:
    style.legend(axes, "lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.2)


def _observed(table: pd.DataFrame) -> Floats:
    return table["risk" if "risk" in table else "mean"].to_numpy()


def clusters(result: Result) -> Figure:
    """Each cluster's outcome, by arm, beside the arms' estimates."""
    figure, (axes,) = style.canvas(left=0.8)
    table, kind = result.tables["clusters"], "risk" if "risk_difference" in result else "mean"
    largest = min(140, 4000 / len(table) + 3)
    for place, role in enumerate(("control", "treated")):
        own = table[table["arm"] == result.facts["arm_names"][place]]
        beside = place - 0.3 + 0.4 * (np.arange(len(own)) + 0.5) / len(own)
        area = np.maximum(largest * own["patients"] / table["patients"].max(), 3)
        axes.scatter(beside, _observed(own), area, _ARM_COLOURS[place], alpha=0.6, linewidths=0)
        if (estimate := result.estimates.get(f"{role}_{kind}")) and estimate.value is not None:
            limits = [estimate.lower or estimate.value, estimate.upper or estimate.value]
            axes.plot([place + 0.25] * 2, limits, color=style.INK, linewidth=1.2)
            axes.plot(place + 0.25, estimate.value, "s", color=style.INK, markersize=5)
    axes.set_xticks([0, 1], [style.shortened(arm, 24) for arm in result.facts["arm_names"]])
    axes.set(xlim=(-0.5, 1.5), xlabel=wording.column_label(result, result.facts["arm"]))
    _outcome_axis(axes, result, from_zero=True)
    return figure


def _grid(states: Floats, rows: list[str], periods: list[str], titles: tuple[str, str]) -> Figure:
    """Clusters by periods: 0 is control, 1 mixed, 2 the intervention and NaN without patients."""
    from matplotlib.colors import ListedColormap

    height = min(max(0.2 * len(rows), 1.6), 6)
    left = style.text_width(style.shortened(row, 16) for row in rows) + 0.5
    figure, (axes,) = style.canvas(size=(style.FULL_WIDTH, height + 0.9), left=left, top=0.35)
    colours = {"Control": style.LIGHT, "Both": style.ORANGE, "Intervention": style.BLUE}
    shades = ListedColormap(list(colours.values()))
    edges = "white" if max(states.shape) <= 60 else "none"
    axes.pcolormesh(states, cmap=shades, vmin=0, vmax=2, edgecolors=edges, linewidth=0.6)
    for state, (name, colour) in enumerate(colours.items()):
        if (states == state).any():
            axes.plot([], [], "s", color=colour, markersize=8, label=name)
    axes.set(xlabel=titles[1], ylabel=titles[0], ylim=(len(rows), 0), xlim=(0, len(periods)))
    _some_ticks(axes.xaxis, np.arange(len(periods)) + 0.5, periods, style.FULL_WIDTH - left - 0.2)
    _some_ticks(axes.yaxis, np.arange(len(rows)) + 0.5, rows, height)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    _legend_above(axes)
    return figure


def _period_names(result: Result) -> list[str]:
    return [*map(str, result.tables["periods"]["period"].unique())]


def roll_out(result: Result) -> Figure:
    """When each cluster of a stepped wedge began."""
    table = result.tables["roll_out"]
    table = table.assign(state=2 * (table["arm"] == result.facts["arm_names"][1]))
    grid = table.pivot_table("state", "cluster", "period_number").loc[table["cluster"].unique()]
    states = grid.to_numpy(dtype=float)
    begun = np.column_stack([states > 0, np.ones(len(states))]).argmax(axis=1)
    order = np.argsort(begun, kind="stable")
    cluster, period = (wording.column_label(result, result.facts[k]) for k in ("cluster", "period"))
    rows = [*map(str, grid.index[order])]
    return _grid(states[order], rows, _period_names(result), (cluster, period))


def planned_roll_out(result: Result) -> Figure:
    """When each cluster is allocated to begin."""
    table = result.tables["allocation"].sort_values("step", kind="stable")
    periods = np.arange(table["step"].max() + 1)
    states = 2.0 * (periods >= table["step"].to_numpy()[:, None])
    rows = [*map(str, table["cluster"])]
    return _grid(states, rows, [*map(str, periods + 1)], ("Cluster", "Period"))


def periods(result: Result) -> Figure:
    """The outcome in each period, by arm."""
    figure, (axes,) = style.canvas(size=_WIDE, left=0.8, top=0.35)
    table, names = result.tables["periods"], _period_names(result)
    for place, title in enumerate(("Control", "Intervention")):
        own = table[table["arm"] == result.facts["arm_names"][place]]
        times, marks = [names.index(str(period)) for period in own["period"]], ("o--", "s-")[place]
        axes.plot(times, _observed(own), marks, color=_ARM_COLOURS[place], ms=4, label=title)
    _some_ticks(axes.xaxis, np.arange(len(names), dtype=float), names, 5.4)
    axes.set_xlabel(wording.column_label(result, result.facts["period"]))
    _outcome_axis(axes, result, from_zero=True)
    _legend_above(axes)
    return figure


def time_series(result: Result) -> Figure:
    """The series with its fitted segments and its counterfactual."""
    figure, (axes,) = style.canvas(size=_WIDE, left=0.8, top=0.35)
    table = result.tables["series"]
    before, after = table[table["position"] < 0], table[table["position"] >= 0]
    size = 3.5 if len(table) < 200 else 1.5
    axes.plot(
        table["position"], table["observed"], "o", color=style.GREY, ms=size, label="Observed"
    )
    axes.plot(before["position"], before["fitted"], color=style.BLUE, label="Fitted")
    axes.plot(after["position"], after["fitted"], color=style.BLUE, label="_nolegend_")
    label = "Without the intervention"
    axes.plot(after["position"], after["counterfactual"], "--", color=style.VERMILION, label=label)
    limits = after["counterfactual_lower"], after["counterfactual_upper"]
    style.band(axes, after["position"], *limits, style.VERMILION)
    axes.axvline(-0.5, color=style.INK, linewidth=0.8, linestyle=":")
    if "before_after_difference" in result:
        for side, label in ((before, "Plain means"), (after, "_nolegend_")):
            level = side["plain_mean"]
            axes.plot(side["position"], level, "-.", color=style.GREEN, linewidth=1, label=label)
    # Ticks are counted from the start, so that it always has one.
    names = dict(zip(table["position"], map(str, table["time"]), strict=True))
    room = min(int(5.4 / (style.text_width(names.values()) + 0.25)), 9)
    span = np.ptp(table["position"])
    years = 12 * math.ceil(span / (12 * room))
    step = next((step for step in (1, 2, 4, 6) if step * room >= span), years)
    ticks = [position for position in names if position % step == 0]
    axes.set_xticks(ticks, [names[position] for position in ticks])
    axes.set_xlabel(wording.column_label(result, result.facts["time"]))
    _outcome_axis(axes, result)
    _legend_above(axes)
    return figure


def power(result: Result) -> Figure:
    """Power against the number of clusters or the size of the effect."""
    figure, (axes,) = style.canvas()
    table = result.tables["power_curve"]
    varied = str(table.columns[0])
    axes.plot(table[varied], table["power"], color=style.BLUE)
    axes.plot(result.facts["planned"], result["power"].value or 0, "o", color=style.VERMILION)
    axes.axhline(result.facts["wanted"] or 0.8, color=style.GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel=wording.plain(varied), ylabel="Power", ylim=(0, 1.02))
    if varied.startswith("clusters"):
        style.ticks(axes.xaxis, 6, steps=style.ROUND_STEPS, integer=True)
    style.percent_axis(axes.yaxis)
    return figure


def strategies(result: Result) -> Figure:
    """What the clinicians and the rule treat, miss, spare and cost."""
    from matplotlib.ticker import EngFormatter

    measures = list(result.estimates)
    size = (style.FULL_WIDTH, 2.8)
    figure, panels = style.canvas(1, len(measures), size=size, top=0.35, bottom=0.35, gap=(0.55, 0))
    for axes, measure in zip(panels, measures, strict=True):
        for place, name in enumerate(("clinicians", "rule")):
            estimate = result[measure, name]
            if estimate.value is None:
                axes.text(place, 0, "undefined", ha="center", rotation=90, fontsize=style.SMALL)
                continue
            axes.bar(place, estimate.value, 0.6, color=_ARM_COLOURS[place])
            limits = np.array([estimate.lower, estimate.upper])
            axes.plot([place, place], limits, color=style.INK, linewidth=1.2)
        axes.set_xticks([0, 1], ["Clinicians", "Rule"])
        axes.set(xlim=(-0.5, 1.5), ylim=(0, None))
        style.title(axes, wording.plain(measure))
        if axes.get_ylim()[1] >= 10_000:
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    panels[0].set_ylabel("Per 1,000 patients")
    return figure
