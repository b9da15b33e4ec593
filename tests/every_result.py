"""A result of every kind of analysis, with all its tables and facts."""

from functools import cache

import numpy as np
import pandas as pd
from every_verb import BY_FIVE, COMPETING, LEVEL, Y, fitted, patients
from sklearn.naive_bayes import GaussianNB

import prognos as pg

ONE_JOB = {"jobs": 1}
FOLDS = pg.CrossValidation(3, 1)
QUICK = {"resamples": 6, "jobs": 1}


@cache
def every_result():
    data = patients(size=240)
    data["z"] = np.cos(data.index)
    incomplete = data.assign(x=data["x"].mask(data.index % 8 == 0))
    return [
        *modelling(data, incomplete),
        *impact_studies(data, incomplete),
        *planning(data),
        pg.reduce_predictors(data, ["x", "g", "p", "z"]),
        over_time(),
        of_classes(),
        pg.inspect(incomplete.assign(same=1)),
        pg.reliability(data, ["p", "q"]),
        pg.reliability(data, ["arm", "y"], scale="nominal"),
        pg.reliability(data, ["arm", "y", "event"], scale="nominal"),
        pg.impute(incomplete[["x", "g", "y"]], m=2, **ONE_JOB),
    ]


def modelling(data, incomplete):
    resampled = {"validation": pg.Bootstrap(6), **QUICK}
    imputed = {"missing": pg.Impute(m=2), **QUICK}
    development = pg.develop(data, Y, pg.Logistic("x + g + z").backward(), **resampled)
    model = fitted(data, Y, pg.Logistic("x + g")).model
    rare = data.assign(rare=data.index.isin([0, 1, data["y"].idxmin(), data["y"].idxmax()]))
    by_site = data.assign(**{LEVEL.column: data[LEVEL.column] + pd.factorize(data["site"])[0]})
    answers = {"participants": "yes", "predictors": "no", "outcome": "yes"}
    return [
        development,
        pg.develop(rare, Y, pg.Logistic("fp(x) + shape(z) + rare"), **resampled),
        pg.develop(data, COMPETING, pg.CauseSpecificCox("x + g"), validation=None, **QUICK),
        pg.develop(data, BY_FIVE, pg.Cox("rcs(x, 3)"), validation=pg.Split(0.3), **QUICK),
        pg.develop(data, Y, pg.Logistic("x"), validation=pg.LeaveCohortOut("arm"), **QUICK),
        fitted(data, LEVEL, pg.Linear("x + z", penalty=pg.Ridge()), **ONE_JOB),
        pg.develop(
            data, BY_FIVE, pg.RoystonParmar("x", df=2, time_varying="x"), validation=None, **QUICK
        ),
        pg.develop(by_site, LEVEL, pg.Linear("x + random(site)"), **resampled),
        pg.develop(data, Y, pg.Learner(GaussianNB(), "x + z"), validation=FOLDS, **QUICK),
        fitted(data, Y, pg.Tree("x + g"), **ONE_JOB),
        pg.update(data, Y, model, method="closed_test", **resampled),
        pg.validate(incomplete[20:], Y, model, by="arm", **imputed),
        pg.validate(data, Y, pg.Score("x"), thresholds=0, by=["arm", "g"], harm=0.01, **QUICK),
        pg.validate(data, Y, "p", by="arm", **QUICK),
        pg.develop(data, Y, pg.Logistic("x * g"), thresholds=[0.3, 0.5], **resampled),
        pg.develop(data, Y, pg.Logistic("x"), thresholds=0.4, **resampled),
        pg.compare(data, Y, pg.Score("x"), pg.Score("z"), thresholds=[0, 0.5], **ONE_JOB),
        pg.validate(data, Y, "p", sampling="case_control", **QUICK),
        pg.compare(incomplete, Y, "q", model, recalibrate=True, cuts=[0.5], **imputed),
        pg.compare(data, Y, pg.Logistic("x"), pg.Logistic("x + g"), **QUICK),
        pg.compare_missing(incomplete, Y, pg.Logistic("x"), ["mean", "indicator"], **resampled),
        pg.validate_cohorts(
            incomplete,
            Y,
            {"model": model, "column": "q"},
            cohort="arm",
            harmonise={"0": pg.Harmonise({"x": "x + 1"})},
            probast={"0": answers},
            **imputed,
        ),
        pg.points(model, data, Y, **ONE_JOB),
    ]


def of_classes():
    recipe = pg.ProportionalOdds("log(nodes) + grade")
    resampled = {"validation": pg.Bootstrap(6), **QUICK}
    return pg.develop(
        pg.datasets.gbsg(), pg.Ordinal("size", ["T1", "T2", "T3"]), recipe, **resampled
    )


def over_time():
    outcome, visits = pg.TimeToEvent("years", "status", [2, 4]), pg.datasets.pbcseq()
    stack = pg.landmarks(visits, outcome, id="id", at="visit_year", times=[0, 2])
    return pg.develop(stack, outcome, pg.Cox("albumin"), validation=None, resamples=0, **ONE_JOB)


def impact_studies(data, incomplete):
    imputed = {"covariates": "x", "missing": pg.Impute(m=2), **ONE_JOB}
    wedge = {"arm": "later", "cluster": "site", "period": "year"}
    size = {"difference": 1, "sd": 4, "cluster_size": 20, "icc": 0.05}
    series = {"before": 8, "after": 8, "sd": 1, "autocorrelation": 0.2, "repeats": 200}
    return [
        pg.impact.cluster_trial(incomplete, Y, arm="arm", cluster="site", **imputed),
        pg.impact.stepped_wedge(data[:90], Y, **wedge, **ONE_JOB),
        pg.impact.interrupted_time_series(data, LEVEL, time="month", start=40, **ONE_JOB),
        pg.impact.decision_rule(data, Y, "p", cuts=[0.5], decision="arm", **ONE_JOB),
        pg.impact.cluster_trial_power(**size),
        pg.impact.stepped_wedge_power(steps=3, clusters_per_step=3, **size),
        pg.impact.time_series_power(level_change=2, **series),
        pg.impact.time_series_power(trend_change=0.5, **series),
        pg.impact.allocate(6, steps=3),
    ]


def planning(data):
    base = pg.plan.Baseline(auc=0.7, event_rate=0.2)
    home = pg.plan.Population.from_classes([0.3, 0.6], [0, 0], event_rate=0.2)
    away = pg.plan.Population.from_classes([0.6, 0.1], [0, 0], event_rate=0.1)
    simulated = {"repeats": 4, "patients": 300, **QUICK}
    return [
        pg.plan.development_size(parameters=10, event_rate=0.2, auc=0.8),
        pg.plan.learning_curve(data, Y, pg.Logistic("x"), sizes=[80, 160], repeats=3, **ONE_JOB),
        pg.plan.added_predictors(base, prevalence=0.2, odds_ratio=4, **simulated),
        pg.plan.required_odds_ratio(base, count=3, prevalence=0.2, auc=0.75),
        home.describe(),
        pg.plan.transport({"home": home, "away": away}, **ONE_JOB),
        pg.plan.correlation_sweep(home, correlations=[0, 0.4]),
        pg.plan.correlation_sweep(home, correlations=[0, 0.4], control_correlations=[0, 0.2]),
        pg.plan.reproduce("kundu2017", **ONE_JOB),
        pg.plan.reproduce("schummers2016", **ONE_JOB),
    ]
