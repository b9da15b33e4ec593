"""Imputation keeps the curves, thresholds and interactions of an analysis."""

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos import impact
from prognos.errors import PrognosError

BINARY, AMOUNT = pg.Binary("y"), pg.Continuous("amount")
FOLLOWED = pg.TimeToEvent("time", "event", horizon=2)
COMPETING = pg.TimeToEvent("time", "cause", horizon=2, competing_values=[2])
TRUTH = {"x": 0.2, "g": 0.3, "z": 0.4, "x^2": 0.6, "x:g": 0.8}
FORMULA = "x + g + z + x^2 + x:g"
EQUATION = "-2 + 0.2*x + 0.3*g + 0.4*z + 0.6*x^2 + 0.8*x*g"
RIGHT = pg.Equation.logistic(EQUATION)
MEASURES = ["auc", "calibration_slope"]
QUICK = {"resamples": 0, "jobs": 1, "measures": MEASURES}
FEW = pg.Impute(m=4)


def patients(size, seed=0):
    random = np.random.default_rng(seed)
    z, g = random.normal(size=size), random.integers(2, size=size)
    x = (0.4 * z + 0.9 * random.normal(size=size)).clip(-3, 3)
    linear = -2 + 0.2 * x + 0.3 * g + 0.4 * z + 0.6 * x**2 + 0.8 * x * g
    ends = random.exponential([np.full(size, 6), np.exp(-linear), 6 * np.exp(0.5 * x)])
    data = pd.DataFrame({"x": x, "g": g, "z": z, "time": ends.min(axis=0), "cause": ends.argmin(0)})
    y, amount = 1 * (linear > random.logistic(size=size)), linear + random.normal(size=size)
    return data.assign(y=y, amount=amount, event=1 * (data["cause"] == 1))


def hidden(data, by="y", seed=0):
    """About 30% of x, more where the outcome `by` is high, and 15% of g."""
    random = np.random.default_rng([seed, 1])
    chance = np.where(data[by] > data[by].mean(), 0.45, 0.22)
    hide_x, hide_g = random.random((2, len(data)))
    return data.assign(x=data["x"].mask(hide_x < chance), g=data["g"].mask(hide_g < 0.15))


FULL = patients(20_000)
GAPS = hidden(FULL)
SMALL = hidden(patients(500))


def coefficients(data, outcome, recipe, missing="refuse", seed=0):
    options = {"validation": None, "measures": "calibration_slope", "resamples": 0, "jobs": 1}
    result = pg.develop(data, outcome, recipe, missing=missing, seed=seed, **options)
    table = result.table("coefficients")
    return table[table["term"].isin(TRUTH)]


def kept(result):
    return result.facts["missing"].get("compatible_with")


def assert_like_the_full_data(model, data=GAPS):
    full = pg.validate(FULL, BINARY, model, **QUICK)
    imputed = pg.validate(data, BINARY, model, missing=FEW, **QUICK)
    assert imputed["auc"].value == pytest.approx(full["auc"].value, abs=0.01)
    slope = imputed["calibration_slope"].value
    assert slope == pytest.approx(full["calibration_slope"].value, abs=0.05)
    return slope


def test_a_right_model_validates_as_in_the_full_data():
    assert assert_like_the_full_data(RIGHT) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize(
    "wrong", ["-3 + 0.4*x + 0.8*z + 1.2*x^2 + 1.6*x*g", "-2 + 0.4*z + 0.6*x^2 - 0.8*x*g"]
)
def test_a_miscalibrated_model_stays_miscalibrated(wrong):
    assert assert_like_the_full_data(pg.Equation.logistic(wrong)) < 0.6


def test_a_tree_validates_as_in_the_full_data():
    tree = pg.Tree("x + g + z", max_depth=3)
    assert_like_the_full_data(pg.develop(FULL[:5000], BINARY, tree, validation=None, **QUICK).model)


def test_imputed_outcomes_keep_the_curves_too():
    assert_like_the_full_data(RIGHT, FULL.assign(y=FULL["y"].mask(FULL.index % 4 == 0)))


@pytest.mark.parametrize(
    ("recipe", "outcome", "methods"),
    [
        (pg.Logistic, BINARY, "pmm"),
        (pg.Logistic, BINARY, "linear"),
        (pg.Linear, AMOUNT, "pmm"),
        (pg.Cox, FOLLOWED, "pmm"),
        (pg.CauseSpecificCox, COMPETING, "pmm"),
    ],
)
def test_coefficients_are_those_of_the_full_data(recipe, outcome, methods):
    data, rule = hidden(FULL, outcome.columns[-1]), pg.Impute(m=3, methods=methods)
    full = coefficients(FULL, outcome, recipe(FORMULA))
    imputed = coefficients(data, outcome, recipe(FORMULA), rule)
    assert (abs(imputed["coefficient"] - full["coefficient"]) < 2.5 * imputed["se"]).all()
    curve = imputed.query("term == 'x^2'")["coefficient"].iloc[0]
    assert curve == pytest.approx(0.6, abs=0.05)


@pytest.mark.parametrize(
    ("formula", "curves"),
    [
        ("x + g + z", None),
        ("log(x + 4) + x", ["x"]),
        ("I(x - z) + g", None),
        ("log(x + 4) + category(g)", None),
        ("x + rcs(z, 3)", None),
        ("rcs(x, 3) + rcs(z, 3)", ["x", "z"]),
        ("fp(x)", ["x"]),
        ("shape(x)", ["x"]),
        ("cut(x, [0, 1])", ["x"]),
        ("z * g", ["g:z"]),
    ],
)
def test_only_curves_in_incomplete_predictors_call_for_it(formula, curves):
    result = pg.develop(SMALL, BINARY, pg.Logistic(formula), missing=FEW, validation=None, **QUICK)
    assert kept(result) == curves
    assert ("Bartlett 2015" in result.methods[0]) == bool(curves)


def test_every_verb_keeps_them():
    line, options = pg.Equation.logistic("-1 + 0.5*x + 0.5*(z > 0)"), {"missing": FEW, **QUICK}
    assert kept(pg.compare(SMALL, BINARY, line, RIGHT, **options)) == ["z", "x", "g:x"]
    assert kept(pg.update(SMALL, BINARY, RIGHT, validation=None, **options)) == ["x", "g:x"]
    data = SMALL.assign(arm=SMALL.index % 2, ward=SMALL.index % 10)
    roles = {"arm": "arm", "cluster": "ward", "covariates": "x + x^2"}
    assert kept(impact.cluster_trial(data, BINARY, **roles, missing=FEW)) == ["x"]
    cohorts = {"first": SMALL[:250], "second": SMALL[250:]}
    pooled = pg.validate_cohorts(cohorts, BINARY, [RIGHT], missing=FEW, measures=["auc"])
    assert "Bartlett 2015" in " ".join(pooled.methods)


def test_resamples_keep_them_too():
    """Flattened curves in the resamples' models would show as a slope well above 1."""
    options = {"missing": pg.Impute(m=3), "validation": pg.Bootstrap(6), **QUICK}
    result = pg.develop(GAPS[:6000], BINARY, pg.Logistic(FORMULA), **options)
    assert result["calibration_slope"].value == pytest.approx(1, abs=0.08)


def test_imputed_values_are_observed_ones_inside_the_formulas_domain():
    data = SMALL[["x", "y"]].assign(floor=patients(500)["x"] - 0.5 - SMALL["z"].abs())
    for frame in pg.impute(data, m=3, outcome=BINARY, formula="log(x - floor)"):
        assert frame["x"].isin(data["x"]).all()
        assert (frame["x"] > frame["floor"]).all()


def test_imputations_made_without_the_curves_are_refused():
    data = SMALL[["x", "g", "z", "y"]]
    plain = pg.impute(data, m=2, outcome=BINARY)
    with pytest.raises(PrognosError, match=r"in x, g:x, and would flatten them\. Give impute"):
        pg.validate(data, BINARY, RIGHT, missing=plain, **QUICK)
    elsewhere = pg.validate(plain.long(), BINARY, RIGHT, missing=pg.Impute(stacked=".imp"), **QUICK)
    assert any("flatten the curves or interactions in x, g:x" in note for note in elsewhere.notes)
    inside = pg.validate(data, BINARY, RIGHT, missing=pg.Impute(m=2), **QUICK)["auc"].value
    for suited in ({"model": RIGHT}, {"formula": FORMULA}):
        made = pg.impute(data, m=2, outcome=BINARY, **suited)
        beforehand = pg.validate(data, BINARY, RIGHT, missing=made, **QUICK)
        assert beforehand["auc"].value == pytest.approx(inside, abs=0.03)
    with pytest.raises(PrognosError, match="needs the outcome"):
        pg.impute(data, formula=FORMULA)


@pytest.mark.parametrize("formula", ["x + g", FORMULA])
def test_follow_up_past_the_horizon_plays_no_part(formula):
    data = SMALL[["x", "g", "z", "time", "event"]]
    late = data["time"] > 2
    other = data.assign(time=data["time"].mask(late, 9), event=data["event"].mask(late, 1))
    first, second = (
        pg.impute(frame, m=1, outcome=FOLLOWED, formula=formula)[0]["x"] for frame in (data, other)
    )
    assert first.equals(second)


def test_an_incomplete_follow_up_is_imputed_beside_the_curves():
    data = SMALL[["x", "g", "z", "time", "cause"]].astype(float)
    data.loc[:19, "time"] = data.loc[10:40, "cause"] = np.nan
    frame = pg.impute(data, m=1, outcome=COMPETING, formula=FORMULA)[0]
    assert all(frame[name].isin(data[name].dropna()).all() for name in data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "outcome"), [(pg.Logistic, BINARY), (pg.Linear, AMOUNT), (pg.Cox, FOLLOWED)]
)
def test_coefficients_are_unbiased_and_their_intervals_cover(recipe, outcome):
    tables = []
    for seed in range(300):
        data = hidden(patients(1000, seed), outcome.columns[-1], seed)
        tables.append(coefficients(data, outcome, recipe(FORMULA), pg.Impute(m=5), seed))
    fits = pd.concat(tables)
    truth = fits["term"].map(TRUTH)
    bias = (fits["coefficient"] - truth).groupby(fits["term"]).mean()
    covered = (fits["lower"] < truth) & (truth < fits["upper"])
    assert bias.abs().max() < 0.04
    assert 0.93 <= covered.mean() <= 0.97


@pytest.mark.slow
def test_a_validations_intervals_cover():
    truth = {"auc": pg.validate(patients(10**6), BINARY, RIGHT, **QUICK)["auc"].value}
    truth["calibration_slope"], options = 1, {"missing": pg.Impute(m=5), **QUICK}
    results = [
        pg.validate(hidden(patients(1000, seed), seed=seed), BINARY, RIGHT, seed=seed, **options)
        for seed in range(1200)
    ]
    for measure, value in truth.items():
        covered = [result[measure].lower < value < result[measure].upper for result in results]
        assert 0.93 <= np.mean(covered) <= 0.97
