"""The curves of held-out predictions, and the apparent ones beside them, from plain refits."""

import by_hand
import numpy as np
import pandas as pd
import pytest
from statsmodels.nonparametric.smoothers_lowess import lowess

import prognos as pg

PREDICTORS = ["a", "b", "c"]
THRESHOLDS = [0.2, 0.3, 0.45, 0.6]
SIZE, FIRST_HELD_OUT = 120, 70


def patients():
    random = np.random.default_rng(2)
    data = pd.DataFrame(random.normal(size=(SIZE, 3)), columns=PREDICTORS)
    return data.assign(y=1 * (data.a - 0.4 > random.logistic(size=SIZE)), day=range(SIZE))


DATA = patients()
APPARENT = DATA.y, by_hand.logistic_risks(DATA, DATA, PREDICTORS)


@pytest.fixture(scope="module", params=["split", "cross-validation"])
def validated(request):
    """The result, and the outcomes and risks of the held-out patients."""
    if request.param == "split":
        scheme, held = pg.Split(by="day", at=FIRST_HELD_OUT), DATA[FIRST_HELD_OUT:]
        risks = by_hand.logistic_risks(DATA[:FIRST_HELD_OUT], held, PREDICTORS)
    else:
        scheme, held = pg.CrossValidation(SIZE, 1), DATA
        risks = np.concatenate(
            [
                by_hand.logistic_risks(DATA.drop(row), DATA.loc[[row]], PREDICTORS)
                for row in DATA.day
            ]
        )
    options = {"validation": scheme, "thresholds": THRESHOLDS, "resamples": 0}
    return pg.develop(DATA, pg.Binary("y"), pg.Logistic("a + b + c"), **options), (held.y, risks)


def test_net_benefit(validated):
    result, held_out = validated
    table = result.table("corrected_net_benefit")
    for column, scored in {"apparent": APPARENT, "corrected": held_out}.items():
        expected = by_hand.benefits(*scored, THRESHOLDS).mean(axis=1)
        assert table[column].values == pytest.approx(expected)


def tabulated_curve(y, risk):
    """101 equal steps over the range of the risks, and the lowess curve at each."""
    points = lowess(y, risk, frac=2 / 3, it=0, delta=0.01 * np.ptp(risk))
    grid = np.linspace(risk.min(), risk.max(), 101)
    return grid, np.interp(grid, *points.T).clip(0, 1)


def test_calibration(validated):
    result, held_out = validated
    table = result.table("corrected_calibration")
    grid, curve = tabulated_curve(*held_out)
    assert table.risk.values == pytest.approx(grid, abs=1e-5)
    assert table.corrected.values == pytest.approx(curve, abs=1e-5)
    apparent = np.interp(grid, *tabulated_curve(*APPARENT))
    assert table.apparent.values == pytest.approx(apparent, abs=1e-5)
