"""How much better one model discriminates than another, in the same patients of one cohort."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from prognos.data.cohort import Cohort
from prognos.data.observed import Observed
from prognos.measures.catalogue import MEASURES
from prognos.measures.intervals import wald_interval
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored
from prognos.numerics import rubin
from prognos.numerics.arrays import Floats
from prognos.results.estimate import Estimate

ModelPair = tuple[str, str]


def compared_measure(measures: Sequence[str]) -> str | None:
    """The first measure whose difference between models has a standard error."""
    return next((name for name in measures if MEASURES[name].influence), None)


class Ranked:
    """One model's predictions in a cohort, kept for its comparison with the others."""

    def __init__(self, cohort: Cohort, predictions: Predictions, measures: Sequence[str]) -> None:
        self.observed, self.rows, self.outcome = cohort.observed, cohort.rows, cohort.outcome
        self.measure, self.linear = compared_measure(measures), predictions.linear
        self._in_all = self._influence(Scored(self.observed, predictions))

    def beside(self, other: "Ranked") -> tuple[float, Floats, Observed]:
        """The value and each patient's influence on it, with the patients that both models have."""
        if self.rows is other.rows or np.array_equal(self.rows, other.rows):
            return *self._in_all, self.observed
        shared = np.flatnonzero(np.isin(self.rows, other.rows))
        observed = self.observed.take(shared)
        if observed.size < 3:
            return np.nan, np.zeros(observed.size), observed
        predictions = Predictions(kind=observed.kind, linear=self.linear[:, shared])
        return *self._influence(Scored(observed, predictions)), observed

    def _influence(self, scored: Scored) -> tuple[float, Floats]:
        influence = self.measure and MEASURES[self.measure].influence
        with np.errstate(all="ignore"):
            return influence(scored) if influence else (np.nan, np.zeros(scored.observed.size))


def differences(models: Mapping[str, Ranked]) -> dict[ModelPair, tuple[float, float]]:
    """For each pair with the same outcome: the second minus the first, and its standard error."""
    found = {}
    for (first_name, first), (second_name, second) in combinations(models.items(), 2):
        if first.outcome == second.outcome:
            before, on_before, observed = first.beside(second)
            after, on_after, _ = second.beside(first)
            se = observed.standard_error(on_after - on_before)
            found[first_name, second_name] = after - before, se
    return found


def pooled_differences(
    imputations: Sequence[Mapping[ModelPair, tuple[float, float]]],
) -> dict[ModelPair, Estimate]:
    """Rubin's rules over the imputations, if there are several."""
    pooled = {}
    for pair, (value, se) in imputations[0].items():
        if len(imputations) > 1:
            values, ses = np.array([found[pair] for found in imputations]).T
            with np.errstate(all="ignore"):
                value, se = values.mean(), float(rubin.pool(values, ses**2).se)
        if np.isfinite(value):
            pooled[pair] = wald_interval(
                value, se, "identity", "paired, by each patient's influence"
            )
        else:
            pooled[pair] = Estimate.undefined("The patients that both models have are too few.")
    return pooled
