import numpy as np
import pandas as pd
import pytest
import r_answers
from scipy.special import expit, logit

import prognos as pg
from prognos.numerics.random_effects import reml_variance

C, SE = [0.66, 0.78, 0.67, 0.71, 0.60], [0.030, 0.018, 0.010, 0.040, 0.025]
IN_R = {
    "logit_c": ("auc", logit),
    "slope": ("calibration_slope", np.positive),
    "citl": ("calibration_in_the_large", np.positive),
    "log_oe": ("oe_ratio", np.log),
}


@pytest.mark.parametrize(
    ("options", "limits"),
    [
        ({}, [0.5925, 0.7670, 0.4261, 0.8657]),
        ({"interval": "hksj"}, [0.5941, 0.7659, 0.4269, 0.8653]),
    ],
)
def test_five_invented_cohorts(options, limits):
    pooled = pg.meta_analyse(C, SE, measure="auc", **options)
    assert [pooled.value, pooled.tau2, pooled.i2] == pytest.approx(
        [0.6863, 0.0936, 0.9057], abs=1e-4
    )
    found = [pooled.lower, pooled.upper, *pooled.prediction_interval]
    assert found == pytest.approx(limits, abs=1e-4)


def test_every_way_to_give_precision_agrees():
    on_logit = np.array(SE) / np.array(C) / (1 - np.array(C))
    lower, upper = (expit(logit(C) + side * 1.959963984540054 * on_logit) for side in (-1, 1))
    table = pd.DataFrame({"Study": list("abcde"), "value": C, "lower": lower, "upper": upper})
    expected = pg.meta_analyse(C, SE, measure="auc")
    for found in [
        pg.meta_analyse(C, on_logit, measure="auc", se_scale="logit"),
        pg.meta_analyse(C, lower=lower, upper=upper, measure="auc"),
        pg.meta_analyse(table, measure="auc"),
        pg.pool(table, measures="auc")["auc"],
        pg.pool(table.assign(se=on_logit, measure="auc"), se_scale="pooling")["auc"],
    ]:
        assert [found.value, found.upper] == pytest.approx([expected.value, expected.upper])


@pytest.mark.parametrize(
    ("values", "ses", "options", "said"),
    [
        ([0.7, 0.8], [0.1, 0], {}, "cohort 2, the standard error is 0"),
        ({"a": 0.7, "b": 1}, [0.1, 0.1], {}, "cohort b, the estimate is 1"),
        ([70, 80], [1, 1], {}, "between 0 and 1"),
        ([0.7, None], [0.1, 0.1], {}, "cohort 2, the estimate is missing"),
        ([0.7, "high"], [0.1, 0.1], {}, "not a number"),
        ([0.7, 0.8], [0.1], {}, "2 of value, 1 of se"),
        ({"a": 0.7, "b": 0.8}, {"b": 0.1, "a": 0.2}, {}, "same order"),
        ([0.7], None, {"lower": [0.75], "upper": [0.8]}, "do not enclose"),
        ([], [], {}, "no estimate"),
        (C, SE, {"se_scale": "log"}, "se_scale"),
        (C, SE, {"measure": None}, "which measure"),
    ],
)
def test_refusals(values, ses, options, said):
    with pytest.raises(pg.PrognosError, match=said):
        pg.meta_analyse(values, ses, **{"measure": "auc"} | options)


def test_reml_finds_the_highest_peak_in_any_unit():
    random = np.random.default_rng(0)
    for _ in range(40):
        variances = np.exp(random.normal(0, 3, random.integers(2, 7)))
        values = random.normal(size=len(variances)) * np.sqrt(variances + random.exponential())
        found = reml_variance(values, variances)
        precisions = 1 / (variances + np.append(np.geomspace(1e-8, 1e6, 3000), found)[:, None])
        means = precisions @ values / precisions.sum(axis=1)
        misfit = precisions * (values - means[:, None]) ** 2
        likelihood = (np.log(precisions) - misfit).sum(axis=1) - np.log(precisions.sum(axis=1))
        assert likelihood[-1] >= likelihood.max() - 1e-9
        assert reml_variance(values * 1e-6, variances * 1e-12) * 1e12 == pytest.approx(found)


def check_against_r(result, case):
    expected = case["expected"]
    for key, (measure, scale) in IN_R.items():
        pooled, stored = result[measure], expected[key]
        found = scale([pooled.value, pooled.lower, pooled.upper, *pooled.prediction_interval])
        limits = [*stored["ci"], *stored["prediction_interval"]]
        assert found == r_answers.near(case, [stored["estimate"], *limits])
        assert [pooled.tau2, 100 * pooled.i2] == r_answers.near(
            case, [stored["tau2"], stored["i2"]]
        )
        each = [result[measure, name].value for name in expected["cohorts"]["cohort"]]
        assert scale(each) == r_answers.near(case, expected["cohorts"][key])


@pytest.mark.parametrize("name", r_answers.with_twins("meta_stored_risks"))
def test_stored_risks_agree_with_metafor(name):
    case = r_answers.cases("pooling")[name]
    data = r_answers.rows(case)
    result = pg.validate_cohorts(data, pg.Binary("day30"), "p_new", cohort="regl", interval="hksj")
    check_against_r(result, case)


@pytest.mark.parametrize("name", r_answers.with_twins("meta_leave_cohort_out"))
def test_leaving_cohorts_out_agrees_with_metafor(name):
    case = r_answers.cases("pooling")[name]
    recipe = pg.Logistic(case["inputs"]["formula"].split("~")[1])
    options = {"validation": pg.LeaveCohortOut("regl", "hksj")}
    options["measures"] = [measure for measure, _ in IN_R.values()]
    check_against_r(pg.develop(r_answers.rows(case), pg.Binary("day30"), recipe, **options), case)
