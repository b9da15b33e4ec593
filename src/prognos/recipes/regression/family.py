"""What sets one regression apart from another. Each family is a file in `recipes/families/`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from prognos.data.observed import Observed
from prognos.models.links import Link
from prognos.numerics import rubin
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Design, Shared
from prognos.numerics.fitting.likelihoods import Likelihood
from prognos.numerics.fitting.risk_sets import PartialLikelihood
from prognos.numerics.fitting.solver import Solution
from prognos.results.estimate import Estimate


class FittedBatch(NamedTuple):
    """A batch of coefficients, the design that they were fitted to, and the one to predict."""

    coefficients: Floats
    fitted: Design
    new: Design


@dataclass(frozen=True)
class FinalFit(ABC):
    """What a family sees of a final model, over the standardised design."""

    coefficients: Floats
    covariance: Floats
    parameters: float  # the degrees of freedom that it spent

    @abstractmethod
    def averaged(self, statistic: Callable[[Floats], Floats]) -> Floats:
        """The mean over the imputations of a statistic of each row of linear predictors."""


class Family(ABC):
    """A likelihood for one cohort's outcome. The defaults suit a generalised linear model.

    The design begins with `baseline`, the columns that are never selected, shrunk or penalised;
    `start` has their coefficients in a model without predictors.
    """

    likelihood: Likelihood
    risk_sets: PartialLikelihood | None = None  # the likelihood, if it is a partial one
    has_true_likelihood = True  # otherwise likelihood-ratio tests are approximate
    ratio_name: str | None = None  # of exp(coefficient)
    unit = 1.0  # by which the outcome was divided
    variance_parameters = 0  # estimated beside the coefficients, and counted in the AIC
    # A step that moves no linear predictor by more than d changes the information by a factor of
    # at most exp(curvature * d). Unless that is proved, backward selection refits every term.
    curvature = float("inf")

    def __init__(self, observed: Observed, start: Sequence[float]) -> None:
        # The fits take counts alone, and Efron's correction would round weights to whole copies.
        observed.assert_without("weights")
        self.observed, self.start = observed, np.array(start, dtype=float)
        self.baseline: Floats = np.ones((observed.size, len(start)))

    @abstractmethod
    def link(self, fit: FinalFit) -> Link:
        """How the model turns its linear predictor, on the reported scale, into a risk."""

    @abstractmethod
    def predict(self, batch: FittedBatch, counts: Floats) -> Floats:
        """The logit of the risk, the log cumulative hazard at the horizon, or the mean."""

    def joint_link(self, causes: Sequence[FinalFit]) -> Link:
        """As `link`, asked of the first cause's family. Most models have just the one cause."""
        return self.link(*causes)

    def predict_jointly(self, causes: Sequence[FittedBatch], counts: Floats) -> Floats:
        """As `predict`, asked of the first cause's family."""
        return self.predict(causes[0], counts)

    def loglik(self, maximum: Floats, patients: Floats) -> Floats:
        """The log-likelihood, given the maximum that the solver found."""
        return maximum

    def covariance(self, design: Shared, counts: Floats, fit: Solution, in_model: Flags) -> Floats:
        """The covariance of the `in_model` coefficients of a batch of one."""
        return fit.covariance[0]

    def residual_df(self, patients: float, parameters: float) -> float:
        """The degrees of freedom of t and F tests; infinite for normal and chi-square tests."""
        return np.inf

    def complete_df(self, counts: Floats, parameters: float) -> float:
        """For Rubin's rules: the degrees of freedom that complete data would have."""
        return max(float(counts.sum() - parameters), 1.0)

    def pooled(self, coefficients: Floats) -> Floats:
        """The mean of the imputations' coefficients."""
        return coefficients.mean(axis=0)

    def pooled_covariance(self, coefficients: Floats, covariances: Floats) -> Floats:
        """Rubin's covariance of that mean."""
        return rubin.pool_covariance(coefficients, covariances)

    def reported(self, values: Floats, slopes: Floats, fit: FinalFit) -> tuple[Floats, Floats]:
        """An intercept and effects on the reported scale, with their derivatives by the fit's."""
        return values, slopes

    def baseline_error(self, design: Shared, fit: FinalFit) -> tuple[float, Floats] | None:
        """For a baseline without coefficients: its variance were the coefficients known, and its
        derivatives by them."""
        return None

    def extra_columns(self, effects: "pd.Series[float]", fit: FinalFit) -> pd.DataFrame:
        """For the table of coefficients, from its reported effects."""
        return pd.DataFrame()

    def extra_estimates(self, fit: FinalFit) -> dict[str, Estimate]:
        """For the result."""
        return {}

    def weights(self, design: Shared, counts: Floats) -> Floats:
        """For an update: what each patient's term of the likelihood is multiplied by."""
        return counts

    def effective_parameters(self, design: Shared, point: Floats, in_model: Flags) -> Floats:
        """For an update: the mean chi-square of these columns if they add nothing to `point`."""
        return in_model.sum(axis=1).astype(float)

    def as_fitted(self, coefficients: Floats, link: Link) -> Floats:
        """For an update: the original model's coefficients at the horizon, on the fit's scale."""
        return coefficients
