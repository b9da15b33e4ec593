import numpy as np
import pytest
from r_answers import cases, near, rows

import prognos as pg
from prognos.missing.pooling import pool_estimates
from prognos.numerics import rubin

CASE = cases("pooling")["rubin_logistic"]
NAMES = list(CASE["expected"]["pooled"])


@pytest.fixture(scope="module")
def fits():
    estimates, covariances = [], []
    for _, data in rows(CASE).groupby("imp"):
        design = data.assign(Intercept=1.0)[NAMES].to_numpy()
        beta = np.zeros(len(NAMES))
        for _ in range(12):
            risk = 1 / (1 + np.exp(-design @ beta))
            covariance = np.linalg.inv((design.T * risk * (1 - risk)) @ design)
            beta = beta + covariance @ design.T @ (data["status"].to_numpy() - risk)
        estimates.append(beta)
        covariances.append(covariance)
    return np.array(estimates), np.array(covariances)


def as_r(test):
    found = {"f": test.f, "df1": test.df1, "df2": test.df2, "p": test.p, "riv": test.increase}
    return {name: float(value) for name, value in found.items()}


def test_coefficients_pool_as_in_mice(fits):
    estimates, covariances = fits
    pooled = rubin.pool(estimates, np.diagonal(covariances, axis1=1, axis2=2), 409)
    for place, expected in enumerate(CASE["expected"]["pooled"].values()):
        got = [pooled.estimate, pooled.se, pooled.within, pooled.between, pooled.increase]
        got += [pooled.df, pooled.missing_information, *pooled.interval()]
        *numbers, limits = expected.values()
        assert [one[place] for one in got] == near(CASE, [*numbers, *limits])
    total = rubin.pool_covariance(estimates, covariances)
    assert np.sqrt(np.diag(total)) == pytest.approx(pooled.se)


def test_d1_and_d2_match_mice(fits):
    estimates, covariances = fits[0][:, -3:], fits[1][:, -3:, -3:]
    assert as_r(rubin.wald_d1(estimates, covariances, 409)) == near(CASE, CASE["expected"]["d1"])
    large = CASE["alternatives"]["d1_large_sample_df"]
    assert as_r(rubin.wald_d1(estimates, covariances)) == near(CASE, large)
    wald = np.einsum("mi,mij,mj->m", estimates, np.linalg.inv(covariances), estimates)
    assert as_r(rubin.chi_square_d2(wald, 3)) == near(CASE, CASE["expected"]["d2"])


def test_imputations_that_agree_lose_no_information():
    pooled = rubin.pool(np.full(5, 0.5), np.full(5, 0.04))
    assert (pooled.se, pooled.missing_information) == pytest.approx((0.2, 0))
    assert pooled.interval() == pytest.approx((0.108, 0.892), abs=5e-4)
    assert rubin.chi_square_d2(np.full(5, 3.841459), 1).p == pytest.approx(0.05)
    same = rubin.wald_d1(np.full((5, 1), 1.959964), np.ones((5, 1, 1)))
    assert same.p == pytest.approx(0.05)


def test_a_measure_undefined_in_one_imputation_says_so():
    sets = [{"auc": pg.Estimate(0.7)}, {"auc": pg.Estimate.undefined("No events.")}]
    assert pool_estimates(sets)["auc"].note == "In 1 of 2 imputations: No events."
