"""What happened to the patients, as arrays."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from prognos.numerics.arrays import Floats, Ints

Kind = Literal["binary", "survival", "competing", "continuous"]


@dataclass(frozen=True, eq=False)
class Observed:
    """Coded outcomes. `time`, `status` and `horizon` mean something only if `is_time_to_event`.

    `value` is 0/1 or the measurement; for time to event, 1 where the event of interest came by
    the horizon. `status` covers the full follow-up: 0 censored, 1 event, 2 competing event.
    Time-to-event rows are in `follow_up_order`.
    """

    kind: Kind
    value: Floats
    time: Floats = field(default_factory=lambda: np.empty(0))
    status: Ints = field(default_factory=lambda: np.empty(0, dtype=np.int8))
    horizon: float = float("inf")

    @classmethod
    def binary(cls, y: Any) -> "Observed":
        """From 0/1 values."""
        return cls("binary", np.ascontiguousarray(y, dtype=float))

    @classmethod
    def continuous(cls, y: Any) -> "Observed":
        """From measurements."""
        return cls("continuous", np.ascontiguousarray(y, dtype=float))

    @classmethod
    def followed(cls, time: Any, status: Any, horizon: float) -> "Observed":
        """From follow-up that the caller has already put in `follow_up_order`."""
        time = np.ascontiguousarray(time, dtype=float)
        status = np.ascontiguousarray(status, dtype=np.int8)
        steps, places = np.diff(time), _place_in_tie(status)
        if ((steps < 0) | ((steps == 0) & (places[1:] < places[:-1]))).any():
            raise AssertionError("rows must be sorted by follow_up_order(time, status)")
        value = ((status == 1) & (time <= horizon)).astype(float)
        kind: Kind = "competing" if (status == 2).any() else "survival"
        return cls(kind, value, time, status, float(horizon))

    @property
    def is_time_to_event(self) -> bool:
        """Whether this is a time-to-event outcome, with or without competing events."""
        return self.kind in ("survival", "competing")

    @property
    def size(self) -> int:
        """The number of patients."""
        return len(self.value)

    @property
    def events(self) -> int:
        """Events of interest by the horizon; 0 for a continuous outcome."""
        return 0 if self.kind == "continuous" else int(self.value.sum())

    def take(self, rows: Any) -> "Observed":
        """Some patients, by flags or by rising positions (repeats allowed)."""
        if not self.is_time_to_event:
            return replace(self, value=self.value[rows])
        taken = self.followed(self.time[rows], self.status[rows], self.horizon)
        return replace(taken, kind=self.kind)


def follow_up_order(time: Floats, status: Ints) -> Ints:
    """The stable order by time and, within a time, events, competing events, then censored."""
    size = len(time)
    # Two quick unstable sorts on unique keys beat one stable sort on two keys.
    order = np.argsort(time)
    ranks = np.zeros(size, dtype=np.int64)
    np.cumsum(np.diff(time[order]) != 0, out=ranks[1:])
    keys = (ranks * 3 + _place_in_tie(status[order])) * size + order
    keys.sort()
    return keys % max(size, 1)


def _place_in_tie(status: Ints) -> Ints:
    return np.array([2, 0, 1], dtype=np.int8)[status]
