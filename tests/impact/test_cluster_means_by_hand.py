"""The test on cluster means, with covariates, equals ordinary regressions (Hayes 2009)."""

import by_hand
import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.linear_model import OLS

import prognos as pg
from prognos import impact


@pytest.mark.parametrize("covariates", [["beds"], ["age"], ["age", "beds"]])
def test_only_a_covariate_of_clusters_costs_a_degree_of_freedom(covariates):
    random = np.random.default_rng(8)
    site = np.repeat(range(10), random.integers(8, 25, 10))
    beds, level = random.normal(size=(2, 10))[:, site]
    age, noise = random.normal(size=(2, len(site)))
    data = pd.DataFrame({"site": site, "arm": site % 2, "beds": beds, "age": age})
    data["y"] = 0.5 * data.arm + beds + age + 0.5 * level + noise

    residuals = OLS(data.y, by_hand.design(data, covariates)).fit().resid
    means = data.assign(y=residuals if "age" in covariates else data.y).groupby("site").mean()
    of_clusters = [name for name in covariates if name != "age"]
    fit = OLS(means.y.to_numpy(), by_hand.design(means, ["arm", *of_clusters])).fit()
    expected = [fit.params[1], fit.bse[1], *fit.conf_int()[1], fit.pvalues[1]]

    roles = {"arm": "arm", "cluster": "site", "covariates": " + ".join(covariates)}
    found = impact.cluster_trial(data, pg.Continuous("y"), **roles)["cluster_level_difference"]
    assert [found.value, found.se, found.lower, found.upper, found.p] == pytest.approx(expected)
