"""Rules for the tables of `inspect`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from prognos.results.disclosure.curves import runs
from prognos.results.disclosure.draft import RARE, Draft, blanked, with_complement
from prognos.results.disclosure.threshold import FEWEST_TO_DESCRIBE, Threshold

_WITHHELD = " The values are withheld here, as few patients have them: prognos inspect prints them."


def findings(table: pd.DataFrame, draft: Draft) -> pd.DataFrame:
    """A value that few patients share goes, with the line that quotes it. Row numbers stay."""
    threshold, table = draft.threshold, table.copy()
    rare = threshold.is_small_group(table["rarest"])
    table.loc[rare, ["seen", "line"]] = ""
    table.loc[rare, "advice"] += _WITHHELD
    table.loc[threshold.is_small_cell(table["count"]), "rows"] = ""
    table = blanked(table, rare, ["rarest"], draft)
    return blanked(table, threshold.is_small_cell(table["count"]), ["count"], draft)


def columns(table: pd.DataFrame, draft: Draft) -> pd.DataFrame:
    """A median needs patients on both sides. IDs count the patients, and so their repeats."""
    threshold, filled = draft.threshold, draft.facts["patients"] - table["missing"]
    few = threshold.is_small_cell(table["missing"]) | threshold.is_small_cell(filled)
    few_repeats = threshold.is_small_cell(filled - table["distinct"])
    table = blanked(
        table, (filled < 4 * threshold.group) & table["median"].notna(), ["median"], draft
    )
    table = blanked(table, few | few_repeats, ["distinct"], draft)
    return blanked(table, few, ["missing"], draft)


def distributions(table: pd.DataFrame, draft: Draft) -> pd.DataFrame:
    """Rare levels are counted together, and bins are joined until each has enough patients."""
    threshold, shown = draft.threshold, list[tuple[Any, ...]]()
    found = draft.tables["findings"]
    # A column's total would give back a small count of its missing or doubtful values.
    hidden = set(found["column"][threshold.is_small_cell(found["count"])])
    levels, lows, highs, patients = (table[name].to_numpy() for name in table.columns[1:])
    for name, rows in table.groupby("column", sort=False).indices.items():
        counts = patients[rows]
        if name in hidden or threshold.is_small_cell(draft.facts["patients"] - counts.sum()):
            draft.has_withheld = True
        elif levels[rows[0]]:
            rare = threshold.is_small_group(counts)
            rare = with_complement(rare, counts, threshold.cell) if threshold.hides_counts else rare
            kept = [*zip(levels[rows][~rare], counts[~rare], strict=True)]
            kept += [(RARE, counts[rare].sum())] if rare.any() and kept else []
            shown += [(name, level, np.nan, np.nan, count) for level, count in kept]
        else:
            edges = np.append(lows[rows], highs[rows[-1]])
            shown += [(name, "", *own) for own in _joined(edges, counts, threshold)]
    return pd.DataFrame(shown, columns=table.columns)


def _joined(edges: Any, counts: Any, threshold: Threshold) -> Iterator[tuple[float, float, int]]:
    if (labels := runs(counts, threshold.group))[0] < 0:
        return
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    edges, counts = edges[[*starts, -1]], np.add.reduceat(counts, starts)
    if threshold.group > FEWEST_TO_DESCRIBE:  # the outer edges have only that many beyond them
        if len(counts) < 3:
            return
        edges, counts = edges[1:-1], np.add.reduceat(counts, [0, *range(2, len(counts) - 1)])
    yield from zip(edges[:-1], edges[1:], counts, strict=True)
