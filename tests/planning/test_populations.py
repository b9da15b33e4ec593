"""Kundu's populations against the paper's tables, by both routes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from prognos import PrognosError, plan
from prognos.plan.papers.kundu2017 import populations

Population = plan.Population
EXPECTED = Path(__file__).parent / "expected"
FILES = {1: "table1_results", 2: "table2_results", 3: "table3", 4: "table4"}


def expected(number):
    return pd.read_csv(EXPECTED / f"kundu2017_{FILES[number]}.csv")


@pytest.fixture(scope="module")
def paper():
    return plan.reproduce("kundu2017", repeats=1)


@pytest.mark.parametrize("number", FILES)
def test_exact_route_meets_independent_values(paper, number):
    computed = paper.table(f"table{number}")["computed"]
    assert computed.to_numpy() == pytest.approx(expected(number)["exact"], abs=0.0005)


def test_print_is_met_except_for_its_errata(paper):
    agreement = paper.table("agreement")
    assert agreement["differ"].sum() == 0
    assert agreement["errata"].tolist() == [11, 1, 30, 0]


@pytest.mark.parametrize("number", FILES)
def test_one_simulation_is_near_the_exact_values(paper, number):
    table = paper.table(f"table{number}")
    misses = (table["simulated"] - table["computed"]).abs()
    if number > 2:
        assert misses.max() < 0.015
    else:
        assert misses[table["quantity"] == "auc"].max() < 0.01
        assert misses[table["quantity"] == "sd_lp"].max() < 0.04


def test_an_auc_below_half_is_not_flipped():
    first = populations()["I"]
    result = plan.transport({name: first[name] for name in "AI"})
    assert result["auc", "I in A"].value == pytest.approx(0.3333, abs=1e-4)
    assert result["calibration_slope", "I in A"].value == pytest.approx(
        np.log(1.5) / np.log(0.8), abs=1e-4
    )


def test_a_change_of_event_rate_moves_only_the_intercept():
    made = {rate: Population.from_classes([1, 0.5], event_rate=rate) for rate in (0.2, 0.5)}
    result = plan.transport(made)
    assert result["calibration_in_the_large", "0.2 in 0.5"].value == pytest.approx(np.log(4), 1e-3)
    assert result["calibration_slope", "0.2 in 0.5"].value == pytest.approx(1, abs=1e-3)


def test_five_predictors_follow_the_mahalanobis_distance():
    means = np.array([0.2, -0.4, 0.6, 0.1, 0.3])
    matrix = 0.5 ** np.abs(np.subtract.outer(range(5), range(5)))
    population = Population.from_classes(means, correlation=matrix, event_rate=0.1)
    distance = np.sqrt(means @ np.linalg.solve(matrix, means))
    assert population.auc == pytest.approx(ndtr(distance / np.sqrt(2)), abs=1e-4)
    assert population.crude_odds_ratios == pytest.approx(np.exp(means), rel=1e-3)


@pytest.mark.parametrize(
    "population",
    [
        Population.from_odds_ratios(
            [2, 0.7, 1.05],
            sds=[1, 2, 10],
            means=[0, 5, 60],
            correlation=[0.3, -0.2, 0.1],
            event_rate=0.3,
        ),
        Population.from_classes(
            [1, 1, 65],
            [0, 0, 60],
            case_sds=[2, 1, 8],
            control_sds=[1, 1, 12],
            case_correlation=0.5,
            event_rate=0.3,
        ),
    ],
    ids=["odds ratios", "classes"],
)
def test_a_large_sample_has_the_exact_figures(population):
    exact, drawn = population.describe(), population.describe(patients=200_000)
    for name in ("predictors", "correlations"):
        pd.testing.assert_frame_equal(drawn.table(name), exact.table(name), atol=0.02, rtol=0.02)
    assert drawn["auc"].value == pytest.approx(population.auc, abs=0.004)
    assert population.sample(200_000)["y"].mean() == drawn["event_rate"].value


def test_sweeps_behave_as_the_paper_shows():
    def aucs(population):
        return plan.correlation_sweep(population).table("sweep").set_index("correlation")["auc"]

    assert aucs(populations()["I"]["A"]).is_monotonic_increasing
    assert aucs(populations()["I"]["K"]).is_monotonic_decreasing
    assert aucs(populations()["II"]["A"]).idxmin() == 0.5


def test_a_model_without_effects_has_no_slope():
    result = plan.transport({"A": Population.from_odds_ratios([1, 1], event_rate=0.2)})
    assert result["auc", "A in A"].value == pytest.approx(0.5)
    assert "same risk" in result["calibration_slope", "A in A"].note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correlation": -0.6}, "above -0.5 and below 1"),
        ({"correlation": [0.9, 0.9, 0]}, "predictors 2 and 3 must be above 0.62 and below 1,"),
        ({"correlation": [[1, 0.2], [0.2, 1]]}, "3 by 3"),
        ({"correlation": [[1, 0.2, 0], [0.3, 1, 0], [0, 0, 1]]}, "symmetric"),
        ({"sds": [1, 2]}, "2 values for 3 predictors"),
        ({"sds": 500}, "same units"),
        ({"names": ["a", "b", "y"]}, "other than 'y'"),
    ],
)
def test_impossible_populations_are_refused(options, message):
    with pytest.raises(PrognosError, match=message):
        Population.from_odds_ratios([1.5, 2, 3], event_rate=0.2, **options)


def test_transport_needs_the_same_predictors():
    made = {n: Population.from_odds_ratios([2] * n, event_rate=0.2) for n in (1, 2)}
    with pytest.raises(PrognosError, match="x1, x2"):
        plan.transport(made)
