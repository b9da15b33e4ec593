"""A resample's missing values are imputed from that resample alone.

Among the patients that a model is fitted to, x equals the auxiliary column `twin`, so their own
imputations are known exactly. Among the others it does not, so imputations that saw them differ.
"""

import by_hand
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import prognos as pg

Y = pg.Binary("y")
SIZE = 400
UNPENALISED = LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)
each_recipe = pytest.mark.parametrize(
    "recipe", [pg.Logistic("x"), pg.Learner(UNPENALISED, "x")], ids=["regression", "learner"]
)


def patients(outside):
    random = np.random.default_rng(5)
    twin = random.choice([0.5, 1.5, 3.5], SIZE)
    x = np.where(outside, 9 - 2 * twin, twin)
    x[(random.random(SIZE) < 0.3) & ~outside] = np.nan
    return pd.DataFrame({"x": x, "twin": twin, "y": 1 * (twin - 2 > random.logistic(size=SIZE))})


def brier(fitted_to, scored_in):
    return np.mean((scored_in.y - by_hand.logistic_risks(fitted_to, scored_in, "x")) ** 2)


@pytest.mark.parametrize("performance", ["measured", "as_used"])
def test_a_bootstrap_resample_is_imputed_without_the_patients_it_left_out(performance):
    recipe, resamples = pg.Logistic("x"), by_hand.resampled_rows(SIZE, 2)
    data = patients(outside=~np.isin(np.arange(SIZE), resamples))
    whole = pg.impute(data, m=2, outcome=Y, methods="pmm", formula=recipe)
    optimisms = []
    for number, rows in enumerate(resamples):
        imputed = data.iloc[rows].assign(x=lambda sample: sample.twin)
        trained, tested = imputed, whole[number]
        if performance == "as_used":
            tested = data.fillna({"x": imputed.x.mean()})
            trained = tested.iloc[rows]
        optimisms.append(brier(imputed, trained) - brier(imputed, tested))
    rule = pg.Impute(m=2, methods="pmm", auxiliary=["twin"], performance=performance)
    result = pg.develop(data, Y, recipe, missing=rule, validation=pg.Bootstrap(2), measures="brier")
    optimism = result.apparent["brier"].value - result["brier"].value
    assert optimism == pytest.approx(np.mean(optimisms), abs=1e-5)


@each_recipe
def test_held_out_patients_lend_nothing_to_the_imputations_of_the_others(recipe):
    later = np.arange(SIZE) >= 300
    data = patients(outside=later).assign(year=2000 + later)
    rule = pg.Impute(m=2, methods="pmm", auxiliary=["twin"])
    scheme = pg.Split(by="year", at=2001)
    result = pg.develop(data, Y, recipe, missing=rule, validation=scheme, measures="brier")
    expected = brier(data[~later].assign(x=data.twin), data[later])
    assert result["brier"].value == pytest.approx(expected, abs=1e-5)
