"""The integrated Brier score, Royston's D, log loss and average precision."""

import numpy as np
import pytest
from r_answers import cases, near, rows
from sklearn.metrics import average_precision_score, log_loss

import prognos as pg
from prognos.data.observed import Observed, follow_up_order
from prognos.measures.catalogue import MEASURES
from prognos.measures.predictions import Predictions
from prognos.measures.scored import Scored


def test_the_integrated_brier_score_matches_r():
    case = cases("censoring")["integrated_brier"]
    outcome = pg.TimeToEvent("time", "status", 1826, follow_up="all", censoring="independent")
    recipe = pg.Cox(case["inputs"]["formula"].split("~")[1])
    result = pg.develop(rows(case), outcome, recipe, validation=None, measures="integrated_brier")
    assert result["integrated_brier"].value == near(case, case["expected"]["integrated_brier"])


def test_a_column_of_risks_has_no_integrated_brier_score():
    data, outcome = pg.datasets.gbsg().assign(risk=0.4), pg.TimeToEvent("years", "status", 5)
    estimate = pg.validate(data, outcome, "risk", measures="integrated_brier")["integrated_brier"]
    assert estimate.value is None
    assert "risks by every time" in estimate.note


@pytest.mark.parametrize("column", ["risk", "score"])
def test_roystons_d_matches_r(column):
    case = cases("classification")["royston_d"]
    data, expected = rows(case), case["expected"][column]["truncated"]
    data["risk"] = data[case["inputs"][column]].rank() / (len(data) + 1)
    outcome = pg.TimeToEvent("time", "status", 1826)
    found = pg.validate(data, outcome, "risk", measures="royston_d")["royston_d"]
    assert [found.value, found.se] == near(case, [expected["d"], expected["se"]])


def test_log_loss_and_average_precision_match_scikit_learn_with_ties_and_weights():
    generator = np.random.default_rng(0)
    risk, weight = generator.integers(1, 10, 200) / 10, generator.integers(1, 4, 200)
    data = {"event": generator.random(200) < risk, "risk": risk, "weight": weight}
    rivals = {"log_loss": log_loss, "average_precision": average_precision_score}
    result = pg.validate(data, pg.Binary("event"), "risk", weights="weight", measures=list(rivals))
    for name, rival in rivals.items():
        assert result[name].value == pytest.approx(rival(data["event"], risk, sample_weight=weight))


@pytest.mark.parametrize("name", ["log_loss", "average_precision", "integrated_brier"])
def test_standard_errors_match_the_bootstrap_under_censoring(name):
    generator, size = np.random.default_rng(1), 500
    linear = generator.normal(size=size)
    event, censored = generator.exponential(np.exp(-linear)), generator.exponential(2, size)
    time, status = np.minimum(event, censored).round(1) + 0.1, (event < censored).astype(int)
    order = follow_up_order(time, status)
    observed, linear = Observed.followed(time[order], status[order], 1), linear[None, order]
    predictions = Predictions(kind="survival", linear=linear, curve=lambda t: linear + np.log(t))
    draws = MEASURES[name].value(Scored(observed, predictions, observed.draw(0, range(600))))
    estimate = MEASURES[name].estimate(Scored(observed, predictions))
    assert estimate.se == pytest.approx(draws.std(), rel=0.1)


def test_the_limits_of_roystons_d_allow_for_its_ranks_as_the_jackknife_does():
    random = np.random.default_rng(3)
    linear = 2 * random.normal(size=(1, 300))
    time = random.exponential(np.exp(-linear[0]))
    order = np.argsort(time)
    observed = Observed.followed(time[order], np.ones(300), 5)
    predictions, measure = (
        Predictions(kind="survival", linear=linear[:, order]),
        MEASURES["royston_d"],
    )
    without_each = measure.value(Scored(observed, predictions, 1 - np.eye(300)))
    jackknife = without_each.std() * np.sqrt(299)
    found = measure.estimate(Scored(observed, predictions))
    assert (found.upper - found.lower) / (2 * 1.96) == pytest.approx(jackknife, rel=0.07)
    assert found.se < 0.87 * jackknife
