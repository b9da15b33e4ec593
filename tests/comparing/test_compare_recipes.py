"""Recipes on shared resamples."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import prognos as pg

BINARY = pg.Binary("y")
NOISE = "x + " + " + ".join(f"n{k}" for k in range(10))


@pytest.fixture(scope="module")
def data():
    random = np.random.default_rng(2)
    table = pd.DataFrame(
        random.normal(size=(300, 12)), columns=["x", "z", *(f"n{k}" for k in range(10))]
    )
    table["y"] = 1 * (random.logistic(size=300) < table.x + table.z - 0.7)
    return table


@pytest.mark.parametrize(
    "scheme", [pg.Bootstrap(60), pg.CrossValidation(5, 2), pg.Split(0.4), None]
)
def test_differences_are_those_of_two_developments(data, scheme):
    recipes = pg.Logistic("x"), pg.Logistic("x + z + n1").backward()
    result = pg.compare(data, BINARY, *recipes, validation=scheme)
    old, new = (
        pg.develop(data, BINARY, one, validation=scheme, measures=["auc", "brier"])
        for one in recipes
    )
    for measure in ("auc", "brier"):
        assert result[f"delta_{measure}"].value == pytest.approx(
            new[measure].value - old[measure].value
        )
        assert result[measure, "rival"].value == pytest.approx(new[measure].value)
    assert "selected" in result["likelihood_ratio"].note


def test_noise_gains_only_before_correction(data):
    result = pg.compare(data, BINARY, pg.Logistic("x"), pg.Logistic(NOISE), resamples=100)
    assert result.apparent["delta_auc"].value > 0.01 > result["delta_auc"].value
    assert result["delta_brier"].value > 0 > result.apparent["delta_brier"].value


@pytest.mark.parametrize(
    ("table", "outcome", "family", "df"),
    [
        ("gbsg", pg.TimeToEvent("years", "status", horizon=5), pg.Cox, 2),
        (
            "mgus2",
            pg.TimeToEvent("years", "status", horizon=10, competing_values=[2]),
            pg.CauseSpecificCox,
            4,
        ),
        ("nwtco", pg.Continuous("relapse"), partial(pg.Linear, variance="equal"), 2),
    ],
)
def test_the_likelihood_ratio_of_nested_formulas(table, outcome, family, df):
    rows, recipes = getattr(pg.datasets, table)(), [family("age"), family("rcs(age, 4)")]
    test = pg.compare(rows, outcome, *recipes, validation=None)["likelihood_ratio"]
    fits = [
        pg.develop(rows, outcome, one, validation=None, measures="calibration_slope")
        for one in recipes
    ]
    small, large = (one.table("fit").loglik.sum() for one in fits)
    assert (test.value, test.df) == (pytest.approx(2 * (large - small)), df)


def test_only_nested_formulas_have_a_test(data):
    result = pg.compare(data, BINARY, *map(pg.Logistic, ["x", "z + n1", "x + z"]), validation=None)
    assert "likelihood_ratio" not in result.groups["rival 1"]
    assert result["likelihood_ratio", "rival 2"].p < 0.001


@pytest.mark.parametrize("missing", [pg.Impute(m=3), "indicator", "complete_cases"])
def test_missing_values(data, missing):
    missing_values = data.assign(z=data.z.mask(data.index % 5 == 0))
    result = pg.compare(
        missing_values,
        BINARY,
        pg.Logistic("x"),
        pg.Logistic("x + z"),
        missing=missing,
        resamples=10,
    )
    assert result.facts["patients"] == (240 if missing == "complete_cases" else 300)
    whole = pg.compare(data, BINARY, pg.Logistic("x"), pg.Logistic("x + z"), validation=None)["idi"]
    assert result.apparent["idi"].lower < whole.value < result.apparent["idi"].upper
    assert result["likelihood_ratio"].df == 1 + (missing == "indicator")


def test_the_limits_of_a_corrected_relative_idi_are_symmetric_in_old_over_new():
    outcome, recipes = (
        pg.Binary("status"),
        map(pg.Logistic, ("log(nodes)", "log(nodes) + log(pgr + 1)")),
    )
    gain = pg.compare(
        pg.datasets.gbsg(), outcome, *recipes, validation=pg.Bootstrap(50), measures="relative_idi"
    )["relative_idi"]
    margin = 1.959964 * gain.se / (1 + gain.value) ** 2
    assert [1 / (1 + gain.upper), 1 / (1 + gain.lower)] == pytest.approx(
        [1 / (1 + gain.value) - margin, 1 / (1 + gain.value) + margin]
    )
