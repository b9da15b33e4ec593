"""The quality of a table: what looks wrong, and what each column holds."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.calendar_time import date_text
from prognos.errors import listed
from prognos.presentation.blocks import (
    MOST_ROWS,
    Block,
    Chart,
    Note,
    Paragraph,
    Table,
    Verbatim,
    under_headings,
)
from prognos.presentation.figures import style
from prognos.presentation.figures.style import Axes, Figure
from prognos.presentation.wording import BLANK, column_label, percent
from prognos.results.inspection import finding_text
from prognos.results.result import Result

_MOST_FINDINGS, _MOST_PANELS, _PANELS_EACH, _MOST_BARS = 100, 48, 16, 6
_HOW_TO_MEND = (
    "Nothing was changed. Each line in a grey box mends the finding above it: check it, and paste "
    "it under [data.NAME] in the study file. Where two lines have one key, join their values. Rows "
    "are counted from the first below the column names."
)


def findings(result: Result) -> list[str]:
    """The size of the table, how much looks wrong, and how much is missing."""
    columns, found, rows = (
        result.tables["columns"],
        result.tables["findings"],
        result.facts["patients"],
    )
    said = [f"The table has {rows:,} rows and {len(columns):,} columns."]
    if len(found):
        count = "1 thing looks" if len(found) == 1 else f"{len(found):,} things look"
        places = dict.fromkeys(name or "whole rows" for name in found["column"])
        said.append(f"{count} wrong, in: {listed(places)}.")
    else:
        said.append("Nothing looks wrong.")
    incomplete = columns[columns["missing"] != 0].sort_values(
        "missing", ascending=False, kind="stable"
    )
    shares = [
        name if pd.isna(missing) else f"{name} ({percent(missing / rows, 1)})"
        for name, missing in zip(incomplete["column"], incomplete["missing"], strict=True)
    ]
    return [*said, f"Cells are empty in: {listed(shares, 6)}." if shares else "No cell is empty."]


def blocks(result: Result) -> list[Block]:
    """Each finding with its mend, then the columns as a table and as figures."""
    by_column = bins_by_column(result)
    return under_headings(
        {
            "What looks wrong": _finding_blocks(result.tables["findings"]),
            "The columns": [*_column_tables(result, by_column), *_charts(result, by_column)],
        }
    )


def bins_by_column(result: Result) -> dict[str, list[Any]]:
    """Each column's rows of the table "distributions"."""
    by_column: dict[str, list[Any]] = {}
    for own in result.tables["distributions"].itertuples():
        by_column.setdefault(str(own.column), []).append(own)
    return by_column


def _finding_blocks(found: pd.DataFrame) -> list[Block]:
    if found.empty:
        return []
    shown: list[Block] = [Paragraph(_HOW_TO_MEND)]
    for finding in found.head(_MOST_FINDINGS).to_dict("records"):
        shown.append(Note(f"{finding_text(finding)} {finding['advice']}"))
        shown += [Verbatim(finding["line"])] if finding["line"] else []
    if len(found) > _MOST_FINDINGS:
        rest = f"There are {len(found) - _MOST_FINDINGS:,} more. prognos inspect --json lists all."
        shown.append(Paragraph(rest))
    return shown


def _column_tables(result: Result, by_column: dict[str, list[Any]]) -> list[Table]:
    size, cells = result.facts["patients"], []
    for column in result.tables["columns"].to_dict("records"):
        missing, distinct = column["missing"], column["distinct"]
        share = f" ({percent(missing / size, 1)})" if missing > 0 else ""
        cells.append(
            [
                column["column"],
                column["type"].capitalize(),
                BLANK if pd.isna(missing) else f"{missing:,.0f}{share}",
                BLANK if pd.isna(distinct) else f"{distinct:,.0f}",
                values_text(column, by_column.get(column["column"], [])),
            ]
        )
    headings = ["Column", "Type", "Missing", "Different values", "Values"]
    footnote = "Ranges leave out the few lowest and highest patients, and what looks like a code."
    caption, replaced = "What each column holds.", ("findings", "distributions")
    table = pd.DataFrame(cells, columns=headings)
    return [
        Table(
            _numbered("columns", number), caption, table[at : at + MOST_ROWS], (footnote,), replaced
        )
        for number, at in enumerate(range(0, len(table), MOST_ROWS), 1)
    ]


def _numbered(name: str, number: int) -> str:
    return name if number == 1 else f"{name}_{number}"


def values_text(column: dict[Any, Any], bins: list[Any]) -> str:
    """A column's levels, or its range and median, from its rows of the two tables."""
    if not bins:
        return ""
    if bins[0].level:
        return listed((f"{own.level} ({own.patients:,})" for own in _by_size(bins)), _MOST_BARS)

    def spelled(value: float) -> str:
        return date_text(value)[:-3] if column["type"] == "dates" else f"{value:z,.10g}"

    median = "" if pd.isna(column["median"]) else f"; median about {spelled(column['median'])}"
    return f"Nearly all from {spelled(bins[0].low)} to {spelled(bins[-1].high)}{median}"


def _by_size(levels: list[Any]) -> list[Any]:
    """Where not all can be shown, the commonest come first."""
    return levels if len(levels) <= _MOST_BARS else sorted(levels, key=lambda own: -own.patients)


def _charts(result: Result, by_column: dict[str, list[Any]]) -> list[Block]:
    """Of a wide table, columns with a finding are drawn first."""
    doubted = set(result.tables["findings"]["column"])
    names = [name for name, bins in by_column.items() if len(bins) > 1]
    caption = "How the values are distributed. Columns with a finding are orange."
    if len(names) > _MOST_PANELS:
        caption += f" {_MOST_PANELS} of {len(names):,} columns are drawn."
        names = sorted(names, key=lambda name: name not in doubted)[:_MOST_PANELS]
    charts: list[Block] = []
    for number, start in enumerate(range(0, len(names), _PANELS_EACH), 1):
        some = {name: by_column[name] for name in names[start : start + _PANELS_EACH]}
        charts.append(
            Chart(_numbered("distributions", number), caption, partial(distributions, result, some))
        )
    return charts


def distributions(result: Result, by_column: dict[str, list[Any]]) -> Figure:
    """A small histogram, or bars for the levels, of each column."""
    rows, columns = -(-len(by_column) // 4), result.tables["columns"]
    figure, panels = style.canvas(
        rows, 4, size=(style.FULL_WIDTH, 1.45 * rows), panels=len(by_column),
        left=0.2, top=0.3, bottom=0.3, gap=(0.35, 0.6),
    )  # fmt: skip
    doubted, dates = set(result.tables["findings"]["column"]), columns["type"] == "dates"
    for axes, (name, bins) in zip(panels, by_column.items(), strict=True):
        color = style.ORANGE if name in doubted else style.SKY
        style.title(axes, style.shortened(column_label(result, name), 19))
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
        if bins[0].level:
            _bars(axes, _by_size(bins)[:_MOST_BARS], color)
            continue
        edges = np.array([*(own.low for own in bins), bins[-1].high])
        # An outer bin also holds the patients beyond it, so a narrow one would tower.
        widths = np.maximum(np.diff(edges), np.median(np.diff(edges)))
        heights = [own.patients for own in bins] / widths
        is_date = name in set(columns["column"][dates])
        axes.stairs(heights, 1970 + edges / 365.25 if is_date else edges, fill=True, color=color)
        style.ticks(axes.xaxis, 3, steps=style.ROUND_STEPS)
    return figure


def _bars(axes: Axes, levels: list[Any], color: str) -> None:
    axes.barh(range(len(levels)), [own.patients for own in levels], color=color, alpha=0.6)
    for place, own in enumerate(levels):
        text = f" {style.shortened(own.level, 20)}"
        axes.text(0, place, text, va="center", size=style.SMALL, color=style.INK)
    axes.set_ylim(max(len(levels), 3) - 0.5, -0.5)
    style.ticks(axes.xaxis, 3, steps=style.ROUND_STEPS, integer=True)
