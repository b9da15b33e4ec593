from fractions import Fraction

import numpy as np
import pytest
import r_answers

from prognos.numerics.draws import bootstrap_counts
from prognos.numerics.fitting.design import Shared, Stacked
from prognos.numerics.fitting.likelihoods import Bernoulli, Gaussian
from prognos.numerics.fitting.recalibration import (
    hazard_likelihood,
    hazard_recalibration,
    hazard_slope_influence,
    logistic_recalibration,
)
from prognos.numerics.fitting.risk_sets import PartialLikelihood, SubdistributionLikelihood
from prognos.numerics.fitting.solver import CLOSE, estimable, maximise
from prognos.recipes.families.weibull import WeibullHazard

FAMILIES = ["logistic", "gaussian", "weibull", "efron", "breslow", "fine_gray"]


def patients(size=150):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(size, 3))
    time = np.ceil(rng.exponential(8 * np.exp(-0.6 * x[:, 0])))
    status = rng.choice([0, 1, 1, 2], size)
    order = np.lexsort(((status + 2) % 3, time))
    return x[order], time[order], status[order]


def problem(family, x, time, status):
    event, ones = (status == 1).astype(float), np.ones(len(time))
    with_intercept = np.column_stack([ones, x])
    likelihood, matrix = {
        "logistic": lambda: (Bernoulli(event), with_intercept),
        "gaussian": lambda: (Gaussian(np.log(time)), with_intercept),
        "weibull": lambda: (
            WeibullHazard(event, time),
            np.column_stack([ones, np.log(time) - 1, x]),
        ),
        "efron": lambda: (PartialLikelihood(time, status == 1), x),
        "breslow": lambda: (PartialLikelihood(time, status == 1, efron=False), x),
        "fine_gray": lambda: (SubdistributionLikelihood(time, status), x),
    }[family]()
    start = np.zeros((1, matrix.shape[1]))
    start[0, 1] = family == "weibull"
    return likelihood, matrix, start


@pytest.mark.parametrize("family", FAMILIES)
def test_counts_equal_repeated_rows_on_both_paths(family):
    data = patients()
    likelihood, matrix, start = problem(family, *data)
    counts = bootstrap_counts(150, 0, range(9))
    whole = maximise(likelihood, Shared(matrix), np.ones((1, 150)), start)
    exact = maximise(likelihood, Shared(matrix), counts, start)
    quick = maximise(
        likelihood,
        Stacked(np.repeat(matrix[None], 9, axis=0)),
        counts,
        whole.coefficients.repeat(9, axis=0),
        covariance=whole.covariance,
        tolerance=CLOSE,
        loglik=True,
    )
    assert quick.coefficients == pytest.approx(exact.coefficients, abs=1e-4)
    assert quick.loglik == pytest.approx(exact.loglik, abs=1e-6)
    for fit in (0, 8):
        rows = np.repeat(np.arange(150), counts[fit].astype(int))
        likelihood, matrix, start = problem(family, *(column[rows] for column in data))
        copied = maximise(likelihood, Shared(matrix), np.ones((1, 150)), start)
        assert exact.coefficients[fit] == pytest.approx(copied.coefficients[0], abs=1e-10)
        assert exact.covariance[fit] == pytest.approx(copied.covariance[0], abs=1e-8)
        assert exact.loglik[fit] == pytest.approx(copied.loglik[0], abs=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_score_and_information_are_the_derivatives(family):
    likelihood, matrix, start = problem(family, *patients())
    design, counts = Shared(matrix), bootstrap_counts(150, 0, range(1))
    at, nudge = start + 0.1, 1e-5 * np.eye(matrix.shape[1])
    here = likelihood.evaluate(design, counts, at, information=True)
    up, down = (likelihood.evaluate(design, counts, at + s * nudge, loglik=True) for s in (1, -1))
    assert here.score[0] == pytest.approx((up.loglik - down.loglik) / 2e-5, abs=1e-5)
    assert here.information[0] == pytest.approx((down.score - up.score) / 2e-5, abs=1e-5)


def test_efron_baseline_by_hand():
    time, event = np.array([1.0, 1, 1, 2, 3]), np.array([1, 1, 0, 1, 0]) == 1
    linear, counts = np.log([[2.0, 1, 1, 1, 1]]), np.ones((1, 5))
    steps = PartialLikelihood(time, event).baseline_steps(linear, counts)
    # Two die among a risk set of 6; the second sees it less half of their 3.
    assert steps[0] == pytest.approx([Fraction(1, 6) + Fraction(2, 9), Fraction(1, 2)])


def test_separation_is_told_from_a_maximum():
    matrix = np.column_stack([np.ones(10), [0] * 5 + [1] * 5])
    outcome = np.array([1.0, 0, 0, 1, 0, 0, 1, 1, 1, 1])
    counts = np.ones((2, 10))
    counts[1, 5] = 0
    fit = maximise(Bernoulli(outcome), Shared(matrix), counts, np.zeros((1, 2)))
    assert fit.separated.tolist() == [False, True]
    assert fit.drift[1] == pytest.approx([0, 1], abs=1e-5)
    assert fit.coefficients[:, 0] == pytest.approx(np.log(2 / 3))


def test_collinear_and_absent_columns_are_not_estimable():
    x = patients()[0]
    matrix = np.column_stack([x[:, 0], np.zeros(150), x[:, 1], x[:, 0] - 2 * x[:, 1], x[:, 2]])
    assert estimable((matrix.T @ matrix)[None]).tolist() == [[True, False, True, False, True]]


def test_recalibration_is_undefined_only_where_it_must_be(ten_binary):
    outcome = ten_binary.y.to_numpy(float)
    halved = np.log(ten_binary.p / (2 - ten_binary.p)).to_numpy()
    linear = np.array([np.zeros(10), halved, outcome])
    slopes = logistic_recalibration(outcome, linear).coefficients[:, 1]
    assert slopes == pytest.approx([np.nan, 1.9540, np.nan], abs=5e-5, nan_ok=True)
    in_the_large = logistic_recalibration(outcome, linear[1:2], slope=False)
    assert in_the_large.coefficients[0, 0] == pytest.approx(1.2931, abs=5e-5)


def test_fine_gray_slope_and_sandwich_agree_with_r():
    case = r_answers.cases("survival")["survival_competing"]
    data = r_answers.rows(case)
    data = data.iloc[np.lexsort(((data.status + 2) % 3, data.time))]
    linear = np.log(-np.log1p(-data.p_new.to_numpy()))[None]
    likelihood = hazard_likelihood(data.time.to_numpy(float), data.status.to_numpy())
    fit = hazard_recalibration(likelihood, linear)
    influence = hazard_slope_influence(likelihood, linear, fit)
    got = {"slope": fit.coefficients[0, 0], "se": np.linalg.norm(influence)}
    assert got == r_answers.near(case, case["expected"]["slope_all"])


def test_bootstrap_counts_are_multinomial_and_do_not_depend_on_the_batch():
    counts = bootstrap_counts(101, 3, range(2000))
    assert (counts.sum(axis=1) == 101).all()
    assert counts.mean(axis=0) == pytest.approx(1, abs=0.1)
    assert counts.var() == pytest.approx(100 / 101, abs=0.02)
    assert np.corrcoef(counts[:-1].ravel(), counts[1:].ravel())[0, 1] == pytest.approx(0, abs=0.01)
    assert (bootstrap_counts(101, 3, range(7, 9)) == counts[7:9]).all()
    assert (bootstrap_counts(101, 4, range(1)) != counts[0]).any()
