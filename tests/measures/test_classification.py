"""Accuracy at thresholds: R's answers, cases by hand, and errors against the jackknife."""

import numpy as np
import pandas as pd
import pytest
from r_answers import cases, near, rows

import prognos as pg
from prognos.results.tables import AT_THRESHOLD, CELLS

CASES = cases("classification")
Y = pg.Binary("y")


def validated(case, what, **options):
    inputs, outcome = case["inputs"], pg.Binary("status")
    if "horizon" in inputs:
        outcome = pg.TimeToEvent("time", "status", inputs["horizon"], censoring="independent")
    model = pg.Score(inputs["score"]) if what == "score" else inputs["risk"]
    return pg.validate(rows(case), outcome, model, resamples=0, **options)


@pytest.mark.parametrize("what", ["risk", "score"])
@pytest.mark.parametrize("kind", ["binary", "censored"])
def test_accuracy_at_cutoffs_is_that_of_r(kind, what):
    case = CASES[f"cutoffs_{kind}_{what}"]
    cutoffs, tolerance = case["inputs"][f"{what}_cuts"], case["tolerance"]
    table = validated(case, what, thresholds=cutoffs).table("classification")
    of_values = {"rel": tolerance["rel"], "abs": tolerance["abs"]}
    of_errors = of_values | {"rel": tolerance.get("se_rel", tolerance["rel"])}
    for row, expected in zip(table.to_dict("records"), case["expected"]["cuts"], strict=True):
        alone = validated(case, what, thresholds=expected["cut"], measures=AT_THRESHOLD)
        assert row["patients_above"] == expected["at_or_above"]
        if kind == "binary":
            assert [row[cell] for cell in CELLS] == [expected[n] for n in ("tp", "fp", "fn", "tn")]
        for name in AT_THRESHOLD:
            own, errors = expected[name], [row[f"{name}_{end}"] for end in ("se", "lower", "upper")]
            assert [row[name], alone[name].value] == pytest.approx([own["value"]] * 2, **of_values)
            assert errors == pytest.approx([own["se"], *own["ci"]], **of_errors)
            assert errors == pytest.approx([alone[name].se, alone[name].lower, alone[name].upper])


@pytest.mark.parametrize("kind", ["binary", "censored"])
def test_the_auc_of_a_score_is_that_of_r(kind):
    case = CASES[f"score_auc_{kind}"]
    auc, expected = validated(case, "score")["auc"], case["expected"]
    assert auc.value == pytest.approx(expected["auc"], rel=1e-8)
    allowed = case["tolerance"].get("se_rel", 1e-8)
    assert [auc.se, auc.lower, auc.upper] == pytest.approx(
        [expected["se"], *expected["ci"]], allowed
    )


@pytest.mark.parametrize("kind", ["binary", "censored"])
def test_harm_and_interventions_avoided_are_those_of_r(kind):
    case = CASES[f"net_benefit_harm_{kind}"]
    thresholds, expected = case["inputs"]["risk_cuts"], case["expected"]
    for harm, ending in ((0, ""), (case["inputs"]["harm"], "_less_harm")):
        table = validated(case, "risk", thresholds=thresholds, harm=harm).table("net_benefit")
        alone = validated(case, "risk", thresholds=thresholds[1], harm=harm)
        assert list(table.treat_all) == near(case, expected["treat_all"])
        for name in ("net_benefit", "interventions_avoided"):
            assert list(table[name]) == near(case, expected[name + ending])
            assert alone[name].value == near(case, expected[name + ending][1])


def test_headline_figures_need_one_threshold(ten_binary):
    for thresholds, count in ((None, 99), ([0.3, 0.5], 2)):
        result = pg.validate(ten_binary, Y, "p", thresholds=thresholds, resamples=0)
        assert not {*AT_THRESHOLD, "net_benefit", "interventions_avoided"} & set(result)
        assert len(result.table("classification")) == len(result.table("net_benefit")) == count
        with pytest.raises(pg.PrognosError, match="needs one threshold"):
            result["sensitivity"]
        with pytest.raises(pg.PrognosError, match="needs one threshold"):
            pg.validate(ten_binary, Y, "p", thresholds=thresholds, measures="ppv")


def test_a_rule_that_misses_no_event_still_has_limits():
    data = {"y": [0] * 10 + [1] * 6, "x": [0] * 5 + [1] * 11}
    result = pg.validate(data, Y, pg.Score("x"), thresholds=1)
    wilson = 6 / (6 + 1.959963984540054**2)
    assert (result["sensitivity"].lower, result["sensitivity"].upper) == pytest.approx((wilson, 1))
    ratio = result["lr_negative"]
    assert (ratio.value, ratio.lower, ratio.upper) == pytest.approx((0, 0, (1 - wilson) / 0.5))
    beyond = pg.validate(data, Y, pg.Score("x"), thresholds=2)
    assert beyond["ppv"].note == "No patient is positive."
    assert any("own units" in note for note in beyond.notes)


def test_a_competing_event_is_no_event_and_censoring_is_weighted():
    # One of the four who outlast time 2 is censored then, so the other three weigh 4/3 each.
    data = {"time": [1, 1, 2, 3, 6, 6], "status": [1, 2, 0, 1, 0, 0], "x": [1, 1, 1, 0, 1, 0]}
    outcome = pg.TimeToEvent("time", "status", 5, competing_values=[2], censoring="independent")
    table = pg.validate(data, outcome, pg.Score("x"), thresholds=1).table("classification")
    assert list(table.loc[0, list(CELLS)]) == pytest.approx([1, 1 + 4 / 3, 4 / 3, 4 / 3])


def patients(size=400, seed=0):
    generator = np.random.default_rng(seed)
    x, other = generator.normal(size=(2, size))
    y = generator.random(size) < 1 / (1 + np.exp(1 - x))
    table = pd.DataFrame({"y": y.astype(int), "x": x, "z": x + other})
    return table.assign(w=generator.integers(1, 4, size), row=np.arange(size))


def test_whole_weights_are_copies_of_a_patient_who_is_one_cluster():
    data = patients()
    weighted = pg.validate(data, Y, pg.Score("x"), thresholds=0, weights="w")
    copies = data.loc[data.index.repeat(data.w)]
    clustered = pg.validate(copies, Y, pg.Score("x"), thresholds=0, cluster="row")
    plain = pg.validate(copies, Y, pg.Score("x"), thresholds=0, cluster=False)
    for name in AT_THRESHOLD:
        assert weighted[name].value == pytest.approx(plain[name].value)
        assert weighted[name].se == pytest.approx(clustered[name].se, rel=0.02)
        assert weighted[name].se > 1.3 * plain[name].se


def test_paired_differences_have_mcnemars_error():
    data = patients()
    result = pg.compare(data, Y, pg.Score("x"), pg.Score("z"), cutoffs=[0, 0.5])
    gains = (data.z >= 0.5).astype(int) - (data.x >= 0)
    for name, own in (("sensitivity", gains[data.y == 1]), ("specificity", -gains[data.y == 0])):
        assert result[f"delta_{name}"].value == pytest.approx(own.mean())
        mcnemar = own.std(ddof=0) / np.sqrt(len(own))
        assert result[f"delta_{name}"].se == pytest.approx(mcnemar * np.sqrt(400 / 399))
    both = pg.compare(data, Y, pg.Score("x"), pg.Score("z"), thresholds=[0, 0.5])
    row = (
        both.table("delta_classification").set_index(["threshold", "measure"]).loc[0.5, "delta_ppv"]
    )
    assert row.difference == pytest.approx(
        data.y[data.z >= 0.5].mean() - data.y[data.x >= 0.5].mean()
    )


def test_imputed_tables_and_estimates_agree():
    data = patients().assign(x=lambda table: table.x.mask(table.index % 4 == 0))
    result = pg.validate(data, Y, pg.Score("x"), thresholds=0, missing=pg.Impute(m=4), jobs=1)
    row = result.table("classification").iloc[0]
    for name in AT_THRESHOLD:
        found = [row[name], row[f"{name}_lower"], row[f"{name}_upper"]]
        assert found == pytest.approx([result[name].value, result[name].lower, result[name].upper])
    assert row[list(CELLS)].sum() == pytest.approx(400)


def test_the_accuracy_of_a_model_of_noise_is_corrected_towards_chance():
    generator = np.random.default_rng(1)
    data = pd.DataFrame(generator.normal(size=(200, 15))).add_prefix("x")
    recipe, data["y"] = pg.Logistic(" + ".join(data)), np.arange(200) % 2
    options = {"validation": pg.Bootstrap(100), "measures": AT_THRESHOLD, "jobs": 1}
    result = pg.develop(data, Y, recipe, thresholds=0.5, **options)
    row = result.table("corrected_classification").iloc[0]
    for name in AT_THRESHOLD:
        chance = 1 if name.startswith("lr") else 0.5
        assert abs(result[name].value - chance) < 0.7 * abs(result.apparent[name].value - chance)
        assert (row[name], row[f"{name}_lower"]) == pytest.approx(
            (result[name].value, result[name].lower)
        )


def followed(generator, size, design):
    """Competing risks, with dropout that rises with the score; clusters of ten share a frailty."""
    centre = np.arange(size) // 10
    shared = (
        generator.normal(size=size // 10)[centre]
        if design == "cluster"
        else generator.normal(size=size)
    )
    x = generator.binomial(6, 1 / (1 + np.exp(0.5 - 0.6 * shared)))
    event = generator.exponential(1 / (0.015 * np.exp(0.45 * x + 0.4 * shared)))
    other, dropout = (
        generator.exponential(25, size),
        generator.exponential(1 / (0.03 * np.exp(0.3 * x))),
    )
    time = np.minimum.reduce([event, other, dropout, np.full(size, 6.0)])
    status = np.select([time == event, time == other], [1, 2], 0)
    table = pd.DataFrame({"x": x, "time": time, "status": status, "centre": centre})
    table = table.assign(y=(event <= np.minimum(other, 5)).astype(int), w=np.where(x < 3, 2.0, 1.0))
    return table[generator.random(size) < 1 / table.w] if design == "weights" else table


@pytest.mark.slow
@pytest.mark.parametrize("design", ["simple", "weights", "cluster"])
def test_intervals_cover_under_competing_risks_and_dependent_dropout(design):
    generator, score = np.random.default_rng(5), pg.Score("x")
    options = {"thresholds": 3, "measures": AT_THRESHOLD, "jobs": 1}
    truth = pg.validate(followed(generator, 400_000, "simple"), Y, score, **options)
    outcome = pg.TimeToEvent("time", "status", 5, competing_values=[2])
    options |= {"weights": {"weights": "w"}, "cluster": {"cluster": "centre"}}.get(design, {})
    covered = []
    for _ in range(400):
        result = pg.validate(followed(generator, 600, design), outcome, score, **options)
        covered.append([result[n].lower < truth[n].value < result[n].upper for n in AT_THRESHOLD])
    coverage = np.mean(covered, axis=0)
    assert coverage.min() > 0.92 and coverage.max() < 0.98
