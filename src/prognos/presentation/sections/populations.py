"""Hypothetical populations: each alone, its model in the others, and a sweep of correlations."""

from functools import partial

import numpy as np
import pandas as pd

from prognos.presentation import wording
from prognos.presentation.blocks import Block, Chart
from prognos.presentation.figures import style
from prognos.presentation.figures.style import Axes, Figure, legend_below, share_scale, small_panels
from prognos.presentation.tables import estimates_table, frame_table, own_table
from prognos.presentation.wording import estimate_text, number
from prognos.results.result import Result

DENSITIES = "The linear predictor among cases and controls."
_DRAWN_IN_REPORT = ("auc", "calibration_slope", "calibration_in_the_large")
SWEEP = "AUC and the SD of the linear predictor against the correlation between predictors."
_MOST_FINDINGS = 4
# The value at which each measure shows no discrimination, or no miscalibration.
_NEUTRAL = {"auc": 0.5, **wording.IDEALS}
_SWEPT = {"auc": "AUC", "sd_linear_predictor": "SD of the linear predictor"}
_MOST_NUMBERED, MOST_CURVES = 20, 8


def population_findings(result: Result) -> list[str]:
    """The model's AUC."""
    return [
        f"The population's model has an AUC of {estimate_text(result['auc'])}, and its linear "
        f"predictor an SD of {estimate_text(result['sd_linear_predictor'])}."
    ]


def population_blocks(result: Result) -> list[Block]:
    """The model, the predictors by class, and the densities."""
    tables = result.tables
    found: list[Block] = [
        estimates_table("model", "The model", {"Value": result.estimates}),
        own_table(result, "predictors", "The predictors"),
        own_table(result, "correlations", "Their correlations"),
    ]
    if len(tables["densities"]):
        draw = partial(densities, tables["densities"])
        found.append(Chart("densities", DENSITIES, draw, ("densities",)))
    return found


def transport_findings(result: Result) -> list[str]:
    """The range of the AUC away from home, and any model that ranks backwards."""
    table = result.tables["transport"]
    away = table[table["developed_in"] != table["validated_in"]]
    if "auc" not in table or away["auc"].isna().all():
        return []
    least, most = wording.number(away["auc"].min()), wording.number(away["auc"].max())
    sentences = [f"Outside their own population, the models have AUCs from {least} to {most}."]
    if backwards := int((away["auc"] < 0.5 - 1e-9).sum()):
        sentences.append(
            f"In {backwards} of {len(away)} pairs the AUC is below 0.5: the model ranks that "
            "population backwards."
        )
    return sentences


def transport_blocks(result: Result) -> list[Block]:
    """A heat map of each measure, and the tables."""
    table, measures = result.tables["transport"], result.facts["measures"]
    charts = [
        Chart(
            "transport" if position == 0 else name,
            f"{wording.measure_label(name)} of each population's model in every population.",
            partial(heat_map, table, name),
            in_report=name in _DRAWN_IN_REPORT or position == 0,
        )
        for position, name in enumerate(measures)
        if table[name].notna().any()
    ]
    spread = [name for name in ("auc_se", "auc_sd") if name in table]
    headings = {name: wording.measure_label(name) for name in measures}
    headings |= {"auc_se": "Monte Carlo error of AUC", "auc_sd": "SD of AUC between samples"}
    home = result.tables["populations"][["population", "event_rate", *_SWEPT]]
    away = table[["developed_in", "validated_in", *measures, *spread, "note"]]
    at_home, moved = "Each model in the people it was fitted to", "Each model in every population"
    decimals = dict.fromkeys(measures, 3)
    return [
        *charts,
        frame_table("populations", at_home, home, headings=_SWEPT, percent=["event_rate"]),
        frame_table("transport", moved, away, headings=headings, decimals=decimals),
    ]


def sweep_findings(result: Result) -> list[str]:
    """Where the AUC is lowest and highest, for the first few populations."""
    sentences = []
    for name, rows in result.tables["sweep"].groupby("population", sort=False):
        worst, best = (rows.iloc[place] for place in (rows["auc"].argmin(), rows["auc"].argmax()))
        sentences.append(
            f"In '{name}' the AUC runs from {number(worst['auc'])} at a correlation of "
            f"{number(worst['correlation'], 2)} to {number(best['auc'])} at "
            f"{number(best['correlation'], 2)}."
        )
    return sentences[:_MOST_FINDINGS]


def sweep_blocks(result: Result) -> list[Block]:
    """The curves."""
    table, caption = result.tables["sweep"], SWEEP
    if table.filter(["population", "control_correlation"]).nunique().max() > MOST_CURVES:
        caption += f" Only the first {MOST_CURVES} curves are drawn."
    return [Chart("sweep", caption, partial(sweep, table), ("sweep",))]


def heat_map(table: pd.DataFrame, measure: str) -> Figure:
    """Models across, populations down. Blue is above the neutral value and red below."""
    from matplotlib.colors import LinearSegmentedColormap

    names = list(dict.fromkeys(table["validated_in"]))
    count, values = len(names), table[measure].to_numpy().reshape(len(names), -1)
    labels = [style.shortened(name, 20) for name in names]
    side, margin = min(0.55 * count + 1, 5.3), style.text_width(labels)
    upright = margin < side / count
    left, bottom = margin + 0.5, 0.55 if upright else margin + 0.5
    size = (left + side + 1, bottom + side + 0.15)
    figure, (axes,) = style.canvas(size=size, left=left, right=1, bottom=bottom)
    middle = _NEUTRAL.get(measure, np.nanmean(values))
    reach = max(np.abs(np.nan_to_num(values - middle)).max(), 0.01)
    colours = LinearSegmentedColormap.from_list("", [style.VERMILION, "white", style.BLUE])
    image = axes.imshow(values, cmap=colours, vmin=middle - reach, vmax=middle + reach)
    for (row, column), value in np.ndenumerate(values if count <= _MOST_NUMBERED else []):
        text = number(value, 3 if count <= 10 else 2)
        is_dark = abs(value - middle) > 0.75 * reach
        style.write_cell(axes, row, column, text, is_dark, style.SMALL if count <= 10 else 6)
    axes.set_xticks(range(count), labels, rotation=0 if upright else 90)
    axes.set_yticks(range(count), labels)
    axes.tick_params(length=0, labelsize=min(style.SMALL, 60 * side / count))
    axes.spines[:].set_visible(False)
    axes.set(xlabel="Model developed in", ylabel="Validated in")
    bar = figure.colorbar(image, cax=axes.inset_axes((1 + 0.12 / side, 0, 0.14 / side, 1)))
    bar.set_label(wording.measure_label(measure), fontsize=style.FONT_SIZE)
    bar.ax.tick_params(labelsize=style.SMALL)
    return figure


def sweep(table: pd.DataFrame) -> Figure:
    """AUC and the SD of the linear predictor against correlation, side by side."""
    populations = list(table.groupby("population", sort=False))[:MOST_CURVES]
    if "control_correlation" not in table:
        figure, panels = small_panels(2)
        _swept(panels, [(str(name), rows) for name, rows in populations], "Correlation")
    else:
        figure, panels = small_panels(2 * len(populations), columns=2)
        for place, (name, rows) in enumerate(populations):
            held = list(rows.groupby("control_correlation"))[:MOST_CURVES]
            curves = [(f"{value:g} in controls".replace("-", "−"), part) for value, part in held]
            _swept(panels[2 * place : 2 * place + 2], curves, "Correlation in cases")
            style.title(panels[2 * place], style.shortened(name))
    legend_below(panels[0])
    return figure


def _swept(pair: list[Axes], curves: list[tuple[str, pd.DataFrame]], across: str) -> None:
    for axes, (measure, label) in zip(pair, _SWEPT.items(), strict=True):
        for position, (name, unsorted) in enumerate(curves):
            rows = unsorted.sort_values("correlation")
            look = style.series(position)
            look["marker"] = "o" if len(rows) < 10 else ""
            axes.plot(rows["correlation"], rows[measure], label=style.shortened(name), **look)
        axes.set(xlabel=across, ylabel=label)


def densities(table: pd.DataFrame) -> Figure:
    """The linear predictor among cases and controls, with a panel for each population."""
    several = "population" in table
    groups = list(table.groupby("population", sort=False)) if several else [("", table)]
    figure, panels = small_panels(len(groups))
    reach = table["linear_predictor"].min(), table["linear_predictor"].max()
    for axes, (name, rows) in zip(panels, groups, strict=True):
        for position, group in enumerate(("controls", "cases")):
            look = style.series(position)
            axes.plot(rows["linear_predictor"], rows[group], label=group.capitalize(), **look)
            style.band(axes, rows["linear_predictor"], 0, rows[group], look["color"])
        style.title(axes, str(name))
        axes.set(xlabel="Linear predictor", xlim=reach, ylim=(0, None))
    share_scale(panels, "Density")
    legend_below(panels[0])
    return figure
