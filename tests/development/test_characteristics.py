import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos.presentation.manuscript.participants import characteristics_table

Y = pg.Binary("y")
FAMILIES = {
    pg.Logistic: Y,
    pg.Linear: pg.Continuous("time"),
    pg.Cox: pg.TimeToEvent("time", "y", horizon=1),
    pg.FineGray: pg.TimeToEvent("time", "status", horizon=1, event_value=1, competing_values=[2]),
}


@pytest.fixture
def data():
    random = np.random.default_rng(3)
    age, status = random.normal(60, 12, 300), random.choice([0, 1, 2], 300)
    columns = {"age": age, "male": random.integers(2, size=300), "status": status, "y": status == 1}
    columns |= {"stage": random.choice(["I", "II", "III"], 300)}
    frame = pd.DataFrame(columns | {"time": random.exponential(60 / age).round(1)})
    frame.loc[::7, "age"] = frame.loc[::11, "stage"] = np.nan
    return frame


def develop(data, outcome, recipe, missing="mean", **options):
    return pg.develop(
        data, outcome, recipe, validation=None, resamples=0, missing=missing, **options
    )


@pytest.mark.parametrize("missing", ["mean", "indicator", pg.Impute(m=2)])
def test_summaries_are_of_the_observed_values(data, missing):
    developed = develop(data, Y, pg.Logistic("log(age) + male + stage"), missing)
    validated = pg.validate(data, Y, developed.model, missing=missing, resamples=0)
    for result in (developed, validated):
        table = result.table("characteristics").set_index(["variable", "level"])
        age, cases = table.loc["age", ""], data[data.y]
        wanted = cases.age.describe()[["count", "mean", "std", "25%", "50%", "75%"]]
        parts = [f"event_{part}" for part in ("n", "mean", "sd", "q1", "median", "q3")]
        assert list(age[parts]) == pytest.approx(list(wanted))
        assert age.all_missing == 43 and age.event_missing == cases.age.isna().sum()
        shares = data.stage[~data.y].value_counts(normalize=True).sort_index()
        assert list(table.no_event_share["stage"]) == pytest.approx(list(shares))


@pytest.mark.parametrize("family", FAMILIES)
def test_crude_effects_are_those_of_each_predictor_alone(data, family):
    outcome = FAMILIES[family]
    table = develop(data, outcome, family("age + male + stage")).table("characteristics")
    for name, rows in table.dropna(subset="crude_lower").groupby("variable"):
        alone = develop(data, outcome, family(name), "complete_cases", measures="calibration_slope")
        wanted = alone.table("coefficients").tail(len(rows))[["coefficient", "lower", "upper"]]
        wanted = wanted.to_numpy() * (10 if name == "age" else 1)
        found = rows[["crude", "crude_lower", "crude_upper"]].to_numpy()
        assert (found if family is pg.Linear else np.log(found)) == pytest.approx(wanted, abs=1e-6)
    assert table.crude_lower.notna().sum() == 4


@pytest.mark.parametrize("family", [pg.Logistic, pg.Cox, pg.FineGray])
def test_a_separated_or_constant_predictor_has_its_reason(data, family):
    outcome = FAMILIES[family]
    model = develop(data, outcome, family("age + male + stage")).model
    new = data.dropna().assign(age=50.0)
    new.loc[new.y, ["stage", "male"]] = (
        new.stage.replace("III", "II")[new.y].to_frame().assign(male=0)
    )
    table = pg.validate(new, outcome, model, resamples=0).table("characteristics")
    assert list(table.crude.isna()) == [True, False, True, False, False, True]
    assert "does not vary" in table.note[0]
    assert "separation" in table.note[2] and "separation" in table.note[5]


def test_the_journal_layout():
    data = pd.DataFrame({"x": range(1, 11), "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 1]})
    data["pain"] = ["a", "b"] * 4 + ["a", None]
    cells = characteristics_table(develop(data, Y, pg.Logistic("x + pain"))).cells
    assert [
        [" ".join(cell.split()) for cell in row] for row in cells.iloc[:, [0, 2, 4]].to_numpy()
    ] == [
        ["x, per unit", "", "1.72 (0.89 to 3.33)"],
        ["Median (quartiles)", "8.0 (6.0 to 9.0)", ""],
        ["Mean (SD)", "7.2 (2.8)", ""],
        ["pain, n (%)", "", ""],
        ["a", "2 (50.0)", "Reference"],
        ["b", "2 (50.0)", "1.50 (0.11 to 21.31)"],
        ["Missing, n", "1", ""],
    ]


def test_any_recipe_has_the_table_but_a_column_of_risks_has_none(data):
    tree = develop(data, Y, pg.Tree("age + stage"))
    assert list(tree.table("characteristics").variable) == ["age", *["stage"] * 3]
    assert "characteristics" not in pg.validate(data.assign(p=0.3), Y, "p", resamples=0).tables
