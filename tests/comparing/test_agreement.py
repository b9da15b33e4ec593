"""`develop`, `update` and `compare` give one recipe the same figures."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import prognos as pg

Y = pg.Binary("y")
FORMULA = "a + b + c + d"
PARENT = pg.Equation.logistic("-0.5 + 0.8*a + 0.2*b + 0.1*c - 0.1*d")
RECIPES = {
    "plain": pg.Logistic(FORMULA),
    "shrunk": pg.Logistic(FORMULA).shrink(),
    "tree": pg.Tree(FORMULA),
}
SCHEMES = {
    "apparent": None,
    "bootstrap": pg.Bootstrap(6),
    "cross_validation": pg.CrossValidation(3, 2),
    "split": pg.Split(0.4),
}
MEASURES = ["auc", "brier", "calibration_slope"]


def patients(size=200):
    random = np.random.default_rng(1)
    data = pd.DataFrame(random.normal(size=(size, 4)), columns=[*"abcd"])
    data["y"] = 1 * (1.5 * data.a + 0.4 * data.b - 0.5 > random.logistic(size=size))
    return {"complete": data, "imputed": data.assign(a=data.a.mask(random.random(size) < 0.3))}


DATA = patients()
RULES = {"complete": "refuse", "imputed": pg.Impute(m=3, iterations=2)}


def options(scheme, data):
    return {"validation": SCHEMES[scheme], "missing": RULES[data], "measures": MEASURES, "jobs": 1}


@cache
def developed(recipe, scheme, data):
    return pg.develop(DATA[data], Y, RECIPES[recipe], **options(scheme, data))


def assert_same(found, expected):
    """Fits within resamples stop a little short of the optimum, each from its own start."""
    assert expected.value is not None
    assert [found.value, found.se, found.lower, found.upper] == pytest.approx(
        [expected.value, expected.se, expected.lower, expected.upper], abs=1e-4
    )


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("recipe", RECIPES)
def test_compare_agrees_with_develop(recipe, scheme, data):
    result = pg.compare(DATA[data], Y, pg.Logistic("b"), RECIPES[recipe], **options(scheme, data))
    # A leaf without events has a risk of 0, which leaves a tree no calibration slope.
    for measure in ["auc", "brier"] if recipe == "tree" else MEASURES:
        assert_same(result[measure, "rival"], developed(recipe, scheme, data)[measure])


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_refit_agrees_with_develop(scheme, data):
    result = pg.update(DATA[data], Y, PARENT, method="refit", **options(scheme, data))
    expected = developed("plain", scheme, data)
    for measure in MEASURES:
        assert_same(result[measure], expected[measure])
        assert_same(result.apparent[measure], expected.apparent[measure])
    risks = expected.model.predict(DATA["complete"]).values
    assert result.model.predict(DATA["complete"]).values == pytest.approx(risks, abs=1e-7)


@pytest.mark.parametrize("data", DATA)
def test_an_update_scores_the_original_as_validate_does(data):
    result = pg.update(DATA[data], Y, PARENT, **options("apparent", data))
    expected = pg.validate(DATA[data], Y, PARENT, missing=RULES[data], measures=MEASURES)
    for measure in MEASURES:
        assert_same(result[measure, "original"], expected[measure])


@pytest.mark.parametrize(
    ("verb", "models"),
    [
        pytest.param(pg.develop, [RECIPES["plain"]], id="develop"),
        pytest.param(pg.compare, [pg.Logistic("b"), RECIPES["plain"]], id="compare"),
        pytest.param(pg.update, [PARENT], id="update"),
    ],
)
def test_the_whole_data_are_imputed_once(verb, models):
    steps = []

    def progress(label, done, total):
        steps.append((label, done, total))

    verb(DATA["imputed"], Y, *models, progress=progress, **options("apparent", "imputed"))
    assert [(done, total) for label, done, total in steps if label == "Imputing"] == [
        (1, 3),
        (2, 3),
        (3, 3),
    ]
