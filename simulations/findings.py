"""What one repeat shows, and the table of many."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from prognos.results.estimate import Estimate

Aim = Literal["covers", "rejects", "bias"]

_WANTED = {"covers": (93, 97), "rejects": (3, 7)}
_LARGEST_BIAS = {"auc": 0.01, "harrell_c": 0.01, "uno_c": 0.01, "calibration_slope": 0.05}
_MOST_ABSENT = 0.02


class Finding(NamedTuple):
    """The share of intervals that cover or of tests that reject, or an error. NaN: none given."""

    aim: Aim
    figure: str
    value: float


def covers(figure: str, lower: Any, upper: Any, truth: Any) -> Finding:
    """Whether an interval holds the truth; for the rows of a table, the share that do."""
    lower, upper, truth = (np.array(part, dtype=float, ndmin=1) for part in (lower, upper, truth))
    return Finding("covers", figure, _share((lower <= truth) & (truth <= upper), lower + truth))


def rejects(figure: str, p: Any) -> Finding:
    """Whether a test of a true null rejects at 5%; for several, the share that do."""
    p = np.array(p, dtype=float, ndmin=1)
    return Finding("rejects", figure, _share(p < 0.05, p))


def each_covers(
    estimates: Mapping[str, Estimate], truths: Mapping[str, float], condition: str = ""
) -> Iterator[Finding]:
    """The coverage of every estimate that has a truth."""
    for name, truth in truths.items():
        yield covers(f"`{name}`{condition}", estimates[name].lower, estimates[name].upper, truth)


def biases(
    estimates: Mapping[str, Estimate], truths: Mapping[str, float], condition: str = ""
) -> Iterator[Finding]:
    """The errors of C and the slope."""
    for name in filter(truths.__contains__, _LARGEST_BIAS):
        value = estimates[name].value
        yield Finding(
            "bias", f"`{name}`{condition}", np.nan if value is None else value - truths[name]
        )


def table(columns: Mapping[str, Iterable[Finding]]) -> str:
    """Markdown, with a column for each scenario. A miss is in bold."""
    rows: dict[tuple[Aim, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for column, findings in columns.items():
        for aim, figure, value in findings:
            rows[aim, figure][column].append(value)
    lines = [["Figure", "Aim", *columns], ["---", "---", *["--:"] * len(columns)]]
    for aim, figure in sorted(rows, key=lambda row: ("covers", "rejects", "bias").index(row[0])):
        cells = (_cell(aim, figure, np.array(rows[aim, figure][column])) for column in columns)
        lines.append([figure, aim, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _share(hits: Any, inputs: Any) -> float:
    given = ~np.isnan(inputs)
    return hits[given].mean() if given.any() else np.nan


def _cell(aim: Aim, figure: str, values: Any) -> str:
    given = values[~np.isnan(values)]
    if not len(given):
        return "none" if len(values) else ""
    if aim == "bias":
        text, met = f"{given.mean():+.3f}", abs(given.mean()) <= _LARGEST_BIAS[figure.split("`")[1]]
    else:
        text = f"{100 * given.mean():.1f}"
        met = _WANTED[aim][0] <= float(text) <= _WANTED[aim][1]
    absent = 1 - len(given) / len(values)
    text = text if met else f"**{text}**"
    return f"{text} ({absent:.0%} none)" if absent > _MOST_ABSENT else text
