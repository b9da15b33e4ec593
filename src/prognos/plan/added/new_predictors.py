"""Hypothetical new predictors. Given the outcome, they are independent of the base model's."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import comb

from prognos.errors import check_between
from prognos.numerics.arrays import Floats
from prognos.plan.populations.correlations import lowest_common_correlation


@dataclass(frozen=True)
class NewPredictors:
    """`count` exchangeable predictors, each with this univariable odds ratio.

    Binary ones have an overall `prevalence`. Without one they are normal within cases and
    controls, and the odds ratio is per within-class SD. `correlation` is Pearson's, between any
    two of them, within cases and within controls.
    """

    count: int
    prevalence: float | None
    odds_ratio: float
    correlation: float
    event_rate: float

    def check(self) -> None:
        """Refuse a correlation that such predictors cannot have."""
        subject = f"For {self._strength()}, correlation"
        check_between(subject, self.correlation, self.lowest_correlation(), 1)

    def lowest_correlation(self) -> float:
        """The limit of what such predictors can share."""
        if self.prevalence is None or self.count == 1:
            return lowest_common_correlation(self.count)
        rarest = min(min(share, 1 - share) for share in self.prevalences())
        return -rarest / (self.count - 1 - rarest)

    def kind(self) -> str:
        """In words, without their strength."""
        plural = "" if self.count == 1 else "s"
        if self.prevalence is None:
            return f"{self.count} continuous predictor{plural}"
        return f"{self.count} predictor{plural} of {100 * self.prevalence:.10g}% prevalence"

    def _strength(self) -> str:
        return f"{self.kind()}, odds ratio {self.odds_ratio:.10g}"

    def describe(self) -> str:
        """In words."""
        return self._strength() + self.linked()

    def linked(self) -> str:
        """Their correlation, if any, to end a description."""
        return f", correlation {self.correlation:.10g}" if self.correlation else ""

    def prevalences(self) -> tuple[float, float]:
        """Among cases and among controls: the pair with this odds ratio and overall prevalence."""
        assert self.prevalence is not None
        overall, rate, ratio = self.prevalence, self.event_rate, self.odds_ratio
        # The odds among controls solve a quadratic; each form of its root avoids cancellation.
        square = ratio * (1 - overall)
        linear = ratio * (rate - overall) + 1 - rate - overall
        radical = math.sqrt(linear**2 + 4 * square * overall)
        odds = 2 * overall / (radical + linear) if linear > 0 else (radical - linear) / (2 * square)
        return ratio * odds / (1 + ratio * odds), odds / (1 + odds)

    @property
    def coefficient(self) -> float:
        """Each one's adjusted log odds ratio: exact, unless they are both binary and correlated."""
        return math.log(self.odds_ratio) / (1 + (self.count - 1) * self.correlation)

    @property
    def offset(self) -> float:
        """The change in the intercept that goes with `coefficient`."""
        if self.prevalence is None:
            return -self.count * self.coefficient * math.log(self.odds_ratio) / 2
        in_cases, in_controls = self.prevalences()
        worth = self.count / (1 + (self.count - 1) * self.correlation)
        return worth * (math.log1p(-in_cases) - math.log1p(-in_controls))

    def chances(self) -> Floats:
        """The chance of having 0, 1, ... of the binary predictors: rows for cases and controls.

        Correlated ones come from Pólya's urn, which is binomial at a correlation of 0.
        """
        steps = np.arange(self.count) * self.correlation / (1 - self.correlation)
        ways = comb(self.count, np.arange(self.count + 1))

        def log_rising(share: float) -> Floats:
            return np.r_[0, np.cumsum(np.log(share + steps))]

        logs = [log_rising(share) + log_rising(1 - share)[::-1] for share in self.prevalences()]
        return ways * np.exp(np.array(logs) - log_rising(1)[-1])
