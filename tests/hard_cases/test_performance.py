"""Measures of performance."""

import every_verb as verbs
import numpy as np
import pandas as pd
import pytest
from every_verb import BY_FIVE, EVENTS, Y, each, outcomes_for, patients, refused, shown

import prognos as pg


def validate(data, outcome, risks, **options):
    return pg.validate(data, outcome, risks, resamples=0, **options)


def test_no_flipping(ten_binary, ten_followed):
    result = validate(ten_binary, Y, "p")
    assert [result["auc"].value, result["brier"].value] == shown([0.8, 0.172])
    assert "5 events and 5 non-events" in result.notes[0] and result.facts["setting"] == "external"
    assert validate(ten_binary, Y, 1 - ten_binary.p)["auc"].value == shown(0.2)
    to_the_end = pg.TimeToEvent("time", "event", horizon=8)
    assert validate(ten_followed, to_the_end, "r")["harrell_c"].value == shown(0.8276)


@each("outcome", EVENTS)
def test_no_verb_flips(outcome):
    data = patients().assign(reverse=lambda data: 1 - data.p)
    auc = validate(data, outcome, "p", measures="auc")["auc"].value
    compared = pg.compare(data, outcome, "p", "reverse", measures="delta_auc")
    assert auc > 0.5 and compared["delta_auc"].value == pytest.approx(1 - 2 * auc)
    pooled = pg.validate_cohorts(data, outcome, "p", "reverse", cohort="arm", measures="auc")
    assert pooled["auc", "reverse"].value == pytest.approx(1 - pooled["auc", "p"].value)


@each("verb", [one for one in verbs.READING_OUTCOMES if one is not verbs.impute])
def test_no_verb_works_without_events(verb):
    data = patients().assign(y=0, event=0, cause=lambda data: data.cause.replace(1, 0))
    for outcome in outcomes_for(verb, EVENTS):
        with pytest.raises(pg.PrognosError, match="event"):
            verb(data, outcome)


def test_percent_risks(ten_binary):
    data = ten_binary.assign(p=100 * ten_binary.p)
    with refused("'p'", "10 to 90", "percent=True"):
        validate(data, Y, "p")
    assert validate(data, Y, "p", percent=True)["brier"].value == shown(0.172)


@each("verb", verbs.SCORING)
def test_no_verb_guesses_the_unit_of_a_risk(verb):
    for outcome in outcomes_for(verb, EVENTS):
        with refused("'p'", "percent=True"):
            verb(patients().assign(p=lambda data: 100 * data.p), outcome, "p")


def test_percent_and_plain_risks_do_not_mix():
    data = patients()
    in_percent = data.assign(p=100 * data.p)
    with refused("'q'", "declared as percent"):
        pg.compare(in_percent, Y, "p", "q", percent=True)
    with refused("south", "declared as percent"):
        pg.validate_cohorts({"north": in_percent, "south": data}, Y, "p", percent=True)
    rare = {"y": np.arange(200) == 199, "p": np.linspace(0.1, 0.9, 200)}
    assert validate(rare, Y, "p", percent=True, measures="oe_ratio")["oe_ratio"].value == shown(1)


@pytest.mark.parametrize("option", ["thresholds", "cuts"])
def test_the_unit_of_a_threshold_is_not_guessed(option):
    calls = [(pg.validate, "p"), (pg.develop, pg.Logistic("x")), (pg.update, "p")]
    for verb, *given in [*calls, (pg.compare, "p", "q")]:
        with refused(option, "20", "0.2"):
            verb(patients(), Y, *given, **{option: [20]})


def test_a_risk_of_exactly_zero(ten_binary):
    ten_binary.loc[2, "p"] = 0
    result = pg.validate(ten_binary, Y, "p")
    found = [result[name].value for name in ("auc", "brier", "oe_ratio")]
    assert found == shown([0.72, 0.223, 1.1111]) and result.facts["patients"] == 10
    for name in ("calibration_slope", "calibration_in_the_large", "joint_intercept", "u_test"):
        assert result[name].value is None and "row 3" in result[name].note


@each("outcome", EVENTS)
@pytest.mark.parametrize("risk", [0, 1])
def test_no_verb_clips_a_risk(outcome, risk):
    data = patients()
    data.loc[7, "p"] = risk
    for slope in (
        verbs.validate(data, outcome, "p")["calibration_slope"],
        validate(data, outcome, "p", by="arm", **verbs.BRIEF)["calibration_slope", 1],
        verbs.compare(data, outcome, "p")["calibration_slope", "p"],
        verbs.validate_cohorts(data, outcome, "p")["calibration_slope", 1],
    ):
        assert slope.value is None and "row 8" in slope.note
    with refused("row 8"):
        verbs.update(data, outcome, "p")
    with refused("row 8"):
        pg.compare(data, outcome, "q", "p", recalibrate=True)


def test_two_intercepts(ten_binary):
    result = validate(ten_binary, Y, ten_binary.p / 2)
    large = result["calibration_in_the_large"]
    assert [large.value, large.se] == shown([1.2931, 0.6768])
    found = [result[name].value for name in ("calibration_slope", "oe_ratio", "joint_intercept")]
    assert found == shown([1.9540, 2.0833, 2.4785])


def test_one_risk_for_all(ten_binary):
    result = validate(ten_binary.assign(p=0.3), Y, "p")
    found = [result[name].value for name in ("calibration_in_the_large", "auc", "ici")]
    assert found == shown([0.8473, 0.5, 0.2])
    assert result["calibration_slope"].value is None
    for outcome in (*EVENTS, verbs.LEVEL):
        slope = verbs.compare(patients().assign(p=0.3), outcome, "p")["calibration_slope", "p"]
        assert slope.value is None and "same prediction" in slope.note


@pytest.mark.parametrize("order", range(3))
def test_tied_deciles(order):
    y = np.repeat([1, 0] * 3, [8, 42, 5, 25, 12, 8])
    data = pd.DataFrame({"y": y, "p": np.repeat([0.1, 0.2, 0.5], [50, 30, 20]), "time": 5})
    data = data.sample(frac=1, random_state=order)
    for outcome, name in [
        (Y, "hosmer_lemeshow"),
        (pg.TimeToEvent("time", "y", 5), "nam_dagostino"),
    ]:
        result = validate(data, outcome, "p", risk_groups=10, measures=name)
        test = result[name]
        assert (test.value, test.df, round(test.p, 3)) == (shown(3.0083), 3, 0.390)
        assert list(result.table("calibration_groups").patients) == [50, 30, 20]
        assert any("3 risk groups, not 10" in note for note in result.notes)


def test_a_risk_on_the_threshold_is_treated(ten_binary):
    def benefit(thresholds):
        return validate(ten_binary, Y, "p", thresholds=thresholds, measures="net_benefit")

    assert benefit(0.3)["net_benefit"].value == shown(0.3714)
    curve = benefit(np.arange(0.1, 1, 0.1)).table("net_benefit").set_index("threshold")
    assert curve.net_benefit[0.3] == shown(0.3714)
    assert benefit([0.95])["net_benefit"].value == 0
    with refused("below 1, not 1"):
        benefit([1])


def test_a_risk_on_a_cut_is_high_and_an_unchanged_one_stays(ten_binary):
    data = ten_binary.assign(new=[0.1, 0.1, 0.5, 0.4, 0.5, 0.4, 0.3, 0.9, 0.7, 0.9], time=5)
    for outcome in (Y, pg.TimeToEvent("time", "y", horizon=5)):
        result = pg.compare(data, outcome, "p", "new", cuts=[0.5])
        found = [result[m].value for m in ("nri_events", "nri_nonevents", "nri_continuous", "idi")]
        assert found == shown([0.2, 0, 0.4, 0.12])


@each("outcome", [Y, BY_FIVE])
@pytest.mark.parametrize("drift", [lambda p: 1 - (1 - p), lambda p: p.astype("float32")])
def test_rounding_moves_no_risk_across_a_cut(outcome, drift):
    exact = patients().round({"p": 1}).query("0 < p < 1")
    data, cuts = exact.assign(drifted=drift(exact.p)), np.arange(0.2, 0.85, 0.1)
    one, other = (validate(data, outcome, p, cuts=cuts, thresholds=cuts) for p in ("p", "drifted"))
    for name, column in [("strata", "patients"), ("net_benefit", "net_benefit")]:
        pd.testing.assert_series_equal(one.table(name)[column], other.table(name)[column])
    moved = pg.compare(data, outcome, "p", "drifted", cuts=cuts, measures=["nri", "nri_continuous"])
    assert moved["nri"].value == moved["nri_continuous"].value == 0
