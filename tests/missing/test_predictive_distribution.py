"""A value imputed by linear regression follows the regression's predictive t distribution."""

import by_hand
import numpy as np
import pandas as pd
from scipy import stats

import prognos as pg


def test_draws_have_the_residual_degrees_of_freedom_and_the_coefficients_variance():
    """Nine patients for six coefficients, so that either mistake changes the spread greatly."""
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(10, 6)), columns=[*"abcdey"])
    data.loc[0, "y"] = np.nan
    design = by_hand.design(data, "abcde")
    new, known = design[0], design[1:]
    coefficients, [squares], *_ = np.linalg.lstsq(known, data.y[1:])
    df, leverage = 9 - 6, new @ np.linalg.solve(known.T @ known, new)
    assert leverage > 1
    predictive = stats.t(df, new @ coefficients, np.sqrt(squares / df * (1 + leverage)))

    draws = [frame.y[0] for frame in pg.impute(data, m=1000, methods="linear")]
    assert stats.kstest(draws, predictive.cdf).pvalue > 0.01
