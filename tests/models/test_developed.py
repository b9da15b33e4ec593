"""Formulas and predictions through `develop`, on cases with known answers."""

import numpy as np
import pytest
from every_verb import curved

import prognos as pg


def logistic(data, formula):
    return pg.develop(data, pg.Binary("y"), pg.Logistic(formula), validation=None).model


def coefficients(model):
    return [
        model.parts[0].constant,
        *(coefficient.value for coefficient in model.parts[0].coefficients),
    ]


def test_a_conditional_predictor_costs_no_rows():
    x = curved().x
    data = curved().assign(parous=x % 2, interval=np.where(x % 2, x, np.nan))
    model = logistic(data, "parous + when(parous, log(interval))")
    by_hand = logistic(data.fillna(1), "parous + log(interval)")
    assert model.provenance.patients == 40
    assert coefficients(model) == pytest.approx(coefficients(by_hand))


def test_a_flag_recoded_as_1_and_2_is_refused():
    data = curved().assign(male=curved().x % 2)
    model, recoded = logistic(data, "male"), data.assign(male=data.male + 1)
    with pytest.raises(pg.PrognosError, match="'male' is coded 1 and 2"):
        model.predict(recoded)
    for verb in (pg.validate, pg.update):
        with pytest.raises(pg.PrognosError, match="'male' is coded 1 and 2"):
            verb(recoded, pg.Binary("y"), model)
    assert model.with_columns({"male": "male == 2"}).predict(recoded).equals(model.predict(data))
    with pytest.raises(pg.PrognosError, match="'male' is 2 in row 3, but can only be 1 or 0"):
        model.predict({"male": [0, 1, 2]})
