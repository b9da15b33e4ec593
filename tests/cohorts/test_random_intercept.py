import numpy as np
import pytest
from scipy.special import expit

from prognos.numerics.random_intercept import fit_random_intercept


def test_a_logistic_model_agrees_with_lme4():
    """glmer(cbind(events, 10 - events) ~ treated + (1 | centre), binomial, nAGQ = 15)."""
    events = np.array([0, 0, 1, 3, 2, 6, 5, 8, 0, 2, 3, 3, 7, 9, 1, 1])
    centre, treated = np.divmod(np.arange(16), 2)

    def binomial(linear):
        risk = expit(linear)
        height = events * linear - 10 * np.logaddexp(0, linear)
        return height, events - 10 * risk, 10 * risk * (1 - risk)

    fit = fit_random_intercept(binomial, np.c_[np.ones(16), treated], centre)
    found = [*fit.coefficients, *np.sqrt(np.diag(fit.covariance)), fit.sd, *fit.effects[:2]]
    in_r = [-1.6933216, 1.0938001, 0.6675726, 0.4293350, 1.5808854, -2.1083078, -0.2916166]
    assert found == pytest.approx(in_r, rel=1e-3)
