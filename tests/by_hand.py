"""Textbook formulas on plain rows, written apart from prognos so that they can check it."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from prognos.numerics.draws import bootstrap_counts

Z = stats.norm.ppf(0.975)


def resampled_rows(size, resamples):
    """The rows of each bootstrap resample under the default seed, with their copies."""
    counts = bootstrap_counts(size, 0, range(resamples)).astype(int)
    return [np.repeat(np.arange(size), copies) for copies in counts]


def stacked(imputations):
    """One table, for `Impute(stacked="imputation")`."""
    numbered = [frame.assign(imputation=number) for number, frame in enumerate(imputations, 1)]
    return pd.concat(numbered, ignore_index=True)


def design(data, predictors):
    return np.column_stack([np.ones(len(data)), data[list(predictors)]])


def logistic(x, y, offset=0):
    """The maximum-likelihood coefficients, by Newton's method."""
    coefficients = np.zeros(x.shape[1])
    for _ in range(12):
        risk = expit(x @ coefficients + offset)
        coefficients += np.linalg.solve(x.T * (risk * (1 - risk)) @ x, x.T @ (y - risk))
    return coefficients


def logistic_risks(fitted_to, data, predictors):
    """The risks in `data` from a logistic regression of y in `fitted_to`."""
    coefficients = logistic(design(fitted_to, predictors), fitted_to.y.to_numpy())
    return expit(design(data, predictors) @ coefficients)


def binomial_loglik(y, linear):
    return np.sum(y * linear - np.logaddexp(0, linear))


def benefits(y, risk, thresholds):
    """Each patient's share of the net benefit: (thresholds, patients)."""
    y, thresholds = np.asarray(y), np.asarray(thresholds)[:, None]
    return (np.asarray(risk) >= thresholds) * (y - (1 - y) * thresholds / (1 - thresholds))


def concordant(y, risk):
    """For each pair of an event and a non-event: 1 if ranked rightly, and a half if tied."""
    y, risk = np.asarray(y), np.asarray(risk)
    return (1 + np.sign(risk[y == 1, None] - risk[y == 0])) / 2


def delong_variance(pairs):
    """Of the mean of `concordant`, or of a difference of two (DeLong 1988)."""
    return sum(stats.sem(pairs.mean(axis=axis)) ** 2 for axis in (0, 1))


def rubin(values, variances):
    """The mean, its standard error and its degrees of freedom in a large sample (Rubin 1987)."""
    m = len(values)
    within, between = np.mean(variances, axis=0), (1 + 1 / m) * np.var(values, axis=0, ddof=1)
    df = (m - 1) * (1 + within / between) ** 2
    return np.mean(values, axis=0), np.sqrt(within + between), df
