"""The regression that updates risks by a horizon without assuming proportional hazards.

Risks can be right at the horizon while their hazard ratios change before it. A Cox model would
then move them, so the event by the horizon is regressed instead, with weights for censoring.
"""

from dataclasses import replace

import numpy as np

from prognos.measures.calibration import influence_on_coefficients
from prognos.measures.predictions import linear_from_risk
from prognos.measures.scored import Scored
from prognos.models.links import Link, ProportionalHazards
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.likelihoods import ComplementaryLogLog
from prognos.numerics.fitting.solver import Solution, invert
from prognos.recipes.regression.family import Family, FinalFit, FittedBatch

METHOD = "complementary log-log regression of the event by the horizon, weighted for censoring"


class HorizonFamily(Family):
    """`scored` has the parent's predictions, and gives the weights. `over_time` is the Cox or
    Fine-Gray family, whose baseline says how the risk builds up before the horizon."""

    likelihood: ComplementaryLogLog

    def __init__(self, scored: Scored, over_time: Family) -> None:
        observed = scored.observed
        super().__init__(observed, linear_from_risk(scored.observed_mean, observed.kind).tolist())
        self.likelihood = ComplementaryLogLog(observed.value)
        self.predictions = scored.predictions
        self.over_time, self.ratio_name = over_time, over_time.ratio_name

    def weights(self, counts: Floats) -> Floats:
        """A resample that is not followed to the horizon has none."""
        return np.nan_to_num(Scored(self.observed, self.predictions, counts).weights)

    def link(self, fit: FinalFit) -> Link:
        link = self.over_time.link(fit)
        assert isinstance(link, ProportionalHazards)
        shares = np.divide(link.cumulative_hazard, link.cumulative_hazard[-1])
        return replace(link, cumulative_hazard=tuple(shares * np.exp(fit.coefficients[0])))

    def reported(self, values: Floats, slopes: Floats, fit: FinalFit) -> tuple[Floats, Floats]:
        """The level moves into the baseline. Its error stays with the intercept."""
        values[0] -= fit.coefficients[0]
        return values, slopes

    def predict(self, batch: FittedBatch, counts: Floats) -> Floats:
        return batch.new.linear(batch.coefficients)

    def covariance(self, design: Shared, counts: Floats, fit: Solution, in_model: Flags) -> Floats:
        scored = Scored(self.observed, self.predictions)
        influence = influence_on_coefficients(
            scored, design.matrix.T, fit.coefficients[0], fit.covariance[0]
        )
        return influence @ influence.T

    def effective_parameters(self, design: Shared, point: Floats, in_model: Flags) -> Floats:
        """Each counts as the variance of its weighted score over that without censoring."""
        scored, size = Scored(self.observed, self.predictions), design.size
        residual = self.likelihood.terms(design.linear(point), slice(None), False, False)[1]
        scores = design.matrix.T * residual
        scores -= scored.mean(scores)[:, None]
        influence = np.array([scored.influence(score) for score in scores])
        uncensored = (scores * scored.weights) @ scores.T / (size * (size - 1))
        return (invert(uncensored[None], in_model) * (influence @ influence.T)).sum(axis=(1, 2))
