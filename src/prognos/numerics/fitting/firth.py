"""Firth's penalised likelihood (Firth 1993) and its profile (Heinze and Schemper 2002)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from prognos.numerics.arrays import Flags, Floats, Ints
from prognos.numerics.fitting.design import EVERYONE, Design, Numbered, Shared, blocks
from prognos.numerics.fitting.likelihoods import Bernoulli, Derivatives, Likelihood, Weighted
from prognos.numerics.fitting.solver import Solution, invert, maximise

_ELEMENTS_AT_ONCE = 2_000_000
_NUDGE = 3e-4  # of a standardised coefficient: the errors of truncation and rounding are then alike
_PROFILE_STEPS = 60
_PROFILE_TOLERANCE = 1e-10


def with_firth(likelihood: Likelihood, columns: Flags, worth: float = 1.0) -> Likelihood:
    """`worth` times the log-likelihood, plus half the log determinant of the information over
    `columns`, which has a row for each fit."""
    weights: Floats | float = 1.0
    if isinstance(likelihood, Weighted):
        weights, likelihood = likelihood.weights.array, likelihood.likelihood
    if isinstance(likelihood, Bernoulli):
        return _LogisticFirth(likelihood, columns, worth * weights)
    return _CoxFirth(likelihood, columns, worth)


@dataclass(frozen=True)
class _LogisticFirth(Likelihood):
    """The information given to the solver weights each patient by 1 plus their leverage, as in
    logistf, whose standard errors it gives.
    """

    bernoulli: Bernoulli
    columns: Flags
    weights: Floats | float

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        assert isinstance(design, Numbered)
        columns, linear = self.columns[design.fits], design.linear(coefficients)
        value, residual, variance = self.bernoulli.terms(linear, EVERYONE, loglik, True)
        assert variance is not None
        counts = counts * self.weights
        weights = variance * counts
        fisher = design.gram(weights)
        leverage = design.shared.variances(invert(fisher, columns))
        leverage *= weights
        # A leverage of h adds h/2 of an event and h/2 of a non-event to the patient.
        score = design.cross(
            residual * (counts + leverage) + leverage * (0.5 - self.bernoulli.outcome.array)
        )
        values, curvature = np.zeros(len(score)), np.zeros((len(score), 0, 0))
        if value is not None:
            values = np.vecdot(value, counts) + _log_determinant(fisher, columns) / 2
        if information:
            curvature = fisher + design.gram(variance * leverage)
        return Derivatives(values, score, curvature)


@dataclass(frozen=True)
class _CoxFirth(Likelihood):
    """For a partial likelihood (Heinze and Schemper 2001).

    The penalty's slope is a sum of third derivatives. As those are symmetric, it is minus half the
    sum of the score's second differences along the axes of the covariance.
    """

    likelihood: Likelihood
    columns: Flags
    worth: float

    def derivatives(
        self, design: Design, counts: Floats, coefficients: Floats, loglik: bool, information: bool
    ) -> Derivatives:
        assert isinstance(design, Numbered)
        columns, evaluate = (
            self.columns[design.fits],
            partial(self.likelihood.evaluate, design.shared),
        )
        points = np.broadcast_to(coefficients, columns.shape)
        values, score, fisher = evaluate(counts, points, loglik=loglik, information=True)
        variances, axes = np.linalg.eigh(invert(fisher, columns))
        bend = np.zeros_like(score)
        for axis, variance in zip(_NUDGE * axes.transpose(2, 0, 1), variances.T, strict=True):
            difference = (
                evaluate(counts, points + axis).score + evaluate(counts, points - axis).score
            )
            bend += (difference - 2 * score) * variance[:, None] / _NUDGE**2
        values = self.worth * values + _log_determinant(fisher, columns) / 2
        return Derivatives(values, self.worth * score - bend / 2, self.worth * fisher)


def _log_determinant(information: Floats, columns: Flags) -> Floats:
    both = columns[:, :, None] & columns[:, None, :]
    return np.linalg.slogdet(np.where(both, information, np.eye(columns.shape[1])))[1]


@dataclass(frozen=True)
class Profile:
    """The penalised likelihood of one fit to all patients, with one coefficient held."""

    penalised: Callable[[Flags], Likelihood]  # over these columns
    design: Shared
    fit: Solution

    def limits(self, places: Ints, root: float) -> tuple[Floats, Floats]:
        """Where the likelihood-ratio statistic of each coefficient reaches `root` squared."""
        places, sides = np.tile(places, 2), np.repeat([-1.0, 1.0], len(places))
        estimates = self.fit.coefficients[0, places]
        distance = root * np.sqrt(self.fit.covariance[0, places, places])
        inside, outside = np.zeros(len(places)), np.full(len(places), np.inf)
        fits = np.repeat(self.fit.coefficients, len(places), axis=0)
        going = np.arange(len(places))
        for _ in range(_PROFILE_STEPS):
            now = distance[going]
            held = estimates[going] + sides[going] * now
            fits[going], statistic, slope = self._held(places[going], held, fits[going])
            within = statistic < root**2
            inside[going[within]], outside[going[~within]] = now[within], now[~within]
            with np.errstate(all="ignore"):  # Newton on the statistic's root, which is near linear
                step = (np.sqrt(statistic) - root) * np.sqrt(statistic) / (slope * sides[going])
            low, high = inside[going], np.minimum(outside[going], 3 * now)
            bracketed = (now + step >= low) & (now + step <= high)
            distance[going] = np.where(bracketed, now + step, (low + high) / 2)
            going = going[~(np.abs(step) < 1e-4 * now)]
            if not len(going):
                break
        lower, upper = np.split(estimates + sides * distance, 2)
        return lower, upper

    def statistics(self, places: Ints) -> Floats:
        """The penalised likelihood-ratio statistic for each coefficient being 0."""
        fits = np.repeat(self.fit.coefficients, len(places), axis=0)
        return self._held(places, np.zeros(len(places)), fits)[1]

    def _held(self, places: Ints, values: Floats, near: Floats) -> tuple[Floats, Floats, Floats]:
        """The fits with these values held, their statistics, and the profile's slopes."""
        own = np.arange(self.design.width) == places[:, None]
        along = self.fit.covariance[0, places] / self.fit.covariance[0, places, places][:, None]
        fits = near + along * (values - near[own])[:, None]
        firth = self.penalised(np.ones_like(own))
        everyone, information = np.ones((1, self.design.size)), np.linalg.inv(self.fit.covariance)
        maxima, slopes = np.empty(len(places)), np.empty(len(places))
        for some in blocks(len(places), self.design.size, _ELEMENTS_AT_ONCE):
            design, in_model = Numbered(self.design, np.arange(len(places))[some]), ~own[some]
            fits[some] = maximise(
                firth,
                design,
                everyone,
                fits[some],
                in_model=in_model,
                covariance=invert(information, in_model),
                tolerance=_PROFILE_TOLERANCE,
            ).coefficients
            with np.errstate(all="ignore"):
                found = firth.evaluate(design, everyone, fits[some], loglik=True)
            maxima[some], slopes[some] = found.loglik, found.score[~in_model]
        return fits, np.maximum(2 * (self.fit.loglik[0] - maxima), 0), slopes
