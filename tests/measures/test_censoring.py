"""Censoring that depends on the patient: against R, the jackknife and uncensored follow-up."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from r_answers import cases, rows

import prognos as pg
from prognos.data.observed import Observed, follow_up_order
from prognos.measures.catalogue import MEASURES
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored

BY_FIVE = pg.TimeToEvent("time", "status", horizon=5)
ON_RISK = "Cox model on the predicted risk"


def patients(size, ratio, seed=1):
    """True risks. The hazard of censoring rises by `ratio` with each SD of x."""
    generator = np.random.default_rng(seed)
    x = generator.normal(size=size).clip(-3, 3)
    hazard = 0.06 * np.exp(x)
    event, lost = generator.exponential(size=(2, size)) / [hazard, 0.1 * ratio**x]
    seen = {"time": np.minimum(event, lost), "status": (event <= lost).astype(int)}
    return pd.DataFrame(seen | {"x": x, "risk": -np.expm1(-5 * hazard), "event": event})


@pytest.mark.parametrize("name", sorted(cases("censoring").keys() - {"integrated_brier"}))
def test_formulas_meet_risk_regression(name):
    case = cases("censoring")[name]
    inputs, expected, tolerance = case["inputs"], case["expected"], case["tolerance"]
    censoring = inputs.get("censoring_predictors", "independent")
    if "censoring_strata" in inputs:
        censoring = f"strata({inputs['censoring_strata']})"
    declared = {"competing_values": [2] if "competing" in name else [], "follow_up": "all"}
    measures = {"auc": "auc", "brier": "brier", "scaled_brier": "ipa"}
    for place, horizon in enumerate(inputs["horizons"]):
        outcome = pg.TimeToEvent("time", "status", horizon, censoring=censoring, **declared)
        result = pg.validate(rows(case), outcome, f"p_{horizon}", measures=list(measures))
        for measure, in_r in measures.items():
            value = pytest.approx(expected[in_r][place], rel=tolerance["rel"], abs=tolerance["abs"])
            assert result[measure].value == value
        for measure in ("auc", "brier"):
            se = pytest.approx(expected[f"{measure}_se"][place], rel=tolerance["se_rel"])
            assert result[measure].se == se


def test_figures_are_those_without_censoring():
    data = patients(60_000, 2)
    within = {"auc": 0.005, "uno_c": 0.005, "oe_ratio": 0.015, "net_benefit": 0.004, "ici": 0.006}
    options = {"measures": list(within), "resamples": 0, "thresholds": [0.3]}
    right = pg.validate(data.assign(time=data.event, status=1), BY_FIVE, "risk", **options)
    result = pg.validate(data, BY_FIVE, "risk", **options)
    for measure, margin in within.items():
        assert result[measure].value == pytest.approx(right[measure].value, abs=margin), measure
    assert f"Censoring: {ON_RISK}" in repr(result)
    plain = pg.validate(data, replace(BY_FIVE, censoring="independent"), "risk", **options)
    assert plain["oe_ratio"].value < 0.92


@pytest.mark.parametrize("name", ["auc", "brier", "scaled_brier", "uno_c"])
def test_influence_is_the_effect_of_refitting_without_a_patient(name):
    data = patients(2000, 1.7)
    data = data.iloc[follow_up_order(data.time.to_numpy(), data.status.to_numpy())]
    observed = Observed.followed(data.time, data.status, 5)
    observed = replace(observed, censoring_predictors=data[["x"]].to_numpy())
    predictions = Predictions(kind="survival", risk=data.risk.to_numpy())
    value, influence = MEASURES[name].influence(Scored(observed, predictions))
    for patient in range(0, 2000, 100):
        others = np.delete(np.arange(2000), patient)
        without = MEASURES[name].value(Scored(observed.take(others), predictions.take(others)))
        effect = pytest.approx(influence[patient], abs=0.05 * influence.std(), rel=0.05)
        assert value - without[0] == effect


def test_independent_censoring_keeps_kaplan_meier():
    data = patients(2000, 1)
    auto, plain = (
        pg.validate(data, replace(BY_FIVE, censoring=censoring), "risk", resamples=0)
        for censoring in ("auto", "independent")
    )
    assert auto.estimates == plain.estimates
    assert auto.facts["censoring"] == "independent, by Kaplan-Meier"


def test_every_verb_shares_the_model_of_censoring():
    data = patients(3000, 2).assign(flat=0.3)
    right = pg.validate(data, BY_FIVE, "risk", measures=["oe_ratio", "brier"])
    compared = pg.compare(data, BY_FIVE, "flat", "risk", measures=["brier", "nri_continuous"])
    assert compared["brier", "risk"].value == pytest.approx(right["brier"].value)
    options = {"measures": ["oe_ratio"], "validation": pg.Bootstrap(20), "jobs": 1}
    developed = pg.develop(data, BY_FIVE, pg.Cox("x"), **options)
    assert developed["oe_ratio"].value == pytest.approx(1, abs=0.03)
    incomplete = data.assign(x=data.x.mask(data.index % 20 == 0))
    imputing = {"measures": ["oe_ratio"], "missing": pg.Impute(m=2), "jobs": 1}
    imputed = pg.validate(incomplete, BY_FIVE, developed.model, **imputing)
    for result in (compared, developed, imputed):
        assert result.facts["censoring"] == ON_RISK


def test_cohorts_say_which_are_weighted_by_a_model():
    cohorts = {"sick leave": patients(3000, 2), "random": patients(2000, 1)}
    result = pg.validate_cohorts(cohorts, BY_FIVE, "risk", measures=["oe_ratio"])
    [note] = [note for note in result.notes if ON_RISK in note]
    assert "sick leave" in note and "random" not in note
    assert result["oe_ratio"].value == pytest.approx(1, abs=0.05)


def test_a_tree_is_fitted_with_the_model_of_censoring():
    data = patients(10_000, 2)
    tree = pg.develop(data, BY_FIVE, pg.Tree("x"), validation=None, measures=["auc"])
    high = data[data.x > 1]
    assert tree.model.predict(high).mean() == pytest.approx(high.risk.mean(), abs=0.06)
    assert tree.facts["censoring"] == "Cox model on the predictors"


def test_a_stratum_without_follow_up_leaves_figures_undefined():
    data = patients(500, 1).assign(centre=lambda frame: (frame.time < 2) & (frame.status == 0))
    result = pg.validate(data, replace(BY_FIVE, censoring="strata(centre)"), "risk", resamples=0)
    assert result["auc"].value is None
    assert "In a stratum of the censoring model" in result["auc"].note


def test_the_outcome_cannot_explain_its_own_censoring():
    with pytest.raises(pg.PrognosError, match="which is the outcome"):
        pg.validate(patients(100, 1), replace(BY_FIVE, censoring="time"), "risk")


def with_half_of_x_missing(data):
    return data.assign(x=data.x.mask(data.index % 2 == 0))


IMPUTING = {"measures": ["oe_ratio"], "missing": pg.Impute(m=4), "jobs": 1}


def test_each_imputation_of_an_update_has_its_own_weights():
    data = patients(20_000, 2)
    model = pg.develop(data, BY_FIVE, pg.Cox("x"), validation=None, measures=["auc"]).model
    updated = pg.update(with_half_of_x_missing(data), BY_FIVE, model, validation=None, **IMPUTING)
    assert updated["oe_ratio"].value == pytest.approx(1, abs=0.015)


def test_compatible_imputation_learns_from_who_dropped_out():
    data = patients(20_000, 2.5)
    recipe = pg.Cox("rcs(x, 3)")
    model = pg.develop(data, BY_FIVE, recipe, validation=None, measures=["auc"]).model
    complete = pg.validate(data, BY_FIVE, model, measures=["oe_ratio"])
    imputed = pg.validate(with_half_of_x_missing(data), BY_FIVE, model, **IMPUTING)
    assert imputed["oe_ratio"].value == pytest.approx(complete["oe_ratio"].value, abs=0.025)
    assert "a Cox model of censoring" in " ".join(imputed.methods)


def test_follow_up_that_ends_at_the_horizon_is_not_censoring():
    event = (data := patients(600, 1)).event
    trial = data.assign(time=event.clip(upper=5), status=1 * (event <= 5))
    options = {"measures": ["calibration_slope"], "validation": pg.Bootstrap(200), "jobs": 1}
    developed = pg.develop(trial, BY_FIVE, pg.Cox("x"), **options)
    uncensored = pg.develop(data.assign(time=event, status=1), BY_FIVE, pg.Cox("x"), **options)
    for result in (developed, uncensored):
        slope = result["calibration_slope"]
        assert slope.value == pytest.approx(result.apparent["calibration_slope"].value, abs=0.03)
        assert not slope.note
