"""Follow-up times as they were meant: equal where they tie, and kept for every kind of ending."""

import numpy as np

from prognos.data.columns import Categories
from prognos.errors import PrognosError, Setting, bad_column
from prognos.numerics.arrays import Flags, Floats

_ROUNDING = 1e-11  # as a share of the horizon; 2019.3 - 2014.3 is off by less than that
_FROM_DATES = (
    " If the dates are kept in separate columns, give ",
    *(Setting("start"), ", ", Setting("event"), " and ", Setting("last_seen")),
    " (in Python, to TimeToEvent.from_dates) in place of the time and the status, and ",
    Setting("competing"),
    " for the dates of events that rule it out.",
)


def with_exact_ties(time: Floats, horizon: float) -> Floats:
    """Times that differ only by rounding become one: 0, the horizon, or else the least."""
    tolerance = _ROUNDING * horizon
    ordered = np.sort(np.append(time, [0, horizon]))
    gaps = np.diff(ordered)
    near = np.flatnonzero((gaps > 0) & (gaps < tolerance))
    if not len(near):
        return time
    loose = np.union1d(ordered[near], ordered[near + 1])
    starts = np.diff(loose, prepend=-np.inf) >= tolerance
    run = starts.cumsum() - 1
    exact = loose[starts]
    for landmark in (0, horizon):
        exact[run[loose == landmark]] = landmark
    tied, moved = time.copy(), np.isin(time, loose)
    tied[moved] = exact[run[np.searchsorted(loose, time[moved])]]
    return tied


def check_end_recorded(end: str, lacking: Flags, status: str, endings: Categories) -> None:
    """Refuse follow-up that is kept for some endings only, such as a date of death."""
    known = endings.codes >= 0
    patients = np.bincount(endings.codes[known], minlength=len(endings.levels))
    without = np.bincount(endings.codes[known & lacking], minlength=len(endings.levels))
    for code in np.flatnonzero(without >= 3):
        share = without[code] / patients[code]
        others = np.delete(without / np.maximum(patients, 1), code)[np.delete(patients, code) > 0]
        is_usual = share == 1 or (share > 0.5 and without[code] >= 10)
        if is_usual and len(others) and others.min() < share / 4:
            row = (lacking & (endings.codes == code)).argmax() + 1
            raise bad_column(
                end,
                f"is empty in {without[code]:,} of the {patients[code]:,} patients whose "
                f"'{status}' is {endings.levels[code]} (first in row {row}). Leaving them out, or "
                "imputing it, would choose patients by their outcome.",
                remedy=("Each patient needs the end of their follow-up.", *_FROM_DATES),
                row=row,
            )


def only_events(status: str, lacking: Flags) -> PrognosError:
    """The refusal of a status that is kept only after an event."""
    row = lacking.argmax() + 1
    return bad_column(
        status,
        f"is empty in {lacking.sum():,} of {len(lacking):,} patients (first in row {row}), and "
        "none of the others is censored. Leaving them out, or imputing it, would leave only "
        "patients with an event.",
        remedy=(
            "Each patient without an event needs a status that says so, and a last contact.",
            *_FROM_DATES,
        ),
        row=row,
    )
