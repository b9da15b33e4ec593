"""Riley's criteria against pmsampsize's stored answers."""

import numpy as np
import pytest
from r_answers import cases, near
from scipy.special import expit

from prognos import PrognosError, plan
from prognos.presentation.sections.sample_size import findings

NAMES = {
    "csrsquared": "cox_snell_r2",
    "nagrsquared": "nagelkerke_r2",
    "cstatistic": "auc",
    "prevalence": "event_rate",
    "rate": "event_rate",
    "timepoint": "horizon",
    "meanfup": "mean_follow_up",
    "rsquared": "r2",
    "intercept": "mean",
}
KINDS = {"b": "binary", "s": "time_to_event", "c": "continuous"}
FOLLOWED = {"parameters": 10, "event_rate": 0.11, "horizon": 5, "mean_follow_up": 4.5}


@pytest.mark.parametrize("name", cases("sample_size"))
def test_matches_r(name):
    case = cases("sample_size")[name]
    inputs = {NAMES.get(key, key): value for key, value in case["inputs"].items()}
    result = plan.development_size(KINDS[inputs.pop("type")], **inputs)
    for measure, expected in case["expected"].items():
        if measure == "n_by_criterion":
            assert result.table("criteria")["n"].tolist() == expected
        else:
            assert result[measure].value == near(case, expected)


def test_r2_from_c_is_integrated():
    case = cases("sample_size")["size_binary_from_c"]
    result = plan.development_size(parameters=24, event_rate=0.174, auc=0.89)
    expected = case["alternatives"]["cox_snell_r2_by_integration"]
    assert result["cox_snell_r2"].value == pytest.approx(expected, rel=1e-8)


def test_rule_of_thumb():
    result = plan.development_size(parameters=12, event_rate=0.04, auc=0.8)
    assert result["n_events_per_parameter"].value == 3000


def test_a_rare_outcome_keeps_its_small_r2():
    result = plan.development_size(parameters=5, event_rate=0.0001, nagelkerke_r2=0.15)
    assert result["nagelkerke_r2"].value == pytest.approx(0.15)


def test_margin_at_the_horizon_binds_on_request():
    options = FOLLOWED | {"nagelkerke_r2": 0.25, "shrinkage": 0.85}
    required = plan.development_size("time_to_event", margin=0.05, **options)["n"].value
    assert required > 243
    assert f"{required:.0f} patients" in plan.development_size("survival", **options).notes[0]


def test_r2_from_harrells_c():
    # D = 1.18208; likelihood ratio per patient = 0.495 * ln(1 + pi/8 * D^2) = 0.21653.
    result = plan.development_size("time_to_event", auc=0.7, **FOLLOWED)
    assert result["cox_snell_r2"].value == pytest.approx(0.1947, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_rate": 17, "auc": 0.8}, "above 0 and below 1"),
        ({"event_rate": 0.04, "cox_snell_r2": 0.3}, "below 0.285"),
        ({"event_rate": 0.1, "auc": 0.4}, "above 0.5"),
        ({"event_rate": 0.1}, "exactly one of"),
        ({"auc": 0.8}, "needs event_rate"),
        ({"event_rate": 0.1, "auc": 0.8, "horizon": 5}, "does not use horizon"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PrognosError, match=message):
        plan.development_size(parameters=10, **options)


def test_a_risk_is_stated_and_can_be_given():
    study = {"parameters": 10, "horizon": 5, "mean_follow_up": 4, "auc": 0.75}
    as_rate = plan.development_size("time_to_event", event_rate=0.2, **study)
    assert "a risk of 63.2% by time 5" in " ".join(findings(as_rate))
    assert "give it as risk" in as_rate.notes[-1]
    by_risk = plan.development_size("time_to_event", risk=0.2, **study)
    by_rate = plan.development_size("time_to_event", event_rate=-np.log(0.8) / 5, **study)
    assert by_risk["risk"].value == 0.2
    assert findings(by_risk) == findings(by_rate)
    with pytest.raises(PrognosError, match="exactly one of: risk, event_rate"):
        plan.development_size("time_to_event", risk=0.2, event_rate=0.2, **study)
    with pytest.raises(PrognosError, match="does not use risk"):
        plan.development_size(parameters=10, event_rate=0.2, risk=0.2, auc=0.8)


def test_a_weak_model_needs_rileys_size_and_a_strong_one_more():
    weak, strong = (
        plan.development_size(parameters=10, event_rate=0.2, auc=auc) for auc in (0.55, 0.9)
    )
    assert weak["n_recommended"].value == pytest.approx(weak["n"].value, rel=0.02)
    assert strong["n_recommended"].value > 1.5 * strong["n"].value
    assert f"At least {strong['n_recommended'].value:.0f} patients" in findings(strong)[0]


def fit_logistic(design, events):
    design, fitted = np.column_stack([design, np.ones(len(design))]), 0
    risk = np.full(len(design), 0.5)
    for _ in range(9):
        information = design.T * (risk * (1 - risk)) @ design
        fitted = fitted + np.linalg.solve(information, design.T @ (events - risk))
        risk = expit(design @ fitted)
    return fitted[:-1]


def fit_cox(design, times):
    """Follow-up ends at time 1."""
    order = np.argsort(-times)
    design, events, fitted = design[order], times[order] < 1, np.zeros(design.shape[1])
    for _ in range(9):
        hazards = np.exp(design @ fitted)
        at_risk = hazards.cumsum()
        means = ((hazards[:, None] * design).cumsum(axis=0) / at_risk[:, None])[events]
        expected = hazards * (events / at_risk)[::-1].cumsum()[::-1]
        information = design.T * expected @ design - means.T @ means
        fitted += np.linalg.solve(information, design.T @ (events - expected))
    return fitted


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "mean", "sd", "parameters"),
    [
        ("binary", -1.5, 0.8, 10),
        ("binary", -2.5, 2.4, 10),
        ("binary", -3.5, 2.2, 30),
        ("time_to_event", -1.5, 0.7, 10),
        ("time_to_event", -2.5, 2.0, 10),
        ("time_to_event", 0, 2.0, 20),
    ],
)
def test_the_recommended_size_reaches_the_slope(kind, mean, sd, parameters):
    """With fitters of its own, and a plan made from what a large sample shows."""
    random, is_binary = np.random.default_rng(1), kind == "binary"
    fit = fit_logistic if is_binary else fit_cox

    def draw(patients):
        design = random.normal(size=(patients, parameters))
        linear = mean + sd * design.sum(axis=1) / np.sqrt(parameters)
        if is_binary:
            return design, linear, random.random(patients) < expit(linear)
        return design, linear, random.exponential(size=patients) * np.exp(-linear)

    new, linear, outcome = draw(40_000)
    times = np.where(outcome, 0, 1) if is_binary else np.minimum(outcome, 1)
    first, second = random.integers(len(times), size=(2, 2_000_000))
    auc, risk = (
        np.mean((linear[first] > linear[second])[times[first] < times[second]]),
        np.mean(times < 1),
    )
    study = {"event_rate": risk}
    if not is_binary:
        study = {"risk": risk, "horizon": 1, "mean_follow_up": risk / -np.log1p(-risk)}
    size = plan.development_size(kind, parameters=parameters, auc=auc, **study)

    def typical_slope(patients):
        fits = (fit(*draw(int(patients))[::2]) for _ in range(200))
        slopes = [fit((new @ fitted)[:, None], outcome)[0] for fitted in fits]
        return np.median(slopes) / fit(linear[:, None], outcome)[0]

    reached, by_riley = (typical_slope(size[name].value) for name in ("n_recommended", "n"))
    print(
        f"\n{auc:.2f} {risk:.2f}",
        size["n_recommended"],
        reached,
        size["n"],
        by_riley,
        size["slope_at_riley_size"],
    )
    assert reached == pytest.approx(0.9, abs=0.025)
    assert by_riley == pytest.approx(size["slope_at_riley_size"].value, abs=0.04)
