"""The figures of Kundu's two populations of normal predictors, and of a sample (Kundu 2017)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, logit

from prognos.numerics.arrays import Floats
from prognos.numerics.fitting.design import Shared
from prognos.numerics.fitting.likelihoods import Bernoulli
from prognos.numerics.fitting.solver import maximise
from prognos.plan.weighted import Weighted, intercept_for, normal_nodes
from prognos.results.estimate import Estimate
from prognos.results.result import Estimates, Result

SCORE_NODES = 1201


@dataclass(frozen=True, eq=False)
class Moments:
    """The means and covariance of the predictors in a group of people."""

    means: Floats
    covariance: Floats

    @property
    def sds(self) -> Floats:
        """The standard deviations."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def correlation(self) -> Floats:
        """The correlation matrix."""
        return self.covariance / np.outer(self.sds, self.sds)

    def sd_of(self, coefficients: Floats) -> float:
        """The standard deviation of a weighted sum of the predictors."""
        return float(np.sqrt(coefficients @ self.covariance @ coefficients))

    def draw(self, size: int, generator: np.random.Generator) -> Floats:
        """Normal predictors with these moments, one row a person."""
        noise = generator.standard_normal((size, len(self.means)))
        return self.means + noise @ np.linalg.cholesky(self.covariance).T


@dataclass(frozen=True, eq=False)
class NormalOverall:
    """Approach I: normal in the whole population, with a true logistic model."""

    overall: Moments
    coefficients: Floats
    event_rate: float

    @cached_property
    def _spread(self) -> float:
        return self.overall.sd_of(self.coefficients)

    @cached_property
    def _centre(self) -> float:
        return intercept_for(self.event_rate, self._spread)

    @property
    def intercept(self) -> float:
        """The intercept that gives the event rate."""
        return self._centre - float(self.coefficients @ self.overall.means)

    @property
    def cases(self) -> Moments:
        """Moments among those with the event."""
        return self._class(1)

    @property
    def controls(self) -> Moments:
        """Moments among those without it."""
        return self._class(-1)

    def _class(self, sign: int) -> Moments:
        """The outcome selects on the linear predictor; the predictors follow by regression."""
        nodes, weights = normal_nodes()
        weights = weights * expit(sign * (self._centre + self._spread * nodes))
        mean = np.average(nodes, weights=weights)
        variance = np.average((nodes - mean) ** 2, weights=weights)
        slopes = self.overall.covariance @ self.coefficients / (self._spread or 1)
        covariance = self.overall.covariance + (variance - 1) * np.outer(slopes, slopes)
        return Moments(self.overall.means + slopes * mean, covariance)

    def scored_by(self, intercept: float, coefficients: Floats) -> Weighted:
        """The distribution of any model's linear predictor in cases and controls."""
        nodes, weights = normal_nodes(SCORE_NODES)
        sd = self.overall.sd_of(coefficients)
        slope = coefficients @ self.overall.covariance @ self.coefficients / (sd or 1)
        unexplained = np.sqrt(max(self._spread**2 - float(slope) ** 2, 0))
        rest, rest_weights = normal_nodes(21 + 16 * int(np.ceil(unexplained)))
        true_linear = (self._centre + slope * nodes)[:, None] + unexplained * rest
        risk = np.minimum(expit(true_linear) @ rest_weights, 1)
        linear = intercept + coefficients @ self.overall.means + sd * nodes
        return Weighted.calibrated(linear, weights, risk)

    def draw(self, size: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Predictors and outcomes."""
        predictors = self.overall.draw(size, generator)
        risk = expit(self.intercept + predictors @ self.coefficients)
        return predictors, (generator.random(size) < risk).astype(float)


@dataclass(frozen=True, eq=False)
class NormalByClass:
    """Approach II: normal among cases and among controls, which come in fixed shares."""

    cases: Moments
    controls: Moments
    event_rate: float

    @cached_property
    def overall(self) -> Moments:
        """Moments of the mixture."""
        rate, apart = self.event_rate, self.cases.means - self.controls.means
        within = rate * self.cases.covariance + (1 - rate) * self.controls.covariance
        between = rate * (1 - rate) * np.outer(apart, apart)
        return Moments(self.controls.means + rate * apart, within + between)

    @property
    def intercept(self) -> float:
        """That of the logistic model fitted to the whole population."""
        return self._fit[0]

    @property
    def coefficients(self) -> Floats:
        """Those of the logistic model fitted to the whole population."""
        return self._fit[1]

    @cached_property
    def _fit(self) -> tuple[float, Floats]:
        """Linear discriminants are exact under a common covariance, and a start otherwise."""
        rate, cases, controls = self.event_rate, self.cases, self.controls
        within = rate * cases.covariance + (1 - rate) * controls.covariance
        coefficients = np.linalg.solve(within, cases.means - controls.means)
        intercept = logit(rate) - coefficients @ (cases.means + controls.means) / 2
        if np.array_equal(cases.covariance, controls.covariance) or not coefficients.any():
            return float(intercept), coefficients
        from scipy.optimize import minimize

        means, sds = self.overall.means, self.overall.sds
        start = np.r_[intercept + coefficients @ means, coefficients * sds]
        best = minimize(self._expected_loss, start, jac=True, method="BFGS", tol=1e-10).x
        return float(best[0] - best[1:] / sds @ means), best[1:] / sds

    def _expected_loss(self, standardised: Floats) -> tuple[float, Floats]:
        """Log loss and its gradient. In each class the score is normal, so one integral serves."""
        nodes, weights = normal_nodes()
        coefficients = standardised[1:] / self.overall.sds
        loss, gradient = 0.0, np.zeros(len(standardised))
        classes = (self.cases, 1, 1.0), (self.controls, -1, 1 / self.event_rate - 1)
        for group, sign, size in classes:
            shift, sd = group.means - self.overall.means, group.sd_of(coefficients)
            linear = standardised[0] + coefficients @ shift + sd * nodes
            residual = size * sign * weights * expit(-sign * linear)
            slopes = group.covariance @ coefficients / sd
            along = shift * residual.sum() + slopes * (residual @ nodes)
            loss -= size * weights @ log_expit(sign * linear)
            gradient -= np.r_[residual.sum(), along / self.overall.sds]
        return loss, gradient

    def scored_by(self, intercept: float, coefficients: Floats) -> Weighted:
        """The distribution of any model's linear predictor in cases and controls."""
        nodes, _ = normal_nodes(SCORE_NODES // 2 + 1)
        groups = self.cases, self.controls
        places = [(coefficients @ group.means, group.sd_of(coefficients) or 1) for group in groups]
        edges = np.sort(np.concatenate([mean + sd * nodes for mean, sd in places]))
        middles, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        masses = [widths * np.exp(-(((middles - mean) / sd) ** 2) / 2) for mean, sd in places]
        cases, controls = (mass / mass.sum() for mass in masses)
        linear = intercept + (middles if coefficients.any() else np.zeros_like(middles))
        return Weighted(linear, self.event_rate * cases, (1 - self.event_rate) * controls)

    def draw(self, size: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Predictors and outcomes."""
        events = round(size * self.event_rate)
        drawn = self.cases.draw(events, generator), self.controls.draw(size - events, generator)
        order = generator.permutation(size)
        return np.vstack(drawn)[order], (order < events).astype(float)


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


People = NormalOverall | NormalByClass | Sample


def own_scores(people: People) -> Weighted:
    """The distribution of the linear predictor of the model fitted to these same people."""
    return people.scored_by(people.intercept, people.coefficients)


def own_figures(people: People) -> dict[str, float]:
    """That model's AUC, and the SD of its linear predictor."""
    return {
        "auc": float(own_scores(people).value("auc")[0]),
        "sd_linear_predictor": people.overall.sd_of(people.coefficients),
    }


def crude_odds_ratios(people: People) -> Floats:
    """Per unit, from the logistic regression on each predictor alone: its calibration slope."""
    means, sds = people.overall.means, people.overall.sds
    slopes = [
        people.scored_by(-mean / sd, picked / sd).value("calibration_slope")[0]
        for mean, sd, picked in zip(means, sds, np.eye(len(sds)), strict=True)
    ]
    return np.exp(slopes / sds)


def summary(people: People, names: tuple[str, ...], methods: list[str]) -> Result:
    """Moments by class, odds ratios, and the model's AUC and linear predictor."""
    groups = {"": people.overall, "case_": people.cases, "control_": people.controls}
    predictors: dict[str, Any] = {}
    first, second = np.triu_indices(len(names), 1)
    correlations = {"first": np.array(names)[first], "second": np.array(names)[second]}
    for prefix, moments in groups.items():
        predictors |= {f"{prefix}mean": moments.means, f"{prefix}sd": moments.sds}
        correlations[f"{prefix}correlation"] = moments.correlation[first, second]
    predictors["crude_odds_ratio"] = crude_odds_ratios(people)
    predictors["adjusted_odds_ratio"] = np.exp(people.coefficients)
    figures = own_figures(people) | {"intercept": people.intercept, "event_rate": people.event_rate}
    method = "one sample" if isinstance(people, Sample) else "exact"
    return Result(
        "population",
        "A hypothetical population",
        Estimates({name: Estimate(value, method=method) for name, value in figures.items()}),
        groups={
            name: Estimates(
                {key: Estimate(values[place], method=method) for key, values in predictors.items()}
            )
            for place, name in enumerate(names)
        },
        tables={
            "predictors": pd.DataFrame({"predictor": names} | predictors),
            "correlations": pd.DataFrame(correlations),
            "densities": own_scores(people).densities(),
        },
        methods=methods,
    )
