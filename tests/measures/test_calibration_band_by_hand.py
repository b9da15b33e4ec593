"""The band of a calibration curve holds the middle 95% of the curves of resampled rows."""

import by_hand
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from statsmodels.nonparametric.smoothers_lowess import lowess

import prognos as pg


def test_of_39_resamples_the_limits_are_the_lowest_and_highest_curves():
    """39 curves cut the distribution into 40 equal parts, so 2.5% lies beyond each extreme."""
    random = np.random.default_rng(7)
    x = random.normal(size=150)
    y, risk = 1 * (0.7 * x - 0.5 > random.logistic(size=150)), expit(x)
    data, model = pd.DataFrame({"x": x, "y": y}), pg.Equation.logistic("1*x")
    table = pg.validate(data, pg.Binary("y"), model, resamples=39).table("calibration_curve")

    def curve(rows):
        points = lowess(y[rows], risk[rows], frac=2 / 3, it=0, delta=0.01 * np.ptp(risk[rows]))
        return np.interp(table.predicted, *points.T).clip(0, 1)

    curves = [*map(curve, by_hand.resampled_rows(150, 39))]
    assert table.lower.values == pytest.approx(np.min(curves, axis=0), abs=1e-6)
    assert table.upper.values == pytest.approx(np.max(curves, axis=0), abs=1e-6)
