"""Regression with a normal random intercept for each group, by adaptive quadrature.

The likelihood is any function of each row's linear predictor. A row may be a patient, as in a
logistic model with an intercept for each centre, or a whole cohort, as in a meta-analysis.
Each group's integral is taken around its own mode (Pinheiro and Bates 1995).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array

from prognos.numerics.arrays import Floats, Ints

# From linear predictors, (..., rows): each one's log likelihood, score and information.
RowLikelihood = Callable[[Floats], tuple[Floats, Floats, Floats]]

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
_LOG_WEIGHTS = (np.log(_NODE_WEIGHTS / _NODE_WEIGHTS.sum()) + _NODES**2 / 2)[:, None]
_MOST_STEPS = 60
_FIRST_SD, _LARGEST_SD = 0.25, 8.0


class RandomIntercept(NamedTuple):
    """`scores` are (groups, coefficients).

    Unless the fit is restricted, `covariance` allows for `sd` being estimated. `drift` is the
    derivative of the coefficients by the square of `sd`.
    """

    coefficients: Floats
    covariance: Floats
    sd: float
    log_likelihood: float
    effects: Floats  # each group's conditional mode
    scores: Floats
    drift: Floats
    converged: bool


def fit_random_intercept(
    likelihood: RowLikelihood,
    design: Floats,
    groups: Ints,
    *,
    restricted: bool = False,
    powers: Floats | None = None,
) -> RandomIntercept:
    """Maximum likelihood, for groups numbered from 0.

    If `restricted`, the standard deviation allows for the coefficients being estimated, as REML's
    does. That matters where groups are few. Each group's marginal likelihood is raised to its
    entry in `powers`: with -1, the fit is conditional on what that group describes.
    """
    membership = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    powers = np.ones(membership.shape[0]) if powers is None else powers
    model = _Model(likelihood, design, groups, membership, powers)
    latest = without = model.maximised(np.zeros(design.shape[1]), 0.0)

    def loss(point: _Point) -> float:
        penalty = np.linalg.slogdet(point.information[:-1, :-1])[1] / 2 if restricted else 0.0
        return float(penalty - point.log_likelihood)

    def loss_at(sd: float) -> float:
        nonlocal latest
        latest = model.maximised(latest.coefficients, sd)
        return loss(latest)

    if without.converged:
        # Searching up from 0 keeps away from large values, where the quadrature is least exact.
        ceiling, before = _FIRST_SD, loss(without)
        while ceiling < _LARGEST_SD and (now := loss_at(ceiling)) < before:
            ceiling, before = 2 * ceiling, now
        loss_at(minimize_scalar(loss_at, bounds=(0, ceiling), options={"xatol": 1e-4}).x)
    at_zero = not loss(latest) < loss(without) - 1e-4
    best, size = without if at_zero else latest, design.shape[1]
    free = size if at_zero or restricted else size + 1
    covariance = np.linalg.pinv(best.information[:free, :free])[:size, :size]
    by_sd = -np.linalg.pinv(best.information[:size, :size]) @ best.information[:size, size]
    return RandomIntercept(
        best.coefficients,
        covariance,
        best.sd,
        best.log_likelihood,
        best.sd * best.modes,
        best.scores[:, :size],
        np.zeros(size) if at_zero else by_sd / (2 * best.sd),
        best.converged,
    )


class _Point(NamedTuple):
    """The marginal likelihood at some parameters. In its derivatives, `sd` comes last."""

    coefficients: Floats
    sd: float
    log_likelihood: float
    scores: Floats
    information: Floats
    modes: Floats  # in standard deviations
    converged: bool = False


@dataclass(frozen=True)
class _Model:
    likelihood: RowLikelihood
    design: Floats
    groups: Ints
    membership: csr_array  # (groups, rows)
    powers: Floats

    def maximised(self, start: Floats, sd: float) -> _Point:
        """Newton's method for the coefficients, each step halved until it gains."""
        point = self._at(start, sd, np.zeros(self.membership.shape[0]))
        for _ in range(_MOST_STEPS):
            score = point.scores.sum(axis=0)[:-1]
            step = np.linalg.pinv(point.information[:-1, :-1]) @ score
            if abs(step @ score) < 1e-9:
                return point._replace(converged=True)
            step *= np.sign(step @ score) / max(np.abs(self.design @ step).max() / 3, 1)
            for _ in range(_MOST_STEPS):
                tried = self._at(point.coefficients + step, sd, point.modes)
                if tried.log_likelihood > point.log_likelihood - 1e-6:
                    break
                step /= 2
            if tried.log_likelihood <= point.log_likelihood:  # the quadrature can resolve no more
                return point._replace(converged=True)
            point = tried
        return point

    def _at(self, coefficients: Floats, sd: float, modes: Floats) -> _Point:
        """The derivatives are posterior moments of those given the intercepts (Louis 1982)."""
        fixed = self.design @ coefficients
        modes, curvature = self._modes(fixed, sd, modes)
        nodes = modes + _NODES[:, None] / np.sqrt(curvature)
        at_rows = nodes[:, self.groups]
        values, scores, information = self.likelihood(fixed + sd * at_rows)
        logs = self._sums(values) - nodes**2 / 2 + _LOG_WEIGHTS - np.log(curvature) / 2
        marginal = np.logaddexp.reduce(logs)
        posterior = np.exp(logs - marginal)
        by_node = [self._sums(scores * column) for column in (*self.design.T, at_rows)]
        mean = np.einsum("ng,png->gp", posterior, by_node)
        centred = np.array(by_node) - mean.T[:, None]
        posterior, marginal = posterior * self.powers, marginal * self.powers
        mean = mean * self.powers[:, None]
        information = information * posterior[:, self.groups]
        across = self.design.T @ (information * at_rows).sum(axis=0)
        given = np.block(
            [
                [self.design.T * information.sum(axis=0) @ self.design, across[:, None]],
                [across, np.sum(information * at_rows**2)],
            ]
        )
        lost = np.einsum("png,qng->pq", centred * posterior, centred)
        return _Point(coefficients, sd, float(marginal.sum()), mean, given - lost, modes)

    def _modes(self, fixed: Floats, sd: float, modes: Floats) -> tuple[Floats, Floats]:
        """Each group's likeliest intercept and the curvature there, by bracketed Newton steps."""
        low, high = np.full(len(modes), -np.inf), np.full(len(modes), np.inf)
        longest = 2 / sd if sd else np.inf
        for _ in range(_MOST_STEPS):
            _, scores, information = self.likelihood(fixed + sd * modes[self.groups])
            slope = sd * self._sums(scores) - modes
            curvature = sd**2 * np.maximum(self._sums(information), 0) + 1
            step = np.clip(slope / curvature, -longest, longest)
            moving = step**2 * curvature > 1e-10
            if not moving.any():
                break
            low, high = np.where(slope > 0, modes, low), np.where(slope > 0, high, modes)
            modes = modes + step
            outside = moving & ((modes <= low) | (modes >= high))
            modes[outside] = (low[outside] + high[outside]) / 2
        return modes, curvature

    def _sums(self, by_row: Floats) -> Floats:
        if len(self.groups) == self.membership.shape[0] and (np.diff(self.groups) > 0).all():
            return by_row  # each row is a group
        return np.asarray(self.membership @ by_row.T).T
