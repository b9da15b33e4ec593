"""Summaries of a simulation's repeats, in constant memory."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from prognos.measures.intervals import Z
from prognos.numerics.arrays import Floats
from prognos.results.estimate import Estimate

KEPT_FOR_CENTILES = 10_000


class Summary(NamedTuple):
    """The mean with its Monte Carlo error, and how single studies vary. NaN where unknown."""

    mean: Floats
    se: Floats
    sd: Floats
    lower: Floats  # 95% of studies fall between these two
    upper: Floats
    undefined: Floats  # the share of repeats without a value

    def moved(self, shift: Floats | float, se: Floats | float = 0) -> "Summary":
        """After adding a shift that has a Monte Carlo error of its own."""
        mean, lower, upper = (part + shift for part in (self.mean, self.lower, self.upper))
        return self._replace(mean=mean, se=np.hypot(self.se, se), lower=lower, upper=upper)

    def columns(self, name: str) -> dict[str, Floats]:
        """A table's columns. Those ending _lower and _upper hold 95% of studies."""
        endings = ("", "_se", "_sd", "_lower", "_upper")
        return {name + ending: part for ending, part in zip(endings, self[:5], strict=True)}


class RepeatTotals:
    """Takes batches of repeats, by the name of what was measured. Centiles use the first `kept`."""

    def __init__(self, kept: int = KEPT_FOR_CENTILES) -> None:
        self.repeats, self._most_kept = 0, min(kept, KEPT_FOR_CENTILES)
        self._sums: dict[str, Floats] = {}
        self._kept: dict[str, list[Floats]] = {}

    def add(self, values: Mapping[str, Floats]) -> None:
        """Count a batch, one row a repeat. A value that is not finite is undefined."""
        for name, rows in values.items():
            known = np.isfinite(rows)
            clean = np.where(known, rows, 0)
            self._sums[name] = self._sums.get(name, 0) + np.sum([known, clean, clean**2], axis=1)
            if self.repeats < self._most_kept:
                self._kept.setdefault(name, []).append(np.where(known, rows, np.nan))
        self.repeats += max(map(len, values.values()), default=0)

    def summaries(self) -> dict[str, Summary]:
        """Each measure over the repeats in which it is defined."""
        return {name: self._summary(name) for name in self._sums}

    def _summary(self, name: str) -> Summary:
        count, total, squares = self._sums[name]
        with np.errstate(all="ignore"):
            mean = total / count
            variance = np.maximum(squares - total * mean, 0) / (count - 1)
            sd = np.where(count > 1, np.sqrt(variance), np.nan)
            se = sd / np.sqrt(count)
        kept = np.concatenate(self._kept[name])
        kept = np.where(np.isnan(kept).all(axis=0), 0, kept)
        limits = np.where(count > 1, np.nanquantile(kept, [0.025, 0.975], axis=0), np.nan)
        return Summary(mean, se, sd, limits[0], limits[1], 1 - count / self.repeats)


def simulated_estimate(mean: float, se: float, reason: str) -> Estimate:
    """A mean over repeats, whose interval is that of Monte Carlo error."""
    if np.isnan(mean):
        return Estimate.undefined(reason)
    return Estimate(mean, se, mean - Z * se, mean + Z * se, method="simulation; Monte Carlo error")
