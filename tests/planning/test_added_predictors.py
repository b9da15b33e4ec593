"""New predictors: the exact route against the paper, and the simulation against the exact route."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, ndtr

import prognos as pg
from prognos import PrognosError, plan
from prognos.numerics.draws import stream
from prognos.plan.added.scenario_measures import NewPredictors
from prognos.plan.added.simulation import draw_predictors

BASE = plan.Baseline(auc=0.68, event_rate=6313 / 75225)
NO_MODEL = plan.Baseline(auc=0.5, event_rate=0.5)
EXPECTED = Path(__file__).parent / "expected"
TABLE3 = pd.read_csv(EXPECTED / "schummers2016_table3.csv")
TWELVE = {"count": [3, 5], "prevalence": [0.1, 0.2, 0.4], "odds_ratio": [2, 6]}
ORDER = ["odds_ratio", "count", "prevalence"]


def cohort(size, columns=3, strength=0.6):
    generator = np.random.default_rng(3)
    data = pd.DataFrame(generator.normal(size=(size, columns))).add_prefix("x")
    return data.assign(y=generator.random(size) < expit(-2 + strength * (data["x0"] + data["x1"])))


@pytest.fixture(scope="module")
def development():
    recipe = pg.Logistic("x0 + x1 + x2")
    return pg.develop(cohort(20_000), pg.Binary("y"), recipe, validation=None, measures="auc")


def assert_meets_table3(table, error=lambda name: 0):
    for name, column, scale, computed, in_print in [
        ("auc", "auc", 1, 0.001, 0.01),
        ("nagelkerke_r2", "r2_pct", 100, 0.05, 0.3),
        ("distinct_share", "distinct_pct", 100, 0.3, 7),
    ]:
        found, slack = scale * table[name].to_numpy(), scale * error(name)
        assert (abs(found - TABLE3[f"{column}_computed"]) <= computed + slack).all()
        assert (abs(found - TABLE3[f"{column}_printed"]) <= in_print + slack).all()


def test_exact_route_meets_table3():
    result = plan.added_predictors(BASE, **TWELVE)
    table = result.table("scenarios").sort_values(ORDER)
    assert_meets_table3(table)
    informative = 100 * table["informative_share"].to_numpy()
    assert informative == pytest.approx(TABLE3["informative_pct_computed"], abs=0.3)
    ratios = result.table("strata").groupby("scenario")["likelihood_ratio"]
    for found, side in ((ratios.first(), "lowest"), (ratios.last(), "highest")):
        expected = TABLE3[f"lr_{side}_stratum_computed"]
        assert found[table["scenario"]].to_numpy() == pytest.approx(expected, rel=0.006)


@pytest.mark.slow
def test_simulation_meets_table3():
    result = plan.added_predictors(BASE, **TWELVE, repeats=2000, patients=75_225)
    table = result.table("scenarios").sort_values(ORDER)
    assert_meets_table3(table, lambda name: 3 * table[f"{name}_se"].to_numpy())


def test_reproduction_meets_the_print():
    paper = plan.reproduce("schummers2016")
    assert paper.table("agreement")["differ"].sum() == 0
    assert len(paper.table("scenarios")) == 120
    expected = pd.read_csv(EXPECTED / "schummers2016_table2.csv").head(5)
    found = paper.table("table2")[["computed", "computed_lower", "computed_upper"]].to_numpy()
    columns = ["lr_from_counts", "ci_low_from_counts", "ci_high_from_counts"]
    assert found == pytest.approx(expected[columns].to_numpy(), abs=0.001)


def test_one_predictor_and_no_model_by_hand():
    # Prevalences of 3/4 in cases and 1/4 in controls give risks of 1/4 and 3/4.
    options = {"distinct": (0.1, 0.7), "cuts": 0.5, "informative": (0.4, 10), "thresholds": 0.5}
    result = plan.added_predictors(NO_MODEL, prevalence=0.5, odds_ratio=9, **options)
    found = {name: estimate.value for name, estimate in result.estimates.items()}
    assert found == pytest.approx(
        {
            "auc": 0.75,
            "delta_auc": 0.25,
            "nagelkerke_r2": (1 - 0.25 / (0.75**1.5 * 0.25**0.5)) / 0.75,
            "distinct_share": 0.5,
            "informative_share": 0.5,
            "net_benefit": 0.25,
            "low_risk_share": 0,
            "high_risk_share": 0.5,
        },
        abs=1e-5,
    )


def test_continuous_predictors_are_binormal():
    result = plan.added_predictors(
        NO_MODEL, count=4, continuous=True, odds_ratio=2, correlation=0.3
    )
    distance = np.log(2) * np.sqrt(4 / 1.9)
    assert result["auc"].value == pytest.approx(ndtr(distance / np.sqrt(2)), abs=1e-5)


def test_a_protective_predictor_mirrors_a_harmful_one():
    harmful = plan.added_predictors(BASE, count=2, prevalence=0.2, odds_ratio=4)
    protective = plan.added_predictors(BASE, count=2, prevalence=0.8, odds_ratio=0.25)
    assert protective["auc"].value == pytest.approx(harmful["auc"].value)


@pytest.mark.parametrize("prevalence", [0.3, None])
@pytest.mark.parametrize("correlation", [0, 0.4, -0.1])
def test_drawn_predictors_are_as_described(prevalence, correlation):
    drawn, events = np.empty((3, 200_000)), 40_000
    draw_predictors(NewPredictors(3, prevalence, 3, correlation, 0.2), events, stream(0), drawn)
    cases, controls = drawn[:, :events], drawn[:, events:]
    for group in (cases, controls):
        assert np.corrcoef(group)[0, 1:] == pytest.approx(correlation, abs=0.015)
    if prevalence is None:
        assert np.exp((cases.mean() - controls.mean()) / controls.std()) == pytest.approx(3, 0.02)
    else:
        odds = [group.mean() / (1 - group.mean()) for group in (cases, controls)]
        assert (drawn.mean(), odds[0] / odds[1]) == pytest.approx((0.3, 3), rel=0.02)


@pytest.mark.parametrize(
    "kind",
    [
        {"prevalence": 0.2},
        {"prevalence": 0.2, "correlation": 0.4},
        {"continuous": True, "correlation": -0.2},
    ],
)
def test_simulation_agrees_with_the_exact_route(kind):
    options = {"count": 3, "odds_ratio": 2.5} | kind
    exact = plan.added_predictors(BASE, **options)
    simulated = plan.added_predictors(BASE, **options, repeats=60, patients=30_000, resamples=10)
    for name, estimate in simulated.estimates.items():
        assert estimate.value == pytest.approx(exact[name].value, abs=4 * estimate.se + 0.002)


@pytest.mark.parametrize("patients", [None, 25_000])
def test_a_development_as_base(development, patients):
    options = {"count": 3, "prevalence": 0.2, "odds_ratio": 4}
    exact = plan.added_predictors(development, **options)
    simulated = plan.added_predictors(development, **options, repeats=30, patients=patients)
    assert exact["auc", "base"].value == pytest.approx(development["auc"].value, abs=0.005)
    assert simulated["auc"].value == pytest.approx(exact["auc"].value, abs=0.005)


def test_a_repeat_is_the_products_own_fit(development):
    result = plan.added_predictors(
        development, count=2, prevalence=0.2, odds_ratio=4, repeats=1, resamples=0
    )
    data = cohort(20_000).sort_values("y", ascending=False, kind="stable")
    drawn = np.empty((2, len(data)))
    added = NewPredictors(2, 0.2, 4, 0, data["y"].mean())
    draw_predictors(added, data["y"].sum(), stream(0, 0, 2), drawn)
    refit = pg.develop(
        data.assign(a=drawn[0], b=drawn[1]),
        pg.Binary("y"),
        pg.Logistic("x0 + x1 + x2 + a + b"),
        validation=None,
        measures=["auc", "nagelkerke_r2"],
    )
    for name in ("auc", "nagelkerke_r2"):
        assert result[name].value == pytest.approx(refit[name].value, abs=1e-5)


def test_useless_predictors_gain_nothing_once_corrected():
    result = plan.added_predictors(
        BASE, count=8, prevalence=0.3, odds_ratio=1, repeats=200, patients=1000
    )
    assert result.apparent["delta_auc"].value > 0.015
    assert result["delta_auc"].value < 0


def test_with_few_events_the_corrected_auc_is_that_in_new_patients():
    from scipy.special import expit
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    base, generator = plan.Baseline(auc=0.7, event_rate=0.1), np.random.default_rng(0)

    def draw(size):
        linear = generator.normal(base.mean, base.sd, size)
        useless = generator.random((size, 6)) < 0.3
        return np.c_[linear, useless], generator.random(size) < expit(linear)

    def in_new_patients():
        model, (columns, y) = LogisticRegression(C=1e6).fit(*draw(200)), draw(2000)
        return roc_auc_score(y, model.decision_function(columns))

    result = plan.added_predictors(
        base, count=6, prevalence=0.3, odds_ratio=1, repeats=500, resamples=500, patients=200,
        measures="auc",
    )  # fmt: skip
    expected = np.mean([in_new_patients() for _ in range(200)])
    assert result["auc"].value == pytest.approx(expected, abs=0.01)


def test_a_tree_is_a_base_and_a_learner_is_not():
    from sklearn.naive_bayes import GaussianNB

    data, options = cohort(3000), {"prevalence": 0.3, "odds_ratio": 3}
    tree, learner = (
        pg.develop(data, pg.Binary("y"), recipe, validation=None, measures="auc")
        for recipe in (pg.Tree("x0 + x1 + x2"), pg.Learner(GaussianNB(), "x0 + x1"))
    )
    exact = plan.added_predictors(tree, **options)
    simulated = plan.added_predictors(tree, **options, repeats=50, resamples=0)
    assert exact["auc", "base"].value == pytest.approx(tree["auc"].value, abs=1e-6)
    assert simulated["auc"].value == pytest.approx(exact["auc"].value, abs=0.008)
    with pytest.raises(pg.PrognosError, match="overconfident"):
        plan.added_predictors(learner, **options)


def test_the_base_keeps_the_optimism_of_its_selection():
    recipe = pg.Logistic(" + ".join(f"x{number}" for number in range(15))).backward()
    noise = pg.develop(
        cohort(400, 15, 0), pg.Binary("y"), recipe, validation=pg.Bootstrap(50), measures="auc"
    )
    result = plan.added_predictors(noise, prevalence=0.3, odds_ratio=1, repeats=20, resamples=20)
    assert result["auc", "base"].value == pytest.approx(noise["auc"].value)
    assert result["auc"].value < noise["auc"].value + 0.01


def test_results_do_not_depend_on_the_workers():
    options = {"prevalence": 0.2, "odds_ratio": [2, 4], "repeats": 120, "patients": 400}
    alone, shared = (plan.added_predictors(BASE, **options, resamples=5, jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(alone.table(), shared.table())


@pytest.mark.parametrize(
    ("measure", "target"),
    [("auc", 0.8), ("nagelkerke_r2", 0.3), ("distinct_share", 0.5), ("informative_share", 0.4)],
)
def test_required_odds_ratio_is_the_first_to_reach_the_target(measure, target):
    options = {"count": 3, "prevalence": 0.3}
    ratio = plan.required_odds_ratio(BASE, **options, **{measure: target})["odds_ratio"].value
    around = plan.added_predictors(BASE, **options, odds_ratio=[0.999 * ratio, ratio])
    short, enough = around.table("scenarios")[measure]
    assert short < target <= enough


def test_a_target_out_of_reach_gives_the_range():
    with pytest.raises(PrognosError, match=r"No odds ratio reaches .* from 0\.6800 to 0\.7"):
        plan.required_odds_ratio(BASE, prevalence=0.01, auc=0.9)
    with pytest.raises(PrognosError, match="already reaches"):
        plan.required_odds_ratio(BASE, prevalence=0.2, auc=0.6)
    grid = plan.required_odds_ratio(BASE, prevalence=[0.01, 0.2], auc=0.85).table("scenarios")
    assert grid["note"].str.startswith("No odds ratio").tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prevalence": 20}, "above 0 and below 1, not 20"),
        ({"prevalence": None}, "needs prevalence"),
        ({"odds_ratio": -2}, "odds_ratio must be a number above"),
        ({"count": 0}, "at least 1 and at most 100"),
        ({"count": 3, "correlation": -0.4}, "correlation must be a number above -0.1"),
        ({"patients": 500}, "Give repeats"),
        ({"patients": 30, "repeats": 5}, "Set patients to 60"),
        ({"distinct": (0.2, 0.1)}, "lower and a higher"),
    ],
)
def test_impossible_requests_are_refused(options, message):
    with pytest.raises(PrognosError, match=message):
        plan.added_predictors(BASE, **{"prevalence": 0.2, "odds_ratio": 2} | options)
