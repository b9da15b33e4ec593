"""Kaplan-Meier and Aalen-Johansen risks at a horizon, and censoring weights.

Patients come in order of time, with events before censorings at the same time. Status is 0 for
censored, 1 for the event and 2 for a competing event. The horizon is inclusive: an event at it
counts, and a patient censored at it is known to be event-free.
"""

from functools import cached_property

import numpy as np

from prognos.numerics.arrays import Floats, Ints
from prognos.numerics.ranking import batch


class FollowUp:
    """Follow-up to a horizon. Those who leave by then, for any reason, are the first patients."""

    def __init__(self, time: Floats, status: Ints, horizon: float) -> None:
        before, through = (int(np.searchsorted(time, horizon, side)) for side in ("left", "right"))
        self.size, self._whole = len(time), (time, status, horizon)
        self.leavers = before + int(np.count_nonzero(status[before:through]))
        self.time = time[: self.leavers]
        self.status = np.array(status[: self.leavers], np.int8)

    def among(self, rows: Ints) -> "FollowUp":
        """The follow-up of some patients, by rising positions."""
        time, status, horizon = self._whole
        return FollowUp(time[rows], status[rows], horizon)

    def censoring_weights(self, counts: Floats) -> Floats:
        """Counts times 1/G(T−) for events, 1/G(horizon−) for the event-free, 0 if censored before.

        G is the reverse Kaplan-Meier curve of each row. A row whose curve ends in a censoring
        before the horizon is NaN.
        """
        from prognos.numerics.kernels.survival_curves import weigh_for_censoring

        weights = np.empty(counts.shape)
        weigh_for_censoring(self.status, batch(counts), counts.sum(axis=1), weights)
        return weights

    def incidence(
        self, groups: Ints, counts: Floats, sizes: Floats, nested: bool, variance: bool
    ) -> tuple[Floats, Floats]:
        """Risk by the horizon in groups of the given sizes, and its Greenwood-type variance.

        The risk is NaN in a group that is empty or whose curve stops short of the horizon.
        """
        from prognos.numerics.kernels.survival_curves import accumulate_incidence

        left, event_free, risk = sizes.copy(), np.ones(sizes.shape), np.zeros(sizes.shape)
        spread = np.zeros((3 if variance else 0, *sizes.shape))
        counts, groups = batch(counts), batch(groups, np.int32)
        accumulate_incidence(self.status, counts, groups, nested, left, event_free, risk, spread)
        risk[(left <= 0) & (event_free > 0)] = np.nan
        np.minimum(risk, 1, out=risk)
        if not variance:
            return risk, np.full_like(risk, np.nan)
        return risk, np.maximum((spread[0] * risk - 2 * spread[1]) * risk + spread[2], 0)

    def censoring_influence(self, weighted: Floats) -> Floats:
        """What each patient adds to the sum of censoring-weighted terms by shaping the weights.

        This is the integral of the later terms, per patient at risk, over the patient's censoring
        martingale (Blanche, Dartigues and Jacqmin-Gadda 2013).
        """
        if not self.leavers:
            return np.zeros(self.size)
        starts, moment = self._moments
        censored = self.status == 0
        dropouts = np.add.reduceat(censored, starts, dtype=float)
        at_risk = self.size - starts
        later = weighted.sum() - np.cumsum(np.add.reduceat(weighted[: self.leavers], starts))
        per_patient = later / at_risk
        drift = np.cumsum(per_patient * dropouts / at_risk)
        influence = np.full(self.size, -drift[-1])
        influence[: self.leavers] = censored * per_patient[moment] - drift[moment]
        return influence

    @cached_property
    def event_slots(self) -> tuple[Ints, int]:
        """How many distinct event times each patient is known to outlast, and their number."""
        events = np.flatnonzero(self.status == 1)
        opens = np.zeros(self.size, np.int32)
        opens[events[np.diff(self.time[events], prepend=-np.inf) > 0]] = 1
        slots = np.cumsum(opens, dtype=np.int32)
        slots[events] -= 1
        return slots, int(opens.sum())

    @cached_property
    def _moments(self) -> tuple[Ints, Ints]:
        """Where each distinct time starts among the leavers, and each leaver's number of it."""
        new = np.diff(self.time, prepend=-np.inf) > 0
        return np.flatnonzero(new), np.cumsum(new) - 1
