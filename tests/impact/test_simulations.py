"""Tests hold their level, and stated power is met. Run with `-m slow -s` to see the rates."""

import numpy as np
import pytest
import simulated_impact as simulated

import prognos as pg
from prognos import impact

pytestmark = pytest.mark.slow
REPEATS = 2000


def rejections(analyse, scenario):
    generator = np.random.default_rng(0)
    results = (analyse(generator, **scenario) for _ in range(REPEATS))
    tests = [
        {name: found.p for name, found in result.estimates.items() if found.p is not None}
        for result in results
    ]
    shown = [name for name in tests[0] if name not in ("trend_before", "final_effect")]
    rates = {name: float(np.mean([test.get(name, 1) < 0.05 for test in tests])) for name in shown}
    print("\n", analyse.__name__, scenario, {name: f"{rate:.1%}" for name, rate in rates.items()})
    return rates


def outcome(scenario):
    return pg.Binary("y") if scenario.get("binary", True) else pg.Continuous("y")


def parallel(generator, covariates=None, **scenario):
    data = simulated.parallel(generator, **scenario)
    options = {"arm": "arm", "cluster": "site", "covariates": covariates}
    return impact.cluster_trial(data, outcome(scenario), **options)


def wedge(generator, **scenario):
    data = simulated.wedge(generator, **scenario)
    return impact.stepped_wedge(data, outcome(scenario), arm="arm", cluster="site", period="period")


def series(generator, **scenario):
    data = simulated.series(generator, **scenario)
    return impact.interrupted_time_series(data, pg.Continuous("y"), time="month", start=25)


def patients(generator, **scenario):
    data = simulated.patients_by_month(generator, **scenario)
    return impact.interrupted_time_series(data, pg.Binary("y"), time="month", start=25)


@pytest.mark.parametrize(
    ("analyse", "scenario"),
    [
        (parallel, {}),
        (parallel, {"cv": 0.7, "icc": 0.01, "covariates": "age"}),
        (parallel, {"cv": 0.7, "icc": 0.15}),
        (parallel, {"cv": 0.5, "means": (0.1, 0.1)}),
        (parallel, {"cv": 0.7, "binary": False}),
        (wedge, {}),
        (wedge, {"cv": 0.7, "icc": 0.15, "steps": 6, "each": 2}),
        (wedge, {"cv": 0.5, "lasting": 0.7, "trend": 0.3, "binary": False}),
        (series, {}),
        (patients, {"growth": 4}),
    ],
)
def test_a_true_null_is_rejected_about_5_percent_of_the_time(analyse, scenario):
    for name, rate in rejections(analyse, scenario).items():
        assert 0.035 <= rate <= 0.065, name


@pytest.mark.parametrize(
    ("analyse", "scenario"),
    [
        (parallel, {"each": 6, "size": 50, "cv": 0, "icc": 0.05, "means": (0.4, 0.2)}),
        (parallel, {"each": 12, "size": 40, "cv": 0.7, "icc": 0.02, "means": (0.2, 0.11)}),
        (parallel, {"each": 6, "size": 30, "cv": 0.7, "icc": 0.1, "means": (0, 0.7)}),
        (parallel, {"each": 6, "size": 30, "cv": 0, "icc": 0.15, "means": (0.6, 0.25)}),
        (wedge, {"each": 1, "size": 30, "cv": 0, "icc": 0.05, "means": (0.5, 0.25)}),
        (wedge, {"each": 3, "size": 20, "cv": 0, "icc": 0.05, "means": (0.4, 0.27)}),
        (wedge, {"each": 3, "size": 20, "cv": 0.6, "icc": 0.1, "means": (0, 0.4), "lasting": 0.8}),
    ],
)
def test_stated_power_of_a_trial_is_met(analyse, scenario):
    control, treated = scenario["means"]
    design = {"cluster_size": scenario["size"], "size_cv": scenario["cv"], "icc": scenario["icc"]}
    if control:
        design |= {"control_risk": control, "treated_risk": treated}
    else:
        design |= {"difference": treated, "sd": 1}
    if analyse is parallel:
        stated = impact.cluster_trial_power(clusters_per_arm=scenario["each"], **design)
    else:
        design["cluster_autocorrelation"] = scenario.get("lasting", 1)
        stated = impact.stepped_wedge_power(steps=4, clusters_per_step=scenario["each"], **design)
        scenario = scenario | {"trend": 0}
    rates = rejections(analyse, scenario | {"binary": bool(control)})
    powers = {"odds_ratio" if control else "mean_difference": stated["power"].value}
    if control:
        powers |= {
            name: stated[f"power_{name}"].value for name in ("risk_difference", "risk_ratio")
        }
    print("  stated", {name: f"{power:.1%}" for name, power in powers.items()})
    for name, power in powers.items():
        assert rates[name] == pytest.approx(power, abs=0.03), name


def test_the_corrected_icc_is_unbiased_with_few_clusters():
    generator = np.random.default_rng(0)
    results = [parallel(generator, each=4, cv=0.5, icc=0.05) for _ in range(500)]
    means = {
        name: np.mean([result[name].value for result in results])
        for name in ("icc", "icc_corrected")
    }
    print("\n", means)
    assert means["icc"] < 0.04
    assert means["icc_corrected"] == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("change", ["level_change", "trend_change"])
@pytest.mark.parametrize(
    "scenario",
    [
        {},
        {"season": 12},
        {"autocorrelation": 0},
        {"autocorrelation": 0.6},
        {"before": 36, "after": 12},
    ],
)
def test_other_series_hold_their_level(scenario, change):
    """A power curve starts from no effect."""
    design = {"before": 24, "after": 24, "autocorrelation": 0.4, change: 1} | scenario
    rate = impact.time_series_power(sd=1, **design).table("power_curve")["power"][0]
    print("\n", scenario, change, f"{rate:.1%}")
    assert 0.035 <= rate <= 0.065


@pytest.mark.parametrize("change", ["level_change", "trend_change"])
@pytest.mark.parametrize("autocorrelation", [0, 0.4, 0.8, 0.9])
@pytest.mark.parametrize("each_side", [12, 18, 24, 50])
def test_series_do_not_reject_too_often(each_side, autocorrelation, change):
    design = {"before": each_side, "after": each_side, "autocorrelation": autocorrelation}
    rate = impact.time_series_power(sd=1, **design, **{change: 1}).table("power_curve")["power"][0]
    print("\n", design, change, f"{rate:.1%}")
    assert 0.02 <= rate <= 0.065


def test_stated_power_of_a_time_series_is_met():
    stated = impact.time_series_power(
        before=24, after=24, sd=1, autocorrelation=0.4, level_change=2, trend_change=0.15
    )
    rates = rejections(series, {"level": 2, "slope": 0.15})
    for name in ("level_change", "trend_change"):
        print(f"  stated {stated[f'power_{name}'].value:.1%}")
        assert rates[name] == pytest.approx(stated[f"power_{name}"].value, abs=0.03)
