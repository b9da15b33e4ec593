"""Horizons, ties and censoring."""

from dataclasses import replace

import every_verb as verbs
import numpy as np
import pandas as pd
import pytest
from every_verb import BY_FIVE, COMPETING, coefficients, each, fitted, patients, refused, shown

import prognos as pg

FOLLOWING = [verb for verb in verbs.READING_OUTCOMES if verbs.outcomes_for(verb, [BY_FIVE])]


def test_horizons(ten_followed):
    result = fitted(ten_followed, verbs.ALL_FOLLOW_UP, pg.Cox("x"))
    assert result.table("coefficients").coefficient[0] == shown(0.7323)
    for horizon, risks in {0.5: [0, 0], 4.5: [0.2115, 0.39], 5: [0.3143, 0.5438]}.items():
        assert result.model.predict({"x": [0, 1]}, horizon).tolist() == shown(risks)
    with refused("10", "8"):
        pg.validate(ten_followed, replace(BY_FIVE, horizon=10), "r")


@each("family", [pg.Cox, pg.FineGray, pg.CauseSpecificCox, pg.Weibull])
def test_no_model_predicts_past_its_follow_up(family):
    data, outcome = patients(), verbs.FAMILIES[family]
    with refused("6", "5", "follow_up='all'"):
        fitted(data, outcome, family("x")).model.predict(data, horizon=6)
    model = fitted(data, replace(outcome, follow_up="all"), family("x")).model
    assert (model.predict(data, 6) > model.predict(data, 5)).all()
    with refused("10", "8"):
        model.predict(data, horizon=10)
    with refused("10", "8"):
        pg.validate(data.assign(time=2 * data.time), replace(outcome, horizon=10), model)
    if family is not pg.Weibull:
        assert model.predict(data, 4.9).equals(model.predict(data, 4))
        assert (model.predict(data, 0.5) == 0).all()


@each("verb", [verb for verb in FOLLOWING if verb is not verbs.impute])
def test_no_verb_looks_past_follow_up(verb):
    for outcome in (BY_FIVE, COMPETING):
        with refused("5", "4"):
            verb(patients().assign(time=lambda data: data.time / 2), outcome)


def test_time_zero(ten_followed):
    ten_followed.loc[0, "time"] = 0
    result = fitted(ten_followed, verbs.ALL_FOLLOW_UP, pg.Cox("x"))
    assert result.table("coefficients").coefficient[0] == shown(0.7323)
    assert pg.validate(ten_followed, BY_FIVE, "r").facts["observed_risk"] == shown(0.4514)
    with refused("row 1"):
        fitted(ten_followed, BY_FIVE, pg.Weibull("x"))


@each("verb", FOLLOWING)
def test_every_verb_takes_time_zero_and_none_a_negative_time(verb):
    data = patients()
    for outcome in (BY_FIVE, COMPETING):
        data.loc[7, "time"] = 0
        verb(data, outcome)
        data.loc[7, "time"] = -1
        with refused("time", "row 8", "-1"):
            verb(data, outcome)


@pytest.mark.parametrize(
    ("options", "name", "expected"),
    [({}, "Efron", 2.3768), ({"ties": "breslow"}, "Breslow", 1.9959)],
)
def test_the_rule_for_ties_is_named(options, name, expected):
    data = {
        "time": [1, 1, 1, 1, 2, 2, 2, 2, 3, 3],
        "event": [1, 1, 1, 0, 1, 1, 1, 0, 1, 0],
        "x": [1, 1, 1, 0, 1, 0, 1, 0, 0, 0],
    }
    outcome, recipe = replace(BY_FIVE, horizon=2), pg.Cox("x", **options)
    assert coefficients(data, outcome, recipe) == shown([expected])
    assert name in str(fitted(data, outcome, recipe))


def test_censoring_tied_with_events(ten_followed):
    result = pg.validate(ten_followed, BY_FIVE, "r")
    assert [result["brier"].value, result["auc"].value] == shown([0.1391, 0.9051])
    # With one patient's prediction wholly wrong, the Brier score is that patient's weight over 10.
    right = ((ten_followed.event == 1) & (ten_followed.time <= 5)).to_numpy(float)
    weights = [
        10 * pg.validate(ten_followed, BY_FIVE, abs(right - wrong), measures="brier")["brier"].value
        for wrong in np.eye(10)
    ]
    assert weights == pytest.approx([1, 1, 0, 8 / 7, 0, *[48 / 35] * 5])


@each("outcome", [BY_FIVE, COMPETING])
def test_censoring_just_after_a_time_is_censoring_at_it(outcome):
    data = patients()
    later = data.assign(time=data.time + 0.01 * (data[outcome.status] == 0))
    one, other = (pg.compare(rows, outcome, "p", "q", cuts=[0.5]).table() for rows in (data, later))
    if outcome is COMPETING:  # as in cmprsk, Fine-Gray's own weights have events and censoring tie
        one, other = (table.query("measure != 'calibration_slope'") for table in (one, other))
    assert one.value.tolist() == pytest.approx(other.value.tolist())


def two_groups():
    copies = [2, 4, 2, 2, 5, 1, 4]
    time, event = np.repeat([[1, 2, 3, 6, 2, 3, 6], [1, 0, 1, 0, 0, 1, 0]], copies, axis=1)
    return pd.DataFrame({"time": time, "event": event, "old": 0.4})


def test_reclassification_allows_for_censoring():
    data = two_groups().assign(new=np.repeat([0.6, 0.2], 10))
    result = pg.compare(data, BY_FIVE, "old", "new", cuts=[0.3, 0.5])
    found = [
        result[m].value for m in ("nri_events", "nri_nonevents", "nri", "nri_continuous", "idi")
    ]
    assert found == shown([0.5, 0.3333, 0.8333, 0.8333, 0.1667])
    assert "nothing to divide by" in result["relative_idi"].note


def test_grouped_calibration_allows_for_censoring():
    data = two_groups().assign(r=np.repeat([0.5, 0.3], 10))
    result = pg.validate(data, BY_FIVE, "r", measures=["nam_dagostino", "greenwood_nam_dagostino"])
    assert list(result.table("calibration_groups").observed) == shown([0.2, 0.6])
    test = result["nam_dagostino"]
    assert (test.value, test.df) == (shown(0.8762), 2) and "Nam" in test.method
    assert result["greenwood_nam_dagostino"].df == 1  # the group with one event is merged
    assert "nam_dagostino" not in pg.validate(data, BY_FIVE, "r", resamples=0)


def test_no_curve_is_extended_in_a_subgroup(ten_followed):
    result = pg.validate(ten_followed, BY_FIVE, "r", thresholds=[0.25, 0.65], cuts=[0.65])
    curve, strata = result.table("net_benefit"), result.table("strata")
    assert curve.net_benefit[0] == shown(0.3733)
    assert np.isnan(curve.net_benefit[1]) and "followed to the horizon, 5" in curve.note[1]
    assert np.isnan(strata.observed[1]) and "followed to the horizon" in strata.note[1]
