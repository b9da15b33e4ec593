import numpy as np
import pytest

import prognos as pg

Y, BY_CENTRE = pg.Binary("y"), pg.LeaveCohortOut("centre")
MEASURES = ["auc", "calibration_slope", "oe_ratio"]


@pytest.mark.parametrize(
    ("outcome", "recipe"),
    [(Y, pg.Logistic("x + z").shrink()), (pg.TimeToEvent("time", "status", 3), pg.Cox("x + z"))],
)
def test_a_cohort_is_scored_by_the_model_of_the_others(patients, outcome, recipe):
    result = pg.develop(patients, outcome, recipe, validation=BY_CENTRE, measures=MEASURES)
    held = patients.centre == "b"
    model = pg.develop(patients[~held], outcome, recipe, validation=None, measures="auc").model
    expected = pg.validate(patients[held], outcome, model, measures=MEASURES)
    for name in MEASURES:
        assert result[name, "b"].value == pytest.approx(expected[name].value, rel=1e-4)
        assert result[name].prediction_interval is not None


def test_a_level_in_one_cohort_and_a_cohort_without_events(patients):
    patients["g"] = np.where((patients.centre == "a") & (patients.z > 0), "rare", "common")
    patients.loc[patients.centre == "e", "y"] = 0
    result = pg.develop(patients, Y, pg.Logistic("x + g"), validation=BY_CENTRE, resamples=0)
    notes = " ".join(result.notes)
    assert "one cohort only" in notes
    assert "rare" in notes
    assert "There are no events in e." in notes
    assert "over 5 cohorts" in result["oe_ratio"].method
    assert "over 4 cohorts" in result["auc"].method
    assert pg.plot(result, "forest").axes


@pytest.mark.parametrize(
    "missing", [pg.Impute(2, 2), pg.Impute(2, 2, by="centre"), "complete_cases"]
)
def test_with_missing_values(patients, missing):
    options = {"validation": BY_CENTRE, "measures": "auc"}
    whole = pg.develop(patients, Y, pg.Logistic("x + z"), **options)["auc"]
    patients.loc[::10, "z"] = np.nan
    found = pg.develop(patients, Y, pg.Logistic("x + z"), missing=missing, **options)["auc"]
    assert found.value == pytest.approx(whole.value, abs=0.015)


@pytest.mark.parametrize(
    ("missing", "said"),
    [("complete_cases", "Every patient of cohort e"), ("mean", "never measured in cohort e")],
)
def test_a_cohort_that_lacks_a_predictor_is_named(patients, missing, said):
    patients.loc[patients.centre == "e", "z"] = np.nan
    options = {"validation": BY_CENTRE, "measures": "auc", "missing": missing}
    assert said in " ".join(pg.develop(patients, Y, pg.Logistic("x + z"), **options).notes)


def test_refusals(patients):
    with pytest.raises(pg.PrognosError, match="one cohort"):
        pg.develop(patients.head(500), Y, pg.Logistic("x"), validation=BY_CENTRE, measures="auc")
    with pytest.raises(pg.PrognosError, match="cannot be a predictor"):
        pg.develop(patients, Y, pg.Logistic("x + centre"), validation=BY_CENTRE, measures="auc")
