"""Trees and learners learn from every imputation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import prognos as pg

Y = pg.Binary("y")
QUICK = {"measures": "auc", "resamples": 0, "jobs": 1}


def patients(size, effect, seed=0):
    random = np.random.default_rng(seed)
    data = pd.DataFrame(random.normal(size=(size, 3)), columns=["x", "z", "w"])
    y = 1 * (effect * np.sign(data["x"]) > random.logistic(size=size))
    return data.mask(random.random(data.shape) < 0.3).assign(y=y)


def developed(data, recipe):
    imputations = pg.impute(data, m=4, outcome=Y, formula=recipe)
    return imputations, pg.develop(data, Y, recipe, missing=imputations, validation=None, **QUICK)


def test_a_leaf_has_the_patients_and_the_risk_of_all_imputations():
    imputations, result = developed(patients(600, 1.5), pg.Tree("x + z", min_leaf=50))
    stacked = pd.concat(imputations, ignore_index=True)
    by_leaf = stacked["y"].groupby(result.model.predict(stacked)).agg(["mean", "size"])
    leaves = result.table("tree").query("leaf").sort_values("risk")
    assert len(leaves) > 1
    assert leaves["risk"].values == pytest.approx(by_leaf["mean"].values)
    assert leaves["patients"].values == pytest.approx(by_leaf["size"].values / 4, abs=0.5)
    assert leaves["patients"].min() >= 50


def test_copies_of_patients_do_not_pass_for_evidence_in_pruning():
    data = patients(600, 0).fillna({"x": 0, "z": 0})
    _, result = developed(data, pg.Tree("x + z + w", min_leaf=5))
    assert len(result.table("tree")) == 1


def test_a_learner_predicts_the_mean_of_its_fits_to_each_imputation():
    estimator = LogisticRegression(solver="newton-cholesky", tol=1e-10)
    imputations, result = developed(patients(300, 1), pg.Learner(estimator, "x + z"))
    new = imputations[0][["x", "z"]]
    each = [estimator.fit(own[["x", "z"]], own["y"]).predict_proba(new) for own in imputations]
    assert result.model.predict(new).values == pytest.approx(np.mean(each, axis=0)[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize("performance", ["measured", "as_used"])
def test_imputing_with_the_outcome_does_not_flatter_a_forest_on_noise(performance):
    forest = pg.Learner(RandomForestClassifier(8, min_samples_leaf=5), "x + z + w")
    options = {"missing": pg.Impute(m=2, iterations=5, performance=performance), **QUICK}
    scheme, aucs = pg.CrossValidation(3, 1), []
    for seed in range(60):
        result = pg.develop(patients(400, 0, seed), Y, forest, validation=scheme, **options)
        aucs.append(result["auc"].value)
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.02)
