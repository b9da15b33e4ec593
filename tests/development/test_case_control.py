import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import prognos as pg
from prognos.cli.app import main

Y, RECIPE, SAMPLED = pg.Binary("y"), pg.Logistic("x + z"), {"sampling": "case_control"}


@pytest.fixture(scope="module")
def population():
    random = np.random.default_rng(5)
    x, z = random.normal(size=40_000), random.integers(2, size=40_000)
    return pd.DataFrame({"x": x, "z": z, "y": x + z - 4 + random.logistic(size=40_000) > 0})


@pytest.fixture(scope="module")
def sample(population):
    return population.groupby("y").head(800)


def develop(data, recipe=RECIPE, **options):
    return pg.develop(data, Y, recipe, **{"validation": pg.Bootstrap(10), "resamples": 0} | options)


def test_without_an_event_rate_there_is_no_risk_anywhere(sample, tmp_path):
    result, naive = develop(sample, **SAMPLED), develop(sample)
    assert list(result.estimates) == ["auc", "calibration_slope", "events_per_df"]
    assert result["auc"] == naive["auc"]
    assert list(result.table("coefficients").ratio) == list(naive.table("coefficients").ratio[1:])
    cells = {name for table in result.tables.values() for name in table}
    assert not cells & {"risk", "predicted", "observed", "threshold", "all_share"}
    assert result.facts["observed_risk"] is result.facts["mean_risk"] is None
    result.model.save(tmp_path / "model.json")
    model = pg.load_model(tmp_path / "model.json")
    assert "likelihood ratio = exp(LP)" in str(model)
    for use in (model.predict, model.predict_table, lambda data: pg.validate(data, Y, model)):
        with pytest.raises(pg.PrognosError, match=r"case-control.*event rate"):
            use(sample)
    assert pg.validate(sample, Y, model, **SAMPLED)["auc"] == naive.apparent["auc"]


@pytest.mark.parametrize("recipe", [RECIPE, RECIPE.shrink(), pg.Logistic("x + z", "firth")])
def test_the_event_rate_corrects_the_intercept(sample, recipe):
    sample = sample.iloc[300:]
    result = develop(sample, recipe, **SAMPLED, event_rate=0.04)
    shift = logit(0.04) - logit(sample.y.mean())
    naive = develop(sample, recipe)
    wanted = list(expit(logit(naive.model.predict(sample)) + shift))
    assert list(result.model.predict(sample)) == pytest.approx(wanted)
    later = develop(sample, recipe, **SAMPLED).model.with_event_rate(0.04)
    assert list(later.predict(sample)) == pytest.approx(wanted)
    intercept = result.table("coefficients").coefficient[0]
    assert intercept == pytest.approx(result.model.parts[0].constant)
    curves = [logit(own.table("effects").query("predictor == 'x'").risk) for own in (result, naive)]
    assert list(curves[0]) == pytest.approx(list(curves[1] + shift))
    assert result["brier"].value == pytest.approx(result.apparent["brier"].value, abs=0.001)
    assert result.apparent["brier"].value < 0.04 and result.facts["observed_risk"] == pytest.approx(
        0.04
    )


def test_weighting_equals_repeating_the_controls(sample):
    model = pg.Equation.logistic("-2.5 + 0.8*x + z")
    options = {"cuts": [0.1, 0.3], "thresholds": [0.1, 0.2], "resamples": 0}
    whole = pd.concat([sample, *[sample[~sample.y]] * 8], ignore_index=True)
    wanted = pg.validate(whole, Y, model, **options)
    found = pg.validate(sample, Y, model, **SAMPLED, event_rate=0.1, **options)
    same = (
        "auc brier scaled_brier calibration_slope calibration_in_the_large oe_ratio nagelkerke_r2"
    )
    for name in same.split():
        assert found[name].value == pytest.approx(wanted[name].value, abs=1e-6)
    for table, columns in [
        ("strata", ["share", "predicted", "observed", "likelihood_ratio"]),
        ("net_benefit", ["net_benefit", "treat_all", "share_treated"]),
    ]:
        pd.testing.assert_frame_equal(found.table(table)[columns], wanted.table(table)[columns])


@pytest.mark.slow
def test_intervals_cover_the_population_values(population):
    model, rate = pg.Equation.logistic("-3.5 + 0.8*x + z"), population.y.mean()
    names = ["brier", "calibration_in_the_large", "oe_ratio", "net_benefit"]
    truth = pg.validate(population, Y, model, measures=names, thresholds=0.05)
    covered = []
    for seed in range(400):
        drawn = population.groupby("y").sample(200, replace=True, random_state=seed)
        found = pg.validate(
            drawn, Y, model, measures=names, thresholds=0.05, **SAMPLED, event_rate=rate
        )
        covered.append([found[n].lower < truth[n].value < found[n].upper for n in names])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.035)


@pytest.mark.parametrize("rate", [None, 0.04])
def test_imputed_samples_are_reported(sample, rate, tmp_path):
    sample = sample.assign(x=sample.x.mask(np.arange(1600) % 9 == 0))
    options = {"missing": pg.Impute(m=2), "event_rate": rate, **SAMPLED}
    result = develop(sample, validation=None, **options)
    tested = pg.validate(sample, Y, result.model, by="z", **options)
    pg.report(result, tested).save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Controls (n" in page and ("Decision curve" in page) == bool(rate)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"event_rate": 0.1}, "then give sampling"),
        ({**SAMPLED, "event_rate": 5}, "For 5%, write 0.05"),
        ({**SAMPLED, "measures": "brier"}, "Give the population's event_rate"),
        ({**SAMPLED, "measures": "ici"}, "'ici' depends on the share"),
        ({**SAMPLED, "thresholds": 0.1}, "absolute risks"),
        ({**SAMPLED, "recipe": pg.Tree("x")}, "logistic regression"),
    ],
)
def test_refusals(sample, options, message):
    with pytest.raises(pg.PrognosError, match=message):
        develop(sample, **options)


def test_flags(sample, tmp_path, capsys):
    sample.to_csv(data := tmp_path / "sample.csv", index=False)
    shared = [str(data), "--outcome", "y", "--sampling", "case_control", "--json"]
    own = ["--formula", "x + z", "--interactions", "x:z", "--validation", "none"]
    assert main(["develop", *shared, *own, "--event-rate", "0.04"]) == 0
    assert "brier" in {row["measure"] for row in json.loads(capsys.readouterr().out)}
    develop(sample, **SAMPLED).model.save(model := tmp_path / "model.json")
    assert main(["validate", *shared, "--model", str(model)]) == 0
    assert len(json.loads(capsys.readouterr().out)) == 2
    assert main(["predict", str(data), "--model", str(model)]) == 2
    assert "case-control" in capsys.readouterr().err
