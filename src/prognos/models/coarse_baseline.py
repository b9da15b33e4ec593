"""Baseline hazards that step at round times, over several events each.

A baseline with a step for each event gives every event's time, and the size of the step can be
solved for that patient's predictors.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from prognos.numerics.arrays import Flags, Floats
from prognos.results.disclosure.threshold import multiples, round_step, significant

TOLERANCE, HORIZON_TOLERANCE = 0.005, 0.001  # in a risk
Spans = tuple[tuple[float, ...], ...]
_MOST_STEPS = 20  # into which one rise of a cause's hazard is divided
_COUNTS_TRIED = range(1, 7)  # of steps in a rise, where the events' own number does not serve
_HIGHEST_HAZARD = 6.0  # beyond it, everyone has had an event
_TILTS = 10  # for each cause, a trend and the four terms of a cubic
_DAYS = 365.25


@dataclass(frozen=True)
class Coarsening:
    """The baseline is to be exact at `horizon`, end at `last` and have `fewest` events in a step.

    `wanted` are the outcome's horizons, the last first, to keep if possible. `ties`, `highest` and
    `outline` are as in a `Census`, and empty where that is not known.
    """

    horizon: float | None
    last: float
    fewest: int
    wanted: tuple[float, ...] = ()
    ties: tuple[Spans, ...] = ()
    highest: tuple[float, ...] = ()
    outline: Spans = ()
    start: float = 0.0  # before it, the baseline is 0

    @property
    def horizons(self) -> list[float]:
        """Those at which it is exact, if enough events lie between them."""
        return [*self.wanted[1:], *([self.horizon] if self.horizon else [])]

    def events(self, cause: int, times: Floats, steps: Floats) -> Floats:
        """The least number of events in each step."""
        tied = {pair[0]: pair[-1] for pair in self.ties[cause]} if self.ties else {}
        return np.where(steps > 0, [tied.get(time, 1.0) for time in times.tolist()], 0.0)

    def is_coarse(self, times: Floats, hazards: Sequence[Floats]) -> bool:
        """Whether every step already has enough events."""
        counts = np.array([self.events(cause, times, own) for cause, own in enumerate(hazards)])
        return not ((counts > 0) & (counts < self.fewest)).any()

    def grid(self, cause: int, times: Floats, steps: Floats) -> Floats:
        """The times of the coarse steps, the rounder ones chosen first."""
        totals = np.append(0, self.events(cause, times, steps).cumsum())

        def by(time: float) -> float:
            return float(totals[np.searchsorted(times, time, side="right")] if time else 0)

        grid = sorted({0.0, self.start, self.horizon or 0.0})
        for time, may_be_empty in self.candidates():
            place = bisect_left(grid, time)
            gaps = [abs(by(time) - by(other)) for other in grid[place - 1 : place + 1]]
            fits = all(gap >= self.fewest or (may_be_empty and not gap) for gap in gaps)
            if fits and time not in grid:
                grid.insert(place, time)
        return np.array(grid[1:])

    def candidates(self) -> Iterator[tuple[float, bool]]:
        """Each time, and whether it is so usual that a step without events may end there."""
        usual = [*self.wanted, self.last]
        if self.last >= _DAYS - 1:
            years = range(1, min(int(self.last / 365), 30) + 1)
            usual += [days for year in years for days in (round(_DAYS * year), 365 * year)]
            usual += [180, 90, 30]
        elif self.last >= 24:
            usual += multiples(12, 12, min(self.last, 120))
        usual += multiples(round_step((self.last - self.start) / 5), 0, self.last)
        yield from ((float(time), True) for time in usual if self.start < time <= self.last)
        for count in (10, 25, 50):
            finer = multiples(round_step((self.last - self.start) / count), 0, self.last)
            yield from ((time, False) for time in finer if time > self.start)

    def ratios(self, hazards: Floats) -> Floats:
        """Pairs of hazard ratios that span the patients', for baselines that reach `hazards`."""
        if self.outline:
            corners = np.array(self.outline)
            middle = corners.mean(axis=0)
            rim = np.concatenate([corners, (corners + np.roll(corners, 1, axis=0)) / 2])
            inside = [middle + share * (rim - middle) for share in (0.3, 0.6, 0.8, 1)]
            return np.exp(np.unique(np.concatenate(inside), axis=0).clip(max=700))
        tops = _HIGHEST_HAZARD / np.where(hazards > 0, hazards, _HIGHEST_HAZARD)
        if self.highest:
            tops = np.minimum(tops, np.exp(np.minimum(self.highest, 700)))
        return np.array(list(product(*(top * np.geomspace(0.01, 1, 7) for top in tops))))

    def spans(self, grid: Floats, times: Floats, error: Callable[[Floats], Floats]) -> Spans:
        """Where the `error` in a risk is tolerable: whole steps, or else single round times."""
        edges = [0.0, *grid.tolist()]
        points = [*edges[1:], *(time for time, is_usual in self.candidates() if is_usual)]
        at = np.unique([*points, *times, *np.nextafter(times, 0)])
        at = at[(at > 0) & (at <= edges[-1])]
        fits = error(at) <= TOLERANCE
        found = [(time, time) for time in set(points) & set(at[fits].tolist())]
        found += [(self.horizon, self.horizon)] if self.horizon else []
        found += [ends for ends in pairwise(edges) if fits[(at >= ends[0]) & (at <= ends[1])].all()]
        joined: list[tuple[float, ...]] = []
        for start, stop in sorted(found):
            if joined and start <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
            else:
                joined.append((start, stop))
        return tuple(joined)


def coarse_hazard(times: Floats, hazard: Floats, plan: Coarsening) -> tuple[Floats, Floats, Spans]:
    """One cumulative hazard at round times, and where a line through those may be used."""
    grid = plan.grid(0, times, np.diff(hazard, prepend=0))
    exact = _at(grid, times, hazard)
    rounded = significant(exact, 4)
    for own in exact[np.isin(grid, plan.horizons)]:
        rounded = np.where(exact < own, np.minimum(rounded, own), np.maximum(rounded, own))
        rounded[exact == own] = own

    def error(at: Floats) -> Floats:
        before, after = _at(at, times, hazard), np.interp(at, [0, *grid], [0, *rounded])
        # The difference in risk peaks at the ratio that gives a hazard of about 1.
        top = math.exp(min(plan.highest[0], 700)) if plan.highest else 1e300
        ratio = np.minimum(top, 2 / np.maximum(before + after, 1e-300))
        return np.abs(np.exp(-ratio * before) - np.exp(-ratio * after))

    return grid, rounded, plan.spans(grid, times, error)


@dataclass(frozen=True)
class CoarseCauses:
    """Each cause's `rises` at `times`, with the number of `steps` that lead up to each.

    A cause has 0 steps at a time that is only the other cause's. Its trend is the logarithm of the
    growth of the steps within a rise.
    """

    times: Floats
    rises: Floats
    steps: Floats
    trends: Floats

    def spread(self) -> tuple[Floats, Floats]:
        """The times of all the steps, and each cause's hazard there."""
        causes = []
        for rises, steps, trend in zip(self.rises, self.steps, self.trends, strict=True):
            ends, counts = self.times[steps > 0], steps[steps > 0].astype(int)
            moments, sizes = [np.empty(0)], [np.empty(0)]
            for (start, end), count, rise in zip(
                pairwise([0, *ends]), counts, rises[steps > 0], strict=True
            ):
                moments.append(np.linspace(start, end, count + 1)[1:])
                shares = np.exp(trend * np.arange(count) / count)
                sizes.append(rise * shares / shares.sum())
            causes.append((np.concatenate(moments), np.concatenate(sizes)))
        times = np.union1d(causes[0][0], causes[1][0])
        hazards = np.zeros((2, len(times)))
        for own, (own_times, own_steps) in zip(hazards, causes, strict=True):
            own[np.searchsorted(times, own_times)] = own_steps
        return times, hazards


def coarse_causes(
    times: Floats, hazards: Floats, plan: Coarsening
) -> tuple[CoarseCauses, Spans, float]:
    """Both causes at round times, where they may be used, and the largest error at the horizon."""
    horizon = plan.horizon or plan.last
    reached = hazards[:, times <= horizon]
    ratios = plan.ratios(reached.sum(axis=1))
    stepped = np.intersect1d(plan.grid(0, times, hazards[0]), plan.grid(1, times, hazards[1]))
    horizons = [horizon, *(time for time in plan.horizons if time < horizon and time in stepped)]

    def risks(moments: Floats, steps: Floats) -> Floats:
        places = np.searchsorted(moments, horizons, side="right")
        return _incidence(ratios, steps[:, : places[0]])[:, places].ravel()

    wanted = risks(times, hazards)

    def errors(coarse: CoarseCauses) -> Floats:
        return risks(*coarse.spread()) - wanted

    tried = []
    for layout in _layouts(times, hazards, plan):
        fitted = _best_tilted(layout, plan.start, horizon, errors)
        tried.append((float(np.abs(errors(fitted)).max()), fitted))
        if tried[-1][0] <= 0.8 * HORIZON_TOLERANCE:
            break
    at_horizon, coarse = min(tried, key=lambda pair: pair[0])
    moments, spread = coarse.spread()

    def error(at: Floats) -> Floats:
        before, after = (np.searchsorted(own, at, side="right") for own in (times, moments))
        largest = np.zeros(len(at))
        for pair in ratios[:, None]:
            apart = _incidence(pair, hazards)[0, before] - _incidence(pair, spread)[0, after]
            largest = np.maximum(largest, np.abs(apart))
        return largest

    return coarse, plan.spans(coarse.times, times, error), at_horizon


def _layouts(times: Floats, hazards: Floats, plan: Coarsening) -> Iterator[CoarseCauses]:
    """Ways to divide the rises. Large steps and tied causes change a product-limit risk, so in a
    small cohort it can take fewer steps, or both causes' at the same moments."""

    def laid_out(grids: Sequence[Floats], stepping: Sequence[Flags], share: float) -> CoarseCauses:
        union = np.union1d(*grids)
        rises, steps = np.zeros((2, 2, len(union)))
        for cause, grid in enumerate(grids):
            places = np.searchsorted(union, grid)
            rises[cause, places] = np.diff(_at(grid, times, hazards[cause].cumsum()), prepend=0)
            moments = np.diff(_at(grid, times, stepping[cause].cumsum()), prepend=0)
            steps[cause, places] = (share * moments).round().clip(1, _MOST_STEPS)
        return CoarseCauses(union, rises, steps, np.zeros(2))

    grids = [plan.grid(cause, times, own) for cause, own in enumerate(hazards)]
    common = np.intersect1d(grids[0], grids[1])
    for share in (1, 0.8, 1.3, 0.6, 0.4):
        yield laid_out(grids, list(hazards > 0), share)
        if len(common):
            for stepping in (hazards.sum(axis=0) > 0, hazards[0] > 0):
                yield laid_out([common] * 2, [stepping] * 2, share)
    whole = laid_out(grids, list(hazards > 0), 1)
    for counts in product(_COUNTS_TRIED, repeat=2):
        yield replace(whole, steps=np.where(whole.steps > 0, np.array(counts)[:, None], 0))


def _best_tilted(
    layout: CoarseCauses, start: float, horizon: float, errors: Callable[[CoarseCauses], Floats]
) -> CoarseCauses:
    """Spreading events evenly changes which cause comes first. A slight, smooth change to each
    cause's rises makes up for that at the horizon: Gauss-Newton steps, with a ridge."""
    position = 2 * np.minimum((layout.times - start) / (horizon - start), 1) - 1

    def tilted(tilts: Floats) -> CoarseCauses:
        factors = np.exp(np.polynomial.legendre.legval(position, tilts[2:].reshape(-1, 2)))
        rises = layout.rises * np.where(layout.times <= horizon, factors, 1)
        return replace(layout, rises=rises, trends=tilts[:2].clip(-5, 5))

    tilts, nudge, ridge = np.zeros(_TILTS), 1e-5, 0.0005
    for _ in range(12):
        now = errors(tilted(tilts))
        if np.abs(now).max() < HORIZON_TOLERANCE / 10:
            break
        slopes = np.array([errors(tilted(tilts + nudge * unit)) - now for unit in np.eye(_TILTS)])
        slopes /= nudge
        weighted = slopes * (0.05 + np.abs(now) / np.abs(now).max())  # the largest error matters
        curvature = weighted @ slopes.T + ridge**2 * np.eye(_TILTS)
        step = np.linalg.solve(curvature, weighted @ now + ridge**2 * tilts)
        step /= max(1, np.abs(step).max())
        tried = [tilts - share * step for share in (0, 0.1, 0.3, 1)]
        best = min(tried, key=lambda own: (errors(tilted(own)) ** 4).sum())
        if best is tried[0]:
            break
        tilts = best
    fitted = tilted(tilts)
    return replace(fitted, rises=significant(fitted.rises, 4), trends=fitted.trends.round(3))


def _incidence(ratios: Floats, hazards: Floats) -> Floats:
    """For each pair of hazard ratios, the product-limit risk before any step and after each."""
    event = ratios[:, :1] * hazards[0]
    either = event + ratios[:, 1:] * hazards[1]
    free = np.cumprod(
        np.pad(np.maximum(1 - either, 0), ((0, 0), (1, 0)), constant_values=1), axis=1
    )
    return np.pad((free[:, :-1] * event / np.maximum(either, 1)).cumsum(axis=1), ((0, 0), (1, 0)))


def _at(wanted: Floats, times: Floats, totals: Floats) -> Floats:
    return np.append(0, totals)[np.searchsorted(times, wanted, side="right")]
