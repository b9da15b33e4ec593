"""Repeated measurements, stacked at landmarks."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from r_answers import cases, near, rows

import prognos as pg
from prognos.cli.app import main

STACK, MODEL = cases("landmark")["landmark_stack"], cases("landmark")["landmark_supermodel"]
OUTCOME = pg.TimeToEvent("time", "status", 1096, censoring="independent")
TIMES, TERMS = STACK["inputs"]["landmarks"], "age + log_bili + albumin + log_chol"
BRIEF = {"measures": ["auc", "brier"], "missing": "complete_cases", "jobs": 1}
VISITS = pd.DataFrame(
    {"id": [1, 1, 2], "at": [0, 2, 0], "x": [1, 2, 3], "time": [4, 4, 9], "status": [1, 1, 0]}
)


@cache
def stack():
    return pg.landmarks(rows(STACK), OUTCOME, id="id", at="day", times=TIMES)


def test_the_stack_matches_r():
    expected, kept = STACK["expected"], stack().dropna(subset=STACK["inputs"]["carried"])
    by_landmark = kept.groupby("landmark")
    assert stack().groupby("landmark").size().tolist() == expected["at_risk"]
    assert by_landmark.size().tolist() == expected["kept"]
    assert by_landmark["status"].sum().tolist() == expected["events"]
    assert by_landmark["time"].sum().tolist() == expected["follow_up"]
    for name, means in expected["means"].items():
        assert by_landmark[name].mean().tolist() == near(STACK, means)
    for name, values in expected["last_landmark_first10"].items():
        assert by_landmark.get_group(TIMES[-1])[name][:10].tolist() == near(STACK, values)


def test_the_model_matches_r_at_each_landmark():
    recipe, expected = pg.Cox(f"{TERMS} + strata(landmark)"), MODEL["expected"]
    result = pg.develop(stack(), OUTCOME, recipe, validation=None, **BRIEF)
    table = result.table("coefficients").set_index("term").loc[list(expected["coef"])]
    assert table["coefficient"].to_dict() == near(MODEL, expected["coef"])
    assert table["se"].to_dict() == pytest.approx(expected["se"], rel=0.05)  # R's is uncorrected
    for own in expected["landmarks"]:
        for measure in ("auc", "brier"):
            assert result[measure, own["landmark"]].value == near(MODEL, own[measure])
        patients = stack().query(f"landmark == {own['landmark']} and id in {own['id_first10']}")
        assert result.model.predict(patients).tolist() == near(MODEL, own["risk_first10"])


def test_a_shared_file_needs_the_rows_of_five_patients():
    result = pg.develop(stack(), OUTCOME, pg.Cox(TERMS), validation=None, **BRIEF)
    cohorts = pg.validate_cohorts(
        stack().assign(half=stack()["id"] % 2), OUTCOME, result.model, cohort="half", **BRIEF
    )
    rows_of_four = 4 * len(TIMES)
    assert result.model.shared().provenance.shared_for == (rows_of_four + 1, 1)
    for own in (result, cohorts):
        assert own.shared().shared().facts["shared_for"] == [rows_of_four + 1, 1]


def test_nothing_after_a_landmark_reaches_it():
    visits = rows(STACK)
    changed = visits.assign(albumin=visits["albumin"].mask(visits["day"] > 365, 99))
    shuffled = changed.sample(frac=1, random_state=0)
    again = pg.landmarks(shuffled, OUTCOME, id="id", at="day", times=365).sort_values("id")
    assert again["albumin"].tolist() == stack().query("landmark == 365")["albumin"].tolist()


def test_a_learner_cannot_recognise_a_patient_at_another_landmark():
    """Noise that is constant within a patient predicts well only if folds split patients."""
    noise = np.random.default_rng(0).normal(size=400)
    table = stack().assign(noise=noise[stack()["id"]]).query("landmark > 0")
    from sklearn.ensemble import ExtraTreesClassifier

    recipe = pg.Learner(ExtraTreesClassifier(5), "noise")
    options = BRIEF | {"validation": pg.CrossValidation(3, 1)}
    by_patient = pg.develop(table, OUTCOME, recipe, **options)
    by_row = pg.develop(table, OUTCOME, recipe, cluster=False, **options)
    assert by_patient["auc"].value < 0.6 < by_row["auc"].value
    assert by_patient["auc", 730].value < 0.6 < by_row["auc", 730].value


def test_dates_give_the_same_rows_as_times():
    visits = rows(STACK)
    began = pd.Timestamp("2001-01-01") + pd.to_timedelta(visits["id"], unit="D")
    seen = began + pd.to_timedelta(visits["time"], unit="D")
    dated = visits.drop(columns=["time", "status"]).assign(
        began=began,
        visit=began + pd.to_timedelta(visits["day"], unit="D"),
        seen=seen,
        died=seen.where(visits["status"] == 1),
    )
    outcome = pg.TimeToEvent.from_dates(
        "began", "died", last_seen="seen", horizon=1096, unit="days", censoring="independent"
    )
    table = pg.landmarks(dated, outcome, id="id", at="visit", times=TIMES)
    model = pg.Equation.cox("log_bili", baseline_survival={1096: 0.9}, centre=0)
    by_dates = pg.validate(table, outcome, model, **BRIEF).table("by_landmark")
    by_times = pg.validate(stack(), OUTCOME, model, **BRIEF).table("by_landmark")
    pd.testing.assert_frame_equal(by_dates, by_times)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"time": [4, 2, 9]}, {}, "'time' is 2 in row 2.*not from the visit"),
        ({"at": [0, 0, 0]}, {}, "'x' is 2 in row 2.*one visit"),
        ({"at": [0, None, 0]}, {}, "'at'.*row 2"),
        ({}, {"times": [9]}, "landmark 9, at which no one"),
        ({}, {"window": 2}, "past the landmarks' window"),
    ],
)
def test_bad_input_is_refused(changes, options, message):
    outcome, options = pg.TimeToEvent("time", "status", 3), {"times": [0]} | options
    with pytest.raises(pg.PrognosError, match=message):
        pg.landmarks(VISITS.assign(**changes), outcome, id="id", at="at", **options)


def test_the_command_reports_each_landmark_and_horizon(tmp_path):
    rows(STACK).to_csv(visits := tmp_path / "visits.csv", index=False)
    flags = "--time time --status status --horizon 365 1096 --id id --visit-time day "
    flags += "--landmarks 0 730 --formula log_bili --validation none --measures auc --out"
    assert main(["develop", str(visits), *flags.split(), str(tmp_path / "out")]) == 0
    [result] = pg.load_results(tmp_path / "out/results.json")
    assert 0.7 < result.at(365, landmark=730)["auc"].value != result.at(landmark=730)["auc"].value
    assert result.table("landmarks")["at_risk"].tolist() == [312, 278]
    page = (tmp_path / "out/report.html").read_text()
    for text in ("stacked at landmarks", "Performance by landmark", "Flow of participants"):
        assert text in page
