"""Fixed models: R's answers, cases worked by hand, and invariants."""

import numpy as np
import pandas as pd
import pytest
from r_answers import cases, near, rows

import prognos as pg

BINARY = pg.Binary("y")


def compared(case, **options):
    inputs, data = case["inputs"], rows(case)
    if "outcome" in inputs:
        outcome = pg.Binary(inputs["outcome"])
    else:
        competing = [2] if (data[inputs["status"]] == 2).any() else []
        follow_up = inputs["time"], inputs["status"]
        outcome = pg.TimeToEvent(
            *follow_up,
            horizon=inputs["horizon"],
            competing_values=competing,
            censoring="independent",
        )
    return pg.compare(data, outcome, inputs["risk_old"], inputs["risk"], **options)


@pytest.fixture(scope="module")
def followed():
    random = np.random.default_rng(1)
    x, z = random.normal(size=(2, 800))
    time = random.exponential(np.exp(-0.7 * x - 0.6 * z) * 3)
    end = random.uniform(0, 4, 800)
    data = pd.DataFrame({"x": x, "z": z, "full": time, "y": 1 * (time <= 1), "all": 1})
    data["time"], data["status"] = np.minimum(time, end), 1 * (time <= end)
    data["old"] = 1 - np.exp(-np.exp(0.6 * x) / 3)
    data["new"] = 1 - np.exp(-np.exp(0.7 * x + 0.6 * z) / 3)
    return data


CENSORED = pg.TimeToEvent("time", "status", horizon=1, censoring="independent")


@pytest.mark.parametrize("name", cases("added_value"))
def test_nri_and_idi_are_those_of_r(name):
    case = cases("added_value")[name]
    result, expected = compared(case, cuts=case["inputs"]["cuts"]), case["expected"]
    for measure, key in [("nri", "categorical"), ("nri_continuous", "continuous")]:
        for suffix, part, se in [
            ("", "nri", "se"),
            ("_events", "events", "events_se"),
            ("_nonevents", "nonevents", "nonevents_se"),
        ]:
            assert result[measure + suffix].value == near(case, expected[key][part])
            if se in expected[key]:
                assert result[measure + suffix].se == near(case, expected[key][se])
    form = "" if "binary" in name else "_chambless"
    assert result[f"idi{form}"].value == near(case, expected["idi"])
    assert result[f"relative_idi{form}"].value == near(case, expected["relative_idi"])
    if "binary" in name:
        assert result["idi"].se == near(case, expected["idi_se"])
        for kind in ("events", "nonevents"):
            assert list(result.table("reclassification")[kind]) == list(
                np.ravel(expected[f"table_{kind}"])
            )


@pytest.mark.parametrize("name", cases("binary"))
def test_delong_is_that_of_r(name):
    case = cases("binary")[name]
    found, expected = (
        compared(case, measures="delta_auc")["delta_auc"],
        case["expected"]["delong_paired"],
    )
    assert [found.value, found.se, found.p] == near(
        case, [expected[k] for k in ("difference", "se", "p")]
    )


@pytest.mark.parametrize("name", cases("survival"))
def test_censored_differences_are_those_of_r(name):
    case = cases("survival")[name]
    result = compared(case, measures=["delta_auc", "delta_brier"])
    for measure in ("auc", "brier"):
        found, expected = result[f"delta_{measure}"], case["expected"][f"{measure}_difference"]
        assert [found.value, found.se] == near(case, [expected["estimate"], expected["se"]])


def test_a_group_that_is_not_followed_leaves_the_nri_undefined(ten_followed):
    data = ten_followed.assign(new=ten_followed.r + 0.1 * (ten_followed.index == 2))
    result = pg.compare(data, pg.TimeToEvent("time", "event", horizon=5), "r", "new")
    assert "followed to the horizon" in result["nri_continuous"].note
    assert result["idi"].value == pytest.approx(0)


def test_a_ratio_to_a_slope_that_may_be_zero_has_no_interval(ten_binary):
    weak = ten_binary.assign(weak=[0.2, 0.6, 0.5, 0.3, 0.5, 0.3, 0.4, 0.6, 0.4, 0.4])
    found = pg.compare(weak, BINARY, "weak", "p")["relative_idi"]
    assert (found.value, found.lower) == (pytest.approx(6), None)


def test_without_censoring_they_equal_the_binary_ones(followed):
    outcomes = BINARY, pg.TimeToEvent("full", "all", horizon=1)
    binary, timed = (pg.compare(followed, one, "old", "new", cuts=[0.2, 0.4]) for one in outcomes)
    for measure, estimate in binary.estimates.items():
        assert timed[measure].value == pytest.approx(estimate.value, abs=1e-12)
        assert timed[measure].se == pytest.approx(estimate.se, rel=0.005)


def test_analytic_errors_are_those_of_the_bootstrap(followed):
    analytic = pg.compare(followed, CENSORED, "old", "new", cuts=[0.2, 0.4])
    drawn = pg.compare(followed, CENSORED, "old", "new", cuts=[0.2, 0.4], interval="percentile")
    for measure, estimate in analytic.estimates.items():
        assert drawn[measure].method == "bootstrap percentiles"
        assert drawn[measure].value == estimate.value
        assert drawn[measure].se == pytest.approx(estimate.se, rel=0.1)


def test_a_bootstrap_repeats_and_leaves_the_auc_alone(followed):
    def run(**options):
        measures = ["idi", "delta_auc"]
        return pg.compare(
            followed, CENSORED, "old", "new", measures=measures, resamples=600, **options
        )

    first, again, other = run(jobs=1), run(jobs=2), run(seed=1)
    assert first["idi"] == again["idi"] != other["idi"]
    assert first["delta_auc"] == other["delta_auc"]


def test_several_rivals_and_the_differences_of_their_own_measures(followed):
    data = followed.assign(same=followed.old)
    result = pg.compare(data, CENSORED, "old", "new", "same", thresholds=[0.3])
    old, new = (
        pg.validate(data, CENSORED, one, thresholds=[0.3], resamples=0) for one in ("old", "new")
    )
    for measure in ("auc", "harrell_c", "uno_c", "brier", "net_benefit"):
        gain = new[measure].value - old[measure].value
        assert result[f"delta_{measure}", "new"].value == pytest.approx(gain)
        assert result[f"delta_{measure}", "same"].value == 0
    assert result["calibration_slope", "new"] == new["calibration_slope"]
    with pytest.raises(pg.PrognosError, match="one 'idi' for each"):
        result["idi"]


@pytest.mark.parametrize("outcome", [BINARY, CENSORED])
def test_recalibration_takes_away_the_reward_for_overconfidence(followed, outcome):
    odds = (followed.new / (1 - followed.new)) ** 2
    bold = (
        odds / (1 + odds) if outcome is BINARY else -np.expm1(-((-np.log1p(-followed.new)) ** 1.2))
    )
    data = followed.assign(bold=bold)
    assert pg.compare(data, outcome, "new", "bold")["idi"].lower > 0
    result = pg.compare(data, outcome, "new", "bold", recalibrate=True, resamples=50)
    assert result["idi"].value == pytest.approx(0, abs=1e-6)
    for measure in ("calibration_slope", "oe_ratio"):
        assert result[measure, "bold"].value == pytest.approx(1, abs=1e-6)


def test_development_data_are_recognised(followed):
    first, second = followed[:400], followed[400:]
    models = [
        pg.develop(first, BINARY, pg.Logistic(f), validation=None).model for f in ("x", "x + z")
    ]
    assert pg.compare(first, BINARY, *models).title.startswith("Apparent")
    assert not pg.compare(second, BINARY, *models).facts["apparent"]


def test_imputations_are_pooled(followed):
    models = pg.Equation.logistic("-1 + 0.7*x"), pg.Equation.logistic("-1 + 0.9*x + 0.8*z")
    missing_values = followed.assign(z=followed.z.mask(followed.index % 4 == 0))
    whole = pg.compare(followed, BINARY, *models, cuts=[0.3])
    pooled = pg.compare(missing_values, BINARY, *models, cuts=[0.3], missing=pg.Impute(m=5))
    assert pooled["idi"].se > whole["idi"].se
    assert pooled["idi"].lower < whole["idi"].value < pooled["idi"].upper
    assert pooled.table("reclassification").patients.sum() == 800


def test_a_continuous_outcome_has_errors_to_compare(followed):
    data = followed.assign(y=followed.x + followed.z, a=followed.x, b=followed.x + followed.z / 2)
    result = pg.compare(data, pg.Continuous("y"), "a", "b")
    assert list(result.estimates) == ["delta_r2", "delta_rmse"]
    assert result["delta_rmse"].value == pytest.approx(-np.sqrt((followed.z**2).mean()) / 2)


@pytest.mark.parametrize(
    ("rivals", "options", "message"),
    [
        ((), {}, "1 to 19 rivals"),
        (("p",), {"measures": "nri"}, "needs cuts"),
        (("p",), {"measures": "delta_uno_c"}, "does not apply"),
        (("p",), {"cuts": [20]}, "write 0.2"),
        (("p",), {"names": ["a", "a"]}, "2 different names"),
        (("p",), {"interval": "percentile", "resamples": 0}, "at least 40"),
        (("p",), {"validation": None}, "for recipes"),
        ((pg.Logistic("x"),), {}, "recipes with recipes"),
        (("flipped",), {"recalibrate": True}, "flipped cannot be recalibrated"),
    ],
)
def test_refusals(ten_binary, rivals, options, message):
    with pytest.raises(pg.PrognosError, match=message):
        pg.compare(ten_binary.assign(flipped=1 - ten_binary.p), BINARY, "p", *rivals, **options)


def test_a_bootstrap_under_heavy_weights_is_widened_as_the_analytic_interval_is():
    random = np.random.default_rng(0)
    old, new = random.uniform(0.1, 0.9, (2, 200))
    weights = np.where(np.arange(200) < 4, 100, 1)
    data = pd.DataFrame({"y": random.random(200) < new, "old": old, "new": new, "w": weights})
    analytic, drawn = (
        pg.compare(
            data, pg.Binary("y"), "old", "new", weights="w", measures="delta_brier", interval=kind
        )["delta_brier"]
        for kind in ("normal", "percentile")
    )
    assert analytic.upper - analytic.value > 2.5 * analytic.se
    assert drawn.se > 1.2 * analytic.se
