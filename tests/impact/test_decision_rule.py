"""A decision rule against what clinicians did."""

import numpy as np
import pandas as pd
import pytest

import prognos as pg
from prognos import impact

Y = pg.Binary("y")


@pytest.fixture
def ten(ten_binary):
    return ten_binary.assign(admitted=[1, 1, 0, 0, 1, 1, 1, 0, 1, 1])


def patients(generator, size=500):
    risk = generator.beta(1, 4, size)
    admitted = generator.random(size) < 0.2 + risk
    return pd.DataFrame({"p": risk, "y": generator.random(size) < risk, "admitted": admitted})


def test_ten_patients_by_hand(ten):
    result = impact.decision_rule(
        ten, Y, "p", decision="admitted", cuts=0.6, treatment_cost=2, missed_cost=10
    )
    found = {
        name: [estimate.value for estimate in group.values()]
        for name, group in result.groups.items()
    }
    assert found["rule"] == pytest.approx([400, 200, 400, 2800])
    assert found["clinicians"] == pytest.approx([700, 200, 100, 3400])
    assert [estimate.value for estimate in result.estimates.values()] == pytest.approx(
        [-300, 0, 300, -600]
    )
    assert result["treated", "rule"].lower == pytest.approx(168.2, abs=0.05)  # Wilson, 4 of 10
    each = np.array([-2, -2, 0, 0, -2, 8, 0, -8, 0, 0])
    assert result["cost"].se == pytest.approx(1000 * each.std() / np.sqrt(10))
    assert result.table("agreement")["patients"].tolist() == [2, 4, 1, 3]


def test_a_model_brings_its_classes_and_actions(ten):
    classes = {
        "names": ["low", "middle", "high"],
        "cuts": [0.3, 0.7],
        "actions": ["home", "ward", "ICU"],
    }
    model = pg.Equation.logistic("-3 + 0.55*x", classes=classes)
    ten["sent"] = ["home"] * 4 + ["ward"] * 5 + ["ICU"]
    highest = impact.decision_rule(ten, Y, model, decision="sent")
    assert highest["treated", "rule"].value == pytest.approx(400)
    assert highest["treated", "clinicians"].value == pytest.approx(100)
    assert "Only class high" in highest.notes[-1]
    admitted = impact.decision_rule(ten, Y, model, decision="sent", treat=["ward", "ICU"])
    assert admitted["treated"].value == pytest.approx(700 - 600)


def test_treating_everyone_is_a_strategy(ten):
    result = impact.decision_rule(ten.assign(admitted=1), Y, "p", decision="admitted", cuts=0.6)
    assert result["missed", "clinicians"].value == 0 < result["missed", "clinicians"].upper


def test_censored_patients_are_not_counted_as_event_free(ten_followed):
    outcome = pg.TimeToEvent("time", "event", horizon=5)
    result = impact.decision_rule(ten_followed.assign(a=0), outcome, "r", decision="a", cuts=0.9)
    assert result["missed", "rule"].value == pytest.approx(451.4, abs=0.05)


def test_without_censoring_follow_up_equals_a_binary_outcome():
    data = patients(np.random.default_rng(0))
    data["time"] = np.where(data.y, 1, 3)
    binary, followed = (
        impact.decision_rule(data, outcome, "p", decision="admitted", cuts=0.2, missed_cost=5)
        for outcome in (Y, pg.TimeToEvent("time", "y", horizon=2))
    )
    pd.testing.assert_frame_equal(followed.table(), binary.table())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs risk classes"),
        ({"cuts": 20}, "For 20%, write 0.2"),
        ({"cuts": 0.5, "actions": ["a"]}, "2 risk classes"),
        ({"cuts": 0.5, "actions": ["home", "admit"], "treat": "ICU"}, "treat cannot be 'ICU'"),
        ({"cuts": 0.5, "treated": "ward"}, "'admitted' has the values 0, 1, not 'ward'"),
    ],
)
def test_refusals(ten, options, message):
    with pytest.raises(pg.PrognosError, match=message):
        impact.decision_rule(ten, Y, "p", decision="admitted", **options)


@pytest.mark.slow
def test_intervals_cover():
    generator = np.random.default_rng(1)
    options = {"decision": "admitted", "cuts": 0.2, "treatment_cost": 1, "missed_cost": 10}

    def estimates(size):
        result = impact.decision_rule(patients(generator, size), Y, "p", **options)
        return [*result.estimates.values(), *result.groups["rule"].values()]

    truth = np.array([estimate.value for estimate in estimates(3_000_000)])
    limits = np.array(
        [[(found.lower, found.upper) for found in estimates(500)] for _ in range(2000)]
    )
    coverage = np.mean((limits[:, :, 0] <= truth) & (truth <= limits[:, :, 1]), axis=0)
    print("\n coverage", coverage)
    assert coverage == pytest.approx(0.95, abs=0.02)
