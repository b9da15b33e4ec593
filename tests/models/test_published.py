"""Entering published models, from text, tables and hand-written files."""

from ast import literal_eval

import numpy as np
import pandas as pd
import pytest
import r_answers

import prognos as pg
from prognos import Equation, PrognosError

FITS = r_answers.cases("fits")
COX = "0.05*age + 0.7*smoker"
SMOKER = {"age": [70], "smoker": [1]}
KNOTS = {"x": [5, 20, 35]}


def risk(model, horizon=None, **patient):
    return model.predict(patient, horizon).iloc[0]


def expit(value):
    return pytest.approx(1 / (1 + np.exp(-value)))


@pytest.mark.parametrize(
    "printed",
    [
        "-6.25 + 0.084*bmi - 1.5*(sex == 'male') + 0.1*log(crp)",
        "logit(p) = −6·25 + 0·084 × bmi\n – 1.5 [sex = “male”] + 0.1 ln(crp)",
        "LP = bmi*0.084 - (6.25 + 1.5*(sex == 'male')) + log(crp)/10",
        {"(Intercept)": -6.25, "bmi": 0.084, "sex=male": "−1.5", "sex=female": 0, "log(crp)": 0.1},
        pd.DataFrame(
            {"Term": ["_cons", "bmi", "sex=male", "ln(crp)"], "beta": [-6.25, 0.084, -1.5, 0.1]}
        ),
    ],
)
def test_one_logistic_model_however_it_is_printed(printed):
    model = Equation.logistic(printed)
    assert risk(model, bmi=30, sex="male", crp=np.e) == expit(-6.25 + 2.52 - 1.5 + 0.1)
    assert risk(model, bmi=30, sex="female", crp=1) == expit(-6.25 + 2.52)


@pytest.mark.parametrize("name", ["logistic_rcs5", "logistic_interaction", "weibull", "linear"])
def test_a_table_of_coefficients_from_r_gives_its_predictions(name):
    case, expected = FITS[name], FITS[name]["expected"]
    options = {"knots": expected.get("knots") or {}, "spline_scaling": "squared_range"}
    if name == "weibull":
        options |= {"form": "time", "sigma": np.exp(expected["log_scale"]), "horizon": 1826}
    model = getattr(Equation, case["kind"])(expected["coef"], **options)
    first = expected.get("risk_first10") or expected["fitted_first10"]
    assert model.predict(r_answers.rows(case)).tolist()[:10] == r_answers.near(case, first)


@pytest.mark.parametrize(
    ("predictor", "centre", "expected"),
    [
        (COX, {"age": 60, "smoker": 0.2}, 0.2622),
        (COX, 3.14, 0.2622),
        ("0.05(age - 60) + 0.7(smoker - 0.2)", 0, 0.2622),
        ("0.05*age + 0.7*(smoker > 0)", {"age": 60, "smoker > 0": 0.2}, 0.2622),
        (COX, 0, 0.9991),
    ],
)
def test_cox_centring(predictor, centre, expected):
    model = Equation.cox(predictor, baseline_survival=0.9, horizon=5, centre=centre)
    assert risk(model, **SMOKER) == pytest.approx(expected, abs=5e-5)


def test_a_published_baseline_holds_only_at_its_own_times():
    model = Equation.cox("0.7*x", baseline_survival={10: 0.8, 5: 0.9}, centre=0)
    assert [risk(model, time, x=0) for time in (5, 10)] == pytest.approx([0.1, 0.2])
    with pytest.raises(PrognosError, match="at time 7, only at 5, 10"):
        risk(model, 7, x=0)
    with pytest.raises(PrognosError, match="needs a horizon"):
        risk(model, x=0)


def test_spline_scaling():
    for text in ["-3 + 0.05x + 0.02s(x)", "-3 + 0.05*x + 0.02*x'"]:
        model = Equation.logistic(text, knots=KNOTS, spline_scaling="squared_range")
        assert risk(model, x=30) == pytest.approx(0.2320, abs=5e-5)
    for scaling, divisor in [("none", 1), ("cubed_last_gap", 15**3)]:
        model = Equation.linear("s(x)", knots=KNOTS, spline_scaling=scaling)
        assert risk(model, x=30) == pytest.approx((25**3 - 2 * 10**3) / divisor)


def test_the_two_weibull_forms_agree():
    time = Equation.weibull("2 - 0.4629*x", form="time", shape=1.5597)
    hazard = Equation.weibull("-3.1194 + 0.7219*x", form="hazard", shape=1.5597)
    assert risk(time, 5, x=1) == pytest.approx(1 - np.exp(-((5 / np.exp(1.5371)) ** 1.5597)))
    assert risk(hazard, 5, x=1) == pytest.approx(risk(time, 5, x=1), abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "predictor", "options", "message"),
    [
        ("cox", COX, {"baseline_survival": {5: 0.9}}, "centring is not stated"),
        (
            "cox",
            COX,
            {"baseline_survival": {5: 0.9}, "centre": {"age": 60}},
            "no value for 'smoker'",
        ),
        ("cox", COX, {"baseline_survival": {5: 0.9}, "center": 0}, "Did you mean 'centre'"),
        ("cox", COX, {"baseline_survival": 0.9, "centre": 0}, "the time that it refers to"),
        ("cox", COX, {"baseline_survival": {5: 90}, "centre": 0}, "below 1"),
        ("cox", COX, {"baseline_survival": {5: 0.1, 9: 0.2}, "centre": 0}, "cannot rise"),
        ("weibull", "2 - x", {"shape": 1.5}, "Weibull form is not stated"),
        ("weibull", "2 - x", {"form": "time"}, "shape"),
        ("gaussian_time", "50 - x", {}, "needs sd"),
        ("logistic", "-3 + s(x)", {"knots": KNOTS}, "spline scaling of 'x' is not stated"),
        ("logistic", "-3 + x'", {}, "needs its knots"),
        ("logistic", "-3 + x''", {"knots": KNOTS, "spline_scaling": "none"}, "no term 2"),
        ("logistic", "-3 + x", {"knots": KNOTS}, "no such spline term"),
        ("logistic", "-3 + gamma(x)", {}, "no function 'gamma'"),
        ("logistic", "-3 + 0.5*age > 65", {}, "condition in brackets"),
        ("logistic", "risk = 1/(1 + exp(-x))", {}, "only the linear predictor"),
        ("logistic", {"x": 0.5}, {}, "named 'Intercept'"),
        ("logistic", pd.DataFrame({"term": ["x"], "OR": [2]}), {}, "their logarithms"),
        ("logistic", "1 + (g == 'c')", {"inputs": {"g": {"levels": ["a", "b"]}}}, "cannot be 'c'"),
        ("logistic", "1 + 2*(x + z)", {"inputs": {"x": {"when": "p"}}}, "mixed with others"),
        ("logistic", "1 + x", {"columns": {"z": "x"}}, "no input 'z'"),
    ],
)
def test_no_convention_is_assumed(kind, predictor, options, message):
    with pytest.raises(PrognosError, match=message):
        getattr(Equation, kind)(predictor, **options)


@pytest.mark.parametrize("sexes", [["Male"], ["M", "F"], ["man", "woman"], [1, 2]])
def test_a_level_spelled_otherwise_is_not_taken_for_the_reference(sexes):
    with pytest.raises(PrognosError, match="'sex'"):
        Equation.logistic("-1 + (sex == 'male')").predict({"sex": sexes})


def test_inputs_map_to_other_columns_levels_and_units(tmp_path):
    model = Equation.logistic(
        "-1 + 0.01*height + (race == 'black') + mother had PE + x",
        inputs={"race": {"levels": ["white", "black"]}, "height": {"range": [140, 200]}},
        columns={"mother had PE": 1},
    ).with_columns(
        {"height": "100 * height", "race": "if(group == 'AC', 'black', group)", "x": "x-ray"},
        known=["x-ray"],
    )
    model.save(tmp_path / "mapped.json")
    model = pg.load_model(tmp_path / "mapped.json")
    data = {"height": [1.5, 2.5], "group": ["AC", "white"], "x-ray": [0, 1]}
    assert model.predict(data).tolist() == [expit(2.5), expit(3.5)]
    assert model.predict(data).attrs["outside_range"] == {"height": 1}
    with pytest.raises(PrognosError, match=r"'race' .* is 'W' in row 2"):
        model.predict(data | {"group": ["AC", "W"]})


def test_a_conditional_input_counts_nothing_where_it_does_not_apply():
    model = Equation.logistic(
        "-1 + 2*parous + interval^-1", inputs={"interval": {"when": "parous"}}
    )
    risks = model.predict({"parous": [0, 0, 1], "interval": [None, 0, 4]})
    assert risks.tolist() == [expit(-1), expit(-1), expit(1.25)]
    with pytest.raises(PrognosError, match="missing: 'interval'"):
        model.predict({"parous": [1], "interval": [None]})


def test_hand_written_files(tmp_path):
    (tmp_path / "paper.toml").write_text(
        'type = "cox"\nbaseline_survival = { 5 = 0.9 }\ncentre = { age = 60, smoker = 0.2 }\n'
        "fill_in = { smoker = 1 }\n[coefficients]\nage = 0.05\nsmoker = 0.7\n"
    )
    (tmp_path / "ours.toml").write_text('model = "paper.toml"\ncolumns = { age = "months / 12" }')
    model = pg.load_model(tmp_path / "ours.toml")
    filled = model.predict({"months": [840], "smoker": [None]}, missing="fill_in")
    assert filled[0] == pytest.approx(0.2622, abs=5e-5)
    (tmp_path / "paper.toml").write_text('model = "ours.toml"')
    with pytest.raises(PrognosError, match=r"paper.toml. It needs a type"):
        pg.load_model(tmp_path / "ours.toml")


def test_the_equation_prints_as_it_was_entered():
    model = Equation.cox("0.05*age - smoker", baseline_survival={5: 0.9}, centre=3, name="Example")
    assert str(model).splitlines() == [
        "Example",
        "risk by 5 = 1 - 0.9^exp(LP)",
        "LP = -3",
        "   + 0.05 * age",
        "   - smoker",
    ]


def test_five_hundred_terms(tmp_path):
    Equation.logistic(" + ".join(f"0.001*x{n}" for n in range(500))).save(tmp_path / "wide.json")
    assert risk(pg.load_model(tmp_path / "wide.json"), **{f"x{n}": 2 for n in range(500)}) == expit(
        1
    )


@pytest.mark.parametrize(
    "text", ["1/(1 + exp(2 - 0.05*x))", "100*exp(x - 2)/(1 + exp(x - 2))", "1 - 0.9^exp(0.05*x)"]
)
def test_a_pasted_risk_is_not_taken_for_a_linear_predictor(text):
    with pytest.raises(pg.PrognosError, match="formula of the risk itself"):
        pg.Equation.logistic(text)
    assert pg.Equation.linear(text).predictors == ("x",)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_model_file_may_be_saved_by_notepad(tmp_path, encoding):
    text = 'name = "Müller"\r\ntype = "linear"\r\nequation = "1 + 2 × größe"\r\n'
    (tmp_path / "paper.toml").write_bytes(text.encode(encoding))
    model = pg.load_model(tmp_path / "paper.toml")
    assert (model.name, model.predict({"größe": [3]})[0]) == ("Müller", 7)


def test_an_accent_typed_as_a_separate_character_matches_its_level():
    model = pg.Equation.linear("1 + 2*(town == 'Ko\u0308ln')")
    assert model.predict({"town": ["Köln", "Bonn"]}).tolist() == [3, 1]


@pytest.mark.parametrize("sexes", [["Female", "Male"], ["F", "M"]])
def test_the_advice_on_another_spelling_of_the_levels_gives_the_right_totals(sexes):
    levels = {"sex": {"levels": ["female", "male"]}}
    score = pg.Equation.points("2 * (sex == 'female') + (sex == 'male')", inputs=levels)
    with pytest.raises(pg.PrognosError) as refusal:
        score.predict({"sex": sexes})
    advice = refusal.value.remedy.partition("with_columns(")[2].removesuffix(").")
    assert score.with_columns(literal_eval(advice)).predict({"sex": sexes}).tolist() == [2, 1]


def test_a_test_whose_result_is_yes_or_no_is_a_score():
    patients = {"test": ["Yes", "Yes", "No", "No", "No"] * 9, "ill": [1, 0, 1, 1, 0] * 9}
    result = pg.validate(patients, pg.Binary("ill"), pg.Score("test"), thresholds=[1])
    assert result["sensitivity"].value == pytest.approx(1 / 3)
