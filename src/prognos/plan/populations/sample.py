"""People drawn from a hypothetical population, with the figures that the population itself has."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.likelihoods import Bernoulli
from prognos.numerics.fitting.solver import maximise
from prognos.plan.populations.forms import Moments
from prognos.plan.weighted import Weighted


@dataclass(frozen=True, eq=False)
class Sample:
    """Predictors, one row a person, and 0/1 outcomes."""

    predictors: Floats
    outcome: Floats

    @property
    def event_rate(self) -> float:
        """The share with the event."""
        return float(self.outcome.mean())

    @property
    def overall(self) -> Moments:
        """Moments in everyone."""
        return _moments(self.predictors)

    @property
    def cases(self) -> Moments:
        """Moments among those with the event."""
        return _moments(self.predictors[self.outcome == 1])

    @property
    def controls(self) -> Moments:
        """Moments among those without it."""
        return _moments(self.predictors[self.outcome == 0])

    @property
    def intercept(self) -> float:
        """That of the fitted logistic model; NaN if the fit separates."""
        return float(self.fit[0])

    @property
    def coefficients(self) -> Floats:
        """Those of the fitted logistic model; NaN if the fit separates."""
        return self.fit[1:]

    @cached_property
    def fit(self) -> Floats:
        """The intercept and the coefficients."""
        means, sds = self.predictors.mean(axis=0), self.predictors.std(axis=0)
        ones = np.ones((1, len(self.outcome)))
        design = Shared(np.column_stack([ones.T, (self.predictors - means) / sds]))
        found = maximise(Bernoulli(self.outcome), design, ones, np.zeros((1, design.width)))
        first, slopes = found.coefficients[0, 0], found.coefficients[0, 1:] / sds
        return np.where(found.separated, np.nan, np.r_[first - slopes @ means, slopes])

    def scored_by(self, intercept: float, coefficients: Floats) -> Weighted:
        """The distribution of any model's linear predictor in cases and controls."""
        linear = intercept + self.predictors @ coefficients
        order = np.argsort(linear)
        weights = np.full(len(order), 1 / len(order))
        return Weighted.calibrated(linear[order], weights, self.outcome[order])


def _moments(predictors: Floats) -> Moments:
    return Moments(predictors.mean(axis=0), np.atleast_2d(np.cov(predictors.T)))
