import numpy as np
import pandas as pd
import pytest
from r_answers import cases, near, rows
from scipy.special import chdtrc, expit

import prognos as pg
from prognos.cli.app import main
from prognos.numerics import rubin

OUTCOME = pg.TimeToEvent("years", "status", horizon=5)
MODEL = pg.Equation.cox(
    "0.04*age + 0.7*log(bilirubin) + 0.4*log(copper) - 0.001*platelets",
    baseline_survival={5: 0.78},
    centre=3.8,
)
COLUMNS = ["years", "status", *MODEL.predictors]


@pytest.fixture(scope="module")
def pbc():
    return pg.datasets.pbc()[COLUMNS]


@pytest.fixture(scope="module")
def pooled_and_separate(pbc):
    imputations = pg.impute(pbc, m=4, outcome=OUTCOME)
    options = {"cuts": [0.2, 0.5], "resamples": 30}
    pooled = pg.validate(pbc, OUTCOME, MODEL, missing=imputations, **options)
    return pooled, [pg.validate(frame, OUTCOME, MODEL, **options) for frame in imputations]


def test_c_is_pooled_on_the_logit_scale_as_in_r():
    case = cases("pooling")["rubin_logistic"]
    data, recipe = rows(case), pg.Logistic(case["inputs"]["predictors"])
    for _, one in data.groupby("imp"):
        fit = pg.develop(one, pg.Binary("status"), recipe, validation=None, measures="auc")
        data.loc[one.index, "risk"] = fit.model.predict(one)
    rule = pg.Impute(stacked="imp")
    auc = pg.validate(data, pg.Binary("status"), "risk", missing=rule, measures="auc")["auc"]
    r = case["expected"]["logit_c"]
    assert [auc.value, auc.lower, auc.upper] == near(case, expit([r["estimate"], *r["ci"]]))


def test_each_measure_is_pooled_on_its_scale(pooled_and_separate):
    pooled, separate = pooled_and_separate
    ratios = np.array([one["oe_ratio"].value for one in separate])
    assert pooled["oe_ratio"].value == pytest.approx(np.exp(np.log(ratios).mean()))
    slopes, slope = (
        [result["calibration_slope"] for result in separate],
        pooled["calibration_slope"],
    )
    values, errors, uppers = np.array([(own.value, own.se, own.upper) for own in slopes]).T
    assert slope.se == pytest.approx(rubin.pool(values, errors**2).se)
    # Each imputation's t interval is wider than its standard error implies, and so is the pooled.
    widened = rubin.pool(values, ((uppers - values) / 1.959964) ** 2)
    assert (slope.lower, slope.upper) == pytest.approx(widened.interval())
    test = pooled["greenwood_nam_dagostino"]
    assert "D2" in test.method
    assert chdtrc(test.df, test.value) == pytest.approx(test.p)


def test_curves_are_pooled(pooled_and_separate):
    pooled, separate = pooled_and_separate
    benefits = [one.table("net_benefit")["net_benefit"] for one in separate]
    got = pooled.table("net_benefit")["net_benefit"].values
    assert got == pytest.approx(np.mean(benefits, axis=0), nan_ok=True)
    curve, curves = (
        pooled.table("calibration_curve"),
        [r.table("calibration_curve") for r in separate],
    )
    heights = [np.interp(curve["predicted"], c["predicted"], c["observed"]) for c in curves]
    assert curve["observed"].values == pytest.approx(np.mean(heights, axis=0))
    assert ((curve["lower"] <= curve["observed"]) & (curve["observed"] <= curve["upper"])).all()
    roc = pooled.table("roc")
    area = np.trapezoid(roc["sensitivity"], 1 - roc["specificity"])
    assert area == pytest.approx(pooled["auc"].value, abs=0.003)
    for name in ("calibration_groups", "strata", "risk_distribution"):
        assert pooled.table(name)["patients"].sum() == 418


def test_imputation_is_on_the_models_scale(pbc):
    rule = pg.Impute(m=10, methods="linear")
    result = pg.validate(pbc, OUTCOME, MODEL, missing=rule, measures="auc")
    assert "log(copper), platelets by linear regression" in " ".join(result.methods)
    assert 0.85 < result["auc"].value < 0.95


def test_incomplete_outcomes_are_imputed(pbc):
    data = pbc.assign(status=pbc["status"].mask(pbc.index % 10 == 0), older=pbc["age"] > 50)
    result = pg.validate(data, OUTCOME, MODEL, missing=pg.Impute(m=3), resamples=0, by="older")
    assert result.facts["patients"] == 418
    assert len(result.groups) == 2
    assert result["auc"].lower < result["auc"].value < result["auc"].upper


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (pg.Impute(m=1), "One imputation cannot be pooled"),
        ("meen", "Did you mean 'mean'"),
        ("indicator", r"'copper' in 108.*no missing indicator"),
        ("fill_in", "own rule for missing predictors, and there is none"),
        (pg.AssumeNormal({"copper": 50}), r"'platelets' in 11.*gives no value"),
        (pg.AssumeNormal({"coper": 50}), "Did you mean 'copper'"),
        (pg.AssumeNormal({"copper": "low"}), "'copper' holds numbers"),
    ],
)
def test_refusals(pbc, rule, message):
    with pytest.raises(pg.PrognosError, match=message):
        pg.validate(pbc, OUTCOME, MODEL, missing=rule)


def test_imputations_must_be_of_these_data_and_know_the_outcome(pbc):
    with pytest.raises(pg.PrognosError, match="is not as it was"):
        pg.validate(pbc[::-1], OUTCOME, MODEL, missing=pg.impute(pbc, m=2))
    blind = pg.impute(pbc, m=2, exclude=["years", "status"])
    with pytest.raises(pg.PrognosError, match="without the outcome"):
        pg.validate(pbc, OUTCOME, MODEL, missing=blind)


def test_commands_impute_and_read_their_own_imputations(pbc, tmp_path, capsys):
    pbc.to_csv(tmp_path / "pbc.csv", index=False)
    outcome = ["--time", "years", "--status", "status", "--horizon", "5"]
    data, out = str(tmp_path / "pbc.csv"), tmp_path / "out"
    assert main(["impute", data, *outcome, "--imputations", "2", "--out", str(out)]) == 0
    assert "Observed and imputed values" in (out / "report.html").read_text(encoding="utf-8")
    long = pd.read_csv(out / "imputations.csv")
    assert long.groupby(".imp")["copper"].count().tolist() == [310, 418, 418]
    model = ["--formula", "age + log(copper)", "--validation", "none", "--measures", "auc"]
    stacked = ["--missing", "impute", "--stacked", ".imp"]
    assert main(["develop", str(out / "imputations.csv"), *outcome, *model, *stacked]) == 0
    capsys.readouterr()
    assert main(["compare-missing", data, *outcome, *model, "--normal-values", "copper=40"]) == 0
    assert "assume_normal" in capsys.readouterr().out
