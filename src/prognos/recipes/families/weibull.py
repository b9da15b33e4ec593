"""Weibull regression: fitted as proportional hazards, reported as accelerated failure time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from prognos.data.cohort import Cohort
from prognos.data.observed import Observed
from prognos.errors import PrognosError
from prognos.measures.intervals import wald_interval
from prognos.models.links import Link, WeibullTime
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.fitting import likelihoods
from prognos.numerics.fitting.design import Design, Shared
from prognos.recipes.regression.family import Family, FinalFit, FittedBatch
from prognos.recipes.regression.recipe import Regression, family_named
from prognos.results.estimate import Estimate

_SHAPE = 1  # its place among the coefficients


class WeibullHazard(likelihoods.ByPatient):
    """Weibull regression as log cumulative hazard = X b, which is concave in b.

    The design's second column is log time (centred, not scaled), so its coefficient is the shape.
    """

    def __init__(self, event: Floats, log_time: Floats) -> None:
        self.event = event
        self.log_time = log_time

    def terms(
        self, linear: Floats, rows: slice, loglik: bool, information: bool
    ) -> likelihoods.PatientTerms:
        hazard = np.exp(np.minimum(linear, likelihoods.LARGEST_LINEAR))
        event = self.event[rows]
        value = event * (linear - self.log_time[rows]) - hazard if loglik else None
        return value, event - hazard, hazard if information else None

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> likelihoods.Derivatives:
        values, score, curvature = super().derivatives(
            design, counts, coefficients, loglik, information
        )
        events = counts @ self.event
        shape = np.where(coefficients[:, _SHAPE] > 0, coefficients[:, _SHAPE], np.nan)
        score[:, _SHAPE] += events / shape
        if information:
            curvature[:, _SHAPE, _SHAPE] += events / shape / shape
        return likelihoods.Derivatives(values + events * np.log(shape), score, curvature)


class WeibullFamily(Family):
    """Every time must be above 0."""

    ratio_name = "time ratio"

    def __init__(self, observed: Observed) -> None:
        log_time, event = np.log(observed.time), (observed.status == 1).astype(float)
        self.centre = float(log_time.mean())
        super().__init__(observed, [np.log(event.sum() / np.exp(log_time - self.centre).sum()), 1])
        self.baseline[:, _SHAPE] = log_time - self.centre
        self.log_horizon = np.log(observed.horizon) - self.centre
        self.likelihood = self.weighted(WeibullHazard(event, log_time))

    def score_residuals(
        self, design: Shared, counts: Floats, point: Floats, in_model: Flags
    ) -> Floats:
        residuals = super().score_residuals(design, counts, point, in_model)
        residuals[:, _SHAPE] += self.case_weights((self.observed.status == 1) / point[0, _SHAPE])
        return residuals

    def link(self, fit: FinalFit) -> Link:
        return WeibullTime(float(fit.coefficients[_SHAPE]), "time", float(self.observed.time[-1]))

    def predict(self, batch: FittedBatch, counts: Floats) -> Floats:
        at_horizon = batch.coefficients.copy()
        at_horizon[:, 0] += at_horizon[:, _SHAPE] * self.log_horizon
        at_horizon[:, _SHAPE] = 0
        return batch.new.linear(at_horizon)

    def pooled(self, coefficients: Floats) -> Floats:
        """The mean is taken of the log time ratios and the log shape, as they are reported."""
        values = _as_time_ratios(coefficients)[0].mean(axis=0)
        return np.where(np.arange(len(values)) == _SHAPE, 1, values) * np.exp(values[_SHAPE])

    def pooled_covariance(self, coefficients: Floats, covariances: Floats) -> Floats:
        values, slopes = _as_time_ratios(coefficients)
        back = np.linalg.inv(_as_time_ratios(self.pooled(coefficients)[None])[1][0])
        return back @ super().pooled_covariance(values, slopes @ covariances @ slopes.mT) @ back.T

    def reported(self, values: Floats, slopes: Floats, fit: FinalFit) -> tuple[Floats, Floats]:
        shape = fit.coefficients[_SHAPE]
        values, slopes = -values / shape, -slopes / shape
        slopes[:, _SHAPE] = -values / shape
        values[0] += self.centre
        return values, slopes

    def extra_columns(self, effects: "pd.Series[float]", fit: FinalFit) -> pd.DataFrame:
        logs = -fit.coefficients[_SHAPE] * effects
        with np.errstate(all="ignore"):
            return pd.DataFrame({"log_hazard_ratio": logs, "hazard_ratio": np.exp(logs)})

    def extra_estimates(self, fit: FinalFit) -> dict[str, Estimate]:
        shape, se = fit.coefficients[_SHAPE], np.sqrt(fit.covariance[_SHAPE, _SHAPE])
        if np.isnan(se):
            return {"shape": Estimate(shape, method="penalised likelihood")}
        return {"shape": wald_interval(shape, se, "log", "maximum likelihood")}

    def as_fitted(self, coefficients: Floats, link: Link) -> Floats:
        assert isinstance(link, WeibullTime)
        coefficients[0] -= link.shape * self.log_horizon
        coefficients[_SHAPE] = link.shape
        return coefficients


def _as_time_ratios(coefficients: Floats) -> tuple[Floats, Floats]:
    """The coefficients over the shape, and the log shape, with their derivatives."""
    shape = coefficients[:, _SHAPE, None]
    values = coefficients / shape
    slopes = np.eye(values.shape[1]) / shape[..., None]
    slopes[:, :, _SHAPE] = -values / shape
    values[:, _SHAPE], slopes[:, _SHAPE, _SHAPE] = np.log(shape[:, 0]), 1 / shape[:, 0]
    return values, slopes


@dataclass(frozen=True)
class Weibull(Regression):
    """Weibull regression, for time to event. It takes the hazard to be a power of time.

    Coefficients are log time ratios; hazard ratios are given beside them.

    Args:
        formula: The candidate terms, such as "rcs(age, 4) + sex".
        penalty: `Ridge()` or `Lasso()`.

    Example:
        >>> outcome = pg.TimeToEvent("years", "status", horizon=5)
        >>> result = pg.develop(pg.datasets.gbsg(), outcome, pg.Weibull("nodes"))
        >>> round(result["shape"].value, 2)
        1.35
    """

    kinds = ("survival",)
    method = "Weibull regression"

    def families(self, cohort: Cohort) -> list[Family]:
        if len(at_zero := np.sort(cohort.rows[cohort.observed.time == 0])):
            time = cohort.outcome.columns[0]
            raise PrognosError(
                f"A Weibull model needs times above 0, but '{time}' is 0 in row {at_zero[0] + 1} "
                f"({len(at_zero):,} in all).",
                remedy=(
                    "Give the time more finely, such as half a day, or use ",
                    family_named("cox"),
                    ".",
                ),
                column=time,
                row=at_zero[0] + 1,
            )
        return [WeibullFamily(cohort.observed)]
