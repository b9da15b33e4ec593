"""The catalogue against its sources, worked by hand."""

import numpy as np
import pandas as pd
import pytest
from catalogue_patients import FORMULAS, PATIENTS
from scipy.special import logit, ndtr

import prognos as pg
from prognos.models.catalogue import list_models
from prognos.models.printing import describe_model

FLAGS = [
    "parous",
    "mother_pe",
    "chronic_hypertension",
    "diabetes",
    "lupus_aps",
    "ivf",
    "papp_a_low",
]
PLAIN = {
    **dict.fromkeys(FLAGS, 0),
    **dict.fromkeys(["previous_pe", "previous_gestation", "interval"]),
    **{"age": 30, "height": 164, "weight": 69, "bmi": 25, "ethnicity": "white"},
    **{"map": 90, "papp_a_mom": 1},
}
AFTER_PE = {"parous": 1, "previous_pe": 1, "previous_gestation": 34}
AFTER_NO_PE = {"parous": 1, "previous_pe": 0, "previous_gestation": 40, "interval": 4}
AT_RISK = {
    **dict.fromkeys(FLAGS, 1),
    **AFTER_PE,
    **{"bmi": 30, "ethnicity": "black", "papp_a_mom": np.e},
}


@pytest.mark.parametrize(
    ("name", "woman", "expected"),
    [
        ("plasencia2007a", AT_RISK, -6.253 + 1.432 + 0.084 * 30 + 0.81 + 1.049),
        ("plasencia2007a", AFTER_NO_PE | {"ethnicity": "mixed"}, -6.253 + 1.465 + 2.1 - 1.539),
        ("poon2008", AT_RISK, -6.311 + 1.299 + 0.092 * 30 + 0.855 + 0.933),
        ("Poon 2008", AFTER_NO_PE, -6.311 + 0.092 * 25 - 1.481),
        ("baschat2014a", AT_RISK, -8.72 + 0.341 + 0.635 + 0.064 * 90 - 0.186),
        ("baschat2014a", {}, -8.72 + 0.157 + 0.064 * 90),
        ("goetzinger2010", AT_RISK, -3.25 + 0.51 + 0.93 + 0.94 + 0.97 + 0.61),
        ("goetzinger2010", {}, -3.25),
    ],
)
def test_logistic_models_of_pre_eclampsia(name, woman, expected):
    assert logit(pg.load_model(name).predict(PLAIN | woman)[0]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("woman", "shift"),
    [
        ({}, 0),
        ({"age": 45, "height": 174, "ethnicity": "black"}, -2.06886 + 1.1711 - 2.6786),
        ({"ethnicity": "south_asian", "lupus_aps": 1, "ivf": 1}, -1.129 - 3.0519 - 1.6327),
        ({"weight": 79, "mother_pe": 1, "diabetes": 1}, -0.694096 - 1.7154 - 3.3899),
        ({"chronic_hypertension": 1, "diabetes": 1}, -7.2897),
        ({"chronic_hypertension": 1, "diabetes": 1, "weight": 169}, -6.94096 - 3.3899),
        (AFTER_PE, -8.1667 + 2.71988),
        (AFTER_NO_PE, -4.335 - 4.15137651 / 4 + 9.21473572 / 2 + 0.01549673 * 256),
    ],
)
def test_wright_before_34_weeks(woman, shift):
    risk = pg.load_model("wright2015b").predict(PLAIN | woman)[0]
    assert risk == pytest.approx(ndtr((34 - 54.3637 - shift) / 6.8833), rel=1e-9)


def test_wright_of_any_onset_needs_its_week():
    woman = PLAIN | {"chronic_hypertension": "Yes"}
    assert pg.load_model("wright2015a@37").predict(woman)[0] == pytest.approx(0.07166, abs=5e-6)
    with pytest.raises(pg.PrognosError, match="Wright 2015a needs a horizon"):
        pg.load_model("wright2015a").predict(woman)


@pytest.mark.parametrize(
    ("woman", "message"),
    [({"ivf": 2}, "'ivf' is '2'"), ({"ethnicity": "Black"}, "'Black'"), ({"parous": 1}, "missing")],
)
def test_inputs_are_checked(woman, message):
    with pytest.raises(pg.PrognosError, match=message):
        pg.load_model("wright2015b").predict(PLAIN | woman)


@pytest.mark.parametrize(
    ("woman", "message"),
    [
        ({"height": 1.64}, "'height' is 1.64 in row 2, but can only be 80 to 250 cm"),
        (AFTER_NO_PE | {"previous_gestation": 280}, "is 280 in row 2, .* 15 to 50 weeks"),
    ],
)
def test_a_value_in_another_unit_is_refused(woman, message):
    women = pd.DataFrame([PLAIN, PLAIN | woman] * 2).assign(pe=[0, 0, 1, 1], site=list("aaaa"))
    model, outcome = pg.load_model("wright2015b"), pg.Binary("pe")
    with pytest.raises(pg.PrognosError, match=message):
        model.predict(women)
    for verb in (pg.validate, pg.update):
        with pytest.raises(pg.PrognosError, match=message):
            verb(women, outcome, model)
    with pytest.raises(pg.PrognosError, match=message):
        pg.validate_cohorts(women, outcome, model, cohort="site")


def test_possible_values_are_those_after_mapping_and_where_they_apply():
    model = pg.load_model("wright2015b")
    metres = model.with_columns({"height": "height * 100"})
    woman = PLAIN | {"height": 1.64, "previous_gestation": 0}
    assert metres.predict(woman)[0] == pytest.approx(model.predict(PLAIN)[0])
    with pytest.raises(pg.PrognosError, match=r"from height \* 100\) is 16400"):
        metres.predict(PLAIN)


def test_a_horizon_in_days_is_refused():
    with pytest.raises(pg.PrognosError, match="259, but for this model it can only be 15 to 50"):
        pg.load_model("wright2015a").predict(PLAIN, horizon=259)


def test_every_input_of_the_catalogue_is_checked():
    for name in list_models()["model"]:
        model = pg.load_model(name)
        for field in map(model.input, model.predictors):
            assert field.possible or (field.levels and not field.open_levels), (name, field.name)


def test_a_nulliparous_cohort_needs_no_columns_on_earlier_pregnancies():
    model = pg.load_model("wright2015b")
    women = {name: value for name, value in PLAIN.items() if value is not None and name != "parous"}
    assert model.with_columns({"parous": 0}).predict(women)[0] == model.predict(PLAIN)[0]


def test_a_slip_in_a_mapping_is_not_taken_for_no():
    model = pg.load_model("poon2008").with_columns({"mother_pe": "history == 'mother'"})
    with pytest.raises(pg.PrognosError, match="'history' is 'Mother'"):
        model.predict(PLAIN | {"history": "Mother"})


def test_rea_icu_risks_points_and_classes():
    signs = {  # without the point, with it, the coefficient and the points
        "male": (0, 1, 0.39, 1),
        "age": (80, 79, 0.57, 1),
        "comorbidity": (0, 1, 0.45, 1),
        "respiratory_rate": (29, 30, 0.53, 1),
        "pulse": (124, 125, 0.55, 1),
        "white_cells": (3, 20, 0.54, 1),
        "urea": (10.9, 11, 0.94, 2),
        "spo2": (90, 89, 0.85, 2),
        "ph": (7.35, 7.34, 0.91, 2),
        "multilobar_or_effusion": (0, 1, 0.79, 2),
        "sodium": (130, 129, 1.06, 3),
    }
    patients = pd.DataFrame(  # patient n has the first n signs
        {
            name: [sign[n > place] for n in range(12)]
            for place, (name, sign) in enumerate(signs.items())
        }
    ).assign(pao2=[60] * 8 + [None] * 4)
    table = pg.load_model("REA-ICU").predict_table(patients)
    betas, points = np.cumsum([(0, 0), *(sign[2:] for sign in signs.values())], axis=0).T
    assert logit(table["risk"].to_numpy()) == pytest.approx(betas - 5.29)
    assert table["points"].tolist() == points.tolist()
    assert table["risk_class"].tolist() == ["I"] * 4 + ["II"] * 3 + ["III"] + ["IV"] * 4


def test_every_model_is_described_and_saves(tmp_path):
    assert len(list_models()) == 7 + len(PATIENTS)
    for name in list_models()["model"]:
        model = pg.load_model(name)
        assert all(model.input(column).label for column in model.predictors)
        assert "Source: " in describe_model(model)
        model.save(tmp_path / "model.json")
        assert pg.load_model(tmp_path / "model.json") == model


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(pg.PrognosError, match="Did you mean 'poon2008'"):
        pg.load_model("poon2009")


@pytest.mark.parametrize("name", PATIENTS)
def test_other_implementations_agree(name):
    model = pg.load_model(name)
    assert set(model.predictors) == set(PATIENTS[name][0]["inputs"])
    for patient in PATIENTS[name]:
        [found] = model.predict_table(patient["inputs"], patient.get("horizon")).to_dict("records")
        found = {key: found[key.replace("class", "risk_class")] for key in patient["expected"]}
        assert found == pytest.approx(patient["expected"], abs=patient["tolerance"])


@pytest.mark.parametrize(
    "text", ["bmi(weight, height)", "egfr_ckd_epi2021(creatinine, age, sex == 'female')"]
)
def test_clinical_formulas(text):
    patients = FORMULAS[text.partition("(")[0]]
    table = pg.prepare(pd.DataFrame([own["inputs"] for own in patients]), columns={"value": text})
    expected = [patient["expected"]["value"] for patient in patients]
    assert table["value"].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bmi(70, metres)", "height in cm, from 20 to 280, but 'metres' is 1.7 in row 1"),
        ("egfr_ckd_epi2021(micromolar, 60, 1)", "creatinine in mg/dL.*'micromolar' is 90"),
        ("egfr_ckd_epi2021(1, 60, sex)", "must say who is female"),
    ],
)
def test_a_clinical_formula_assumes_no_unit_or_code(text, message):
    with pytest.raises(pg.PrognosError, match=message):
        pg.prepare({"metres": [1.7], "micromolar": [90], "sex": [1]}, columns={"value": text})


@pytest.mark.parametrize(
    ("name", "given", "limit"),
    [("interval", 0, 0.25), ("interval", 25, 15), ("previous_gestation", 20, 24), ("age", 60, 55)],
)
def test_wright_truncates_its_inputs(name, given, limit):
    women = pd.DataFrame([PLAIN | AFTER_NO_PE | {name: value} for value in (given, limit)])
    table = pg.load_model("wright2015a@37").predict_table(women)
    assert table["risk"][0] == table["risk"][1]
    assert table["outside_range"].tolist() == [True, False]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("Atrial fibrillation bleed", ["has-bled"]),
        ("covid mortality", ["isaric4c"]),
        ("CHA₂DS₂-VASc", ["cha2ds2-vasc"]),
        ("gout", []),
    ],
)
def test_searching(words, expected):
    assert list_models(words)["model"].tolist() == expected


def test_the_models_that_a_table_has_the_inputs_for():
    patient = PATIENTS["framingham2008-bmi"][0]["inputs"]
    table = pd.DataFrame([patient]).rename(columns={"age": "Age (years)", "systolic_bp": "SBP"})
    table = table.drop(columns="bmi").assign(weight=90, Height=200)
    first, second = list_models("cardiovascular", table).to_dict("records")[:2]
    assert (first["model"], first["lacks"]) == ("framingham2008-bmi", "")
    assert second["lacks"] == "total_cholesterol, hdl_cholesterol"
    model = pg.load_model(first["model"])
    mapped = model.with_columns(first["columns"], known=list(table))
    assert mapped.predict(table)[0] == pytest.approx(model.predict(patient)[0])
