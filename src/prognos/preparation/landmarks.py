"""`landmarks`: repeated measurements, stacked as they were known at each of several times."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from prognos.data.calendar_time import DAYS_IN, dates_in
from prognos.data.columns import (
    Categories,
    Dates,
    as_frame,
    find_names,
    level_name,
    own_copy,
    read_columns,
)
from prognos.data.declarations import as_list
from prognos.data.missing_values import check_filled
from prognos.data.outcomes import LANDMARK, TimeToEvent
from prognos.data.prepared import KEY, Preparation, counted, naming_source_rows, preparation_of
from prognos.errors import PrognosError, bad_column, bad_option, check_between, check_text, listed
from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.preparation.identifiers import id_keys

STACKED = "landmarks"  # in the frame's `attrs`: the column of IDs, and the window
_MOST_LANDMARKS = 100
_ROUNDING = 1e-10  # as a share of the longest follow-up


def landmarks(
    visits: Any,
    outcome: TimeToEvent,
    *,
    id: str,
    at: str,
    times: float | Sequence[float],
    window: float | None = None,
) -> pd.DataFrame:
    """Stack repeated measurements, to predict from what is known at each landmark.

    At each landmark there is a row for every patient who has had a visit and is still at risk.
    Each column holds its last value on or before the landmark, and follow-up starts again there
    (van Houwelingen 2007). Analyse the table with the same `outcome`. Every analysis of it then
    keeps a patient's rows together, and reports each landmark.

    Args:
        visits: A table with a row for each visit.
        outcome: A `TimeToEvent`, whose follow-up runs from the patient's start. Its columns are
            the same in all of a patient's rows, or filled in only one.
        id: The column that identifies a patient.
        at: The column of each visit's time since the start or, if the outcome has dates, its date.
        times: The landmarks, in the unit of the horizon. The new column `landmark` holds them.
        window: How long after a landmark events count. The default is the outcome's horizon.

    Example:
        >>> visits = {
        ...     "id": [1, 1, 2], "year": [0, 2, 0], "egfr": [60, 45, 80],
        ...     "years": [4, 4, 9], "died": [1, 1, 0],
        ... }
        >>> outcome = pg.TimeToEvent("years", "died", horizon=3)
        >>> pg.landmarks(visits, outcome, id="id", at="year", times=[0, 2])
           id  year  egfr  years  died  landmark
        0   1     0    60    3.0     0       0.0
        1   2     0    80    3.0     0       0.0
        2   1     2    45    2.0     1       2.0
        3   2     0    80    3.0     0       2.0
    """
    frame, moments = as_frame(visits), _checked_times(times)
    window = _checked_window(outcome, window)
    for option, name in (("id", id), ("at", at)):
        check_text(option, name, "the name of one column")
    id, at = (find_names(frame, [name])[name] for name in (id, at))
    if LANDMARK in frame.columns:
        raise bad_column(LANDMARK, "is there already.", remedy="Rename it, or stack only once.")
    with naming_source_rows(frame):
        history = _History(frame, outcome, id, at)
    pieces = [history.known_at(landmark, window) for landmark in moments]
    stack = pd.concat([table for table, _ in pieces], ignore_index=True)
    sources = np.concatenate([rows for _, rows in pieces])
    earlier = preparation_of(frame) or Preparation(frame, np.arange(len(frame)), len(frame), [])
    steps = [*earlier.steps, counted(STACKED, _sentence(outcome, id, at, moments, window))]
    record = replace(earlier, table=own_copy(stack), rows=earlier.rows[sources], steps=steps, id=id)
    stack.attrs = {**frame.attrs, KEY: record, "cluster": id, STACKED: {"id": id, "window": window}}
    return stack


class _History:
    """The visits in order of patient and time, each with what was known by then."""

    def __init__(self, frame: pd.DataFrame, outcome: TimeToEvent, id: str, at: str) -> None:
        keys = id_keys(frame[id])
        check_filled(id, keys.isna().to_numpy())
        patient = pd.factorize(keys)[0]
        frame = frame.reset_index(drop=True)
        frame.attrs = {key: value for key, value in frame.attrs.items() if key != KEY}
        for name in find_names(frame, _source_columns(outcome)).values():
            _check_agree(frame, name, [patient], "the same patient", _ONE_OUTCOME)
            frame[name] = frame[name].groupby(patient).transform("first")
        columns = read_columns(
            outcome.dates.added_to(frame) if outcome.dates else frame, outcome.columns
        )
        exit, entry = outcome.times(columns), outcome.entries(columns)
        check_filled(outcome.columns[-2], np.isnan(exit))
        when = _visit_times(frame, outcome, at)
        is_repeated = pd.DataFrame({"patient": patient, "when": when}).duplicated().any()
        for name in frame.columns if is_repeated else ():
            _check_agree(frame, name, [patient, when], "one visit", _ONE_VISIT)
        self.outcome, self.rows = outcome, np.lexsort((when, patient))
        self.status = outcome.events(columns).status[self.rows]
        self.patient, self.when, self.exit = patient[self.rows], when[self.rows], exit[self.rows]
        self.entry = np.zeros(len(exit)) if entry is None else entry[self.rows]
        self.known = frame.take(self.rows).groupby(self.patient).ffill()
        self.slack = _ROUNDING * exit.max()

    def known_at(self, landmark: float, window: float) -> tuple[pd.DataFrame, Ints]:
        """The rows of one landmark, and the place of each one's last visit in the user's table."""
        if self._start and self.outcome.unit:  # dates count whole days
            days = DAYS_IN[self.outcome.unit]
            moment = np.floor(landmark * days + 1e-9) / days + self.slack
        else:
            moment = landmark + self.slack
        is_past = self.when <= moment
        has_later = np.append(is_past[1:] & (self.patient[1:] == self.patient[:-1]), False)
        chosen = is_past & ~has_later & (self.entry <= moment) & (self.exit > moment)
        if not chosen.any():
            raise bad_option(
                "times",
                f"has the landmark {landmark:g}, at which no one has had a visit and is at risk.",
                remedy="Choose landmarks within follow-up, in the unit of the horizon.",
            )
        table = self.known[chosen].assign(**self._restarted(chosen, moment - self.slack, window))
        return table.assign(**{LANDMARK: landmark}), self.rows[chosen]

    @property
    def _start(self) -> str | None:
        return _start_column(self.outcome)

    def _restarted(self, chosen: Flags, landmark: float, window: float) -> dict[str, Any]:
        """The outcome's columns, with follow-up from the landmark. Dates stay as they happened."""
        outcome, table = self.outcome, self.known[chosen]
        entry = outcome.dates.entry if outcome.dates else outcome.entry
        if start := self._start:
            days = dates_in(read_columns(table, [start])[start], start)
            moved = pd.to_datetime(days + round(landmark * DAYS_IN[str(outcome.unit)]), unit="D")
            return dict.fromkeys(filter(None, [start, entry]), moved)
        time, status = self.exit[chosen] - landmark, table[outcome.status]
        is_later = time > window + self.slack
        changes = {str(outcome.time): np.minimum(time, window)}
        changes |= {entry: np.zeros(len(time))} if entry else {}
        if (is_later & (self.status[chosen] != 0)).any():
            status = status.mask(is_later, self._censored_value())
        return changes | {outcome.status: status}

    def _censored_value(self) -> Any:
        """As the user's column spells it."""
        status = self.known[self.outcome.status]
        if (is_censored := self.status == 0).any():
            return status[is_censored].iloc[0]
        if self.outcome.censored_values:
            return self.outcome.censored_values[0]
        if status.dtype.kind in "iuf" and not (status == 0).any():
            return 0
        raise bad_column(
            self.outcome.status,
            "has no censored patient, whose value could mark those who outlast the window.",
            remedy="Name such a value in the outcome's censored_values.",
        )


_ONE_OUTCOME = (
    "Give each patient's end of follow-up, counted from their start and not from the visit."
)
_ONE_VISIT = "Keep one row for each visit, or give the visits times that tell them apart."


def _check_agree(frame: pd.DataFrame, name: str, keys: list[Any], of: str, remedy: str) -> None:
    values = frame[name]
    differs = values.notna() & (values != values.groupby(keys).transform("first"))
    if differs.any():
        row = int(differs.to_numpy(bool).argmax())
        shown = level_name(values.iloc[row])
        problem = f"is {shown} in row {row + 1}, and has another value in an earlier row of {of}."
        raise bad_column(name, problem, remedy=remedy, row=row + 1)


def _source_columns(outcome: TimeToEvent) -> list[str]:
    if (dates := outcome.dates) is None:
        return list(outcome.columns)
    named = (dates.start, dates.event, *dates.competing, dates.last_seen, dates.entry)
    return [name for name in named if name]


def _start_column(outcome: TimeToEvent) -> str | None:
    """The date from which follow-up runs, if it is kept as dates."""
    if outcome.dates:
        return outcome.dates.start
    return None if isinstance(outcome.time, str) else outcome.time[0]


def _visit_times(frame: pd.DataFrame, outcome: TimeToEvent, at: str) -> Floats:
    """In the unit of the horizon. A visit may come before the start."""
    columns, start = read_columns(frame, [at]), _start_column(outcome)
    if start and isinstance(columns[at], Dates):
        began = dates_in(read_columns(frame, [start])[start], start)
        when = (dates_in(columns[at], at) - began) / DAYS_IN[str(outcome.unit)]
    elif isinstance(columns[at], Categories | Dates):
        raise bad_column(
            at,
            "must hold each visit's time since the start, as numbers.",
            remedy="Make such a column with prepare, or give an outcome from dates.",
        )
    else:
        when = np.asarray(columns[at], float)
    check_filled(at, np.isnan(when))
    return when


def _checked_times(times: Any) -> list[float]:
    given = as_list(times)
    if not 1 <= len(given) <= _MOST_LANDMARKS:
        raise bad_option(
            "times", f"must hold 1 to {_MOST_LANDMARKS} landmarks, not {len(given):,}."
        )
    for time in given:
        if time != 0:
            check_between("A landmark after the start", time, 0, np.inf)
    return sorted(set(map(float, given)))


def _checked_window(outcome: object, window: float | None) -> float:
    if not isinstance(outcome, TimeToEvent) or outcome.event_free_at:
        raise PrognosError(
            "Landmarks need a time to event, whose horizon is counted from each landmark.",
            remedy="Give a TimeToEvent, without event_free_at.",
            option="outcome",
        )
    window = outcome.horizon if window is None else window
    check_between("window", window, 0, np.inf)
    check_window(outcome, window)
    return float(window)


def check_window(outcome: TimeToEvent, window: float) -> None:
    """Refuse a horizon past the follow-up that a stacked table keeps."""
    if outcome.horizon > window:
        raise PrognosError(
            f"The horizon, {outcome.horizon:g}, lies past the landmarks' window, {window:g}.",
            remedy="The horizon is counted from each landmark. Shorten it, or widen the window.",
            option="horizon",
        )


def _sentence(outcome: TimeToEvent, id: str, at: str, times: list[float], window: float) -> str:
    moments = listed(map(outcome.time_words, times), _MOST_LANDMARKS)
    return (
        f"The visits were stacked at landmarks of {moments} (van Houwelingen 2007). At each, every "
        f"patient ({id}) still at risk had each variable's last value from a visit ({at}) on or "
        f"before it, and was followed from there, up to {outcome.time_words(window)}."
    )
