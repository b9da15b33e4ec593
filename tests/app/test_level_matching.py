"""The rule that says what a column's values mean."""

import pandas as pd
import pytest

import prognos as pg
from prognos.app.level_matching import Matching, as_understood, matching_in
from prognos.models.inputs import Input

FLAG = Input("male", "flag", levels=("0", "1"))
SEX = Input("sex", "category", levels=("female", "male"))


@pytest.mark.parametrize("meanings", [{}, {"M": "male"}, {'a "b"': "male", "it's": "female"}])
def test_a_rule_is_read_back(meanings):
    matching = Matching("Sex (M/F)", meanings)
    assert matching_in(matching.rule()) == matching


@pytest.mark.parametrize("rule", [None, 1, "a > 2", 'if(a == "x", "y", b)', "if(a"])
def test_any_other_rule_stays_a_formula(rule):
    assert matching_in(rule) is None


@pytest.mark.parametrize(
    ("needed", "values", "expected"),
    [
        (FLAG, [1, 2, None], {"1": "yes", "2": None}),
        (FLAG, ["Yes", "No", "?"], {"Yes": "yes", "No": "no", "?": None}),
        (SEX, ["male", "F"], {"male": "male", "F": None}),
        (SEX, range(50), {}),
    ],
)
def test_only_what_the_model_knows_has_a_meaning(needed, values, expected):
    assert as_understood(needed, pd.DataFrame({"x": values}), "x") == expected


def test_codes_are_matched_and_a_value_without_a_meaning_is_refused():
    rule = Matching("code", {"1": "yes", "2": "no", "3": "3"}).rule()
    model = pg.load_model("curb65").with_columns({"confusion": rule})
    well = {"urea": 5, "respiratory_rate": 12, "systolic_bp": 120, "diastolic_bp": 80, "age": 30}
    assert list(model.predict(pd.DataFrame({"code": [1, 2], **well}))) == [1, 0]
    with pytest.raises(pg.PrognosError, match="'3' in row 3"):
        model.predict(pd.DataFrame({"code": [1, 2, 3], **well}))
