"""What looks wrong within one column."""

import re
import time
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from prognos.analyses.inspection.finding import Finding
from prognos.analyses.inspection.survey import ColumnSurvey
from prognos.data.calendar_time import date_text, day_of
from prognos.data.columns import LIMIT, spelling_keys, words_of_initials
from prognos.errors import listed
from prognos.expressions.tree import Name, to_text
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.reading.cell_text import is_number
from prognos.results.disclosure.threshold import FEWEST_TO_DESCRIBE, roundest_above

_MOST_QUOTED = 50  # more wrong values than this are mended in the file, not in one line
_FEWEST_MEASURED = 20
_APART = 6  # standard deviations on the log scale; the two halves of one bell are 2.7 apart
_OVERLAPPING = 3.3
_NO_VALUE = re.compile(
    r"\W*(n\W?[adk]|unk(nown)?|missing|null|nan|not (done|known|recorded|available|measured))?\W*",
    re.IGNORECASE,
)
# Between the usual units of a measurement, by a part of its name; and between those of any.
_FACTORS_OF = {"creat": 88.4, "gluc": 18.0, "bili": 17.1, "chol": 38.67, "trig": 88.57}
_POUNDS = 2.2046  # in a kilogram
_FACTORS = (2.54, 7.5, 10.0, 12.0, 100.0, 365.25, 1000.0)
_DATE_FORMATS = [
    mark.join(order)
    for year in ("%Y", "%y")
    for order in (("%d", "%m", year), ("%m", "%d", year), ("%d", "%b", year), (year, "%m", "%d"))
    for mark in "/.-"
]
_FOR_NO_DATE = frozenset(["1899-12-30", "1899-12-31", "1900-01-01", "9999-12-31"])
_CORRECT_OR_EMPTY = "Correct them in the file if you can. Otherwise treat them as missing."


def column_findings(column: ColumnSurvey, is_declared: bool) -> Iterator[Finding]:
    """`is_declared` says that its levels are meant just as they are spelled."""
    if column.type == "empty":
        yield Finding("empty", column.name, "It is empty.", "Leave it out of every formula.")
    elif len(column.values) == 1 and column.counts[0] > 1:
        advice = "Leave it out of every formula."
        if column.missing:
            advice = "If an empty cell means no, fill those in. Otherwise leave it out of formulas."
        yield Finding("constant", column.name, "It has one value throughout.", advice)
    elif column.type == "numbers":
        yield from _codes(column)
        yield from _text_among_numbers(column)
        yield from _far_apart(column)
    elif column.type == "dates":
        yield from _unread_dates(column)
        yield from _impossible_dates(column)
    elif column.type == "categories" and not is_declared:
        yield from _spellings(column)


def _codes(column: ColumnSurvey) -> Iterator[Finding]:
    if codes := [int(code) if code % 1 == 0 else code for code in column.missing_codes]:
        yield Finding(
            "missing_code",
            column.name,
            "It has what looks like a code for missing.",
            "Declare the code. If it was measured, write real_codes in place of missing_codes.",
            column.rows_with(np.isin(column.numbers, codes)),
            listed(codes),
            {"missing_codes": {column.name: codes}},
        )


def _text_among_numbers(column: ColumnSurvey) -> Iterator[Finding]:
    name, unread = column.name, np.isnan(column.numbers)
    if not unread.any():
        return
    texts = column.texts
    limits = unread & [bool(LIMIT.fullmatch(text)) for text in texts]
    words = unread & ~limits & [not is_number(text) for text in texts]
    if limits.any():
        yield Finding(
            "detection_limit",
            name,
            "Some results are given as below or above a limit.",
            'Say what one below the limit becomes: "half" of it, "sqrt2" or the "limit".',
            column.rows_with(limits),
            mend={"detection_limits": {name: "half"}},
            is_guess=True,
        )
    markers = words & [bool(_NO_VALUE.fullmatch(text)) for text in texts]
    if markers.any():
        spelled = list(compress(texts, markers))
        yield Finding(
            "missing_text",
            name,
            "Text that seems to mean missing stands among its numbers.",
            "Declare it as missing.",
            column.rows_with(markers),
            listed(map(repr, spelled)),
            {"missing_codes": {name: spelled}},
        )
    if (others := words & ~markers).any():
        problem = "Text stands among its numbers."
        yield _wrong_values("text_among_numbers", column, others, problem, texts)


def _wrong_values(
    kind: str, column: ColumnSurvey, wrong: Flags, problem: str, values: Any
) -> Finding:
    """The mend makes them missing, which loses whatever they were meant to say."""
    quoted = list(dict.fromkeys(compress(values, wrong)))
    mend = {"missing_codes": {column.name: quoted}}
    advice = _CORRECT_OR_EMPTY
    if column.type == "dates":
        advice += " An empty date of an event means that there was none."
    return Finding(
        kind,
        column.name,
        problem,
        advice if len(quoted) <= _MOST_QUOTED else "Correct them in the file.",
        column.rows_with(wrong),
        listed(map(repr, quoted), 5),
        mend if len(quoted) <= _MOST_QUOTED else {},
        is_guess=True,
        rarest=None if _FOR_NO_DATE.issuperset(quoted) else int(column.counts[wrong].min()),
    )


def _far_apart(column: ColumnSurvey) -> Iterator[Finding]:
    """A change of unit multiplies, so on the log scale it makes a second cluster like the first."""
    values, counts = column.measured
    values, counts = values[values > 0], counts[values > 0]
    if counts.sum() < _FEWEST_MEASURED or len(values) < 10:
        return
    logs = np.log(values)
    sizes, means, spreads = _both_sides(logs, counts)
    distance = means[1] - means[0]
    cut = int(np.argmax(sizes[0] * sizes[1] * distance**2))
    distinct = min(cut + 1, len(values) - cut - 1)
    if sizes[:, cut].min() >= FEWEST_TO_DESCRIBE and distinct >= 3:
        boundary = roundest_above(*np.interp([0.3, 0.7], [0, 1], values[cut : cut + 2]))
        spread, ratio = spreads[:, cut].max(), np.exp(distance[cut])
        if distance[cut] > max(_APART * spread, np.log(2.2)):
            yield _mixed_units(column, boundary, ratio, sizes[0, cut] > sizes[1, cut])
            return
        is_weight = "weight" in column.name.casefold() and values[0] > 20
        if is_weight and distance[cut] > _OVERLAPPING * spread and abs(ratio / _POUNDS - 1) < 0.15:
            yield _pounds_and_kilograms(column, boundary)
            return
    main_spread = np.where(sizes[0] > sizes[1], *spreads)
    is_gap = np.diff(logs) > np.maximum(_APART * main_spread, np.log(3))
    cuts = np.flatnonzero(is_gap & (sizes.min(axis=0) < FEWEST_TO_DESCRIBE))
    far = np.zeros(len(values), dtype=bool)
    for cut in cuts.tolist():
        far[slice(cut + 1, None) if sizes[0, cut] > sizes[1, cut] else slice(cut + 1)] = True
    if far.any():
        problem = "A few values lie far from all others, as a slip or another unit would."
        wrong = np.isin(column.numbers, values[far])
        yield _wrong_values("outlier", column, wrong, problem, column.numbers.tolist())


def _both_sides(values: Floats, counts: Ints) -> tuple[Floats, Floats, Floats]:
    """The size, mean and SD of those below and of those above each gap between the values."""
    running = np.cumsum([counts, counts * values, counts * values**2], axis=1)
    sizes, sums, squares = np.stack([running, running[:, -1:] - running], axis=1)[..., :-1]
    means = sums / sizes
    return sizes, means, np.sqrt(np.maximum(squares / sizes - means**2, 0))


def _pounds_and_kilograms(column: ColumnSurvey, boundary: float) -> Finding:
    """No value parts the two, so there is no line that would mend them."""
    heavier = column.numbers > boundary
    rows = column.rows_with(heavier & ~np.isin(column.numbers, column.missing_codes))
    return Finding(
        "mixed_units",
        column.name,
        "Its values form two clusters that overlap, as pounds and kilograms would.",
        "Get each patient's unit from the source into a column, and then use convert().",
        rows,
        f"one is about {_POUNDS:.2g} times the other",
        rarest=len(rows),
    )


def _mixed_units(
    column: ColumnSurvey, boundary: float, ratio: float, most_are_low: bool
) -> Finding:
    own = [factor for part, factor in _FACTORS_OF.items() if part in column.name.casefold()]
    nearest = min(_FACTORS, key=lambda factor: abs(np.log(factor / ratio)))
    fitting = (factor for factor in (*own, nearest) if abs(np.log(factor / ratio)) < np.log(1.4))
    factor, name = next(fitting, float(f"{ratio:.2g}")), to_text(Name(column.name))
    if most_are_low:
        rule = f"if({name} > {boundary:g}, {name} / {factor:g}, {name})"
        fewer = column.numbers > boundary
    else:
        rule = f"if({name} < {boundary:g}, {name} * {factor:g}, {name})"
        fewer = (column.numbers < boundary) & (column.numbers > 0)
    rows = column.rows_with(fewer & ~np.isin(column.numbers, column.missing_codes))
    return Finding(
        "mixed_units",
        column.name,
        "Its values form two clusters, which suggests two units.",
        "Find out the two units and check the factor, which is a guess. Then convert the fewer.",
        rows,
        f"one is about {float(f'{ratio:.2g}'):g} times the other",
        {"columns": {column.name: rule}},
        is_guess=True,
        rarest=len(rows),
    )


def _unread_dates(column: ColumnSurvey) -> Iterator[Finding]:
    """Dates that stayed text: some are no dates, or the order of day and month is in doubt."""
    unread = np.isnan(column.numbers)
    if not unread.any():
        return
    texts = pd.Index(column.texts)
    if unread.mean() > 0.5:
        clock = ("", " %H:%M", " %H:%M:%S")[min(column.texts[0].count(":"), 2)]
        forms = [form + clock for form in _DATE_FORMATS]
        failures = [_fail_as(texts[:500], form).sum() for form in forms]
        form = forms[int(np.argmin(failures))]
        unread = _fail_as(texts, form)
        if unread.mean() > 0.5:
            problem = "It looks like dates, but in no one format."
            yield Finding("date_format", column.name, problem, "Write them as 2020-12-31.")
            return
        if (in_doubt := failures.count(min(failures)) > 1) or not unread.any():
            yield Finding(
                "date_format",
                column.name,
                "Its dates were not read, as their format is in doubt.",
                "Give the format, after checking which of day (%d) and month (%m) comes first.",
                mend={"date_format": form},
                is_guess=in_doubt,
            )
    if unread.any():
        problem = "Some of its cells are no dates, so none was read as one."
        yield _wrong_values("impossible_date", column, unread, problem, column.texts)


def _fail_as(texts: Any, form: str) -> Flags:
    return np.asarray(pd.to_datetime(texts, format=form, errors="coerce").isna())


def are_impossible(dates: ColumnSurvey) -> Flags:
    """For each value. Programs write their first day, about 1900, or their last for 'none'."""
    tomorrow = time.time() / 86_400 + 1
    return (dates.numbers < day_of("1900-01-02")) | (dates.numbers > tomorrow)


def _impossible_dates(column: ColumnSurvey) -> Iterator[Finding]:
    if (wrong := are_impossible(column)).any():
        problem = "Some dates lie in the future, or no later than 1900-01-01."
        if column.values.dtype.kind == "M":
            spelled = [date_text(day) for day in column.numbers]
        else:
            spelled = column.texts
        yield _wrong_values("impossible_date", column, wrong, problem, spelled)


def _spellings(column: ColumnSurvey) -> Iterator[Finding]:
    """No rows are given: beside the level, they would say what those patients have."""
    keys = spelling_keys(column.texts)
    words = words_of_initials(keys)
    levels: dict[str, dict[str, int]] = {}
    for key, text, count in zip(keys, column.texts, column.counts.tolist(), strict=True):
        spellings = levels.setdefault(words.get(key, key), {})
        spellings[text] = spellings.get(text, 0) + count
    if not (varied := [spellings for spellings in levels.values() if len(spellings) > 1]):
        return
    recode: dict[str, str] = {}
    initials = [key[0] for key in levels]
    for spellings in varied:
        usual = max(spellings, key=lambda text: (len(text) > 1, spellings[text]))
        recode |= {text: usual for text in spellings if text != usual}
    yield Finding(
        "spellings",
        column.name,
        "A level is spelled in several ways.",
        "Spell each level one way.",
        seen=listed((" / ".join(map(repr, spellings)) for spellings in varied), 5),
        mend={"recode": {column.name: recode}},
        is_guess=any(initials.count(letter) > 1 for letter in words),  # M: mild or moderate?
        rarest=min(sum(spellings.values()) for spellings in varied),
    )
