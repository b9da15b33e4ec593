"""A refusal's advice leads to a right analysis, and is spelled as the user would type it."""

import re

import numpy as np
import pandas as pd
import pytest

import prognos as pg

DIED = pg.Binary("died")


def patients(size=300):
    random = np.random.default_rng(4)
    points = random.integers(0, 10, size)
    risk = 1 / (1 + np.exp(3 - 0.45 * points))
    died = (random.random(size) < risk).astype(int)
    return pd.DataFrame(
        {
            "points": points,
            "risk": risk,
            "died": died,
            "twin": died,
            "years": random.exponential(4, size),
            "age": random.normal(60, 9, size),
            "site": random.choice(["north", "south", "west"], size),
            "ward": np.where(np.arange(size) < 9, None, random.choice(["a", "b"], size)),
        }
    )


@pytest.mark.parametrize("percent", [False, True])
def test_points_are_no_percentages(percent):
    with pytest.raises(pg.PrognosError, match="no risk") as refusal:
        pg.validate(patients(), DIED, "points", percent=percent)
    assert "percent=True" not in refusal.value.remedy


def test_points_recoded_to_their_table_of_risks_validate_as_those_risks():
    data = patients()
    table = dict(zip(data["points"].tolist(), data["risk"].tolist(), strict=True))
    recoded = pg.prepare(data, recode={"points": table})
    expected = data["died"].mean() / data["risk"].mean()
    result = pg.validate(recoded, DIED, "points", measures="oe_ratio")
    assert result["oe_ratio"].value == pytest.approx(expected)


def test_whole_percentages_from_a_table_of_risks_are_taken():
    data = patients().assign(risk=lambda own: (100 * own["risk"]).round())
    result = pg.validate(data, DIED, "risk", percent=True, measures="oe_ratio")
    assert result.facts["mean_risk"] == pytest.approx(data["risk"].mean() / 100)


def test_survival_in_place_of_risk_is_pointed_out():
    data = patients()
    right, wrong = (
        pg.validate(data, DIED, risks, measures="auc") for risks in (data["risk"], 1 - data["risk"])
    )
    assert "chances of survival" in " ".join(wrong.notes)
    assert "chances of survival" not in " ".join(right.notes)


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "age", "sampling": "nested case-control"},
        {"recipe": "age + frailty(site)"},
    ],
)
def test_what_is_not_yet_supported_gets_no_near_name(options):
    with pytest.raises(pg.PrognosError, match="not yet supported") as refusal:
        pg.develop(patients(), DIED, **options | {"recipe": pg.Logistic(options["recipe"])})
    assert "Did you mean" not in str(refusal.value)


_FOLLOWED = "--time years --status died --horizon 3"


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--outcome died --formula age --family cox", "--family logistic"),
        (f"{_FOLLOWED} --formula age --family logistic", "--family cox"),
        ("--outcome died --formula twin", "--penalty firth"),
        ("--outcome died --formula age --split-by site", "--cohort site"),
        ("--outcome died --formula age --cohort ward --missing impute", "--auxiliary ward"),
        ("--outcome died --formula age --penalty ridge --selection backward", "--penalty lasso"),
        ("--outcome died --formula fp(age) --penalty ridge", "--shrink heuristic"),
        ("--outcome died --formula age --sampling case_cohort", "--subcohort"),
    ],
)
def test_the_command_line_advises_flags_and_no_python(prognos, flags, advice):
    patients().to_csv("own.csv", index=False)
    message = prognos(f"develop own.csv {flags}", status=2).err
    assert advice in message
    assert not re.search(r"[A-Z]\w+\(|\w=|\.\w+\(|Logistic|Did you mean", message)
