"""`validate` against R's stored answers."""

from functools import cache

import pytest
from r_answers import cases, near, rows

import prognos as pg


@cache
def binary(name):
    case = cases("binary")[name]
    inputs = case["inputs"]
    result = pg.validate(
        rows(case),
        pg.Binary(inputs["outcome"]),
        inputs["risk"],
        setting="development" if inputs["setting"] == "development" else "independent",
        risk_groups=inputs["groups"],
        cuts=inputs["cuts"],
        thresholds=inputs["thresholds"],
        resamples=0,
    )
    return case, case["expected"], result


@cache
def followed(name, to_the_end=False):
    case = cases("survival")[name]
    inputs, data = case["inputs"], rows(case)
    outcome = pg.TimeToEvent(
        "time",
        "status",
        horizon=data["time"].max() if to_the_end else inputs["horizon"],
        event_value=1,
        competing_values=[2] if case["kind"] == "competing_performance" else [],
        censoring="independent",
    )
    measures = ["harrell_c", "hazard_slope"]
    if not to_the_end:
        measures += ["auc", "uno_c", "brier", "scaled_brier", "oe_ratio"]
        measures += ["nam_dagostino", "greenwood_nam_dagostino"]
    result = pg.validate(
        data,
        outcome,
        inputs["risk"],
        setting="development",  # R's stored tests are on one df fewer than the groups
        measures=measures,
        risk_groups=inputs["groups"],
        thresholds=inputs["thresholds"],
    )
    return case, case["expected"], result


def with_se(estimate):
    return [estimate.value, estimate.se]


def as_test(estimate):
    return {"chisq": estimate.value, "df": estimate.df, "p": estimate.p}


@pytest.mark.parametrize("name", cases("binary"))
class TestBinary:
    def test_discrimination(self, name):
        case, expected, result = binary(name)
        assert with_se(result["auc"]) == near(case, [expected["c"], expected["c_se"]])
        assert [result["auc"].lower, result["auc"].upper] == near(case, expected["c_ci_logit"])

    def test_values(self, name):
        case, expected, result = binary(name)
        names = ["brier", "scaled_brier", "nagelkerke_r2", "discrimination_slope"]
        for measure in [*names, "ici", "e50", "e90", "emax"]:
            assert result[measure].value == near(case, expected[measure]), measure
        assert result.facts["patients"] == expected["n"]
        assert result.facts["events"] == expected["events"]

    def test_calibration(self, name):
        case, expected, result = binary(name)
        stored = {"calibration_in_the_large": "citl", "calibration_slope": "slope"}
        for measure, key in (stored | {"joint_intercept": "joint_intercept"}).items():
            assert with_se(result[measure]) == near(case, [expected[key], expected[f"{key}_se"]])
        ratio = result["oe_ratio"]
        assert ratio.value == near(case, expected["oe"])
        assert ratio.se / ratio.value == near(case, expected["log_oe_se"])
        assert as_test(result["u_test"]) == near(case, expected["u_test"])

    def test_hosmer_lemeshow(self, name):
        case, expected, result = binary(name)
        stored, groups = expected["hosmer_lemeshow"], result.table("calibration_groups")
        found = as_test(result["hosmer_lemeshow"])
        assert found == near(case, {key: stored[key] for key in found})
        assert list(groups.patients) == stored["n"]
        assert list(groups.events) == stored["observed"]
        assert list(groups.predicted * groups.patients) == near(case, stored["expected"])

    def test_strata(self, name):
        case, expected, result = binary(name)
        stored, strata = expected["strata"], result.table("strata")
        assert list(strata.events) == stored["events"]
        assert list(strata.patients - strata.events) == stored["nonevents"]
        assert list(strata.likelihood_ratio) == near(case, stored["lr"])
        assert list(strata.likelihood_ratio_lower) == near(case, stored["lower"])
        assert list(strata.likelihood_ratio_upper) == near(case, stored["upper"])


@pytest.mark.parametrize("name", cases("survival"))
class TestTimeToEvent:
    def test_weighted_measures(self, name):
        case, expected, result = followed(name)
        for measure in ("auc", "brier"):
            stored = [expected[measure], expected[f"{measure}_se"]]
            assert with_se(result[measure]) == near(case, stored)
        assert result["scaled_brier"].value == near(case, expected["ipa"])

    def test_concordance(self, name):
        case, expected, result = followed(name)
        stored = {"harrell_c_truncated": result["harrell_c"], "uno_c": result["uno_c"]}
        stored["harrell_c"] = followed(name, to_the_end=True)[2]["harrell_c"]
        if case["kind"] == "competing_performance":
            stored = {"wolbers_c_truncated": result["harrell_c"]}
        for key, estimate in stored.items():
            assert with_se(estimate) == near(case, [expected[key]["c"], expected[key]["se"]])

    def test_calibration(self, name):
        case, expected, result = followed(name)
        ratio = result["oe_ratio"]
        assert ratio.value == near(case, expected["oe"])
        assert ratio.se / ratio.value == near(case, expected["log_oe_se"])
        for fact in ("observed_risk", "mean_risk"):
            assert result.facts[fact] == near(case, expected[fact])
        assert result.facts["events"] == expected["events_by_horizon"]
        for key, fitted in {
            "slope_truncated": result,
            "slope_all": followed(name, True)[2],
        }.items():
            stored = [expected[key]["slope"], expected[key]["se"]]
            assert with_se(fitted["hazard_slope"]) == near(case, stored)

    def test_groups(self, name):
        case, expected, result = followed(name)
        groups = result.table("calibration_groups")
        columns = {"n": "patients", "mean_risk": "predicted", "observed_se": "se"}
        for key, stored in expected["groups"].items():
            assert list(groups[columns.get(key, key)]) == near(case, stored)
        for test in ("nam_dagostino", "greenwood_nam_dagostino"):
            assert as_test(result[test]) == near(case, expected[test])


@pytest.mark.parametrize(
    ("validation", "name"),
    [(binary, name) for name in cases("binary")] + [(followed, name) for name in cases("survival")],
)
def test_net_benefit(validation, name):
    case, expected, result = validation(name)
    curve = result.table("net_benefit")
    assert list(curve.net_benefit) == near(case, expected["net_benefit"]["model"])
    assert list(curve.treat_all) == near(case, expected["net_benefit"]["treat_all"])
