"""The scheme suits the sample and the recipe, and its figures are the final model's true ones."""

import by_hand
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier

import prognos as pg

Y = pg.Binary("y")
CROSS_VALIDATED = "10-fold cross-validation, repeated 10 times"


def patients(size, predictors, effect, seed=0):
    """Four of the predictors have the `effect`."""
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(size, predictors))).add_prefix("x")
    risk = expit(effect * data.iloc[:, :4].sum(axis=1) - 1.2)
    return data.assign(y=1 * (random.random(size) < risk), risk=risk)


def formula(predictors):
    return " + ".join(f"x{number}" for number in range(predictors))


@pytest.mark.parametrize(
    ("size", "effect", "scheme", "reason"),
    [
        (1000, 0.6, "bootstrap, 500 resamples", "the sample was large"),
        (150, 1.0, CROSS_VALIDATED, "few events"),
        (1000, 0.0, CROSS_VALIDATED, "signal is weak for 8 candidate parameters"),
    ],
)
def test_the_default_suits_the_sample_and_says_why(size, effect, scheme, reason):
    result = pg.develop(patients(size, 8, effect), Y, pg.Logistic(formula(8)), measures="auc")
    assert result.facts["validation"] == scheme
    assert reason in " ".join(result.methods)


def test_updates_and_comparisons_choose_likewise():
    data = patients(200, 20, 0.3)
    small, large = pg.Logistic("x0"), pg.Logistic(formula(20))
    compared = pg.compare(data, Y, small, large, measures="delta_auc")
    updated = pg.update(data, Y, "risk", add=formula(20).removeprefix("x0 + "), measures="auc")
    for result in (compared, updated):
        assert result.facts["validation"] == CROSS_VALIDATED
        assert "few events" in " ".join(result.notes)


def test_a_small_sample_keeps_the_instability_and_inclusion_of_a_bootstrap():
    data, recipe = patients(150, 6, 0.6), pg.Logistic(formula(6)).backward()
    default, bootstrap = (
        pg.develop(data, Y, recipe, validation=scheme, resamples=0)
        for scheme in ("default", pg.Bootstrap(200))
    )
    assert default.facts["validation"] == CROSS_VALIDATED
    assert default.tables.keys() >= bootstrap.tables.keys() - {"resample_troubles"}
    for name in ("instability", "inclusion"):
        pd.testing.assert_frame_equal(default.table(name), bootstrap.table(name))


@pytest.mark.parametrize(("size", "flatters"), [(150, True), (1500, False)])
def test_a_bootstrap_that_was_asked_for_says_where_it_flatters(size, flatters):
    options = {"validation": pg.Bootstrap(20), "measures": "auc"}
    result = pg.develop(patients(size, 8, 0.6), Y, pg.Logistic(formula(8)), **options)
    assert result.facts["validation"] == "bootstrap, 20 resamples"
    assert ("still too good" in " ".join(result.notes)) == flatters


@pytest.mark.parametrize(
    "recipe",
    [
        pg.Learner(RandomForestClassifier(5), formula(20)),
        pg.Logistic(formula(20), penalty=pg.Ridge(0.001)),
    ],
)
def test_a_recipe_that_memorises_is_cross_validated_even_if_a_bootstrap_is_asked_for(recipe):
    result = pg.develop(
        patients(400, 20, 0), Y, recipe, validation=pg.Bootstrap(10), measures="auc"
    )
    assert result.facts["validation"] == "10-fold cross-validation"
    assert result["auc"].lower < 0.5 < result["auc"].upper


@pytest.mark.parametrize("scheme", ["default", pg.Bootstrap(20)])
def test_the_slope_of_a_model_shrunk_to_nearly_nothing_is_withheld(scheme):
    recipe, names = pg.Logistic(formula(10)).shrink(), ["calibration_slope", "joint_intercept"]
    result = pg.develop(patients(250, 10, 0.15, 1), Y, recipe, validation=scheme, measures=names)
    assert 0 < result["shrinkage_factor"].value < 0.5
    for name in names:
        assert result[name].value is None and "was shrunk to" in result[name].note


def true_figures(model, new):
    risk = np.asarray(model.predict(new))
    columns = np.column_stack([np.ones(len(new)), logit(risk)])
    return {
        "auc": pg.validate(new.assign(own=risk), Y, "own", measures="auc")["auc"].value,
        "brier": np.mean((risk - new.risk) ** 2 + new.risk * (1 - new.risk)),
        "calibration_slope": by_hand.logistic(columns, new.risk)[1] if np.ptp(risk) else None,
        "oe_ratio": new.risk.mean() / risk.mean(),
    }


@pytest.mark.slow
@pytest.mark.parametrize("shrink", [False, True])
def test_noise_in_a_small_sample_is_corrected_to_chance(shrink):
    recipe = pg.Logistic(formula(20), shrinkage="heuristic" if shrink else None)
    results = (
        pg.develop(patients(200, 20, 0, seed), Y, recipe, measures="auc") for seed in range(300)
    )
    assert np.mean([result["auc"].value for result in results]) == pytest.approx(0.5, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", [None, pg.Ridge()])
def test_cross_validated_figures_are_near_the_truth_and_cover_it(penalty):
    recipe, new = pg.Logistic(formula(10), penalty=penalty), patients(20_000, 10, 0.35, 999)
    biases = {"auc": 0.02, "brier": 0.005, "calibration_slope": 0.07, "oe_ratio": 0.03}
    rows = {name: [] for name in biases}
    for seed in range(250):
        result = pg.develop(patients(250, 10, 0.35, seed), Y, recipe, measures=list(biases))
        for name, truth in true_figures(result.model, new).items():
            if (found := result[name]).lower is not None:
                rows[name].append((found.value - truth, found.lower <= truth <= found.upper))
    for name, bias in biases.items():
        error, coverage = np.mean(rows[name], axis=0)
        assert abs(error) < bias and coverage >= 0.92, name
