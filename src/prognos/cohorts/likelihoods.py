"""Each cohort's likelihood of a measure of calibration, as a curve over its possible values.

A cohort without events has a likelihood though it has no estimate, which is why these curves can be
pooled without leaving any cohort out (Stijnen, Hamza and Özdemir 2010).
"""

from collections.abc import Sequence

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit

from prognos.cohorts.evidence import Patients
from prognos.data.observed import Kind
from prognos.measures.predictions import linear_from_risk
from prognos.numerics.arrays import Flags, Floats
from prognos.numerics.random_intercept import RowLikelihood

# Distances from the ideal value. They are closest where most cohorts lie, and reach ±16.
GRID = np.sinh(np.linspace(-3.5, 3.5, 57))
_STEPS = 40


def poisson(
    observed: Floats, expected: Floats, dispersions: Floats, truncated: Flags
) -> RowLikelihood:
    """The likelihood of log(O/E) in each cohort; where `truncated`, given that it has an event."""

    def likelihood(log_ratio: Floats) -> tuple[Floats, Floats, Floats]:
        rate = expected * np.exp(np.clip(log_ratio, -100, 100))
        seen = np.where(truncated, -np.expm1(-rate), 1)
        mean = rate / seen
        height = observed * log_ratio - rate - np.log(seen)
        variance = mean * (1 - (mean - rate))
        return height / dispersions, (observed - mean) / dispersions, variance / dispersions

    return likelihood


def shift_curve(
    sample: Patients, observed_risk: float, kind: Kind, slope: float, truncated: bool
) -> Floats:
    """The binomial log likelihood of the shift that gives the observed risk as the mean risk."""
    linear, size = GRID[:, None] + slope * sample.linear, sample.patients.sum()
    risk, spared = (np.exp(logs) @ sample.patients / size for logs in _log_chances(linear, kind))
    logs = np.log(np.maximum([risk, spared], 1e-300))
    curve = size * (observed_risk * logs[0] + (1 - observed_risk) * logs[1])
    if truncated:
        curve -= np.log(-np.expm1(size * np.log1p(-np.clip(risk, 1e-300, 1 - 1e-12))))
    return np.asarray(curve)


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
