"""Tables of coefficients as statsmodels, R and Stata name them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import prognos as pg


@pytest.fixture
def patients(patients):
    """An equation refuses a negative age."""
    return patients.assign(age=patients["age"].abs())


def test_statsmodels_names(patients):
    formula = (
        "y ~ age * stage + C(grade, Treatment(reference=2)) + smoker + I(age ** 2) + np.exp(age)"
        " + Q('blood pressure') + I(age > 1)"
    )
    fitted = smf.logit(formula, patients).fit(disp=0)
    for table in (fitted.params, fitted.summary2().tables[1]):
        assert pg.Equation.logistic(table).predict(patients).values == pytest.approx(
            fitted.predict()
        )


@pytest.mark.parametrize(
    "terms",
    [
        ["(Intercept)", "factor(grade)2", "smokerTRUE", "I(age^2)", "age:as.factor(grade)3"],
        ["Intercept", "grade=2", "smoker", "age^2", "age * grade=3"],
        ["_cons", "2.grade", "1.smoker", "c.age#c.age", "3.grade#c.age"],
    ],
    ids=["R", "rms", "Stata"],
)
def test_names_of_r_and_stata(patients, terms):
    table = pd.DataFrame({"Estimate": [-1, 0.2, 0.3, 0.4, 0.5], "Std. Error": 9}, index=terms)
    age, grade = patients["age"], patients["grade"]
    linear = -1 + 0.2 * (grade == 2) + 0.3 * patients["smoker"] + 0.4 * age**2
    expected = expit(linear + 0.5 * age * (grade == 3)).to_numpy()
    assert pg.Equation.logistic(table).predict(patients).values == pytest.approx(expected)


def test_stata_base_and_omitted_terms_add_nothing(patients):
    table = {
        "1b.grade": 0,
        "2.grade": 1,
        "3o.grade": 0,
        "o.age": 0,
        "1b.grade#co.age": 0,
        "_cons": 0,
    }
    expected = np.where(patients["grade"] == 2, expit(1), 0.5)
    assert pg.Equation.logistic(table).predict(patients).values == pytest.approx(expected)


def test_the_outcome_before_each_of_statas_terms_is_dropped(patients):
    model = pg.Equation.logistic({"died:age": 2, "died:2.grade": 1, "died:_cons": -1})
    expected = expit(2 * patients["age"] + (patients["grade"] == 2) - 1).to_numpy()
    assert model.predict(patients).values == pytest.approx(expected)


def test_r_levels_are_parted_from_their_name_once_declared(patients, tmp_path):
    path = tmp_path / "coefficients.csv"
    path.write_text('"","Estimate","z value"\n"(Intercept)",0,1\n"stageII",1,1\n"stageIII",2,1\n')
    inputs = {"stage": {"levels": ["I", "II", "III"]}}
    expected = expit(patients["stage"].str.len() - 1).to_numpy(float)
    for table in (pd.read_csv(path), pg.read_table(path)):
        model = pg.Equation.logistic(table, inputs=inputs)
        assert model.predict(patients).values == pytest.approx(expected)
    with pytest.raises(pg.PrognosError, match="levels of 'stage'"):
        pg.Equation.logistic(pd.read_csv(path)).predict(patients)


@pytest.mark.parametrize("term", ["stage.L", "poly(age, 2)1", "C(stage, Sum)[S.I]", "scale(age)"])
def test_codings_that_a_name_does_not_give_are_refused(term):
    with pytest.raises(pg.PrognosError, match="rests on a coding"):
        pg.Equation.logistic({"(Intercept)": 0, term: 1})
