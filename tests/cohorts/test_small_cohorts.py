"""Pooling in one stage: centres of about three events each."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import prognos as pg
from prognos.presentation.sections import cohorts, development

Y = pg.Binary("y")
TRUE_AUC = 0.7538  # of right risks whose log odds are normal, with mean -3.4 and variance 1


def centres(seed, count=40, size=60, shifts=0.0, intercept=-3.4):
    random = np.random.default_rng(seed)
    centre, x = np.repeat(np.arange(count), size), random.normal(size=count * size)
    true = expit(intercept + x + np.broadcast_to(shifts, count)[centre])
    y = (random.random(len(x)) < true).astype(int)
    return pd.DataFrame({"centre": centre, "x": x, "risk": expit(intercept + x), "y": y})


def test_many_small_centres_give_the_figures_of_all_their_patients():
    data = centres(1, count=200)
    result, together = (
        pg.validate_cohorts(data, Y, "risk", cohort="centre", thresholds=[0.05]),
        pg.validate(data, Y, "risk", thresholds=[0.05], resamples=0),
    )
    assert (data.groupby("centre").y.sum() == 0).any()
    assert result.table("eligibility").validated.all()
    assert "over 200 cohorts" in result["oe_ratio"].method
    allowed = {"oe_ratio": 0.03, "calibration_in_the_large": 0.03, "calibration_slope": 0.04}
    for name, error in (allowed | {"auc": 0.01}).items():
        assert result[name].value == pytest.approx(together[name].value, abs=error)
        assert result[name].se == pytest.approx(together[name].se, rel=0.25)
        assert result[name].i2 < 0.2
    assert result.table("net_benefit").net_benefit[0] == pytest.approx(
        together["net_benefit"].value
    )
    assert "one stage" in " ".join(result.methods)
    assert pg.plot(result, "forest", measure="oe_ratio").axes


@pytest.mark.parametrize("codes", [(0, 1), (1, 2), ("well", "relapse")])
@pytest.mark.parametrize("followed", [False, True])
def test_a_centre_without_events_is_kept_however_they_are_coded(codes, followed):
    data = centres(1, count=8, size=30).assign(time=lambda data: 2 - 1.5 * data.y)
    assert (data.groupby("centre").y.sum() == 0).any()

    def outcome(**coding):
        return pg.TimeToEvent("time", "y", 1, **coding) if followed else pg.Binary("y", **coding)

    def ratio(patients, outcome, **options):
        result = pg.validate_cohorts(patients, outcome, "risk", measures="oe_ratio", **options)
        assert result.table("eligibility").validated.all()
        return result["oe_ratio"].value

    right = pytest.approx(ratio(data, outcome(), cohort="centre"))
    coded, declared = data.assign(y=np.take(codes, data.y)), outcome(event_value=codes[1])
    assert ratio(coded, declared, cohort="centre") == right
    assert ratio({str(name): own for name, own in coded.groupby("centre")}, declared) == right


def test_a_mistyped_event_is_not_taken_for_a_lack_of_events():
    data = centres(1, count=8, size=30).replace({"y": {0: "well", 1: "relapse"}})
    with pytest.raises(pg.PrognosError, match="never has the event_value relapsed"):
        pg.validate_cohorts(data, pg.Binary("y", event_value="relapsed"), "risk", cohort="centre")


def test_heterogeneity_is_recovered():
    shifts = np.random.default_rng(0).normal(size=200)
    data = centres(2, count=200, shifts=0.6 * (shifts - shifts.mean()) / shifts.std())
    result = pg.validate_cohorts(data, Y, "risk", cohort="centre", thresholds=[0.05])
    shift = result["calibration_in_the_large"]
    assert shift.tau2**0.5 == pytest.approx(0.6, abs=0.12)
    assert shift.prediction_interval == pytest.approx((-1.18, 1.18), abs=0.3)
    assert result["calibration_slope"].lower < 1 < result["calibration_slope"].upper


def test_published_counts_keep_a_study_without_events():
    """These counts vary less than Poisson's, so the pooled ratio is that of their sums."""
    table = pd.DataFrame({"events": [0, 2, 3, 4, 3], "expected": [0.5, 2, 4, 5, 3.5]})
    pooled = pg.pool(table, measures="oe_ratio")["oe_ratio"]
    assert [pooled.value, pooled.se, pooled.tau2] == pytest.approx(
        [0.8, 0.8 / 12**0.5, 0], rel=1e-4
    )
    assert pg.meta_analyse(table, measure="oe_ratio") == pooled


def test_paired_differences_keep_centres_with_one_event():
    data = centres(3).assign(reverse=lambda data: 1 - data.risk)
    result = pg.validate_cohorts(data, Y, "reverse", "risk", cohort="centre", measures="auc")
    [row] = result.table("comparisons").itertuples()
    assert row.cohorts == (data.groupby("centre").y.sum() > 0).sum()
    assert row.difference == pytest.approx(2 * result["auc", "risk"].value - 1)


def test_explained_variation_is_not_biased_by_small_centres():
    random = np.random.default_rng(4)
    x = random.normal(size=1600)
    data = pd.DataFrame({"centre": np.arange(1600) // 8, "x": x, "y": x + random.normal(size=1600)})
    pooled, together = (
        pg.validate_cohorts(data, pg.Continuous("y"), "x", cohort="centre"),
        pg.validate(data, pg.Continuous("y"), "x", resamples=0),
    )
    for name in ("r2", "rmse", "calibration_slope", "calibration_in_the_large"):
        assert pooled[name].value == pytest.approx(together[name].value, abs=0.02)


def test_findings_state_how_calibration_differs():
    data = centres(5, count=12, size=1000, shifts=np.linspace(-1.3, 1.3, 12), intercept=-2.3)
    measures = {"measures": ["auc", "oe_ratio"]}
    validated = pg.validate_cohorts(data, Y, "risk", cohort="centre", **measures)
    scheme = pg.LeaveCohortOut("centre")
    developed = pg.develop(data, Y, pg.Logistic("x"), validation=scheme, **measures)
    for result, section in ((validated, cohorts), (developed, development)):
        ratios = [result["oe_ratio", centre].value for centre in range(12)]
        said = f"{min(ratios):.2f} to {max(ratios):.2f} in the cohorts"
        assert f"{said} (I² = {result['oe_ratio'].i2:.0%})" in " ".join(section.findings(result))


@pytest.mark.slow
def test_small_centres_are_pooled_without_bias():
    truth = {"auc": TRUE_AUC, "oe_ratio": 1, "calibration_slope": 1, "calibration_in_the_large": 0}
    options = {"cohort": "centre", "thresholds": [0.05], "jobs": 1}
    results = [pg.validate_cohorts(centres(seed), Y, "risk", **options) for seed in range(150)]
    for name, error in zip(truth, (0.01, 0.03, 0.04, 0.04), strict=True):
        found = [result[name] for result in results]
        assert np.mean([own.value for own in found]) == pytest.approx(truth[name], abs=error)
        assert np.mean([own.lower < truth[name] < own.upper for own in found]) > 0.92
