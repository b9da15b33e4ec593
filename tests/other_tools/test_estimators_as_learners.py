"""Composite estimators and other libraries' as learners, and our recipes as estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import prognos as pg
from prognos.recipes.flexible.composite import WholeUnits

Y, TIMED = pg.Binary("y"), pg.TimeToEvent("time", "status", horizon=1)
QUICK = {"validation": None, "measures": "brier", "resamples": 0, "jobs": 1}


def exact():
    return LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-10)


def scaled():
    return make_pipeline(StandardScaler(), exact())


def search(estimator, scoring="neg_log_loss"):
    name = "logisticregression__C" if hasattr(estimator, "steps") else "C"
    return GridSearchCV(estimator, {name: [1e-6, 1e12]}, scoring=scoring, cv=2)


def risks(data, outcome, estimator, formula="age + stage", **options):
    result = pg.develop(data, outcome, pg.Learner(estimator, formula), **QUICK | options)
    return result.model.predict(data).to_numpy()


@pytest.fixture(scope="module")
def weighted(patients):
    return patients.assign(w=1 + 4 * patients["y"])


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "estimator",
    [
        scaled(),
        search(scaled()),
        VotingClassifier([("a", scaled()), ("b", search(exact()))], voting="soft"),
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(drop="first"), ["stage"]), (StandardScaler(), ["age"])
            ),
            exact(),
        ),
    ],
    ids=["pipeline", "search", "voting", "named"],
)
def test_weights_reach_the_fit_inside(weighted, estimator, routing):
    own = pg.develop(weighted, Y, pg.Logistic("age + stage"), weights="w", **QUICK).model
    with config_context(enable_metadata_routing=routing):
        found = risks(weighted, Y, estimator, weights="w")
    assert found == pytest.approx(own.predict(weighted).values, abs=1e-6)


@pytest.mark.parametrize(
    "estimator",
    [
        StackingClassifier([("a", scaled()), ("b", search(scaled()))], cv=2),
        CalibratedClassifierCV(scaled(), cv=2),
        LogisticRegressionCV(Cs=2, cv=2, scoring="neg_log_loss"),
    ],
    ids=["stacking", "calibrated", "tuned"],
)
def test_weights_reach_the_last_layer(weighted, estimator):
    found = risks(weighted, Y, estimator, weights="w")
    assert np.average(found - weighted["y"], weights=weighted["w"]) == pytest.approx(0, abs=0.01)


def test_an_estimator_that_refuses_routing_still_gets_weights(weighted):
    boosted = make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=3))
    assert (
        risks(weighted, Y, boosted, weights="w").mean() > risks(weighted, Y, boosted).mean() + 0.1
    )


def test_censoring_weights_reach_the_scorer(patients):
    seen = []

    def loss(y, risk, sample_weight=None):
        seen.append(sample_weight is not None and np.ptp(sample_weight) > 0)
        return log_loss(y, risk, sample_weight=sample_weight)

    scorer = make_scorer(loss, greater_is_better=False, response_method="predict_proba")
    risks(patients, TIMED, search(scaled(), scorer))
    risks(patients, TIMED, make_pipeline(StandardScaler(), search(exact(), scorer)))
    assert seen == [True] * 8
    unweighted = make_scorer(lambda y, risk: 0, response_method="predict_proba")
    for scoring in (unweighted, lambda estimator, X, y: 0):
        with pytest.raises(pg.PrognosError, match="sample_weight"):
            risks(patients, TIMED, search(scaled(), scoring))


@pytest.fixture
def straddled(monkeypatch):
    """For each inner fold, whether a patient, known by their age, was on both sides."""
    found, split = [], WholeUnits.split

    def watched(self, X, y=None, groups=None):
        for fitted, held in split(self, X, y):
            ages = np.asarray(X)[:, 0]
            found.append(bool(set(ages[fitted]) & set(ages[held])))
            yield fitted, held

    monkeypatch.setattr(WholeUnits, "split", watched)
    return found


def test_folds_inside_folds_keep_clusters_whole(patients, straddled):
    data = pd.concat([patients[:80].assign(id=np.arange(80))] * 3, ignore_index=True)
    stack = StackingClassifier([("a", search(scaled()))], cv=3)
    risks(data, Y, stack, cluster="id")
    assert len(straddled) >= 3 + 4 * 2 and not any(straddled)


def test_copies_of_a_patient_stay_in_one_fold_where_weights_are_not_taken(patients, straddled):
    neighbours = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 30]}, cv=2)
    options = {"validation": pg.Bootstrap(3), "measures": None}
    risks(patients[:150], Y, neighbours, "age", **options)
    assert len(straddled) == 3 * 2 and not any(straddled)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosting_libraries_take_any_names(weighted, library):
    module = pytest.importorskip(library)
    kind = module.XGBClassifier if library == "xgboost" else module.LGBMClassifier
    estimator = kind(n_estimators=5, n_jobs=1, verbosity=0 if library == "xgboost" else -1)
    found = risks(weighted, Y, estimator, "age * stage + (age < 1) + `blood pressure`", weights="w")
    assert np.average(found - weighted["y"], weights=weighted["w"]) == pytest.approx(0, abs=0.02)


def test_scikit_survivals_cox_model_equals_ours(patients):
    estimator = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis()
    outcome = pg.TimeToEvent("time", "status", horizon=[0.5, 1], censoring="independent")
    options = QUICK | {"validation": pg.CrossValidation(2, 1)}
    learned, own = (
        pg.develop(patients, outcome, recipe, **options)
        for recipe in (pg.Learner(estimator, "age + stage"), pg.Cox("age + stage"))
    )
    for time in (0.5, 1):
        assert learned["brier", time].value == pytest.approx(own["brier", time].value, abs=1e-5)
    competing = pg.TimeToEvent("time", "grade", horizon=1, event_value=2, competing_values=[3])
    with pytest.raises(pg.PrognosError, match="competing"):
        risks(patients, competing, estimator)


def test_recipes_act_as_estimators(weighted):
    table, fates = weighted[["age", "blood pressure"]], np.where(weighted["y"], "ill", "healthy")
    ours = pg.RecipeClassifier(pg.Logistic("age + `blood pressure`"))
    options = {"cv": 2, "method": "predict_proba", "params": {"sample_weight": weighted["w"]}}
    found, expected = (cross_val_predict(own, table, fates, **options) for own in (ours, exact()))
    assert found == pytest.approx(expected, abs=1e-6)
    recipes = [pg.Logistic("x1"), pg.Logistic("x0")]
    steps = make_pipeline(StandardScaler(), ours)
    tuned = GridSearchCV(steps, {"recipeclassifier__recipe": recipes}, cv=2).fit(table, fates)
    assert tuned.best_index_ == 1 and set(tuned.predict(table)) == {"ill", "healthy"}
    found, expected = (
        own.fit(table, weighted["amount"]).predict(table)
        for own in (pg.RecipeRegressor(pg.Linear("age + `blood pressure`")), LinearRegression())
    )
    assert found == pytest.approx(expected)


def test_a_recipe_can_be_a_member_of_a_learner(patients):
    ours = pg.RecipeClassifier(pg.Logistic("age + stage"))
    vote = VotingClassifier([("ours", ours)], voting="soft")
    assert risks(patients, TIMED, vote) == pytest.approx(risks(patients, TIMED, exact()), abs=1e-6)


def test_a_member_that_cannot_take_a_named_category_is_told_to_encode_it(patients):
    ours = pg.RecipeClassifier(pg.Logistic("stage"))
    with pytest.raises(pg.PrognosError, match="each must encode it"):
        risks(patients, Y, VotingClassifier([("ours", ours), ("raw", exact())], voting="soft"))
