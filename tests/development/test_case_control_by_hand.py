"""Intervals in a case-control sample are those of two independent samples of fixed size."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, logit

import prognos as pg

RATE, THRESHOLDS = 0.1, [0.05, 0.1, 0.25]
RANDOM = np.random.default_rng(6)
CASES, CONTROLS = expit(RANDOM.normal(-1.5, 1, 40)), expit(RANDOM.normal(-2.7, 1, 70))


@pytest.fixture(scope="module")
def result():
    data = pd.DataFrame({"x": logit([*CASES, *CONTROLS]), "y": np.repeat([1, 0], [40, 70])})
    options = {"sampling": "case_control", "event_rate": RATE, "thresholds": THRESHOLDS}
    return pg.validate(data, pg.Binary("y"), pg.Equation.logistic("1*x"), resamples=0, **options)


def share_treated(risks, threshold):
    """The share, its variance, and Wilson's limits."""
    test = stats.binomtest(np.sum(risks >= threshold), len(risks))
    share = test.statistic
    return share, share * (1 - share) / (len(risks) - 1), *test.proportion_ci(method="wilson")


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_net_benefit_is_lowest_with_few_true_and_many_false_positives(result, threshold):
    """The limits of a difference, from those of its two shares (Newcombe 1998)."""
    true, true_variance, true_lower, true_upper = share_treated(CASES, threshold)
    false, false_variance, false_lower, false_upper = share_treated(CONTROLS, threshold)
    harm = (1 - RATE) * threshold / (1 - threshold)
    value = RATE * true - harm * false
    expected = {
        "net_benefit": value,
        "se": np.sqrt(RATE**2 * true_variance + harm**2 * false_variance),
        "lower": value - np.hypot(RATE * (true - true_lower), harm * (false_upper - false)),
        "upper": value + np.hypot(RATE * (true_upper - true), harm * (false - false_lower)),
    }
    row = result.table("net_benefit").set_index("threshold").loc[threshold]
    assert row[list(expected)].to_dict() == pytest.approx(expected)


def in_population(of_cases, of_controls):
    """The mean and its standard error."""
    mean = RATE * of_cases.mean() + (1 - RATE) * of_controls.mean()
    return mean, np.hypot(RATE * stats.sem(of_cases), (1 - RATE) * stats.sem(of_controls))


def test_the_standard_errors_of_weighted_measures(result):
    def shifted(shift):
        return expit(logit(CASES) + shift), expit(logit(CONTROLS) + shift)

    brier, brier_se = in_population((1 - CASES) ** 2, CONTROLS**2)
    mean_risk, mean_risk_se = in_population(CASES, CONTROLS)
    shift = brentq(lambda shift: in_population(*shifted(shift))[0] - RATE, -3, 3)
    slope, _ = in_population(*(risks * (1 - risks) for risks in shifted(shift)))
    null = RATE * (1 - RATE)
    expected = {
        "brier": [brier, brier_se],
        "scaled_brier": [1 - brier / null, brier_se / null],
        "oe_ratio": [RATE / mean_risk, RATE / mean_risk * mean_risk_se / mean_risk],
        "calibration_in_the_large": [shift, in_population(*shifted(shift))[1] / slope],
    }
    for name, figures in expected.items():
        assert [result[name].value, result[name].se] == pytest.approx(figures, abs=1e-6)
