"""The cause-specific risk against its definition."""

import numpy as np
import pytest

from prognos.numerics.survival_curves import cause_specific_risk


def by_definition(event_linear, competing_linear, event_hazard, competing_hazard):
    event = np.outer(np.exp(event_linear), event_hazard).astype(np.longdouble)
    either = event + np.outer(np.exp(competing_linear), competing_hazard)
    free = np.cumprod(np.maximum(1 - either, 0), axis=1)
    before = np.column_stack([np.ones(len(free)), free[:, :-1]])
    return (before * event / np.maximum(either, 1)).sum(axis=1).astype(float)


def test_three_times_by_hand():
    risk = cause_specific_risk(
        np.log([2.0]), np.zeros(1), np.array([0.1, 0, 0.25]), np.array([0, 0.5, 0.1])
    )
    assert risk == pytest.approx([0.2 + 0.8 * 0.5 * 0.5], abs=1e-15)


@pytest.mark.parametrize("times", [1, 63, 65, 700, 5000])
def test_the_series_is_exact_from_tiny_to_huge_hazards(times):
    random = np.random.default_rng(times)
    linears = random.normal(0, [[3], [2]], (2, 200))
    linears[:, :3] = [[-30, 40, 1], [0, 39, 40]]
    hazards = random.exponential(1 / times, (2, times)) * (random.random((2, times)) < 0.7)
    hazards[0, -1] = 0.5
    risks = cause_specific_risk(*linears, *hazards)
    assert risks == pytest.approx(by_definition(*linears, *hazards), rel=1e-12, abs=1e-17)
    assert cause_specific_risk(*linears[:, 7:8], *hazards)[0] == risks[7]


def test_a_batch_broadcasts_and_takes_limiting_predictors():
    linears = np.array([[np.inf, -np.inf, 0.0], [0.0, 0.0, 0.0]])
    risks = cause_specific_risk(linears, np.zeros(3), np.array([[0.2], [0.0]]), np.array([0.1]))
    assert risks == pytest.approx(np.array([[1, 0, 0.2], [0, 0, 0]]))
