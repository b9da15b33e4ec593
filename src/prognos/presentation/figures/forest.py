"""Forest plots: one estimate and its interval, or one difference, to a line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from prognos.presentation.figures import style
from prognos.presentation.figures.style import Axes, Figure
from prognos.presentation.wording import (
    IDEALS,
    estimate_text,
    measure_decimals,
    measure_label,
    with_interval,
)
from prognos.results.estimate import Estimate

_NEUTRAL = {"auc": 0.5, "harrell_c": 0.5, "uno_c": 0.5, "net_benefit": 0.0, **IDEALS}


@dataclass(frozen=True)
class ForestRow:
    """One line. Without an estimate it is a heading; a `pooled` one is drawn as a diamond.

    `detail` (patients and events, say) follows the label; `weight` scales the marker's area.
    """

    label: str
    estimate: Estimate | None = None
    detail: str = ""
    pooled: bool = False
    weight: float | None = None


def forest(
    rows: Sequence[ForestRow],
    label: str,
    *,
    reference: float | None = None,
    log: bool = False,
    detail_heading: str = "",
    decimals: int | None = None,
) -> Figure:
    """Draw the rows from the top down, over an axis named `label`, with their numbers beside."""
    names = [style.shortened(row.label, 36, lines=2) for row in rows]
    details = [row.detail for row in rows]
    numbers = [_numbers(row.estimate, decimals) if row.estimate else "" for row in rows]
    limited = any(row.estimate and row.estimate.lower is not None for row in rows)
    heading = "Estimate (95% CI)" if limited else "Estimate"
    if style.is_for_phone():
        headings = "; ".join(filter(None, [heading, detail_heading.lower()]))
        figure, axes = _stacked_canvas(rows, numbers, headings)
        _plot(axes, rows, label, reference, log)
        ticks = [at for at in axes.get_xticks() if axes.get_xlim()[0] <= at <= axes.get_xlim()[1]]
        axes.set_xticks(ticks[:: 1 + len(ticks) // 6])
        return figure
    detail_width = style.text_width([*details, detail_heading]) * 1.1 + 0.15 * any(details)
    left = style.text_width(names) * 1.05 + detail_width + 0.25
    right = max(style.text_width(numbers), style.text_width([heading]) * 1.15) + 0.25
    line_height = 0.32 if any("\n" in name for name in names) else 0.23
    size = (max(style.FULL_WIDTH, left + right + 2), 0.85 + line_height * (len(rows) + 0.4))
    figure, (axes,) = style.canvas(size=size, left=left, right=right, top=0.3)
    _plot(axes, rows, label, reference, log)

    def write(inches: float, line: float, text: str, align: str, bold: bool) -> None:
        if text:
            axes.text(
                (inches - left) / (size[0] - left - right), line, text, ha=align, va="center",
                transform=axes.get_yaxis_transform(), fontsize=style.SMALL, color=style.INK,
                fontweight="bold" if bold else "normal",
            )  # fmt: skip

    write(left - 0.12, -1.2, detail_heading, "right", True)
    write(size[0] - 0.08, -1.2, heading, "right", True)
    for line, row in enumerate(rows):
        write(0.08, line, names[line], "left", row.pooled or row.estimate is None)
        write(left - 0.12, line, details[line], "right", False)
        write(size[0] - 0.08, line, numbers[line], "right", False)
    return figure


def _stacked_canvas(
    rows: Sequence[ForestRow], numbers: Sequence[str], heading: str
) -> tuple[Figure, Axes]:
    """For a phone: each row's numbers are under its name, and both are left of the plot."""
    names = [style.shortened(row.label, 32, lines=2) for row in rows]
    below = [
        "; ".join(filter(None, [text, row.detail])) for text, row in zip(numbers, rows, strict=True)
    ]
    left = style.text_width([*names, *below]) * 1.05 + 0.2
    line_height = 0.6 if any("\n" in name for name in names) else 0.36
    size = (style.FULL_WIDTH, 0.85 + line_height * (len(rows) + 0.4))
    figure, (axes,) = style.canvas(size=size, left=left, top=0.3)
    width = figure.get_figwidth()
    start = (0.08 - left) / (width * axes.get_position().width)
    write = partial(axes.text, start, transform=axes.get_yaxis_transform(), fontsize=style.SMALL)
    write(-0.8, heading, fontweight="bold", color=style.INK)
    for line, row in enumerate(rows):
        weight = "bold" if row.pooled or row.estimate is None else "normal"
        write(line, names[line], va="bottom", fontweight=weight, color=style.INK)
        write(line + 0.04, below[line], va="top", color=style.INK)
    return figure, axes


def _plot(
    axes: Axes, rows: Sequence[ForestRow], label: str, reference: float | None, log: bool
) -> None:
    axes.set(ylim=(len(rows) - 0.3, -0.7), yticks=[], xlabel=label)
    axes.spines["left"].set_visible(False)
    _scale(axes, rows, reference, log)
    if reference is not None:
        axes.axvline(reference, color=style.GREY, linewidth=0.8, linestyle="--", zorder=1)
    _marks(axes, rows)


def measure_forest(
    rows: Sequence[ForestRow], measure: str, heading: str, reference: float | None = None
) -> Figure:
    """A forest plot of one measure, with a line at `reference`, or else at its neutral value."""
    return forest(
        rows,
        measure_label(measure),
        reference=_NEUTRAL.get(measure) if reference is None else reference,
        log=measure == "oe_ratio",
        detail_heading=heading,
        decimals=measure_decimals(measure),
    )


def _numbers(estimate: Estimate, decimals: int | None) -> str:
    if estimate.value is None:
        return estimate_text(estimate)
    return with_interval(estimate.value, estimate.lower, estimate.upper, decimals=decimals)


def _scale(axes: Axes, rows: Sequence[ForestRow], reference: float | None, log: bool) -> None:
    ends = [reference]
    for estimate in (row.estimate for row in rows if row.estimate is not None):
        ends += [estimate.value, estimate.lower, estimate.upper]
        ends += estimate.prediction_interval or ()
    shown = [end for end in ends if end is not None and math.isfinite(end) and (end > 0 or not log)]
    low, high = min(shown, default=1.0), max(shown, default=1.0)
    if log:
        margin = max((high / low) ** 0.05, 1.02)
        style.log_axis(axes, "x", low / margin, high * margin)
    else:
        margin = 0.06 * (high - low) or 0.1
        axes.set_xlim(low - margin, high + margin)


def _marks(axes: Axes, rows: Sequence[ForestRow]) -> None:
    start, end = axes.get_xlim()
    heaviest = max((row.weight or 0 for row in rows), default=0)
    points = []
    for line, row in enumerate(rows):
        estimate = row.estimate
        if estimate is None or estimate.value is None:
            continue
        value = estimate.value
        lower = value if estimate.lower is None else max(estimate.lower, start)
        upper = value if estimate.upper is None else min(estimate.upper, end)
        if estimate.prediction_interval is not None:
            axes.plot(estimate.prediction_interval, [line, line], color=style.VERMILION, lw=1.2)
        if row.pooled and lower < upper:
            corners = [line, line - 0.32, line, line + 0.32]
            axes.fill([lower, value, upper, value], corners, color=style.INK, lw=0, zorder=3)
        else:
            area = 8 + 56 * row.weight / heaviest if row.weight else 22
            points.append((line, value, lower, upper, area))
    if points:
        lines, values, lowers, uppers, areas = zip(*points, strict=True)
        axes.hlines(lines, lowers, uppers, color=style.BLUE, linewidth=1.2)
        axes.scatter(values, lines, s=areas, marker="s", color=style.BLUE, linewidth=0, zorder=3)


def standardised_differences(names: list[str], differences: pd.Series, label: str) -> Figure:
    """A stalk from zero to each difference, over an axis named `label`."""
    names, lines = [style.shortened(name, 36) for name in names], range(len(names))
    figure, axes = style.list_canvas(names, 0.85 + 0.23 * max(len(names), 3))
    axes.axvline(0, color=style.GREY, lw=0.8, ls="--")
    axes.hlines(lines, 0, differences, color=style.BLUE, lw=1)
    axes.plot(differences, lines, "o", color=style.BLUE, ms=5)
    sizes = differences.abs().to_numpy(float)
    reach = 1.1 * sizes[np.isfinite(sizes)].max(initial=0.2)
    axes.set(xlim=(-reach, reach), xlabel=label)
    axes.tick_params(axis="y", length=0)
    return figure
