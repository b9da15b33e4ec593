"""A refusal comes to the field that caused it, in the app's words."""

import pandas as pd
import pytest

import prognos as pg
from prognos.app.problems import problems_in

STUDY = {"analysis": [{"kind": "validate", "model": "qsofa"}]}


def problem_of(attempt):
    with pytest.raises(pg.PrognosError) as refusal:
        attempt()
    [problem] = problems_in(refusal.value, STUDY, ("analysis", 0))
    return problem


def test_an_impossible_value_is_shown_at_its_input_without_python():
    patient = pd.DataFrame({"respiratory_rate": [20], "systolic_bp": [12_000], "gcs": [15]})
    problem = problem_of(lambda: pg.load_model("qsofa").predict(patient))
    assert problem.path == ("analysis", 0, "columns", "systolic_bp")
    assert "choose that unit" in problem.text
    assert "with_" not in problem.text


def test_a_decimal_comma_is_pointed_out():
    problem = problem_of(lambda: pg.Equation.logistic("-4 + 0,03*age"))
    assert problem.text.endswith("Write decimals with a point, as in 0.5.")
