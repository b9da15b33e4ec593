"""The partial likelihood of Cox (Efron or Breslow ties) and of Fine and Gray.

Patients are sorted by time. Each has a slot: 0 before the first event time,
2t + 1 for an event at the t-th event time, and 2t + 2 for leaving between that and the next.
"""

from typing import NamedTuple

import numpy as np

from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.fitting.design import Design, blocks, part_of
from prognos.numerics.fitting.likelihoods import Derivatives, Likelihood, relative_hazards

_ELEMENTS_AT_ONCE = 100_000


class Scan(NamedTuple):
    """What one pass over the risk sets gives."""

    expected: Floats  # events expected of each patient's copies
    steps: Floats  # of the baseline cumulative hazard, at each event time
    logs: Floats  # sum of the log denominators
    squares: Floats  # see the kernel


class PartialLikelihood(Likelihood):
    """Cox's partial likelihood. `time` is sorted, and tied events are next to each other."""

    def __init__(self, time: Floats, event: Flags, *, efron: bool = True) -> None:
        self.event = event.astype(float)
        self.efron = efron
        events = np.flatnonzero(event)
        opens = np.flatnonzero(np.diff(time[events], prepend=-np.inf))
        first, ties = events[opens], np.diff(opens, append=len(events))
        self.times = time[first]
        at_risk = first.copy()
        preceded = time[first - 1] == self.times  # by others who leave at the same time
        at_risk[preceded] = np.searchsorted(time, self.times[preceded])
        self.bounds = np.column_stack([at_risk, first, first + ties]).astype(np.uint32)
        passed = np.cumsum(np.bincount(at_risk, minlength=len(time)))
        self.slots = (2 * passed - event).astype(np.uint32)

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        fits = max(len(counts), len(coefficients))
        values, score, curvature = Derivatives.zeros(fits, coefficients.shape[1], information)
        coefficients = np.broadcast_to(coefficients, score.shape)
        at_once = max(_ELEMENTS_AT_ONCE, 8 * min(design.size, 100_000))
        for some in blocks(fits, design.size, at_once):
            part, copies = design.take(some), part_of(counts, some)
            linear = part.linear(coefficients[some])
            events = copies * self.event
            if loglik:
                values[some] = np.vecdot(linear, events)
            relative = relative_hazards(linear)
            weights = relative * copies if information else None
            scan = self.scan(relative, copies, logs=loglik, squares=information)
            values[some] -= scan.logs
            if weights is not None:
                curvature[some] = part.gram(scan.expected)
                curvature[some] -= self._mean_squares(part, weights, copies, scan.squares)
            score[some] = part.cross(np.subtract(events, scan.expected, out=relative))
        return Derivatives(values, score, curvature)

    def baseline_steps(self, linear: Floats, counts: Floats) -> Floats:
        """Steps of the cumulative hazard at `times`, for a patient whose `linear` is 0."""
        shape = (max(len(linear), len(counts)), linear.shape[1])
        return self.scan(relative_hazards(np.broadcast_to(linear, shape).copy()), counts).steps

    def scan(
        self, relative: Floats, counts: Floats, *, logs: bool = False, squares: bool = False
    ) -> Scan:
        """One pass over the risk sets. Overwrites `relative`."""
        return self._scan(relative, counts, np.empty((0, 0)), logs, squares)

    def _scan(
        self, relative: Floats, counts: Floats, carried: Floats, logs: bool, squares: bool
    ) -> Scan:
        from prognos.numerics.kernels.risk_sets import scan_risk_sets

        fits, times = len(relative), len(self.times)
        steps, sums_of_squares = np.empty((fits, times)), np.empty((3, fits, times * squares))
        scan = Scan(relative, steps, np.zeros(fits), sums_of_squares)
        scan_risk_sets(
            relative,
            np.require(counts, float, ["C", "W"]),
            self.slots,
            self.bounds,
            carried,
            self.efron,
            logs,
            np.empty(len(self.slots) + 1),
            np.empty(len(self.slots) + 1),
            np.empty(2 * times + 1),
            scan.steps,
            scan.logs,
            scan.squares,
        )
        return scan

    def sums_at_risk(
        self, matrices: Floats, weights: Floats, counts: Floats
    ) -> tuple[Floats, Floats]:
        """Weighted sums of the design's rows per event time: over the risk set, and its events."""
        from prognos.numerics.kernels.risk_sets import sum_risk_sets

        sums = np.zeros((len(weights), 2 * len(self.times) + 1, matrices.shape[2]))
        sum_risk_sets(weights, np.require(matrices, float, ["C", "W"]), self.slots, sums)
        return sums[:, 2::2], sums[:, 1::2]

    def _mean_squares(
        self, design: Design, weights: Floats, counts: Floats, squares: Floats
    ) -> Floats:
        """The sum over events of the outer square of the risk set's mean row."""
        matrices = design.matrices
        width = matrices.shape[2]
        total = np.empty((len(weights), width, width))
        for some in blocks(len(weights), len(self.times) * width):
            at_risk, dying = self.sums_at_risk(
                part_of(matrices, some), weights[some], part_of(counts, some)
            )
            plain, mixed, squared = squares[:, some, :, None]
            total[some] = at_risk.mT @ (plain * at_risk)
            tied = np.flatnonzero(mixed.any(axis=(0, 2)))
            if len(tied):
                dying = dying[:, tied]
                half = dying.mT @ (squared[:, tied] / 2 * dying - mixed[:, tied] * at_risk[:, tied])
                total[some] += half + half.mT
        return total


class SubdistributionLikelihood(PartialLikelihood):
    """Fine and Gray 1999, with Breslow ties.

    After a competing event at s, a patient stays at risk at t with weight G(t-)/G(s-). G is the
    Kaplan-Meier curve of censoring, estimated again for each row of counts; as in cmprsk, tied
    events are still at risk of censoring.
    """

    def __init__(self, time: Floats, status: Ints) -> None:
        super().__init__(time, status == 1, efron=False)
        self.competing = np.flatnonzero(status == 2)
        self.censored = status == 0
        opens = np.append(True, time[1:] != time[:-1])
        self.time_starts = np.flatnonzero(opens)
        self.time_of = np.cumsum(opens) - 1
        self.first_events = self.bounds[:, 1]
        self.competed_before = np.searchsorted(self.competing, self.first_events)

    def censoring(self, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """Per distinct time: the number censored, the number at risk, and G just before it."""
        censored = np.add.reduceat(counts * self.censored, self.time_starts, axis=1)
        at_risk = np.maximum(_from_here_on(counts)[:, self.time_starts], 1e-300)
        before = np.ones_like(censored)
        np.cumprod(1 - censored[:, :-1] / at_risk[:, :-1], axis=1, out=before[:, 1:])
        return censored, at_risk, before

    def carry_weights(self, counts: Floats) -> tuple[Floats, Floats]:
        """G(t-) at the event times, and 1/G(s-) at the competing events."""
        before = self.censoring(counts)[2]
        leaving = before[:, self.time_of[self.competing]]
        inverse = np.divide(1, leaving, out=np.zeros_like(leaving), where=leaving > 0)
        return before[:, self.time_of[self.first_events]], inverse

    def scan(
        self, relative: Floats, counts: Floats, *, logs: bool = False, squares: bool = False
    ) -> Scan:
        uncensored, inverse = self.carry_weights(counts)
        stay = relative[:, self.competing] * counts[:, self.competing] * inverse
        carried = self._stayed(stay) * uncensored
        scan = self._scan(relative, counts, np.ascontiguousarray(carried), logs, squares)
        later = np.pad(_from_here_on(scan.steps * uncensored), ((0, 0), (0, 1)))
        scan.expected[:, self.competing] += stay * later[:, self.slots[self.competing] // 2]
        return scan

    def sums_at_risk(
        self, matrices: Floats, weights: Floats, counts: Floats
    ) -> tuple[Floats, Floats]:
        at_risk, dying = super().sums_at_risk(matrices, weights, counts)
        uncensored, inverse = self.carry_weights(counts)
        stay = matrices[:, self.competing] * (weights[:, self.competing] * inverse)[..., None]
        return at_risk + self._stayed(stay) * uncensored[..., None], dying

    def _stayed(self, amounts: Floats) -> Floats:
        """Amounts of the competing events (second axis), summed up to each event time."""
        so_far = np.zeros((len(amounts), len(self.competing) + 1, *amounts.shape[2:]))
        np.cumsum(amounts, axis=1, out=so_far[:, 1:])
        return so_far.take(self.competed_before, axis=1)

    def sandwich(self, matrix: Floats, counts: Floats, linear: Floats, inverse: Floats) -> Floats:
        """The covariance of one fit, allowing for the estimated censoring weights."""
        relative = relative_hazards(linear.copy())
        copies = counts[None]
        scan = self.scan(relative[None].copy(), copies, squares=True)
        steps, plain = scan.steps[0], scan.squares[0, 0]
        sums = self.sums_at_risk(matrix[None], relative * copies, copies)[0][0]
        means = sums * np.divide(plain, steps, out=np.zeros_like(steps), where=steps > 0)[:, None]

        # Running sums over event times of dH and of mean * dH: a 1 is put before each row.
        moments = steps[:, None] * np.column_stack([np.ones_like(steps), means])
        uncensored, inverse_weight = (row[0] for row in self.carry_weights(copies))
        so_far = np.pad(np.cumsum(moments, axis=0), ((1, 0), (0, 0)))
        later = np.pad(_from_here_on((moments * uncensored[:, None]).T).T, ((0, 1), (0, 0)))
        passed = (self.slots + 1) // 2
        exposure = so_far[passed]
        exposure[self.competing] += later[passed[self.competing]] * inverse_weight[:, None]
        influence = -relative[:, None] * (matrix * exposure[:, :1] - exposure[:, 1:])
        events = self.event > 0
        influence[events] += matrix[events] - means[passed[events] - 1]

        # A censoring at u changes the weight, from u on, of those who competed before u.
        stay = (relative * counts)[self.competing] * inverse_weight
        stayed = stay[:, None] * np.column_stack([np.ones_like(stay), matrix[self.competing]])
        stayed = np.pad(np.cumsum(stayed, axis=0), ((1, 0), (0, 0)))
        before = stayed[np.searchsorted(self.competing, self.time_starts)]
        after = later[np.searchsorted(self.first_events, self.time_starts)]
        censored, at_risk, _ = (row[0] for row in self.censoring(copies))
        effect = (before[:, 1:] * after[:, :1] - before[:, :1] * after[:, 1:]) / at_risk[:, None]
        effect[at_risk < 0.5] = 0
        influence += self.censored[:, None] * effect[self.time_of]
        influence -= np.cumsum(effect * (censored / at_risk)[:, None], axis=0)[self.time_of]
        return inverse @ (influence.T * counts) @ influence @ inverse


def _from_here_on(batch: Floats) -> Floats:
    return np.cumsum(batch[:, ::-1], axis=1)[:, ::-1]
