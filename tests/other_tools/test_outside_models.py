"""Models fitted by other libraries, against those libraries' own predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import prognos as pg

Y, TIMED = pg.Binary("y"), pg.TimeToEvent("time", "status", horizon=1)
QUICK = {"resamples": 0, "jobs": 1}
NUMBERS = ["age", "blood pressure"]


def assert_gives(model, data, outcome, risks):
    measures = ["r2"] if outcome.kind == "continuous" else ["brier", "auc"]
    found, expected = (
        pg.validate(data, outcome, given, measures=measures, **QUICK)
        for given in (model, np.asarray(risks, float))
    )
    for name in measures:
        assert found[name].value == pytest.approx(expected[name].value, abs=1e-7)


@pytest.fixture(scope="module")
def pipeline(patients):
    """It is shown the outcome too, and would pass over any level that it did not recognise."""
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer(
        (encoder, ["stage", "smoker", "ward", "grade"]), (StandardScaler(), ["age"])
    )
    return make_pipeline(columns, LogisticRegression()).fit(patients, patients["y"])


def test_columns_go_by_name_and_keep_their_types(patients, pipeline):
    risks = pipeline.predict_proba(patients)[:, 1]
    assert_gives(pipeline, patients.iloc[:, ::-1], Y, risks)
    assert pg.OutsideModel(pipeline).predict(patients.drop(columns="y")).values == pytest.approx(
        risks
    )


def test_every_verb_takes_one(patients, pipeline):
    data = patients.assign(own=pipeline.predict_proba(patients)[:, 1])
    rival = smf.logit("y ~ age", data).fit(disp=0)
    found, expected = (
        pg.compare(data, Y, rival, model, measures="delta_auc", **QUICK)["delta_auc"]
        for model in (pipeline, "own")
    )
    assert found.value == pytest.approx(expected.value)
    found, expected = (
        pg.validate_cohorts(data, Y, model, cohort="centre", measures="auc", **QUICK)["auc"]
        for model in (pipeline, "own")
    )
    assert found.value == pytest.approx(expected.value)
    found, expected = (
        pg.update(data, Y, model, add="centre", validation=None, measures="auc", **QUICK).model
        for model in (pipeline, "own")
    )
    assert found.predict(patients).values == pytest.approx(expected.predict(data).values)


def test_missing_predictors_are_refused_imputed_or_passed_on(patients, pipeline):
    data = patients.assign(age=patients["age"].mask(patients.index % 5 == 0))
    with pytest.raises(pg.PrognosError, match="80 of 400 rows"):
        pg.validate(data, Y, pipeline)
    options = {"measures": "auc", "missing": pg.Impute(m=3, iterations=2), **QUICK}
    whole = pg.validate(patients, Y, pipeline, measures="auc", **QUICK)["auc"].value
    assert pg.validate(data, Y, pipeline, **options)["auc"].value == pytest.approx(whole, abs=0.03)
    updated = pg.update(data, Y, pipeline, validation=None, **options)
    assert updated.facts["patients"] == 400
    assert updated["update_slope"].value == pytest.approx(1, abs=0.2)
    boosted = HistGradientBoostingClassifier(max_iter=3).fit(data[NUMBERS], data["y"])
    passed = pg.validate(data, Y, boosted, measures="brier", missing="native", **QUICK)
    errors = boosted.predict_proba(data[NUMBERS])[:, 1] - data["y"]
    assert passed["brier"].value == pytest.approx(np.mean(errors**2))
    with pytest.raises(pg.PrognosError, match="impute them"):
        pg.validate(data, Y, pipeline, missing="native")


def test_the_risk_is_that_of_the_event(patients):
    data = patients.assign(fate=np.where(patients["y"], "died", "lived"))
    fitted = LogisticRegression().fit(data[NUMBERS], data["fate"])
    assert_gives(fitted, data, pg.Binary("fate", "died"), fitted.predict_proba(data[NUMBERS])[:, 0])
    with pytest.raises(pg.PrognosError, match="event_class"):
        pg.validate(data, Y, fitted)
    numbered = LogisticRegression().fit(data[NUMBERS], data["y"])
    with pytest.raises(pg.PrognosError, match="event_class"):
        pg.validate(data, pg.Binary("y", 0), numbered)
    chosen = pg.OutsideModel(numbered, event_class=0)
    assert_gives(chosen, data, pg.Binary("y", 0), numbered.predict_proba(data[NUMBERS])[:, 0])


@pytest.mark.parametrize(
    ("classes", "values", "event_value", "event_class"),
    [
        ([1, 2], [0, 1], None, None),
        ([0, 1], ["lived", "died"], "died", None),
        ([0, 1], [2, 1], 1, None),
        ([0, 1], ["alive", "died"], "died", 1),
        ([0, 1], [2, 10], 10, 1),
        ([2, 1], [2, 1], 1, 1),
        ([-1, 1], [0, 1], None, 1),
    ],
)
def test_classes_that_could_be_either_way_round_are_asked_about(
    patients, classes, values, event_value, event_class
):
    fitted = LogisticRegression().fit(patients[NUMBERS], np.take(classes, patients["y"]))
    data, outcome = patients.assign(y=np.take(values, patients["y"])), pg.Binary("y", event_value)
    if event_class is None:
        with pytest.raises(pg.PrognosError, match="event_class"):
            pg.validate(data, outcome, fitted)
    else:
        risks = fitted.predict_proba(data[NUMBERS])[:, fitted.classes_ == event_class]
        assert_gives(fitted, data, outcome, risks.ravel())


def test_a_new_level_is_refused_unless_it_is_left_to_the_model(patients, pipeline):
    imputing = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    table, data = patients[["age", "stage"]], patients.replace("III", "iii")
    nested = make_pipeline(make_column_transformer((imputing, [1])), LogisticRegression())
    boosted = HistGradientBoostingClassifier(max_iter=2, categorical_features=["stage"])
    vote = VotingClassifier([("boosted", boosted)], voting="soft")
    for fitted in (pipeline, *(own.fit(table, patients["y"]) for own in (nested, boosted, vote))):
        with pytest.raises(pg.PrognosError, match="'stage' has 'iii', a level"):
            pg.validate(data, Y, fitted)
    left = pg.OutsideModel(pipeline, new_levels="native")
    assert_gives(left, data, Y, pipeline.predict_proba(data)[:, 1])


def test_what_a_model_does_not_record_must_be_said(patients):
    fitted = LogisticRegression().fit(patients[NUMBERS].to_numpy(), patients["y"])
    with pytest.raises(pg.PrognosError, match="columns="):
        pg.validate(patients, Y, fitted)
    with pytest.raises(pg.PrognosError, match=r"horizon=1\)"):
        pg.validate(patients, TIMED, pg.OutsideModel(fitted, columns=NUMBERS))
    model = pg.OutsideModel(fitted, columns=NUMBERS, horizon=1)
    assert_gives(model, patients, TIMED, fitted.predict_proba(patients[NUMBERS].to_numpy())[:, 1])


@pytest.mark.parametrize(
    ("estimator", "columns", "message"),
    [
        (LinearSVC(), NUMBERS, "no risks"),
        (LinearRegression(), NUMBERS, "mean of a measurement"),
        (LogisticRegression(), ["age", "y"], "outcome 'y' among"),
        (LogisticRegression(), None, "not been fitted"),
    ],
)
def test_unsuited_models_are_refused(patients, estimator, columns, message):
    fitted = estimator.fit(patients[columns], patients["y"]) if columns else estimator
    with pytest.raises(pg.PrognosError, match=message):
        pg.validate(patients, Y, fitted)


def test_a_forest_with_risks_of_0_and_1_can_be_updated(patients):
    old, new = patients[:200], patients[200:]
    forest = RandomForestClassifier(5, random_state=0).fit(old[NUMBERS], old["y"])
    result = pg.update(new, Y, forest, validation=None, measures="auc", **QUICK)
    assert 0 < result["update_slope"].value < 0.6
    assert result.model.predict(new).mean() == pytest.approx(new["y"].mean())


def test_statsmodels(patients):
    formula = "y ~ I(age ** 2) + np.exp(age) + stage + C(grade) + smoker + Q('blood pressure')"
    fitted = smf.logit(formula, patients).fit(disp=0)
    assert_gives(fitted, patients, Y, fitted.predict())
    fitted = sm.OLS(patients["amount"], sm.add_constant(patients[NUMBERS])).fit()
    assert_gives(fitted, patients, pg.Continuous("amount"), fitted.predict())
    worded = patients.assign(y=np.where(patients["y"], "Yes", "No"))
    fitted = smf.glm("y ~ age", worded, family=sm.families.Binomial()).fit()
    assert_gives(fitted, worded, Y, 1 - fitted.predict())
    fitted = smf.phreg("time ~ age + stage", patients, status=patients["status"]).fit()
    outcome = pg.TimeToEvent("time", "status", horizon=1, follow_up="all")
    own = pg.develop(patients, outcome, pg.Cox("age + stage"), validation=None, measures="auc")
    assert_gives(fitted, patients, TIMED, own.model.predict(patients))


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosting_libraries(patients, library):
    module = pytest.importorskip(library)
    table = patients[[*NUMBERS, "stage", "grade"]].astype(
        {"stage": "category", "grade": "category"}
    )
    if library == "xgboost":
        fitted = module.XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True)
    else:
        fitted = module.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1)
    risks = fitted.fit(table, patients["y"]).predict_proba(table)[:, 1]
    data = patients.assign(stage=pd.Categorical(patients["stage"], ["III", "I", "II"]))
    booster = fitted.get_booster() if library == "xgboost" else fitted.booster_
    for model in (fitted, booster):
        assert_gives(model, data, Y, risks)
        assert_gives(model, patients, Y, risks)
        with pytest.raises(pg.PrognosError, match="'stage' has 'IIb', a level"):
            pg.validate(patients.replace("III", "IIb"), Y, model)
    unknown = table.assign(stage=table["stage"].mask(table["stage"] == "III"))
    left = pg.OutsideModel(fitted, new_levels="native")
    assert_gives(left, patients.replace("III", "IIb"), Y, fitted.predict_proba(unknown)[:, 1])


def test_scikit_survival(patients):
    linear_model = pytest.importorskip("sksurv.linear_model")
    records = np.rec.fromarrays([patients["status"] == 1, patients["time"]], names="event,time")
    steps = make_pipeline(StandardScaler(), linear_model.CoxPHSurvivalAnalysis())
    search = GridSearchCV(steps, {"coxphsurvivalanalysis__alpha": [0.1]}, cv=2)
    search.fit(patients[NUMBERS], records)
    curves = search.best_estimator_.predict_survival_function(patients[NUMBERS])
    assert_gives(search, patients, TIMED, [1 - curve(1) for curve in curves])
    with pytest.raises(pg.PrognosError, match="within its follow-up"):
        pg.OutsideModel(search).predict(patients, 50)
    with pytest.raises(pg.PrognosError, match="risk by a horizon"):
        pg.validate(patients, Y, search)


def test_lifelines(patients):
    lifelines = pytest.importorskip("lifelines")
    followed = {"duration_col": "time", "event_col": "status"}
    for fitted in (
        lifelines.CoxPHFitter().fit(patients, formula="age + stage", strata="ward", **followed),
        lifelines.CoxPHFitter().fit(patients[[*NUMBERS, "time", "status"]], **followed),
        lifelines.WeibullAFTFitter().fit(patients, formula="age + smoker", **followed),
    ):
        survival = fitted.predict_survival_function(patients, times=[0.5, 1]).sort_index(axis=1)
        assert_gives(fitted, patients, TIMED, 1 - survival.iloc[1])
    with pytest.raises(pg.PrognosError, match="'IV', a level"):
        cox = lifelines.CoxPHFitter().fit(patients, formula="stage", **followed)
        pg.validate(patients.replace("III", "IV"), TIMED, cox)
    both = pg.TimeToEvent("time", "status", horizon=[0.5, 1])
    early = pg.validate(patients, both, fitted, measures="brier", **QUICK)["brier", 0.5]
    alone = pg.TimeToEvent("time", "status", horizon=0.5)
    expected = pg.validate(patients, alone, 1 - survival.iloc[0], measures="brier", **QUICK)
    assert early.value == pytest.approx(expected["brier"].value)
