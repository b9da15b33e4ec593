"""Validating a model rather than a column: suitability, case mix and development data."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import prognos as pg

Y = pg.Binary("y")
FOLLOWED = pg.TimeToEvent("time", "event", horizon=1)


def patients(seed, spread=1.0, shift=0.0, size=400):
    rng = np.random.default_rng(seed)
    x, stage = rng.normal(shift, spread, size), rng.choice(["I", "II"], size)
    linear = x + (stage == "II") - 1
    time = rng.exponential(np.exp(-linear))
    columns = {"x": x, "stage": stage, "y": rng.logistic(size=size) < linear}
    return pd.DataFrame(columns | {"time": np.minimum(time, 2), "event": time < 2})


def developed(data, outcome=Y, **options):
    recipe = (pg.Logistic if outcome is Y else pg.Cox)("x + stage")
    return pg.develop(data, outcome, recipe, validation=None, **options).model


@pytest.mark.parametrize("outcome", [Y, FOLLOWED])
def test_a_model_scores_as_its_predictions_do(outcome):
    model, data = developed(patients(0), outcome), patients(1)
    of_model, of_risks = (
        pg.validate(data, outcome, source, resamples=0) for source in (model, model.predict(data))
    )
    for name, estimate in of_risks.estimates.items():
        assert of_model[name].value == pytest.approx(estimate.value), name
    assert not of_model.facts["apparent"]


def test_a_model_is_scored_at_the_horizon_of_the_outcome():
    model, data = developed(patients(0), FOLLOWED), patients(1)
    result = pg.validate(data, pg.TimeToEvent("time", "event", horizon=0.5), model, resamples=0)
    assert result.facts["mean_risk"] == pytest.approx(model.predict(data, horizon=0.5).mean())
    assert any("made for a horizon of 1" in note for note in result.notes)


def test_a_risk_that_rounds_to_one_keeps_its_linear_predictor(ten_binary):
    model = pg.Equation.logistic("-20 + 8*x")
    assert model.predict(ten_binary).max() == 1
    result = pg.validate(ten_binary, Y, model)
    assert result["calibration_slope"].value == pytest.approx(0.5437 / 8, abs=1e-5)
    assert result["auc"].value == pytest.approx(0.84)
    assert result["nagelkerke_r2"].value < 0


@pytest.mark.parametrize(
    ("made_for", "used_for"), [(Y, FOLLOWED), (FOLLOWED, Y), (Y, pg.Continuous("time"))]
)
def test_a_model_for_another_kind_of_outcome_is_refused(made_for, used_for):
    with pytest.raises(pg.PrognosError, match="The model predicts"):
        pg.validate(patients(1), used_for, developed(patients(0), made_for))


@pytest.mark.parametrize("outcome", [Y, FOLLOWED])
def test_development_data_are_recognised(outcome, tmp_path):
    data = patients(0)
    developed(data, outcome).save(tmp_path / "model.json")
    model = pg.load_model(tmp_path / "model.json")
    result = pg.validate(data[::-1], outcome, model, setting="independent", resamples=0)
    assert (result.facts["setting"], result.facts["apparent"]) == ("development", True)
    assert result.title.startswith("Apparent")
    assert result.table("case_mix").standardised_difference.abs().max() < 1e-9


@pytest.mark.parametrize("in_development", ["complete_cases", "mean", pg.Impute(m=2)])
@pytest.mark.parametrize("in_validation", ["complete_cases", "mean", pg.Impute(m=2)])
def test_development_data_are_recognised_however_missing_values_are_handled(
    in_development, in_validation
):
    data = patients(0)
    data.loc[:20, "x"] = np.nan
    model = developed(data, missing=in_development)
    assert pg.validate(data, Y, model, missing=in_validation, measures="auc").facts["apparent"]


def test_case_mix_is_set_against_the_development_data():
    before, now = patients(0), patients(1, spread=2, shift=1)
    result = pg.validate(now, Y, developed(before), resamples=0)
    mix = result.table("case_mix").set_index("variable")
    assert list(mix.index) == ["x", "stage=II", "linear predictor"]
    expected = [before.x.mean(), before.x.std(), now.x.mean(), now.x.std()]
    assert list(mix.loc["x"])[:4] == pytest.approx(expected)
    (correlation,) = result.table("case_mix_correlations").validation
    assert correlation == pytest.approx(now.x.corr(now.stage == "II"))
    outside = (~now.x.between(before.x.min(), before.x.max())).sum()
    assert result.facts["outside_range"] == {"x": outside}
    assert any(f"{outside} of x" in note for note in result.notes)


def test_the_model_based_c_is_the_expected_share_of_concordant_pairs(ten_binary):
    pairs = np.array([(p * (1 - q), np.sign(p - q)) for p, q in permutations(ten_binary.p, 2)])
    expected = np.average((pairs[:, 1] + 1) / 2, weights=pairs[:, 0])
    result = pg.validate(ten_binary, Y, "p", measures="model_based_c")
    assert result["model_based_c"].value == pytest.approx(expected)


def test_the_membership_model_tells_data_sets_apart():
    before, now = patients(0), patients(1, shift=1)
    model = developed(before)
    both = pd.concat([before.assign(new=0), now.assign(new=1)])
    by_hand = pg.develop(both, pg.Binary("new"), pg.Logistic("x + stage + y"), validation=None)

    def membership(data):
        return pg.validate(data, Y, model, development_data=before, measures="auc")["membership_c"]

    assert membership(now).value == pytest.approx(by_hand.apparent["auc"].value, abs=1e-5)
    assert membership(before).value == pytest.approx(0.5)


def test_a_model_is_measured_as_it_would_be_used():
    model, data = pg.Equation.logistic("-0.5 + x", fill_in={"x": 0.2}), patients(1)
    data.loc[:99, "x"] = np.nan
    as_used = pg.validate(data, Y, model, missing="fill_in", measures="auc")
    risks = model.predict(data, missing="fill_in")
    assert as_used["auc"] == pg.validate(data, Y, risks, measures="auc")["auc"]
    assert any("100 of 400 rows" in note for note in as_used.notes)


def test_imputed_outcomes_share_their_strata():
    data = patients(1).astype({"y": float})
    data.loc[:150, "y"] = np.nan
    model = pg.Equation.logistic("-0.5 + x")
    result = pg.validate(data, Y, model, missing=pg.Impute(m=5), by="stage", resamples=30)
    assert result.table("strata").share.sum() == pytest.approx(1)
    assert result["ici", "II"].upper > result["ici", "II"].value


def test_the_models_labels_serve_where_the_data_have_none(ten_binary):
    inputs = {"x": {"label": "Age"}, "p": {"label": "Marker"}}
    model = pg.Equation.logistic("-3 + 0.5*x + p", inputs=inputs)
    data = pg.declare(ten_binary, labels={"p": "Our marker"})
    result = pg.validate(data, pg.Binary("y"), model, measures="auc")
    assert result.facts["labels"] == {"x": "Age", "p": "Our marker"}
