"""A whole population as weighted patients, so that the usual measures give exact figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logit

from prognos.data.observed import Kind, Observed
from prognos.measures.catalogue import MEASURES
from prognos.measures.predictions import (
    CUT_TOLERANCE,
    Predictions,
    linear_from_risk,
    risk_from_linear,
)
from prognos.measures.scored import Scored
from prognos.numerics.arrays import Floats

# Fits stop within a fraction of a standard error, so the weights stand for a very large cohort.
PEOPLE = 1e6
DENSITY_POINTS = 200
FINE_NODES, _WIDEST_SD = 20_001, 20.0
REACH = 8.0  # SDs either side of the mean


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
        parts = ((row.linear, row.cases, row.controls) for row in rows)
        return cls(*map(np.array, zip(*parts, strict=True)))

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
        cases, controls = np.array(
            [np.bincount(places, row) for row in (self.cases, self.controls)]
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
            np.diff(np.interp(edges, self.linear, share)) / np.diff(edges) for share in shares
        )
        middles = (edges[1:] + edges[:-1]) / 2
        return pd.DataFrame({"linear_predictor": middles, "cases": cases, "controls": controls})


def normal_nodes(count: int = 801) -> tuple[Floats, Floats]:
    """Evenly spaced values of a standard normal variable, and weights that add to 1."""
    nodes = np.linspace(-REACH, REACH, count)
    density = np.exp(-(nodes**2) / 2)
    return nodes, density / density.sum()


def root(function: Callable[[float], float], low: float, high: float) -> float:
    """Where the function changes sign between `low` and `high`."""
    from scipy.optimize import brentq

    return float(brentq(function, low, high, xtol=1e-11))


def intercept_for(event_rate: float, sd: float, kind: Kind = "binary") -> float:
    """The mean of a normal linear predictor with this SD whose mean risk is `event_rate`."""
    nodes, weights = normal_nodes()
    middle, reach = linear_from_risk(np.array([event_rate]), kind)[0], REACH * sd + 1

    def excess(mean: float) -> float:
        return float(risk_from_linear(mean + sd * nodes, kind) @ weights) - event_rate

    return root(excess, middle - reach, middle + reach)


def normal_model(
    mean: float, sd: float, kind: Kind = "binary", nodes: int = FINE_NODES
) -> Weighted:
    """A calibrated model with a normal linear predictor; for time to event, at the horizon."""
    values, weights = normal_nodes(nodes)
    linear = mean + sd * values
    return Weighted.calibrated(linear, weights, risk_from_linear(linear, kind))


def sd_for(auc: float, event_rate: float, kind: Kind = "binary") -> float:
    """The SD that gives a calibrated, normal linear predictor this AUC."""

    def excess(sd: float) -> float:
        model = normal_model(intercept_for(event_rate, sd, kind), sd, kind, 2001)
        return model.value("auc")[0] - auc

    return root(excess, 1e-9, _WIDEST_SD) if excess(1e-9) < 0 else 0.0


def linear_edges(risks: Floats) -> Floats:
    """Cuts on the linear scale, such that a risk on a cut lies above its edge."""
    return logit(risks * (1 - CUT_TOLERANCE))
