"""Whether hazard ratios change with time: score tests and Schoenfeld residuals.

The test is the exact score test of adding x g(t) to a fitted model (Grambsch and Therneau 1994),
under the likelihood's own rule for ties.
"""

import numpy as np

from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.likelihoods import relative_hazards
from prognos.numerics.fitting.risk_sets import PartialLikelihood, SubdistributionLikelihood
from prognos.options.shared import TimeTransform


def transformed_times(
    likelihood: PartialLikelihood, time: Floats, transform: TimeTransform
) -> Floats:
    """g at each event time: 1 - Kaplan-Meier just before it, its mid-rank in `time`, or itself."""
    earlier, first, after = likelihood.bounds.astype(float).T
    if transform == "km":
        survival = np.cumprod(1 - (after - first) / (len(time) - earlier))
        return 1 - np.append(1, survival[:-1])
    if transform == "rank":
        return (earlier + 1 + np.searchsorted(time, likelihood.times, side="right")) / 2
    return likelihood.times


class EventTimes:
    """One fit's score and information, taken apart by event time.

    `deaths` counts the events at each time, and `residuals` sums their Schoenfeld residuals.
    """

    def __init__(self, likelihood: PartialLikelihood, design: Shared, coefficients: Floats) -> None:
        self._likelihood, self._design = likelihood, design
        self._everyone = everyone = np.ones((1, design.size))
        self._relative = relative = relative_hazards(design.linear(coefficients[None]))
        scan = likelihood.scan(relative.copy(), everyone, squares=True)
        self._steps, self._squares = scan.steps[0], scan.squares[:, 0, :, None]
        self._at_risk, self._dying = (
            sums[0] for sums in likelihood.sums_at_risk(design.matrices, relative, everyone)
        )
        total, lost = (
            sums[0] for sums in likelihood.sums_at_risk(everyone[..., None], relative, everyone)
        )
        # The part of each step that Efron's rule spares those who have the event then.
        self._spared = (total * self._squares[1] - lost * self._squares[2])[:, 0]
        self.deaths = np.diff(likelihood.bounds[:, 1:].astype(int))[:, 0]
        starts = np.cumsum(self.deaths) - self.deaths
        self.residuals = np.add.reduceat(design.matrix[likelihood.event > 0], starts)
        self.residuals -= self._at_risk * self._steps[:, None] - self._dying * self._spared[:, None]

    def information(self, weights: Floats) -> Floats:
        """The information, with each event time's share of it multiplied by its weight."""
        plain, mixed, squared = self._squares * weights[:, None]
        at_risk, dying = self._at_risk, self._dying
        ties = dying.T @ (squared / 2 * dying - mixed * at_risk)
        means = at_risk.T @ (plain * at_risk) + ties + ties.T
        return self._design.gram(self._expected(weights))[0] - means

    def with_time(self, g: Floats) -> tuple[Floats, Floats, Floats]:
        """For the columns x g(t): their score, their information with x, and with themselves."""
        g = g - np.average(g, weights=self.deaths)
        g = g / (np.abs(g).max() or 1)
        return g @ self.residuals, self.information(g), self.information(g * g)

    def _expected(self, weights: Floats) -> Floats:
        """Each patient's expected events, weighted by when they are expected."""
        likelihood, steps = self._likelihood, self._steps * weights
        hazard = np.zeros(2 * len(steps) + 1)
        hazard[2::2] = np.cumsum(steps)
        hazard[1::2] = hazard[2::2] - self._spared * weights
        exposure = hazard[likelihood.slots]
        if isinstance(likelihood, SubdistributionLikelihood):
            uncensored, inverse = (row[0] for row in likelihood.carry_weights(self._everyone))
            later = np.append(np.cumsum((steps * uncensored)[::-1])[::-1], 0)
            competing = likelihood.competing
            exposure[competing] += inverse * later[likelihood.slots[competing] // 2]
        return self._relative * exposure
