"""Where the gaps are, and what was imputed."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from prognos.errors import check_choice
from prognos.presentation.figures import style
from prognos.presentation.figures.differences import standardised_differences
from prognos.presentation.figures.forest import Row, forest
from prognos.presentation.wording import column_label, measure_label, percent
from prognos.results.result import Result

MOST_LINES, MOST_PANELS, MOST_TRACES = 30, 12, 6
_LINE_HEIGHT = 0.22
_STRATEGIES = {
    "complete_cases": "Complete cases",
    "mean": "Mean filled in",
    "indicator": "Missing indicators",
    "fill_in": "The model's own rule",
    "assume_normal": "Unknown taken as normal",
    "impute": "Multiple imputation",
}


def completeness(result: Result) -> Figure:
    """The share missing of each variable, and the number of gaps for each patient."""
    variables = result.tables["missing_by_variable"].nlargest(MOST_LINES, "share")
    names = [_name(result, name) for name in variables["variable"]]
    size = (style.FULL_WIDTH, max(2.6, 0.9 + _LINE_HEIGHT * len(names)))
    left = style.text_width(names) + 0.3
    figure, (by_variable, by_patient) = style.canvas(1, 2, size=size, left=left, top=0.35)
    bars = by_variable.barh(range(len(names)), variables["share"], 0.65, color=style.BLUE)
    counts = [f"{count:,}" for count in variables["missing"]]
    by_variable.bar_label(bars, counts, padding=3, fontsize=style.SMALL, color=style.INK)
    style.name_lines(by_variable, names)
    by_variable.set(xlim=(0, 1.2 * variables["share"].max()), xlabel="Missing")
    style.percent_axis(by_variable.xaxis)
    style.title(by_variable, "By variable")
    patients = result.tables["missing_by_patient"]
    by_patient.bar(patients["gaps"], patients["share"], 0.7, color=style.BLUE)
    by_patient.set(xlabel="Number of missing values", ylabel="Patients")
    by_patient.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    style.percent_axis(by_patient.yaxis)
    style.title(by_patient, "By patient")
    return figure


def patterns(result: Result) -> Figure:
    """The commonest combinations of gaps, one to a line."""
    variables = result.tables["missing_by_variable"].query("missing > 0").reset_index()
    variables = variables.nlargest(MOST_LINES, "missing")
    table = result.tables["missing_patterns"]
    names = [_name(result, name) for name in variables["variable"]]
    top, slant = 0.35 + 0.75 * style.text_width(names), 0.75 * style.text_width(names[-1:])
    grid_width = max(0.3 * len(names), 1.5)
    size = (grid_width + 1.6 + max(slant, 0.6), top + 0.45 + _LINE_HEIGHT * len(table))
    figure, (axes,) = style.canvas(size=size, left=1.6, right=max(slant, 0.6), bottom=0.45, top=top)
    listed = table[table["pattern"] != "other"]
    missing_values = np.array([[mark == "x" for mark in pattern] for pattern in listed["pattern"]])
    for gap, colour, label in ((False, style.LIGHT, "Known"), (True, style.VERMILION, "Missing")):
        lines, places = np.nonzero(missing_values[:, variables.index] == gap)
        axes.scatter(places, lines, s=130, marker="s", color=colour, linewidth=0, label=label)
    if len(listed) < len(table):
        axes.text(-0.3, len(listed), "Other patterns", va="center", fontsize=style.SMALL)
    shares = zip(table["patients"], table["share"], strict=True)
    style.name_lines(axes, [f"{patients:,} ({percent(share)})" for patients, share in shares])
    axes.set(xlim=(-0.5, grid_width / 0.3 - 0.5), ylabel="Patients")
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(names)), names, rotation=45, ha="left", rotation_mode="anchor")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    style.legend(axes, "upper left", bbox_to_anchor=(0, 0), ncols=2, markerscale=0.7, borderpad=0)
    return figure


def comparison(result: Result) -> Figure:
    """How patients with a gap differ from those without."""
    table = result.tables["missing_comparison"].dropna(subset="standardised_difference")
    table = table.loc[table["standardised_difference"].abs().nlargest(MOST_LINES).index]
    names = [
        column_label(result, name) + (f": {level}" if level else "")
        for name, level in zip(table["variable"], table["level"], strict=True)
    ]
    label = "With gaps minus without, in standard deviations"
    return standardised_differences(names, table["standardised_difference"], label)


def imputed(result: Result, variable: str | None = None) -> Figure:
    """The distribution of the imputed values over that of the observed ones."""
    tables = _by_variable(result.tables["imputed_distribution"], variable, MOST_PANELS)
    columns = min(len(tables), 3)
    rows = math.ceil(len(tables) / columns)
    size = (max(style.FULL_WIDTH * columns / 3, 4.2), 0.4 + 2.0 * rows)
    figure, panels = style.canvas(
        rows, columns, size=size, top=0.4, bottom=0.65, gap=(0.55, 0.7), panels=len(tables)
    )
    for place, (axes, (name, table)) in enumerate(zip(panels, tables.items(), strict=True)):
        _draw_distribution(axes, table)
        axes.set(xlabel=_name(result, name), ylabel="" if place % columns else "Share of values")
        style.percent_axis(axes.yaxis)
    style.legend(panels[0], "lower left", bbox_to_anchor=(-0.05, 1.02), ncols=2)
    return figure


def _draw_distribution(axes: Axes, table: pd.DataFrame) -> None:
    if table["low"].isna().all():
        places, width = np.arange(len(table), dtype=float), 0.7
        room = max(26 // len(table), 2)
        axes.set_xticks(places, [style.shortened(level, room, 2) for level in table["level"]])
    else:
        places = (table["low"] + table["high"]).to_numpy() / 2
        width = (table["high"] - table["low"]).iloc[0] * 0.92
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.bar(places, table["observed"], width, color=style.SKY, alpha=0.55, label="Observed")
    axes.vlines(places, table["imputed_least"], table["imputed_most"], style.VERMILION, lw=0.9)
    label = "Imputed (mean and range)"
    axes.plot(places, table["imputed"], "o", color=style.VERMILION, markersize=3, label=label)


def trace(result: Result, variable: str | None = None) -> Figure:
    """The mean and SD of the imputed values after each cycle, a line for each imputation."""
    tables = _by_variable(result.tables["imputation_trace"], variable, MOST_TRACES)
    size = (style.FULL_WIDTH, 0.5 + 1.4 * len(tables))
    figure, panels = style.canvas(len(tables), 2, size=size, top=0.35, gap=(0.75, 0.55))
    for row, (name, table) in enumerate(tables.items()):
        for axes, statistic in zip(panels[2 * row :], ("mean", "sd"), strict=False):
            chains = table.pivot(index="iteration", columns="imputation", values=statistic)
            axes.plot(chains.index, chains.to_numpy(), ".-", linewidth=0.8, markersize=2.5)
            axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
            axes.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
            axes.set(xlabel="Cycle" if row == len(tables) - 1 else "")
            style.title(axes, f"{_name(result, name)}: {'SD' if statistic == 'sd' else 'mean'}")
    return figure


def strategies(result: Result, measure: str) -> Figure:
    """One measure under each rule for missing values."""
    patients = result.tables["strategies"].set_index("strategy")["patients"]
    rows = [
        Row(strategy_label(name), estimates[measure], f"{patients[name]:,.0f}")
        for name, estimates in result.groups.items()
    ]
    return forest(rows, measure_label(measure), detail_heading="Patients")


def strategy_label(name: str) -> str:
    """A rule's heading. The user's own names stay as they are."""
    return _STRATEGIES.get(name, name)


def _by_variable(table: pd.DataFrame, variable: str | None, most: int) -> dict[str, pd.DataFrame]:
    names = list(table["variable"].unique())
    if variable is not None:
        check_choice("variable", variable, names)
    shown = names[:most] if variable is None else [variable]
    return {name: table[table["variable"] == name] for name in shown}


def _name(result: Result, column: str) -> str:
    return style.shortened(column_label(result, column), 28)
