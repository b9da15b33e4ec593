"""The arithmetic of Kundu's two populations of normal predictors (Kundu 2017)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit, logit

from prognos.numerics.arrays import Floats
from prognos.plan.quadrature import intercept_for, normal_nodes
from prognos.plan.weighted import Weighted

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
            along = shift * residual.sum() + group.covariance @ coefficients / sd * (
                residual @ nodes
            )
            loss -= size * weights @ log_expit(sign * linear)
            gradient -= np.r_[residual.sum(), along / self.overall.sds]
        return loss, gradient

    def scored_by(self, intercept: float, coefficients: Floats) -> Weighted:
        """The distribution of any model's linear predictor in cases and controls."""
        nodes, _ = normal_nodes(SCORE_NODES // 2 + 1)
        groups = self.cases, self.controls
        places = [(coefficients @ group.means, group.sd_of(coefficients) or 1) for group in groups]
        edges = np.sort(np.concatenate([mean + sd * nodes for mean, sd in places]))
        middles = (edges[1:] + edges[:-1]) / 2
        masses = [np.diff(edges) * np.exp(-(((middles - m) / sd) ** 2) / 2) for m, sd in places]
        cases, controls = (mass / mass.sum() for mass in masses)
        linear = intercept + coefficients.any() * middles
        return Weighted(linear, self.event_rate * cases, (1 - self.event_rate) * controls)

    def draw(self, size: int, generator: np.random.Generator) -> tuple[Floats, Floats]:
        """Predictors and outcomes."""
        events = round(size * self.event_rate)
        drawn = self.cases.draw(events, generator), self.controls.draw(size - events, generator)
        order = generator.permutation(size)
        return np.vstack(drawn)[order], (order < events).astype(float)
