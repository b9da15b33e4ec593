"""Each cohort's likelihood of a measure of calibration, as a curve over its possible values.

A cohort without events has a likelihood though it has no estimate, which is why these curves can be
pooled without leaving any cohort out (Stijnen, Hamza and Özdemir 2010).
"""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import betainc, expit

from prognos.cohorts.evidence import Patients
from prognos.data.observed import Kind
from prognos.measures.predictions import linear_from_risk
from prognos.numerics.arrays import Floats
from prognos.numerics.random_intercept import RowLikelihood

# Distances from the ideal value. They are closest where most cohorts lie, and reach ±16.
GRID = np.sinh(np.linspace(-3.5, 3.5, 57))
_STEPS = 40


def poisson(observed: Floats, expected: Floats, dispersions: Floats) -> RowLikelihood:
    """The likelihood of log(O/E) in each cohort."""

    def likelihood(log_ratio: Floats) -> tuple[Floats, Floats, Floats]:
        rate = expected * np.exp(np.clip(log_ratio, -100, 100))
        height = observed * log_ratio - rate
        return height / dispersions, (observed - rate) / dispersions, rate / dispersions

    return likelihood


def joined(first: RowLikelihood, rows: int, second: RowLikelihood) -> RowLikelihood:
    """One likelihood for so many `rows`, and another for the rest."""

    def likelihood(values: Floats) -> tuple[Floats, Floats, Floats]:
        parts = first(values[..., :rows]), second(values[..., rows:])
        height, score, information = np.concatenate(parts, axis=-1)
        return height, score, information

    return likelihood


def shifted_risks(sample: Patients, kind: Kind, slope: float) -> Floats:
    """At each shift: the mean chance of the event, and that of being spared it."""
    logs = _log_chances(GRID[:, None] + slope * sample.linear, kind)
    return np.maximum(np.exp(logs) @ sample.patients / sample.patients.sum(), 1e-300)


def shift_curve(risks: Floats, observed_risk: float, patients: float) -> Floats:
    """The binomial log likelihood of the shift, from each imputation's `shifted_risks`."""
    counts = patients * np.array([observed_risk, 1 - observed_risk])
    return np.asarray(counts @ np.log(risks).mean(axis=0))


def log_chance_of_at_least(events: float, patients: float, risks: Floats) -> Floats:
    """For each of these risks: the log of the binomial chance of so many events, or more."""
    chances = betainc(events, patients - events + 1, np.minimum(risks, 1))
    return np.asarray(np.log(np.maximum(chances, 1e-300)))


def slope_curve(sample: Patients, kind: Kind) -> tuple[Floats, Floats]:
    """The log likelihood of the slope minus 1, at the cohort's best intercept; and its adjustment.

    An intercept fitted to a few patients inflates the slope. The adjustment, which is to be added,
    makes up for that (Severini 1998).
    """
    assert sample.cases is not None and sample.known is not None
    cases, controls = sample.cases, sample.known - sample.cases
    linear = sample.linear - np.average(sample.linear, weights=sample.known)
    fixed = (1 + GRID[:, None]) * linear
    rate = np.array(cases.sum() / sample.known.sum())
    low, high = (linear_from_risk(rate, kind) - end for end in (fixed.max(1), fixed.min(1)))
    low, high = low - 3, high + 3
    intercepts = np.full(len(GRID), linear_from_risk(rate, kind))
    for _ in range(_STEPS):
        risk, gain = _risk_and_gain(fixed + intercepts[:, None], kind)
        score = (gain * (cases - sample.known * risk)).sum(axis=1)
        information = np.maximum((gain**2 * risk * (1 - risk)) @ sample.known, 1e-12)
        moving = score**2 > 1e-7 * information
        if not moving.any():
            break
        low, high = np.where(score > 0, intercepts, low), np.where(score > 0, high, intercepts)
        tried = intercepts + score / information
        tried = np.where((low < tried) & (tried < high), tried, (low + high) / 2)
        intercepts = np.where(moving, tried, intercepts)
    of_case, of_control = _log_chances(fixed + intercepts[:, None], kind)
    ideal = len(GRID) // 2
    covariance = gain @ (sample.known * gain[ideal] * risk[ideal] * (1 - risk[ideal]))
    return of_case @ cases + of_control @ controls, np.log(information) / 2 - np.log(covariance)


def interpolated(curves: Sequence[Floats] | Floats) -> RowLikelihood:
    """The curves as smooth functions, a row for each, that go on straight beyond the grid."""
    pieces = CubicSpline(GRID, np.transpose(curves)).c
    rows = np.arange(len(curves))

    def likelihood(values: Floats) -> tuple[Floats, Floats, Floats]:
        inside = np.clip(values, GRID[0], GRID[-1])
        piece = np.minimum(GRID.searchsorted(inside, "right"), len(GRID) - 1) - 1
        (cubic, square, linear, constant), along = pieces[:, piece, rows], inside - GRID[piece]
        score = (3 * cubic * along + 2 * square) * along + linear
        height = ((cubic * along + square) * along + linear) * along + constant
        information = np.where(inside == values, -6 * cubic * along - 2 * square, 0)
        return height + score * (values - inside), score, information

    return likelihood


def _log_chances(linear: Floats, kind: Kind) -> tuple[Floats, Floats]:
    """Of the event, and of being spared it."""
    if kind == "binary":
        spared = -np.logaddexp(0, linear)
        return linear + spared, spared
    hazard = np.exp(np.clip(linear, -600, 6))
    return np.log(-np.expm1(-hazard)), -hazard * (1 + np.maximum(linear - 6, 0))


def _risk_and_gain(linear: Floats, kind: Kind) -> tuple[Floats, Floats]:
    """The risk, and the derivative of its log odds by the linear predictor."""
    if kind == "binary":
        return expit(linear), np.ones_like(linear)
    hazard = np.exp(np.clip(linear, -600, 6))
    risk = -np.expm1(-hazard)
    return risk, hazard / risk
