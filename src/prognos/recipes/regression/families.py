"""What sets one regression apart from another: its likelihood, baseline and predictions."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import logit

from prognos.data.observed import Observed
from prognos.errors import PrognosError
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting.design import Design, Shared
from prognos.numerics.fitting.likelihoods import Bernoulli, Gaussian, Likelihood, WeibullHazard
from prognos.numerics.fitting.risk_sets import PartialLikelihood, SubdistributionLikelihood
from prognos.numerics.fitting.solver import Solution


class Family(ABC):
    """A likelihood for one cohort's outcome.

    The design begins with `baseline`, the columns that are never selected, shrunk or penalised;
    `start` has their coefficients in a model without predictors.
    """

    likelihood: Likelihood
    baseline: Floats
    start: Floats
    ratio_name: str | None = None  # of exp(coefficient)
    # A step that moves no linear predictor by more than d changes the information by a factor of
    # at most exp(curvature * d).
    curvature = 1.0

    @abstractmethod
    def predict(self, design: Design, coefficients: Floats, counts: Floats, new: Design) -> Floats:
        """Predictions on the linear scale for the rows of `new`, from a fit to `design`."""

    def loglik(self, maximum: Floats, patients: Floats) -> Floats:
        """The log-likelihood, given the maximum that the solver found."""
        return maximum

    def covariance(self, design: Shared, counts: Floats, fit: Solution, in_model: Flags) -> Floats:
        """The covariance of the `in_model` coefficients of a batch of one."""
        return fit.covariance[0]


class LogisticFamily(Family):
    """Predicts the logit of the risk."""

    ratio_name = "odds ratio"

    def __init__(self, observed: Observed) -> None:
        self.likelihood = Bernoulli(observed.value)
        self.baseline = np.ones((observed.size, 1))
        self.start = logit([observed.value.mean()])

    def predict(self, design: Design, coefficients: Floats, counts: Floats, new: Design) -> Floats:
        return new.linear(coefficients)


class LinearFamily(Family):
    """Predicts the mean. The outcome is standardised, so that its unit does not matter."""

    curvature = 0.0

    def __init__(self, observed: Observed) -> None:
        self.centre, self.scale = float(observed.value.mean()), float(observed.value.std())
        self.values = (observed.value - self.centre) / self.scale
        self.likelihood = Gaussian(self.values)
        self.baseline = np.ones((observed.size, 1))
        self.start = np.zeros(1)

    def predict(self, design: Design, coefficients: Floats, counts: Floats, new: Design) -> Floats:
        return self.centre + self.scale * new.linear(coefficients)

    def loglik(self, maximum: Floats, patients: Floats) -> Floats:
        variance = np.maximum(-2 * maximum / patients, 1e-20) * self.scale**2
        return -patients / 2 * (np.log(2 * np.pi * variance) + 1)

    def covariance(self, design: Shared, counts: Floats, fit: Solution, in_model: Flags) -> Floats:
        if counts.sum() <= in_model.sum():
            raise PrognosError(
                f"{counts.sum():.0f} patients are too few for {in_model.sum()} coefficients.",
                remedy="Use fewer terms.",
            )
        return fit.covariance[0] * max(-2 * fit.loglik[0], 0) / (counts.sum() - in_model.sum())


class WeibullFamily(Family):
    """Predicts the log cumulative hazard at the horizon. Every time must be above 0."""

    ratio_name = "time ratio"

    def __init__(self, observed: Observed) -> None:
        log_time, event = np.log(observed.time), (observed.status == 1).astype(float)
        self.centre = float(log_time.mean())
        self.log_horizon = np.log(observed.horizon) - self.centre
        self.likelihood = WeibullHazard(event, log_time)
        self.baseline = np.column_stack([np.ones(observed.size), log_time - self.centre])
        self.start = np.array([np.log(event.sum() / np.exp(log_time - self.centre).sum()), 1])

    def predict(self, design: Design, coefficients: Floats, counts: Floats, new: Design) -> Floats:
        at_horizon = coefficients.copy()
        at_horizon[:, 0] += coefficients[:, 1] * self.log_horizon
        at_horizon[:, 1] = 0
        return new.linear(at_horizon)


class HazardFamily(Family):
    """Cox or Fine-Gray. Predicts the log cumulative hazard at the horizon."""

    likelihood: PartialLikelihood
    curvature = 2.0

    def __init__(self, observed: Observed, likelihood: PartialLikelihood) -> None:
        self.likelihood = likelihood
        subdistribution = isinstance(likelihood, SubdistributionLikelihood)
        self.ratio_name = "subdistribution hazard ratio" if subdistribution else "hazard ratio"
        self.baseline = np.empty((observed.size, 0))
        self.start = np.empty(0)
        self.by_horizon = int(np.searchsorted(likelihood.times, observed.horizon, side="right"))

    def predict(self, design: Design, coefficients: Floats, counts: Floats, new: Design) -> Floats:
        linear = design.linear(coefficients)
        hazard = self.likelihood.baseline_steps(linear, counts)[:, : self.by_horizon].sum(axis=1)
        linear = linear if new is design else new.linear(coefficients)
        with np.errstate(divide="ignore"):  # no event by the horizon: a risk of 0
            linear += np.log(hazard)[:, None]
        return linear

    def covariance(self, design: Shared, counts: Floats, fit: Solution, in_model: Flags) -> Floats:
        if not isinstance(self.likelihood, SubdistributionLikelihood):
            return fit.covariance[0]
        linear = design.linear(fit.coefficients)[0]
        return self.likelihood.sandwich(design.matrix, counts[0], linear, fit.covariance[0])

    def baseline_error(self, design: Shared, coefficients: Floats) -> tuple[float, Floats]:
        """Of the log baseline hazard at the horizon: its variance were the coefficients known, and
        its derivatives by them (Tsiatis 1981)."""
        linear, everyone = design.linear(coefficients[None]), np.ones((1, len(design.matrix)))
        relative, bounds = np.exp(linear - linear.max()), self.likelihood.bounds[: self.by_horizon]
        totals, sums = (
            self.likelihood.sums_at_risk(rows, relative, everyone)[0][0, : self.by_horizon]
            for rows in (everyone[..., None], design.matrices)
        )
        events, at_risk = bounds[:, 2] - bounds[:, 1], np.maximum(totals[:, 0], 1e-300)
        shares = events / at_risk / (events / at_risk).sum()
        return float(shares @ (shares / events)), -(shares / at_risk) @ sums

    def on_grid(self, steps: Floats, times: Floats) -> Floats:
        """Steps of the baseline hazard at `times`, which hold this cause's up to their last."""
        places = np.flatnonzero(np.isin(times, self.likelihood.times))
        spread = np.zeros((*steps.shape[:-1], len(times)))
        spread[..., places] = steps[..., : len(places)]
        return spread
