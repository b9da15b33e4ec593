"""Slopes, updates and checks where hazards are not proportional or variances are unequal."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import prognos as pg

SURVIVAL = pg.TimeToEvent("time", "status", horizon=5)
COMPETING = replace(SURVIVAL, competing_values=(2,))
LINE = ["joint_intercept", "calibration_slope"]
QUICK = {"validation": None, "measures": "calibration_slope"}
CLOGLOG = sm.families.Binomial(sm.families.links.CLogLog())


def waning(size, seed, competing=False, last=9):
    """The effect of x fades after time 2. `risk` is exactly right at time 5."""
    random = np.random.default_rng(seed)
    x, draw = random.normal(size=size).clip(-3, 3), random.exponential(size=size)
    early, late = 0.08 * np.exp(x), 0.08 * np.exp(0.3 * x)
    time = np.where(draw < 2 * early, draw / early, 2 + (draw - 2 * early) / late)
    leaves, share = random.uniform(0, last, size), 0.6 if competing else 1
    status = np.where(time > leaves, 0, np.where(random.random(size) < share, 1, 2))
    risk = -share * np.expm1(-2 * early - 3 * late)
    return pd.DataFrame({"time": np.minimum(time, leaves), "status": status, "risk": risk, "x": x})


def lengths_of_stay(size, seed):
    random = np.random.default_rng(seed)
    mean = 5 * np.exp(0.5 * random.normal(size=size))
    return {"mean": mean, "y": random.gamma(2, mean / 2)}


def weighted_regression(data):
    """statsmodels' fit, with Kaplan-Meier weights made by hand. There are no tied times."""
    data = data.sort_values("time")
    leaves = (data.status == 0) & (data.time < 5)
    uncensored = np.cumprod(1 - leaves / np.arange(len(data), 0, -1))
    design = sm.add_constant(np.log(-np.log1p(-data.risk)))
    event = (data.status == 1) & (data.time <= 5)
    weights = (1 / uncensored)[~leaves]
    return sm.GLM(event[~leaves], design[~leaves], CLOGLOG, var_weights=weights).fit(tol=1e-13)


@pytest.mark.parametrize("outcome", [SURVIVAL, COMPETING])
def test_the_line_is_a_weighted_regression_with_the_jackknifes_error(outcome):
    data = waning(300, 1, competing=outcome is COMPETING)
    result = pg.validate(data, outcome, "risk", measures=LINE)
    expected = weighted_regression(data).params
    assert [result[name].value for name in LINE] == pytest.approx(list(expected), rel=1e-6)
    left_out = [
        [estimate.value for estimate in without.estimates.values()]
        for without in (
            pg.validate(data.drop(row), outcome, "risk", measures=LINE) for row in data.index
        )
    ]
    jackknife = np.std(left_out, axis=0) * np.sqrt(len(data) - 1)
    assert [result[name].se for name in LINE] == pytest.approx(jackknife, rel=0.04)


@pytest.mark.parametrize("outcome", [SURVIVAL, COMPETING])
def test_right_risks_have_a_slope_of_one_and_are_left_alone(outcome):
    data = waning(60_000, 2, competing=outcome is COMPETING, last=15)
    result = pg.validate(data, outcome, "risk", measures=["calibration_slope", "hazard_slope"])
    assert result["calibration_slope"].value == pytest.approx(1, abs=0.03)
    assert result["hazard_slope"].value > 1.07
    updated = pg.update(data, outcome, "risk", **QUICK)
    assert (updated.model.predict(data) - data.risk).abs().mean() < 0.004
    found, expected = updated["update_slope"], result["calibration_slope"]
    assert [found.value, found.se] == pytest.approx([expected.value, expected.se])


def test_censoring_on_the_risk_or_an_added_predictor_does_not_bend_an_update():
    data, random = waning(40_000, 8, last=1e9), np.random.default_rng(9)
    data["noise"] = random.normal(size=len(data)).clip(-2, 2)
    for driver, add in [("x", None), ("noise", "noise")]:
        leaves = random.exponential(10 * np.exp(-0.5 * data[driver]))
        seen = data.assign(time=data.time.clip(upper=leaves), status=1 * (data.time <= leaves))
        updated = pg.update(seen, SURVIVAL, "risk", add=add, **QUICK)
        assert updated["update_slope"].value == pytest.approx(1, abs=0.04)
        assert (updated.model.predict(data) - data.risk).abs().mean() < 0.008


@pytest.mark.parametrize("family", [pg.Cox, pg.Weibull])
def test_an_update_gives_the_regressions_risks_and_earlier_ones(family, tmp_path):
    parent = pg.develop(waning(500, 3), SURVIVAL, family("x"), **QUICK).model
    data = waning(800, 4).sort_values("time")
    data["risk"] = parent.predict(data)
    pg.update(data, SURVIVAL, parent, **QUICK).model.save(tmp_path / "model.json")
    model, fit = pg.load_model(tmp_path / "model.json"), weighted_regression(data)
    risks = model.predict(data)
    assert list(risks[fit.fittedvalues.index]) == pytest.approx(list(fit.fittedvalues), rel=1e-6)
    assert model.predict(data, 2).between(0.3 * risks, risks, inclusive="neither").all()
    with pytest.raises(pg.PrognosError, match="follow_up='all'"):
        model.predict(data, 6)


def test_without_censoring_the_updates_have_plain_likelihood_ratios():
    data = waning(400, 5, last=1e9)
    result = pg.update(data, SURVIVAL, "risk", **QUICK)
    event = data.time <= 5
    as_given = np.log(data.risk.where(event, 1 - data.risk)).sum()
    tests = result.table("update_tests").set_index(["update", "against"]).chi_square
    expected = 2 * (weighted_regression(data).llf - as_given)
    assert tests["recalibrate", "original"] == pytest.approx(expected)


def test_a_resampled_update_is_refitted_with_its_own_weights():
    data = waning(600, 6)
    result = pg.update(data, SURVIVAL, "risk", validation=pg.Bootstrap(30), measures=LINE)
    assert result.apparent["calibration_slope"].value == pytest.approx(1)
    assert result["joint_intercept"].value == pytest.approx(0, abs=0.08)


def test_with_few_followed_to_the_horizon_an_update_is_by_cox_regression():
    result = pg.update(waning(400, 7, last=5.5), SURVIVAL, "risk", **QUICK)
    assert result.facts["recipe"].startswith("Cox regression")
    assert "hazard_slope" in result["calibration_slope", "original"].note


def test_a_linear_line_has_the_hc3_error():
    data = lengths_of_stay(200, 1)
    result = pg.validate(data, pg.Continuous("y"), "mean", measures=LINE)
    fit = sm.OLS(data["y"], sm.add_constant(data["mean"])).fit(cov_type="HC3")
    assert [result[name].value for name in LINE] == pytest.approx(fit.params)
    assert [result[name].se for name in LINE] == pytest.approx(fit.bse, rel=0.005)


@pytest.mark.parametrize("sizes", [[100, 100, 100], [62, 5, 33], [33, 5, 62], [5, 90, 5]])
def test_tied_classes_stay_apart(sizes):
    risk = np.repeat([0.1, 0.4, 0.7], sizes)
    data = {"risk": risk, "y": np.arange(len(risk)) % 4 == 0}
    result = pg.validate(data, pg.Binary("y"), "risk", resamples=0)
    assert list(result.table("calibration_groups").patients) == sizes
    classes = pd.DataFrame(data).groupby("risk").y.agg(["size", "mean"])
    squares = (classes["mean"] - classes.index) ** 2 / (classes.index * (1 - classes.index))
    assert result["hosmer_lemeshow"].value == pytest.approx(classes["size"] @ squares)


@pytest.mark.slow
def test_the_closed_test_keeps_right_risks():
    results = (
        pg.update(waning(800, seed), SURVIVAL, "risk", method="closed_test", **QUICK)
        for seed in range(600)
    )
    assert 0.03 < np.mean([result.facts["update"] != "original" for result in results]) < 0.075


@pytest.mark.slow
def test_a_linear_slope_covers_under_unequal_variance():
    slopes = (
        pg.validate(lengths_of_stay(300, seed), pg.Continuous("y"), "mean", measures=LINE[1])[
            LINE[1]
        ]
        for seed in range(2000)
    )
    assert 0.935 < np.mean([slope.lower < 1 < slope.upper for slope in slopes]) < 0.965


@pytest.mark.slow
def test_few_proportional_models_are_doubted_however_many_terms_they_have():
    names, doubted = list("abcdefghijkl"), []
    for seed in range(300):
        random = np.random.default_rng(seed)
        data = pd.DataFrame(random.normal(size=(500, 12)), columns=names)
        data["time"] = random.exponential(8 * np.exp(-0.2 * data.sum(axis=1)))
        recipe = pg.Cox(" + ".join(names))
        notes = pg.develop(
            data.assign(status=1), SURVIVAL, recipe, validation=None, resamples=0
        ).notes
        doubted.append(any("may not be proportional" in note for note in notes))
    assert 0.02 < np.mean(doubted) < 0.08


def test_early_competing_events_do_not_make_up_for_few_at_the_horizon():
    data = waning(600, 1, competing=True, last=5.1)
    assert (data.status == 2).sum() > 40 and 0 < (data.time > 5).sum() < 15
    result = pg.validate(data, COMPETING, "risk", measures="calibration_slope")
    assert "Few patients" in result["calibration_slope"].note


def test_an_updated_weibull_model_stays_one():
    random = np.random.default_rng(0)
    x = random.normal(size=6000)

    def followed(shape, effect):
        time = 7 * (random.exponential(size=len(x)) * np.exp(-effect * x)) ** (1 / shape)
        leaves = random.uniform(0, 20, len(x))
        return pd.DataFrame({"x": x, "time": np.minimum(time, leaves), "status": time < leaves})

    model = pg.develop(followed(1, 1), SURVIVAL, pg.Weibull("x"), **QUICK).model
    updated = pg.update(followed(2, 0.5), SURVIVAL, model, **QUICK).model
    assert updated.link.shape == pytest.approx(2, abs=0.1)
    for time in (2, 5):
        right = -np.expm1(-((time / 7) ** 2) * np.exp([0, 0.5]))
        assert list(updated.predict({"x": [0, 1]}, horizon=time)) == pytest.approx(right, rel=0.1)


@pytest.mark.slow
def test_the_slope_covers_where_few_reach_the_horizon():
    results = (
        pg.validate(waning(1500, seed, last=5.1), SURVIVAL, "risk", measures=LINE[1])
        for seed in range(1000)
    )
    slopes = [result[LINE[1]] for result in results]
    assert 0.93 < np.mean([slope.lower < 1 < slope.upper for slope in slopes]) < 0.98
