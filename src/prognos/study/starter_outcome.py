"""The outcome that a table's names suggest. Where they leave a doubt, nothing is guessed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prognos.analyses.inspection.survey import ColumnSurvey
from prognos.data.calendar_time import DAYS_IN

_DEATH = {"died", "death", "dead", "deceased", "mortality", "dod"}
_EVENTS = {*_DEATH, "relapse", "recurrence", "recur", "progression"}
# These name the outcome only with no word but a qualifier: "Estrogen Status" is a predictor.
_OUTCOMES = ("outcome", "status", "event", "y")
_QUALIFIERS = {"vital", "os", "overall", "survival", "primary", "final", "patient", "fu"}
_NOT_THE_PATIENTS = {"prior", "previous", "past", "history", "family", "father", "mother", "cause"}
_FOLLOW_UP = {"futime", "rfstime", "followup", "follow", "fu", "survival", "os"}
_TIME = {"time", "t", *DAYS_IN}
_BIRTH = {"birth", "dob", "born", "birthdate"}
_LAST_SEEN = {"last", "censor", "censoring", "censored", "followup", "follow", "fu"}


def guess_outcome(columns: Sequence[ColumnSurvey]) -> dict[str, Any]:
    """The keys of `[outcome]`, or none."""
    if "last_seen" in (dates := outcome_from_dates(columns)):
        return dates
    ranks = {column.name: _rank(column) for column in columns if looks_like_outcome(column)}
    best = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    times = [column for column in columns if looks_like_follow_up(column)]
    if len(best) != 1 or len(times) > 1:
        return {}
    if times:
        return {"time": times[0].name, "status": best[0], "horizon": _horizon(times[0].by_row())}
    # Follow-up that is kept as dates would be lost on a binary outcome.
    return {} if dates else {"column": best[0]}


def looks_like_outcome(column: ColumnSurvey) -> bool:
    """By its name, and its two or three values."""
    words = set(column.words)
    if column.type not in ("numbers", "categories") or not 2 <= len(column.values) <= 3:
        return False
    return _names_event(column) or bool(words - _QUALIFIERS and words <= {*_OUTCOMES, *_QUALIFIERS})


def looks_like_follow_up(column: ColumnSurvey) -> bool:
    """Such as "Survival months" or "years_to_death", but not "Prothrombin time"."""
    words = set(column.words)
    if column.type != "numbers" or len(column.measured[0]) <= 3 or column.measured[0][0] < 0:
        return False
    is_bare = bool(words) and words <= _TIME | _QUALIFIERS | {"in", "to", "event"}
    return bool(is_bare or words & _FOLLOW_UP or (words & _TIME and _names_event(column)))


def outcome_from_dates(columns: Sequence[ColumnSurvey]) -> dict[str, Any]:
    """As many of the keys of an outcome from dates as can be told; none without an event's date."""
    dates = [own for own in columns if own.type == "dates" and not _BIRTH & set(own.words)]
    dates = [own for own in dates if len(own.measured[0])]
    contacts = [own for own in dates if _LAST_SEEN & set(own.words) and not _names_event(own)]
    others = [own for own in dates if own not in contacts]
    events = [own for own in others if _names_event(own) or own.missing > len(own.codes) / 5]
    starts = [own for own in others if own not in events]
    deaths = [own for own in events if _DEATH & set(own.words)]
    named = [own for own in events if _names_event(own)]
    wanted = [own for own in named if own not in deaths] or deaths or events
    if not (starts and wanted):
        return {}
    start = min(starts, key=lambda own: float(np.nanmedian(own.by_row())))
    keys: dict[str, Any] = {"start": start.name, "event": wanted[0].name}
    others = [own for own in events if own not in wanted]
    if competing := [own.name for own in others if own in deaths or _never_both(own, wanted[0])]:
        keys["competing"] = competing
    if named and len(contacts) == len(wanted) == 1:
        keys["last_seen"] = contacts[0].name
    days = np.fmax.reduce([own.by_row() for own in (*contacts, *events)]) - start.by_row()
    unit = "years" if np.any(days > 2 * DAYS_IN["years"]) else "days"
    return keys | {"horizon": _horizon(days / DAYS_IN[unit]), "unit": unit}


def date_of_birth(columns: Sequence[ColumnSurvey]) -> str | None:
    """The name of that column, if there is one."""
    births = (own.name for own in columns if own.type == "dates" and _BIRTH & set(own.words))
    return next(births, None)


def _never_both(first: ColumnSurvey, second: ColumnSurvey) -> bool:
    return not np.any((first.codes >= 0) & (second.codes >= 0))


def _names_event(column: ColumnSurvey) -> bool:
    return bool(_EVENTS.intersection(column.words) and _NOT_THE_PATIENTS.isdisjoint(column.words))


def _rank(column: ColumnSurvey) -> int:
    """A plain "outcome" comes before "status", and both before the name of an event."""
    return 0 if "outcome" in column.words else 2 if _names_event(column) else 1


def _horizon(times: Any) -> float:
    """A round time near the median."""
    return float(f"{np.median(times[times > 0]):.1g}") if np.any(times > 0) else 1.0
