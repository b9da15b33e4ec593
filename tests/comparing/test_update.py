"""Updating: R's answers, and agreement with `develop` and `validate`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from r_answers import cases, near, rows, table

import prognos as pg
from prognos.data.columns import read_columns

CASE = cases("updating")["updating_logistic"]
RELAPSE, SURVIVAL = pg.Binary("rel"), pg.TimeToEvent("years", "status", horizon=5)
COMPETING = pg.TimeToEvent("years", "status", horizon=10, competing_values=[2])
QUICK = {"validation": None, "measures": ["calibration_in_the_large", "calibration_slope"]}


def fitted(data, outcome, recipe):
    return pg.develop(data, outcome, recipe, **QUICK).model


@pytest.fixture(scope="module")
def wilms():
    return fitted(table("nwtco").query("study == 3"), RELAPSE, pg.Logistic("age + stage + histol"))


@pytest.fixture(scope="module", params=["logistic", "linear", "cox", "weibull", "fine_gray"])
def moved(request):
    """New data, the outcome, a family, its formula, and its model from other patients."""
    gbsg, rotterdam, mgus = pg.datasets.gbsg(), pg.datasets.rotterdam(), pg.datasets.mgus2()
    old, new, outcome, family = {
        "logistic": (rotterdam, gbsg, pg.Binary("status"), pg.Logistic),
        "linear": (rotterdam, gbsg, pg.Continuous("years"), pg.Linear),
        "cox": (rotterdam, gbsg, SURVIVAL, pg.Cox),
        "weibull": (rotterdam, gbsg, SURVIVAL, pg.Weibull),
        "fine_gray": (mgus[::2], mgus[1::2], COMPETING, pg.FineGray),
    }[request.param]
    if isinstance(outcome, pg.TimeToEvent):  # which is updated by the model's own regression
        outcome = replace(outcome, follow_up="all")
    formula = "age + sex" if family is pg.FineGray else "age + size + log(nodes + 1)"
    return new, outcome, family, formula, fitted(old, outcome, family(formula))


def test_an_update_has_the_checks_of_a_development(moved):
    data, outcome, family, formula, model = moved
    plain = {"validation": None, "resamples": 0}
    updated = pg.update(data, outcome, model, method="refit", **plain)
    developed = pg.develop(data, outcome, family(formula), **plain)
    checks = {"term_tests", "variance_inflation", "proportional_hazards", "characteristics"}
    for name in checks & developed.tables.keys():
        pd.testing.assert_frame_equal(updated.table(name), developed.table(name))
    per_df = "patients_per_df" if family is pg.Linear else "events_per_df"
    assert updated[per_df].value == developed[per_df].value


def test_an_update_takes_the_options_of_the_checks():
    data, plain = pg.datasets.gbsg(), {"validation": None, "resamples": 0}
    asked = {"interactions": ["age:size", "pgr:nodes"], "time_transform": "rank"} | plain
    formula = "rcs(age, [40, 50, 65]) + size + log(pgr + 1)"
    old = pg.develop(data[::2], SURVIVAL, pg.Cox(formula), **plain).model
    updated = pg.update(data, SURVIVAL, old, method="refit", add="nodes", **asked)
    developed = pg.develop(data, SURVIVAL, pg.Cox(f"{formula} + nodes"), **asked)
    for name in ("term_tests", "proportional_hazards"):
        pd.testing.assert_frame_equal(updated.table(name), developed.table(name))
    assert updated.table("term_tests").query("test == 'added interaction'")["p"].count() == 2
    weibull = pg.develop(data, SURVIVAL, pg.Weibull("age"), **plain).model
    with pytest.raises(pg.PrognosError, match="time_transform is for"):
        pg.update(data, SURVIVAL, weibull, time_transform="rank")


def test_the_checks_know_an_inherited_spline_and_interaction():
    data, recipe = pg.datasets.gbsg(), pg.Cox("rcs(age, [40, 50, 65]) + size*nodes")
    plain = {"validation": None, "resamples": 0}
    developed = pg.develop(data, SURVIVAL, recipe, **plain)
    updated = pg.update(data, SURVIVAL, developed.model, **plain)
    for name in ("term_tests", "variance_inflation"):
        pd.testing.assert_frame_equal(updated.table(name), developed.table(name))
    assert updated["events_per_df"].value == updated.facts["events"] == 285  # for the one slope


def test_the_checks_pass_over_a_level_that_nobody_has(wilms):
    data = table("nwtco").query("study == 4")
    data = data[data["histol"] == data["histol"].iloc[0]]
    result = pg.update(data, RELAPSE, wilms, validation=None, resamples=0)
    assert set(result.table("term_tests")["term"]) == {"age", "stage"}


def test_inherited_powers_are_still_known_as_a_curve():
    data = pg.datasets.gbsg()
    developed = pg.develop(data, SURVIVAL, pg.Cox("fp(age) + size"), **QUICK)
    updated = pg.update(data, SURVIVAL, developed.model, method="refit", **QUICK)
    assert updated.facts["curve_columns"] == developed.facts["curve_columns"] != []


def test_the_updates_are_those_of_r(wilms):
    data, expected = rows(CASE), CASE["expected"]
    for model in (wilms, "p_new"):
        for method, key in [("intercept", "intercept_only"), ("recalibrate", "recalibration")]:
            result = pg.update(data, RELAPSE, model, method=method, **QUICK)
            for term, value in expected[key]["coef"].items():
                found = result["update_slope" if term == "lp" else "update_intercept"]
                assert [found.value, found.se] == near(CASE, [value, expected[key]["se"][term]])
    result = pg.update(data, RELAPSE, wilms, method="closed_test", **QUICK)
    found = result.table("coefficients").set_index("term")
    assert dict(found.coefficient) == near(CASE, expected["refit"]["coef"])
    assert dict(found.se) == near(CASE, expected["refit"]["se"])
    assert result.facts["update"] == expected["closed_test_choice"]
    names = {"intercept": "intercept_only", "recalibrate": "recalibration"}
    for row in result.table("update_tests").replace(names).itertuples():
        test = expected["tests"][f"{row.update}_vs_{row.against}"]
        assert [row.chi_square, row.df, row.p] == near(CASE, [test["chisq"], test["df"], test["p"]])


def test_each_method_is_a_development_on_the_right_columns(moved, tmp_path):
    data, outcome, family, formula, model = moved
    data = data.assign(extra=np.cos(np.arange(len(data))))
    data["lp"] = model.linear_predictors(read_columns(data, model.predictors))[0]
    for options, equivalent in [
        ({"method": "recalibrate"}, "lp"),
        ({"method": "refit"}, formula),
        ({"add": "extra + age"}, "lp + extra + age"),
        ({"method": "refit", "add": "extra"}, f"{formula} + extra"),
    ]:
        pg.update(data, outcome, model, **options, **QUICK).model.save(tmp_path / "new.json")
        updated, direct = (
            pg.load_model(tmp_path / "new.json"),
            fitted(data, outcome, family(equivalent)),
        )
        assert list(updated.predict(data)) == pytest.approx(list(direct.predict(data)), rel=1e-6)
        assert model.provenance.checksum in updated.provenance.parent
    assert np.array(updated.parts[0].covariance)[1:, 1:] == pytest.approx(
        np.array(direct.parts[0].covariance)[1:, 1:], rel=1e-5
    )


def test_refitting_is_validated_as_a_development_is(moved):
    data, outcome, family, formula, model = moved
    options = {"validation": pg.Bootstrap(10), "measures": "calibration_slope"}
    updated = pg.update(data, outcome, model, method="refit", **options)
    developed = pg.develop(data, outcome, family(formula), **options)
    assert updated["calibration_slope"].value == pytest.approx(
        developed["calibration_slope"].value, abs=1e-3
    )
    original = pg.validate(data, outcome, model, measures="calibration_slope")
    assert updated["calibration_slope", "original"] == original["calibration_slope"]


def test_a_new_intercept_sets_the_level_and_keeps_the_order(moved):
    data, outcome, family, _, model = moved
    result = pg.update(data, outcome, model, method="intercept", **QUICK)
    if family is pg.Weibull:  # its likelihood matches the events over all of follow-up
        hazard = (
            -np.log1p(-result.model.predict(data)) * (data.years / 5) ** result.model.link.shape
        )
        assert hazard.sum() == pytest.approx(data.status.sum())
    else:
        assert result["calibration_in_the_large"].value == pytest.approx(0, abs=0.06)
    slope = result["calibration_slope", "original"].value
    assert result["calibration_slope"].value == pytest.approx(slope)


def test_a_closed_test_that_keeps_the_original_keeps_it_in_resamples(moved):
    data, outcome, family, formula, _ = moved
    model = fitted(data, outcome, family(formula))
    options = {"validation": pg.CrossValidation(3, 1), "measures": "calibration_in_the_large"}
    result = pg.update(data, outcome, model, method="closed_test", alpha=1e-9, **options)
    assert result.facts["update"] == "original"
    assert result.table("update_tests").chi_square.max() < 1
    assert result.model.predict(data).equals(model.predict(data))
    level = result["calibration_in_the_large", "original"].value
    assert result["calibration_in_the_large"].value == pytest.approx(level, abs=1e-8)
    assert "developed on" in result.notes[0]


def test_an_original_that_is_kept_has_the_horizon_of_the_outcome():
    data = pg.datasets.gbsg()
    model, sooner = (
        fitted(data, SURVIVAL, pg.Cox("nodes")),
        pg.TimeToEvent("years", "status", horizon=2),
    )
    result = pg.update(data, sooner, model, method="closed_test", **QUICK)
    assert (result.facts["update"], result.model.horizon) == ("original", 2)
    assert result["calibration_in_the_large"] == result["calibration_in_the_large", "original"]


def test_shrinkage_lies_between_recalibration_and_the_refit(wilms):
    def slopes(**options):
        result = pg.update(rows(CASE), RELAPSE, wilms, **options, **QUICK)
        return result, result.table("coefficients").coefficient[1:].to_numpy()

    (result, shrunk), (_, refit), (_, simple) = (
        slopes(method="refit", shrink=True),
        slopes(method="refit"),
        slopes(),
    )
    factor = 1 - 4 / CASE["expected"]["tests"]["refit_vs_recalibration"]["chisq"]
    assert result["shrinkage_factor"].value == pytest.approx(factor)
    assert shrunk == pytest.approx(simple + factor * (refit - simple))
    assert result["calibration_in_the_large"].value == pytest.approx(0, abs=1e-8)


def test_an_absent_level_keeps_its_coefficient(wilms):
    result = pg.update(rows(CASE).query("stage != 'IV'"), RELAPSE, wilms, method="refit", **QUICK)
    row = result.table("coefficients").set_index("term").loc["stage=IV"]
    assert row.coefficient == row.original
    assert "stage=IV" in result.notes[0]


def test_a_gaussian_time_model_is_updated_by_probit_regression():
    import statsmodels.api as sm

    random = np.random.default_rng(3)
    x = random.normal(size=500)
    data = pd.DataFrame({"x": x, "y": 1 * (42 - 4 * x + 6 * random.normal(size=500) < 37)})
    model = pg.Equation.gaussian_time("45 - 2*x", sd=7, horizon=37)
    updated = pg.update(data, pg.Binary("y"), model, **QUICK).model
    expected = sm.Probit(data.y, sm.add_constant(x)).fit(disp=0).predict()
    assert list(updated.predict(data)) == pytest.approx(list(expected))
    assert updated.link == model.link


def test_risks_by_a_horizon_update_as_their_model_does():
    data, model = (
        pg.datasets.gbsg(),
        fitted(pg.datasets.rotterdam(), SURVIVAL, pg.Cox("age + size")),
    )
    data["risk"] = 100 * model.predict(data)
    by_column = pg.update(data, SURVIVAL, "risk", percent=True, **QUICK).model
    by_model = pg.update(data, SURVIVAL, model, **QUICK).model
    assert list(by_column.predict(data)) == pytest.approx(list(by_model.predict(data)))


def test_imputation_pools_as_develop_does(wilms):
    data = rows(CASE)[:700].copy()
    data.loc[::4, "age"] = np.nan
    options = {"missing": pg.Impute(m=3), "validation": pg.Bootstrap(4), "measures": "auc"}
    updated = pg.update(data, RELAPSE, wilms, method="refit", **options)
    developed = pg.develop(data, RELAPSE, pg.Logistic("age + stage + histol"), **options)
    for column in ("coefficient", "se"):
        expected = list(developed.table("coefficients")[column])
        assert list(updated.table("coefficients")[column]) == pytest.approx(expected)
    assert updated["auc"].value == pytest.approx(developed["auc"].value, abs=1e-3)
    chosen = pg.update(data, RELAPSE, wilms, method="closed_test", shrink=True, **options)
    assert chosen.table("update_choices").frequency.sum() == pytest.approx(1)
    assert chosen["auc", "original"].method.endswith("3 imputations")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("p", {"method": "refit"}, "no coefficients"),
        ("p", {"method": "extend"}, "needs the new terms"),
        ("p", {"method": "intercept", "add": "x"}, "adds no terms"),
        ("p", {"shrink": True}, "has none"),
        ("p", {"method": "recalibration"}, "Did you mean 'recalibrate'"),
        ("p", {"add": "y"}, "is the outcome"),
        ("zero", {}, "exactly 0 or 1 in row 1"),
        ("x", {}, "it is no risk: give it as Score"),
        (pg.Equation.logistic("-3 + 0.5*x"), {"add": "x"}, r"from the others \(.+\): x"),
        (pg.Equation.logistic("-3 + 0.5*same"), {}, "same prediction"),
        (pg.Equation.logistic("-3 + 0.5*copy"), {}, "separation"),
    ],
)
def test_refusals(ten_binary, model, options, message):
    data = ten_binary.assign(zero=ten_binary.p - 0.1, same=1, copy=ten_binary.y)
    with pytest.raises(pg.PrognosError, match=message):
        pg.update(data, pg.Binary("y"), model, **options)


def test_right_means_of_unequal_variance_are_left_alone():
    random, outcome, changed = np.random.default_rng(0), pg.Continuous("days"), 0
    for _ in range(150):
        mean = 5 * np.exp(random.normal(size=400) / 2)
        stays = pd.DataFrame({"mean": mean, "days": random.gamma(2, mean / 2)})
        tested = pg.update(stays, outcome, "mean", method="closed_test", **QUICK)
        changed += tested.facts["update"] != "original"
    assert changed <= 16  # a test that took the variance as constant would change about 44
    updated = pg.update(stays, outcome, "mean", **QUICK)["update_slope"]
    validated = pg.validate(stays, outcome, "mean", measures="calibration_slope")
    assert updated.se == pytest.approx(validated["calibration_slope"].se, rel=0.005)
