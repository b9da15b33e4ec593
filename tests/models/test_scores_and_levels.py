"""Scores, equations by level, classes, truncation and units, worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import prognos as pg
from prognos.models.fields import fields_of

WOMEN = pg.Equation.cox("0.06*age", baseline_survival={10: 0.95}, centre={"age": 60})
MEN = pg.Equation.cox("0.05*age + 0.6*smoker", baseline_survival={10: 0.9}, centre=3)
PEOPLE = pd.DataFrame({"sex": ["f", "m", "m"], "age": [70, 50, 80], "smoker": [None, 1, 0]})


def reloaded(model, folder):
    model.save(folder / "model.json")
    loaded = pg.load_model(folder / "model.json")
    assert loaded == model
    return loaded


def test_a_risk_holds_up_to_the_next_total(tmp_path):
    score = reloaded(pg.Equation.points("x", {1: 0.1, 2.5: 0.2, 4: 0.5}), tmp_path)
    assert score.predict({"x": [1, 2, 2.5, 3, 9]}).tolist() == [0.1, 0.1, 0.2, 0.2, 0.5]
    with pytest.raises(pg.PrognosError, match="no risk from 0 to 1 for a total of 0"):
        score.predict({"x": [0]})


def test_a_cox_equation_without_its_baseline_is_a_score():
    index = pg.Equation.cox("0.05*age + 0.6*smoker")
    assert index.is_score and index.predict(PEOPLE[1:]).tolist() == [3.1, 4]
    with pytest.raises(pg.PrognosError, match="needs its baseline survival"):
        pg.Equation.cox("0.05*age", centre=0, horizon=5)


@pytest.mark.parametrize(("joins", "expected"), [("lower", "aab"), ("higher", "abb")])
def test_a_total_on_a_cut_whatever_its_rounding_error(joins, expected):
    classes = {"names": ["a", "b"], "cuts": [0.3], "joins": joins}
    table = pg.Equation.points("0.1*x", classes=classes).predict_table({"x": [2, 3, 4]})
    assert "".join(table["risk_class"]) == expected


def test_conditions_of_classes_are_mapped_and_a_column_may_be_called_risk(tmp_path):
    classes = {"names": ["a", "b"], "conditions": ["risk < if(age < 50, 0.4, 0.6)"]}
    model = pg.Equation.logistic("x", classes=classes).with_columns({"age": "risk"})
    table = reloaded(model, tmp_path).predict_table({"x": [0, 0], "risk": [49, 50]})
    assert table["risk_class"].tolist() == ["b", "a"]


def test_truncation_is_in_the_models_unit():
    inputs = {"height": {"unit": "cm", "at_least": 150, "at_most": 190}}
    model = pg.Equation.linear("height", inputs=inputs).with_units({"height": "m"})
    assert model.predict({"height": [1.2, 1.7, 2.1]}).tolist() == [150, 170, 190]


def test_each_level_has_its_own_equation_and_needs_only_its_own_inputs(tmp_path):
    model = reloaded(pg.Equation.by("sex", {"f": WOMEN, "m": MEN}), tmp_path)
    expected = [1 - 0.95 ** np.exp(0.6), 1 - 0.9 ** np.exp(0.1), 1 - 0.9 ** np.exp(1)]
    assert model.predict(PEOPLE).tolist() == pytest.approx(expected)
    assert model.with_columns({"sex": "'f'"}).predictors == ("age",)
    with pytest.raises(pg.PrognosError, match="'sex' is 'x' in row 1"):
        model.predict(PEOPLE.assign(sex="x"))


def test_levels_keep_their_baselines_over_time(tmp_path):
    levels = {
        "f": pg.Equation.cox("0.06*age", baseline_survival={2: 0.99, 5: 0.9}, centre=3),
        "m": pg.Equation.cox("0.05*age", baseline_survival={2: 0.9, 5: 0.85}, centre=2),
    }
    model = reloaded(pg.Equation.by("sex", levels), tmp_path)
    for horizon in (2, 5):
        each = [levels[sex].predict(PEOPLE, horizon)[row] for row, sex in enumerate(PEOPLE.sex)]
        assert model.predict(PEOPLE, horizon).tolist() == pytest.approx(each)


@pytest.mark.parametrize("method", ["intercept", "recalibrate", "refit"])
@pytest.mark.parametrize("share", [0.3, 0.7])
def test_an_update_is_that_of_each_level_alone(method, share):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(600, 2)), columns=["a", "b"])
    data["sex"] = np.where(random.random(600) < share, "f", "m")
    data["y"] = random.random(600) < expit(np.where(data.sex == "f", data.a - 1, 0.3 * data.b))
    levels = {"f": pg.Equation.logistic("-2 + a + b"), "m": pg.Equation.logistic("1 + 0.2*a - b")}

    def updated(patients, model):
        options = {"method": method, "validation": None, "measures": ["auc"]}
        return pg.update(patients, pg.Binary("y"), model, **options).model

    whole = updated(data, pg.Equation.by("sex", levels))
    assert 'where sex == "m":' in repr(whole)
    for sex, own in data.groupby("sex"):
        expected = updated(own, levels[sex]).predict(own).tolist()
        assert whole.predict(own).tolist() == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(("present", "absent"), [("f", "m"), ("m", "f")])
def test_a_level_that_a_refit_lacks_moves_by_the_mean_change(present, absent):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"sex": present, "age": random.uniform(50, 70, 100)})
    data["y"] = 0.5 * data.age + random.normal(size=100)
    levels = {"f": pg.Equation.linear("-30 + age"), "m": pg.Equation.linear("-90 + 2*age")}
    old, options = pg.Equation.by("sex", levels), {"validation": None, "measures": ["rmse"]}
    new = pg.update(data, pg.Continuous("y"), old, method="refit", **options).model
    others, change = data.assign(sex=absent), (data.y - old.predict(data)).mean()
    assert (new.predict(others) - old.predict(others)).tolist() == pytest.approx([change] * 100)


def test_levels_keep_their_own_cuts():
    levels = {
        level: pg.Equation.points("age", classes={"names": ["a", "b"], "cuts": [cut]})
        for level, cut in (("f", 75), ("m", 50))
    }
    assert "".join(pg.Equation.by("sex", levels).predict_table(PEOPLE)["risk_class"]) == "abb"


def test_levels_in_a_file(tmp_path):
    (file := tmp_path / "model.toml").write_text(
        """
        type = "logistic"
        by = "age >= 70"
        equation = "0.01*age"
        levels.0 = {}
        levels.1.recalibration = [-1, 2]
        """
    )
    assert pg.load_model(file).predict(PEOPLE).tolist() == pytest.approx(expit([0.4, 0.5, 0.6]))


@pytest.mark.parametrize(
    ("unit", "name", "given", "value", "expected"),
    [
        ("mg/dL", "creatinine", "µmol/l", 176.8, 2),
        ("mmol/L", "hdl_cholesterol", "mg/dL", 77.34, 2),
        ("mmol/L", "urea", "mg/dL BUN", 28.01, 10),
        ("mmol/L", "urea", "mg/dL urea", 60.06, 10),
        ("mg/g", "acr", "mg/mmol", 10, 88.4),
        ("g/dL", "albumin", "g/L", 35, 3.5),
        ("mg/L", "crp", "mg/dL", 5, 50),
        ("°C", "temperature", "F", 100.4, 38),
        ("°F", "temperature", "celsius", 40, 104),
        ("%", "haematocrit", "L/L", 0.3, 30),
    ],
)
def test_conversions_land_exactly_on_a_cut(unit, name, given, value, expected):
    model = pg.Equation.linear(name, inputs={name: {"unit": unit}}).with_columns({name: "ours"})
    assert model.with_units({name: given}).predict({"ours": [value]})[0] == expected
    assert model.with_units({"ours": given}) == model.with_units({name: given})


def test_a_form_asks_for_the_users_unit():
    field = fields_of(pg.load_model("meld").with_units({"creatinine": "umol/l"}))["creatinine"]
    assert (field.label, field.unit) == ("Serum creatinine", "µmol/L")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pg.load_model("curb65").with_units({"urea": "mg/dL"}), "mg/dL BUN, mg/dL urea"),
        (lambda: WOMEN.with_units({"age": "months"}), "without stating a unit"),
        (lambda: pg.load_model("npi").with_units({"size": "mm"}), "no input 'size'"),
        (
            lambda: pg.load_model("psi").with_units({"pao2": "kPa"}).with_units({"pao2": "kPa"}),
            "already converted",
        ),
        (lambda: pg.Equation.points("x", {0: 3.2}), "Write 3.2% as 0.032"),
        (lambda: pg.Equation.points("x", {"0-1": 0.1}), "by its lowest total"),
        (lambda: pg.Equation.points("x", "0.1*x"), "called points"),
        (lambda: pg.Equation.by("sex", {"f": WOMEN}), "two or more levels"),
        (lambda: pg.Equation.by("a > 1", {"f": WOMEN, "m": MEN}), "are 1 .it holds. and 0"),
        (lambda: pg.Equation.by("a", {0: MEN, 1: pg.Equation.logistic("x")}), "of one type"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(pg.PrognosError, match=message):
        make()
