"""A score in each verb, and what is refused or pointed out."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import prognos as pg

DIED, POINTS = pg.Binary("died"), pg.Score("points")
FITTED = {"validation": None, "resamples": 0, "jobs": 1}


@pytest.fixture(scope="module")
def admissions():
    table = pg.datasets.synthetic_pneumonia()
    points = pg.load_model("curb65").predict(table)
    return table.assign(points=points, risk=expit(-4 + 0.2 * table.urea), site=table.index % 5)


def test_a_score_has_the_risk_at_each_total_and_no_calibration(admissions):
    result = pg.validate(admissions, DIED, POINTS)
    table, by_total = result.table("score_groups"), admissions.groupby("points").died
    assert list(result) == ["auc"] and list(table.score) == list("012345")
    assert list(table.observed) == pytest.approx(list(by_total.mean()))
    assert list(result.table("classification").threshold) == [1, 2, 3, 4, 5]
    banded = pg.validate(admissions, DIED, POINTS, cuts=[2, 3]).table("score_groups")
    assert list(banded.score) == ["<2", "2", "≥3"]
    from_items = pg.validate(admissions, DIED, pg.load_model("curb65"))
    assert from_items.table("score_groups").equals(table)


def test_a_cutoff_is_weighed_at_every_risk_less_its_harm(admissions):
    result = pg.validate(admissions, DIED, POINTS, thresholds=[2, 3], harm=0.01)
    row = result.table("cutoff_net_benefit").set_index(["cutoff", "threshold"]).loc[3, 0.2]
    treated = admissions.died[admissions.points >= 3]
    assert row.net_benefit == pytest.approx((treated.sum() - (1 - treated).sum() / 4) / 1500 - 0.01)
    as_risks = pg.validate(
        admissions, DIED, (admissions.points >= 3) * 0.5, thresholds=0.2, harm=0.01
    )
    assert row.lower == pytest.approx(as_risks["net_benefit"].lower)


def test_cutoffs_may_be_negative(admissions):
    shifted = pg.validate(
        admissions.assign(points=admissions.points - 4), DIED, POINTS, thresholds=-2
    )
    assert shifted["ppv"] == pg.validate(admissions, DIED, POINTS, thresholds=2)["ppv"]


def test_a_table_of_risks_is_calibrated_but_the_totals_rank(admissions):
    risks = {0: 0.01, 2: 0.2, 4: 0.1}  # with ties, and falling at the top as some tables do
    result = pg.validate(admissions, DIED, pg.Equation.points("points", risks=risks), thresholds=2)
    expected = (admissions.points // 2 * 2).map(risks)
    assert result["oe_ratio"].value == pytest.approx(admissions.died.mean() / expected.mean())
    plain = pg.validate(admissions, DIED, POINTS, thresholds=2)
    assert (result["auc"], result["npv"]) == (plain["auc"], plain["npv"])
    assert list(result.table("score_groups").predicted) == pytest.approx(
        [0.01, 0.01, 0.2, 0.2, 0.1, 0.1]
    )


def test_a_score_is_compared_with_risks_each_at_its_own_threshold(admissions):
    result = pg.compare(admissions, DIED, POINTS, "risk", thresholds=[2, 0.1], harm=[0, 0.01])
    score = pg.validate(admissions, DIED, POINTS, thresholds=2)
    risk = pg.validate(admissions, DIED, "risk", thresholds=0.1, harm=0.01, resamples=0)
    for name in ("auc", "sensitivity", "lr_negative"):
        assert result[f"delta_{name}"].value == pytest.approx(risk[name].value - score[name].value)
    gain = result.table("delta_net_benefit").set_index("threshold").delta_net_benefit[0.1]
    of_score = score.table("net_benefit").set_index("threshold").net_benefit[0.1]
    assert gain == pytest.approx(risk["net_benefit"].value - of_score)
    shared = result.shared()
    assert set(shared.table("net_benefit").model) == {"points", "risk"}
    [axes] = pg.plot(shared, "roc").axes
    assert [text.get_text()[:6] for text in axes.get_legend().get_texts()] == ["points", "risk: "]


@pytest.mark.parametrize("unit", [1, 1000])
def test_an_update_turns_a_score_into_the_risks_of_a_regression_on_it(admissions, unit):
    data = admissions.assign(points=unit * admissions.points)
    updated = pg.update(data, DIED, POINTS, **FITTED)
    developed = pg.develop(data, DIED, pg.Logistic("points"), **FITTED)
    assert list(updated.model.predict(data)) == pytest.approx(list(developed.model.predict(data)))
    slope = developed.table("coefficients").iloc[1]
    assert (updated["update_slope"].value, updated["update_slope"].se) == pytest.approx(
        (slope.coefficient, slope.se)
    )
    assert list(updated.groups["original"]) == ["auc"]


def test_a_marker_is_updated_for_time_to_event():
    data, outcome = pg.datasets.gbsg(), pg.TimeToEvent("years", "status", 5, follow_up="all")
    updated = pg.update(data, outcome, pg.Score("pgr"), measures="auc", **FITTED).model
    developed = pg.develop(data, outcome, pg.Cox("pgr"), measures="auc", **FITTED).model
    assert list(updated.predict(data)) == pytest.approx(list(developed.predict(data)), rel=1e-5)


def test_a_cohort_that_missed_no_event_counts_in_the_pooled_sensitivity():
    cells = {"a": (20, 0), "b": (18, 2), "c": (19, 1), "d": (19, 1)}
    cohorts = {
        name: pd.DataFrame(
            {"died": [1] * 20 + [0] * 40, "points": [1] * found + [0] * (missed + 30) + [1] * 10}
        )
        for name, (found, missed) in cells.items()
    }
    pooled = pg.validate_cohorts(cohorts, DIED, POINTS, thresholds=1)
    assert pooled["sensitivity"].value == pytest.approx(76 / 80, abs=0.002)
    assert pooled["sensitivity", "a"].value == 1


def test_a_case_control_sample_has_predictive_values_only_with_its_event_rate(admissions):
    options = {"thresholds": 2, "sampling": "case_control"}
    alone = pg.validate(admissions, DIED, POINTS, **options)
    assert "ppv" not in alone and alone.table("classification").ppv.isna().all()
    assert "net_benefit" not in alone.tables
    odds = alone["lr_positive"].value / 49
    with_rate = pg.validate(admissions, DIED, POINTS, event_rate=0.02, **options)
    assert with_rate["ppv"].value == pytest.approx(odds / (1 + odds))


@pytest.mark.parametrize(
    ("verb", "models", "options", "message"),
    [
        (pg.validate, ["points"], {}, r"give it as Score\('points'\)"),
        (pg.validate, ["points"], {"percent": True}, "as a score in points does"),
        (pg.validate, ["age"], {"percent": True}, "Score|0 to 100"),
        (pg.validate, ["respiratory_rate"], {"percent": True}, "as a score in points does"),
        (pg.validate, [POINTS], {"percent": True}, "for a column of risks"),
        (pg.validate, [POINTS], {"measures": "brier"}, "needs predicted risks"),
        (pg.validate, [POINTS], {"measures": "net_benefit"}, "cutoff_net_benefit"),
        (pg.validate, [pg.Score("sex")], {}, "as numbers"),
        (pg.compare, [POINTS, "risk"], {"measures": "idi"}, "compares risks"),
        (pg.compare, [POINTS, "risk"], {"recalibrate": True}, "update"),
        (pg.compare, [POINTS, "risk"], {"cutoffs": [1, 2, 3]}, "3 values, for 2 models"),
        (pg.compare, [POINTS, "risk"], {"cutoffs": [2, 10]}, "write 0.1"),
        (pg.update, [POINTS], {"method": "intercept"}, "a score has none"),
        (pg.validate_cohorts, [POINTS], {"cohort": "site", "measures": "oe_ratio"}, "needs pred"),
    ],
)
def test_refusals(admissions, verb, models, options, message):
    with pytest.raises(pg.PrognosError, match=message):
        verb(admissions, DIED, *models, **options)


def test_what_may_be_no_risk_is_pointed_out(admissions):
    def notes(data, column, **options):
        return " ".join(pg.validate(data, DIED, column, measures="brier", **options).notes)

    assert "score or a marker" in notes(admissions, admissions.urea * 2.7, percent=True)
    assert "score or a marker" not in notes(admissions, admissions.risk * 100, percent=True)
    assert "1 minus each" in notes(admissions, 1 - admissions.risk)
    assert "1 minus each" not in notes(admissions, admissions.risk)


def test_no_shared_table_has_a_total_of_few_patients(admissions):
    data = admissions.copy()
    data.loc[:1, "points"] = 7
    shared = pg.validate(data, DIED, POINTS, by="sex").shared()
    assert list(shared.table("score_groups").score)[-1] == "≥5"
    assert shared.table("score_groups").lower.notna().all()
    for name, key in {
        "classification": "threshold",
        "roc": "threshold",
        "cutoff_net_benefit": "cutoff",
    }.items():
        assert shared.table(name)[key].max() == 5
    patients = shared.table("subgroup_score_groups").patients
    assert ((patients == 0) | (patients >= 5)).all()
    chosen = pg.validate(data, DIED, POINTS, thresholds=7).shared()
    assert chosen["ppv"].value is None and not chosen.tables.keys() & {
        "classification",
        "net_benefit",
    }
    assert np.isfinite(chosen["auc"].value)


def test_a_decision_rule_cuts_a_score_in_its_own_units(admissions):
    data = admissions.assign(admitted=(admissions.age > 70).astype(int))
    missed = ((data.points < 2) & (data.died == 1)).mean()
    for score in (POINTS, pg.load_model("curb65")):
        result = pg.impact.decision_rule(data, DIED, score, cuts=2, decision="admitted")
        assert result["missed", "rule"].value == pytest.approx(1000 * missed)


def test_a_score_is_updated_once_for_several_horizons():
    data, outcome = pg.datasets.gbsg(), pg.TimeToEvent("years", "status", [2, 5])
    updated = pg.update(data, outcome, pg.Score("nodes"), measures="auc", **FITTED)
    validated = pg.validate(data, outcome, pg.Score("nodes"), measures="auc")
    assert updated["auc", 2].value == pytest.approx(validated["auc", 2].value)


@pytest.mark.slow
def test_scores_are_compared_and_drawn_for_time_to_event():
    outcome = pg.TimeToEvent("years", "status", 5)
    scores = pg.Score("nodes"), pg.Score("age")
    result = pg.compare(pg.datasets.gbsg(), outcome, *scores, cutoffs=[4, 50], cuts=[4, 50])
    assert result["delta_auc"].upper < 0
    assert "Observed risks allow for censoring" in pg.report(result).html()
