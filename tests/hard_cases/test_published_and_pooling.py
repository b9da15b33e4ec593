"""Published models, and pooling over cohorts."""

import every_verb as verbs
import pandas as pd
import pytest
from every_verb import (
    ALL_FOLLOW_UP,
    EVENTS,
    Y,
    each,
    fitted,
    outcomes_for,
    patients,
    refused,
    shown,
)

import prognos as pg

COX, KNOTS = "0.05*age + 0.7*smoker", {"x": [5, 20, 35]}
SPLINE = "-3 + 0.05x + 0.02s(x)"


def test_cox_centring():
    for centre, risk in [({"age": 60, "smoker": 0.2}, 0.2622), (0, 0.9991)]:
        model = pg.Equation.cox(COX, baseline_survival=0.9, horizon=5, centre=centre)
        assert model.predict({"age": [70], "smoker": [1]})[0] == shown(risk)
    with refused("centring", "centre"):
        pg.Equation.cox(COX, baseline_survival=0.9, horizon=5)


def test_spline_scaling():
    model = pg.Equation.logistic(SPLINE, knots=KNOTS, spline_scaling="squared_range")
    assert model.predict({"x": [30]})[0] == shown(0.2320)
    with refused("spline_scaling"):
        pg.Equation.logistic(SPLINE, knots=KNOTS)


def test_weibull_forms(ten_followed):
    result = fitted(ten_followed, ALL_FOLLOW_UP, pg.Weibull("x"))
    row = result.table("coefficients").iloc[1]
    found = [result["shape"].value, row.coefficient, row.log_hazard_ratio]
    assert found == shown([1.5597, -0.4629, 0.7219])
    with refused("form"):
        pg.Equation.weibull("2 - 0.4629*x", shape=1.5597)


@each("verb", [*verbs.SCORING, verbs.predict])
def test_no_verb_scores_without_a_predictor(verb):
    for outcome in outcomes_for(verb):
        with refused("x"):
            verb(patients().drop(columns="x"), outcome)


def test_one_cohort_is_shown_and_not_pooled():
    data = patients().assign(arm="north")
    slope = verbs.validate(data, Y, "p")["calibration_slope"]
    for alone in (
        pg.meta_analyse([slope.value], [slope.se], measure="calibration_slope"),
        verbs.validate_cohorts(data, Y, "p")["calibration_slope"],
    ):
        assert (alone.value, alone.se) == pytest.approx((slope.value, slope.se))
        assert (alone.tau2, alone.i2, alone.prediction_interval) == (None, None, None)
        assert "Not pooled" in alone.note


def test_no_heterogeneity_gives_no_false_precision():
    pooled = pg.meta_analyse([0.90, 0.91, 0.92], [0.1] * 3, measure="calibration_slope")
    assert (pooled.tau2, pooled.i2) == (0, 0)
    assert [pooled.value, pooled.lower, pooled.upper] == shown([0.91, 0.6616, 1.1584])
    with refused("cohort 2", "standard error is 0"):
        pg.meta_analyse([0.90, 0.91, 0.92], [0.1, 0, 0.1], measure="calibration_slope")


@pytest.mark.parametrize("measure", ["auc", "harrell_c", "uno_c"])
def test_c_is_pooled_on_the_logit_scale(measure):
    pooled = pg.meta_analyse([0.95, 0.8, 0.98, 0.7], [0.02, 0.04, 0.01, 0.05], measure=measure)
    assert [pooled.value, pooled.lower, pooled.upper] == shown([0.9016, 0.4995, 0.9883])
    assert pooled.tau2 == pytest.approx(1.787, abs=5e-4)
    with refused("cohort south"):
        pg.meta_analyse({"north": 0.7, "south": 1}, [0.1, 0.1], measure=measure)


def by_cohort(data, outcome):
    measures = ["auc", "oe_ratio"]
    return (
        pg.validate_cohorts(data, outcome, "p", cohort="site", measures=measures),
        pg.validate(data, outcome, "p", by="site", measures=measures),
    )


def three_sites():
    return pd.concat([patients(seed).assign(site=name) for seed, name in enumerate("abc")])


@each("outcome", EVENTS)
def test_a_c_of_one_is_left_out_alone(outcome):
    data = three_sites()
    had_event = data.y == 1 if outcome is Y else (data.event == 1) & (data.time <= 5)
    data["p"] = data.p.where(data.site != "c", 0.2 + 0.6 * had_event)
    pooled, subgroups = by_cohort(data, outcome)
    for result in (pooled, subgroups):
        assert result["auc", "c"].value is None and "1" in result["auc", "c"].note
        assert result["oe_ratio", "c"].value > 0
    assert pooled["auc"].value == by_cohort(data[data.site != "c"], outcome)[0]["auc"].value


@each("outcome", EVENTS[1:])
def test_a_cohort_followed_for_less_than_the_horizon_is_left_out_alone(outcome):
    data = three_sites()
    data["time"] = data.time.where(data.site != "c", data.time / 2)
    pooled, subgroups = by_cohort(data, outcome)
    for result in (pooled, subgroups):
        assert result["auc", "c"].value is None and "horizon" in result["auc", "c"].note
    assert pooled["auc"].value == by_cohort(data[data.site != "c"], outcome)[0]["auc"].value
