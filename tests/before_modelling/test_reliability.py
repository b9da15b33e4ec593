import numpy as np
import pandas as pd
import pytest
import r_answers
from scipy.special import ndtri

import prognos as pg

CASES = r_answers.cases("agreement_cluster")


def run(case, **options):
    return pg.reliability(r_answers.rows(case), case["inputs"]["raters"], **options)


def test_kappa_by_hand():
    first, second = (
        ["yes"] * 25 + ["no"] * 25,
        ["Yes"] * 20 + ["No"] * 5 + ["Yes"] * 10 + ["No"] * 15,
    )
    result = pg.reliability({"a": first, "b": second}, ["a", "b"])
    assert (result["agreement"].value, result["kappa"].value) == pytest.approx((0.7, 0.4))
    assert result.table("ratings")["patients"].tolist() == [15, 10, 5, 20]


@pytest.mark.parametrize("name", ["kappa_binary", *r_answers.with_twins("kappa_ordinal")])
def test_cohens_kappa_equals_r(name):
    case = CASES[name]
    result = run(case)
    for weights, expected in case["expected"].items():
        kappa = result["kappa" if weights == "unweighted" else f"kappa_{weights}"]
        assert [kappa.value, kappa.se] == r_answers.near(case, [expected["kappa"], expected["se"]])


def test_the_test_of_kappa_uses_the_variance_under_chance():
    # With equal margins of a half, that variance is 1 / n.
    data = {"a": [0] * 10 + [1] * 10, "b": [0] * 7 + [1] * 3 + [0] * 3 + [1] * 7}
    kappa = pg.reliability(data, ["a", "b"])["kappa"]
    assert -ndtri(kappa.p / 2) == pytest.approx(0.4 * 20**0.5)


@pytest.mark.parametrize("name", r_answers.with_twins("kappa_fleiss"))
def test_fleiss_kappa_equals_r(name):
    case = CASES[name]
    kappa = run(case, scale="nominal")["fleiss_kappa"]
    assert {"kappa": kappa.value, "z": -ndtri(kappa.p / 2)} == r_answers.near(
        case, case["expected"]
    )


def test_fleiss_standard_error_is_near_the_jackknife():
    random = np.random.default_rng(1)
    grades = np.digitize(random.normal(size=(100, 1)) + random.normal(size=(100, 3)), [-1, 1])
    frame, name = pd.DataFrame(grades, columns=list("abc")), "fleiss_kappa_quadratic"
    without = [pg.reliability(frame.drop(row), list("abc"))[name].value for row in range(100)]
    jackknife = np.std(without) * 99**0.5
    assert pg.reliability(frame, list("abc"))[name].se == pytest.approx(jackknife, rel=0.03)


@pytest.mark.parametrize("name", r_answers.with_twins("icc"))
def test_intraclass_correlations_equal_r(name):
    case = CASES[name]
    result = run(case)
    for name, expected in case["expected"].items():
        icc = result[name.lower()]
        assert [icc.value, icc.lower, icc.upper] == r_answers.near(
            case, [expected["icc"], *expected["ci"]]
        )


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1, 1e9)])
def test_a_constant_shift_spoils_agreement_but_not_consistency(unit, origin):
    first = np.array([1.5, 2.5, 3.5])
    data = {"a": first * unit + origin, "b": (first + 1) * unit + origin}
    result = pg.reliability(data, ["a", "b"])
    values = [result[name].value for name in ("icc1", "icc2", "icc3", "icc2k")]
    assert values == pytest.approx([3 / 5, 2 / 3, 1, 4 / 5])


def test_levels_give_the_order():
    numbers = pd.DataFrame({"a": [0, 1, 2, 2, 0, 1], "b": [0, 2, 2, 1, 1, 1]})
    order = ["low", "middle", "high"]
    words = numbers.map(order.__getitem__)
    expected = pg.reliability(numbers, ["a", "b"]).estimates
    assert pg.reliability(words, ["a", "b"], levels=order).estimates == expected
    ordered = words.astype(pd.CategoricalDtype(order, ordered=True))
    assert pg.reliability(ordered, ["a", "b"]).estimates == expected
    with pytest.raises(pg.PrognosError, match="List them in levels"):
        pg.reliability(words, ["a", "b"], scale="ordinal")
    with pytest.raises(pg.PrognosError, match="levels must list"):
        pg.reliability(words, ["a", "b"], levels=order[:2])


def test_degenerate_ratings_get_reasons():
    same = {"a": [1, 1, 1], "b": [1, 1, 1]}
    assert "every rating is the same" in pg.reliability(same, ["a", "b"])["kappa"].note
    assert pg.reliability(same, ["a", "b"], scale="continuous")["icc2"].value is None
    perfect = pg.reliability({"a": [0, 1, 1], "b": [0, 1, 1]}, ["a", "b"])["kappa"]
    assert (perfect.value, perfect.lower) == (1, None)


def test_missing_ratings_are_not_dropped_unasked():
    data = {"a": [0, 1, 1, 0], "b": [0, 1, None, 1]}
    with pytest.raises(pg.PrognosError, match="'b' in 1") as refusal:
        pg.reliability(data, ["a", "b"])
    assert "Impute" not in str(refusal.value)
    assert pg.reliability(data, ["a", "b"], missing="complete_cases").facts["patients"] == 3
