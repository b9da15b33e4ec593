"""A whole population as weighted patients, so that the usual measures give exact figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from prognos.data.observed import Observed
from prognos.measures.catalogue import MEASURES
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats

# Fits stop within a fraction of a standard error, so the weights stand for a very large cohort.
PEOPLE = 1e6
DENSITY_POINTS = 200


@dataclass(frozen=True, eq=False)
class Weighted:
    """Rising values of a linear predictor, and the population's share at each by outcome.

    `cases` adds up to the event rate and `controls` to the rest. Each array may be a batch.
    """

    linear: Floats
    cases: Floats
    controls: Floats

    @classmethod
    def calibrated(cls, linear: Floats, weights: Floats, risk: Floats) -> "Weighted":
        """People who have the event with these risks."""
        return cls(linear, weights * risk, weights * (1 - risk))

    @classmethod
    def stack(cls, rows: Sequence["Weighted"]) -> "Weighted":
        """One batch of equally long distributions."""
        return cls(
            *map(np.array, zip(*((w.linear, w.cases, w.controls) for w in rows), strict=True))
        )

    @cached_property
    def scored(self) -> Scored:
        """Each value twice: once as a case and once as a control."""
        observed = Observed.binary(np.repeat([1, 0], self.linear.shape[-1]))
        predictions = Predictions(kind="binary", linear=np.hstack([self.linear, self.linear]))
        return Scored(observed, predictions, PEOPLE * np.hstack([self.cases, self.controls]))

    def value(self, measure: str) -> Floats:
        """A measure of the catalogue, for each row."""
        return MEASURES[measure].value(self.scored)

    def on_lattice(self, step: float) -> "Weighted":
        """A single distribution with its values rounded to evenly spaced ones."""
        places = np.rint((self.linear - self.linear[0]) / step).astype(int)
        cases, controls = (
            np.bincount(places, w).astype(float) for w in (self.cases, self.controls)
        )
        return Weighted(self.linear[0] + step * np.arange(len(cases)), cases, controls)

    def below(self, edges: Floats) -> Floats:
        """The shares of a single distribution below each edge: rows for cases and controls."""
        return self._running_totals.take(self.linear.searchsorted(edges), axis=1)

    @cached_property
    def _running_totals(self) -> Floats:
        return np.pad(np.cumsum([self.cases, self.controls], axis=1), ((0, 0), (1, 0)))

    def densities(self) -> pd.DataFrame:
        """The density of a smooth, single distribution within each class. Empty if it has none."""
        masses = np.array([self.cases, self.controls])
        shares = (np.cumsum(masses, axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
        seen = self.linear[(shares.max(axis=0) > 1e-4) & (shares.min(axis=0) < 1 - 1e-4)]
        edges = np.linspace(seen[0], seen[-1], DENSITY_POINTS + 1 if seen[-1] > seen[0] else 0)
        cases, controls = (
            np.diff(np.interp(edges, self.linear, s)) / np.diff(edges) for s in shares
        )
        middles = (edges[1:] + edges[:-1]) / 2
        return pd.DataFrame({"linear_predictor": middles, "cases": cases, "controls": controls})
